//! What a training job achieved, and what it needs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::human;

/// The figures of a job with `[job.training]`. Other jobs have none of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TrainingFigures {
    /// For a training job that finished: its tokens a second, over all GPUs and at full `scale`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_per_s: Option<f64>,
    /// The same as model FLOPs utilisation: a share of the GPUs' bf16 peak, in any precision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mfu: Option<f64>,
    /// For a training job: an estimate of what its fullest GPU must hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    /// Whether `server.gpu` has that much.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fits_memory: Option<bool>,
}

impl TrainingFigures {
    /// Each column's heading and cell.
    pub(crate) fn cells(&self) -> [(&'static str, Option<String>); 2] {
        [
            ("tokens/s", self.tokens_per_s.map(|rate| human::count(rate.round() as u64))),
            ("MFU", self.mfu.map(|share| format!("{:.1}%", 100.0 * share))),
        ]
    }
}
