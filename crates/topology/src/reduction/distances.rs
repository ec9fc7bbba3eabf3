//! How far every switch is from the switches of one NIC.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::{Device, LinkId, Port, SwitchId, Topology};

pub(super) const UNREACHED: u16 = u16::MAX;

/// Searches that have been made, over the links that are up.
#[derive(Clone, Debug)]
pub(super) struct Distances {
    down: BTreeSet<LinkId>,
    known: BTreeMap<Vec<SwitchId>, Arc<[u16]>>,
}

impl Distances {
    pub fn new(topology: &Topology, down: &[LinkId]) -> Self {
        let both_ways = down.iter().flat_map(|&link| [link, topology.reverse(link)]);
        Self { down: both_ways.collect(), known: BTreeMap::new() }
    }

    pub fn is_intact(&self) -> bool {
        self.down.is_empty()
    }

    pub fn is_down(&self, link: LinkId) -> bool {
        self.down.contains(&link)
    }

    /// The switches next to `device`, each with the port that leads to it.
    pub fn neighbours(
        &self,
        topology: &Topology,
        device: Device,
    ) -> impl Iterator<Item = (SwitchId, Port)> {
        topology.ports(device).filter_map(|port| match port.peer {
            Device::Switch(switch) if !self.is_down(port.link) => Some((switch, port)),
            _ => None,
        })
    }

    /// By switch: the links to the nearest of `starts`.
    pub fn from(&mut self, topology: &Topology, starts: Vec<SwitchId>) -> Arc<[u16]> {
        if let Some(known) = self.known.get(&starts) {
            return known.clone();
        }
        let mut hops = vec![UNREACHED; topology.switch_count() as usize];
        starts.iter().for_each(|start| hops[start.index()] = 0);
        let mut frontier = VecDeque::from(starts.clone());
        while let Some(switch) = frontier.pop_front() {
            for (next, _) in self.neighbours(topology, switch.into()) {
                if hops[next.index()] == UNREACHED && hops[switch.index()] + 1 < UNREACHED {
                    hops[next.index()] = hops[switch.index()] + 1;
                    frontier.push_back(next);
                }
            }
        }
        self.known.entry(starts).or_insert(hops.into()).clone()
    }
}
