//! Watching a run: time series of links and flows, the hops of packets, and what ranks do.
//!
//! **Invariant:** watching adds no event and changes no state, so it cannot change a result. A node
//! with nothing to watch is built without a probe, and pays nothing.

mod log;
mod track;

use packetloom_collectives::{Rank, Span};
use packetloom_topology::LinkId;
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

pub use crate::config::Watch;
pub(crate) use log::{Log, OperationEdge};
pub(crate) use track::{Grid, Track};

/// What was seen.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Observations {
    /// The instants of the samples: evenly spaced from the first job's start to just past the end.
    pub times: Vec<Time>,
    /// The watched links and flows in their order, then the hottest queues.
    pub series: Vec<Series>,
    /// By flow, connection, packet and time.
    pub hops: Vec<Hop>,
    /// By job, rank and start.
    pub operations: Vec<Operation>,
    /// What pipeline stages did, each with its job's index. By job, stage and start.
    pub spans: Vec<(u32, Span)>,
}

/// One quantity at each of [`Observations::times`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Series {
    /// What was measured.
    pub gauge: Gauge,
    /// In bytes.
    pub values: Vec<u64>,
}

/// A quantity that can be sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Gauge {
    /// What waits for a link in a switch.
    Queued(LinkId),
    /// All that a link has sent, control frames included.
    Sent(LinkId),
    /// The payload that has reached the receiver of the flow with this index, with any repeats.
    Arrived(usize),
}

/// A watched packet crossing one link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hop {
    /// The flow's index in [`Watch::flows`].
    pub flow: usize,
    /// Tells the flow's connections apart.
    pub connection: u32,
    /// The packet's number on its connection.
    pub packet: u32,
    /// When the far end could act on it.
    pub arrived: Time,
    /// What it crossed.
    pub link: LinkId,
    /// Whether it had been marked by then.
    pub is_marked: bool,
}

/// A compute, send, receive or collective of one rank.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Default)]
#[non_exhaustive]
pub struct Operation {
    /// The job's index.
    pub job: u32,
    /// Who did it.
    pub rank: Rank,
    /// When it began.
    pub start: Time,
    /// When it ended, if it did.
    pub end: Option<Time>,
    /// What it was.
    pub name: String,
}
