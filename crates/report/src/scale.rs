//! The factor by which a run's work was scaled.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What every message size and compute time was multiplied by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Scale(pub f64);

impl Default for Scale {
    fn default() -> Self {
        Self(1.0)
    }
}

impl Scale {
    /// Whether the work was other than the scenario states.
    pub fn is_scaled(self) -> bool {
        self != Self::default()
    }

    /// What a scaled replay says of itself.
    pub(crate) fn caveat_of_replay(self) -> Option<String> {
        self.is_scaled().then(|| {
            let scale = self.0;
            format!("Approximate: the assumed traffic is scaled by {scale}, and the log's times are not.")
        })
    }

    /// What any other scaled result says of itself.
    pub(crate) fn caveat(self) -> Option<String> {
        self.is_scaled().then(|| {
            let scale = self.0;
            format!("Approximate: message sizes and compute times are scaled by {scale}, and latencies are not.")
        })
    }
}
