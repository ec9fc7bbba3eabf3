//! The threads, and the one barrier per window.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, Scope, Thread};

/// Looks at a flag before a waiting thread starts to yield its core, and then before it sleeps.
const SPINS: u32 = 200;
const YIELDS: u32 = 20_000;

/// Runs rounds of tasks: as many tasks in a round as there are threads.
///
/// Each thread tries its own task first, which keeps a shard in one core's cache, and then any
/// that nobody has begun. So a thread that is asleep, or has no core, holds nobody up.
pub(crate) struct Crew<F> {
    task: F,
    round: AtomicU64,
    /// For each task, the last round in which a thread took it.
    claims: Vec<Padded<AtomicU64>>,
    unfinished: Padded<AtomicUsize>,
    is_dismissed: AtomicBool,
}

/// Keeps a value that threads write on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

/// The calling thread's hold on the crew. Dropping it ends the other threads.
pub(crate) struct Leader<'scope, 'env, F> {
    crew: &'env Crew<F>,
    scope: &'scope Scope<'scope, 'env>,
    /// Started for the first round that is shared.
    workers: Option<Vec<Thread>>,
}

impl<F: Fn(usize) + Sync> Crew<F> {
    pub(crate) fn new(threads: usize, task: F) -> Self {
        Self {
            task,
            round: AtomicU64::new(0),
            claims: (0..threads).map(|_| Padded::default()).collect(),
            unfinished: Padded::default(),
            is_dismissed: AtomicBool::new(false),
        }
    }

    pub(crate) fn lead<T>(&self, work: impl FnOnce(&mut Leader<'_, '_, F>) -> T) -> T {
        thread::scope(|scope| work(&mut Leader { crew: self, scope, workers: None }))
    }

    fn serve(&self, me: usize) {
        // A task that panics must not leave the leader waiting for ever.
        let _dismissal = Dismissal(&self.is_dismissed);
        let (mut seen, mut idle) = (0, 0);
        while !self.is_dismissed.load(Ordering::Acquire) {
            match self.round.load(Ordering::Acquire) {
                round if round > seen => {
                    self.take_tasks(me, round);
                    (seen, idle) = (round, 0);
                }
                _ if idle > SPINS + YIELDS => thread::park(),
                _ => back_off(&mut idle),
            }
        }
    }

    /// Every task of a round is claimed before the next begins, so a late thread claims nothing.
    fn take_tasks(&self, me: usize, round: u64) {
        for task in (me..self.claims.len()).chain(0..me) {
            let claim = &self.claims[task].0;
            if claim.load(Ordering::Relaxed) < round
                && claim.fetch_max(round, Ordering::AcqRel) < round
            {
                (self.task)(task);
                self.unfinished.0.fetch_sub(1, Ordering::Release);
            }
        }
    }
}

impl<F: Fn(usize) + Sync> Leader<'_, '_, F> {
    /// Runs every task on this thread: for a round too small to repay the barrier.
    pub(crate) fn run_alone(&mut self) {
        (0..self.crew.claims.len()).for_each(&self.crew.task);
    }

    /// Runs every task once, on all threads, and returns when all have ended.
    pub(crate) fn run_together(&mut self) {
        let (crew, scope) = (self.crew, self.scope);
        crew.unfinished.0.store(crew.claims.len(), Ordering::Relaxed);
        let round = crew.round.fetch_add(1, Ordering::Release) + 1;
        // If the system refuses a thread, the others take its task.
        let start = |me| thread::Builder::new().spawn_scoped(scope, move || crew.serve(me)).ok();
        let workers = self.workers.get_or_insert_with(|| {
            (1..crew.claims.len()).filter_map(start).map(|worker| worker.thread().clone()).collect()
        });
        workers.iter().for_each(Thread::unpark);
        crew.take_tasks(0, round);
        let mut idle = 0;
        while crew.unfinished.0.load(Ordering::Acquire) > 0 {
            assert!(!crew.is_dismissed.load(Ordering::Relaxed), "a worker thread panicked");
            back_off(&mut idle);
        }
    }
}

impl<F> Drop for Leader<'_, '_, F> {
    fn drop(&mut self) {
        self.crew.is_dismissed.store(true, Ordering::Release);
        self.workers.iter().flatten().for_each(Thread::unpark);
    }
}

struct Dismissal<'a>(&'a AtomicBool);

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Release);
    }
}

fn back_off(idle: &mut u32) {
    *idle = idle.saturating_add(1);
    if *idle < SPINS { std::hint::spin_loop() } else { thread::yield_now() }
}
