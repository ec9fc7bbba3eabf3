//! The part of a replay's summary that describes its inputs.

use packetloom_replay::Fidelity;
use packetloom_replay::log::Resource;
use packetloom_report::{ReplaySummary, SCHEMA_VERSION};
use serde_json::Value;

use super::ReplayPlan;

/// Adds what was replayed, and how.
pub(super) fn add_inputs(plan: &ReplayPlan<'_>, summary: &mut ReplaySummary) {
    let word = |key: &str| text(&plan.scenario.resolved["replay"][key]);
    summary.version = env!("CARGO_PKG_VERSION").to_owned();
    summary.schema_version = SCHEMA_VERSION;
    summary.seed = plan.scenario.seed();
    summary.policy = plan.scenario.placement.name().to_owned();
    (summary.scheduler, summary.fidelity) = (word("scheduler"), word("fidelity"));
    summary.traffic = plan.class_keys().iter().map(describe).collect();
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

/// "from 2 GPUs: ring allreduce for 30% of an iteration".
fn describe(class: &Value) -> String {
    let sends = match (class.get("collective"), class.get("pattern")) {
        (Some(collective), _) if class["algorithm"] == "auto" => text(collective),
        (Some(collective), _) => format!("{} {}", text(&class["algorithm"]), text(collective)),
        (_, Some(pattern)) => format!("{} pattern", text(pattern)),
        _ if class.get("trace").is_some() => "a trace".to_owned(),
        _ => "training".to_owned(),
    };
    let percent = class["comm_fraction"].as_f64().unwrap_or_default() * 100.0;
    format!("from {} GPUs: {sends} for {percent:.0}% of an iteration", class["min_gpus"])
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
