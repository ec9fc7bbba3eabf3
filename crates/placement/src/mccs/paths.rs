//! The paths between two NICs, each with an entropy that makes the ECMP hash choose it.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_collectives::Message;
use packetloom_flow::{Demand, Flow, FlowModel};
use packetloom_topology::NicId;
use rustc_hash::FxHashMap;

use super::assignment::{Connection, JobDemand, LinkDemands, Path};

/// Finds the paths that connections can be pinned to. It caches them, so it serves one set of routes.
#[derive(Default)]
pub struct PathFinder {
    known: FxHashMap<(NicId, NicId), Arc<[Path]>>,
}

/// With more connections than this on a NIC, hashing spreads them well enough.
const MOST_PINNED_PER_NIC: usize = 64;
/// The search ends once it has tried this many entropies for each path found. Of `n` equally
/// likely paths, one is then missed with a chance of about `n / 160,000`.
const TRIES_PER_PATH: usize = 12;
const FEWEST_TRIES: usize = 64;
/// A fabric with more paths than this has them sampled.
const MOST_PATHS: usize = 256;

impl PathFinder {
    /// Fair flow assignment for `jobs` that are known only as flows, as in a replay. Returns the
    /// entropy of each flow. A job whose flag is false keeps its paths.
    pub fn pin(&mut self, model: &FlowModel, jobs: &[(&Demand, &[Flow], bool)]) -> Vec<Vec<u16>> {
        let job_demand = |&(demand, flows, may_move)| JobDemand {
            connections: self.connections(model, demand, flows, |_| may_move),
            reserved: None,
        };
        let mut job_demands: Vec<JobDemand> = jobs.iter().map(job_demand).collect();
        LinkDemands::assign(model, &mut job_demands);
        let entropies = |job_demand: &JobDemand| {
            job_demand.connections.iter().map(|c| c.path.entropy).collect()
        };
        job_demands.iter().map(entropies).collect()
    }

    /// One job's connections. Each is taken to ask for an equal share of its NIC.
    pub(super) fn connections(
        &mut self,
        model: &FlowModel,
        demand: &Demand,
        flows: &[Flow],
        may_move: impl Fn(&Message) -> bool,
    ) -> Vec<Connection> {
        let mut sharing = FxHashMap::<NicId, usize>::default();
        flows.iter().for_each(|flow| *sharing.entry(flow.src).or_default() += 1);
        let connections = flows.iter().map(|flow| {
            let (demand, sharers) = (demand.connections()[flow.connection], sharing[&flow.src]);
            let is_free = may_move(&demand) && sharers <= MOST_PINNED_PER_NIC;
            Connection {
                demand,
                rate: model.nic_capacity(flow.src) / sharers as f64,
                path: path_of(flow, flow.entropy, model),
                choices: if is_free { self.between(flow, model) } else { Arc::default() },
            }
        });
        connections.collect()
    }

    /// In the order of their links, which puts the same spines first for every pair of NICs.
    fn between(&mut self, flow: &Flow, model: &FlowModel) -> Arc<[Path]> {
        Arc::clone(self.known.entry((flow.src, flow.dst)).or_insert_with(|| {
            let mut found = BTreeMap::new();
            for entropy in 0..=u16::MAX {
                let is_enough =
                    usize::from(entropy) >= FEWEST_TRIES.max(TRIES_PER_PATH * found.len());
                if is_enough || found.len() == MOST_PATHS {
                    break;
                }
                found.entry(path_of(flow, entropy, model).links).or_insert(entropy);
            }
            found.into_iter().map(|(links, entropy)| Path { entropy, links }).collect()
        }))
    }
}

fn path_of(flow: &Flow, entropy: u16, model: &FlowModel) -> Path {
    let (seed, mut links) = (model.conditions().seed, Vec::new());
    model.routes().trace(seed, flow.src, flow.dst, entropy, |port| links.push(port.link));
    Path { entropy, links }
}
