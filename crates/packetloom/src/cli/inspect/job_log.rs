//! Facts about a job log.

use packetloom_formats::{Source, job_log};
use serde_json::{Value, json};

use super::{Args, terminal};
use crate::error::{Error, Result};

pub(super) fn facts(args: &Args) -> Result<Value> {
    let parsed = Source::open(&args.input).and_then(|source| job_log::read(&source, args.format));
    let parsed = parsed.map_err(Error::input)?;
    terminal::warn(&parsed.warnings);
    let log = parsed.value;
    let sizes = || log.jobs.iter().map(|job| u64::from(job.size));
    Ok(json!({
        "job_count": log.jobs.len(),
        "skipped": log.skipped_count(),
        "skipped_by_reason": log.skipped,
        "resource": log.resource,
        "resource_seconds": log.resource_seconds(),
        "size_sum": sizes().sum::<u64>(),
        "largest_job": sizes().max(),
        "arrival_span_s": log.arrival_span_s(),
        "jobs_with_hosts": log.jobs.iter().filter(|job| !job.hosts.is_empty()).count(),
    }))
}
