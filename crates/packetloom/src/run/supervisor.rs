//! Puts MCCS's provider in charge of a run.

use std::fmt;
use std::sync::Arc;

use packetloom_collectives::Steering;
use packetloom_fabric::supervisor::{Situation, Supervisor, SupervisorModel};
use packetloom_placement::mccs::{FlowAssignment, Mccs, Provider, Tenant};
use packetloom_topology::Topology;

use crate::Plan;
use crate::error::Result;
use crate::plan::PlacedJob;

/// The supervisor of `plan`, if it needs one.
pub(super) fn of(plan: &Plan<'_>) -> Result<Option<Arc<dyn SupervisorModel>>> {
    let scenario = plan.scenario;
    let balance = scenario.routing.balance.name;
    if scenario.mccs.flow_assignment != FlowAssignment::None && balance != "ecmp" {
        let message = format!("a path cannot be pinned while `routing.balance` is `{balance}`");
        let error = scenario.document.origin("mccs.flow_assignment").error(message);
        return Err(error.help("set routing.balance = \"ecmp\""));
    }
    let tenant = |placed: &PlacedJob| {
        Tenant::new(Arc::clone(&placed.workload), placed.gpus.clone(), placed.job.priority)
    };
    Ok(scenario.mccs.steers().then(|| -> Arc<dyn SupervisorModel> {
        Arc::new(Service {
            config: scenario.mccs.clone(),
            topology: Arc::clone(&scenario.topology),
            seed: scenario.seed(),
            tenants: plan.jobs.iter().map(tenant).collect(),
        })
    }))
}

struct Service {
    config: Mccs,
    topology: Arc<Topology>,
    seed: u64,
    tenants: Vec<Tenant>,
}

impl SupervisorModel for Service {
    fn name(&self) -> &'static str {
        "mccs"
    }

    fn build(&self) -> Box<dyn Supervisor> {
        let (config, topology) = (self.config.clone(), Arc::clone(&self.topology));
        Box::new(OnDuty(Provider::new(config, topology, self.seed, self.tenants.clone())))
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}

struct OnDuty(Provider);

impl Supervisor for OnDuty {
    fn review(&mut self, situation: &Situation) -> Vec<(usize, Arc<Steering>)> {
        self.0.review(&situation.running, &situation.link_rates)
    }
}
