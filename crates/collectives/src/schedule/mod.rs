//! Explicit schedules: graphs of sends, receives, computes and collectives.
//!
//! ```
//! use packetloom_collectives::{Op, ScheduleBuilder, Script};
//! use packetloom_units::{Bytes, Time};
//!
//! let mut sender = Script::default();
//! let work = sender.add(Op::compute(Time::from_us(5)));
//! let send = sender.add(Op::send(1, Bytes::new(4096), 0));
//! sender.requires(send, work);
//! let mut receiver = Script::default();
//! receiver.add(Op::receive(Some(0), Bytes::new(4096), Some(0)));
//!
//! let mut builder = ScheduleBuilder::new(2);
//! builder.assign(&[0], sender)?;
//! builder.assign(&[1], receiver)?;
//! assert_eq!(builder.build()?.counts().messages, 1);
//! # Ok::<(), packetloom_collectives::ScheduleError>(())
//! ```

mod builder;
mod critical_path;
mod error;
mod fold;
mod graph;
mod group_call;
mod lone_call;
mod planned;
mod plans;
mod script;
mod waits;

use std::sync::Arc;

use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

pub use builder::{CommunicatorId, ScheduleBuilder};
pub use critical_path::{CriticalPath, PortTime};
pub use error::ScheduleError;
pub(crate) use graph::Graph;
pub use group_call::{GroupCall, IdleTiming};
pub use lone_call::LoneCall;
pub use planned::PlannedSchedule;
pub(crate) use script::Action;
pub use script::{Op, OpId, Script};

use crate::{Call, Layout, Library, Rank, Workload};

/// What every rank of a job does, wherever the job is placed. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Schedule {
    ranks: u32,
    iterations: u32,
    /// Multiplies every size and compute time.
    scale: f64,
    data: Arc<ScheduleData>,
}

#[derive(Debug, Default)]
struct ScheduleData {
    graphs: Vec<Arc<Graph>>,
    /// Indexes `graphs`. A rank that does nothing has no entry.
    graph_of: FxHashMap<Rank, usize>,
    communicators: Vec<Communicator>,
    /// A larger send finishes when its receive is matched.
    rendezvous_above: Option<Bytes>,
}

/// Disjoint groups of ranks that each make the same series of calls.
#[derive(Debug)]
struct Communicator {
    name: String,
    groups: Vec<Vec<Rank>>,
    group_of: FxHashMap<Rank, u32>,
    calls: Vec<Call>,
    uneven_calls: u64,
}

/// The operations of one iteration of a schedule, summed over its ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Point-to-point sends.
    pub messages: u64,
    /// Their size.
    pub message_bytes: Bytes,
    /// Point-to-point receives.
    pub receives: u64,
    /// Their stated size.
    pub receive_bytes: Bytes,
    /// Calls of collectives.
    pub collectives: u64,
    /// Collectives whose ranks state different sizes, each counted once.
    pub uneven_collectives: u64,
    /// Compute operations.
    pub computes: u64,
    /// Their duration.
    pub compute_time: Time,
    /// Dependencies on the end of an operation.
    pub requires: u64,
    /// Dependencies on the start of an operation.
    pub irequires: u64,
}

impl Counts {
    /// Computes, calls of collectives, sends and receives.
    pub fn operations(&self) -> u64 {
        self.computes + self.collectives + self.messages + self.receives
    }
}

impl Schedule {
    /// How many ranks take part.
    pub fn ranks(&self) -> u32 {
        self.ranks
    }

    /// The same, with each rank going through its operations `iterations` times in all.
    pub fn repeated(self, iterations: u32) -> Self {
        Self { iterations, ..self }
    }

    /// The same, with every size and compute time multiplied by `factor`.
    pub fn scaled(self, factor: f64) -> Self {
        Self { scale: self.scale * factor, ..self }
    }

    /// What it holds, as it was written: before scaling, and for one iteration.
    pub fn counts(&self) -> Counts {
        let uneven_collectives =
            self.data.communicators.iter().map(|group| group.uneven_calls).sum();
        let mut counts = Counts { uneven_collectives, ..Counts::default() };
        for graph in &self.data.graphs {
            graph.add_to(&mut counts);
        }
        counts
    }

    /// Plans its collectives for ranks that sit as `layout` says. Rings follow the layout's order.
    pub fn plan(
        &self,
        layout: &Layout,
        library: &Library,
    ) -> Result<PlannedSchedule, ScheduleError> {
        PlannedSchedule::new(self, layout, library)
    }

    /// The same as [`Schedule::plan`], ready to be shared.
    pub fn workload(
        &self,
        layout: &Layout,
        library: &Library,
    ) -> Result<Arc<dyn Workload>, ScheduleError> {
        Ok(Arc::new(self.plan(layout, library)?))
    }

    fn graph(&self, rank: Rank) -> Option<&Arc<Graph>> {
        self.data.graph_of.get(&rank).map(|&graph| &self.data.graphs[graph])
    }
}
