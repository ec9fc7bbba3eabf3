//! What the switches summed, for whom, and with how much of their memory.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::run_table::{JOBS_SHOWN, slowest};
use crate::{Nanos, Summary, TextTable, human};

/// What became of one job's in-network sums.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct JobAggregation {
    /// Of the bytes of its sums that have ended, the share to which no host had to add anything.
    pub aggregated_share: f64,
    /// How long a rank had data to send and no slot for it, on average.
    pub slot_wait_ns: Nanos,
    /// The trees that it asked for: one for each set of ranks that sum together.
    pub trees: u32,
    /// The smallest pool of slots that any of its trees had.
    pub slots: Option<u32>,
    /// How often a tree was built again because of an outage.
    pub rebuilds: u32,
    /// One for each time that a set of ranks had to sum on its hosts.
    pub fallbacks: Vec<Fallback>,
    /// With `aggregation.check`: the results whose values a rank has checked, and found right.
    pub checked_packets: u64,
}

/// A set of ranks that had no tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Fallback {
    /// From when.
    pub at_ns: Nanos,
    /// When it had a tree, if it ever did.
    pub until_ns: Option<Nanos>,
    /// Why.
    pub reason: String,
}

/// How the slots of one switch were used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SlotUse {
    /// The switch's name.
    pub switch: String,
    /// The slots that it has.
    pub slots: u32,
    /// The most trees that summed in it at once.
    pub max_trees: u32,
    /// The most slots that were reserved at once.
    pub max_reserved: u32,
    /// The most slots that held a sum at once.
    pub max_in_use: u32,
    /// The same on average over the run.
    pub mean_in_use: f64,
    /// The sums that found their slot taken.
    pub collisions: u64,
    /// The slots that held a sum when their tree broke or moved, or the run was stopped.
    pub abandoned: u64,
}

pub(crate) const HEADINGS: [&str; 6] =
    ["job", "aggregated", "trees", "slots", "slot wait", "rebuilt"];

/// Of the jobs that are shown, those that have sums, by name.
pub(crate) fn jobs_with_sums(summary: &Summary) -> Vec<(&str, &JobAggregation)> {
    let shown = slowest(&summary.jobs, JOBS_SHOWN).into_iter();
    shown.filter_map(|job| Some((&*job.name, job.aggregation.as_ref()?.as_ref()?))).collect()
}

pub(crate) fn row(name: &str, job: &JobAggregation) -> [String; 6] {
    let treeless = job.fallbacks.iter().filter(|it| it.until_ns.is_none()).count();
    [
        name.to_owned(),
        format!("{:.1}%", 100.0 * job.aggregated_share),
        format!("{} of {}", (job.trees as usize).saturating_sub(treeless), job.trees),
        job.slots.map_or("-".into(), |slots| slots.to_string()),
        human::time(job.slot_wait_ns.0),
        job.rebuilds.to_string(),
    ]
}

/// A sentence on the first time that it had no tree.
pub(crate) fn fallback(name: &str, job: &JobAggregation) -> Option<String> {
    let first = job.fallbacks.first()?;
    let back = |until: Nanos| format!(" It had a tree from {}.", human::time(until.0));
    let back = first.until_ns.map(back).unwrap_or_default();
    Some(format!("{name} fell back to its hosts: {}.{back}", first.reason))
}

/// A table of the jobs that have sums, if any has.
pub(crate) fn write(f: &mut fmt::Formatter<'_>, summary: &Summary) -> fmt::Result {
    let (mut table, jobs) = (TextTable::new(HEADINGS), jobs_with_sums(summary));
    if jobs.is_empty() {
        return Ok(());
    }
    jobs.iter().for_each(|(name, job)| table.row(row(name, job)));
    write!(f, "\nIn-network aggregation:\n{table}")?;
    for sentence in jobs.iter().filter_map(|(name, job)| fallback(name, job)) {
        writeln!(f, " {sentence}")?;
    }
    let Some(fullest) = summary.aggregation.iter().rev().max_by_key(|it| it.max_in_use) else {
        return Ok(());
    };
    let (name, most, slots) = (&fullest.switch, fullest.max_in_use, fullest.slots);
    let used = format!("{most} of its {slots} slots in use, and {} reserved", fullest.max_reserved);
    writeln!(f, " The fullest switch, {name}, had at most {used}.")
}
