//! The provider's view of the running jobs, and its decision each time that view changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_collectives::{PlannedSchedule, Steering, Workload};
use packetloom_topology::{GpuId, LinkId, Topology};
use packetloom_units::Rate;

use super::assignment::{JobDemand, LinkDemands};
use super::paths::PathFinder;
use super::windows::windows;
use super::{FlowAssignment, Mccs, Rings};
use packetloom_flow::{Demand, FlowModel};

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

impl Tenant {
    /// From its parts.
    pub fn new(workload: Arc<dyn Workload>, gpus: Vec<GpuId>, priority: i32) -> Self {
        Self { workload, gpus, priority }
    }

    /// Whether it has collectives for the provider to steer.
    pub(super) fn is_managed(&self) -> bool {
        self.workload.as_planned().is_some_and(PlannedSchedule::has_collectives)
    }
}

impl Provider {
    /// For every job that will ever run, on a fabric whose ECMP hash has this `seed`.
    pub fn new(config: Mccs, topology: Arc<Topology>, seed: u64, tenants: Vec<Tenant>) -> Self {
        let model = FlowModel::with_ecmp(topology, seed);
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
        let mut job_demands: Vec<_> = running
            .iter()
            .zip(&reversed)
            .map(|(&job, &back)| self.job_demand(job, back, running))
            .collect();
        let links = LinkDemands::assign(&self.model, &mut job_demands);
        let slowdowns: Vec<_> =
            job_demands.iter().map(|job_demand| links.slowdown(job_demand)).collect();

        for (index, &job) in running.iter().enumerate() {
            if slowdowns[index] > LinkDemands::NO_SLOWDOWN && self.may_reverse(job) {
                let reverse = self.job_demand(job, !reversed[index], running);
                reversed[index] ^=
                    LinkDemands::replace_if_better(&self.model, &mut job_demands, index, reverse);
            }
        }
        self.changed_steering(running, &job_demands, &reversed)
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
    fn may_reverse(&self, job: usize) -> bool {
        self.config.rings == Rings::Locality && self.may_steer(job)
    }

    fn job_demand(&mut self, job: usize, is_reversed: bool, running: &[usize]) -> JobDemand {
        let may_pin = self.config.flow_assignment != FlowAssignment::None && self.may_steer(job);
        let reserved = self.is_privileged(job, running).then_some(self.config.reserved);
        let tenant = &self.tenants[job];
        let Running { steering, demands } = self.running.entry(job).or_default();
        let demand =
            demands[usize::from(is_reversed)].get_or_insert_with(|| demand_of(tenant, is_reversed));
        let mut flows = self.model.traffic(demand, &tenant.gpus).unwrap_or_default().flows;
        for flow in &mut flows {
            let message = &demand.connections()[flow.connection];
            let pinned = steering.as_ref().and_then(|steering| steering.path_of(message));
            flow.entropy = pinned.unwrap_or(flow.entropy);
        }
        let connections =
            self.paths.connections(&self.model, demand, &flows, |it| may_pin && it.slot.is_some());
        JobDemand { connections, reserved }
    }

    /// Whether a job gets reserved paths: it has the highest priority of any, and another that is
    /// running has less.
    fn is_privileged(&self, job: usize, running: &[usize]) -> bool {
        let priority = self.tenants[job].priority;
        self.config.flow_assignment == FlowAssignment::Priority
            && self.tenants.iter().all(|other| other.priority <= priority)
            && running.iter().any(|&other| self.tenants[other].priority < priority)
    }

    fn changed_steering(
        &mut self,
        running: &[usize],
        job_demands: &[JobDemand],
        reversed: &[bool],
    ) -> Vec<(usize, Arc<Steering>)> {
        let tenants: Vec<_> = running.iter().map(|&job| &self.tenants[job]).collect();
        let windows = self
            .config
            .traffic_scheduling
            .then(|| windows(&self.config, &self.model, &tenants, job_demands));
        let mut changes = Vec::new();
        for (index, &job) in running.iter().enumerate().filter(|&(_, &job)| self.may_steer(job)) {
            let mut steering = Steering::default();
            steering.is_reversed = reversed[index];
            steering.window = windows.as_ref().and_then(|windows| windows[index]);
            for connection in job_demands[index]
                .connections
                .iter()
                .filter(|connection| connection.choices.len() > 1)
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
