//! What `packetloom replay` found.

use std::collections::BTreeMap;
use std::io::{self, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::loads::{mean, percentile};
use crate::{Cell, CsvFile, Scale, Status};

/// The result of one replay. Times are seconds, and figures about jobs cover those that finished.
///
/// Only `engine` may differ between two replays of one input and seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ReplaySummary {
    /// The version of Packetloom that made it.
    pub version: String,
    /// The version of this format, which rises only when a field changes its meaning or goes.
    pub schema_version: u32,
    /// How the replay ended.
    pub status: Status,
    /// For a stuck replay: why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck: Option<String>,
    /// The seed of every random stream.
    pub seed: u64,
    /// The placement policy.
    pub policy: String,
    /// `fifo`, `backfill` or `easy`.
    pub scheduler: String,
    /// `flow`, `sampled`, `hybrid` or `packet`.
    pub fidelity: String,
    /// What the message sizes of its traffic were multiplied by.
    pub scale: Scale,
    /// What jobs were taken to send, a line for each class of sizes.
    pub traffic: Vec<String>,
    /// The jobs of which the log itself says what they send.
    pub jobs_with_traffic: u64,
    /// The most by which a seeded delay moved an arrival.
    pub jitter_s: f64,
    /// The GPUs that jobs could have.
    pub gpus: u32,
    /// The GPU time asked for, over the cluster's between the first and the last arrival.
    pub offered_load: Option<f64>,
    /// The jobs that ran to their end.
    pub job_count: u64,
    /// The log's rows that were not replayed.
    pub skipped: u64,
    /// The same, by reason.
    pub skipped_by_reason: BTreeMap<String, u64>,
    /// From the first arrival to the last finish.
    pub makespan_s: f64,
    /// The mean time from a job's arrival to its finish.
    pub mean_jct_s: f64,
    /// Its 99th percentile.
    pub p99_jct_s: f64,
    /// The mean time that a job spent in the queue.
    pub mean_wait_s: f64,
    /// Its 99th percentile.
    pub p99_wait_s: f64,
    /// For how long the first job in the queue had room, and the policy chose to wait for a better place.
    pub queue_held_s: f64,
    /// The mean of running time over ideal running time.
    pub mean_network_slowdown: f64,
    /// Its 99th percentile.
    pub p99_network_slowdown: f64,
    /// All GPU time held, over what it would ideally have been.
    pub gpu_weighted_network_slowdown: f64,
    /// The difference between those two.
    pub gpu_hours_lost: f64,
    /// How often a job was preempted.
    pub preemptions: u64,
    /// How often a job lost a host.
    pub job_failures: u64,
    /// The GPU time that those two added, in checkpoints and repeated work.
    pub gpu_hours_restarting: f64,
    /// The share of the GPUs that jobs held, over the makespan.
    pub gpu_utilization: f64,
    /// The share of the free GPUs that lay in partly used racks, over the makespan.
    pub fragmentation: f64,
    /// The racks that a job spanned.
    pub mean_racks_per_job: f64,
    /// The racks that held two or more jobs that span racks, over the makespan.
    pub mean_shared_racks: f64,
    /// The load offered to a link between switches, over the links and the makespan.
    pub mean_uplink_load: f64,
    /// The load of the most loaded such link, over the makespan.
    pub mean_peak_uplink_load: f64,
    /// Whether the flow or the hybrid level timed the jobs, or their traffic was scaled.
    pub approximate: bool,
    /// The distinct runs with packets whose times were used, those from the cache included.
    pub packet_measurements: u64,
    /// The mean relative difference between the two levels' slowdowns, weighted by GPU time.
    pub flow_vs_packet_error: Option<f64>,
    /// The same with its sign. Below zero, the flow level is optimistic.
    pub flow_vs_packet_bias: Option<f64>,
    /// The largest such difference for one job.
    pub flow_vs_packet_worst: Option<f64>,
    /// The draws of a set of jobs on which those three rest.
    pub flow_vs_packet_samples: u32,
    /// How many of those were too large for packets, and ran at the hybrid level.
    pub flow_vs_hybrid_samples: u32,
    /// For what share of the GPU time of jobs that use the fabric they stand. The rest was
    /// in sets of jobs too large for `replay.sample_hops`.
    pub flow_vs_packet_coverage: Option<f64>,
    /// The cluster over time, in equal intervals.
    #[serde(skip)]
    pub timeline: Vec<ReplayInterval>,
    /// In order of arrival.
    #[serde(skip)]
    pub jobs: Vec<ReplayJob>,
    /// What was printed as warnings.
    pub warnings: Vec<String>,
    /// What the replay cost.
    pub engine: ReplayEngine,
}

/// What a replay cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ReplayEngine {
    /// Seconds spent replaying.
    pub wall_s: f64,
    /// Threads for measurements.
    pub threads: usize,
    /// Packet-level runs made, those for sets that were guessed ahead included.
    pub simulated: u64,
    /// Measurements read from the cache.
    pub cached: u64,
}

/// A row of `jobs.csv`, which can itself be replayed as a job log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ReplayJob {
    /// Its name in the log.
    pub name: String,
    /// When it arrived.
    pub arrival_s: f64,
    /// Its GPUs.
    pub gpus: u32,
    /// Its running time alone and ideally placed.
    pub duration_s: f64,
    /// When it first started.
    pub start_s: Option<f64>,
    /// When it finished.
    pub finish_s: Option<f64>,
    /// Its running time over `duration_s` and `restart_s`.
    pub network_slowdown: Option<f64>,
    /// The racks that it spanned.
    pub racks: u32,
    /// Those of them whose uplinks another job was using when it started.
    pub shared_racks: u32,
    /// The names of its hosts in rank order, joined by commas.
    pub hosts: String,
    /// Its priority in the log.
    pub priority: i64,
    /// How often it went back to the queue. Its racks and hosts are those of its last start.
    pub restarts: u32,
    /// The work that this added, in checkpoints and repetition.
    pub restart_s: f64,
    /// How long it waited after its first start.
    pub requeued_s: f64,
}

/// A row of `timeline.csv`: means over one interval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ReplayInterval {
    /// When it begins.
    pub start_s: f64,
    /// The share of the GPUs that jobs hold.
    pub gpu_utilization: f64,
    /// The jobs in the queue.
    pub waiting_jobs: f64,
    /// The share of the free GPUs that lie in partly used racks.
    pub fragmentation: f64,
    /// The racks that hold two or more jobs that span racks.
    pub shared_racks: f64,
    /// The load offered to the average link between switches.
    pub mean_uplink_load: f64,
    /// The load offered to the most loaded one.
    pub peak_uplink_load: f64,
}

impl ReplaySummary {
    /// The file with a row for each job.
    pub const JOBS_FILE: &str = "jobs.csv";
    /// The file with a row for each interval.
    pub const TIMELINE_FILE: &str = "timeline.csv";

    /// Takes `jobs`, and works out the figures about them.
    pub fn set_jobs(&mut self, jobs: Vec<ReplayJob>) {
        let sorted = |value: fn(&ReplayJob) -> Option<f64>| {
            let finished = jobs.iter().filter(|job| job.finish_s.is_some());
            let mut values: Vec<f64> = finished.filter_map(value).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let mean_and_tail = |value| {
            let values = sorted(value);
            (mean(&values), percentile(&values, 99))
        };
        (self.mean_jct_s, self.p99_jct_s) = mean_and_tail(ReplayJob::jct_s);
        (self.mean_wait_s, self.p99_wait_s) = mean_and_tail(ReplayJob::wait_s);
        (self.mean_network_slowdown, self.p99_network_slowdown) =
            mean_and_tail(|job| job.network_slowdown);
        let racks = sorted(|job| Some(job.racks.into()));
        (self.job_count, self.mean_racks_per_job) = (racks.len() as u64, mean(&racks));
        let ideal = mean(&sorted(|job| Some(job.ideal_gpu_hours())));
        let lost = mean(&sorted(|job| Some(job.ideal_gpu_hours() * (job.network_slowdown? - 1.0))));
        self.gpu_hours_lost = lost * racks.len() as f64;
        self.gpu_weighted_network_slowdown = 1.0 + lost / ideal.max(f64::MIN_POSITIVE);
        self.gpu_hours_restarting =
            jobs.iter().map(|job| f64::from(job.gpus) * job.restart_s / 3600.0).sum();
        self.jobs = jobs;
    }

    /// Writes [`JOBS_FILE`](Self::JOBS_FILE).
    pub fn write_jobs(&self, output: impl Write) -> io::Result<()> {
        #[rustfmt::skip]
        let mut file = CsvFile::new(output, &[
            "name", "arrival_s", "gpus", "duration_s", "start_s", "finish_s", "wait_s", "jct_s",
            "network_slowdown", "racks", "shared_racks", "hosts", "priority", "restarts",
            "restart_s", "requeued_s",
        ])?;
        for job in &self.jobs {
            file.row(&[
                Cell::Text(&job.name),
                Cell::Number(&job.arrival_s),
                Cell::Number(&job.gpus),
                Cell::Number(&job.duration_s),
                Cell::optional(&job.start_s),
                Cell::optional(&job.finish_s),
                Cell::optional(&job.wait_s()),
                Cell::optional(&job.jct_s()),
                Cell::optional(&job.network_slowdown),
                Cell::Number(&job.racks),
                Cell::Number(&job.shared_racks),
                Cell::Text(&job.hosts),
                Cell::Number(&job.priority),
                Cell::Number(&job.restarts),
                Cell::Number(&job.restart_s),
                Cell::Number(&job.requeued_s),
            ])?;
        }
        file.finish()
    }

    /// Writes [`TIMELINE_FILE`](Self::TIMELINE_FILE).
    pub fn write_timeline(&self, output: impl Write) -> io::Result<()> {
        #[rustfmt::skip]
        let mut file = CsvFile::new(output, &[
            "start_s", "gpu_utilization", "waiting_jobs", "fragmentation", "shared_racks",
            "mean_uplink_load", "peak_uplink_load",
        ])?;
        for interval in &self.timeline {
            file.row(&[
                Cell::Number(&interval.start_s),
                Cell::Number(&interval.gpu_utilization),
                Cell::Number(&interval.waiting_jobs),
                Cell::Number(&interval.fragmentation),
                Cell::Number(&interval.shared_racks),
                Cell::Number(&interval.mean_uplink_load),
                Cell::Number(&interval.peak_uplink_load),
            ])?;
        }
        file.finish()
    }
}

impl ReplayJob {
    /// Its time in the queue.
    pub fn wait_s(&self) -> Option<f64> {
        Some(self.start_s? - self.arrival_s + self.requeued_s)
    }

    /// From its arrival to its finish.
    pub(crate) fn jct_s(&self) -> Option<f64> {
        Some(self.finish_s? - self.arrival_s)
    }

    fn ideal_gpu_hours(&self) -> f64 {
        f64::from(self.gpus) * (self.duration_s + self.restart_s) / 3600.0
    }
}
