//! Whether a run can fit in memory. Only Linux is asked; elsewhere nothing is refused.

use std::fs;

use packetloom_report::human;
use packetloom_units::Bytes;

use crate::Scenario;
use crate::error::{Error, Result};
use crate::launcher::Launch;

/// Less than any run has been seen to take: for a rank that runs a collective, for one that may
/// stay idle, and for a flow that is listed.
const LEAST_PER_BUSY_RANK: Bytes = Bytes::new(1536);
const LEAST_PER_RANK: Bytes = Bytes::new(128);
const LEAST_PER_FLOW: Bytes = Bytes::new(160);
/// A need below this is not worth asking the system about.
const TRIVIAL: Bytes = Bytes::from_mib(32);

/// Refuses a scenario if this process's share of its ranks alone cannot fit.
pub(crate) fn check_ranks(scenario: &Scenario) -> Result<()> {
    let (mut ranks, mut busy) = (0, 0);
    for job in &scenario.jobs {
        let starts = scenario.general.stop_at.is_none_or(|stop| job.start < stop);
        let uses_every_rank = !job.traffic.is_point_to_point() && job.traffic.trace().is_none();
        ranks += u64::from(job.gpus);
        busy += if starts && uses_every_rank { u64::from(job.gpus) } else { 0 };
    }
    let processes = Launch::detect().count as u64;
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

fn require(need: Bytes, what: &str) -> Result<()> {
    match (need > TRIVIAL).then(available).flatten() {
        Some(available) if available < need => {
            let [need, available] = [need, available].map(|bytes| human::bytes(bytes.get()));
            Err(Error::input(format!(
                "{what} need at least {need} of memory, and {available} is available"
            )))
        }
        _ => Ok(()),
    }
}

/// The most that this process has held.
pub(crate) fn peak() -> Option<Bytes> {
    number_after("/proc/self/status", "VmHWM:").map(Bytes::from_kib)
}

/// What this process may still take: the least that the machine, `ulimit -v` and its control
/// groups leave it.
fn available() -> Option<Bytes> {
    let kibibytes = |file, field| number_after(file, field).map(Bytes::from_kib);
    let left_of = |limit: u64, used| {
        Some(Bytes::new(limit).saturating_sub(kibibytes("/proc/self/status", used)?))
    };
    let swap = kibibytes("/proc/meminfo", "SwapFree:").unwrap_or_default();
    let machine = kibibytes("/proc/meminfo", "MemAvailable:").map(|free| free + swap);
    let address_space = number_after("/proc/self/limits", "Max address space")
        .and_then(|limit| left_of(limit, "VmSize:"));
    let group = group_limit().and_then(|limit| left_of(limit, "VmRSS:"));
    [machine, address_space, group].into_iter().flatten().min()
}

/// How containers and Slurm limit memory. A limit may be on any group above this process's.
fn group_limit() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = std::path::Path::new(groups.lines().find_map(|line| line.strip_prefix("0::"))?);
    let limits =
        own.ancestors().map(|group| format!("/sys/fs/cgroup{}/memory.max", group.display()));
    limits.filter_map(|file| number_after(&file, "")).min()
}

fn number_after(file: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}
