//! The loop over windows.

use std::{mem, ops::ControlFlow, sync::Arc};

use packetloom_units::Time;
use parking_lot::{Mutex, RwLock};

use crate::{Control, Model, Plan, balance, crew::Crew, exchange::Exchange};
use crate::{shard::Shard, window::Window};

/// No run goes past this, 200 days in, so that adding a delay to the clock cannot overflow it.
pub const END_OF_TIME: Time = Time::from_secs(200 * 86_400);

/// The caller is shown the progress after about this much work, counted in events.
const WORK_BETWEEN_LOOKS: u64 = 50_000;
/// What an empty window costs, in events.
const WORK_OF_A_WINDOW: u64 = 10;

/// How to run. Nothing here but `stop_at` changes a result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How many threads to use.
    pub threads: usize,
    /// Events after this time are not run.
    pub stop_at: Time,
    /// A window that follows one with fewer events than this runs on one thread.
    pub thin_window: u64,
    /// The load is weighed whenever this many events per node have run.
    pub events_per_rebalance: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { threads: 1, stop_at: END_OF_TIME, thin_window: 400, events_per_rebalance: 200 }
    }
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// Every event up to this time has run.
    pub now: Time,
    /// Arrivals, timers and signals handled.
    pub events: u64,
    /// Windows run. Idle time is jumped over, and has none.
    pub windows: u64,
    /// How often nodes were moved between threads.
    pub rebalances: u64,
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
    /// Each thread's statistics, to be merged.
    pub tallies: Vec<M::Tally>,
}

/// What the threads are asked to do with each shard.
#[derive(Clone)]
enum Task {
    Run(Window),
    Retire(Time),
}

/// Runs `model` from its `controls` until no event is left. `watch` is called every few
/// milliseconds, and may end the run.
pub fn run<M: Model>(
    model: &M,
    plan: &Plan,
    controls: Vec<Control<M::Signal>>,
    options: &Options,
    watch: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Finished<M> {
    let plan = Arc::new(plan.clone());
    let threads = options.threads.clamp(1, plan.nodes.max(1) as usize);
    let shards = deal(&plan, controls, threads);
    let exchange = Exchange::new(threads);
    let task = RwLock::new(Task::Retire(Time::ZERO));
    let crew = Crew::new(threads, |shard| match task.read().clone() {
        Task::Run(window) => shards[shard].lock().run_window(model, window, &exchange),
        Task::Retire(now) => shards[shard].lock().retire(model, now, &exchange),
    });
    let stop_at = options.stop_at.min(END_OF_TIME);
    let mut window = Window::default();
    let rebalance_every = options.events_per_rebalance * u64::from(plan.nodes);
    let mut progress = Progress::default();
    let ending = crew.lead(|leader| {
        let (mut start, mut events) = survey(&shards);
        let (mut unwatched, mut unweighed) = (0, 0);
        let ending = loop {
            if start == Time::MAX {
                break Ending::Drained;
            }
            if start > stop_at {
                progress.now = stop_at;
                break Ending::TimeLimit;
            }
            if unwatched >= WORK_BETWEEN_LOOKS {
                unwatched = 0;
                if watch(&progress).is_break() {
                    break Ending::Interrupted;
                }
            }
            if threads > 1 && unweighed >= rebalance_every {
                unweighed = 0;
                progress.rebalances += u64::from(balance::rebalance(&shards, &exchange, &plan));
            }
            window = window.next(&plan, start, stop_at + Time::from_ps(1));
            progress.now = window.settled.saturating_sub(Time::from_ps(1));
            *task.write() = Task::Run(window);
            let is_thin = threads == 1 || events < options.thin_window;
            if is_thin {
                leader.run_alone()
            } else {
                leader.run_together()
            }
            (start, events) = survey(&shards);
            progress.events += events;
            progress.windows += 1;
            unwatched += events + WORK_OF_A_WINDOW;
            unweighed += events;
        };
        *task.write() = Task::Retire(progress.now);
        leader.run_together();
        ending
    });
    let tallies = shards.iter().map(|shard| mem::take(&mut shard.lock().context.tally)).collect();
    Finished { ending, progress, tallies }
}

/// Cuts the nodes evenly, as no load is known yet, and hands out the controls.
fn deal<M: Model>(
    plan: &Arc<Plan>,
    controls: Vec<Control<M::Signal>>,
    threads: usize,
) -> Vec<Mutex<Shard<M>>> {
    let bounds = balance::cut(plan, &vec![1; plan.nodes as usize], threads);
    let mut shards: Vec<Shard<M>> =
        (0..threads).map(|number| Shard::new(number, &bounds, plan.clone())).collect();
    for (sequence, control) in controls.into_iter().enumerate() {
        let (node, notice) = control.into_notice(sequence);
        shards[balance::shard_of(&bounds, node)].receive_notice(node, notice);
    }
    shards.into_iter().map(Mutex::new).collect()
}

/// When the next event is due, and how many the last window had.
fn survey<M: Model>(shards: &[Mutex<Shard<M>>]) -> (Time, u64) {
    shards.iter().map(Mutex::lock).fold((Time::MAX, 0), |(earliest, events), shard| {
        (earliest.min(shard.earliest()), events + shard.events)
    })
}
