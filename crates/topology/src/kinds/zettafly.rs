//! Zettafly: non-blocking groups, joined by one layer of global routers.
//!
//! The two layers and their properties are from Dong et al., ISCA 2025. The wiring is our own.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::covering::{Member, blocks, blocks_per_unit};
use super::groups::Groups;
use super::limits::{even_radix, one_of, thinned, within};
use super::ports::{PortsByPart, neighbours_in};
use crate::{
    Builder, RoutingScheme, Rules, Settings, Slots, SwitchId, Topology, TopologyError,
    TopologyModel,
};

/// Regions of non-blocking groups, where a minimal route crosses at most one global router.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Zettafly {
    /// Ports on a switch. A group has (radix/2)² endpoints.
    pub radix: u32,
    /// Regions in the plan. Two make a three-tier fat tree.
    pub regions: u32,
    /// Groups in a region; radix/2 by default. With fewer, a router joins radix/groups regions.
    pub groups: Option<u32>,
    /// A spine's ports to leaves per global port.
    pub taper: f64,
    /// How many of the planned regions are built; all by default.
    pub built_regions: Option<u32>,
    /// How many of each region's planned groups are built; all by default.
    pub built_groups: Option<u32>,
}

impl Zettafly {
    /// The full fabric, without taper.
    pub fn new(radix: u32, regions: u32) -> Self {
        Self { radix, regions, groups: None, taper: 1.0, built_regions: None, built_groups: None }
    }
}

impl Default for Zettafly {
    fn default() -> Self {
        Self::new(8, 5)
    }
}

impl TopologyModel for Zettafly {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        let size = Dimensions::new(self)?;
        let groups = Groups::new(settings, size.built_regions * size.built_groups, size.side)?;
        let routers = size.global_routers();
        let members: u64 = routers.iter().map(|router| router.len() as u64).sum();
        let cables = members * u64::from(size.built_groups);
        let mut builder = groups.builder(settings, routers.len() as u64, cables)?;
        for (router, ports) in builder.add_switches("core", routers.len() as u32).zip(&routers) {
            for &GlobalPort { region, port } in ports {
                for group in region * size.built_groups..(region + 1) * size.built_groups {
                    let spine = groups.spine_with(group, port);
                    builder.connect(spine, SwitchId(router), settings.core_cable());
                }
            }
        }
        groups.edge.add_level(&mut builder, "region", size.built_groups * size.side);
        builder.route_by(Scheme { groups, groups_per_region: size.built_groups, routers });
        builder.build()
    }
}

/// Parameters that are known to work.
struct Dimensions {
    side: u32,
    regions: u32,
    regions_per_router: u32,
    global_ports: u32,
    built_regions: u32,
    built_groups: u32,
}

/// The port that every group of a region has for one router.
#[derive(Clone, Copy, Debug)]
struct GlobalPort {
    region: u32,
    port: u32,
}

impl Dimensions {
    fn new(config: &Zettafly) -> Result<Self, TopologyError> {
        even_radix(config.radix)?;
        let side = config.radix / 2;
        let groups = config.groups.unwrap_or(side);
        within("groups", groups, 1..=side)?;
        let global_ports = side * thinned("taper", config.taper, side)?;
        let (regions, regions_per_router) = (config.regions, config.radix / groups);
        let rule = format!("at least 2, and few enough for a group's {global_ports} global ports");
        let fits = |regions| blocks_per_unit(regions, regions_per_router) <= global_ports;
        one_of("regions", regions, 2..=1 << 16, &rule, fits)?;
        let endpoints = u64::from(regions) * u64::from(groups) * u64::from(side * side);
        Builder::check_size(endpoints, 0, 0)?;

        let built_regions = config.built_regions.unwrap_or(regions);
        let built_groups = config.built_groups.unwrap_or(groups);
        within("built_regions", built_regions, 1..=regions)?;
        within("built_groups", built_groups, 1..=groups)?;
        Ok(Self { side, regions, regions_per_router, global_ports, built_regions, built_groups })
    }

    /// The global wiring. Every block of regions gets as many routers as the ports allow. Ports
    /// follow the plan and not what is built, so growing moves no cable.
    fn global_routers(&self) -> Vec<Vec<GlobalPort>> {
        let copies = self.global_ports / blocks_per_unit(self.regions, self.regions_per_router);
        let mut routers = Vec::new();
        for mut members in blocks(self.regions, self.regions_per_router) {
            members.retain(|member| member.unit < self.built_regions);
            if members.len() as u32 * self.built_groups >= 2 {
                routers.extend((0..copies).map(|copy| {
                    let port = |member: &Member| GlobalPort {
                        region: member.unit,
                        port: member.position * copies + copy,
                    };
                    members.iter().map(port).collect()
                }));
            }
        }
        routers
    }
}

/// A router that joins no more regions than this has a rule for each, in place of a table of every
/// group in the fabric. Rules are tried in turn.
const FEW_REGIONS: usize = 4;

/// Routes go up and then down, so one lane is enough.
#[derive(Debug)]
struct Scheme {
    groups: Groups,
    groups_per_region: u32,
    routers: Vec<Vec<GlobalPort>>,
}

impl Scheme {
    fn first_router(&self) -> u32 {
        self.groups.spines().end
    }

    fn router_rules(&self, topology: &Topology, switch: u32) -> Rules {
        let (side, groups) = (self.groups.side, self.groups_per_region);
        let spines = neighbours_in(topology, switch, self.groups.spines());
        let ports = PortsByPart::new(spines.map(|(port, spine)| (port, spine / side)));
        let (ends, per_group) =
            (&self.routers[(switch - self.first_router()) as usize], side * side);
        if ends.len() > FEW_REGIONS {
            return Rules::none()
                .or(self.groups.edge.all_slots(), per_group, |group| ports.to(group));
        }
        ends.iter().fold(Rules::none(), |rules, end| {
            let first = end.region * groups;
            let slots = first * per_group..(first + groups) * per_group;
            rules.or(slots, per_group, |group| ports.to(first + group))
        })
    }
}

impl RoutingScheme for Scheme {
    fn slots(&self) -> Slots {
        self.groups.edge.slots
    }

    fn rules(&self, topology: &Topology, SwitchId(switch): SwitchId) -> Rules {
        if switch >= self.first_router() {
            return self.router_rules(topology, switch);
        }
        self.groups.rules(topology, switch, self.groups_per_region, |spine| {
            neighbours_in(topology, spine, self.first_router()..u32::MAX).flat_map(
                |(port, router)| {
                    self.routers[router as usize].iter().map(move |end| (port, end.region))
                },
            )
        })
    }

    fn max_hops(&self) -> u32 {
        if self.routers.is_empty() { 4 } else { 6 }
    }

    fn detour_unit(&self) -> Option<u32> {
        Some(self.groups_per_region * self.groups.side.pow(2))
    }

    fn turning_zone(&self, SwitchId(switch): SwitchId) -> Range<u32> {
        if switch < self.first_router() { self.groups.slots_around(switch) } else { 0..0 }
    }
}
