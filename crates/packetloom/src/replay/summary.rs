//! The part of a replay's summary that describes its inputs.

use packetloom_replay::Fidelity;
use packetloom_replay::log::Resource;
use packetloom_report::{ReplaySummary, SCHEMA_VERSION};
use serde_json::Value;

use super::ReplayPlan;
use crate::Scenario;

/// Adds what was replayed, and how.
pub(super) fn add_inputs(plan: &ReplayPlan<'_>, summary: &mut ReplaySummary) {
    let word = |key: &str| text(&plan.scenario.resolved["replay"][key]);
    summary.version = env!("CARGO_PKG_VERSION").to_owned();
    summary.schema_version = SCHEMA_VERSION;
    summary.seed = plan.scenario.seed();
    summary.policy = plan.scenario.placement.name().to_owned();
    (summary.scheduler, summary.fidelity) = (word("scheduler"), word("fidelity"));
    summary.traffic = assumed_traffic(plan.scenario);
    let stating =
        plan.log.jobs.iter().filter(|job| job.traffic.is_some() || job.comm_fraction.is_some());
    summary.jobs_with_traffic = stating.count() as u64;
    summary.jitter_s = plan.table.settings.jitter.unwrap_or_default().as_secs_f64();
    summary.scale = plan.scenario.scale();
    summary.approximate =
        plan.table.settings.fidelity != Fidelity::Packet || summary.scale.is_scaled();
    let stand_in = match plan.log.resource {
        Resource::Processor => Some("the log has no GPUs, so each processor is given one"),
        Resource::Node => Some("the log has no GPUs, so each node is given a server"),
        _ => None,
    };
    summary.warnings.splice(..0, plan.warnings.iter().cloned().chain(stand_in.map(String::from)));
}

/// A line for each class.
pub(super) fn assumed_traffic(scenario: &Scenario) -> Vec<String> {
    scenario.resolved["replay"]["traffic"].as_array().into_iter().flatten().map(describe).collect()
}

/// "from 2 GPUs: ring allreduce for 30% of an iteration".
fn describe(class: &Value) -> String {
    let sends = match (class.get("collective"), class.get("pattern")) {
        (Some(collective), _) if class["algorithm"] == "auto" => text(collective),
        (Some(collective), _) => format!("{} {}", text(&class["algorithm"]), text(collective)),
        (_, Some(pattern)) => format!("{} pattern", text(pattern)),
        _ if class.get("trace").is_some() => "a trace".to_owned(),
        _ => "training".to_owned(),
    };
    let pace = match (class["comm_fraction"].as_f64(), class["compute"].as_str()) {
        (Some(share), _) => format!("for {:.0}% of an iteration", 100.0 * share),
        (None, Some(compute)) => format!("of {} after {compute} of compute", text(&class["size"])),
        (None, None) => "with its own compute".to_owned(),
    };
    format!("from {} GPUs: {sends} {pace}", class["min_gpus"])
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
