//! The largest part of a fabric that is a full Clos.
//!
//! The NICs on one switch are non-blocking. So is a union of non-blocking regions, if each can send
//! all its traffic upward and all are cabled alike to the same switches of the next tier.

use std::collections::BTreeMap;

use crate::graph::Node;
use crate::{NicId, Topology};

#[derive(Default)]
struct Region {
    nics: u32,
    /// What those NICs can send, in bits per second.
    demand: u128,
}

/// Switches, each with the rate from a region to it.
type Cabling = Vec<(Node, u128)>;

pub(super) fn largest(topology: &Topology) -> u32 {
    let mut regions = BTreeMap::<Cabling, Region>::new();
    for nic in 0..topology.nic_count() {
        let ports = || topology.ports(NicId(nic).into());
        // One switch joins NICs of any rates without blocking, so rates are left out here.
        let leaves: Cabling =
            cabling_above(topology, [nic]).iter().map(|&(leaf, _)| (leaf, 0)).collect();
        if !leaves.is_empty() {
            let region = regions.entry(leaves).or_default();
            region.nics += 1;
            region.demand += ports().map(|port| u128::from(port.rate.as_bps())).sum::<u128>();
        }
    }
    let mut largest = 1;
    while !regions.is_empty() {
        for (tops, region) in std::mem::take(&mut regions) {
            largest = largest.max(region.nics);
            let above = cabling_above(topology, tops.iter().map(|&(top, _)| top));
            if above.iter().map(|&(_, rate)| rate).sum::<u128>() >= region.demand {
                let union = regions.entry(above).or_default();
                union.nics += region.nics;
                union.demand += region.demand;
            }
        }
    }
    largest
}

fn cabling_above(topology: &Topology, nodes: impl IntoIterator<Item = Node>) -> Cabling {
    let graph = &topology.graph;
    let mut rates = BTreeMap::new();
    for device in nodes.into_iter().map(|node| graph.device(node)) {
        for port in topology.ports(device).filter(|p| topology.tier(p.peer) > topology.tier(device))
        {
            *rates.entry(graph.node(port.peer)).or_default() += u128::from(port.rate.as_bps());
        }
    }
    rates.into_iter().collect()
}
