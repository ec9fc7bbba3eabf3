//! Who takes which task, and when a round is over: the only synchronisation that is our own.

#[cfg(not(test))]
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use crossbeam_utils::CachePadded;
#[cfg(test)]
use loom::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// Each thread tries its own tasks first, which keeps a shard in one core's cache, and then any
/// that nobody has begun. So a thread that is asleep, or has no core, holds nobody up.
pub(crate) struct Rounds {
    threads: usize,
    round: CachePadded<AtomicU64>,
    /// For each task, the last round in which a thread took it.
    claims: Vec<CachePadded<AtomicU64>>,
    /// Only spares a thread the look at every claim.
    unclaimed: CachePadded<AtomicUsize>,
    unfinished: CachePadded<AtomicUsize>,
}

impl Rounds {
    pub(crate) fn new(tasks: usize, threads: usize) -> Self {
        Self {
            threads,
            round: CachePadded::default(),
            claims: (0..tasks).map(|_| CachePadded::default()).collect(),
            unclaimed: CachePadded::default(),
            unfinished: CachePadded::default(),
        }
    }

    /// Starts the next round, once the last [is over](Self::is_over), and returns its number.
    pub(crate) fn begin(&self) -> u64 {
        self.unclaimed.store(self.claims.len(), Ordering::Relaxed);
        self.unfinished.store(self.claims.len(), Ordering::Relaxed);
        self.round.fetch_add(1, Ordering::Release) + 1
    }

    /// The number of the last round begun.
    pub(crate) fn latest(&self) -> u64 {
        self.round.load(Ordering::Acquire)
    }

    pub(crate) fn is_over(&self) -> bool {
        self.unfinished.load(Ordering::Acquire) == 0
    }

    /// Every task of a round is claimed before the next begins, so a late thread claims nothing.
    pub(crate) fn take_tasks(&self, thread: usize, round: u64, perform: impl Fn(usize)) {
        let tasks = self.claims.len();
        let [first, end] = [thread, thread + 1].map(|thread| thread * tasks / self.threads);
        // Others' tasks are taken from the back, which their own threads would reach last.
        let others = (end..tasks).chain(0..first).rev();
        let others = others.take_while(|_| self.unclaimed.load(Ordering::Relaxed) > 0);
        for task in (first..end).chain(others) {
            let claim = &self.claims[task];
            if claim.load(Ordering::Relaxed) < round
                && claim.fetch_max(round, Ordering::Relaxed) < round
            {
                self.unclaimed.fetch_sub(1, Ordering::Relaxed);
                perform(task);
                self.unfinished.fetch_sub(1, Ordering::Release);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use loom::{cell::Cell, model::Builder, sync::Arc, thread};

    use super::*;

    /// The worker may come at any moment, or never. Loom fails the test if two threads reach a
    /// cell with nothing to order them.
    #[test]
    fn each_task_runs_once_a_round_in_every_interleaving() {
        let mut model = Builder::new();
        model.preemption_bound = Some(2);
        model.check(|| {
            let shared = Arc::new((Rounds::new(2, 2), [Cell::new(0), Cell::new(0)]));
            let take = |(rounds, counts): &(Rounds, [Cell<u64>; 2]), thread, round| {
                let count = |task: usize| assert_eq!(counts[task].replace(round), round - 1);
                rounds.take_tasks(thread, round, count);
            };
            let for_worker = shared.clone();
            let worker = thread::spawn(move || take(&for_worker, 1, for_worker.0.latest()));
            for _ in 0..2 {
                let round = shared.0.begin();
                take(&shared, 0, round);
                while !shared.0.is_over() {
                    thread::yield_now();
                }
                assert_eq!(shared.1.each_ref().map(Cell::get), [round; 2]);
            }
            worker.join().unwrap();
        });
    }
}
