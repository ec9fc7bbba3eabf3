//! Facts about a scenario: its size, and the value that each key ends up with.

use serde_json::{Value, json};

use super::{Args, terminal};
use crate::error::Result;
use crate::{Registry, Scenario};

pub(super) fn facts(args: &Args, registry: &Registry) -> Result<Value> {
    let scenario =
        Scenario::resolve(&args.options().document(Some(args.input.as_ref()))?, registry)?;
    terminal::warn(scenario.ignored_tables().iter().chain(scenario.warnings()));
    Ok(json!({
        "hosts": scenario.topology.host_count(),
        "gpus": scenario.topology.gpu_count(),
        "job_count": scenario.jobs.len(),
        "job_gpus": scenario.jobs.iter().map(|job| u64::from(job.gpus)).sum::<u64>(),
        "scenario": scenario.resolved,
    }))
}
