//! The result of `packetloom calibrate`.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{SCHEMA_VERSION, Status, TextTable, human};

/// A scenario fitted to the output of nccl-tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Calibration {
    /// The version of Packetloom that made it.
    pub version: String,
    /// The version of this format, which rises only when a field changes its meaning or goes.
    pub schema_version: u32,
    /// `interrupted` if the fit was cut short. It has no rows if none had been simulated by then.
    pub status: Status,
    /// The fabric and its transport, in words, and the logs' names.
    #[schemars(with = "std::collections::BTreeMap<String, Vec<String>>")]
    pub setup: crate::Description,
    /// The value of each key that was fitted.
    pub parameters: BTreeMap<String, Value>,
    /// The keys that the logs could not determine, each with the reason.
    pub undetermined: BTreeMap<String, String>,
    /// Each size of each run. Equal runs are one, with their median time.
    pub rows: Vec<CalibrationRow>,
    /// The median of the rows' errors without their sign, as a share of the measured time.
    pub median_error: f64,
    /// What was printed as warnings.
    pub warnings: Vec<String>,
    /// The fitted scenario, in TOML.
    #[serde(skip)]
    pub scenario: String,
}

/// One size, as measured and as the fitted scenario simulates it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct CalibrationRow {
    /// The operation.
    pub collective: String,
    /// Its ranks.
    pub gpus: u32,
    /// Their servers.
    pub hosts: u32,
    /// One rank's whole buffer.
    pub size_bytes: u64,
    /// The time in the log, out of place.
    pub measured_us: f64,
    /// The simulated time.
    pub time_us: f64,
    /// Whether that is from the hybrid level, as it is for a call of very many packets.
    pub approximate: bool,
    /// The algorithm that was simulated.
    pub algorithm: String,
    /// Its protocol.
    pub protocol: String,
}

impl CalibrationRow {
    /// By how much the simulated time is too long, as a share of the measured one.
    pub fn error(&self) -> f64 {
        self.time_us / self.measured_us - 1.0
    }

    pub(crate) fn run(&self) -> String {
        let (gpus, hosts) = (self.gpus.into(), self.hosts.into());
        let (gpus, hosts) = (human::counted(gpus, "GPU"), human::counted(hosts, "server"));
        format!("{} on {gpus} in {hosts}", self.collective)
    }
}

impl Calibration {
    /// Of `rows`, with no parameters yet.
    pub fn new(rows: Vec<CalibrationRow>) -> Self {
        let mut errors = Vec::from_iter(rows.iter().map(|row| row.error().abs()));
        errors.sort_by(f64::total_cmp);
        let middle = |at: usize| errors.get(at / 2).copied().unwrap_or_default();
        let median_error = middle(errors.len().saturating_sub(1)).midpoint(middle(errors.len()));
        Self { schema_version: SCHEMA_VERSION, rows, median_error, ..Self::default() }
    }

    /// The rows, run by run.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &[CalibrationRow]> {
        self.rows.chunk_by(|a, b| a.run() == b.run() && a.size_bytes < b.size_bytes)
    }

    pub(crate) fn headline(&self) -> String {
        let sizes = human::counted(self.rows.len() as u64, "size");
        format!("The median error over {sizes} is {:.1}%", 100.0 * self.median_error)
    }

    pub(crate) const PARAMETER_HEADINGS: [&str; 3] = ["key", "value", "not determined, because"];

    pub(crate) fn parameter_texts(&self) -> Vec<Vec<String>> {
        let unfitted = self.undetermined.keys().filter(|key| !self.parameters.contains_key(*key));
        let text = |key: &String| {
            let value = match self.parameters.get(key) {
                Some(Value::String(text)) => text.clone(),
                Some(other) => other.to_string(),
                None => "unchanged".into(),
            };
            vec![key.clone(), value, self.undetermined.get(key).cloned().unwrap_or_default()]
        };
        self.parameters.keys().chain(unfitted).map(text).collect()
    }

    pub(crate) const ROW_HEADINGS: [&str; 6] =
        ["size", "measured µs", "simulated µs", "error", "algorithm", "protocol"];

    pub(crate) fn row_texts(rows: &[CalibrationRow]) -> Vec<Vec<String>> {
        let text = |row: &CalibrationRow| {
            vec![
                human::bytes(row.size_bytes),
                format!("{:.1}", row.measured_us),
                format!("{}{:.1}", if row.approximate { "≈ " } else { "" }, row.time_us),
                format!("{:+.0}%", 100.0 * row.error()),
                row.algorithm.clone(),
                row.protocol.clone(),
            ]
        };
        rows.iter().map(text).collect()
    }
}

impl fmt::Display for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rows.is_empty() {
            return writeln!(f, "Interrupted before anything was fitted.");
        }
        for run in self.runs() {
            let mut table = TextTable::new(Self::ROW_HEADINGS);
            Self::row_texts(run).into_iter().for_each(|row| table.row(row));
            writeln!(f, "{}\n{table}", run[0].run())?;
        }
        let mut table = TextTable::new(Self::PARAMETER_HEADINGS).with_text_columns([2]);
        self.parameter_texts().into_iter().for_each(|row| table.row(row));
        writeln!(f, "{table}\n{}.", self.headline())
    }
}
