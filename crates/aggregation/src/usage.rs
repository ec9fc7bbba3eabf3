//! What aggregation did in a run.

use std::collections::BTreeMap;

use packetloom_fabric::{Header, Outcome};
use packetloom_topology::SwitchId;
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

/// What aggregation did in a run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// Of the jobs that have sums and have started, by index.
    pub jobs: BTreeMap<u32, JobUsage>,
    /// Of the switches in which some tree summed, in order.
    pub switches: Vec<SwitchUsage>,
}

/// What became of one job's sums.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobUsage {
    job: u32,
    /// The sets of its ranks that sum together. Each asks for a tree.
    pub groups: u32,
    /// The smallest pool that any of its trees had.
    pub pool: Option<u32>,
    /// How often a tree was allocated again because of an outage.
    pub rebuilds: u32,
    /// One for each time that a group had to sum on its hosts.
    pub fallbacks: Vec<FallbackPeriod>,
    /// The bytes of the sums that have ended, over all ranks.
    pub bytes: u64,
    /// Those of them that no host had to add anything to.
    pub bytes_in_switches: u64,
    /// The results whose values a rank has checked, and found right.
    pub checked_packets: u64,
    pub(crate) members: u64,
    /// In picoseconds, over all members.
    pub(crate) waited: u128,
}

/// A time during which a group sums on its hosts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FallbackPeriod {
    /// From when.
    pub at: Time,
    /// When it had a tree, if it ever did.
    pub until: Option<Time>,
    /// Why, as a clause.
    pub reason: String,
}

/// How one switch's slots were used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SwitchUsage {
    /// Which.
    pub switch: SwitchId,
    /// The slots that it has.
    pub slots: u32,
    /// The most trees that summed in it at once.
    pub most_trees: u32,
    /// The most slots that were reserved at once.
    pub most_reserved: u32,
    /// The most slots that held a sum at once.
    pub most_in_use: u32,
    /// The sums that found their slot taken.
    pub collisions: u64,
    /// The slots that held a sum when their tree was taken down or the run ended. Only a broken
    /// tree or an unfinished job leaves any.
    pub abandoned: u64,
    /// In slots times picoseconds.
    pub(crate) occupancy: u128,
}

impl Header for JobUsage {
    const NAME: &'static str = "aggregation job findings";
}

impl Header for SwitchUsage {
    const NAME: &'static str = "aggregation switch findings";
}

impl Usage {
    /// Gathers what the parts recorded.
    pub fn of(outcome: &Outcome) -> Self {
        let mut jobs = BTreeMap::new();
        for part in outcome.counters.records::<JobUsage>() {
            jobs.entry(part.job).or_insert_with(|| JobUsage::new(part.job)).merge(part);
        }
        let mut switches: Vec<SwitchUsage> = outcome.counters.records().collect();
        switches.sort_by_key(|usage| usage.switch);
        Self { jobs, switches }
    }
}

impl JobUsage {
    pub(crate) fn new(job: u32) -> Self {
        Self { job, ..Self::default() }
    }

    /// The share of its bytes that the switches summed by themselves.
    pub fn share_in_switches(&self) -> f64 {
        self.bytes_in_switches as f64 / self.bytes.max(1) as f64
    }

    /// How long a rank had data to send and no slot for it: the mean over ranks and groups.
    pub fn slot_wait(&self) -> Time {
        Time::from_ps((self.waited / u128::from(self.members.max(1))) as u64)
    }

    fn merge(&mut self, mut other: Self) {
        self.groups += other.groups;
        self.pool = self.pool.or(other.pool);
        self.rebuilds += other.rebuilds;
        self.fallbacks.append(&mut other.fallbacks);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.bytes_in_switches = self.bytes_in_switches.saturating_add(other.bytes_in_switches);
        self.checked_packets += other.checked_packets;
        self.members += other.members;
        self.waited += other.waited;
    }
}

impl SwitchUsage {
    pub(crate) fn new(switch: SwitchId, slots: u32) -> Self {
        Self { switch, slots, ..Self::default() }
    }

    /// The mean number of slots that held a sum, in a run of this length.
    pub fn mean_in_use(&self, run: Time) -> f64 {
        self.occupancy as f64 / run.as_ps().max(1) as f64
    }
}
