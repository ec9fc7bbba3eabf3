//! The shape of a tree, built from its root by shortest paths that share as much as they can.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::distances::{Distances, UNREACHED};
use super::{Refusal, TreeAllocator};
use crate::{LinkId, NicId, SwitchId, Topology};

/// The NICs that hang from the same switches.
pub(super) struct NicGroup {
    /// Their indices in the request.
    members: Vec<u32>,
    distances: Arc<[u16]>,
}

impl NicGroup {
    pub fn all_of(nics: &[NicId], topology: &Topology, distances: &mut Distances) -> Vec<Self> {
        let mut by_switches: BTreeMap<Vec<SwitchId>, Vec<u32>> = BTreeMap::new();
        for (member, &nic) in (0..).zip(nics) {
            let switches = distances.neighbours(topology, nic.into()).map(|(switch, _)| switch);
            by_switches.entry(switches.collect()).or_default().push(member);
        }
        let group =
            |(switches, members)| Self { members, distances: distances.from(topology, switches) };
        by_switches.into_iter().map(group).collect()
    }

    pub fn distance(&self, switch: SwitchId) -> Option<u16> {
        Some(self.distances[switch.index()]).filter(|&hops| hops != UNREACHED)
    }
}

/// The switches of a tree, each after its parent.
pub(super) struct TreeShape(pub Vec<ShapeNode>);

pub(super) struct ShapeNode {
    pub switch: SwitchId,
    depth: u16,
    /// Its parent's index, and the link that leads there.
    pub parent: Option<(usize, LinkId)>,
    /// The NICs that hang from it: the index of each in the request, and its link.
    pub members: Vec<(u32, LinkId)>,
}

impl TreeShape {
    /// Every group must reach `root`.
    pub fn build(
        allocator: &TreeAllocator,
        root: SwitchId,
        nics: &[NicId],
        groups: &[NicGroup],
    ) -> Self {
        let mut shape = Self(vec![ShapeNode::new(root, 0, None)]);
        for group in groups {
            let last = shape.reach(group, allocator);
            let node = &mut shape.0[last];
            for &member in &group.members {
                let nic = nics[member as usize].into();
                let ports = allocator.distances.neighbours(&allocator.topology, nic);
                let links = ports.filter(|&(to, _)| to == node.switch).map(|(_, port)| port.link);
                let link = links.min_by_key(|link| allocator.streams[link.index()]);
                node.members.push((member, link.expect("a group to hang from this switch")));
            }
        }
        shape
    }

    /// Extends the tree to a switch of `group`, from as far along the way as it already goes.
    fn reach(&mut self, group: &NicGroup, allocator: &TreeAllocator) -> usize {
        let left = |switch: SwitchId| group.distances[switch.index()];
        let whole_way = left(self.0[0].switch);
        let is_on_the_way = |&index: &usize| {
            self.0[index].depth.checked_add(left(self.0[index].switch)) == Some(whole_way)
        };
        let on_the_way = (0..self.0.len()).filter(is_on_the_way);
        let mut last = on_the_way.max_by_key(|&index| self.0[index].depth).unwrap_or(0);
        while let ShapeNode { switch, depth, .. } = self.0[last]
            && left(switch) > 0
        {
            let neighbours = allocator.distances.neighbours(&allocator.topology, switch.into());
            let nearer = neighbours.filter(|&(next, _)| left(next) < left(switch));
            let (next, port) = nearer
                .min_by_key(|&(next, port)| {
                    let room = allocator.admits(next, 1, allocator.resources.sharing);
                    let is_full = room.is_err_and(|refusal| refusal != Refusal::NoRoot);
                    (is_full, room.is_err(), allocator.streams[port.link.index()])
                })
                .expect("a switch at a distance to have a neighbour that is nearer");
            let up = allocator.topology.reverse(port.link);
            self.0.push(ShapeNode::new(next, depth + 1, Some((last, up))));
            last = self.0.len() - 1;
        }
        last
    }
}

impl ShapeNode {
    fn new(switch: SwitchId, depth: u16, parent: Option<(usize, LinkId)>) -> Self {
        Self { switch, depth, parent, members: Vec::new() }
    }
}
