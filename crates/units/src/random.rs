//! Seeded random streams that give the same values on every platform and in every release.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

/// One stream of random numbers.
///
/// Only the generator's raw output is used. Distributions are sampled here, with `libm`, because
/// other crates' samplers change between versions and use the platform's mathematics.
#[derive(Clone, Debug)]
pub struct Random(Xoshiro256PlusPlus);

/// What a stream is for. Streams are independent, so changing how one part of a scenario draws
/// leaves the others alone, and runs can be compared in pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// Who sends what to whom, and when.
    Traffic = 1,
    /// Where jobs go.
    Placement = 2,
    /// Path selection.
    Hashing = 3,
    /// Packet loss.
    Faults = 4,
    /// Choices inside one switch or NIC, such as ECN marks.
    Node = 5,
}

impl Random {
    /// The stream for `purpose` and `index` (a node, a job, a rank) under a run's `seed`.
    pub fn new(seed: u64, purpose: Purpose, index: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(mix(mix(mix(seed) ^ purpose as u64) ^ index)))
    }

    /// 64 random bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform in `0..bound`, with a bias below `bound / 2⁶⁴`. Zero if `bound` is zero.
    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.next_u64()) * u128::from(bound)) >> 64) as u64
    }

    /// Uniform in `[0, 1)`.
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// True with the given probability.
    #[inline]
    pub fn chance(&mut self, probability: f64) -> bool {
        self.unit() < probability
    }

    /// Exponentially distributed with the given mean.
    pub fn exponential(&mut self, mean: f64) -> f64 {
        -mean * libm::log(1.0 - self.unit())
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u64 + 1) as usize);
        }
    }
}

/// A stable hash of 64 bits: one step of SplitMix64. Chain it to hash several values.
#[inline]
pub const fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_are_pinned_across_releases() {
        assert_eq!(mix(0), 0xe220_a839_7b1d_cdaf);
        assert_eq!(Random::new(1, Purpose::Traffic, 0).next_u64(), 4768342884129243497);
    }

    #[test]
    fn seed_purpose_and_index_each_change_the_stream() {
        let first = |seed, purpose, index| Random::new(seed, purpose, index).next_u64();
        let base = first(1, Purpose::Traffic, 2);
        assert_ne!(base, first(2, Purpose::Traffic, 2));
        assert_ne!(base, first(1, Purpose::Placement, 2));
        assert_ne!(base, first(1, Purpose::Traffic, 1));
    }

    #[test]
    fn exponential_has_its_mean() {
        let mut random = Random::new(1, Purpose::Traffic, 0);
        let mean = (0..100_000).map(|_| random.exponential(5.0)).sum::<f64>() / 100_000.0;
        assert!((mean - 5.0).abs() < 0.05, "{mean}");
    }
}
