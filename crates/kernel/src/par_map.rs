//! Sharing out the work before and after a run.

use std::ops::Range;
use std::{panic::resume_unwind, thread};

use parking_lot::Mutex;

use crate::processes::cores;

/// Does `work` on each item, on up to so many `threads`, and returns the results in order.
pub fn par_map<I: Send, T: Send>(
    threads: usize,
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    let items = Vec::from_iter(items);
    let threads = threads.min(items.len());
    if threads <= 1 {
        return items.into_iter().map(work).collect();
    }
    let waiting = Mutex::new(items.into_iter().enumerate());
    let take_all = || {
        let taken = std::iter::from_fn(|| waiting.lock().next());
        Vec::from_iter(taken.map(|(place, item)| (place, work(item))))
    };
    let mut results = thread::scope(|scope| {
        // If the system refuses a thread, the others take its items.
        let start = |_| thread::Builder::new().spawn_scoped(scope, take_all);
        let others = Vec::from_iter((1..threads.min(cores())).flat_map(start));
        let mut results = take_all();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(place, _)| place);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Cuts the numbers below `count` into runs of at most `length`, to [`par_map`].
pub fn runs_of(length: u32, count: u32) -> impl Iterator<Item = Range<u32>> {
    let run = move |first: u32| first..first.saturating_add(length).min(count);
    (0..count).step_by(length as usize).map(run)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_number_is_worked_on_once_and_comes_back_in_order() {
        for (threads, count) in [(0, 10), (1, 10), (2, 0), (3, 7), (64, 100_000)] {
            let runs = par_map(threads, runs_of(7, count), Vec::from_iter);
            assert!(runs.concat().into_iter().eq(0..count), "{threads} threads, {count} numbers");
        }
    }
}
