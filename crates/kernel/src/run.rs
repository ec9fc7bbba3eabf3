//! A run: how to ask for one, and what comes back.

use std::ops::ControlFlow;

use packetloom_units::Time;

use crate::loads::{Loads, running_totals};
use crate::{Alone, Control, Delays, Factory, Model, NodeId, Processes, Profile, balance};
use crate::{pool::ThreadPool, scheduler::Scheduler, workers::Workers};

/// No run goes past this, 200 days in, so that adding a delay to the clock cannot overflow it.
pub const END_OF_TIME: Time = Time::from_secs(200 * 86_400);

/// Runs the nodes of `factory` from its `controls` until no event is left. `watch` is called every few
/// milliseconds, and may end the run.
pub fn run<M: Model>(
    factory: &impl Factory<M>,
    delays: &Delays,
    controls: Vec<Control<M::Signal>>,
    options: &Options,
    watch: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Finished<M> {
    run_across(&Alone, factory, delays, controls, options, watch)
}

/// Does this process's part of a [`run`]. All `processes` must call it with the same arguments,
/// but for `watch`, with which any one of them may end the run.
pub fn run_across<M: Model>(
    processes: &dyn Processes,
    factory: &impl Factory<M>,
    delays: &Delays,
    controls: Vec<Control<M::Signal>>,
    options: &Options,
    watch: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Finished<M> {
    let mut threads = [options.threads.clamp(1, delays.nodes.max(1) as usize) as u64];
    processes.least(&mut threads);
    let threads = threads[0] as usize;
    let workers = Workers::new(factory, delays, processes, threads);
    let parts = divide(delays, &options.expected_loads, processes.count());
    let pool = ThreadPool::new(threads, |shard| workers.perform(shard));
    let (ending, progress, profile) = pool.with_threads(|pool| {
        Scheduler::new(pool, &workers, processes, options, &parts).run(controls, watch)
    });
    Finished { ending, progress, stats: workers.into_stats(), profile }
}

/// The first node of each process, and then the node count.
fn divide(delays: &Delays, expected_loads: &[u64], processes: usize) -> Vec<u32> {
    let totals = running_totals((0..delays.nodes).map(NodeId).zip(expected_loads.iter().copied()));
    match Loads::new([&totals[..]]) {
        loads if loads.total() == 0 => balance::cut_evenly(delays, 0..delays.nodes, processes),
        loads => balance::cut(delays, 0..delays.nodes, &loads, processes),
    }
}

/// How to run. Nothing here but `stop_at` changes a result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How many threads to use in each process: the fewest that any asks for. Those beyond the
    /// number of cores take turns on one system thread for each core.
    pub threads: usize,
    /// Events after this time are not run.
    pub stop_at: Time,
    /// A window that follows one with fewer events than this starts on one thread.
    pub thin_window: u64,
    /// The load is measured whenever this many events have run for each busy node.
    pub events_per_rebalance: u64,
    /// A guess at each node's share of the events, by which processes divide the nodes for good.
    /// Without one they take equal numbers.
    pub expected_loads: Vec<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: 1,
            stop_at: END_OF_TIME,
            thin_window: 400,
            events_per_rebalance: 200,
            expected_loads: Vec::new(),
        }
    }
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// Every event up to this time has run.
    pub now: Time,
    /// Arrivals, timers and signals handled: by this process until the run ends, and then by all.
    pub events: u64,
    /// Windows run. Idle time is jumped over, and has none.
    pub windows: u64,
    /// How often nodes were moved between this process's threads.
    pub rebalances: u64,
    /// The [model's own](Model::totals), over this process's threads, when it was last watched.
    pub totals: [u64; 2],
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// No event is left.
    Drained,
    /// The next event is after `stop_at`.
    TimeLimit,
    /// The caller asked.
    Interrupted,
}

/// What is left of a run.
#[non_exhaustive]
pub struct Finished<M: Model> {
    /// Why it ended.
    pub ending: Ending,
    /// How far it came.
    pub progress: Progress,
    /// The statistics of each of this process's threads, to be merged.
    pub stats: Vec<M::Stats>,
    /// Where the time went.
    pub profile: Profile,
}
