//! Reading a switch's routes off its cables.

use std::ops::Range;

use crate::{Device, SwitchId, Topology};

/// The ports of `switch` that lead to other switches, each with the number of that switch.
pub(super) fn neighbours(topology: &Topology, switch: u32) -> impl Iterator<Item = (u32, u32)> {
    let ports = topology.ports(SwitchId(switch).into()).zip(0..);
    ports.filter_map(|(port, index)| match port.peer {
        Device::Switch(peer) => Some((index, peer.0)),
        Device::Nic(_) => None,
    })
}

/// The same for those neighbours that are `among` the given switches, counted from the first.
pub(super) fn neighbours_in(
    topology: &Topology,
    switch: u32,
    among: Range<u32>,
) -> impl Iterator<Item = (u32, u32)> {
    let Range { start, end } = among;
    let inside = neighbours(topology, switch).filter(move |(_, peer)| (start..end).contains(peer));
    inside.map(move |(port, peer)| (port, peer - start))
}

/// The ports that lead to each of some parts of a fabric.
pub(super) struct PortsByPart(Vec<(u32, u32)>);

impl PortsByPart {
    /// From pairs of a port and a part that it leads to.
    pub fn new(pairs: impl Iterator<Item = (u32, u32)>) -> Self {
        let mut by_part: Vec<_> = pairs.map(|(port, part)| (part, port)).collect();
        by_part.sort_unstable();
        by_part.dedup();
        Self(by_part)
    }

    pub fn to(&self, part: u32) -> impl Iterator<Item = u32> {
        let rest = &self.0[self.0.partition_point(|&(other, _)| other < part)..];
        rest.iter().take_while(move |&&(other, _)| other == part).map(|&(_, port)| port)
    }

    /// These ports where there are any, and those of `longer` to the other parts.
    pub fn or_else(mut self, longer: Self) -> Self {
        let is_new = |&(part, _): &(u32, u32)| self.to(part).next().is_none();
        let added: Vec<_> = longer.0.into_iter().filter(is_new).collect();
        self.0.extend(added);
        self.0.sort_unstable();
        self
    }
}
