//! The threads, and how they wait at the one barrier per window.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};

use crossbeam_utils::Backoff;

use crate::{processes::cores, rounds::Rounds};

/// A waiting thread looks so many times before it sleeps. To wake it takes longer than many a window.
const LOOKS_BEFORE_SLEEP: u32 = 20_000;

/// Runs rounds of tasks, on a thread for each task or for each core, whichever are fewer. More
/// threads than cores could only take a core from one that has work.
pub(crate) struct ThreadPool<F> {
    task: F,
    threads: usize,
    rounds: Rounds,
    is_stopped: AtomicBool,
}

/// The pool, as the thread that started it uses it.
pub(crate) trait Pool {
    /// Runs every task once, on all threads, and returns when all have ended.
    fn run_round(&mut self);

    /// How many threads there are, this one included.
    fn threads(&self) -> usize;
}

/// Dropping it ends the other threads.
struct Handle<'a, F> {
    pool: &'a ThreadPool<F>,
    workers: Vec<Thread>,
}

impl<F: Fn(usize) + Sync> ThreadPool<F> {
    pub(crate) fn new(tasks: usize, task: F) -> Self {
        let threads = if tasks == 1 { 1 } else { tasks.min(cores()) };
        let rounds = Rounds::new(tasks, threads);
        Self { task, threads, rounds, is_stopped: AtomicBool::new(false) }
    }

    pub(crate) fn with_threads<T>(&self, work: impl FnOnce(&mut dyn Pool) -> T) -> T {
        thread::scope(|scope| {
            // If the system refuses a thread, the others take its tasks.
            let start = |me| thread::Builder::new().spawn_scoped(scope, move || self.work(me));
            let workers = (1..self.threads).flat_map(start).map(|worker| worker.thread().clone());
            work(&mut Handle { pool: self, workers: workers.collect() })
        })
    }

    fn work(&self, me: usize) {
        // A task that panics must not leave the first thread waiting for ever.
        let _stop = StopOnDrop(&self.is_stopped);
        let (mut seen, mut looks, backoff) = (0, 0, Backoff::new());
        while !self.is_stopped.load(Ordering::Acquire) {
            match self.rounds.latest() {
                round if round > seen => {
                    self.rounds.take_tasks(me, round, &self.task);
                    (seen, looks) = (round, 0);
                    backoff.reset();
                }
                _ if looks > LOOKS_BEFORE_SLEEP => thread::park(),
                _ => {
                    looks += 1;
                    backoff.snooze();
                }
            }
        }
    }
}

impl<F: Fn(usize) + Sync> Pool for Handle<'_, F> {
    fn run_round(&mut self) {
        let ThreadPool { task, rounds, is_stopped, .. } = self.pool;
        let round = rounds.begin();
        self.workers.iter().for_each(Thread::unpark);
        rounds.take_tasks(0, round, task);
        let backoff = Backoff::new();
        while !rounds.is_over() {
            assert!(!is_stopped.load(Ordering::Relaxed), "a worker thread panicked");
            backoff.snooze();
        }
    }

    fn threads(&self) -> usize {
        self.workers.len() + 1
    }
}

impl<F> Drop for Handle<'_, F> {
    fn drop(&mut self) {
        self.pool.is_stopped.store(true, Ordering::Release);
        self.workers.iter().for_each(Thread::unpark);
    }
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Release);
    }
}
