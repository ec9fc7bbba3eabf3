//! Synthetic logs with the published summary statistics of the Acme clusters.
//!
//! The statistics are from `data/cluster_summary.csv` of InternLM's AcmeTrace (CC-BY-4.0). The
//! shapes are ours: sizes are powers of two, durations are log-normal with a median that grows as
//! a power of the size, and arrivals are Poisson. Their parameters are solved from the statistics.

use std::f64::consts::{SQRT_2, TAU};

use packetloom_units::{Purpose, Random};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JobLog, LoggedJob, Resource};

/// Makes a log of GPU jobs with the statistics of one of the Acme clusters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Acme {
    /// Whose statistics to follow.
    pub cluster: AcmeCluster,
    /// How many jobs to make.
    pub jobs: u32,
}

/// A cluster of the Acme trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AcmeCluster {
    /// 26.8 GPUs a job on average.
    Kalos,
    /// 5.7 GPUs a job on average.
    Seren,
}

impl Default for Acme {
    fn default() -> Self {
        Self { cluster: AcmeCluster::Kalos, jobs: 10_000 }
    }
}

impl Acme {
    /// The log for `seed`. A longer log begins with the shorter one.
    pub fn generate(&self, seed: u64) -> JobLog {
        let statistics = self.cluster.statistics();
        let shares = size_shares(statistics.mean_gpus);
        let durations = Durations::solve(&statistics, &shares);
        let mut random = Random::new(seed, Purpose::Traffic, u64::MAX);
        let mut arrival_s = 0.0;
        let jobs = (0..self.jobs).map(|index| {
            arrival_s += random.exponential(TRACE_SPAN_S / statistics.jobs);
            let power = draw(&shares, &mut random);
            let duration_s = durations.draw(power, &mut random);
            LoggedJob::new(format!("job{index}"), arrival_s, 1 << power, duration_s)
        });
        JobLog::new(jobs.collect(), Resource::Gpu)
    }
}

/// Six months.
const TRACE_SPAN_S: f64 = 184.0 * 86_400.0;
/// The summary says only that the median job has one GPU.
const SINGLE_GPU_SHARE: f64 = 0.6;

/// The share of jobs with 2⁰, 2¹, … 2¹⁰ GPUs.
type SizeShares = [f64; 11];

struct Statistics {
    jobs: f64,
    mean_gpus: f64,
    median_duration_s: f64,
    mean_duration_s: f64,
    longest_s: f64,
    gpu_seconds: f64,
}

impl AcmeCluster {
    fn statistics(self) -> Statistics {
        match self {
            Self::Kalos => Statistics {
                jobs: 19_907.0,
                mean_gpus: 26.77,
                median_duration_s: 124.0,
                mean_duration_s: 1259.689,
                longest_s: 625_740.0,
                gpu_seconds: 5.333_18e9,
            },
            Self::Seren => Statistics {
                jobs: 663_813.0,
                mean_gpus: 5.68,
                median_duration_s: 122.0,
                mean_duration_s: 1414.335,
                longest_s: 1_209_604.0,
                gpu_seconds: 2.151_06e10,
            },
        }
    }
}

/// Shares that fall geometrically from two GPUs up.
fn size_shares(mean_gpus: f64) -> SizeShares {
    let shares = |ratio: f64| {
        let mut shares: SizeShares = std::array::from_fn(|power| libm::pow(ratio, power as f64));
        let larger: f64 = shares[1..].iter().sum();
        shares.iter_mut().for_each(|share| *share *= (1.0 - SINGLE_GPU_SHARE) / larger);
        shares[0] = SINGLE_GPU_SHARE;
        shares
    };
    shares(bisect(0.01, 2.0, mean_gpus, |ratio| average(&shares(ratio), gpus)))
}

/// The logarithm of a duration is normal, with mean `base + growth × log₂(GPUs)`.
#[derive(Clone, Copy)]
struct Durations {
    base: f64,
    growth: f64,
    deviation: f64,
    longest_s: f64,
}

impl Durations {
    /// Meets the median with `base`, the mean with `deviation` and the GPU time with `growth`.
    fn solve(target: &Statistics, shares: &SizeShares) -> Self {
        let with_median = |growth, deviation| {
            let at = |base| Self { base, growth, deviation, longest_s: target.longest_s };
            let longer = |base| average(shares, |k| at(base).above(k, target.median_duration_s));
            at(bisect(0.0, 10.0, 0.5, longer))
        };
        let with_mean = |growth| {
            let mean = |durations: Self| average(shares, |power| durations.mean(power));
            let deviation =
                bisect(0.1, 4.0, target.mean_duration_s, |d| mean(with_median(growth, d)));
            with_median(growth, deviation)
        };
        let work = |durations: Self| average(shares, |power| gpus(power) * durations.mean(power));
        with_mean(bisect(0.0, 1.0, target.gpu_seconds / target.jobs, |g| work(with_mean(g))))
    }

    fn draw(&self, power: usize, random: &mut Random) -> f64 {
        let normal = libm::sqrt(random.exponential(2.0)) * libm::cos(TAU * random.unit());
        libm::exp(self.centre(power) + self.deviation * normal).round().clamp(1.0, self.longest_s)
    }

    fn centre(&self, power: usize) -> f64 {
        self.base + self.growth * power as f64
    }

    /// The probability of a duration above `seconds`.
    fn above(&self, power: usize, seconds: f64) -> f64 {
        0.5 * libm::erfc((libm::log(seconds) - self.centre(power)) / (self.deviation * SQRT_2))
    }

    /// The mean of a log-normal that is cut off at the longest duration.
    fn mean(&self, power: usize) -> f64 {
        let variance = self.deviation * self.deviation;
        let tilted = Self { base: self.base + variance, ..*self };
        let uncut = libm::exp(self.centre(power) + variance / 2.0);
        uncut * (1.0 - tilted.above(power, self.longest_s))
            + self.longest_s * self.above(power, self.longest_s)
    }
}

fn gpus(power: usize) -> f64 {
    f64::from(1 << power)
}

fn average(shares: &SizeShares, value: impl Fn(usize) -> f64) -> f64 {
    shares.iter().enumerate().map(|(power, share)| share * value(power)).sum()
}

fn draw(shares: &SizeShares, random: &mut Random) -> usize {
    let mut left = random.unit();
    let drawn = shares.iter().position(|share| {
        left -= share;
        left < 0.0
    });
    drawn.unwrap_or(0)
}

/// Where the increasing function `rising` reaches `target`.
fn bisect(mut low: f64, mut high: f64, target: f64, rising: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..16 {
        let middle = (low + high) / 2.0;
        if rising(middle) < target { low = middle } else { high = middle }
    }
    (low + high) / 2.0
}
