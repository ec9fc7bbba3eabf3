//! Shortest paths on any graph.
//!
//! NICs with the same neighbours form a class, which on most fabrics is a leaf. There is one
//! column of next hops per class, computed when the first packet heads for it.
//!
//! On a generated fabric with links down, a switch keeps those of its scheme's routes that still
//! work. Only a switch that has lost them all takes the shortest way to one that has not, so a
//! fault changes neither the routes nor the lanes of traffic that it does not touch.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::Routes;
use crate::graph::{Link, Node};
use crate::structure::UNREACHED;
use crate::{LinkId, NicId, PortId, Topology};

#[derive(Debug)]
pub(super) struct Tables {
    topology: Arc<Topology>,
    /// The routes of a generated fabric with every link up.
    plan: Option<Routes>,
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
        let plan = topology.parts.scheme.is_some().then(|| Routes::new(topology, &[]));
        Self {
            topology: topology.clone(),
            plan,
            is_down,
            class_of_nic,
            classes,
            last_node,
            last_port,
        }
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
        let graph = &self.topology.graph;
        let planned = self.planned_distances(dst);
        let distance = self.distances(dst, planned.clone());
        let mut column = Column::default();
        let mut known_sets = FxHashMap::default();
        let mut ports = Vec::new();
        for node in graph.switches().chain(self.classes.iter().map(|class| class.member)) {
            ports.clear();
            if planned[node as usize] == UNREACHED {
                let onward = || {
                    self.live_links(node).map(|(port, link)| (port, distance[link.peer as usize]))
                };
                let nearest =
                    onward().map(|(_, left)| left).min().filter(|&left| left != UNREACHED);
                ports.extend(
                    onward().filter(|&(_, left)| Some(left) == nearest).map(|(port, _)| port),
                );
            } else {
                let onward = self
                    .live_links(node)
                    .filter(|(_, link)| planned[link.peer as usize] != UNREACHED);
                ports.extend(
                    onward.map(|(port, _)| port).filter(|&port| self.is_planned(node, port, dst)),
                );
            }
            column.push_row(&ports, &mut known_sets);
        }
        column
    }

    /// Whether the scheme leaves `switch` by `port` for `dst`.
    fn is_planned(&self, switch: Node, port: PortId, dst: Node) -> bool {
        let device = self.topology.graph.device(switch);
        self.plan
            .as_ref()
            .is_some_and(|plan| plan.next_hops(device, NicId(dst)).binary_search(&port).is_ok())
    }

    /// The links to `dst` from each switch that still has one of the scheme's routes.
    fn planned_distances(&self, dst: Node) -> Vec<u32> {
        let graph = &self.topology.graph;
        let mut distance = vec![UNREACHED; graph.node_count() as usize];
        let mut queue = VecDeque::from([(dst, 0)]);
        while let Some((node, links)) = queue.pop_front() {
            for (_, Link { peer, peer_port, .. }) in self.live_links(node) {
                let is_new = peer >= graph.nics && distance[peer as usize] == UNREACHED;
                if is_new && self.is_planned(peer, peer_port, dst) {
                    distance[peer as usize] = links + 1;
                    queue.push_back((peer, links + 1));
                }
            }
        }
        distance
    }

    /// Adds the other forwarding nodes to the `distance` of those that have one already.
    fn distances(&self, dst: Node, mut distance: Vec<u32>) -> Vec<u32> {
        let forwarders = self.topology.graph.forwarders();
        let known = forwarders.clone().map(|node| (distance[node as usize], node));
        let known = known.filter(|&(links, _)| links != UNREACHED).chain([(0, dst)]);
        let mut nearest_first: BinaryHeap<_> = known.map(Reverse).collect();
        while let Some(Reverse((links, node))) = nearest_first.pop() {
            for (_, Link { peer, .. }) in self.live_links(node) {
                if forwarders.contains(&peer) && distance[peer as usize] == UNREACHED {
                    distance[peer as usize] = links + 1;
                    nearest_first.push(Reverse((links + 1, peer)));
                }
            }
        }
        distance
    }

    fn live_links(&self, node: Node) -> impl Iterator<Item = (PortId, Link)> {
        let graph = &self.topology.graph;
        let links = graph.links_of(node).iter().zip(graph.link_range(node)).enumerate();
        let live = links.filter(|&(_, (_, id))| !self.is_down[id as usize]);
        live.map(|(port, (&link, _))| (PortId(port as u16), link))
    }
}

impl Column {
    /// Rows with equal ports share one set.
    fn push_row(&mut self, ports: &[PortId], known_sets: &mut FxHashMap<Vec<PortId>, u32>) {
        let set = known_sets.get(ports).copied().unwrap_or_else(|| {
            let (set, start) = (self.sets.len() as u32, self.ports.len() as u32);
            self.ports.extend(ports);
            self.sets.push(start..self.ports.len() as u32);
            known_sets.insert(ports.to_vec(), set);
            set
        });
        self.set_of_row.push(set);
    }
}
