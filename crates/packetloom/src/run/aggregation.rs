//! What aggregation found, as the summary and as `slots.csv`.

use std::io::{self, Write};

use packetloom_aggregation::{JobUsage, SwitchUsage, Usage};
use packetloom_fabric::Outcome;
use packetloom_report::Cell::{Number, Text};
use packetloom_report::{CsvFile, Fallback, JobAggregation, Nanos, SlotUse, Summary};
use packetloom_topology::Topology;

use super::Results;
use crate::Plan;

pub(super) fn add_to(summary: &mut Summary, outcome: &Outcome, topology: &Topology) {
    let usage = Usage::of(outcome);
    for (&index, job) in &usage.jobs {
        summary.jobs[index as usize].aggregation = Some(Some(of_job(job)));
    }
    let of_switch = |switch| of_switch(switch, outcome, topology);
    summary.aggregation = usage.switches.iter().map(of_switch).collect();
}

pub(crate) fn of_job(usage: &JobUsage) -> JobAggregation {
    let mut job = JobAggregation::default();
    job.aggregated_share = usage.share_in_switches();
    job.slot_wait_ns = Nanos(usage.slot_wait());
    (job.trees, job.slots, job.rebuilds) = (usage.groups, usage.pool, usage.rebuilds);
    job.checked_packets = usage.checked_packets;
    for found in &usage.fallbacks {
        let mut fallback = Fallback::default();
        (fallback.at_ns, fallback.reason) = (Nanos(found.at), found.reason.clone());
        fallback.until_ns = found.until.map(Nanos);
        job.fallbacks.push(fallback);
    }
    job
}

fn of_switch(usage: &SwitchUsage, outcome: &Outcome, topology: &Topology) -> SlotUse {
    let mut row = SlotUse::default();
    (row.switch, row.slots) = (topology.name(usage.switch.into()), usage.slots);
    (row.max_trees, row.max_reserved) = (usage.most_trees, usage.most_reserved);
    row.max_in_use = usage.most_in_use;
    row.mean_in_use = (usage.mean_in_use(outcome.end) * 1e3).round() / 1e3;
    (row.collisions, row.abandoned) = (usage.collisions, usage.abandoned);
    row
}

pub(super) fn has_slots(plan: &Plan<'_>) -> bool {
    plan.scenario.fidelity().is_exact() && plan.jobs.iter().any(|placed| placed.workload.has_sums())
}

pub(super) fn slots(_: &Plan<'_>, results: &Results, output: &mut dyn Write) -> io::Result<()> {
    let columns = "switch slots max_trees max_reserved max_in_use mean_in_use collisions abandoned";
    let mut file = CsvFile::new(output, &Vec::from_iter(columns.split(' ')))?;
    for row in &results.summary.aggregation {
        file.row(&[
            Text(&row.switch),
            Number(&row.slots),
            Number(&row.max_trees),
            Number(&row.max_reserved),
            Number(&row.max_in_use),
            Number(&row.mean_in_use),
            Number(&row.collisions),
            Number(&row.abandoned),
        ])?;
    }
    file.finish()
}
