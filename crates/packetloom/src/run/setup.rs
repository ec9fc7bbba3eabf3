//! A plan in the fabric's own terms.

use std::sync::Arc;

use packetloom_aggregation::ConfigError;
use packetloom_fabric::config::Fault;
use packetloom_fabric::{Job, Models, Setup, SetupError};
use packetloom_topology::{LinkId, Topology};

use super::{Control, scratch::ScratchFile};
use crate::error::{Error, Result};
use crate::plan::PlacedJob;
use crate::{Plan, Scenario};

pub(crate) fn of(plan: &Plan<'_>, control: &Control<'_>) -> Result<Setup> {
    let scenario = plan.scenario;
    let mut setup = Setup::new(scenario.topology.clone());
    setup.seed = scenario.seed();
    setup.signal_delay = scenario.general.signal_delay;
    setup.switch = scenario.switch.clone();
    setup.nic = scenario.nic.clone();
    setup.routing = scenario.routing.clone();
    setup.jobs = plan.jobs.iter().map(|placed| job(placed, control)).collect();
    setup.faults = scenario.faults.clone();
    setup.faults.extend(faults_in_traces(plan)?);
    setup.compute = scenario.compute.clone();
    setup.records_links = control.records_links;
    setup.threads = control.threads_around();
    if let Some(folder) = control.scratch {
        setup.scratch = Some(Arc::new(ScratchFile::new(folder)));
    }
    if control.watches {
        setup.watch = scenario.watch.clone();
    }
    Ok(setup)
}

/// The models that a scenario chooses, for the jobs of `setup`.
pub(crate) fn models(scenario: &Scenario, setup: &Setup) -> Result<Models> {
    let mut models = Models::default();
    models.switch = scenario.switch_model.clone();
    models.congestion = scenario.congestion_control.model.clone();
    models.balancer = scenario.balance.model.clone();
    let installed = scenario.aggregation_style.install(&scenario.aggregation, setup, &mut models);
    installed.map_err(|error| locate_aggregation(scenario, &error))?;
    Ok(models)
}

pub(crate) fn locate_aggregation(scenario: &Scenario, error: &ConfigError) -> Error {
    scenario.document.origin(&format!("aggregation.{}", error.key)).error(error)
}

fn job(placed: &PlacedJob, control: &Control<'_>) -> Job {
    let mut job = Job::new(&placed.job.name, placed.gpus.clone(), placed.workload.clone());
    job.start = placed.job.start;
    job.warmup = placed.job.traffic.warmup();
    job.extra_classes = placed.job.traffic.trace().map_or(0, |trace| trace.extra_classes);
    job.class = placed.job.class;
    job.records_flows = control.records_flows && placed.job.lists_flows;
    job
}

/// The uplinks that an htsim matrix takes down. They stay down when its job is left out of a plan.
fn faults_in_traces(plan: &Plan<'_>) -> Result<Vec<Fault>> {
    let (topology, mut faults) = (&plan.scenario.topology, Vec::new());
    for job in &plan.scenario.jobs {
        for uplink in job.traffic.trace().iter().flat_map(|trace| &trace.failed_uplinks) {
            let refuse = |problem| {
                Error::input(format!(
                    "line {} of the trace of job \"{}\": {problem}",
                    uplink.line(),
                    job.name
                ))
            };
            faults.push(cable_down(topology, uplink.link(topology).map_err(refuse)?));
        }
    }
    Ok(faults)
}

fn cable_down(topology: &Topology, link: LinkId) -> Fault {
    let mut fault = Fault::on_cable(topology, link);
    fault.down = true;
    fault
}

/// Points at the key that the fabric objects to.
pub(crate) fn locate(plan: &Plan<'_>, error: &SetupError) -> Error {
    // The fabric counts copies of a job one by one, and the scenario does not.
    let job =
        error.key.strip_prefix("job.").and_then(|key| key.split('.').next()?.parse::<usize>().ok());
    match job.and_then(|index| plan.jobs.get(index)) {
        Some(placed) => {
            let flow = placed.job.traffic.trace().zip(error.row);
            let at_flow = flow.and_then(|(trace, row)| trace.error_at_flow(row, &error.message));
            at_flow.map_or_else(|| placed.job.origin.error(error), Error::input)
        }
        None => plan.scenario.document.origin(&as_written(plan.scenario, &error.key)).error(error),
    }
}

/// The fabric counts only its own faults, and not those of hosts.
fn as_written(scenario: &Scenario, key: &str) -> String {
    let mut parts = Vec::from_iter(key.split('.').map(String::from));
    if let [table, index, ..] = &mut parts[..]
        && table == "fault"
        && let Some(written) =
            index.parse().ok().and_then(|at: usize| scenario.fault_tables.get(at))
    {
        *index = written.to_string();
    }
    parts.join(".")
}
