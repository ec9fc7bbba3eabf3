//! What the links around a job say: which is its bottleneck, why, and where blocking began.

use std::collections::BTreeMap;

use packetloom_fabric::config::FlowControl;
use packetloom_flow::sum_demands;
use packetloom_report::Cause;
use packetloom_topology::{Device, LinkId, Topology};
use packetloom_units::Rate;
use rustc_hash::FxHashMap;

use super::diagnosis::Diagnosis;
use super::evidence::{Evidence, JobView, highest};
use super::sentences;

/// Loads and rates that differ by less than this factor are the same.
const MARGIN: f64 = 1.1;
/// Back-pressure began at a link that was blocked for less than this share of what it caused.
const HARDLY_BLOCKED: f64 = 0.25;

/// The job's link that sent for longest. Of links that are about equal, one at a NIC is chosen,
/// as no change to the fabric would help, unless other jobs are known to have cost it time.
pub(super) fn busiest(view: &JobView<'_>) -> Option<LinkId> {
    let margin = if view.is_slowed() { 1.0 } else { MARGIN };
    let weight = |link| if is_at_nic(view.evidence.topology, link) { margin } else { 1.0 };
    highest(view.links(), |link| view.busy(link) * weight(link))
}

pub(super) fn longest_queue(view: &JobView<'_>) -> Option<LinkId> {
    highest(view.links(), |link| queue(view, link)).filter(|&link| queue(view, link) > 0.0)
}

/// Of `links`, the one with most of the job's data, or else with most of it at its two ends.
pub(super) fn nearest(view: &JobView<'_>, links: &[LinkId]) -> Option<LinkId> {
    let (topology, mut at_ends) = (view.evidence.topology, FxHashMap::<_, u64>::default());
    let ends = |link| [(topology.link_source(link).0, true), (topology.link(link).peer, false)];
    for link in view.links().filter(|_| !links.is_empty()) {
        for end in ends(link) {
            *at_ends.entry(end).or_default() += view.payload(link);
        }
    }
    let around = |link| ends(link).iter().filter_map(|end| at_ends.get(end)).sum::<u64>();
    links.iter().rev().copied().max_by_key(|&link| (view.payload(link), around(link)))
}

/// Why `link`, which is the job's bottleneck, has so much to do.
pub(super) fn full(view: &JobView<'_>, link: LinkId) -> Diagnosis {
    let evidence = view.evidence;
    if evidence.is_slow(link)
        && evidence.least_rate(link).scaled(MARGIN) < evidence.usual_rate(link)
    {
        return slow(view, link);
    }
    let (name, load) = (sentences::link(evidence, link), load(view, link));
    Diagnosis::new(Cause::Link, format!("the rate of {name}, which sent for {load} of the time"))
        .at(link, view)
}

pub(super) fn slow(view: &JobView<'_>, link: LinkId) -> Diagnosis {
    let evidence = view.evidence;
    let (rate, usual) = (evidence.least_rate(link), evidence.usual_rate(link));
    let (name, company) = (sentences::link(evidence, link), company(view, link));
    let reason =
        format!("a slow link: {name} runs at {rate} where its like run at {usual}{company}");
    Diagnosis::new(Cause::SlowLink, reason).at(link, view)
}

pub(super) fn shared(view: &JobView<'_>, link: LinkId) -> Diagnosis {
    let (name, company) = (sentences::link(view.evidence, link), company(view, link));
    let reason = format!("the link {name}{company}: it sent for {} of the time", load(view, link));
    Diagnosis::new(Cause::SharedLink, reason).at(link, view)
}

/// The busiest link on which connections met that a hash could have kept apart.
pub(super) fn collision(view: &JobView<'_>) -> Option<Diagnosis> {
    let evidence = view.evidence;
    if evidence.scenario.balance.model.reorders() {
        return None;
    }
    let (largest, topology) = (largest_connection(view) as f64, evidence.topology);
    let nics = view.links().filter(|&link| is_at_nic(topology, link));
    let line_rate = nics.map(|link| topology.link(link).rate).max()?;
    // One connection cannot collide, however much it sends, and queues only where it slows down.
    let carries_several = |link| {
        !view.others(link).is_empty()
            || view.payload(link) as f64 > MARGIN * largest
            || (evidence.has_queue(link) && evidence.record(link).lowest_rate >= line_rate)
    };
    // The queue of a link that is often blocked is due to what lies beyond it.
    let is_held_up = |link| view.blocked(link) > view.busy(link) / 2.0;
    let crowded = view.links().filter(|&link| {
        !evidence.is_slow(link)
            && !is_held_up(link)
            && carries_several(link)
            && equals(evidence, link).nth(1).is_some()
    });
    let link = highest(crowded, |link| view.busy(link))?;
    let times = Vec::from_iter(equals(evidence, link).map(|equal| view.busy(equal)));
    let mean = times.iter().sum::<f64>() / times.len() as f64;
    let reason = format!(
        "a hash collision on {}{}: it sent for {} of the time, and an even split would need {}",
        sentences::link(evidence, link),
        company(view, link),
        load(view, link),
        sentences::percent(mean / view.duration())
    );
    Some(Diagnosis::new(Cause::HashCollision, reason).at(link, view))
}

fn largest_connection(view: &JobView<'_>) -> u64 {
    let workload = view.workload();
    let sums = |rank| sum_demands(workload, rank, |message| (message.dst, message.connection));
    (0..workload.ranks()).flat_map(sums).map(|sum| sum.bytes.get()).max().unwrap_or(0)
}

/// The working links that ECMP might have used in place of `link`, and `link` itself.
fn equals(evidence: &Evidence<'_>, link: LinkId) -> impl Iterator<Item = LinkId> {
    let topology = evidence.topology;
    let (from, to) = (topology.link_source(link).0, topology.link(link).peer);
    let is_downward = topology.tier(to) < topology.tier(from);
    let (lower, upper) = if is_downward { (to, from) } else { (from, to) };
    let ports = topology.ports(lower);
    let ports = ports.filter(move |port| topology.tier(port.peer) == topology.tier(upper));
    let links = ports.map(move |it| if is_downward { topology.reverse(it.link) } else { it.link });
    links.filter(|&link| evidence.record(link).lowest_rate > Rate::ZERO)
}

/// The job's link that was blocked for longest, with that time as the gain.
pub(super) fn back_pressure(view: &JobView<'_>) -> Option<Diagnosis> {
    let evidence = view.evidence;
    let link = highest(view.links(), |link| view.blocked(link))?;
    let blocked = Some(view.blocked(link)).filter(|&time| time > 0.0)?;
    let (cause, mechanism, state, limit) = match evidence.scenario.switch.flow_control {
        FlowControl::Credit => (Cause::Credits, "credits", "had none", "buffer is too small"),
        _ => (Cause::Pauses, "PFC pauses", "was paused", "thresholds are too low"),
    };
    let (name, share) =
        (sentences::link(evidence, link), sentences::percent(blocked / view.duration()));
    let how_long =
        if evidence.is_exact() { format!(" for {share} of the time") } else { String::new() };
    let symptom = format!("{mechanism}: {name} {state}{how_long}");
    let Some(origin) = origin_of_blocking(view, link) else {
        let reason =
            format!("{symptom}, with no full link beyond it, so the {limit} for the round trip");
        return Some(Diagnosis::new(cause, reason).at(link, view).gaining(blocked));
    };
    let (name, fillers) =
        (sentences::link(evidence, origin), sentences::jobs(evidence, &view.main_users(origin)));
    let reason = format!("{symptom}. That began at {name}, filled by {fillers}");
    let found = Diagnosis::new(cause, reason).at(origin, view).gaining(blocked);
    Some(Diagnosis { link: Some(link), began_at: Some(origin), ..found })
}

/// Follows the longest queue downstream from a blocked link, to one that is not blocked itself and
/// has more to do.
fn origin_of_blocking(view: &JobView<'_>, first: LinkId) -> Option<LinkId> {
    let (topology, mut link) = (view.evidence.topology, first);
    for _ in 0..2 * topology.max_hops() {
        let senders = view.main_users(link);
        let switch @ Device::Switch(_) = topology.link(link).peer else { return None };
        let onward = topology.ports(switch).map(|port| port.link);
        let onward =
            onward.filter(|&next| view.main_users(next).iter().any(|job| senders.contains(job)));
        link = highest(onward, |next| queue(view, next))?;
        if view.blocked(link) < HARDLY_BLOCKED * view.blocked(first) {
            let has_others = !view.others(link).is_empty();
            return (has_others || view.busy(link) > MARGIN * view.busy(first)).then_some(link);
        }
    }
    None
}

fn queue(view: &JobView<'_>, link: LinkId) -> f64 {
    view.evidence.record(link).longest_queue.get() as f64
}

fn load(view: &JobView<'_>, link: LinkId) -> String {
    sentences::percent(view.busy(link) / view.duration())
}

fn company(view: &JobView<'_>, link: LinkId) -> String {
    sentences::company(view.evidence, &view.rivals(link))
}

fn is_at_nic(topology: &Topology, link: LinkId) -> bool {
    matches!(topology.link_source(link).0, Device::Nic(_))
        || matches!(topology.link(link).peer, Device::Nic(_))
}

/// The median rate of the links between each two tiers.
pub(super) struct UsualRates(BTreeMap<[u32; 2], Rate>);

impl UsualRates {
    pub(super) fn of(topology: &Topology) -> Self {
        let mut rates: BTreeMap<[u32; 2], Vec<Rate>> = BTreeMap::new();
        for device in topology.devices() {
            for port in topology.ports(device) {
                let tiers = [device, port.peer].map(|end| topology.tier(end));
                rates.entry(tiers).or_default().push(port.rate);
            }
        }
        let median = |(tiers, mut rates): (_, Vec<Rate>)| {
            let middle = rates.len() / 2;
            (tiers, *rates.select_nth_unstable(middle).1)
        };
        Self(rates.into_iter().map(median).collect())
    }

    pub(super) fn of_link(&self, topology: &Topology, link: LinkId) -> Rate {
        let ends = [topology.link_source(link).0, topology.link(link).peer];
        self.0[&ends.map(|end| topology.tier(end))]
    }
}
