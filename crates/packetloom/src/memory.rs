//! Whether a run can fit in memory.

pub(crate) use packetloom_memory::peak;
use packetloom_report::human;
use packetloom_units::Bytes;

use crate::Scenario;
use crate::error::{Error, Result};

/// Less than any run has been seen to take: for a rank that runs a collective, for one that may
/// stay idle, for a flow that is listed, and for a job of a replay.
const LEAST_PER_BUSY_RANK: Bytes = Bytes::new(1536);
const LEAST_PER_RANK: Bytes = Bytes::new(128);
const LEAST_PER_FLOW: Bytes = Bytes::new(160);
const LEAST_PER_LOGGED_JOB: Bytes = Bytes::new(200);

/// Refuses a scenario if this process's share of its ranks alone cannot fit.
pub(crate) fn check_ranks(scenario: &Scenario, processes: u64) -> Result<()> {
    let (mut ranks, mut busy) = (0, 0);
    for job in &scenario.jobs {
        let starts = scenario.general.stop_at.is_none_or(|stop| job.start < stop);
        let uses_every_rank = !job.traffic.is_point_to_point() && job.traffic.trace().is_none();
        ranks += u64::from(job.gpus);
        busy += if starts && uses_every_rank { u64::from(job.gpus) } else { 0 };
    }
    // More ranks than GPUs is a mistake with a message of its own.
    let [ranks, busy] =
        [ranks, busy].map(|count| count.min(scenario.topology.gpu_count().into()) / processes);
    let need = LEAST_PER_BUSY_RANK * busy + LEAST_PER_RANK * (ranks - busy);
    require(need, &human::counted(ranks, "rank"))
}

/// Refuses to list more flows than can be held until the run ends.
pub(crate) fn check_flows(flows: u64) -> Result<()> {
    let fits = require(LEAST_PER_FLOW.saturating_mul(flows), &human::counted(flows, "listed flow"));
    fits.map_err(|error| error.help("leave out flows.csv with --set job.flows=false"))
}

/// Refuses to replay more jobs than can be held.
pub(crate) fn check_logged_jobs(jobs: u64) -> Result<()> {
    require(LEAST_PER_LOGGED_JOB.saturating_mul(jobs), &human::counted(jobs, "job"))
}

fn require(need: Bytes, what: &str) -> Result<()> {
    packetloom_memory::require(need, what).map_err(Error::input)
}
