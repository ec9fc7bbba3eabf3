//! Jobs that the switches had too little room or speed for.

use std::collections::BTreeMap;

use packetloom_report::{Cause, JobSummary};
use packetloom_units::{Bytes, Time};

use super::diagnosis::{Diagnosis, FULL, OFTEN, is_slowed};
use super::evidence::View;
use super::sentences::percent;

/// A job of which the switches summed less than this share has paid for the rest.
const NEARLY_ALL: f64 = 0.9;

pub(super) fn shortage(view: &View<'_>) -> Option<Diagnosis> {
    let job = view.summary().aggregation.as_ref()?;
    let waiting = job.slot_wait_ns.0.as_ns_f64() / view.duration().max(1.0);
    let reason = if let Some(fallback) = job.fallbacks.first() {
        format!("having to sum on its hosts: {}", fallback.reason)
    } else if job.aggregated_share < NEARLY_ALL && view.summary().finish_ns.is_some() {
        let share = percent(1.0 - job.aggregated_share);
        format!("a lack of aggregation slots: hosts had to finish {share} of its sums")
    } else if let Some(slow) = slow_unit(view) {
        return Some(slow);
    } else if waiting > OFTEN && !is_crowded(view) {
        let (slots, share) = (job.slots?, percent(waiting));
        format!("its pool of {slots} aggregation slots, for which it waited {share} of the time")
    } else {
        return None;
    };
    let holds_slots = |other: &JobSummary| {
        let is_there = other.start_ns.0
            <= view.summary().finish_ns.map_or(other.start_ns.0, |t| t.0)
            && other.finish_ns.is_none_or(|finish| finish.0 >= view.summary().start_ns.0);
        is_there && other.aggregation.as_ref().is_some_and(|other| other.slots.is_some())
    };
    let jobs = view.evidence.summary.jobs.iter().enumerate();
    let others =
        jobs.filter(|&(index, other)| index != view.job && holds_slots(other) && is_slowed(view));
    let others = others.map(|(index, _)| index).collect();
    Some(Diagnosis { others, ..Diagnosis::new(Cause::AggregationSlots, reason) })
}

/// The unit that the job sends most, if that is about all that it could take in the time.
fn slow_unit(view: &View<'_>) -> Option<Diagnosis> {
    let evidence = view.evidence;
    let rate = evidence.scenario.aggregation.rate.filter(|_| !is_crowded(view))?;
    let units = evidence.summary.aggregation.iter();
    let mut inputs: BTreeMap<_, _> = units.map(|unit| (&unit.switch, Bytes::ZERO)).collect();
    for link in view.links() {
        if let Some(bytes) = inputs.get_mut(&evidence.ends(link)[1]) {
            *bytes += evidence
                .topology
                .link(link)
                .rate
                .bytes_in(Time::from_secs_f64(view.busy(link) / 1e9));
        }
    }
    let (switch, bytes) = inputs.into_iter().max_by_key(|&(_, bytes)| bytes)?;
    let reason = format!("the rate of the aggregation unit in {switch}, {rate}");
    (rate.time_to_send(bytes).as_ns_f64() >= FULL * view.duration())
        .then(|| Diagnosis::new(Cause::AggregationRate, reason))
}

/// A full link lengthens the round trip, and then the wait for slots is only a symptom.
fn is_crowded(view: &View<'_>) -> bool {
    let busiest = super::links::busiest(view);
    busiest.is_some_and(|link| view.busy(link) >= (1.0 - OFTEN) * view.duration())
}
