//! Where a run's time went.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::projection::PROJECTED_THREADS;

/// How a run was shared out, and what that cost. It is no part of the result.
///
/// The three times are by the wall clock, and means over all system threads, so they add up to the
/// length of the run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// How many processes there were.
    pub processes: usize,
    /// Building, running and retiring nodes.
    pub work: Duration,
    /// Passing events between threads and processes, and moving nodes between threads.
    pub exchange: Duration,
    /// Waiting for another thread or process.
    pub waiting: Duration,
    /// For some numbers of threads, the speed-up over one thread that the balance of this run's
    /// load allows. It is a projection, in which every event costs the same and sharing is free.
    pub projected_speedups: Vec<(usize, f64)>,
}

impl Default for Profile {
    fn default() -> Self {
        let (work, exchange, waiting) = Default::default();
        Self { processes: 1, work, exchange, waiting, projected_speedups: Vec::new() }
    }
}

/// One process's profile.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProcessProfile {
    pub(crate) events: u64,
    pub(crate) spans: [f64; 3],
    pub(crate) system_threads: u32,
    pub(crate) elapsed: Duration,
    /// Summed over the threads.
    pub(crate) work: Duration,
    pub(crate) exchange: Duration,
}

impl Profile {
    pub(crate) fn of(profiles: &[ProcessProfile]) -> Self {
        let threads: u32 = profiles.iter().map(|profile| profile.system_threads).sum();
        let mean = |time: fn(&ProcessProfile) -> Duration| {
            profiles.iter().map(time).sum::<Duration>() / threads
        };
        let (work, exchange) = (mean(|profile| profile.work), mean(|profile| profile.exchange));
        let elapsed = mean(|profile| profile.elapsed * profile.system_threads);
        let events: u64 = profiles.iter().map(|profile| profile.events).sum();
        let speedup = |(index, threads): (usize, usize)| {
            let span: f64 = profiles.iter().map(|profile| profile.spans[index]).sum();
            (threads, if events == 0 { 1.0 } else { events as f64 / span })
        };
        Self {
            processes: profiles.len(),
            work,
            exchange,
            waiting: elapsed.saturating_sub(work + exchange),
            projected_speedups: PROJECTED_THREADS.into_iter().enumerate().map(speedup).collect(),
        }
    }
}
