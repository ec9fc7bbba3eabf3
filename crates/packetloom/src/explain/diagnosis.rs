//! Picks the one cause that accounts for most of a job's time.

use packetloom_fabric::config::FlowControl;
use packetloom_report::{Cause, Limit, human};
use packetloom_topology::LinkId;

use super::evidence::{Evidence, View, highest};
use super::{links, sentences};

/// A job that takes less than this times its time alone has not been slowed by others.
pub(super) const SLOWED: f64 = 1.02;
/// A link that sends for this share of a job's time in the network is what it waits for.
pub(super) const FULL: f64 = 0.7;
const SATURATED: f64 = 0.9;
/// Blocking or computing for less than these shares of the time explains little.
pub(super) const OFTEN: f64 = 0.1;
const MOSTLY: f64 = 0.5;
/// A rank that computes this many times as long as the median rank is a straggler.
const STRAGGLING: f64 = 1.25;

pub(super) struct Diagnosis {
    pub(super) cause: Cause,
    pub(super) link: Option<LinkId>,
    pub(super) began_at: Option<LinkId>,
    pub(super) others: Vec<usize>,
    /// What follows "limited by", with the figures that show it.
    pub(super) reason: String,
}

impl Diagnosis {
    pub(super) fn new(cause: Cause, reason: impl Into<String>) -> Self {
        Self { cause, link: None, began_at: None, others: Vec::new(), reason: reason.into() }
    }

    /// Puts the blame on `link`, and on the other jobs there if they cost this one any time.
    pub(super) fn at(self, link: LinkId, view: &View<'_>) -> Self {
        Self {
            link: Some(link),
            others: if is_slowed(view) { view.others(link) } else { Vec::new() },
            ..self
        }
    }

    pub(super) fn to_limit(&self, evidence: &Evidence<'_>) -> Limit {
        let mut limit = Limit::new(self.cause);
        limit.link = self.link.map(|link| evidence.ends(link));
        limit.began_at = self.began_at.map(|link| evidence.ends(link));
        limit.shared_with =
            self.others.iter().map(|&job| evidence.summary.jobs[job].name.clone()).collect();
        limit
    }
}

/// Tries the causes from the most direct to the least.
pub(super) fn of(view: &View<'_>) -> Diagnosis {
    let computing = compute_times(view);
    let longest = computing.iter().copied().fold(0.0, f64::max);
    let in_network = (view.duration() - longest).max(OFTEN * view.duration());
    let waits_for_compute = !is_slowed(view) && longest > MOSTLY * view.duration();
    if waits_for_compute {
        return compute(view, &computing, longest);
    }
    if let Some(shortage) = super::aggregation::shortage(view) {
        return shortage;
    }
    let Some(busiest) = links::busiest(view) else {
        return match view.duration() > 0.0 && view.summary().completion_ns.is_some() {
            true => {
                Diagnosis::new(Cause::ScaleUp, "its scale-up domain: nothing crossed the fabric")
            }
            false if view.summary().finish_ns.is_none() => Diagnosis::new(
                Cause::Latency,
                "the end of the run, which came before it sent any data",
            ),
            false => Diagnosis::new(Cause::Latency, "nothing in the network: it sent no data"),
        };
    };
    let load = view.busy(busiest) / in_network;
    // A NIC that is fairly busy with the job's own data does not explain the rest of its time.
    let is_own_nic =
        links::is_at_nic(view.evidence.topology, busiest) && view.others(busiest).is_empty();
    if load >= if is_own_nic { SATURATED } else { FULL } {
        return links::full(view, busiest);
    }
    back_pressure(view, in_network)
        .or_else(|| loss(view))
        .or_else(|| bursts(view).filter(|shared| accounts_for_delay(view, shared)))
        .or_else(|| congestion_control(view, busiest))
        .or_else(|| bursts(view))
        .or_else(|| (load >= FULL).then(|| links::full(view, busiest)))
        .unwrap_or_else(|| scale_up_or_latency(view, busiest, longest, in_network))
}

pub(super) fn is_slowed(view: &View<'_>) -> bool {
    let job = view.summary();
    job.slowdown.map_or(view.evidence.summary.jobs.len() > 1, |slowdown| slowdown >= SLOWED)
}

fn compute_times(view: &View<'_>) -> Vec<f64> {
    let workload = &view.evidence.placed[view.job].workload;
    (0..workload.ranks())
        .map(|rank| workload.compute_bound(rank).critical_path.as_ns_f64())
        .collect()
}

fn compute(view: &View<'_>, times: &[f64], longest: f64) -> Diagnosis {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (median, share) =
        (sorted[(sorted.len() - 1) / 2], sentences::percent(longest / view.duration()));
    if longest < STRAGGLING * median {
        return Diagnosis::new(
            Cause::Compute,
            format!("its compute, which takes {share} of the time"),
        );
    }
    let rank = times.iter().position(|&time| time == longest).unwrap_or(0);
    let topology = view.evidence.topology;
    let host = topology.host_name(topology.host_of_gpu(view.evidence.placed[view.job].gpus[rank]));
    let (longest, median) = (sentences::time(longest), sentences::time(median));
    let reason = format!(
        "a straggler: rank {rank} on {host} computes for {longest}, the median rank for {median}"
    );
    Diagnosis::new(Cause::Straggler, reason)
}

fn back_pressure(view: &View<'_>, in_network: f64) -> Option<Diagnosis> {
    let link = highest(view.links(), |link| view.blocked(link))?;
    if view.blocked(link) < OFTEN * in_network {
        return None;
    }
    let (cause, mechanism, state, remedy) = match view.evidence.scenario.switch.config.flow_control
    {
        FlowControl::Credit => {
            (Cause::Credits, "credits", "had none", "the buffer is too small for the round trip")
        }
        _ => (
            Cause::Pauses,
            "PFC pauses",
            "was paused",
            "the thresholds are too low for the round trip",
        ),
    };
    let share = sentences::percent(view.blocked(link) / view.duration());
    let symptom = format!(
        "{mechanism}: {} {state} for {share} of the time",
        sentences::link(view.evidence, link)
    );
    let Some(root) = links::origin_of_blocking(view, link, in_network) else {
        return Some(
            Diagnosis::new(cause, format!("{symptom}, with no full link beyond it, so {remedy}"))
                .at(link, view),
        );
    };
    let fillers = sentences::jobs(view.evidence, &view.main_users(root));
    let reason = format!(
        "{symptom}. That began at {}, filled by {fillers}",
        sentences::link(view.evidence, root)
    );
    Some(Diagnosis {
        link: Some(link),
        began_at: Some(root),
        ..Diagnosis::new(cause, reason).at(root, view)
    })
}

/// Losses are counted for the whole fabric, so a job is blamed on them only if they could be its own.
fn loss(view: &View<'_>) -> Option<Diagnosis> {
    let evidence = view.evidence;
    let resent = evidence.summary.network.retransmitted_packets;
    let faulty = view.links().find(|&link| evidence.record(link).had_loss);
    let overflowing = (!evidence.scenario.switch.config.flow_control.is_lossless())
        .then(|| links::with_queue(view))
        .flatten();
    let link = faulty.or(overflowing).filter(|_| resent > 0)?;
    let reason = format!(
        "loss at {}: the run resent {}",
        sentences::link(evidence, link),
        human::counted(resent, "packet")
    );
    Some(Diagnosis::new(Cause::Loss, reason).at(link, view))
}

fn congestion_control(view: &View<'_>, busiest: LinkId) -> Option<Diagnosis> {
    let name = view.evidence.scenario.nic.congestion_control.name;
    let link = links::with_queue(view)
        .filter(|_| view.evidence.summary.network.throttled_connections > 0)?;
    let (queue, load) = (
        sentences::link(view.evidence, link),
        sentences::percent(view.busy(busiest) / view.duration()),
    );
    let blamed = Diagnosis::new(Cause::CongestionControl, "").at(link, view);
    let company = sentences::company(view.evidence, &blamed.others);
    let reason = format!(
        "congestion control: {name} slowed its senders for the queue at {queue}{company}, and its busiest link sent for only {load} of the time"
    );
    Some(Diagnosis { reason, ..blamed })
}

/// No link is full on average. If others still cost the job time, their bursts met its own.
fn bursts(view: &View<'_>) -> Option<Diagnosis> {
    let shared = view.links().filter(|&link| is_slowed(view) && !view.others(link).is_empty());
    highest(shared, |link| view.busy(link)).map(|link| links::full(view, link))
}

/// Whether the time that other jobs took on the `shared` link is most of what this one lost.
fn accounts_for_delay(view: &View<'_>, shared: &Diagnosis) -> bool {
    let lost = view.summary().solo_ns.map(|solo| view.duration() - solo.0.as_ns_f64());
    let taken = shared.link.map(|link| view.busy(link) - view.own_time(link));
    taken.zip(lost).is_some_and(|(taken, lost)| taken >= FULL * lost)
}

/// A bound that neither compute nor a link accounts for is that of a scale-up port.
fn scale_up_or_latency(
    view: &View<'_>,
    busiest: LinkId,
    computing: f64,
    in_network: f64,
) -> Diagnosis {
    let load = sentences::percent(view.busy(busiest) / view.duration());
    let (cause, what) = match view.summary().bound_ns.0.as_ns_f64() - computing >= FULL * in_network
    {
        true => (Cause::ScaleUp, "the rate of its scale-up domain"),
        false => (Cause::Latency, "latency, or the times at which it sends"),
    };
    Diagnosis::new(cause, format!("{what}: its busiest link sent for only {load} of the time"))
}
