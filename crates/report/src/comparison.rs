//! What `packetloom compare` found.

use std::io::{self, Write};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cell, CsvFile, Fidelity, Scale, Status};

/// Scenarios measured over the same seeds. It displays as a ranked table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Comparison {
    /// The version of Packetloom that made it.
    pub version: String,
    /// The version of this format, which rises only when a field changes its meaning or goes.
    pub schema_version: u32,
    /// The command whose results are compared.
    pub command: String,
    /// Whether the highest value ranks first.
    pub highest_first: bool,
    /// Whether any row is approximate.
    pub approximate: bool,
    /// The rows' scale, if they all have the same.
    pub scale: Option<Scale>,
    /// The first row's fabric, transport, jobs and faults, in words.
    #[schemars(with = "std::collections::BTreeMap<String, Vec<String>>")]
    pub setup: crate::Description,
    /// In the order given. The first is the baseline.
    pub rows: Vec<ComparisonRow>,
}

/// One scenario, with one value for each varied key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ComparisonRow {
    /// The scenario's file.
    pub scenario: String,
    /// Each varied key's value, as typed.
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub values: IndexMap<String, String>,
    /// The level of its runs, if the command is `run`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fidelity: Option<Fidelity>,
    /// Whether its work was scaled, or a run of it says that it is approximate.
    pub approximate: bool,
    /// What message sizes and compute times were multiplied by.
    pub scale: Scale,
    /// Its place by the first metric, from 1. Rows with incomplete runs come last.
    pub rank: usize,
    /// How many of its runs did not complete, or have not been made.
    pub incomplete: usize,
    /// Each metric's estimate.
    #[schemars(with = "std::collections::BTreeMap<String, Estimate>")]
    pub metrics: IndexMap<String, Estimate>,
    /// One for each seed.
    pub runs: Vec<Sample>,
}

/// One metric of one row, over the seeds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Estimate {
    /// The mean, if any run gave a value.
    pub mean: Option<f64>,
    /// The half-width of the mean's 95% Student-t interval, given two values or more.
    pub ci95: Option<f64>,
    /// How many runs gave a value.
    pub n: usize,
    /// The mean difference from the first row, seed by seed.
    pub delta: Option<f64>,
    /// The half-width of that difference's 95% interval.
    pub delta_ci95: Option<f64>,
}

impl Estimate {
    /// Whether the difference's interval excludes zero. One seed cannot tell.
    pub(crate) fn is_significant(&self) -> Option<bool> {
        Some(self.delta?.abs() > self.delta_ci95?)
    }
}

/// One run of a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sample {
    /// Its seed.
    pub seed: u64,
    /// How it ended, if it has been made.
    pub status: Option<Status>,
    /// Its value for each of the row's metrics.
    pub values: Vec<Option<f64>>,
    /// For a replay: how many of the log's jobs it ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_count: Option<u64>,
    /// For a replay: how many of the log's rows it left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<u64>,
    /// For a replay: the most by which its seed moved an arrival.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jitter_s: Option<f64>,
    /// Whether its result says that it is approximate.
    #[serde(default)]
    pub approximate: bool,
}

impl Sample {
    /// The run with this `seed`.
    pub fn new(seed: u64, status: Option<Status>, values: Vec<Option<f64>>) -> Self {
        Self {
            seed,
            status,
            values,
            job_count: None,
            skipped: None,
            jitter_s: None,
            approximate: false,
        }
    }
}

impl Comparison {
    /// Gives each row its rank. Rows that tie share one.
    pub fn rank(&mut self, highest_first: bool) {
        self.highest_first = highest_first;
        let sign = if highest_first { -1.0 } else { 1.0 };
        let score = |row: &ComparisonRow| {
            let mean = row.metrics.values().next().and_then(|estimate| estimate.mean);
            (row.incomplete > 0, mean.map_or(f64::INFINITY, |mean| mean * sign))
        };
        let mut scores: Vec<_> = self.rows.iter().map(score).collect();
        scores.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        for row in &mut self.rows {
            row.rank = 1 + scores.partition_point(|better| *better < score(row));
        }
    }

    /// How many runs are still to be made.
    pub fn missing_runs(&self) -> usize {
        let runs = self.rows.iter().flat_map(|row| &row.runs);
        runs.filter(|run| matches!(run.status, None | Some(Status::Interrupted))).count()
    }

    /// Writes a tidy table: one line for each run and metric.
    pub fn write_csv(&self, output: impl Write) -> io::Result<()> {
        let keys = self.rows.iter().take(1).flat_map(|row| row.values.keys().map(String::as_str));
        let keys = keys.map(|key| if key == "seed" { "first_seed" } else { key });
        let columns =
            ["scenario"].into_iter().chain(keys).chain(["seed", "status", "metric", "value"]);
        let mut file = CsvFile::new(output, &columns.collect::<Vec<_>>())?;
        for row in &self.rows {
            let labels = [&row.scenario].into_iter().chain(row.values.values());
            let labels: Vec<Cell> = labels.map(|label| Cell::Text(label)).collect();
            for run in &row.runs {
                let status = Cell::Text(run.status.map_or("not-run", Status::name));
                for (metric, value) in row.metrics.keys().zip(&run.values) {
                    let rest = [
                        Cell::Number(&run.seed),
                        status,
                        Cell::Text(metric),
                        Cell::optional(value),
                    ];
                    file.row(&[&labels[..], &rest].concat())?;
                }
            }
        }
        file.finish()
    }
}
