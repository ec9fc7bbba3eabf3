//! The threads, and how they wait at the one barrier per window.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};

use crate::{processes::cores, rounds::Rounds};

/// Looks at a flag before a waiting thread starts to yield its core, and then before it sleeps.
const SPINS: u32 = 200;
const YIELDS: u32 = 20_000;

/// Runs rounds of tasks, on a thread for each task or for each core, whichever are fewer. More
/// threads than cores could only take a core from one that has work.
pub(crate) struct Crew<F> {
    task: F,
    threads: usize,
    rounds: Rounds,
    is_dismissed: AtomicBool,
}

/// The calling thread's hold on the crew.
pub(crate) trait Leader {
    /// Runs every task once, on all threads, and returns when all have ended.
    fn run_round(&mut self);

    /// How many threads there are, this one included.
    fn threads(&self) -> usize;
}

/// Dropping it ends the other threads.
struct Hold<'a, F> {
    crew: &'a Crew<F>,
    workers: Vec<Thread>,
}

impl<F: Fn(usize) + Sync> Crew<F> {
    pub(crate) fn new(tasks: usize, task: F) -> Self {
        let threads = if tasks == 1 { 1 } else { tasks.min(cores()) };
        let rounds = Rounds::new(tasks, threads);
        Self { task, threads, rounds, is_dismissed: AtomicBool::new(false) }
    }

    pub(crate) fn lead<T>(&self, work: impl FnOnce(&mut dyn Leader) -> T) -> T {
        thread::scope(|scope| {
            // If the system refuses a thread, the others take its tasks.
            let start = |me| thread::Builder::new().spawn_scoped(scope, move || self.serve(me));
            let workers = (1..self.threads).flat_map(start).map(|worker| worker.thread().clone());
            work(&mut Hold { crew: self, workers: workers.collect() })
        })
    }

    fn serve(&self, me: usize) {
        // A task that panics must not leave the leader waiting for ever.
        let _dismissal = Dismissal(&self.is_dismissed);
        let (mut seen, mut idle) = (0, 0);
        while !self.is_dismissed.load(Ordering::Acquire) {
            match self.rounds.latest() {
                round if round > seen => {
                    self.rounds.take_tasks(me, round, &self.task);
                    (seen, idle) = (round, 0);
                }
                _ if idle > SPINS + YIELDS => thread::park(),
                _ => back_off(&mut idle),
            }
        }
    }
}

impl<F: Fn(usize) + Sync> Leader for Hold<'_, F> {
    fn run_round(&mut self) {
        let Crew { task, rounds, is_dismissed, .. } = self.crew;
        let round = rounds.begin();
        self.workers.iter().for_each(Thread::unpark);
        rounds.take_tasks(0, round, task);
        let mut idle = 0;
        while !rounds.is_over() {
            assert!(!is_dismissed.load(Ordering::Relaxed), "a worker thread panicked");
            back_off(&mut idle);
        }
    }

    fn threads(&self) -> usize {
        self.workers.len() + 1
    }
}

impl<F> Drop for Hold<'_, F> {
    fn drop(&mut self) {
        self.crew.is_dismissed.store(true, Ordering::Release);
        self.workers.iter().for_each(Thread::unpark);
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
