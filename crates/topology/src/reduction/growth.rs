//! Growing a tree from its root, by shortest paths that share as much as they can.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::distances::{Distances, UNREACHED};
use super::{Forest, Refusal};
use crate::{LinkId, NicId, SwitchId, Topology};

/// The NICs that hang from the same switches.
pub(super) struct Cluster {
    /// Their indices in the request.
    members: Vec<u32>,
    distances: Arc<[u16]>,
}

impl Cluster {
    pub fn gather(nics: &[NicId], topology: &Topology, distances: &mut Distances) -> Vec<Self> {
        let mut by_switches: BTreeMap<Vec<SwitchId>, Vec<u32>> = BTreeMap::new();
        for (member, &nic) in (0..).zip(nics) {
            let switches = distances.neighbours(topology, nic.into()).map(|(switch, _)| switch);
            by_switches.entry(switches.collect()).or_default().push(member);
        }
        let cluster =
            |(switches, members)| Self { members, distances: distances.from(topology, switches) };
        by_switches.into_iter().map(cluster).collect()
    }

    pub fn distance(&self, switch: SwitchId) -> Option<u16> {
        Some(self.distances[switch.index()]).filter(|&hops| hops != UNREACHED)
    }
}

/// The switches of a tree, each after its parent.
pub(super) struct Sapling(pub Vec<Shoot>);

pub(super) struct Shoot {
    pub switch: SwitchId,
    depth: u16,
    /// Its parent's index, and the link that leads there.
    pub parent: Option<(usize, LinkId)>,
    /// The NICs that hang from it: the index of each in the request, and its link.
    pub members: Vec<(u32, LinkId)>,
}

impl Sapling {
    /// Every cluster must reach `root`.
    pub fn grow(forest: &Forest, root: SwitchId, nics: &[NicId], clusters: &[Cluster]) -> Self {
        let mut sapling = Self(vec![Shoot::new(root, 0, None)]);
        for cluster in clusters {
            let last = sapling.reach(cluster, forest);
            let shoot = &mut sapling.0[last];
            for &member in &cluster.members {
                let nic = nics[member as usize].into();
                let ports = forest.distances.neighbours(&forest.topology, nic);
                let links = ports.filter(|&(to, _)| to == shoot.switch).map(|(_, port)| port.link);
                let link = links.min_by_key(|link| forest.streams[link.index()]);
                shoot.members.push((member, link.expect("a cluster to hang from this switch")));
            }
        }
        sapling
    }

    /// Extends the tree to a switch of `cluster`, from as far along the way as it already goes.
    fn reach(&mut self, cluster: &Cluster, forest: &Forest) -> usize {
        let left = |switch: SwitchId| cluster.distances[switch.index()];
        let whole_way = left(self.0[0].switch);
        let is_on_the_way = |&index: &usize| {
            self.0[index].depth.checked_add(left(self.0[index].switch)) == Some(whole_way)
        };
        let on_the_way = (0..self.0.len()).filter(is_on_the_way);
        let mut last = on_the_way.max_by_key(|&index| self.0[index].depth).unwrap_or(0);
        while let Shoot { switch, depth, .. } = self.0[last]
            && left(switch) > 0
        {
            let neighbours = forest.distances.neighbours(&forest.topology, switch.into());
            let nearer = neighbours.filter(|&(next, _)| left(next) < left(switch));
            let (next, port) = nearer
                .min_by_key(|&(next, port)| {
                    let room = forest.admits(next, 1, forest.resources.sharing);
                    let is_full = room.is_err_and(|refusal| refusal != Refusal::NoRoot);
                    (is_full, room.is_err(), forest.streams[port.link.index()])
                })
                .expect("a switch at a distance to have a neighbour that is nearer");
            let up = forest.topology.reverse(port.link);
            self.0.push(Shoot::new(next, depth + 1, Some((last, up))));
            last = self.0.len() - 1;
        }
        last
    }
}

impl Shoot {
    fn new(switch: SwitchId, depth: u16, parent: Option<(usize, LinkId)>) -> Self {
        Self { switch, depth, parent, members: Vec::new() }
    }
}
