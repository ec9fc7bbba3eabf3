//! The keys of `[replay]` that the scheduler and the measurements read.

use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a job log is replayed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ReplaySettings {
    /// Which waiting job may start.
    pub scheduler: Scheduler,
    /// How many jobs behind the first are looked at. Under `backfill` a scenario's default is 500,
    /// as Slurm's `bf_max_job_test`.
    pub backfill_depth: u32,
    /// How far ahead `backfill` reserves hosts, as Slurm's `bf_window`.
    pub backfill_window: Time,
    /// Rescales arrivals so that the jobs ask for this share of the cluster's GPU time.
    pub load: Option<f64>,
    /// How communication is timed.
    pub fidelity: Fidelity,
    /// What a logged duration stands for.
    pub durations: Durations,
    /// How many sets of jobs are drawn to compare the flow level with the packet level.
    pub samples: u32,
    /// How many scaled iterations a packet-level measurement lasts.
    pub iterations: u32,
    /// The length to which an iteration is scaled. Keep it well above a round trip.
    pub iteration_time: Time,
}

/// Which waiting job may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scheduler {
    /// Only the first.
    Fifo,
    /// Also later ones, if they keep off the hosts that are reserved for each job ahead of them.
    Backfill,
    /// Also later ones, if they are not expected to delay the first.
    Easy,
}

/// How communication is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Fidelity {
    /// By the flow-level model.
    Flow,
    /// By the flow-level model, with a sample checked at packet level.
    Sampled,
    /// At packet level, once for each distinct set of jobs that share links.
    Packet,
}

/// What a logged duration stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Durations {
    /// The job's time alone and ideally placed.
    Ideal,
    /// Its time on the logged hosts among the logged jobs. That slowdown is divided out first.
    Observed,
}

impl Default for ReplaySettings {
    fn default() -> Self {
        Self {
            scheduler: Scheduler::Fifo,
            backfill_depth: 100,
            backfill_window: Time::from_secs(86_400),
            load: None,
            fidelity: Fidelity::Sampled,
            durations: Durations::Ideal,
            samples: 10,
            iterations: 8,
            iteration_time: Time::from_us(100),
        }
    }
}

impl ReplaySettings {
    /// Refuses values that make no sense, with the key at fault and the rule that it breaks.
    pub fn check(&self) -> Result<(), (&'static str, &'static str)> {
        let times = Time::from_us(1)..=Time::from_secs(1);
        let rules = [
            (
                self.load.is_none_or(|load| (0.001..=10.0).contains(&load)),
                "load",
                "must be from 0.001 to 10: 0.8 stands for 80%",
            ),
            ((1..=10_000).contains(&self.samples), "samples", "must be from 1 to 10000"),
            ((6..=10_000).contains(&self.iterations), "iterations", "must be from 6 to 10000"),
            (times.contains(&self.iteration_time), "iteration_time", "must be from 1us to 1s"),
        ];
        rules.into_iter().find(|rule| !rule.0).map_or(Ok(()), |(_, key, rule)| Err((key, rule)))
    }
}
