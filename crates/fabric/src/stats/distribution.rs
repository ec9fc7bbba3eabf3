use hdrhistogram::Histogram;
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

/// Times are listed until there are so many. A histogram takes about 20 KiB, and a run can have a
/// million small jobs.
const MOST_LISTED: usize = 1024;
const SIGNIFICANT_DIGITS: u8 = 2;

/// Many times, summarised. The count, the mean and the extremes are exact; other quantiles are
/// within 1%.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    /// In picoseconds. Once [settled](Self::settle), in order, and empty if there is a histogram.
    listed: Vec<u64>,
    counted: Option<Box<Counted>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Counted {
    sum: u128,
    min: u64,
    max: u64,
    buckets: Buckets,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
struct Buckets(Histogram<u64>);

impl Distribution {
    #[inline(always)]
    pub(crate) fn record(&mut self, time: Time) {
        self.listed.push(time.as_ps());
        if self.listed.len() >= MOST_LISTED {
            self.count_listed();
        }
    }

    #[inline(never)]
    fn count_listed(&mut self) -> &mut Counted {
        let empty = || Counted { sum: 0, min: u64::MAX, max: 0, buckets: Vec::new().into() };
        let counted = self.counted.get_or_insert_with(|| Box::new(empty()));
        for time in self.listed.drain(..) {
            counted.sum += u128::from(time);
            (counted.min, counted.max) = (counted.min.min(time), counted.max.max(time));
            counted.buckets.0 += time;
        }
        counted
    }

    /// Gives it the one form that its times have, in whatever order they came.
    pub(crate) fn settle(&mut self) {
        if self.counted.is_some() || self.listed.len() >= MOST_LISTED {
            self.count_listed();
        }
        self.listed.sort_unstable();
        self.listed.shrink_to_fit();
    }

    /// Adds all the times of another.
    pub(crate) fn merge(&mut self, other: &Self) {
        self.listed.extend(&other.listed);
        if let Some(more) = &other.counted {
            let own = self.count_listed();
            (own.sum, own.min, own.max) =
                (own.sum + more.sum, own.min.min(more.min), own.max.max(more.max));
            own.buckets.0 += &more.buckets.0;
        }
        self.settle();
    }

    /// How many times there are.
    pub fn count(&self) -> u64 {
        self.counted.as_ref().map_or(self.listed.len() as u64, |counted| counted.buckets.0.len())
    }

    /// Their mean, or zero if there are none.
    pub fn mean(&self) -> Time {
        let listed = || self.listed.iter().copied().map(u128::from).sum();
        let sum = self.counted.as_ref().map_or_else(listed, |counted| counted.sum);
        Time::from_ps(sum.checked_div(self.count().into()).unwrap_or(0) as u64)
    }

    /// The time that this share of them, from 0 to 1, does not exceed; zero if there are none.
    pub fn quantile(&self, share: f64) -> Time {
        let rank = (share.min(1.0) * self.listed.len() as f64).ceil() as usize;
        Time::from_ps(match &self.counted {
            Some(counted) => {
                counted.buckets.0.value_at_quantile(share).clamp(counted.min, counted.max)
            }
            None => self.listed.get(rank.saturating_sub(1)).copied().unwrap_or(0),
        })
    }
}

impl Buckets {
    /// A time in each bucket that has any, and its count.
    fn counts(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter_recorded().map(|bucket| (bucket.value_iterated_to(), bucket.count_at_value()))
    }
}

impl PartialEq for Buckets {
    fn eq(&self, other: &Self) -> bool {
        self.counts().eq(other.counts())
    }
}

impl From<Buckets> for Vec<(u64, u64)> {
    fn from(buckets: Buckets) -> Self {
        buckets.counts().collect()
    }
}

impl From<Vec<(u64, u64)>> for Buckets {
    fn from(counts: Vec<(u64, u64)>) -> Self {
        let mut histogram = Histogram::new(SIGNIFICANT_DIGITS).expect("a valid precision");
        for (time, count) in counts {
            histogram.record_n(time, count).expect("a histogram that grows to take any time");
        }
        Self(histogram)
    }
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

    #[test]
    fn it_is_the_same_however_its_times_were_shared_out() {
        for count in [3, MOST_LISTED as u64 - 1, MOST_LISTED as u64, 5000] {
            let [whole, shared] = [1, 3].map(|parts| {
                let mut all = Distribution::default();
                for part in 0..parts {
                    let mut some = Distribution::default();
                    let times = (part..count).step_by(parts as usize).map(|n| mix(n) >> 40);
                    times.for_each(|time| some.record(Time::from_ps(time)));
                    all.merge(&some);
                }
                all
            });
            assert_eq!((whole.count(), &whole), (count, &shared));
        }
    }
}
