//! Shares the runs of a comparison between threads and shards.

use std::path::Path;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use packetloom_kernel::par_map;
use packetloom_report::{Comparison, Digest, Fidelity, Sample, Scale, Status};
use serde_json::Value;

use super::compared::{Compared, RunSettings};
use super::store::Store;
use super::{Variant, sample, summarise};
use crate::Registry;
use crate::error::{Error, Result};

/// Every N-th run, parsed from `I/N`. I counts modulo N, so a job array may start at 0 or at 1.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(i, n)| Some((i.parse::<usize>().ok()?, n.parse().ok()?)));
        match numbers {
            Some((index, count @ 1..)) if index <= count => {
                Ok(Self { index: index % count, count })
            }
            _ => Err("expected I/N with I from 0 to N, such as 3/8"),
        }
    }
}

/// A comparison to be made.
pub(crate) struct Sweep<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) command: Compared,
    pub(crate) variants: &'a [Variant],
    pub(crate) seeds: usize,
    pub(crate) metrics: &'a [String],
    pub(crate) shard: Option<Shard>,
    pub(crate) store: Option<Store>,
    /// Where all the runs keep their measurements.
    pub(crate) cache: Option<&'a Path>,
    pub(crate) threads: usize,
    pub(crate) interrupt: &'a AtomicBool,
    /// Called with the number of runs done and the number in all.
    pub(crate) on_progress: &'a (dyn Fn(usize, usize) + Sync),
    pub(crate) on_warning: &'a (dyn Fn(&str) + Sync),
}

/// What the runs of one variant have in common.
struct Common {
    first_seed: u64,
    scale: Scale,
    fidelity: Option<Fidelity>,
    inputs: Digest,
}

impl Sweep<'_> {
    /// Makes the runs that are this shard's and are not stored yet. The first error ends them all.
    pub(crate) fn run(&self) -> Result<Comparison> {
        let common: Vec<Common> =
            self.variants.iter().map(|v| self.common(v)).collect::<Result<_>>()?;
        let runs = self.variants.len() * self.seeds;
        let workers = self.threads.min(runs.div_ceil(self.shard.map_or(1, |shard| shard.count)));
        let done = AtomicUsize::new(0);
        let samples = par_map(workers, 0..runs, |index| {
            let sample = self.sample(index, &common, self.threads / workers);
            (self.on_progress)(done.fetch_add(1, Relaxed) + 1, runs);
            sample.inspect_err(|_| self.interrupt.store(true, Relaxed))
        });
        let samples: Vec<Sample> = samples.into_iter().collect::<Result<_>>()?;
        let mut by_variant = vec![Vec::new(); self.variants.len()];
        for (index, mut sample) in samples.into_iter().enumerate() {
            if sample.status.is_none() && self.shard.is_some() {
                // Another shard may have finished it meanwhile.
                sample = self.sample(index, &common, 1)?;
            }
            by_variant[index % self.variants.len()].push(sample);
        }
        let scales = Vec::from_iter(common.iter().map(|common| common.scale));
        let mut comparison = summarise(self.variants, &scales, self.metrics, &by_variant);
        comparison.rows.iter_mut().zip(&common).for_each(|(row, it)| row.fidelity = it.fidelity);
        comparison.command = self.command.name().to_owned();
        Ok(comparison)
    }

    fn explains(&self) -> bool {
        self.metrics.iter().any(|metric| metric.contains(".limited_by."))
    }

    fn times_alone(&self) -> bool {
        self.metrics
            .iter()
            .any(|metric| metric.ends_with(".slowdown") || metric.ends_with(".solo_ns"))
    }

    fn common(&self, variant: &Variant) -> Result<Common> {
        let scenario = variant.resolve(self.registry)?;
        let depth = u8::from(self.times_alone()) | u8::from(self.explains()) << 1;
        let mut inputs = Store::first_key().and(self.command.name().as_bytes()).and(&[depth]);
        if self.store.is_some() {
            inputs = scenario.digest(inputs).map_err(Error::input)?;
        }
        let fidelity = self.command.fidelity(&scenario);
        Ok(Common { first_seed: scenario.seed(), scale: scenario.scale(), fidelity, inputs })
    }

    /// Runs are numbered seed by seed, so that an interrupted comparison has whole pairs.
    fn sample(&self, index: usize, common: &[Common], threads: usize) -> Result<Sample> {
        let (row, nth_seed) = (index % self.variants.len(), index / self.variants.len());
        let seed = common[row].first_seed.wrapping_add(nth_seed as u64);
        let key = common[row].inputs.and(&seed.to_le_bytes());
        if let Some(result) = self.store.as_ref().and_then(|store| store.get(key)) {
            return self.keep(&result, seed);
        }
        let is_ours = self.shard.is_none_or(|shard| index % shard.count == shard.index);
        if !is_ours || self.interrupt.load(Relaxed) {
            return Ok(Sample::new(seed, None, vec![None; self.metrics.len()]));
        }
        let mut variant = self.variants[row].clone();
        variant.document.set(&format!("seed={seed}"))?;
        let scenario = variant.resolve(self.registry)?;
        let result = self.command.result(
            &scenario,
            &RunSettings {
                threads,
                interrupt: self.interrupt,
                cache: self.cache,
                times_alone: self.times_alone(),
                explains: self.explains(),
            },
        )?;
        let sample = self.keep(&result, seed);
        let is_cut_short = self.interrupt.load(Relaxed) && result["status"] != "complete";
        if is_cut_short {
            return sample.map(|_| {
                Sample::new(seed, Some(Status::Interrupted), vec![None; self.metrics.len()])
            });
        }
        if let Some(store) = &self.store {
            store
                .put(key, &result)
                .map_err(|error| Error::failure(format!("cannot store a run: {error}")))?;
        }
        sample
    }

    fn keep(&self, result: &Value, seed: u64) -> Result<Sample> {
        let warnings = result["warnings"].as_array().into_iter().flatten();
        warnings.chain([&result["stuck"]]).filter_map(Value::as_str).for_each(self.on_warning);
        sample(result, seed, self.metrics)
    }
}
