//! Distributions of flow sizes.

use packetloom_units::{Bytes, Random};

/// A distribution of flow sizes, from points of its cumulative distribution function.
#[derive(Clone, Debug, PartialEq)]
pub struct FlowSizes {
    /// Sizes, each with the probability of that size or less. The last probability is 1.
    points: Vec<(f64, f64)>,
    between: BetweenPoints,
}

/// Which sizes occur between two points of a distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BetweenPoints {
    /// All, equally often.
    Linear,
    /// Only the upper one.
    Steps,
}

impl FlowSizes {
    /// From sizes in bytes with their cumulative probabilities, in any scale.
    ///
    /// Returns `None` unless both are finite and never fall, and the last of each is positive.
    pub fn new(points: &[(f64, f64)], between: BetweenPoints) -> Option<Self> {
        let (first, &(largest, total)) = (points.first()?, points.last()?);
        let rises = points.windows(2).all(|pair| pair[0].0 <= pair[1].0 && pair[0].1 <= pair[1].1);
        let is_bounded = [largest, total].iter().all(|end| *end > 0.0 && end.is_finite());
        let points = points.iter().map(|&(size, share)| (size, share / total)).collect();
        (rises && is_bounded && first.0 >= 0.0 && first.1 >= 0.0)
            .then_some(Self { points, between })
    }

    /// How many points describe it.
    pub fn point_count(&self) -> usize {
        self.points.len()
    }

    /// The largest size.
    pub fn largest(&self) -> Bytes {
        Bytes::new(self.points[self.points.len() - 1].0.round() as u64)
    }

    /// The mean size in bytes.
    pub fn mean(&self) -> f64 {
        let spans = (0..self.points.len()).map(|index| self.span(index));
        spans.map(|(low, high)| (high.1 - low.1) * (low.0 + high.0) / 2.0).sum()
    }

    /// One size, of at least a byte.
    pub fn sample(&self, random: &mut Random) -> Bytes {
        let share = random.unit();
        let (low, high) = self.span(self.points.partition_point(|point| point.1 <= share));
        let size = low.0 + (high.0 - low.0) * (share - low.1) / (high.1 - low.1);
        Bytes::new((size.round() as u64).max(1))
    }

    /// The straight piece of the function that ends at point `index`.
    fn span(&self, index: usize) -> ((f64, f64), (f64, f64)) {
        let high = self.points[index];
        let low = index.checked_sub(1).map_or((high.0, 0.0), |before| self.points[before]);
        match self.between {
            BetweenPoints::Linear => (low, high),
            BetweenPoints::Steps => ((high.0, low.1), high),
        }
    }
}
