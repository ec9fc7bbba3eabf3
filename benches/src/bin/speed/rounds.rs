//! Running contestants in turn, and the medians of what they measure.

use crate::contestant::{Contestant, Measurement};
use crate::{Result, inputs::Bench};

/// One contestant's measurement in each round.
#[derive(Clone, Default)]
pub struct Series(Vec<Measurement>);

type Figure = fn(&Measurement) -> Option<f64>;

/// A series for each contestant.
pub fn run(bench: &Bench, contestants: &[Contestant], rounds: u16) -> Result<Vec<Series>> {
    let mut all = vec![Series::default(); contestants.len()];
    for _ in 0..rounds {
        let mut hops = None;
        for (contestant, series) in contestants.iter().zip(&mut all) {
            let measurement = contestant.run(bench.folder(), hops)?;
            hops.get_or_insert(measurement.hops);
            series.0.push(measurement);
        }
    }
    Ok(all)
}

impl Series {
    pub fn median(&self, figure: Figure) -> Option<f64> {
        median(self.0.iter().map(figure))
    }

    /// The median of the ratios within each round.
    pub fn ratio(&self, other: &Self, figure: Figure) -> Option<f64> {
        median(self.0.iter().zip(&other.0).map(|(own, other)| Some(figure(own)? / figure(other)?)))
    }
}

fn median(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let mut values = values.collect::<Option<Vec<f64>>>()?;
    values.sort_by(f64::total_cmp);
    Some((values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0)
}
