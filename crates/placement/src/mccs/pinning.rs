//! Fair flow assignment for traffic that is known only as flows, as it is in a replay.

use std::sync::Arc;

use packetloom_topology::NicId;
use rustc_hash::FxHashMap;

use super::assignment::{Board, Claim, Connection};
use super::paths::{Path, PathFinder};
use super::provider::MOST_PINNED_PER_NIC;
use packetloom_flow::{Demand, FlowModel, Traffic};

/// Remembers the paths of one fabric.
#[derive(Default)]
pub struct Pinner {
    paths: PathFinder,
}

impl Pinner {
    /// The entropy of each flow of each job. Those of a job that may not move stay as they are.
    pub fn pin(&mut self, model: &FlowModel, jobs: &[(&Demand, &Traffic, bool)]) -> Vec<Vec<u16>> {
        let claim = |&(demand, traffic, may_move)| self.claim(model, demand, traffic, may_move);
        let mut claims: Vec<Claim> = jobs.iter().map(claim).collect();
        Board::assign(model, &mut claims);
        let entropies = |claim: &Claim| claim.connections.iter().map(|c| c.path.entropy).collect();
        claims.iter().map(entropies).collect()
    }

    fn claim(
        &mut self,
        model: &FlowModel,
        demand: &Demand,
        traffic: &Traffic,
        may_move: bool,
    ) -> Claim {
        let mut sharing = FxHashMap::<NicId, usize>::default();
        traffic.flows.iter().for_each(|flow| *sharing.entry(flow.src).or_default() += 1);
        let connections = traffic.flows.iter().map(|flow| {
            let sharers = sharing[&flow.src];
            let is_free = may_move && sharers <= MOST_PINNED_PER_NIC;
            Connection {
                demand: demand.connections()[flow.connection],
                rate: model.nic_capacity(flow.src) / sharers as f64,
                path: Path::of(flow, flow.entropy, model),
                choices: if is_free { self.paths.between(flow, model) } else { Arc::default() },
            }
        });
        Claim { connections: connections.collect(), reserved: None }
    }
}
