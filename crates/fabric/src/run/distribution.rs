use hdrhistogram::Histogram;
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

const SIGNIFICANT_DIGITS: u8 = 2;

/// Many times, summarised. The count, the mean and the extremes are exact; other quantiles are
/// within 1%.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distribution(Option<Box<Recorded>>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Recorded {
    sum: u128,
    min: Time,
    max: Time,
    #[serde(with = "counts")]
    histogram: Histogram<u64>,
}

impl Distribution {
    #[inline]
    pub(crate) fn record(&mut self, time: Time) {
        let recorded = self.0.get_or_insert_with(Recorded::empty);
        recorded.sum += u128::from(time.as_ps());
        (recorded.min, recorded.max) = (recorded.min.min(time), recorded.max.max(time));
        if recorded.histogram.record(time.as_ps()).is_err() {
            recorded.histogram.saturating_record(time.as_ps());
        }
    }

    /// Adds all the times of another.
    pub fn merge(&mut self, other: &Self) {
        let Some(other) = &other.0 else { return };
        let recorded = self.0.get_or_insert_with(Recorded::empty);
        recorded.sum += other.sum;
        (recorded.min, recorded.max) = (recorded.min.min(other.min), recorded.max.max(other.max));
        recorded.histogram.add(&other.histogram).expect("a histogram that grows to fit");
    }

    /// How many times there are.
    pub fn count(&self) -> u64 {
        self.0.as_ref().map_or(0, |recorded| recorded.histogram.len())
    }

    /// Their mean, or zero if there are none.
    pub fn mean(&self) -> Time {
        let mean = |recorded: &Recorded| recorded.sum / u128::from(self.count());
        Time::from_ps(self.0.as_deref().map_or(0, mean) as u64)
    }

    /// The time that this share of them, from 0 to 1, does not exceed; zero if there are none.
    pub fn quantile(&self, share: f64) -> Time {
        let Some(Recorded { min, max, histogram, .. }) = self.0.as_deref() else {
            return Time::ZERO;
        };
        match share {
            ..=0.0 => *min,
            _ => Time::from_ps(histogram.value_at_quantile(share)).clamp(*min, *max),
        }
    }
}

impl Recorded {
    #[cold]
    fn empty() -> Box<Self> {
        let histogram = Histogram::new(SIGNIFICANT_DIGITS).expect("a valid number of digits");
        Box::new(Self { sum: 0, min: Time::MAX, max: Time::ZERO, histogram })
    }
}

/// A histogram as the values that it has counted, each with its count.
mod counts {
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, Histogram, Recorded, Serialize};

    pub(super) fn serialize<S: Serializer>(of: &Histogram<u64>, to: S) -> Result<S::Ok, S::Error> {
        let counts = of.iter_recorded().map(|at| (at.value_iterated_to(), at.count_at_value()));
        Vec::from_iter(counts).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Histogram<u64>, D::Error> {
        let mut histogram = Recorded::empty().histogram;
        for (value, count) in Vec::deserialize(from)? {
            if histogram.record_n(value, count).is_err() {
                histogram.saturating_record_n(value, count);
            }
        }
        Ok(histogram)
    }
}
