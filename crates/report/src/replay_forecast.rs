//! The result of `packetloom replay --dry-run`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::replay_table::span;
use crate::{Status, human};

/// What a replay would take, if its jobs met as they do at the flow level. No packet was simulated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ReplayForecast {
    /// Unless it is `complete`, the figures cover only a part of the log.
    pub status: Status,
    /// The fidelity that the figures are for.
    pub fidelity: String,
    /// The jobs that would run.
    pub job_count: u64,
    /// The log's rows that would not.
    pub skipped: u64,
    /// The distinct sets of jobs that would be measured with packets.
    pub sets: u64,
    /// The packet-hops of those measurements, and as many more as their messages cost.
    pub packet_hops: u64,
    /// A rough guess at the seconds that one thread needs, with nothing in the cache.
    pub wall_s: f64,
    /// What was printed as warnings.
    pub warnings: Vec<String>,
}

impl fmt::Display for ReplayForecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (jobs, skipped) =
            (human::counted(self.job_count, "job"), human::counted(self.skipped, "row"));
        writeln!(
            f,
            "The inputs are valid: {jobs}, and {skipped} skipped. No packet was simulated."
        )?;
        if self.status != Status::Complete {
            writeln!(f, "The estimate was {}, and covers only those jobs.", self.status.name())?;
        }
        let (sets, hops) =
            (human::counted(self.sets, "set"), human::counted(self.packet_hops, "packet-hop"));
        writeln!(f, "\nMeasurements  {sets} of jobs at `{}`, in about {hops}", self.fidelity)?;
        writeln!(
            f,
            "Wall time     roughly {} on one thread",
            span((self.wall_s * 10.0).ceil() / 10.0)
        )
    }
}
