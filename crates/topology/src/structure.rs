//! What can be learnt from the cables alone: distances, tiers and domains.

use std::collections::BTreeSet;

use crate::graph::{Graph, Node};
use crate::{Device, HostId, NicId, Topology};

pub(crate) const UNREACHED: u32 = u32::MAX;

/// Each node's distance from the nearest NIC.
pub(crate) fn tiers(graph: &Graph) -> Vec<u32> {
    let mut tiers = distances(graph, (0..graph.nics).collect());
    tiers.iter_mut().filter(|tier| **tier == UNREACHED).for_each(|tier| *tier = 1);
    tiers
}

/// Breadth-first search, in which only `sources` and nodes that forward lead on.
pub(crate) fn distances(graph: &Graph, sources: Vec<Node>) -> Vec<u32> {
    let mut distance = vec![UNREACHED; graph.node_count() as usize];
    sources.iter().for_each(|&source| distance[source as usize] = 0);
    let (mut queue, mut next, forwarders) = (sources, 0, graph.forwarders());
    while let Some(&node) = queue.get(next) {
        next += 1;
        for peer in graph.peers(node) {
            if distance[peer as usize] == UNREACHED {
                distance[peer as usize] = distance[node as usize] + 1;
                if forwarders.contains(&peer) {
                    queue.push(peer);
                }
            }
        }
    }
    distance
}

/// One NIC of each set that has the same neighbours.
pub(crate) fn distinct_nics(graph: &Graph) -> Vec<Node> {
    let mut seen = BTreeSet::new();
    let differs = |&nic: &Node| nic == 0 || !graph.peers(nic).eq(graph.peers(nic - 1));
    let nics = (0..graph.nics).filter(differs);
    nics.filter(|&nic| seen.insert(Vec::from_iter(graph.peers(nic)))).collect()
}

/// Searches from each distinct NIC, and stops early on reaching `bound`.
pub(crate) fn diameter(graph: &Graph, bound: Option<u32>) -> u32 {
    let mut longest = 0;
    for nic in distinct_nics(graph) {
        let to_nics = distances(graph, vec![nic]).into_iter().take(graph.nics as usize);
        longest = to_nics.filter(|&distance| distance != UNREACHED).fold(longest, u32::max);
        if Some(longest) == bound {
            break;
        }
    }
    longest
}

/// Sorts each tier by the first host below each switch, then deals all tiers out evenly.
pub(crate) fn locality_order(topology: &Topology) -> Vec<Device> {
    let (graph, tiers) = (&topology.graph, topology.tiers());
    let hosts = topology.domains().hosts_in_order();
    let share = |index: usize, count: usize| ((2 * index as u64 + 1) << 32) / count as u64;
    let mut first_host = vec![UNREACHED; graph.node_count() as usize];
    let mut placed = Vec::with_capacity(first_host.len());
    for (index, &host) in hosts.iter().enumerate() {
        for nic in topology.nics_of(host) {
            first_host[nic as usize] = index as u32;
            placed.push((share(index, hosts.len()), Device::Nic(NicId(nic))));
        }
    }
    let mut switches: Vec<Node> = graph.switches().collect();
    switches.sort_by_key(|&switch| tiers[switch as usize]);
    for tier in switches.chunk_by_mut(|&a, &b| tiers[a as usize] == tiers[b as usize]) {
        for &switch in tier.iter() {
            let below = graph.peers(switch).filter(|&p| tiers[p as usize] < tiers[switch as usize]);
            let first = below.map(|peer| first_host[peer as usize]).min();
            first_host[switch as usize] = first.unwrap_or(UNREACHED);
        }
        tier.sort_by_key(|&switch| first_host[switch as usize]);
        let dealt = tier.iter().enumerate();
        placed.extend(dealt.map(|(index, &node)| (share(index, tier.len()), graph.device(node))));
    }
    placed.sort_by_key(|&(share, _)| share);
    placed.into_iter().map(|(_, device)| device).collect()
}

/// A level for each tier: hosts share a domain if switches up to that tier join them.
pub(crate) fn infer_levels(topology: &Topology) -> Vec<(String, Vec<u32>)> {
    let (graph, tiers) = (&topology.graph, topology.tiers());
    let hosts = || (0..topology.host_count()).map(|host| topology.nics_of(HostId(host)));
    let mut joined = DisjointSets::new(graph.node_count());
    for nics in hosts() {
        nics.clone().for_each(|nic| joined.join(nics.start, nic));
    }
    // Real fabrics have at most four tiers; beyond them lie only chains of stray switches.
    let names = ["rack", "pod", "zone", "site"];
    let level = |(tier, name): (u32, &str)| {
        for switch in graph.switches().filter(|&switch| tiers[switch as usize] == tier) {
            let below = graph.peers(switch).filter(|&peer| tiers[peer as usize] < tier);
            below.for_each(|peer| joined.join(switch, peer));
        }
        (name.to_owned(), hosts().map(|nics| joined.root(nics.start)).collect())
    };
    let mut levels: Vec<(String, Vec<u32>)> = (1..).zip(names).map(level).collect();
    levels.dedup_by(|upper, lower| upper.1 == lower.1);
    levels
}

pub(crate) struct DisjointSets {
    parent: Vec<u32>,
}

impl DisjointSets {
    pub fn new(count: u32) -> Self {
        Self { parent: (0..count).collect() }
    }

    pub fn root(&mut self, mut item: u32) -> u32 {
        while self.parent[item as usize] != item {
            self.parent[item as usize] = self.parent[self.parent[item as usize] as usize];
            item = self.parent[item as usize];
        }
        item
    }

    pub fn join(&mut self, a: u32, b: u32) {
        let (a, b) = (self.root(a), self.root(b));
        self.parent[a.max(b) as usize] = a.min(b);
    }
}
