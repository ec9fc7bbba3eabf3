//! MCCS's provider as the supervisor of a run, and its decisions for the flow-level model.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use packetloom_collectives::{Steering, Workload};
use packetloom_fabric::supervisor::{Situation, Supervisor, SupervisorModel};
use packetloom_flow::FlowModel;
use packetloom_placement::mccs::{FlowAssignment, Mccs, Provider, Tenant};
use packetloom_topology::Topology;

use crate::Plan;
use crate::error::Result;
use crate::plan::PlacedJob;

/// The supervisor of `plan`, if it needs one.
pub(crate) fn of(plan: &Plan<'_>) -> Result<Option<Arc<dyn SupervisorModel>>> {
    let (scenario, balance) = (plan.scenario, &plan.scenario.balance);
    if scenario.mccs.flow_assignment != FlowAssignment::None && !balance.model.allows_pinning() {
        let message =
            format!("a path cannot be pinned while `routing.balance` is `{}`", balance.name);
        let error = scenario.document.origin("mccs.flow_assignment").error(message);
        return Err(error.help("set routing.balance = \"ecmp\""));
    }
    Ok(scenario.mccs.steers().then(|| Arc::new(MccsModel::of(plan)) as _))
}

impl Plan<'_> {
    /// Each job's workload as MCCS has steered it once the last has started, if none has ended.
    pub(crate) fn steered_workloads(&self, model: &FlowModel) -> Vec<Arc<dyn Workload>> {
        let mut workloads = Vec::from_iter(self.jobs.iter().map(|job| Arc::clone(&job.workload)));
        if !self.scenario.mccs.steers() || !self.scenario.balance.model.allows_pinning() {
            return workloads;
        }
        let mut provider = MccsModel::of(self).provider();
        for now in BTreeSet::from_iter(self.jobs.iter().map(|placed| placed.job.start)) {
            let has_started = |&job: &usize| self.jobs[job].job.start <= now;
            let running = Vec::from_iter((0..self.jobs.len()).filter(has_started));
            for (job, steering) in provider.review(&running, &model.conditions().link_rates) {
                if let Some(planned) = self.jobs[job].workload.as_planned() {
                    workloads[job] = Arc::new(planned.steered(steering));
                }
            }
        }
        workloads
    }
}

struct MccsModel {
    config: Mccs,
    topology: Arc<Topology>,
    seed: u64,
    tenants: Vec<Tenant>,
}

impl MccsModel {
    fn of(plan: &Plan<'_>) -> Self {
        let tenant = |placed: &PlacedJob| {
            Tenant::new(Arc::clone(&placed.workload), placed.gpus.clone(), placed.job.priority)
        };
        Self {
            config: plan.scenario.mccs.clone(),
            topology: Arc::clone(&plan.scenario.topology),
            seed: plan.scenario.seed(),
            tenants: plan.jobs.iter().map(tenant).collect(),
        }
    }

    fn provider(&self) -> Provider {
        Provider::new(self.config.clone(), self.topology.clone(), self.seed, self.tenants.clone())
    }
}

impl SupervisorModel for MccsModel {
    fn name(&self) -> &'static str {
        "mccs"
    }

    fn build(&self) -> Box<dyn Supervisor> {
        Box::new(MccsSupervisor(self.provider()))
    }
}

impl fmt::Debug for MccsModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}

struct MccsSupervisor(Provider);

impl Supervisor for MccsSupervisor {
    fn review(&mut self, situation: &Situation) -> Vec<(usize, Arc<Steering>)> {
        self.0.review(&situation.running, &situation.link_rates)
    }
}
