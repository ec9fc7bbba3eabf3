//! Policies that know nothing of congestion: `first-fit`, `random` and `spread`.

use std::cmp::Reverse;

use packetloom_topology::{Domains, HostId};
use packetloom_units::{Purpose, Random};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
}

impl Policy for FirstFit {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        first_of(cluster.hosts(), cluster.hosts(), request, cluster)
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
}

#[derive(Clone)]
struct Shuffler {
    seed: u64,
}

impl Policy for Shuffler {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let mut hosts: Vec<HostId> = cluster.hosts().filter(|&h| cluster.free_on(h) > 0).collect();
        Random::new(self.seed, Purpose::Placement, request.id.0.into()).shuffle(&mut hosts);
        first_of(hosts.iter().copied(), hosts.iter().copied(), request, cluster)
    }
}

/// Takes one host from each rack in turn, the emptiest racks first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Spread {}

impl PlacementModel for Spread {
    fn policy(&self, _cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        Box::new(self.clone())
    }
}

impl Policy for Spread {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let racks = cluster.domains().racks();
        let mut turns = Vec::new();
        for (rack, &idle_gpus) in (0..).zip(cluster.idle_gpus(Domains::RACK_LEVEL)) {
            let idle = racks.hosts(rack).iter().filter(|&&host| cluster.is_idle(host));
            turns.extend(
                idle.enumerate().map(|(turn, &host)| (turn, Reverse(idle_gpus), rack, host)),
            );
        }
        turns.sort_unstable();
        let idle = || turns.iter().map(|&(.., host)| host);
        first_of(idle().chain(cluster.hosts()), idle(), request, cluster)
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
