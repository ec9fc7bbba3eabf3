//! Samples that are stored only when they change, on a grid that can be coarsened later.

use packetloom_units::Time;
use serde::{Deserialize, Serialize};

use crate::config::Setup;

/// The first interval, unless one is given.
const FINEST: Time = Time::from_ns(100);
/// The most samples in a series: unasked, and with a given interval.
const USUAL_SAMPLES: u64 = 256;
const MOST_SAMPLES: u64 = 100_000;
/// To find the hottest queues every link is sampled, so a large fabric gets fewer samples.
const SAMPLES_OF_ALL_LINKS: u64 = 16 << 20;
const FEWEST_SAMPLES: u64 = 32;

/// The instants `origin + k × interval`. The sample of an instant follows all its events.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    origin: Time,
    pub(crate) interval: Time,
    pub(crate) most_samples: u64,
}

impl Grid {
    pub(crate) fn finest(setup: &Setup) -> Self {
        let watch = &setup.watch;
        let wanted = if watch.interval.is_some() { MOST_SAMPLES } else { USUAL_SAMPLES };
        let links = if watch.hottest > 0 { setup.topology.link_count() } else { 0 };
        let affordable = SAMPLES_OF_ALL_LINKS / u64::from(links.max(1));
        Self {
            origin: setup.jobs.iter().map(|job| job.start).min().unwrap_or_default(),
            interval: watch
                .interval
                .unwrap_or(FINEST)
                .clamp(Time::from_ps(1), Time::from_secs(86_400)),
            most_samples: wanted.min(affordable.max(FEWEST_SAMPLES)),
        }
    }

    /// Every second instant.
    pub(crate) fn coarser(self) -> Self {
        Self { interval: self.interval.saturating_mul(2), ..self }
    }

    /// The first instant that is not before `time`.
    pub(crate) fn at_or_after(self, time: Time) -> Time {
        self.instant(self.steps_to(time))
    }

    pub(crate) fn steps_to(self, time: Time) -> u64 {
        time.saturating_sub(self.origin).as_ps().div_ceil(self.interval.as_ps())
    }

    pub(crate) fn instant(self, step: u64) -> Time {
        self.origin.saturating_add(self.interval.saturating_mul(step))
    }
}

/// Each value with the first instant at which it held. Before the first, the value is zero.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Track(Vec<(Time, u64)>);

impl Track {
    pub(crate) fn record(&mut self, instant: Time, value: u64) {
        if self.0.last().is_some_and(|last| last.0 == instant) {
            self.0.pop();
        }
        if self.0.last().map_or(0, |last| last.1) != value {
            self.0.push((instant, value));
        }
    }

    /// Keeps what `grid`, which is coarser, can show.
    pub(crate) fn thin(&mut self, grid: Grid) {
        for (instant, value) in std::mem::take(&mut self.0) {
            self.record(grid.at_or_after(instant), value);
        }
    }

    pub(crate) fn at(&self, instant: Time) -> u64 {
        self.0[..self.0.partition_point(|change| change.0 <= instant)]
            .last()
            .map_or(0, |last| last.1)
    }

    /// The sum of value times duration, with the last value held for `tail`.
    pub(crate) fn area(&self, tail: Time) -> u128 {
        let lasting = self.0.windows(2).map(|pair| pair[1].0 - pair[0].0).chain([tail]);
        self.0
            .iter()
            .zip(lasting)
            .map(|(change, time)| u128::from(change.1) * u128::from(time.as_ps()))
            .sum()
    }
}
