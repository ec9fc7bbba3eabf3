//! Non-blocking groups of leaves and spines, which Zettafly and Dragonfly+ join in different ways.

use std::ops::Range;

use super::edge::Edge;
use super::ports::{PortsByPart, neighbours_in};
use crate::{Builder, Rules, Settings, SwitchId, Topology, TopologyError};

/// Each group has `side` leaves of `side` slots, all joined to its `side` spines.
#[derive(Clone, Copy, Debug)]
pub(super) struct Groups {
    pub edge: Edge,
    pub side: u32,
}

impl Groups {
    pub fn new(settings: &Settings, groups: u32, side: u32) -> Result<Self, TopologyError> {
        let edge = Edge::new(settings, u64::from(groups) * u64::from(side), side.into())?;
        Ok(Self { edge, side })
    }

    /// Starts a topology with the groups, to which so many `routers` and `cables` will be added.
    pub fn builder(
        &self,
        settings: &Settings,
        routers: u64,
        cables: u64,
    ) -> Result<Builder, TopologyError> {
        let spines = u64::from(self.edge.leaves);
        let local_cables = spines * u64::from(self.side);
        let mut builder = self.edge.builder(settings, spines + routers, local_cables + cables)?;
        builder.add_switches("spine", self.edge.leaves);
        for leaf in 0..self.edge.leaves {
            for spine in self.spines_of(self.group_of(leaf)) {
                builder.connect(SwitchId(leaf), SwitchId(spine), settings.switch_cable());
            }
        }
        self.edge.add_level(&mut builder, "group", self.side);
        Ok(builder)
    }

    /// The spine that has a group's global port number `port`.
    pub fn spine_with(&self, group: u32, port: u32) -> SwitchId {
        SwitchId(self.spines_of(group).start + port % self.side)
    }

    /// The numbers of all spines. Leaves come before them, and global routers after.
    pub fn spines(&self) -> Range<u32> {
        self.edge.leaves..2 * self.edge.leaves
    }

    fn spines_of(&self, group: u32) -> Range<u32> {
        let first = self.edge.leaves + group * self.side;
        first..first + self.side
    }

    /// The group of a leaf or a spine.
    pub fn group_of(&self, switch: u32) -> u32 {
        switch % self.edge.leaves / self.side
    }

    /// The slots in the group of a leaf or a spine.
    pub fn slots_around(&self, switch: u32) -> Range<u32> {
        self.edge.slots_of(self.group_of(switch), self.side)
    }

    /// The rules of a leaf or a spine. The fabric is divided into units of `groups_per_unit`, and
    /// `exits` gives a spine's global ports, each with a unit that it leads to.
    pub fn rules<E: Iterator<Item = (u32, u32)>>(
        &self,
        topology: &Topology,
        switch: u32,
        groups_per_unit: u32,
        exits: impl Fn(u32) -> E,
    ) -> Rules {
        let (group, side) = (self.slots_around(switch), self.side);
        let (local, global) = if self.spines().contains(&switch) {
            (Rules::none().or(group, side, |leaf| [leaf]), PortsByPart::new(exits(switch)))
        } else {
            let spines = || neighbours_in(topology, switch, self.spines());
            let through = |(port, spine): (u32, u32)| {
                exits(self.spines().start + spine).map(move |(_, unit)| (port, unit))
            };
            let own = self.edge.rules(topology, switch);
            let local = own.or(group, side * side, |_| spines().map(|(port, _)| port));
            (local, PortsByPart::new(spines().flat_map(through)))
        };
        local.or(self.edge.all_slots(), groups_per_unit * side * side, |unit| global.to(unit))
    }
}
