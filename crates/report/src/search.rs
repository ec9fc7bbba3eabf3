//! What `packetloom search` found.

use std::io::{self, Write};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cell, CsvFile, Estimate, Scale};

/// The best of many variations, and the front of cost against speed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Search {
    /// The version of Packetloom that made it.
    pub version: String,
    /// The version of this format, which rises only when a field changes its meaning or goes.
    pub schema_version: u32,
    /// Always true: most candidates are only screened.
    pub approximate: bool,
    /// The field that ranks the candidates.
    pub objective: String,
    /// Whether its highest value is the best.
    pub highest_first: bool,
    /// The limits, as typed.
    pub limits: Vec<String>,
    /// The field that the front sets against `cost`.
    pub speed: String,
    /// No candidate was confirmed that could gain only this share.
    pub tolerance: f64,
    /// The seeds over which each candidate is judged.
    pub seeds: usize,
    /// All the combinations, the dropped ones too.
    pub candidates: usize,
    /// Those that were impossible or broke a limit without a run, by reason.
    pub dropped: Vec<Dropped>,
    /// How many were evaluated at each level.
    #[schemars(with = "std::collections::BTreeMap<String, usize>")]
    pub evaluated: IndexMap<String, usize>,
    /// The runs that must be made before it can go on; 0 once it has ended.
    pub missing_runs: usize,
    /// The winner; null if no candidate meets the limits, or runs are missing.
    pub best: Option<Candidate>,
    /// The fabric, transport, jobs and faults of the winner, or else of the first combination.
    #[schemars(with = "std::collections::BTreeMap<String, Vec<String>>")]
    pub setup: crate::Description,
    /// The next best that was confirmed, with the same fields.
    #[schemars(with = "Option<serde_json::Value>")]
    pub runner_up: Option<Candidate>,
    /// The winner's lead in the objective, as a share of the runner-up's value.
    pub margin: Option<f64>,
    /// The half-width of its interval: both error estimates, and the 95% interval over the seeds.
    pub margin_error: Option<f64>,
    /// Confirmed candidates that meet the limits and are faster than any that costs no more, the
    /// cheapest first, with the fields of `best`.
    #[schemars(with = "Vec<serde_json::Value>")]
    pub front: Vec<Candidate>,
    /// Whether no candidate that was only screened could gain more than the tolerance on the front.
    pub front_is_settled: bool,
    /// All that were not dropped, with the same fields: those that meet the limits first, and of
    /// those the confirmed.
    #[schemars(with = "Vec<serde_json::Value>")]
    pub rows: Vec<Candidate>,
    /// What was printed as warnings.
    pub warnings: Vec<String>,
}

/// One scenario, with one value for each varied key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Candidate {
    /// The scenario's file.
    pub scenario: String,
    /// Each varied key's value, as typed.
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub values: IndexMap<String, String>,
    /// Each field's estimate, as in `compare`. Differences are from the winner.
    #[schemars(with = "std::collections::BTreeMap<String, serde_json::Value>")]
    pub metrics: IndexMap<String, Estimate>,
    /// The level that gave them: `flow`, `hybrid` or `packet`.
    pub fidelity: String,
    /// What its message sizes and compute times were multiplied by.
    pub scale: Scale,
    /// The likely error of its metrics, as a share. At the flow level: how much better they might be.
    pub error_estimate: f64,
    /// Whether they are only the best that it could do, which is enough to rule it out.
    pub is_bound: bool,
    /// What the flow level gave for `speed`.
    pub screened: Option<f64>,
    /// How many of its runs did not complete, or have not been made.
    pub incomplete: usize,
    /// Whether it has a value for the objective, and meets every limit.
    pub meets_limits: bool,
}

/// Combinations that were dropped for one kind of reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Dropped {
    /// How many.
    pub count: usize,
    /// Why the first of them was.
    pub reason: String,
    /// That one's varied keys.
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub values: IndexMap<String, String>,
}

impl Dropped {
    /// With a count of none.
    pub fn new(reason: &str, values: IndexMap<String, String>) -> Self {
        Self { count: 0, reason: reason.to_owned(), values }
    }
}

impl Candidate {
    /// Its mean of `field`.
    pub fn mean(&self, field: &str) -> Option<f64> {
        self.metrics.get(field)?.mean
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        self.fidelity != Search::FLOW
    }
}

impl Search {
    /// The level of the screen.
    pub const FLOW: &str = "flow";

    /// Writes a line for each candidate that was not dropped.
    pub fn write_csv(&self, output: impl Write) -> io::Result<()> {
        let first = self.rows.iter().take(1);
        let named = first.flat_map(|row| row.values.keys().chain(row.metrics.keys()));
        let last = ["fidelity", "error_estimate", "is_bound", "meets_limits", "on_front"];
        let columns = ["scenario"].into_iter().chain(named.map(String::as_str)).chain(last);
        let mut file = CsvFile::new(output, &Vec::from_iter(columns))?;
        for row in &self.rows {
            let labels = [&row.scenario].into_iter().chain(row.values.values());
            let mut cells = Vec::from_iter(labels.map(|label| Cell::Text(label)));
            cells.extend(row.metrics.values().map(|estimate| Cell::optional(&estimate.mean)));
            let is_on_front = self.front.contains(row);
            cells.extend([Cell::Text(&row.fidelity), Cell::Number(&row.error_estimate)]);
            let flags = [&row.is_bound, &row.meets_limits, &is_on_front];
            cells.extend(flags.map(|flag| Cell::Number(flag)));
            file.row(&cells)?;
        }
        file.finish()
    }
}
