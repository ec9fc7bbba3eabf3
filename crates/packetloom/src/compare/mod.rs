//! Runs scenarios and their variations over paired seeds.

mod compared;
mod field;
mod screen;
mod statistics;
mod store;
mod sweep;

use std::path::Path;

use packetloom_report::{
    Comparison, ComparisonRow, Estimate, SCHEMA_VERSION, Sample, Scale, Status,
};
use serde::Deserialize;
use serde_json::Value;

use crate::document::split_outside_brackets;
use crate::error::{Error, Result};
use crate::{Document, Registry, Scenario};

pub use compared::Compared;
pub(crate) use field::{level_needed, value as field_value};
pub(crate) use screen::Screen;
pub(crate) use statistics::mean_and_interval;
pub(crate) use store::Store;
pub use sweep::Shard;
pub(crate) use sweep::Sweep;

/// Slurm's backfill comes round this often, so no real start is more exact.
pub(crate) const JITTER: &str = "replay.jitter=30s";
/// The most runs in one comparison.
const MOST_RUNS: usize = 1_000_000;

/// One row of a comparison: a scenario with one value for each varied key.
#[derive(Clone)]
pub(crate) struct Variant {
    pub(crate) scenario: String,
    pub(crate) values: Vec<(String, String)>,
    pub(crate) document: Document,
}

impl Variant {
    /// Each of `scenarios` with every combination of `variations`, the last changing fastest.
    pub(crate) fn product(
        scenarios: Vec<(String, Document)>,
        variations: &[String],
        seeds: usize,
    ) -> Result<Vec<Self>> {
        let variations: Vec<_> =
            variations.iter().map(|text| parse_variation(text)).collect::<Result<_>>()?;
        let sizes = variations.iter().map(|(_, values)| values.len()).chain([scenarios.len()]);
        if sizes.fold(seeds, usize::saturating_mul) > MOST_RUNS {
            return Err(Error::input(format!("a comparison holds at most {MOST_RUNS} runs")));
        }
        let plain = |(scenario, document)| Self { scenario, values: Vec::new(), document };
        let mut variants: Vec<Self> = scenarios.into_iter().map(plain).collect();
        for (key, values) in variations {
            let varied = variants
                .iter()
                .flat_map(|variant| values.iter().map(|value| variant.with(key, value)));
            variants = varied.collect::<Result<_>>()?;
        }
        Ok(variants)
    }

    fn with(&self, key: &str, value: &str) -> Result<Self> {
        if self.values.iter().any(|(varied, _)| varied == key) {
            return Err(Error::input(format!("`{key}` is varied twice"))
                .help("list its values in one --vary"));
        }
        let mut variant = self.clone();
        match key {
            "topology" => variant.document.set_topology(value)?,
            "trace" => variant.document.set_trace(value)?,
            _ => variant.document.set_as("--vary", &format!("{key}={value}"))?,
        }
        variant.values.push((key.to_owned(), value.to_owned()));
        Ok(variant)
    }

    /// Takes from each absolute path in the labels of `variants` the folders that all those share,
    /// as stored results hold no absolute path.
    pub(crate) fn shorten_paths(variants: &mut [Self]) {
        let mut paths: Vec<&mut String> = (variants.iter_mut())
            .flat_map(|row| {
                row.values.iter_mut().map(|(_, value)| value).chain([&mut row.scenario])
            })
            .filter(|label| Path::new(label).is_absolute())
            .collect();
        let Some(first) = paths.first() else { return };
        let is_shared = |folder: &&Path| {
            paths
                .iter()
                .all(|path| Path::new(path).parent().is_some_and(|up| up.starts_with(folder)))
        };
        let shared = Path::new(first).ancestors().find(is_shared).map(Path::to_owned);
        for path in &mut paths {
            if let Some(Ok(rest)) =
                shared.as_ref().map(|shared| Path::new(path).strip_prefix(shared))
            {
                **path = rest.display().to_string();
            }
        }
    }

    /// Lets seeds move the arrivals of a replay, unless its scenario says by how much they do.
    pub(crate) fn add_jitter(&mut self) -> Result<()> {
        match self.document.has("replay") && !self.document.has("replay.jitter") {
            true => self.document.set(JITTER),
            false => Ok(()),
        }
    }

    pub(crate) fn resolve(&self, registry: &Registry) -> Result<Scenario> {
        Scenario::resolve(&self.document, registry)
    }
}

/// Splits `KEY=A,B,…`. In `topology=star:hosts=4,link_rate=1Gbps,x.topo`, a part that is only a
/// setting belongs to the topology before it.
fn parse_variation(text: &str) -> Result<(&str, Vec<&str>)> {
    let malformed = || {
        Error::input(format!("--vary {text}: expected KEY=A,B,…"))
            .help("for example placement.policy=first-fit,random")
    };
    let (key, list) = text.split_once('=').ok_or_else(malformed)?;
    let mut parts: Vec<std::ops::Range<usize>> = Vec::new();
    for part in split_outside_brackets(list, ',') {
        let is_setting =
            list[part.clone()].split_once('=').is_some_and(|(name, _)| !name.contains(':'));
        match parts.last_mut() {
            Some(last) if key == "topology" && is_setting => last.end = part.end,
            _ => parts.push(part),
        }
    }
    let values: Vec<&str> = parts.into_iter().map(|part| list[part].trim()).collect();
    if values.contains(&"") { Err(malformed()) } else { Ok((key.trim(), values)) }
}

/// What a comparison keeps of one run's `result`.
pub(crate) fn sample(result: Option<&Value>, seed: u64, metrics: &[String]) -> Result<Sample> {
    let status = |result: &Value| Status::deserialize(&result["status"]).unwrap_or_default();
    let Some(result) = result.filter(|result| status(result) != Status::Interrupted) else {
        return Ok(Sample::new(seed, result.map(status), vec![None; metrics.len()]));
    };
    let status = status(result);
    let value = |metric: &String| {
        // A run that was cut short would seem the fastest.
        let is_meaningful = match status {
            Status::Complete => true,
            Status::TimeLimit => !["makespan_ns", "sim_time_ns"].contains(&metric.as_str()),
            _ => false,
        };
        Ok(field::value(result, metric)?.filter(|_| is_meaningful))
    };
    let mut sample =
        Sample::new(seed, Some(status), metrics.iter().map(value).collect::<Result<_>>()?);
    sample.job_count = result["job_count"].as_u64();
    (sample.skipped, sample.jitter_s) = (result["skipped"].as_u64(), result["jitter_s"].as_f64());
    sample.approximate = result["approximate"] == true;
    Ok(sample)
}

/// Puts together the `samples` of each variant, which are in the order of their seeds.
fn summarise(
    variants: &[Variant],
    scales: &[Scale],
    metrics: &[String],
    samples: &[Vec<Sample>],
) -> Comparison {
    let mut comparison = Comparison::default();
    comparison.version = env!("CARGO_PKG_VERSION").to_owned();
    comparison.schema_version = SCHEMA_VERSION;
    for ((variant, &scale), own) in variants.iter().zip(scales).zip(samples) {
        let mut row = ComparisonRow::default();
        row.scenario.clone_from(&variant.scenario);
        row.values = variant.values.iter().cloned().collect();
        row.scale = scale;
        row.approximate = scale.is_scaled() || own.iter().any(|run| run.approximate);
        row.incomplete = own.iter().filter(|run| run.status != Some(Status::Complete)).count();
        let estimates = (0..metrics.len()).map(|metric| estimate(own, &samples[0], metric));
        row.metrics = metrics.iter().cloned().zip(estimates).collect();
        row.runs.clone_from(own);
        comparison.rows.push(row);
    }
    comparison.approximate = comparison.rows.iter().any(|row| row.approximate);
    comparison.scale = scales.first().copied().filter(|first| scales.iter().all(|it| it == first));
    comparison
}

/// One `metric` of the runs `own`, and its difference from those of `first_row`.
pub(crate) fn estimate(own: &[Sample], first_row: &[Sample], metric: usize) -> Estimate {
    let values: Vec<f64> = own.iter().filter_map(|run| run.values[metric]).collect();
    let difference =
        |(run, base): (&Sample, &Sample)| Some(run.values[metric]? - base.values[metric]?);
    let differences: Vec<f64> = own.iter().zip(first_row).filter_map(difference).collect();
    let mut estimate = Estimate::default();
    estimate.n = values.len();
    (estimate.mean, estimate.ci95) = mean_and_interval(&values);
    (estimate.delta, estimate.delta_ci95) = mean_and_interval(&differences);
    estimate
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_inside_lists_and_topologies_do_not_split() {
        let values = |text| parse_variation(text).unwrap().1;
        assert_eq!(values("job.a.hosts=[0,1],[0, 2]"), ["[0,1]", "[0, 2]"]);
        let topologies = values("topology=star:hosts=4,link_rate=1Gbps,a.topo,fat-tree:radix=4");
        assert_eq!(topologies, ["star:hosts=4,link_rate=1Gbps", "a.topo", "fat-tree:radix=4"]);
        assert!(parse_variation("seed=1,,2").is_err());
    }
}
