//! What a run found: the content of `summary.json`.

use std::collections::BTreeMap;

use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Fidelity, Limit, Nanos, Scale};

/// Rises when a stored field changes its meaning or goes away. Adding one does not change it.
pub const SCHEMA_VERSION: u32 = 1;

/// The result of one run. It displays as the table that `packetloom run` prints.
///
/// Only `engine` may differ between two runs of one input and seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The version of Packetloom that made it.
    pub version: String,
    /// The version of this format, which rises only when a field changes its meaning or goes.
    pub schema_version: u32,
    /// How the run ended.
    pub status: Status,
    /// For a stuck run: who is stuck, and on what.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck: Option<String>,
    /// The seed of every random stream.
    pub seed: u64,
    /// The level at which it was simulated.
    pub fidelity: Fidelity,
    /// Whether the work was scaled, or simulated at the hybrid level.
    pub approximate: bool,
    /// At the hybrid level: false if the run was so small that every packet was simulated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled: Option<bool>,
    /// What message sizes and compute times were multiplied by.
    pub scale: Scale,
    /// The simulated time at which the run ended, its last ACK included.
    pub sim_time_ns: Nanos,
    /// From the first job's start to the last one's finish, or to the end if one is unfinished.
    pub makespan_ns: Nanos,
    /// The price of the whole fabric: in US dollars, unless `prices` names a list in another currency.
    pub cost: Option<f64>,
    /// The unit of `cost`.
    pub currency: String,
    /// What the whole fabric draws, in watts.
    pub power_w: Option<f64>,
    /// The parts that add up to `cost` and `power_w`.
    pub bill: Vec<crate::BillLine>,
    /// Totals over the fabric.
    pub network: Network,
    /// Each model's own counters, by model and name; empty at the hybrid level.
    pub counters: BTreeMap<String, BTreeMap<String, u64>>,
    /// The jobs, in the scenario's order.
    pub jobs: Vec<JobSummary>,
    /// The switches that summed for any job, at the packet level.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aggregation: Vec<crate::SlotUse>,
    /// With `--explain`: what held the jobs back, in plain sentences.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<String>,
    /// The mechanisms that were switched on and never acted; empty at the hybrid level.
    pub never_acted: Vec<String>,
    /// What was printed as warnings.
    pub warnings: Vec<String>,
    /// What the run cost.
    pub engine: Engine,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// Every job finished.
    #[default]
    Complete,
    /// The run reached `stop_at`.
    TimeLimit,
    /// Work was left, and nothing could happen any more.
    Stuck,
    /// The user stopped it.
    Interrupted,
}

impl Status {
    /// As results spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::TimeLimit => "time-limit",
            Self::Stuck => "stuck",
            Self::Interrupted => "interrupted",
        }
    }

    /// The exit status of a process whose run ended so.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Complete | Self::TimeLimit => 0,
            Self::Stuck => 3,
            Self::Interrupted => 130,
        }
    }
}

/// Totals over the fabric.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Network {
    /// Bytes that reached their receiver, each counted once, over the fabric or a scale-up domain.
    pub payload_bytes_delivered: u64,
    /// Crossings of a fabric link by a data packet, NIC links included.
    pub data_packet_hops: u64,
    /// Packets lost; null at the hybrid level.
    pub drops: Option<u64>,
    /// Packets cut down to their header; null at the hybrid level.
    pub trims: Option<u64>,
    /// Packets marked as having met congestion; null at the hybrid level.
    pub ecn_marks: Option<u64>,
    /// Pause frames sent; null at the hybrid level.
    pub pfc_pauses: Option<u64>,
    /// Times that a port had a packet to send and no credit for it; null at the hybrid level.
    pub credit_stalls: Option<u64>,
    /// Data packets sent again; null at the hybrid level.
    pub retransmitted_packets: Option<u64>,
    /// Data packets that arrived before an earlier one; null at the hybrid level.
    pub out_of_order_packets: Option<u64>,
    /// Messages that were not delivered in full. A trace's flows count even if they never started;
    /// a pattern's only once due.
    pub flows_unfinished: u64,
    /// ACKs sent; null at the hybrid level.
    pub acks: Option<u64>,
    /// NAKs sent; null at the hybrid level.
    pub naks: Option<u64>,
    /// Congestion notifications sent; null at the hybrid level.
    pub cnps: Option<u64>,
    /// Times that a sender gave up waiting for an ACK; null at the hybrid level.
    pub timeouts: Option<u64>,
    /// Queue pairs whose rate or window ever fell; null at the hybrid level.
    pub throttled_connections: Option<u64>,
    /// Payload moved within scale-up domains.
    pub scale_up_bytes: u64,
}

/// What became of one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct JobSummary {
    /// As in the scenario.
    pub name: String,
    /// How many ranks it has.
    pub gpus: u32,
    /// The indices of its hosts, in rank order, each once.
    pub hosts: Vec<u32>,
    /// How many racks those are in.
    pub racks: u32,
    /// When it started.
    pub start_ns: Nanos,
    /// When its last byte was delivered and its last compute ended; null if it did not finish.
    pub finish_ns: Option<Nanos>,
    /// At the hybrid level: the likely error of its duration, as a share of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_estimate: Option<f64>,
    /// A duration that it cannot beat, even alone: its critical path across ranks, or the time
    /// that its busiest NIC or scale-up port needs.
    pub bound_ns: Nanos,
    /// The duration of each iteration that every rank ended.
    pub iteration_ns: Vec<Nanos>,
    /// For a training job or trace: where an iteration's time goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breakdown_ns: Option<crate::Breakdown>,
    /// For a training job: its throughput and its memory.
    #[serde(flatten)]
    pub training: crate::TrainingFigures,
    /// For a job that sums in the network: what came of that; null at the hybrid level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aggregation: Option<Option<crate::JobAggregation>>,
    /// From a message's start to the delivery of its last byte; null at the hybrid level.
    pub completion_ns: Option<Percentiles>,
    /// From a message's start to its last ACK, which is what htsim and ns-3 report; null at the
    /// hybrid level.
    pub acked_ns: Option<Percentiles>,
    /// From a data packet's departure to its arrival; null at the hybrid level.
    pub latency_ns: Option<Percentiles>,
    /// Its data packets that were sent again; null at the hybrid level.
    pub retransmitted_packets: Option<u64>,
    /// Times that one of its senders gave up waiting for an ACK; null at the hybrid level.
    pub timeouts: Option<u64>,
    /// Its queue pairs whose rate or window ever fell; null at the hybrid level.
    pub throttled_connections: Option<u64>,
    /// With `--explain`: its duration alone on the same GPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub solo_ns: Option<Nanos>,
    /// With `--explain`: its duration over `solo_ns`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowdown: Option<f64>,
    /// With `--explain`: what held it back most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limited_by: Option<Limit>,
}

impl JobSummary {
    /// Sets `solo_ns`, and `slowdown` from it.
    pub fn set_time_alone(&mut self, alone: Option<Time>) {
        let ratio = |(together, alone): (Time, Time)| match together == alone {
            true => 1.0,
            false => together.as_ns_f64() / alone.as_ns_f64().max(1e-3),
        };
        (self.solo_ns, self.slowdown) = (alone.map(Nanos), self.duration().zip(alone).map(ratio));
    }

    /// From its start to its finish.
    pub fn duration(&self) -> Option<Time> {
        self.finish_ns.map(|finish| finish.0.saturating_sub(self.start_ns.0))
    }

    /// Its duration over its bound.
    pub fn over_bound(&self) -> Option<f64> {
        let bound = Some(self.bound_ns.0.as_ns_f64()).filter(|&bound| bound > 0.0)?;
        Some(self.duration()?.as_ns_f64() / bound)
    }
}

/// A distribution of times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Percentiles {
    /// How many times were recorded.
    pub count: u64,
    /// Their mean.
    pub mean: Nanos,
    /// The median.
    pub p50: Nanos,
    /// The 90th percentile.
    pub p90: Nanos,
    /// The 99th percentile.
    pub p99: Nanos,
    /// The 99.9th percentile.
    pub p999: Nanos,
    /// The longest.
    pub max: Nanos,
}

/// What a run cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Engine {
    /// Events handled.
    pub events: u64,
    /// At the hybrid level: the data packet-hops that its measurements simulated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulated_packet_hops: Option<u64>,
    /// Seconds spent simulating, without reading the inputs or writing the results.
    pub wall_s: f64,
    /// `events / wall_s`.
    pub events_per_s: f64,
    /// Threads in each process.
    pub threads: usize,
    /// Processes.
    pub processes: usize,
    /// The most memory that any one process has held; 0 where the system does not say.
    pub peak_rss_bytes: u64,
    /// Seconds that a thread spent running events, on average.
    pub work_s: f64,
    /// Seconds that it spent passing events to and from other threads and processes.
    pub exchange_s: f64,
    /// Seconds that it spent waiting for them.
    pub waiting_s: f64,
    /// By number of threads, the speed-up over one thread that the balance of this run's load
    /// allows. It is a projection and no measurement: it takes sharing to be free.
    pub projected_speedup: BTreeMap<usize, f64>,
}
