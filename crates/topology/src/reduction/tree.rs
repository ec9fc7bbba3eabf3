//! One reduction tree. Its NICs have *places*, so numbered that those below any link are adjacent.

use std::ops::Range;

use packetloom_units::{Rate, Time};
use serde::{Deserialize, Serialize};

use super::{TreeAllocator, shape::TreeShape};
use crate::{LinkId, Port, PortId, SwitchId};

/// One reduction tree.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tree {
    /// Its switches, the root first.
    pub switches: Vec<TreeSwitch>,
    /// Its NICs, by place.
    pub leaves: Vec<Leaf>,
    /// Each link toward the root, with the streams that it carries. Those of the NICs come first,
    /// and then one for each switch after the root.
    pub links: Vec<(LinkId, u32)>,
    /// How many packets each NIC may have under way.
    pub pool: u32,
    /// The pool that it asked for.
    pub wanted_pool: u32,
    /// From a packet's leaving the farthest NIC to the return of its sum, on idle links.
    pub round_trip: Time,
    /// Whether every link toward the root climbs a tier, as routes on a Clos do.
    pub climbs: bool,
}

/// A switch of a tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TreeSwitch {
    /// Which.
    pub switch: SwitchId,
    /// The port toward the root, unless this is the root.
    pub up: Option<PortId>,
    /// The places below it.
    pub places: Range<u32>,
    /// The ports away from the root, in order of place.
    pub branches: Vec<Branch>,
    /// Whether it adds streams up, rather than passing them on.
    pub sums: bool,
    /// The places whose streams a switch below this one adds up, in order.
    pub summed_below: Vec<Range<u32>>,
}

/// A port that leads away from the root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Branch {
    /// Which.
    pub port: PortId,
    /// The places beyond it.
    pub places: Range<u32>,
}

/// A NIC of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leaf {
    /// Its index among the NICs that the tree was allocated for.
    pub member: u32,
    /// Its port toward the root.
    pub port: PortId,
}

/// What lies below one switch.
#[derive(Clone, Copy, Default)]
struct Subtree {
    leaves: u32,
    /// Those that enter the switch, and then those that leave it.
    streams: u32,
    sums: bool,
    round_trip: Time,
}

impl Tree {
    pub(super) fn of(shape: &TreeShape, allocator: &TreeAllocator) -> Self {
        let (topology, below) = (&allocator.topology, subtrees(shape, allocator));
        let mut tree = Self {
            switches: Vec::new(),
            leaves: vec![Leaf { member: 0, port: PortId(0) }; below[0].leaves as usize],
            links: Vec::new(),
            pool: 0,
            wanted_pool: 0,
            round_trip: below[0].round_trip,
            climbs: true,
        };
        let mut trunks = Vec::new();
        for (node, below) in shape.0.iter().zip(&below) {
            let mut places = 0..below.leaves;
            if let Some((parent, link)) = node.parent {
                let parent = &mut tree.switches[parent];
                places = parent.add_branch(topology.link(link).peer_port, below.leaves);
                let tier = |switch: SwitchId| topology.tier(switch.into());
                tree.climbs &= tier(parent.switch) > tier(node.switch);
                trunks.push((link, below.streams));
            }
            let (switch, sums) = (node.switch, below.sums);
            let up = node.parent.map(|(_, link)| topology.link_source(link).1);
            let (branches, summed_below) = (Vec::new(), Vec::new());
            let mut tree_switch = TreeSwitch { switch, up, places, branches, sums, summed_below };
            for &(member, link) in &node.members {
                let place = tree_switch.add_branch(topology.link(link).peer_port, 1).start;
                tree.leaves[place as usize] = Leaf { member, port: topology.link_source(link).1 };
                tree.links.push((link, 1));
            }
            tree.switches.push(tree_switch);
        }
        for (index, node) in shape.0.iter().enumerate().rev() {
            let own = &mut tree.switches[index];
            own.summed_below.sort_by_key(|places| places.start);
            let summed = if own.sums { vec![own.places.clone()] } else { own.summed_below.clone() };
            if let Some((parent, _)) = node.parent {
                tree.switches[parent].summed_below.extend(summed);
            }
        }
        tree.links.append(&mut trunks);
        let slowest = tree.links.iter().map(|&(link, _)| topology.link(link).rate).min();
        tree.wanted_pool =
            allocator.resources.pool_for(slowest.unwrap_or(Rate::MAX), tree.round_trip);
        tree.pool = tree.wanted_pool;
        tree
    }
}

impl TreeSwitch {
    fn add_branch(&mut self, port: PortId, leaves: u32) -> Range<u32> {
        let first = self.branches.last().map_or(self.places.start, |last| last.places.end);
        self.branches.push(Branch { port, places: first..first + leaves });
        first..first + leaves
    }
}

impl super::Resources {
    /// The slots that a tree would ask for, if it were `height` cables like this one high.
    pub fn pool_for_height(&self, cable: &Port, height: u32) -> u32 {
        let one_way = cable.latency + cable.rate.time_to_send(self.packet) + self.switch_latency;
        let levels = (one_way * 2 + self.unit_latency) * u64::from(height);
        self.pool_for(
            cable.rate,
            (levels + self.nic_latency * 2).saturating_sub(self.switch_latency),
        )
    }

    /// The bandwidth-delay product, and an eighth for queueing.
    fn pool_for(&self, rate: Rate, round_trip: Time) -> u32 {
        let packets = rate.bytes_in(round_trip).get() / self.packet.get().max(1);
        self.pool.unwrap_or((packets + packets / 8 + 2).min(1 << 24) as u32)
    }
}

fn subtrees(shape: &TreeShape, allocator: &TreeAllocator) -> Vec<Subtree> {
    let (topology, resources) = (&allocator.topology, &allocator.resources);
    let both_ways = |link| {
        let cable = topology.link(link);
        (cable.latency + cable.rate.time_to_send(resources.packet)) * 2
    };
    let mut below = vec![Subtree::default(); shape.0.len()];
    for (index, node) in shape.0.iter().enumerate().rev() {
        let through = topology.switch_latency(node.switch).unwrap_or(resources.switch_latency);
        let own = &mut below[index];
        for &(_, link) in &node.members {
            own.add(1, 1, both_ways(link) + resources.nic_latency * 2);
        }
        own.round_trip += through;
        own.sums = own.streams > 1 && resources.units[node.switch.index()].is_some();
        if own.sums {
            (own.streams, own.round_trip) = (1, own.round_trip + resources.unit_latency);
        }
        if let (Subtree { leaves, streams, round_trip, .. }, Some((parent, link))) =
            (*own, node.parent)
        {
            below[parent].add(leaves, streams, round_trip + both_ways(link) + through);
        }
    }
    below
}

impl Subtree {
    fn add(&mut self, leaves: u32, streams: u32, round_trip: Time) {
        self.leaves += leaves;
        self.streams += streams;
        self.round_trip = self.round_trip.max(round_trip);
    }
}
