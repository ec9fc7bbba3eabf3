//! Dragonfly+: groups of leaves and spines, with cables straight between the groups' spines.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::dragonfly::global_cables;
use super::groups::Groups;
use super::limits::{even_radix, within};
use super::ports::neighbours_in;
use crate::{
    RoutingScheme, Rules, Settings, Slots, SwitchId, Topology, TopologyError, TopologyModel,
};

/// Non-blocking two-tier groups, every two of which are joined by a cable or several.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DragonflyPlus {
    /// Ports on a switch. A group has (radix/2)² endpoints and as many global ports.
    pub radix: u32,
    /// Groups; by default the most, which is one more than a group has global ports.
    pub groups: Option<u32>,
}

impl DragonflyPlus {
    /// The largest fabric of this radix.
    pub fn new(radix: u32) -> Self {
        Self { radix, groups: None }
    }
}

impl Default for DragonflyPlus {
    fn default() -> Self {
        Self::new(8)
    }
}

impl TopologyModel for DragonflyPlus {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        even_radix(self.radix)?;
        let side = self.radix / 2;
        let count = self.groups.unwrap_or(side * side + 1);
        within("groups", count, 2..=side * side + 1)?;
        let groups = Groups::new(settings, count, side)?;
        let mut builder = groups.builder(settings, 0, u64::from(count * side * side / 2))?;
        for ends in global_cables(count, side * side) {
            let [a, b] = ends.map(|(group, port)| groups.spine_with(group, port));
            builder.connect(a, b, settings.core_cable());
        }
        builder.route_by(Scheme(groups));
        builder.build()
    }
}

/// Routes go up, across once, and down, so one lane is enough.
#[derive(Debug)]
struct Scheme(Groups);

impl RoutingScheme for Scheme {
    fn slots(&self) -> Slots {
        self.0.edge.slots
    }

    fn rules(&self, topology: &Topology, SwitchId(switch): SwitchId) -> Rules {
        self.0.rules(topology, switch, 1, |spine| {
            let peers = neighbours_in(topology, spine, self.0.spines());
            peers.map(|(port, peer)| (port, peer / self.0.side))
        })
    }

    fn max_hops(&self) -> u32 {
        5
    }

    fn detour_unit(&self) -> Option<u32> {
        Some(self.0.side.pow(2))
    }

    fn turning_zone(&self, SwitchId(switch): SwitchId) -> Range<u32> {
        self.0.slots_around(switch)
    }
}
