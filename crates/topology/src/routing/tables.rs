//! Shortest paths on any graph.
//!
//! NICs with the same neighbours form a class, which on most fabrics is a leaf. There is one
//! column of next hops per class, computed when the first packet heads for it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::graph::Node;
use crate::structure::UNREACHED;
use crate::{LinkId, NicId, PortId, Topology};

#[derive(Debug)]
pub(super) struct Tables {
    topology: Arc<Topology>,
    is_down: Vec<bool>,
    class_of_nic: Vec<u32>,
    classes: Vec<Class>,
    /// The last hops to each NIC, sorted by the node that they leave. Indexed like its links.
    last_node: Vec<Node>,
    last_port: Vec<PortId>,
}

#[derive(Debug)]
struct Class {
    member: Node,
    column: OnceLock<Column>,
}

/// The next hops toward one class: a row for each switch, then one for each class as a source.
#[derive(Debug, Default)]
struct Column {
    set_of_row: Vec<u32>,
    sets: Vec<Range<u32>>,
    ports: Vec<PortId>,
}

impl Tables {
    pub fn new(topology: &Arc<Topology>, down: &[LinkId]) -> Self {
        let graph = &topology.graph;
        let mut is_down = vec![false; graph.link_count() as usize];
        for &link in down {
            is_down[link.index()] = true;
            is_down[graph.reverse(link).index()] = true;
        }
        let (mut class_of_nic, mut classes) = (Vec::new(), Vec::new());
        let (mut last_node, mut last_port) = (Vec::new(), Vec::new());
        let mut class_of_peers = FxHashMap::default();
        for nic in 0..graph.nics {
            let links = graph.link_range(nic).zip(graph.links_of(nic));
            let mut ends: Vec<_> = links
                .map(|(id, link)| {
                    (if is_down[id as usize] { UNREACHED } else { link.peer }, link.peer_port)
                })
                .collect();
            let peers: Vec<Node> = ends.iter().map(|&(peer, _)| peer).collect();
            class_of_nic.push(*class_of_peers.entry(peers).or_insert_with(|| {
                classes.push(Class { member: nic, column: OnceLock::new() });
                classes.len() as u32 - 1
            }));
            ends.sort_unstable();
            last_node.extend(ends.iter().map(|&(peer, _)| peer));
            last_port.extend(ends.iter().map(|&(_, port)| port));
        }
        Self { topology: topology.clone(), is_down, class_of_nic, classes, last_node, last_port }
    }

    pub fn next_hops(&self, node: Node, dst: NicId) -> &[PortId] {
        let last_hops = self.last_hops(node, dst);
        if !last_hops.is_empty() {
            return last_hops;
        }
        let graph = &self.topology.graph;
        let row = node
            .checked_sub(graph.nics)
            .unwrap_or_else(|| graph.switches().len() as u32 + self.class_of_nic[node as usize]);
        let class = &self.classes[self.class_of_nic[dst.index()] as usize];
        let column = class.column.get_or_init(|| self.column(class.member));
        let set = &column.sets[column.set_of_row[row as usize] as usize];
        &column.ports[set.start as usize..set.end as usize]
    }

    /// The ports of `node` whose cable ends at `dst`.
    pub fn last_hops(&self, node: Node, dst: NicId) -> &[PortId] {
        let links = self.topology.graph.link_range(dst.0);
        let links = links.start as usize..links.end as usize;
        let nodes = &self.last_node[links.clone()];
        let own = nodes.partition_point(|&n| n < node)..nodes.partition_point(|&n| n <= node);
        &self.last_port[links][own]
    }

    fn column(&self, dst: Node) -> Column {
        let distance = self.distances_to(dst);
        let sources = self.classes.iter().map(|class| class.member);
        let mut column = Column::default();
        let mut set_of_ports = FxHashMap::<Vec<PortId>, u32>::default();
        let mut ports = Vec::new();
        for node in self.topology.graph.switches().chain(sources) {
            let onward =
                || self.live_links(node).map(|(port, peer)| (port, distance[peer as usize]));
            let nearest = onward().map(|(_, left)| left).min().filter(|&left| left != UNREACHED);
            ports.clear();
            ports.extend(onward().filter(|&(_, left)| Some(left) == nearest).map(|(port, _)| port));
            let set = set_of_ports.get(&ports).copied().unwrap_or_else(|| {
                let start = column.ports.len() as u32;
                column.ports.extend(&ports);
                column.sets.push(start..column.ports.len() as u32);
                set_of_ports.insert(ports.clone(), column.sets.len() as u32 - 1);
                column.sets.len() as u32 - 1
            });
            column.set_of_row.push(set);
        }
        column
    }

    /// The links from each forwarding node to the class of `dst`. Others count as unreached.
    fn distances_to(&self, dst: Node) -> Vec<u32> {
        let graph = &self.topology.graph;
        let forwarders = graph.forwarders();
        let mut distance = vec![UNREACHED; graph.node_count() as usize];
        let mut queue = std::collections::VecDeque::from([(dst, 0)]);
        while let Some((node, links)) = queue.pop_front() {
            for (_, peer) in self.live_links(node) {
                if forwarders.contains(&peer) && distance[peer as usize] == UNREACHED {
                    distance[peer as usize] = links + 1;
                    queue.push_back((peer, links + 1));
                }
            }
        }
        distance
    }

    fn live_links(&self, node: Node) -> impl Iterator<Item = (PortId, Node)> {
        let graph = &self.topology.graph;
        let links = (0..=u16::MAX).map(PortId).zip(graph.link_range(node)).zip(graph.peers(node));
        links
            .filter(|&((_, id), _)| !self.is_down[id as usize])
            .map(|((port, _), peer)| (port, peer))
    }
}
