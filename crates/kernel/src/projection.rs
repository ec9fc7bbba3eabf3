//! What more threads could gain: the kernel's own cuts, replayed on the loads of real windows.
//!
//! A window lasts as long as its busiest shard. So the events of a run, over the sum of its
//! windows' busiest shards, is the speed-up that its balance allows if all else is free.

use std::ops::Range;

use packetloom_units::mix;

use crate::{Delays, balance::Balancer, loads::Loads};

pub(crate) const PROJECTED_THREADS: [usize; 3] = [8, 32, 64];

/// A sample takes about as long as 150 events, so one in this many costs 0.3% of a run.
const EVENTS_PER_SAMPLE: u64 = 50_000;

pub(crate) struct Projection {
    pools: [Projected; 3],
    thin_window: u64,
    /// Samples are this many events apart on average, once the run is under way.
    stride: u64,
    /// Of windows that any number of threads would run on one.
    thin_events: u64,
    /// Of the others: all of them, those before the last sample, and those before the next.
    events: u64,
    sampled: u64,
    next_sample: u64,
}

struct Projected {
    balancer: Balancer,
    /// The events of the busiest shards, as far as the last sample.
    span: f64,
    /// The busiest shard's share of the last sample.
    share: f64,
}

impl Projection {
    /// For a process that runs `nodes` on `threads`, which all wait while a sample is taken.
    pub(crate) fn new(
        delays: &Delays,
        nodes: Range<u32>,
        threads: usize,
        thin_window: u64,
    ) -> Self {
        let project = |threads| {
            let balancer = Balancer::new(delays, nodes.clone(), threads);
            Projected { balancer, span: 0.0, share: 1.0 }
        };
        Self {
            pools: PROJECTED_THREADS.map(project),
            thin_window,
            stride: EVENTS_PER_SAMPLE * threads as u64,
            thin_events: 0,
            events: 0,
            sampled: 0,
            next_sample: 0,
        }
    }

    /// Counts a window, and says whether to [`sample`](Self::sample) it. A window's chance of that
    /// is in proportion to its events.
    #[inline]
    pub(crate) fn count(&mut self, events: u64, began_alone: bool) -> bool {
        if began_alone && events < self.thin_window {
            self.thin_events += events;
            return false;
        }
        self.events += events;
        self.events > self.next_sample
    }

    /// Lets the window just counted stand for all since the last sample.
    pub(crate) fn sample(&mut self, loads: &Loads<'_>, began_alone: bool) {
        let alone_for = if began_alone { self.thin_window } else { 0 };
        for pool in &mut self.pools {
            let span = span_of(loads.between(&pool.balancer.bounds), alone_for);
            pool.share = span as f64 / loads.total() as f64;
            pool.span += pool.share * (self.events - self.sampled) as f64;
        }
        // Short runs are sampled more closely, and an uneven step cannot lock on to a rhythm.
        let stride = self.stride.min(self.events / 4).max(1);
        self.sampled = self.events;
        self.next_sample = self.events + stride / 2 + mix(self.events) % stride;
    }

    /// Moves the projected cuts as real ones would move.
    pub(crate) fn review(&mut self, delays: &Delays, loads: &Loads<'_>, window_events: u64) {
        let moved =
            self.pools.each_mut().map(|pool| pool.balancer.review(delays, loads, window_events));
        if moved.contains(&true) {
            // No later sample can stand for the time under the old cuts.
            let rest = (self.events - self.sampled) as f64;
            self.pools.iter_mut().for_each(|pool| pool.span += pool.share * rest);
            (self.sampled, self.next_sample) = (self.events, self.events);
        }
    }

    /// How long the run would take on each number of threads, in events.
    pub(crate) fn spans(&self) -> [f64; 3] {
        let rest = (self.events - self.sampled) as f64;
        self.pools.each_ref().map(|pool| self.thin_events as f64 + pool.span + pool.share * rest)
    }
}

/// Shards run one after another until `alone_for` events have, and the rest side by side.
fn span_of(shards: impl Iterator<Item = u64>, alone_for: u64) -> u64 {
    let (alone, together) = shards.fold((0, 0), |(alone, together), load| {
        if alone < alone_for { (alone + load, together) } else { (alone, load.max(together)) }
    });
    alone + together
}
