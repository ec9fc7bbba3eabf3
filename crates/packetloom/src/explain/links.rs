//! What the links around a job say: which is its bottleneck, why, and where blocking began.

use std::collections::BTreeMap;

use packetloom_report::Cause;
use packetloom_topology::{Device, LinkId, Topology};
use packetloom_units::Rate;

use super::diagnosis::{Diagnosis, FULL, OFTEN, is_slowed};
use super::evidence::{Evidence, View, highest};
use super::sentences;

/// Loads that differ by less than this factor are the same.
const MARGIN: f64 = 1.1;

/// The job's link that sent for longest. Of links that are about equal, one at a NIC is chosen,
/// as no change to the fabric would help, unless other jobs are known to have cost it time.
pub(super) fn busiest(view: &View<'_>) -> Option<LinkId> {
    let margin = if is_slowed(view) { 1.0 } else { MARGIN };
    let weight = |link| if is_at_nic(view.evidence.topology, link) { margin } else { 1.0 };
    highest(view.links(), |link| view.busy(link) * weight(link))
}

/// The job's link with the longest queue, if one had more than a few packets.
pub(super) fn with_queue(view: &View<'_>) -> Option<LinkId> {
    let few_packets = 4.0 * view.evidence.scenario.nic.config.mtu.get() as f64;
    highest(view.links(), |link| queue(view, link)).filter(|&link| queue(view, link) > few_packets)
}

/// Why `link`, which is the job's bottleneck, has so much to do.
pub(super) fn full(view: &View<'_>, link: LinkId) -> Diagnosis {
    let evidence = view.evidence;
    let (name, load) =
        (sentences::link(evidence, link), sentences::percent(view.busy(link) / view.duration()));
    let blamed = Diagnosis::new(Cause::Link, "").at(link, view);
    let company = sentences::company(evidence, &blamed.others);
    let (rate, usual) = (evidence.record(link).lowest_rate, usual_rate(evidence, link));
    let (cause, reason) = if rate > Rate::ZERO && rate.scaled(MARGIN) < usual {
        (
            Cause::SlowLink,
            format!("a slow link: {name} runs at {rate} where its like run at {usual}{company}"),
        )
    } else if let Some(mean) = collision(view, link) {
        let mean = sentences::percent(mean / view.duration());
        (
            Cause::HashCollision,
            format!(
                "a hash collision on {name}{company}: it sent for {load} of the time, and an even split would need {mean}"
            ),
        )
    } else if blamed.others.is_empty() {
        (Cause::Link, format!("the rate of {name}, which sent for {load} of the time"))
    } else {
        (Cause::SharedLink, format!("the link {name}{company}: it sent for {load} of the time"))
    };
    Diagnosis { cause, reason, ..blamed }
}

/// If hashing costs the job more on `link` than the total load does: the time of an even split.
fn collision(view: &View<'_>, link: LinkId) -> Option<f64> {
    let evidence = view.evidence;
    let equals = equal_links(evidence, link);
    if evidence.scenario.routing.balance.model.reorders() || equals.len() < 2 {
        return None;
    }
    let even = equals.iter().map(|&equal| view.busy(equal)).sum::<f64>() / equals.len() as f64;
    let at_nics = view.links().filter(|&link| is_at_nic(evidence.topology, link));
    let floor = at_nics.map(|link| view.own_time(link)).fold(0.0, f64::max);
    let is_unlucky =
        view.busy(link) - even.max(floor) > (even - floor).max(OFTEN * view.busy(link));
    (is_unlucky && carries_several_connections(view, link)).then_some(even)
}

/// One connection cannot collide, however much it sends.
fn carries_several_connections(view: &View<'_>, link: LinkId) -> bool {
    if !view.others(link).is_empty() {
        return true;
    }
    let (workload, mut largest) = (&view.evidence.placed[view.job].workload, 0);
    for rank in 0..workload.ranks() {
        let mut connections: BTreeMap<_, u64> = BTreeMap::new();
        workload.demands(rank, &mut |message| {
            let bytes = connections.entry((message.dst, message.connection)).or_default();
            *bytes = bytes.saturating_add(message.bytes.get());
        });
        largest = connections.into_values().fold(largest, u64::max);
    }
    view.evidence.record(link).payload.get() as f64 > MARGIN * largest as f64
}

/// The working links that ECMP could have used in place of `link`, and `link` itself.
fn equal_links(evidence: &Evidence<'_>, link: LinkId) -> Vec<LinkId> {
    let topology = evidence.topology;
    let (from, to) = (topology.link_source(link).0, topology.link(link).peer);
    let is_downward = topology.tier(to) < topology.tier(from);
    let (lower, upper) = if is_downward { (to, from) } else { (from, to) };
    let is_equal = |peer: Device| {
        peer == upper
            || (topology.tier(upper) > topology.tier(lower)
                && topology.tier(peer) == topology.tier(upper))
    };
    let links = topology.ports(lower).filter(|port| is_equal(port.peer)).map(|port| port.link);
    let links = links.map(|link| if is_downward { topology.reverse(link) } else { link });
    links.filter(|&link| evidence.record(link).lowest_rate > Rate::ZERO).collect()
}

/// Follows the longest queue downstream from a blocked `link` to a full link that is not blocked.
pub(super) fn origin_of_blocking(
    view: &View<'_>,
    mut link: LinkId,
    in_network: f64,
) -> Option<LinkId> {
    let topology = view.evidence.topology;
    for _ in 0..2 * topology.max_hops() {
        let senders = view.main_users(link);
        let switch @ Device::Switch(_) = topology.link(link).peer else { return None };
        let onward = topology.ports(switch).map(|port| port.link);
        let onward =
            onward.filter(|&next| view.main_users(next).iter().any(|job| senders.contains(job)));
        link = highest(onward, |next| queue(view, next))?;
        if view.busy(link) >= FULL * in_network && view.blocked(link) < OFTEN * in_network {
            return Some(link);
        }
    }
    None
}

fn queue(view: &View<'_>, link: LinkId) -> f64 {
    view.evidence.record(link).longest_queue.get() as f64
}

pub(super) fn is_at_nic(topology: &Topology, link: LinkId) -> bool {
    matches!(topology.link_source(link).0, Device::Nic(_))
        || matches!(topology.link(link).peer, Device::Nic(_))
}

/// The median rate of the links between the same tiers as `link`.
fn usual_rate(evidence: &Evidence<'_>, link: LinkId) -> Rate {
    let topology = evidence.topology;
    let tiers = |link| {
        [topology.link_source(link).0, topology.link(link).peer].map(|end| topology.tier(end))
    };
    let like = (0..topology.link_count()).map(LinkId).filter(|&other| tiers(other) == tiers(link));
    let mut rates: Vec<Rate> = like.map(|other| topology.link(other).rate).collect();
    let middle = rates.len() / 2;
    *rates.select_nth_unstable(middle).1
}
