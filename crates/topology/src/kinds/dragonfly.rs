//! Dragonfly: fully meshed groups of routers, with cables between every two groups.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::covering::blocks;
use super::edge::Edge;
use super::limits::{MAX_RADIX, within};
use super::ports::{PortsByPart, neighbours, neighbours_in};
use crate::{
    PortClass, RoutingScheme, Rules, Settings, Slots, SwitchId, Topology, TopologyError,
    TopologyModel,
};

/// Fully meshed groups of routers, every two of which are joined by a cable or several.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Dragonfly {
    /// Servers on a router.
    pub hosts_per_router: u32,
    /// Routers in a group.
    pub routers_per_group: u32,
    /// A router's ports to other groups.
    pub global_ports: u32,
    /// Groups; by default the most, which is one more than a group has global ports.
    pub groups: Option<u32>,
}

impl Dragonfly {
    /// The largest fabric of such groups.
    pub fn new(hosts_per_router: u32, routers_per_group: u32, global_ports: u32) -> Self {
        Self { hosts_per_router, routers_per_group, global_ports, groups: None }
    }
}

impl Default for Dragonfly {
    fn default() -> Self {
        Self::new(2, 4, 2)
    }
}

impl TopologyModel for Dragonfly {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        let size = self.routers_per_group;
        within("hosts_per_router", self.hosts_per_router, 1..=MAX_RADIX)?;
        within("routers_per_group", size, 1..=MAX_RADIX)?;
        within("global_ports", self.global_ports, 1..=MAX_RADIX)?;
        let ports = size * self.global_ports;
        let groups = self.groups.unwrap_or(ports + 1);
        within("groups", groups, 2..=ports + 1)?;

        let routers = u64::from(groups) * u64::from(size);
        let edge = Edge::of_servers(settings, routers, self.hosts_per_router)?;
        let cables = routers * u64::from(size - 1 + self.global_ports) / 2;
        let mut builder = edge.builder(settings, 0, cables)?;
        for router in 0..edge.leaves {
            for later in router + 1..(router / size + 1) * size {
                builder.connect(SwitchId(router), SwitchId(later), settings.switch_cable());
            }
        }
        for ends in global_cables(groups, ports) {
            let [a, b] = ends.map(|(group, port)| SwitchId(group * size + port % size));
            builder.connect(a, b, settings.core_cable());
        }
        edge.add_level(&mut builder, "group", size);
        builder.route_by(Scheme { edge, size });
        builder.build()
    }
}

/// As many cables between every two `groups` as their `ports` allow. An end is a group and one of
/// its ports.
pub(super) fn global_cables(groups: u32, ports: u32) -> impl Iterator<Item = [(u32, u32); 2]> {
    let copies = ports / (groups - 1);
    blocks(groups, 2).into_iter().flat_map(move |pair| {
        (0..copies).map(move |copy| {
            [pair[0], pair[1]].map(|member| (member.unit, member.position * copies + copy))
        })
    })
}

/// A local hop, a global one, and a local one on the second lane.
#[derive(Debug)]
struct Scheme {
    edge: Edge,
    size: u32,
}

impl RoutingScheme for Scheme {
    fn slots(&self) -> Slots {
        self.edge.slots
    }

    fn rules(&self, topology: &Topology, SwitchId(router): SwitchId) -> Rules {
        let (group, size) = (router / self.size, self.size);
        let mates = || neighbours_in(topology, router, group * size..(group + 1) * size);
        let exits = |router| neighbours(topology, router).map(|(port, peer)| (port, peer / size));
        let through = |(port, mate)| exits(group * size + mate).map(move |(_, to)| (port, to));
        let local = PortsByPart::new(mates());
        let global =
            PortsByPart::new(exits(router)).or_else(PortsByPart::new(mates().flat_map(through)));
        self.edge
            .rules(topology, router)
            .or(self.edge.slots_of(group, size), self.edge.per_leaf, |mate| local.to(mate))
            .or(self.edge.all_slots(), size * self.edge.per_leaf, |group| global.to(group))
    }

    fn max_hops(&self) -> u32 {
        if self.size == 1 { 3 } else { 5 }
    }

    fn lanes(&self) -> u8 {
        2
    }

    fn port_class(&self, switch: SwitchId, peer: SwitchId) -> PortClass {
        PortClass::new(0, switch.0 / self.size != peer.0 / self.size)
    }

    fn detour_unit(&self) -> Option<u32> {
        Some(self.size * self.edge.per_leaf)
    }

    fn turning_zone(&self, SwitchId(router): SwitchId) -> Range<u32> {
        self.edge.slots_of(router / self.size, self.size)
    }
}
