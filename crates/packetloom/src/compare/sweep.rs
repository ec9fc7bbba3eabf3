//! Shares the runs of a comparison between threads and shards.

use std::path::Path;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use packetloom_kernel::par_map;
use packetloom_report::{Comparison, Digest, Fidelity, Scale, Status};
use serde_json::{Value, json};

use super::compared::{Compared, RunSettings};
use super::store::Store;
use super::{Screen, Variant, sample, summarise};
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
#[derive(Clone, Copy)]
pub(crate) struct Sweep<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) command: Compared,
    /// If `run` is only to be estimated.
    pub(crate) screen: Option<Screen>,
    pub(crate) variants: &'a [Variant],
    pub(crate) seeds: usize,
    pub(crate) metrics: &'a [String],
    pub(crate) shard: Option<Shard>,
    pub(crate) store: Option<&'a Store>,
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

/// Turns the result of a run with some seed, if that has been made, into what is kept of it.
pub(crate) type Keep<'a, T> = &'a (dyn Fn(Option<&Value>, u64) -> Result<T> + Sync);

impl Sweep<'_> {
    /// Makes the runs that are this shard's and are not stored yet. The first error ends them all.
    pub(crate) fn run(&self) -> Result<Comparison> {
        let common = self.common()?;
        let samples = self.make(&common, &|result, seed| sample(result, seed, self.metrics))?;
        let scales = Vec::from_iter(common.iter().map(|common| common.scale));
        let mut comparison = summarise(self.variants, &scales, self.metrics, &samples);
        comparison.rows.iter_mut().zip(&common).for_each(|(row, it)| row.fidelity = it.fidelity);
        comparison.command = self.command.name().to_owned();
        Ok(comparison)
    }

    /// The same, with what `keep` makes of each run: by variant, and then by seed.
    pub(crate) fn collect<T: Send>(&self, keep: Keep<'_, T>) -> Result<Vec<Vec<T>>> {
        self.make(&self.common()?, keep)
    }

    fn make<T: Send>(&self, common: &[Common], keep: Keep<'_, T>) -> Result<Vec<Vec<T>>> {
        let runs = self.variants.len() * self.seeds;
        let workers = self.threads.min(runs.div_ceil(self.shard.map_or(1, |shard| shard.count)));
        let kept = |index, threads| {
            let (result, seed) = self.result(index, common, threads)?;
            result.iter().for_each(|result| self.warn_of(result));
            Ok((keep(result.as_ref(), seed)?, result.is_some()))
        };
        let done = AtomicUsize::new(0);
        let all = par_map(workers, 0..runs, |index| {
            let kept: Result<_> = kept(index, self.threads / workers);
            (self.on_progress)(done.fetch_add(1, Relaxed) + 1, runs);
            kept.inspect_err(|_| self.interrupt.store(true, Relaxed))
        });
        let all: Vec<_> = all.into_iter().collect::<Result<_>>()?;
        let mut by_variant = Vec::from_iter(self.variants.iter().map(|_| Vec::new()));
        for (index, (mut run, is_made)) in all.into_iter().enumerate() {
            if !is_made && self.shard.is_some() {
                // Another shard may have finished it meanwhile.
                run = kept(index, 1)?.0;
            }
            by_variant[index % self.variants.len()].push(run);
        }
        Ok(by_variant)
    }

    fn explains(&self) -> bool {
        self.metrics.iter().any(|metric| metric.contains(".limited_by."))
    }

    fn times_alone(&self) -> bool {
        self.metrics
            .iter()
            .any(|metric| metric.ends_with(".slowdown") || metric.ends_with(".solo_ns"))
    }

    fn common(&self) -> Result<Vec<Common>> {
        let screen = self.screen.map_or(0, |screen| screen as u8);
        let depth = u8::from(self.times_alone()) | u8::from(self.explains()) << 1 | screen << 2;
        let of_variant = |variant: &Variant| {
            let scenario = variant.resolve(self.registry)?;
            let mut inputs = Store::first_key().and(self.command.name().as_bytes()).and(&[depth]);
            if self.store.is_some() {
                inputs = scenario.digest(inputs).map_err(Error::input)?;
                inputs = inputs.and(scenario.placement.model().revision().as_bytes());
            }
            let fidelity = self.command.fidelity(&scenario);
            Ok(Common { first_seed: scenario.seed(), scale: scenario.scale(), fidelity, inputs })
        };
        par_map(self.threads, self.variants, of_variant).into_iter().collect()
    }

    /// With its seed. Runs are numbered seed by seed, so that an interrupted comparison has whole pairs.
    fn result(
        &self,
        index: usize,
        common: &[Common],
        threads: usize,
    ) -> Result<(Option<Value>, u64)> {
        let (row, nth_seed) = (index % self.variants.len(), index / self.variants.len());
        let seed = common[row].first_seed.wrapping_add(nth_seed as u64);
        let key = common[row].inputs.and(&seed.to_le_bytes());
        let stored = self.store.and_then(|store| store.get(key));
        let is_ours = self.shard.is_none_or(|shard| index % shard.count == shard.index);
        if stored.is_some() || !is_ours || self.interrupt.load(Relaxed) {
            return Ok((stored, seed));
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
                screen: self.screen,
            },
        )?;
        if self.interrupt.load(Relaxed) && result["status"] != "complete" {
            return Ok((Some(json!({ "status": Status::Interrupted })), seed));
        }
        if let Some(store) = self.store {
            store
                .put(key, &result)
                .map_err(|error| Error::failure(format!("cannot store a run: {error}")))?;
        }
        Ok((Some(result), seed))
    }

    fn warn_of(&self, result: &Value) {
        let warnings = result["warnings"].as_array().into_iter().flatten();
        warnings.chain([&result["stuck"]]).filter_map(Value::as_str).for_each(self.on_warning);
    }
}
