//! What a replay found.

use std::collections::BTreeMap;

use packetloom_topology::GpuId;

use crate::ReplayError;

/// The record of a replay. Times are seconds from the first arrival.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// Why it ended early, if it did.
    pub stop: Option<ReplayError>,
    /// Every job, in the order of the log.
    pub jobs: Vec<JobRecord>,
    /// The log's rows that were not replayed, by reason.
    pub skipped: BTreeMap<String, u64>,
    /// What the user should know, a sentence each.
    pub warnings: Vec<String>,
    /// The GPUs that jobs could have.
    pub usable_gpus: u32,
    /// The GPU time asked for, over the cluster's between the first and the last arrival.
    pub offered_load: Option<f64>,
    /// When the last job finished.
    pub end_s: f64,
    /// Means over equal intervals, of which there are at most 512.
    pub timeline: Vec<Snapshot>,
    /// Means over the whole time.
    pub mean: Snapshot,
    /// The distinct sets of jobs whose packet-level times the result uses, whether they were
    /// simulated or recalled.
    pub packet_measurements: u64,
    /// `None` at flow fidelity, or if no job crossed the fabric.
    pub accuracy: Option<Accuracy>,
}

/// What became of one job.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct JobRecord {
    /// Its name in the log.
    pub name: String,
    /// How many GPUs it asked for.
    pub size: u32,
    /// When it arrived, after any rescaling and the end of any job that it follows.
    pub arrival_s: f64,
    /// Its running time alone and ideally placed.
    pub ideal_s: f64,
    /// `None` only if the replay ended early.
    pub start_s: Option<f64>,
    /// `None` only if the replay ended early.
    pub finish_s: Option<f64>,
    /// Its GPUs, in rank order.
    pub gpus: Vec<GpuId>,
    /// The racks that it spanned.
    pub racks: u32,
    /// Those of them whose uplinks another job was using when it started.
    pub shared_racks: u32,
}

impl JobRecord {
    /// Its running time over its ideal running time.
    pub fn network_slowdown(&self) -> Option<f64> {
        let slowdown = (self.finish_s? - self.start_s?) / self.ideal_s;
        // The clock's rounding would otherwise show in jobs that the network never touched.
        Some(if slowdown < 1.0 + 1e-7 { 1.0 } else { slowdown })
    }
}

/// The state of the cluster, as a mean over some time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// When that time begins.
    pub start_s: f64,
    /// The share of the usable GPUs that jobs hold.
    pub gpu_utilization: f64,
    /// The jobs in the queue.
    pub waiting_jobs: f64,
    /// The share of the free GPUs that lie in racks that are partly in use.
    pub fragmentation: f64,
    /// The racks that hold two or more jobs that span racks.
    pub shared_racks: f64,
    /// The mean load of the links between switches, with every job offering its line rate.
    pub mean_uplink_load: f64,
    /// The highest load among those links.
    pub peak_uplink_load: f64,
}

/// How far the flow level's slowdowns are from the packet level's, relative to the latter, on sets
/// of jobs drawn in proportion to their GPU time.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Accuracy {
    /// The mean size of the difference.
    pub error: f64,
    /// The mean difference. Below zero, the flow level is optimistic.
    pub bias: f64,
    /// The largest difference for one job.
    pub worst: f64,
}
