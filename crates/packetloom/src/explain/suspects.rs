//! The causes that the evidence admits for a job, each with the remedy that measures it.

use packetloom_report::{Cause, JobSummary, human};
use packetloom_units::{Rate, Time};

use super::diagnosis::Diagnosis;
use super::estimates::Estimates;
use super::evidence::{JobView, highest};
use super::remedy::Remedy;
use super::{links, sentences, slow_compute};

/// Other jobs act through back-pressure if it blocked the job for this share of what they cost it.
const BLOCKED_SHARE: f64 = 0.25;
/// They are only a trigger if their time on the link is less than this share of it.
const TRIGGER_SHARE: f64 = 0.1;

/// An earlier kind of cause can have a later one as its symptom.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CauseLevel {
    /// Something is broken.
    Defect,
    /// Something is too small, or badly shared out.
    Shortage,
    OtherJobs,
    /// The fabric's response to a queue.
    Reaction,
    /// Other jobs that take little of any link, and only set off a reaction.
    Trigger,
}

pub(super) struct Suspect {
    pub(super) depth: CauseLevel,
    pub(super) remedies: Vec<Remedy>,
    /// What those bring with them, and whose gain is not this suspect's.
    pub(super) side_effect: Option<Remedy>,
    /// What the remedies could gain at best, in nanoseconds.
    pub(super) most_gain: f64,
    pub(super) diagnosis: Diagnosis,
}

/// By depth.
pub(super) fn admitted(view: &JobView<'_>, estimates: &Estimates<'_>) -> Vec<Suspect> {
    use CauseLevel::{Defect, Reaction, Shortage};

    let (all, above_bound, idle) =
        (estimates.in_network(), estimates.above_bound(), estimates.idle());
    let (evidence, deep) = (view.evidence, Remedy::DeepBuffers(view.evidence.deep_buffer));
    let resends = resends(view);
    let blocking = links::back_pressure(view).filter(|_| resends.is_none());
    // Senders at line rate must not overflow queues that their control kept short.
    let needs_room = !evidence.is_lossless() && !evidence.has_overflowed();
    let uncontrolled = [Remedy::NoCongestionControl].into_iter().chain(needs_room.then_some(deep));
    let all_suspects = [
        (Defect, outage(view), vec![Remedy::NoOutages], all),
        (Defect, slow_link(view), vec![Remedy::UsualRates], all),
        (Defect, lossy_link(view), vec![Remedy::NoLossyLinks], above_bound),
        (
            Defect,
            slow_compute::slow_gpu(view),
            vec![Remedy::NoSlowGpus],
            estimates.beyond_compute(),
        ),
        (Defect, slow_compute::jitter(view), vec![Remedy::NoJitter], estimates.beyond_compute()),
        (Shortage, window(view), vec![Remedy::NoWindow], idle),
        (Shortage, slow_scale_up(view), vec![Remedy::FastScaleUp], all),
        (Shortage, aggregation_rate(view), vec![Remedy::NoAggregationRate], idle),
        (Shortage, aggregation_slots(view), vec![Remedy::AmpleSlots], above_bound),
        (Shortage, links::collision(view), vec![Remedy::Spray], above_bound),
        (Reaction, resends, vec![deep, Remedy::PatientSenders], above_bound),
        (Reaction, blocking, vec![deep], idle),
        (Reaction, congestion_control(view), uncontrolled.collect(), idle),
    ];
    let suspect = |(depth, diagnosis, remedies, most_gain): (_, Option<_>, Vec<_>, _)| {
        // Sprayed packets need selective recovery, which also makes any loss cheaper.
        let sprays = remedies.contains(&Remedy::Spray);
        let side_effect = (sprays && has_resent(view)).then_some(Remedy::PatientSenders);
        Some(Suspect { depth, remedies, side_effect, most_gain, diagnosis: diagnosis? })
    };
    all_suspects.into_iter().filter_map(suspect).collect()
}

/// What the other jobs cost this one, which its run alone has measured, and where.
pub(super) fn other_jobs(view: &JobView<'_>) -> Option<(CauseLevel, Diagnosis)> {
    let gain = view.gain_alone();
    let is_victim = |found: &Diagnosis| {
        found.gain >= BLOCKED_SHARE * gain
            && !found.others.is_empty()
            && found.began_at.is_some_and(|origin| view.payload(origin) == 0)
    };
    if let Some(found) = links::back_pressure(view).filter(is_victim) {
        return Some((CauseLevel::OtherJobs, found.gaining(gain)));
    }
    let shared = view.links().filter(|&link| !view.rivals(link).is_empty());
    let link = highest(shared, |link| view.busy(link))?;
    let is_trigger = view.busy(link) - view.own_time(link) < TRIGGER_SHARE * gain;
    let depth = if is_trigger { CauseLevel::Trigger } else { CauseLevel::OtherJobs };
    Some((depth, links::shared(view, link).gaining(gain)))
}

/// A link that was routed around carries nothing, so the one beside most of the job's data is named.
fn outage(view: &JobView<'_>) -> Option<Diagnosis> {
    let evidence = view.evidence;
    let link = links::nearest(view, &evidence.down)?;
    let mut reason = format!("a fault: {} was down", sentences::link(evidence, link));
    if let Some(timeouts @ 1..) = view.summary().timeouts {
        reason += &format!(", and it met {}", human::counted(timeouts, "timeout"));
    }
    Some(Diagnosis::new(Cause::Fault, reason).at(link, view))
}

fn slow_link(view: &JobView<'_>) -> Option<Diagnosis> {
    let slow = view.links().filter(|&link| view.evidence.is_slow(link));
    highest(slow, |link| view.busy(link)).map(|link| links::slow(view, link))
}

/// Its ACKs may cross a lossy link that its data does not.
fn lossy_link(view: &JobView<'_>) -> Option<Diagnosis> {
    let link = links::nearest(view, &view.evidence.lossy)?;
    (view.payload(link) > 0 || has_resent(view)).then(|| {
        let reason = format!("loss on {}{}", sentences::link(view.evidence, link), resent(view));
        Diagnosis::new(Cause::Loss, reason).at(link, view)
    })
}

/// Those that no broken link accounts for.
fn resends(view: &JobView<'_>) -> Option<Diagnosis> {
    let evidence = view.evidence;
    let has_broken_links = !evidence.down.is_empty() || !evidence.lossy.is_empty();
    if !has_resent(view) || (evidence.is_lossless() && has_broken_links) {
        return None;
    }
    let Some(link) = links::longest_queue(view).filter(|_| evidence.has_overflowed()) else {
        let reason = format!("packets that came late or out of order{}", resent(view));
        return Some(Diagnosis::new(Cause::Loss, reason));
    };
    let reason =
        format!("loss at the queue of {}{}", sentences::link(evidence, link), resent(view));
    Some(Diagnosis::new(Cause::Loss, reason).at(link, view))
}

/// Sums are not sent on queue pairs, whose resends are what is counted.
fn has_resent(view: &JobView<'_>) -> bool {
    let job = view.outcome();
    job.retransmitted_packets + job.timeouts > 0
        || (view.sums().is_some() && view.evidence.has_overflowed())
}

fn resent(view: &JobView<'_>) -> String {
    let job = view.summary();
    let (retransmitted_packets, timeouts) =
        job.retransmitted_packets.zip(job.timeouts).unwrap_or_default();
    let packets = human::counted(retransmitted_packets, "packet");
    match (retransmitted_packets, timeouts) {
        (0, 0) => String::new(),
        (_, 0) => format!(": it resent {packets}"),
        _ => format!(": it resent {packets} and met {}", human::counted(timeouts, "timeout")),
    }
}

fn window(view: &JobView<'_>) -> Option<Diagnosis> {
    let (window, busiest) = (view.evidence.scenario.nic.window?, links::busiest(view)?);
    let load = sentences::percent(view.busy(busiest) / view.duration());
    let reason = format!(
        "its window: with nic.window at {window}, its busiest link sent for only {load} of the time"
    );
    Some(Diagnosis::new(Cause::Window, reason))
}

fn slow_scale_up(view: &JobView<'_>) -> Option<Diagnosis> {
    let topology = view.evidence.topology;
    let ports = topology.ports(topology.nic_of(*view.gpus().first()?).into());
    let (rate, nic) = (topology.scale_up().rate, ports.map(|port| port.rate).sum::<Rate>());
    let reason = format!("the rate of its scale-up domain, {rate}, where a NIC has {nic}");
    (rate < nic).then(|| Diagnosis::new(Cause::ScaleUp, reason))
}

fn congestion_control(view: &JobView<'_>) -> Option<Diagnosis> {
    let (evidence, busiest) = (view.evidence, links::busiest(view)?);
    let control = &evidence.scenario.congestion_control;
    let throttled = view.outcome().throttled_connections;
    // Most controls start with a window or a rate, which may be too small without ever falling.
    if !control.model.limits_rate() || (throttled == 0 && control.model.feedback().waits_for_cnp) {
        return None;
    }
    let mut found = Diagnosis::new(Cause::CongestionControl, "");
    let mut action = "held back its senders".to_owned();
    if let Some(link) = links::longest_queue(view).filter(|_| throttled > 0) {
        found = found.at(link, view);
        let counted = view.summary().throttled_connections.map(|n| human::counted(n, "connection"));
        action = format!(
            "slowed {} for the queue at {}{}",
            counted.as_deref().unwrap_or("its senders"),
            sentences::link(evidence, link),
            sentences::company(evidence, &found.others)
        );
    }
    let (name, load) = (control.name, sentences::percent(view.busy(busiest) / view.duration()));
    found.reason = format!(
        "congestion control: {name} {action}, and its busiest link sent for only {load} of the time"
    );
    Some(found)
}

fn aggregation_rate(view: &JobView<'_>) -> Option<Diagnosis> {
    let rate = view.sums().and(view.evidence.scenario.aggregation.rate)?;
    let reason = format!("the rate of the switches' aggregation units, {rate}");
    Some(Diagnosis::new(Cause::AggregationRate, reason))
}

fn aggregation_slots(view: &JobView<'_>) -> Option<Diagnosis> {
    let (job, sums) = (view.summary(), view.sums()?);
    let reason = if let Some(fallback) = sums.fallbacks.first() {
        format!("having to sum on its hosts: {}", fallback.reason)
    } else if !view.evidence.is_exact() {
        let has_lacked = sums.aggregated_share < 1.0 || sums.slot_wait_ns.0 > Time::ZERO;
        has_lacked.then(|| "a lack of aggregation slots".to_owned())?
    } else if sums.aggregated_share < 1.0 && job.finish_ns.is_some() {
        let share = sentences::percent(1.0 - sums.aggregated_share);
        format!("a lack of aggregation slots: hosts had to finish {share} of its sums")
    } else {
        let waiting = Some(sums.slot_wait_ns.0.as_ns_f64()).filter(|&time| time > 0.0)?;
        let (slots, share) = (sums.slots?, sentences::percent(waiting / view.duration()));
        format!("its pool of {slots} aggregation slots, for which it waited {share} of the time")
    };
    let holds_slots = |index, other: &JobSummary| {
        job.finish_ns.is_none_or(|finish| other.start_ns <= finish)
            && other.finish_ns.is_none_or(|finish| finish >= job.start_ns)
            && view.evidence.sums.get(&index).is_some_and(|sums| sums.slots.is_some())
    };
    let jobs = view.evidence.summary.jobs.iter().enumerate();
    let others = jobs.filter(|&(index, other)| {
        index != view.job && view.is_slowed() && holds_slots(index, other)
    });
    let others = others.map(|(index, _)| index).collect();
    Some(Diagnosis { others, ..Diagnosis::new(Cause::AggregationSlots, reason) })
}
