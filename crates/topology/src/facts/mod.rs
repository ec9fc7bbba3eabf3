//! What an architect asks about a fabric before simulating it.

mod bisection;
mod cost;
mod non_blocking;
mod reach;

use packetloom_units::Rate;
use serde::Serialize;

pub use cost::{BillLine, Cost, Price, PriceList, PricesAtRate};

use crate::structure::DisjointSets;
use crate::{Device, SwitchId, Topology};

/// The size, shape and capacity of a fabric.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Facts {
    /// Servers.
    pub hosts: u32,
    /// GPUs.
    pub gpus: u32,
    /// NICs, which are the endpoints.
    pub nics: u32,
    /// Switches of the fabric, without those of scale-up domains.
    pub switches: u32,
    /// Cables of the fabric.
    pub cables: u32,
    /// The most links on a shortest path between two NICs.
    pub diameter: u32,
    /// The separate networks that the NICs are on. More than one means that some pairs have no
    /// route, as between the rails of a rail-only fabric.
    pub networks: u32,
    /// From the leaves upward.
    pub tiers: Vec<Tier>,
    /// The least capacity found between two halves of the hosts, per direction. Only halves that
    /// follow the domains are tried, so on an irregular graph the true bisection can be lower.
    pub bisection_gbps: f64,
    /// That capacity over what the NICs of a half can send; 1 is full bisection.
    pub bisection_ratio: f64,
    /// NICs in the largest part that is a full Clos, where any permutation fits at line rate.
    pub non_blocking_nics: u32,
}

/// The switches at one distance from the NICs.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Tier {
    /// How many there are.
    pub switches: u32,
    /// The most ports in use on one of them.
    pub ports: u32,
    /// The total rate to the tier below.
    pub down_gbps: f64,
    /// The total rate to the tier above, and to other switches of this one.
    pub up_gbps: f64,
    /// The first over the second; none at the top.
    pub oversubscription: Option<f64>,
}

impl Facts {
    /// Measures `topology`.
    pub fn of(topology: &Topology) -> Self {
        let bisection = bisection::narrowest(topology);
        Self {
            hosts: topology.host_count(),
            gpus: topology.gpu_count(),
            nics: topology.nic_count(),
            switches: topology.switch_count(),
            cables: topology.link_count() / 2,
            diameter: topology.diameter(),
            networks: networks(topology),
            tiers: tiers(topology),
            bisection_gbps: bisection.capacity as f64 / 1e9,
            bisection_ratio: bisection.capacity as f64 / bisection.offered.max(1) as f64,
            non_blocking_nics: non_blocking::largest(topology),
        }
    }
}

fn tiers(topology: &Topology) -> Vec<Tier> {
    let mut tiers: Vec<Tier> = Vec::new();
    for switch in (0..topology.switch_count()).map(|switch| Device::Switch(SwitchId(switch))) {
        let height = topology.tier(switch);
        tiers.resize(tiers.len().max(height as usize), Tier::default());
        let rate = |down: bool| {
            let ports =
                topology.ports(switch).filter(|port| down == (topology.tier(port.peer) < height));
            ports.map(|port| port.rate).sum::<Rate>().as_gbps_f64()
        };
        let tier = &mut tiers[height as usize - 1];
        tier.switches += 1;
        tier.ports = tier.ports.max(topology.port_count(switch) as u32);
        tier.down_gbps += rate(true);
        tier.up_gbps += rate(false);
        tier.oversubscription = (tier.up_gbps > 0.0).then(|| tier.down_gbps / tier.up_gbps);
    }
    tiers
}

fn networks(topology: &Topology) -> u32 {
    let graph = &topology.graph;
    let mut joined = DisjointSets::new(graph.node_count());
    for node in 0..graph.node_count() {
        graph.peers(node).for_each(|peer| joined.join(node, peer));
    }
    (0..graph.nics).filter(|&nic| joined.root(nic) == nic).count() as u32
}
