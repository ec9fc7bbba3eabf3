//! The provider's view of the running jobs, and its decision each time that view changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_collectives::{PlannedSchedule, Steering, Workload};
use packetloom_topology::{GpuId, LinkId, NicId, Topology};
use packetloom_units::Rate;
use rustc_hash::FxHashMap;

use super::assignment::{Board, Claim, Connection};
use super::paths::{Path, PathFinder};
use super::windows::windows;
use super::{FlowAssignment, Mccs, Rings};
use packetloom_flow::{Conditions, Demand, FlowModel};

/// Decides the [`Steering`] of each job that has collectives. Other jobs are background traffic,
/// which it works around.
pub struct Provider {
    config: Mccs,
    tenants: Vec<Tenant>,
    model: FlowModel,
    paths: PathFinder,
    running: BTreeMap<usize, Running>,
}

/// A job, as the provider knows it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Tenant {
    /// What it does.
    pub workload: Arc<dyn Workload>,
    /// The GPU of each rank.
    pub gpus: Vec<GpuId>,
    /// Higher wins.
    pub priority: i32,
}

#[derive(Default)]
struct Running {
    /// What it was last told.
    steering: Option<Arc<Steering>>,
    /// With its rings as ordered, and reversed.
    demands: [Option<Demand>; 2],
}

/// With more connections than this on a NIC, hashing spreads them well enough.
pub(super) const MOST_PINNED_PER_NIC: usize = 64;

impl Tenant {
    /// From its parts.
    pub fn new(workload: Arc<dyn Workload>, gpus: Vec<GpuId>, priority: i32) -> Self {
        Self { workload, gpus, priority }
    }

    /// Whether it has collectives for the provider to steer.
    pub(crate) fn is_managed(&self) -> bool {
        self.workload.as_planned().is_some_and(PlannedSchedule::has_collectives)
    }
}

impl Provider {
    /// For every job that will ever run, on a fabric whose ECMP hash has this `seed`.
    pub fn new(config: Mccs, topology: Arc<Topology>, seed: u64, tenants: Vec<Tenant>) -> Self {
        let mut conditions = Conditions::default();
        conditions.seed = seed;
        let model = FlowModel::new(topology, conditions);
        Self { config, tenants, model, paths: PathFinder::default(), running: BTreeMap::new() }
    }

    /// Decides for the `running` tenants, given the links that are not at their usual rate.
    /// Returns the steering of each managed job that is new, or whose steering has changed.
    pub fn review(
        &mut self,
        running: &[usize],
        link_rates: &[(LinkId, Rate)],
    ) -> Vec<(usize, Arc<Steering>)> {
        self.observe(link_rates);
        self.running.retain(|job, _| running.contains(job));
        let is_reversed =
            |&job: &usize| self.steering_of(job).is_some_and(|steering| steering.is_reversed);
        let mut reversed: Vec<_> = running.iter().map(is_reversed).collect();
        let mut claims: Vec<_> = running
            .iter()
            .zip(&reversed)
            .map(|(&job, &back)| self.claim(job, back, running))
            .collect();
        let board = Board::assign(&self.model, &mut claims);
        let slowdowns: Vec<_> = claims.iter().map(|claim| board.slowdown(claim)).collect();

        for (index, &job) in running.iter().enumerate() {
            if slowdowns[index] > Board::UNHINDERED && self.may_turn(job) {
                let turned = self.claim(job, !reversed[index], running);
                reversed[index] ^=
                    Board::replace_if_better(&self.model, &mut claims, index, turned);
            }
        }
        self.announce(running, &claims, &reversed)
    }

    fn observe(&mut self, link_rates: &[(LinkId, Rate)]) {
        if self.model.conditions().link_rates != link_rates {
            let mut conditions = self.model.conditions().clone();
            conditions.link_rates = link_rates.into();
            self.model = FlowModel::new(Arc::clone(self.model.topology()), conditions);
            self.paths = PathFinder::default();
        }
    }

    fn steering_of(&self, job: usize) -> Option<&Arc<Steering>> {
        self.running.get(&job)?.steering.as_ref()
    }

    fn may_steer(&self, job: usize) -> bool {
        self.tenants[job].is_managed()
            && (self.config.reconfigure || self.steering_of(job).is_none())
    }

    /// A ring that runs the other way uses the other direction of every cable.
    fn may_turn(&self, job: usize) -> bool {
        self.config.rings == Rings::Locality && self.may_steer(job)
    }

    /// A job's connections. Each is taken to ask for an equal share of its NIC.
    fn claim(&mut self, job: usize, is_reversed: bool, running: &[usize]) -> Claim {
        let may_pin = self.config.flow_assignment != FlowAssignment::None && self.may_steer(job);
        let reserved = self.is_privileged(job, running).then_some(self.config.reserved);
        let tenant = &self.tenants[job];
        let Running { steering, demands } = self.running.entry(job).or_default();
        let demand =
            demands[usize::from(is_reversed)].get_or_insert_with(|| demand_of(tenant, is_reversed));
        let flows = self.model.traffic(demand, &tenant.gpus).unwrap_or_default().flows;
        let mut sharing = FxHashMap::<NicId, usize>::default();
        flows.iter().for_each(|flow| *sharing.entry(flow.src).or_default() += 1);

        let connections = flows.iter().map(|flow| {
            let (demand, sharers) = (demand.connections()[flow.connection], sharing[&flow.src]);
            let pinned = steering.as_ref().and_then(|steering| steering.path_of(&demand));
            let is_free = may_pin && demand.slot.is_some() && sharers <= MOST_PINNED_PER_NIC;
            Connection {
                demand,
                rate: self.model.nic_capacity(flow.src) / sharers as f64,
                path: Path::of(flow, pinned.unwrap_or(flow.entropy), &self.model),
                choices: if is_free {
                    self.paths.between(flow, &self.model)
                } else {
                    Arc::default()
                },
            }
        });
        Claim { connections: connections.collect(), reserved }
    }

    /// Whether a job gets reserved paths: it has the highest priority of any, and another that is
    /// running has less.
    fn is_privileged(&self, job: usize, running: &[usize]) -> bool {
        let priority = self.tenants[job].priority;
        self.config.flow_assignment == FlowAssignment::Priority
            && self.tenants.iter().all(|other| other.priority <= priority)
            && running.iter().any(|&other| self.tenants[other].priority < priority)
    }

    fn announce(
        &mut self,
        running: &[usize],
        claims: &[Claim],
        reversed: &[bool],
    ) -> Vec<(usize, Arc<Steering>)> {
        let tenants: Vec<_> = running.iter().map(|&job| &self.tenants[job]).collect();
        let windows = self
            .config
            .traffic_scheduling
            .then(|| windows(&self.config, &self.model, &tenants, claims));
        let mut changes = Vec::new();
        for (index, &job) in running.iter().enumerate().filter(|&(_, &job)| self.may_steer(job)) {
            let mut steering = Steering::default();
            steering.is_reversed = reversed[index];
            steering.window = windows.as_ref().and_then(|windows| windows[index]);
            for connection in
                claims[index].connections.iter().filter(|connection| connection.choices.len() > 1)
            {
                steering.pin(&connection.demand, connection.path.entropy);
            }
            if self.steering_of(job).is_none_or(|told| **told != steering) {
                changes.push((job, Arc::new(steering)));
            }
        }
        for (job, steering) in &changes {
            self.running.entry(*job).or_default().steering = Some(Arc::clone(steering));
        }
        changes
    }
}

fn demand_of(tenant: &Tenant, is_reversed: bool) -> Demand {
    let mut steering = Steering::default();
    steering.is_reversed = is_reversed;
    Demand::of(match tenant.workload.as_planned() {
        Some(planned) => Arc::new(planned.steered(Arc::new(steering))),
        None => Arc::clone(&tenant.workload),
    })
}
