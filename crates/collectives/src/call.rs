//! What a rank asks of a collective library, and how that library is tuned.

use std::fmt;
use std::sync::Arc;

use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Algorithm;
use crate::algorithms::Auto;

/// One collective, as every member of its communicator calls it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// What is done.
    pub operation: Operation,
    /// One rank's whole buffer, as in nccl-tests: an allgather's output, a reduce-scatter's input.
    pub size: Bytes,
    /// The member that a broadcast or scatter starts from, or a reduce or gather ends at.
    pub root: u32,
    /// For an all-to-all: the `k`-th most popular member gets a share in proportion to `k^-skew`.
    pub skew: f64,
    /// For a skewed all-to-all: the popular members send the large shares back instead.
    pub returning: bool,
}

/// A collective operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Operation {
    /// Every rank gets the sum of all buffers.
    Allreduce,
    /// Every rank gets every rank's shard.
    Allgather,
    /// Every rank gets its shard of the sum.
    ReduceScatter,
    /// Every rank sends a different shard to each other rank.
    Alltoall,
    /// Every rank gets the root's buffer.
    Broadcast,
    /// The root gets the sum of all buffers.
    Reduce,
    /// The root gets every rank's shard.
    Gather,
    /// Every rank gets its shard of the root's buffer.
    Scatter,
    /// Every rank sends its buffer to the next.
    Sendrecv,
}

/// The collective library that a job links against: an algorithm and its settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Library {
    /// Plans every collective that it can.
    pub algorithm: Arc<dyn Algorithm>,
    /// The settings that all algorithms share.
    pub tuning: Tuning,
}

/// The settings that all algorithms share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tuning {
    /// Parallel rings or trees, each with connections of its own. By default one for each NIC
    /// that the ranks of a scale-up domain have, or up to four within a single domain.
    pub channels: Option<u32>,
    /// The largest message of a pipelined algorithm.
    pub chunk: Bytes,
    /// The fixed part of the time from having a step's data to sending it on: synchronising and
    /// posting the send.
    pub step_latency: Time,
    /// From calling a collective to its first step. See [`Tuning::launch`] for the default.
    pub launch_latency: Option<Time>,
    /// How fast a GPU reduces or copies what it sends. See [`Tuning::copying`] for the default.
    pub copy_rate: Option<Rate>,
    /// Decides which members of a skewed all-to-all are popular.
    pub seed: u64,
}

impl Call {
    /// At this skew the most popular member already gets all but 0.002%.
    pub const MAX_SKEW: f64 = 16.0;

    /// Rooted at member 0, with no skew.
    pub fn new(operation: Operation, size: Bytes) -> Self {
        Self { operation, size, root: 0, skew: 0.0, returning: false }
    }
}

impl Operation {
    /// What nccl-tests multiplies algorithm bandwidth by to get bus bandwidth.
    pub fn bus_factor(self, ranks: u32) -> f64 {
        let others = f64::from(ranks.saturating_sub(1)) / f64::from(ranks.max(1));
        match self {
            Self::Allreduce => 2.0 * others,
            Self::Broadcast | Self::Reduce | Self::Sendrecv => 1.0,
            _ => others,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Library {
    /// From its parts.
    pub fn new(algorithm: Arc<dyn Algorithm>, tuning: Tuning) -> Self {
        Self { algorithm, tuning }
    }
}

impl Default for Library {
    fn default() -> Self {
        Self::new(Arc::new(Auto::default()), Tuning::default())
    }
}

impl Tuning {
    /// The most channels that a collective can have.
    pub const MAX_CHANNELS: u32 = 256;

    /// The launch latency in force. Unless set it is 20 µs, or nothing if steps take no time
    /// either, so that one setting removes every software overhead.
    pub fn launch(&self) -> Time {
        let usual = if self.step_latency == Time::ZERO { Time::ZERO } else { Time::from_us(20) };
        self.launch_latency.unwrap_or(usual)
    }

    /// How long one of `channels`, which share the copy rate equally, takes to prepare a message.
    /// A message longer than a chunk starts to leave after its first. Unless set, the rate is that
    /// of an H100's NVLink, which NCCL's kernels are sized to fill; or no limit if steps take no time.
    pub fn copying(&self, message: Bytes, channels: u32) -> Time {
        let usual = (self.step_latency > Time::ZERO).then_some(Rate::from_gbps(3600));
        let bytes = message.min(self.chunk).saturating_mul(channels.into());
        self.copy_rate.or(usual).map_or(Time::ZERO, |rate| rate.time_to_send(bytes))
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            channels: None,
            chunk: Bytes::from_kib(512),
            step_latency: Time::from_us(4),
            launch_latency: None,
            copy_rate: None,
            seed: 0,
        }
    }
}
