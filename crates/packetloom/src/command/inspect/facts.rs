//! Facts about the inputs that are not topologies.

use std::collections::BTreeMap;
use std::path::Path;

use packetloom_collectives::training::Transformer;
use packetloom_formats::{
    Format, Source, TraceOptions, flow_sizes, hugging_face, job_log, read_trace,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::command::Environment;
use crate::{Error, Result, Scenario};

/// Facts about a trace.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TraceFacts {
    /// Its format's name.
    pub format: &'static str,
    /// Its ranks.
    pub ranks: u32,
    /// Its point-to-point messages.
    pub messages: u64,
    /// Their payload.
    pub message_bytes: u64,
    /// Its calls of collectives, summed over ranks.
    pub collectives: u64,
    /// Counts that only its format has, by name.
    pub in_file: Option<Value>,
}

/// Facts about a job log.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JobLogFacts {
    /// The jobs that can be replayed.
    pub job_count: usize,
    /// The records that cannot.
    pub skipped: u64,
    /// Those, by reason.
    pub skipped_by_reason: BTreeMap<String, u64>,
    /// What a job's size counts: `gpu`, `processor` or `node`.
    pub resource: Value,
    /// The sum of size times duration.
    pub resource_seconds: f64,
    /// The sum of the sizes.
    pub size_sum: u64,
    /// The largest size.
    pub largest_job: Option<u64>,
    /// From the first arrival to the last.
    pub arrival_span_s: f64,
    /// The jobs whose hosts are logged.
    pub jobs_with_hosts: usize,
}

/// Facts about a distribution of flow sizes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FlowSizeFacts {
    /// The points that define it.
    pub points: usize,
    /// The mean size.
    pub mean_bytes: f64,
    /// The largest size.
    pub largest_bytes: u64,
}

/// Facts about a model's `config.json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelFacts {
    /// Its weights, with every expert's.
    pub parameters: u64,
    /// The keys of `[job.training]` that it stands for.
    pub training: Transformer,
}

/// Facts about a scenario.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScenarioFacts {
    /// Its servers.
    pub hosts: u32,
    /// Their GPUs.
    pub gpus: u32,
    /// Its jobs, copies included.
    pub job_count: usize,
    /// The GPUs that they ask for.
    pub job_gpus: u64,
    /// The value that each key ends up with.
    pub scenario: Map<String, Value>,
}

pub(super) fn of_trace(
    path: &Path,
    format: Option<Format>,
    env: &Environment,
) -> Result<TraceFacts> {
    let mut options = TraceOptions::default();
    options.format = format;
    let parsed = read_trace(path, &options).map_err(Error::input)?;
    env.warn(&parsed.warnings);
    let trace = parsed.value;
    Ok(TraceFacts {
        format: trace.format.name(),
        ranks: trace.workload.ranks(),
        messages: trace.messages,
        message_bytes: trace.message_bytes.get(),
        collectives: trace.collectives,
        in_file: (!trace.facts.is_empty()).then(|| json!(trace.facts)),
    })
}

pub(super) fn of_job_log(
    path: &Path,
    format: Option<Format>,
    env: &Environment,
) -> Result<JobLogFacts> {
    let parsed = Source::open(path).and_then(|source| job_log::read(&source, format));
    let parsed = parsed.map_err(Error::input)?;
    env.warn(&parsed.warnings);
    let log = parsed.value;
    let sizes = || log.jobs.iter().map(|job| u64::from(job.size));
    Ok(JobLogFacts {
        job_count: log.jobs.len(),
        skipped: log.skipped_count(),
        skipped_by_reason: log.skipped.clone(),
        resource: json!(log.resource),
        resource_seconds: log.resource_seconds(),
        size_sum: sizes().sum(),
        largest_job: sizes().max(),
        arrival_span_s: log.arrival_span_s(),
        jobs_with_hosts: log.jobs.iter().filter(|job| !job.hosts.is_empty()).count(),
    })
}

pub(super) fn of_flow_sizes(path: &Path, env: &Environment) -> Result<FlowSizeFacts> {
    let parsed = Source::open(path).and_then(|source| flow_sizes::read(&source));
    let parsed = parsed.map_err(Error::input)?;
    env.warn(&parsed.warnings);
    let sizes = parsed.value;
    Ok(FlowSizeFacts {
        points: sizes.point_count(),
        mean_bytes: sizes.mean(),
        largest_bytes: sizes.largest().get(),
    })
}

pub(super) fn of_model(path: &Path, env: &Environment) -> Result<ModelFacts> {
    let parsed = hugging_face::read(path).map_err(Error::input)?;
    env.warn(&parsed.warnings);
    Ok(ModelFacts { parameters: parsed.value.parameters(), training: parsed.value })
}

pub(super) fn of_scenario(scenario: Scenario) -> ScenarioFacts {
    ScenarioFacts {
        hosts: scenario.topology.host_count(),
        gpus: scenario.topology.gpu_count(),
        job_count: scenario.jobs.len(),
        job_gpus: scenario.jobs.iter().map(|job| u64::from(job.gpus)).sum(),
        scenario: scenario.resolved,
    }
}
