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
    /// Whether the first waiting job may take the hosts of running jobs of a lower priority.
    pub preempt: bool,
    /// What a job spends on saving and loading its state each time that it is preempted, or
    /// loses a host.
    pub checkpoint_cost: Time,
    /// How often a job saves its state anyway. One that loses a host repeats the work since then.
    pub checkpoint_interval: Time,
    /// Rescales arrivals so that the jobs ask for this share of the cluster's GPU time.
    pub load: Option<f64>,
    /// Delays each arrival by a seeded time of up to this, or a tenth of the job's duration if that
    /// is less. By default none, but 30 s where `compare` has several seeds.
    pub jitter: Option<Time>,
    /// How communication is timed.
    pub fidelity: Fidelity,
    /// What a logged duration stands for.
    pub durations: Durations,
    /// How many sets of jobs are drawn to compare the flow level with the packet level.
    pub samples: u32,
    /// Under `sampled`: about how many packet-hops that comparison may take. Sets that need more
    /// are left out of it.
    pub sample_hops: u64,
    /// At the flow level: about how many operations of single ranks may be spent in all on running
    /// programs that have compute of their own. A set that needs more than its share of them is
    /// timed as if each job computed and sent once an iteration.
    pub flow_steps: u64,
    /// How many iterations of its slowest job a set of jobs is timed over.
    pub iterations: u32,
    /// For a job with no compute of its own: about the least time that an iteration's messages
    /// take. Keep it well above a round trip.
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
    /// By the flow-level model, with a sample checked by packets.
    Sampled,
    /// At the hybrid level, once for each distinct set of jobs that share links.
    Hybrid,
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
            preempt: false,
            checkpoint_cost: Time::from_secs(60),
            checkpoint_interval: Time::from_secs(1800),
            load: None,
            jitter: None,
            fidelity: Fidelity::Sampled,
            durations: Durations::Ideal,
            samples: 10,
            sample_hops: 100_000_000,
            flow_steps: 50_000_000,
            iterations: 24,
            iteration_time: Time::from_us(250),
        }
    }
}

impl ReplaySettings {
    pub(crate) const FEWEST_ITERATIONS: u32 = 6;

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
            (
                (Self::FEWEST_ITERATIONS..=10_000).contains(&self.iterations),
                "iterations",
                "must be from 6 to 10000",
            ),
            (self.checkpoint_interval > Time::ZERO, "checkpoint_interval", "must be above zero"),
            (times.contains(&self.iteration_time), "iteration_time", "must be from 1us to 1s"),
        ];
        rules.into_iter().find(|rule| !rule.0).map_or(Ok(()), |(_, key, rule)| Err((key, rule)))
    }
}
