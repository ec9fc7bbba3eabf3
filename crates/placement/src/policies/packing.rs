//! Best-fit packing over the domain hierarchy, which the topology-aware policies share.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use packetloom_topology::{Domains, GpuId, HostId};

use crate::{Cluster, Decision, PlacementModel, Policy, Request};

/// The fewest racks under the lowest switch that can hold a job: its ideal place in a replay.
#[derive(Clone, Debug)]
pub struct FewestRacks;

impl PlacementModel for FewestRacks {
    fn policy(&self, _cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        Box::new(Self)
    }
}

impl Policy for FewestRacks {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let (gpus, racks) = (request.gpus, Domains::RACK_LEVEL);
        let mut levels = racks..cluster.domains().levels().len();
        let lowest =
            levels.find_map(|level| Some((level, *with_room(cluster, level, gpus).first()?)));
        let shares = lowest.map(|(level, domain)| {
            fewest(cluster, racks, descendants(cluster, level, domain, racks), gpus)
        });
        shares.and_then(|shares| assemble(cluster, racks, &shares)).into()
    }
}

/// Some of the idle GPUs of one domain.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub domain: u32,
    pub gpus: u32,
}

/// Best fit among the servers that are already in use, which keeps idle ones whole.
pub(super) fn in_used_server(cluster: &Cluster, gpus: u32) -> Option<Vec<GpuId>> {
    cluster.take_from(cluster.tightest_used_host(gpus)?, gpus)
}

/// The domains of `level` with room for `gpus`, the tightest first.
pub(super) fn with_room(cluster: &Cluster, level: usize, gpus: u32) -> Vec<u32> {
    let idle = cluster.idle_gpus(level);
    let mut domains: Vec<u32> =
        (0..idle.len() as u32).filter(|&d| idle[d as usize] >= gpus).collect();
    domains.sort_by_key(|&domain| idle[domain as usize]);
    domains
}

/// The domains of the level `lower` inside `domain` of `level`.
pub(super) fn descendants(cluster: &Cluster, level: usize, domain: u32, lower: usize) -> Vec<u32> {
    let mut domains = vec![domain];
    for level in (lower + 1..=level).rev() {
        domains = domains.iter().flat_map(|&d| cluster.children(level, d)).copied().collect();
    }
    domains
}

/// The fewest of `domains` that hold `gpus`: the emptiest ones whole, and best fit for the rest.
pub(super) fn fewest(
    cluster: &Cluster,
    level: usize,
    mut domains: Vec<u32>,
    gpus: u32,
) -> Vec<Share> {
    let idle = |domain: u32| cluster.idle_gpus(level)[domain as usize];
    domains.sort_by_key(|&domain| Reverse(idle(domain)));
    let (mut shares, mut left) = (Vec::new(), gpus);
    for (at, &domain) in domains.iter().enumerate() {
        let enough = domains[at..].iter().take_while(|&&other| idle(other) >= left);
        if let Some(&last) = enough.min_by_key(|&&other| idle(other)) {
            shares.push(Share { domain: last, gpus: left });
            break;
        }
        shares.push(Share { domain, gpus: idle(domain) });
        left -= idle(domain);
    }
    shares
}

/// As [`fewest`], but each of the domains gives way to a smaller one while all still hold `gpus`.
/// That leaves fewer domains partly used, and the largest ones for later jobs.
pub(super) fn snuggest(
    cluster: &Cluster,
    level: usize,
    domains: Vec<u32>,
    gpus: u32,
) -> Vec<Share> {
    let idle = |domain: u32| cluster.idle_gpus(level)[domain as usize];
    let mut others: BTreeSet<(u32, u32)> =
        domains.iter().map(|&domain| (idle(domain), domain)).collect();
    let mut shares = fewest(cluster, level, domains, gpus);
    shares.iter().for_each(|share| _ = others.remove(&(idle(share.domain), share.domain)));
    let Some((last, whole)) = shares.split_last_mut() else { return shares };
    for share in whole {
        let least = share.gpus.saturating_sub(idle(last.domain) - last.gpus);
        let smaller = others.range((least, 0)..(share.gpus, 0)).next().copied();
        if let Some((gpus, domain)) = smaller {
            others.remove(&(gpus, domain));
            last.gpus += share.gpus - gpus;
            *share = Share { domain, gpus };
        }
    }
    shares
}

/// The GPUs of `shares` of racks or of scale-up domains, with ranks numbered domain by domain.
pub(super) fn assemble(cluster: &Cluster, level: usize, shares: &[Share]) -> Option<Vec<GpuId>> {
    let mut hosts = Vec::new();
    shares.iter().for_each(|&share| gather(cluster, level, share, &mut hosts));
    cluster.sort_by_locality(&mut hosts);
    cluster.take(hosts, shares.iter().map(|share| share.gpus).sum())
}

/// For a job that needs the last idle hosts and part of a used one.
pub(super) fn whatever_is_left(cluster: &Cluster, gpus: u32) -> Option<Vec<GpuId>> {
    if gpus > cluster.all_idle_gpus() + cluster.server_gpus() {
        return None;
    }
    cluster.take(cluster.idle_hosts_by_locality(), gpus)
}

fn gather(cluster: &Cluster, level: usize, share: Share, hosts: &mut Vec<HostId>) {
    // Among equal servers with no domain between them and the rack, there is nothing to choose.
    if level > 0 && !(cluster.has_equal_servers() && cluster.topology().scale_up().hosts == 1) {
        let children = cluster.children(level, share.domain).to_vec();
        for part in fewest(cluster, level - 1, children, share.gpus) {
            gather(cluster, level - 1, part, hosts);
        }
        return;
    }
    hosts.extend(first_idle(cluster, level, share));
}

/// As many of the first idle hosts of a share's domain as hold it.
pub(super) fn first_idle(
    cluster: &Cluster,
    level: usize,
    share: Share,
) -> impl Iterator<Item = HostId> {
    cluster.idle_hosts_in(level, share.domain).scan(share.gpus, |left, host| {
        let is_needed = *left > 0;
        *left = left.saturating_sub(cluster.free_on(host));
        is_needed.then_some(host)
    })
}
