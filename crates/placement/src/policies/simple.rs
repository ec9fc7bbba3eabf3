//! Policies that know nothing of congestion: `first-fit`, `random` and `spread`.

use std::collections::VecDeque;

use packetloom_topology::{Domains, HostId};
use packetloom_units::{Purpose, Random};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::room_index::RoomIndex;
use crate::{Cluster, Decision, PlacementModel, Policy, Request};

/// Takes the free hosts with the lowest numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FirstFit {}

impl PlacementModel for FirstFit {
    fn policy(&self, _cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        Box::new(self.clone())
    }

    fn reads_traffic(&self) -> bool {
        false
    }
}

impl Policy for FirstFit {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let gpus = request.gpus;
        let single = || {
            let idle = cluster.idle_hosts().find(|&host| cluster.free_on(host) >= gpus);
            idle.into_iter().chain(cluster.first_used_host(gpus)).min()
        };
        let single = std::iter::once_with(single).flatten();
        first_of(single, cluster.idle_hosts(), request, cluster)
    }
}

/// Takes free hosts at random, in random rank order.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomFit {}

impl PlacementModel for RandomFit {
    fn policy(&self, _cluster: &Cluster, seed: u64) -> Box<dyn Policy> {
        Box::new(Shuffler { seed })
    }

    fn reads_traffic(&self) -> bool {
        false
    }
}

#[derive(Clone)]
struct Shuffler {
    seed: u64,
}

impl Policy for Shuffler {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let mut random = Random::new(self.seed, Purpose::Placement, request.id.0.into());
        let hosts = draw(request.gpus, cluster, &mut random).unwrap_or_else(|| {
            let mut hosts = Vec::from_iter(cluster.hosts().filter(|&h| cluster.free_on(h) > 0));
            random.shuffle(&mut hosts);
            hosts
        });
        first_of(hosts.iter().copied(), hosts.iter().copied(), request, cluster)
    }
}

/// Draws hosts until enough of them suit a job of `gpus`. `None` where shuffling all is as cheap.
fn draw(gpus: u32, cluster: &Cluster, random: &mut Random) -> Option<Vec<HostId>> {
    let (all, server_gpus) = (cluster.topology().host_count(), cluster.server_gpus());
    if all <= 1024 || gpus / server_gpus > all / 64 {
        return None;
    }
    let (mut hosts, mut seen, mut found) = (Vec::new(), FxHashSet::default(), 0);
    for _ in 0..all {
        let host = HostId(random.below(all.into()) as u32);
        let free = cluster.free_on(host);
        let suits = if gpus <= server_gpus { free >= gpus } else { cluster.is_idle(host) };
        if suits && seen.insert(host) {
            hosts.push(host);
            found += free;
            if found >= gpus {
                return Some(hosts);
            }
        }
    }
    None
}

/// Takes one host from each rack in turn, the emptiest racks first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Spread {}

impl PlacementModel for Spread {
    fn policy(&self, cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        Box::new(RoundRobin { racks: RoomIndex::ungrouped(cluster.domains().racks().count()) })
    }

    fn reads_traffic(&self) -> bool {
        false
    }
}

#[derive(Clone)]
struct RoundRobin {
    racks: RoomIndex,
}

impl Policy for RoundRobin {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        self.racks.update(cluster.idle_gpus(Domains::RACK_LEVEL));
        let single = self.in_turn(cluster).chain(cluster.first_used_host(request.gpus));
        first_of(single, self.in_turn(cluster), request, cluster)
    }
}

impl RoundRobin {
    fn in_turn(&self, cluster: &Cluster) -> impl Iterator<Item = HostId> {
        let mut unvisited =
            self.racks.emptiest(0).map(|rack| cluster.idle_hosts_in(Domains::RACK_LEVEL, rack));
        let mut visited = VecDeque::new();
        std::iter::from_fn(move || {
            loop {
                let mut rack = unvisited.next().or_else(|| visited.pop_front())?;
                if let Some(host) = rack.next() {
                    visited.push_back(rack);
                    return Some(host);
                }
            }
        })
    }
}

/// The first of `single` that holds the whole job, or else the first idle ones of `several`.
fn first_of(
    mut single: impl Iterator<Item = HostId>,
    several: impl Iterator<Item = HostId>,
    request: &Request,
    cluster: &Cluster,
) -> Decision {
    let gpus = request.gpus;
    let one =
        (gpus <= cluster.server_gpus()).then(|| single.find_map(|h| cluster.take_from(h, gpus)));
    one.flatten().or_else(|| cluster.take(several, gpus)).into()
}
