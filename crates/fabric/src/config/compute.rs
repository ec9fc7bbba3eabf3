//! How long compute takes on GPUs that are slow, or whose pace varies.

use std::collections::BTreeMap;

use packetloom_collectives::Rank;
use packetloom_topology::GpuId;
use packetloom_units::{Purpose, Random, Time, mix};

use super::Setup;

/// What makes compute take longer than its program says.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ComputeDelays {
    /// Of each GPU that has any. Where they overlap, the worst holds.
    pub slowdowns: BTreeMap<GpuId, Vec<Slowdown>>,
    /// The mean of an exponentially distributed share by which each operation takes longer.
    pub jitter: f64,
}

/// A time during which a GPU is slow.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Slowdown {
    /// How many times as long its compute takes.
    pub factor: f64,
    /// When it begins.
    pub at: Time,
    /// When it ends.
    pub until: Time,
}

impl Slowdown {
    /// One that lasts for ever without `until`.
    pub fn new(factor: f64, at: Time, until: Option<Time>) -> Self {
        Self { factor, at, until: until.unwrap_or(Time::MAX) }
    }
}

impl ComputeDelays {
    /// Whether all compute takes what its program says.
    pub fn is_empty(&self) -> bool {
        self.slowdowns.is_empty() && self.jitter == 0.0
    }

    /// When `gpu` is done with `work` that it begins at `start`, leaving out jitter.
    pub fn end_on(&self, gpu: GpuId, mut start: Time, mut work: Time) -> Time {
        let slowdowns = self.slowdowns.get(&gpu).map_or(&[][..], Vec::as_slice);
        loop {
            let acting = slowdowns.iter().filter(|it| (it.at..it.until).contains(&start));
            let factor = acting.map(|it| it.factor).fold(1.0, f64::max);
            let edges = slowdowns.iter().flat_map(|it| [it.at, it.until]);
            let change = edges.filter(|&edge| edge > start).min().unwrap_or(Time::MAX);
            let end = start.saturating_add(if factor > 1.0 { work.scaled(factor) } else { work });
            if end <= change {
                return end;
            }
            (work, start) = (work.saturating_sub((change - start).scaled(1.0 / factor)), change);
        }
    }
}

impl Setup {
    /// When a rank's compute of `duration` ends. Its jitter depends only on the seed, the job's
    /// name, the rank and the `operation`, so it is the same at every level, and alone or in company.
    #[inline]
    pub fn compute_end(
        &self,
        (job, rank): (u32, Rank),
        operation: u64,
        start: Time,
        mut duration: Time,
    ) -> Time {
        if self.compute.is_empty() {
            return start.saturating_add(duration);
        }
        let job = &self.jobs[job as usize];
        if self.compute.jitter > 0.0 {
            let parts = job.name.bytes().map(u64::from).chain([rank.into(), operation]);
            let stream = parts.fold(0, |hash, part| mix(hash ^ part));
            let mut random = Random::new(self.seed, Purpose::Faults, stream);
            duration = duration.scaled(1.0 + random.exponential(self.compute.jitter));
        }
        self.compute.end_on(job.gpus[rank as usize], start, duration)
    }
}
