//! A replay's outcome as the result types.

use packetloom_replay::log::Resource;
use packetloom_replay::{Fidelity, JobRecord, Outcome, ReplayError, Snapshot};
use packetloom_report::{ReplayInterval, ReplayJob, ReplaySummary, SCHEMA_VERSION, Status};
use packetloom_topology::Topology;
use serde_json::Value;

use super::ReplayPlan;

pub(super) fn summarise(plan: &ReplayPlan<'_>, outcome: &Outcome) -> ReplaySummary {
    let mut summary = setting(plan);
    (summary.status, summary.stuck) = match &outcome.stop {
        None => (Status::Complete, None),
        Some(ReplayError::Interrupted) => (Status::Interrupted, None),
        Some(stuck) => (Status::Stuck, Some(stuck.to_string())),
    };
    summary.warnings.extend_from_slice(&outcome.warnings);
    summary.gpus = outcome.usable_gpus;
    summary.offered_load = outcome.offered_load;
    summary.skipped = outcome.skipped.values().sum();
    summary.skipped_by_reason = outcome.skipped.clone();
    summary.makespan_s = outcome.end_s;
    summary.gpu_utilization = outcome.mean.gpu_utilization;
    summary.fragmentation = outcome.mean.fragmentation;
    summary.mean_shared_racks = outcome.mean.shared_racks;
    summary.mean_uplink_load = outcome.mean.mean_uplink_load;
    summary.mean_peak_uplink_load = outcome.mean.peak_uplink_load;
    summary.packet_measurements = outcome.packet_measurements;
    summary.flow_vs_packet_error = outcome.accuracy.map(|accuracy| accuracy.error);
    summary.flow_vs_packet_bias = outcome.accuracy.map(|accuracy| accuracy.bias);
    summary.flow_vs_packet_worst = outcome.accuracy.map(|accuracy| accuracy.worst);
    summary.timeline = outcome.timeline.iter().map(interval).collect();
    summary.set_jobs(outcome.jobs.iter().map(|job| row(job, &plan.scenario.topology)).collect());
    summary
}

/// What was replayed, and how.
fn setting(plan: &ReplayPlan<'_>) -> ReplaySummary {
    let word = |key: &str| text(&plan.scenario.resolved["replay"][key]);
    let mut summary = ReplaySummary::default();
    summary.version = env!("CARGO_PKG_VERSION").to_owned();
    summary.schema_version = SCHEMA_VERSION;
    summary.seed = plan.scenario.seed();
    summary.policy = plan.scenario.placement.name().to_owned();
    (summary.scheduler, summary.fidelity) = (word("scheduler"), word("fidelity"));
    summary.traffic = plan.class_keys().iter().map(describe).collect();
    summary.scale = plan.scenario.scale();
    summary.approximate =
        plan.table.settings.fidelity != Fidelity::Packet || summary.scale.is_scaled();
    summary.warnings = plan.warnings.clone();
    match plan.log.resource {
        Resource::Processor => {
            summary.warnings.push("the log has no GPUs, so each processor is given one".into())
        }
        Resource::Node => {
            summary.warnings.push("the log has no GPUs, so each node is given a server".into())
        }
        _ => {}
    }
    summary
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

fn row(job: &JobRecord, topology: &Topology) -> ReplayJob {
    let mut hosts: Vec<_> = job.gpus.iter().map(|&gpu| topology.host_of_gpu(gpu)).collect();
    hosts.dedup();
    let mut row = ReplayJob::default();
    row.name.clone_from(&job.name);
    (row.arrival_s, row.gpus, row.duration_s) = (job.arrival_s, job.size, job.ideal_s);
    (row.start_s, row.finish_s) = (job.start_s, job.finish_s);
    row.network_slowdown = job.network_slowdown();
    (row.racks, row.shared_racks) = (job.racks, job.shared_racks);
    row.hosts = Vec::from_iter(hosts.into_iter().map(|host| topology.host_name(host))).join(",");
    row
}

fn interval(snapshot: &Snapshot) -> ReplayInterval {
    let mut interval = ReplayInterval::default();
    interval.start_s = snapshot.start_s;
    interval.gpu_utilization = snapshot.gpu_utilization;
    interval.waiting_jobs = snapshot.waiting_jobs;
    interval.fragmentation = snapshot.fragmentation;
    interval.shared_racks = snapshot.shared_racks;
    interval.mean_uplink_load = snapshot.mean_uplink_load;
    interval.peak_uplink_load = snapshot.peak_uplink_load;
    interval
}
