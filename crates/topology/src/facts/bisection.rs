//! The capacity between two halves of the hosts, as a maximum flow.

use crate::graph::{Graph, Node};
use crate::structure::UNREACHED;
use crate::{HostId, LinkId, Topology};

/// In bits per second. A million links of 800 Gb/s would nearly fill 64 bits.
#[derive(Clone, Copy)]
pub(super) struct Bisection {
    pub capacity: u128,
    /// What the NICs of the weaker half can send.
    pub offered: u128,
}

/// The narrowest of the cuts that halve every domain of some level.
pub(super) fn narrowest(topology: &Topology) -> Bisection {
    let domains = topology.domains();
    // Upper tiers give a tree's narrowest cut at the top; a grid's can be along any dimension.
    let is_flat = topology.tiers().iter().all(|&tier| tier <= 1);
    let levels = domains.levels().iter().rev().take(if is_flat { usize::MAX } else { 1 });
    let in_order = domains.hosts_in_order();
    let cuts = levels.filter(|level| level.count() == 1 || level.hosts(0).len() > 1).map(|level| {
        let mut by_share = Vec::with_capacity(in_order.len());
        for domain in in_order.chunk_by(|&a, &b| level.domain_of(a) == level.domain_of(b)) {
            let share = |index: usize| ((index as u64) << 32) / domain.len() as u64;
            by_share.extend(domain.iter().enumerate().map(|(index, &host)| (share(index), host)));
        }
        by_share.sort_by_key(|&(share, _)| share);
        let hosts: Vec<_> = by_share.into_iter().map(|(_, host)| host).collect();
        let (left, right) = hosts.split_at(hosts.len() / 2);
        between(topology, left, right)
    });
    cuts.min_by_key(|cut| cut.capacity).unwrap_or(Bisection { capacity: 0, offered: 0 })
}

fn between(topology: &Topology, left: &[HostId], right: &[HostId]) -> Bisection {
    let graph = &topology.graph;
    let nics = |hosts: &[HostId]| -> Vec<Node> {
        hosts.iter().flat_map(|&host| topology.nics_of(host)).collect()
    };
    let (sources, sinks) = (nics(left), nics(right));
    let rate = |link| graph.port(LinkId(link)).rate.as_bps();
    let total = |nics: &[Node]| -> u128 {
        nics.iter().flat_map(|&nic| graph.link_range(nic)).map(|link| u128::from(rate(link))).sum()
    };
    let mut flow = Flow {
        graph,
        spare: (0..graph.link_count()).map(rate).collect(),
        distance: Vec::new(),
        next_link: Vec::new(),
    };
    let mut capacity = 0;
    while flow.measure_distances(&sinks, &sources) {
        capacity += sources.iter().map(|&source| flow.drain(source)).sum::<u128>();
    }
    Bisection { capacity, offered: total(&sources).min(total(&sinks)) }
}

/// Dinic's algorithm, with distances measured from the sinks.
struct Flow<'a> {
    graph: &'a Graph,
    /// The unused capacity of each link.
    spare: Vec<u64>,
    distance: Vec<u32>,
    /// Each node's first link that may still lead to a sink in this round.
    next_link: Vec<u32>,
}

impl Flow<'_> {
    /// Starts a round. Returns whether any source still reaches a sink.
    fn measure_distances(&mut self, sinks: &[Node], sources: &[Node]) -> bool {
        let graph = self.graph;
        self.next_link = (0..graph.node_count()).map(|node| graph.link_range(node).start).collect();
        self.distance = vec![UNREACHED; graph.node_count() as usize];
        sinks.iter().for_each(|&sink| self.distance[sink as usize] = 0);
        let mut queue = std::collections::VecDeque::from(sinks.to_vec());
        while let Some(node) = queue.pop_front() {
            for link in graph.links_of(node) {
                let is_new = self.distance[link.peer as usize] == UNREACHED;
                if is_new && self.spare[graph.link(link.peer, link.peer_port).index()] > 0 {
                    self.distance[link.peer as usize] = self.distance[node as usize] + 1;
                    queue.push_back(link.peer);
                }
            }
        }
        sources.iter().any(|&source| self.distance[source as usize] != UNREACHED)
    }

    /// Sends all that `source` can over this round's shortest paths.
    fn drain(&mut self, source: Node) -> u128 {
        let mut sent = 0;
        let mut path: Vec<LinkId> = Vec::new();
        loop {
            let node = path.last().map_or(source, |&link| self.graph.far_end(link));
            if self.distance[node as usize] == 0 {
                let amount = path.iter().map(|link| self.spare[link.index()]).min().unwrap_or(0);
                for link in path.drain(..) {
                    self.spare[link.index()] -= amount;
                    let back = &mut self.spare[self.graph.reverse(link).index()];
                    *back = back.saturating_add(amount);
                }
                sent += u128::from(amount);
            } else if let Some(link) = self.onward(node) {
                path.push(link);
            } else {
                self.distance[node as usize] = UNREACHED;
                if path.pop().is_none() {
                    return sent;
                }
            }
        }
    }

    fn onward(&mut self, node: Node) -> Option<LinkId> {
        let nearer = self.distance[node as usize] - 1;
        let mut links =
            (self.next_link[node as usize]..self.graph.link_range(node).end).map(LinkId);
        let link = links.find(|&link| {
            self.spare[link.index()] > 0
                && self.distance[self.graph.far_end(link) as usize] == nearer
        })?;
        self.next_link[node as usize] = link.0;
        Some(link)
    }
}
