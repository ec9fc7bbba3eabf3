//! What a rank asks of a collective library, and how that library is tuned.

use std::fmt;
use std::sync::Arc;

use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::algorithms::Auto;
use crate::{Algorithm, Gpu, LibraryConfig};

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
    /// The name by which the algorithm was asked for, if it was.
    pub requested: Option<&'static str>,
}

/// The settings that all algorithms share.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tuning {
    /// Whose figures the library goes by.
    pub gpu: Gpu,
    /// What it costs on these servers, unless a setting below says otherwise.
    pub config: LibraryConfig,
    /// Parallel rings or trees, each with connections of its own. By default as many as NCCL's.
    pub channels: Option<u32>,
    /// The size of each of a connection's eight slots, which bounds a pipelined algorithm's messages.
    pub chunk: Bytes,
    /// How ranks tell each other that data has arrived. It decides the defaults of what follows.
    pub protocol: Protocol,
    /// The fixed part of the time from having a step's data to sending it on: synchronising and
    /// posting the send. By default NCCL's figure for the protocol and the kind of hop. Zero also
    /// removes the two overheads below, unless they are set, and the wait for free slots.
    pub step_latency: Option<Time>,
    /// From calling a collective to its first step. By default NCCL's figure for the protocol.
    pub launch_latency: Option<Time>,
    /// How fast a GPU reduces or copies what it sends. By default `config`'s share of its scale-up rate.
    pub copy_rate: Option<Rate>,
    /// Decides which members of a skewed all-to-all are popular.
    pub seed: u64,
}

/// NCCL's ways to tell a receiver that data has arrived, which trade latency against bandwidth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Protocol {
    /// For a ring or a tree, whichever NCCL's estimate finds fastest. Otherwise `simple`.
    Auto,
    /// A memory fence and a flag after each slice: the full bandwidth, and the longest steps.
    Simple,
    /// A flag in every 128 bytes.
    Ll128,
    /// A flag with every 4 bytes: the shortest steps, at half the bandwidth or less.
    Ll,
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
    /// Whether its data starts from one rank, or ends at one.
    pub fn has_root(self) -> bool {
        matches!(self, Self::Broadcast | Self::Reduce | Self::Gather | Self::Scatter)
    }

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
        Self { algorithm, tuning, requested: None }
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
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            gpu: Gpu::default(),
            config: LibraryConfig::default(),
            channels: None,
            chunk: Bytes::from_kib(512),
            protocol: Protocol::Auto,
            step_latency: None,
            launch_latency: None,
            copy_rate: None,
            seed: 0,
        }
    }
}
