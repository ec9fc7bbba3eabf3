//! Fits the constants of the GPU's model to published steps.

use packetloom::collectives::Gpu;
use packetloom::collectives::training::{Efficiency, Precision, Training};

use super::idle::{Network, Timer};
use super::rows::Row;
use crate::Result;

/// A GPU of each generation, and the share of its peak that the best measured bf16 product reaches.
pub const GENERATIONS: [(Gpu, f64); 3] =
    [(Gpu::A100, 271.2 / 312.0), (Gpu::H100, 794.5 / 989.0), (Gpu::Gb200, 1822.0 / 2500.0)];
const HOPPER: usize = 1;
/// Where the constants start that all generations share, and where they end.
const SHARED: usize = 9;
const COUNT: usize = 11;
/// Those that one GPU uses.
pub const NAMES: [&str; 5] = ["matrix", "fp8", "attention", "memory", "overlap"];
pub type Shares = [f64; NAMES.len()];

/// A source weighs as much as any other, unless it has fewer rows than this. One or two would
/// otherwise have a constant to themselves.
const FULL_SOURCE: usize = 10;
/// How hard a generation's constants are drawn toward Hopper's. That decides those that no row does.
const LIKENESS: f64 = 0.01;
/// Errors well below this count as their squares, and those well above it as themselves.
const SMALL_ERROR: f64 = 0.05;
/// The share by which a constant is moved to find its effect.
const NUDGE: f64 = 0.05;

/// Each generation's shares for matrices, FP8 and attention, and then those that all share.
#[derive(Clone, Copy)]
pub struct Constants([f64; COUNT]);

/// A row's time, which is linear in the inverses of the constants while its critical path holds.
pub struct Linear<'a> {
    pub row: &'a Row,
    fixed: f64,
    slopes: Shares,
}

impl Constants {
    /// FP8 is kept as a part of the matrices' share, which it never exceeds.
    pub fn of(&self, gpu: Gpu) -> Shares {
        let mut shares = places(gpu).map(|place| self.0[place]);
        shares[1] *= shares[0];
        shares
    }

    /// By a pattern search from the same start, whatever is shipped.
    pub fn fitted(rows: &[&Linear<'_>]) -> Self {
        let peers = |of: &Row| rows.iter().filter(|it| it.row.source == of.source).count();
        let weights =
            Vec::from_iter(rows.iter().map(|it| 1.0 / peers(it.row).max(FULL_SOURCE) as f64));
        let loss = |constants: &Self| {
            let misses = rows.iter().map(|it| (it.seconds(constants) / it.row.seconds).ln());
            let misses =
                misses.zip(&weights).map(|(miss, weight)| weight * miss.hypot(SMALL_ERROR));
            let unlike =
                (0..SHARED).map(|at| (constants.0[at] / constants.0[3 * HOPPER + at % 3]).ln());
            misses.sum::<f64>() + LIKENESS * unlike.map(|it| it * it).sum::<f64>()
        };
        let (mut best, mut step) = (Self([0.5; COUNT]), 0.1f64);
        let mut least = loss(&best);
        while step > 1e-4 {
            let before = least;
            for (place, sign) in (0..COUNT).flat_map(|place| [(place, 1.0), (place, -1.0)]) {
                let mut tried = best;
                let is_capped = place < SHARED && place % 3 != 1;
                let most = if is_capped { GENERATIONS[place / 3].1 } else { 1.0 };
                tried.0[place] = (best.0[place] * (sign * step).exp()).min(most);
                let found = loss(&tried);
                if found < least {
                    (best, least) = (tried, found);
                }
            }
            step /= if least < before { 1.0 } else { 2.0 };
        }
        best
    }
}

/// Where the constants that `gpu` uses are.
fn places(gpu: Gpu) -> [usize; NAMES.len()] {
    let is_own = |(other, _): &(Gpu, f64)| other.generation() == gpu.generation();
    let first = 3 * GENERATIONS.iter().position(is_own).unwrap_or(HOPPER);
    [first, first + 1, first + 2, SHARED, SHARED + 1]
}

pub fn shipped(gpu: Gpu) -> Shares {
    let Efficiency { matrix, fp8, attention, memory, overlap, .. } = Efficiency::of(gpu);
    [matrix, fp8, attention, memory, overlap]
}

/// The time of `row` on a GPU with these `shares`.
pub fn seconds(timer: &mut Timer, row: &Row, shares: Shares) -> Result<f64> {
    let (mut training, mut it) = (row.training.clone(), Efficiency::of(row.cluster.gpu));
    [it.matrix, it.fp8, it.attention, it.memory, it.overlap] = shares;
    training.efficiency = Some(it);
    timer.seconds(row, &training, Network::Real)
}

impl<'a> Linear<'a> {
    /// Around the shipped constants. Rows that differ only in their replicas share their slopes.
    pub fn of_all(timer: &mut Timer, rows: &[&'a Row]) -> Result<Vec<Self>> {
        let work = |row: &'a Row| {
            let Training { layers, pp, ep, global_batch, microbatch_size, .. } = row.training;
            let batch = global_batch.map(|batch| f64::from(batch) / f64::from(row.gpus));
            (&row.series, layers, pp, ep, microbatch_size, batch)
        };
        let of_row = |&row: &&'a Row| {
            let alike = rows.iter().find(|other| work(other) == work(row)).unwrap_or(&row);
            let shares = shipped(row.cluster.gpu);
            let (fixed, base) = (seconds(timer, row, shares)?, seconds(timer, alike, shares)?);
            let mut linear = Self { row, fixed, slopes: Shares::default() };
            let Training { precision, tp, .. } = row.training;
            let is_used = [true, precision == Precision::Fp8, true, true, tp > 1];
            for at in (0..NAMES.len()).filter(|&at| is_used[at]) {
                let mut nudged = shares;
                nudged[at] /= 1.0 + NUDGE;
                let part = (seconds(timer, alike, nudged)? - base) / NUDGE;
                (linear.slopes[at], linear.fixed) = (part * shares[at], linear.fixed - part);
            }
            Ok(linear)
        };
        rows.iter().map(of_row).collect()
    }

    fn seconds(&self, constants: &Constants) -> f64 {
        let parts = self.slopes.iter().zip(constants.of(self.row.cluster.gpu));
        self.fixed + parts.map(|(slope, share)| slope / share).sum::<f64>()
    }
}
