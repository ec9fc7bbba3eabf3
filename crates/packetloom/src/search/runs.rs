//! What a search keeps of one candidate's runs at one level.

use packetloom_report::{Sample, Status};
use serde_json::Value;

use super::doubt::Figures;
use crate::Result;
use crate::compare::{estimate, sample};

/// The screen can overstate only a job's time beyond its bound, and is trusted to within this share
/// of that. `doubt` widens it on evidence.
pub(super) const ERROR_BEYOND_THE_BOUND: f64 = 0.5;

#[derive(Clone)]
pub(super) struct Runs {
    /// By seed.
    pub samples: Vec<Sample>,
    /// The largest of any job, as a share of its duration.
    pub error: f64,
    /// Why it cannot be run, or cannot finish.
    pub refusal: Option<String>,
    pub needs_packets: bool,
    pub is_bound: bool,
}

impl Runs {
    /// The `fields` of the run with this `seed`, if it has been made.
    pub fn of_one(
        result: Option<&Value>,
        seed: u64,
        fields: &[String],
        is_screen: bool,
    ) -> Result<Self> {
        let sample = sample(result.filter(|it| it.get("refused").is_none()), seed, fields)?;
        let result = result.unwrap_or(&Value::Null);
        let error = |job: &Value| match is_screen {
            true => error_of_the_screen(job),
            false => job["error_estimate"].as_f64().unwrap_or_default(),
        };
        Ok(Self {
            samples: vec![sample],
            error: result["jobs"].as_array().into_iter().flatten().map(error).fold(0.0, f64::max),
            refusal: result["refused"].as_str().or(result["stuck"].as_str()).map(Into::into),
            needs_packets: result["needs_packets"] == true,
            is_bound: result["is_bound"] == true,
        })
    }

    /// With those of more seeds.
    pub fn and(mut self, more: Self) -> Self {
        self.samples.extend(more.samples);
        Self {
            samples: self.samples,
            error: self.error.max(more.error),
            refusal: self.refusal.or(more.refusal),
            needs_packets: self.needs_packets && more.needs_packets,
            is_bound: self.is_bound || more.is_bound,
        }
    }

    pub fn missing(&self) -> usize {
        let is_missing = |run: &&Sample| matches!(run.status, None | Some(Status::Interrupted));
        self.samples.iter().filter(is_missing).count() * usize::from(self.refusal.is_none())
    }

    /// A field has a value only if it has one with every seed.
    pub fn figures(&self) -> Figures {
        let fields = 0..self.samples.first().map_or(0, |run| run.values.len());
        let estimates = fields.map(|field| estimate(&self.samples, &[], field));
        let values = estimates.map(|it| it.mean.filter(|_| it.n == self.samples.len()));
        Figures { values: values.collect(), error: self.error, is_bound: self.is_bound }
    }
}

fn error_of_the_screen(job: &Value) -> f64 {
    let [start, finish, bound] = ["start_ns", "finish_ns", "bound_ns"].map(|it| job[it].as_f64());
    let beyond = || Some(1.0 - bound? / (finish? - start?)).filter(|share| share.is_finite());
    ERROR_BEYOND_THE_BOUND * beyond().unwrap_or(1.0).max(0.0)
}
