use std::ops::Range;

use packetloom_units::Time;
use serde::{Deserialize, Serialize};

/// A time is counted in a bucket by this many of its leading bits.
const LEADING_BITS: u32 = 8;
const BUCKETS_PER_DOUBLING: usize = 1 << (LEADING_BITS - 1);

/// Many times, summarised. The count, the mean and the extremes are exact; other quantiles are
/// within 1%.
// An HDR histogram. Every packet is recorded, and the library's took 3% of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    sum: u128,
    min: u64,
    max: u64,
    /// The bucket of `min`. A run can have a million jobs, so the buckets below it take no room.
    first: usize,
    /// From that bucket to the one of `max`.
    counts: Vec<u64>,
}

impl Default for Distribution {
    fn default() -> Self {
        Self { sum: 0, min: u64::MAX, max: 0, first: 0, counts: Vec::new() }
    }
}

impl Distribution {
    #[inline(always)]
    pub(crate) fn record(&mut self, time: Time) {
        let (time, bucket) = (time.as_ps(), bucket_of(time.as_ps()));
        self.sum += u128::from(time);
        (self.min, self.max) = (self.min.min(time), self.max.max(time));
        match self.counts.get_mut(bucket.wrapping_sub(self.first)) {
            Some(count) => *count += 1,
            None => self.widen(bucket..bucket + 1)[0] += 1,
        }
    }

    /// Makes room for `buckets`, and returns their counts.
    #[cold]
    fn widen(&mut self, buckets: Range<usize>) -> &mut [u64] {
        if self.counts.is_empty() {
            self.first = buckets.start;
        }
        let below = self.first.saturating_sub(buckets.start);
        self.counts.splice(..0, std::iter::repeat_n(0, below));
        self.first -= below;
        self.counts.resize(self.counts.len().max(buckets.end - self.first), 0);
        &mut self.counts[buckets.start - self.first..buckets.end - self.first]
    }

    /// Adds all the times of another.
    pub fn merge(&mut self, other: &Self) {
        self.sum += other.sum;
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        if !other.counts.is_empty() {
            let counts = self.widen(other.first..other.first + other.counts.len());
            counts.iter_mut().zip(&other.counts).for_each(|(count, more)| *count += more);
        }
    }

    /// How many times there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their mean, or zero if there are none.
    pub fn mean(&self) -> Time {
        Time::from_ps(self.sum.checked_div(self.count().into()).unwrap_or(0) as u64)
    }

    /// The time that this share of them, from 0 to 1, does not exceed; zero if there are none.
    pub fn quantile(&self, share: f64) -> Time {
        let (rank, mut seen) = ((share.min(1.0) * self.count() as f64).ceil() as u64, 0);
        let reaches_rank = |count: &u64| {
            seen += count;
            seen >= rank
        };
        match self.counts.iter().position(reaches_rank) {
            None => Time::ZERO,
            Some(_) if rank == 0 => Time::from_ps(self.min),
            Some(place) => Time::from_ps(last_in(self.first + place).clamp(self.min, self.max)),
        }
    }
}

#[inline(always)]
fn bucket_of(time: u64) -> usize {
    let dropped = (time >> (LEADING_BITS - 1) | 1).ilog2();
    dropped as usize * BUCKETS_PER_DOUBLING + (time >> dropped) as usize
}

fn last_in(bucket: usize) -> u64 {
    let dropped = (bucket / BUCKETS_PER_DOUBLING).saturating_sub(1);
    ((bucket - dropped * BUCKETS_PER_DOUBLING) as u64) << dropped | ((1 << dropped) - 1)
}

#[cfg(test)]
mod tests {
    use packetloom_units::mix;

    use super::*;

    #[test]
    fn merged_quantiles_are_within_a_hundredth_of_the_sorted_times() {
        let mut times: Vec<u64> = (0..5000).map(|n| mix(n) >> (n % 64)).collect();
        let mut halves = [Distribution::default(), Distribution::default()];
        times.iter().for_each(|&time| halves[time as usize % 2].record(Time::from_ps(time)));
        let [mut all, odd] = halves;
        all.merge(&odd);
        times.sort_unstable();
        assert_eq!([0.0, 1.0].map(|share| all.quantile(share).as_ps()), [times[0], times[4999]]);
        for (rank, &exact) in (1..).zip(&times) {
            let found = all.quantile((f64::from(rank) - 0.5) / 5000.0).as_ps();
            assert!(exact <= found && found - exact <= exact / 128, "{found} for {exact}");
        }
        let sum: u128 = times.iter().map(|&time| u128::from(time)).sum();
        assert_eq!((all.count(), all.mean().as_ps()), (5000, (sum / 5000) as u64));
        assert_eq!(Distribution::default().quantile(0.5), Time::ZERO);
    }
}
