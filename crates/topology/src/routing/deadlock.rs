//! The channel-dependency check of Dally and Seitz.
//!
//! A channel is one lane of one link. It depends on another if some packet can hold it and ask
//! for the other next. Lossless routing cannot deadlock unless the dependencies have a cycle.

use super::Routes;
use crate::graph::{Graph, Node};
use crate::{LinkId, NicId, PortId, structure};

/// Leaves times links that the check gets through in a second or two.
const QUICK_WORK: u64 = 100_000_000;

impl Routes {
    /// Whether the fabric is small enough for [`dependency_cycle`](Self::dependency_cycle) to be
    /// run unasked.
    pub fn is_quick_to_check(&self) -> bool {
        let graph = &self.topology().graph;
        structure::distinct_nics(graph).len() as u64 * u64::from(graph.link_count()) <= QUICK_WORK
    }

    /// Links whose buffers can wait for each other in a circle, or `None` as proof that minimal
    /// routes, and with `detours` Valiant's too, cannot deadlock. The work grows with leaves times
    /// links.
    pub fn dependency_cycle(&self, detours: bool) -> Option<Vec<LinkId>> {
        let graph = &self.topology().graph;
        let nics = structure::distinct_nics(graph);
        let mut dependencies = Dependencies::new(self);
        // The second leg of a detour is a minimal route that starts at a switch.
        let turns = |&node: &Node| detours && self.cached(graph.device(node)).is_turning_point();
        let starts: Vec<Node> =
            nics.iter().copied().chain(graph.switches().filter(turns)).collect();
        // Where NICs forward, a link to one of them is a channel like any other.
        let all =
            if graph.switches().is_empty() { Some(Vec::from_iter(0..graph.nics)) } else { None };
        for &dst in all.as_ref().unwrap_or(&nics) {
            dependencies.add_routes(all.as_ref().unwrap_or(&starts), NicId(dst));
        }
        dependencies.cycle()
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Channel {
    link: LinkId,
    lane: u8,
}

struct Dependencies<'a> {
    routes: &'a Routes,
    graph: &'a Graph,
    lanes: usize,
    /// For each channel, a bit for each port of its far end that a packet on it can ask for.
    wanted: Vec<Vec<u64>>,
}

impl<'a> Dependencies<'a> {
    fn new(routes: &'a Routes) -> Self {
        let (graph, lanes) = (&routes.topology().graph, usize::from(routes.lanes()));
        Self { routes, graph, lanes, wanted: vec![Vec::new(); graph.link_count() as usize * lanes] }
    }

    fn index(&self, channel: Channel) -> usize {
        channel.link.index() * self.lanes + usize::from(channel.lane)
    }

    /// Follows every route from `starts` to `dst`.
    fn add_routes(&mut self, starts: &[Node], dst: NicId) {
        let (routes, graph) = (self.routes, self.graph);
        let hops = |node| routes.next_hops(graph.device(node), dst);
        let leaving = |node| {
            hops(node).iter().map(move |&port| Channel { link: graph.link(node, port), lane: 0 })
        };
        let mut pending: Vec<_> =
            starts.iter().filter(|&&node| node != dst.0).flat_map(|&node| leaving(node)).collect();
        let mut seen = vec![false; self.wanted.len()];
        let mut hops_as_bits = vec![None; graph.node_count() as usize];
        while let Some(channel) = pending.pop() {
            let (index, node) = (self.index(channel), graph.node(graph.port(channel.link).peer));
            if node == dst.0 || std::mem::replace(&mut seen[index], true) {
                continue;
            }
            // With one lane, all channels into a node lead on to the same ones.
            if self.lanes > 1 || hops_as_bits[node as usize].is_none() {
                pending.extend(hops(node).iter().map(|&port| self.after(channel, port)));
            }
            let bits = hops_as_bits[node as usize].get_or_insert_with(|| as_bits(hops(node)));
            let wanted = &mut self.wanted[index];
            wanted.resize(wanted.len().max(bits.len()), 0);
            wanted.iter_mut().zip(bits).for_each(|(word, more)| *word |= *more);
        }
    }

    /// The channel that follows `channel` through `egress`.
    fn after(&self, channel: Channel, egress: PortId) -> Channel {
        let port = self.graph.port(channel.link);
        let lane = self.routes.cached(port.peer).next_lane(port.peer_port, egress, channel.lane);
        Channel { link: self.graph.link(self.graph.node(port.peer), egress), lane }
    }

    fn successors(&self, channel: Channel) -> impl Iterator<Item = Channel> {
        let words = &self.wanted[self.index(channel)];
        let ports = (0..64 * words.len()).filter(|port| words[port / 64] >> (port % 64) & 1 == 1);
        ports.map(move |port| self.after(channel, PortId(port as u16)))
    }

    /// Depth-first search for a channel that leads back to the path that reached it.
    fn cycle(&self) -> Option<Vec<LinkId>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            New,
            OnPath,
            Done,
        }
        let mut marks = vec![Mark::New; self.wanted.len()];
        let lanes_of = |link| (0..self.lanes as u8).map(move |lane| Channel { link, lane });
        let mut roots = (0..self.graph.link_count()).map(LinkId).flat_map(lanes_of);
        let mut path: Vec<(Channel, _)> = Vec::new();
        loop {
            let next = match path.last_mut() {
                Some((_, successors)) => Iterator::next(successors),
                None => Some(roots.next()?),
            };
            match next.map(|channel| (channel, marks[self.index(channel)])) {
                Some((channel, Mark::New)) => {
                    marks[self.index(channel)] = Mark::OnPath;
                    path.push((channel, self.successors(channel)));
                }
                Some((channel, Mark::OnPath)) => {
                    let circle = path.iter().skip_while(|(earlier, _)| *earlier != channel);
                    return Some(circle.map(|(channel, _)| channel.link).collect());
                }
                Some((_, Mark::Done)) => {}
                None => marks[self.index(path.pop()?.0)] = Mark::Done,
            }
        }
    }
}

fn as_bits(ports: &[PortId]) -> Vec<u64> {
    let mut words = vec![0; ports.iter().max().map_or(0, |last| last.index() / 64 + 1)];
    ports.iter().for_each(|port| words[port.index() / 64] |= 1 << (port.index() % 64));
    words
}
