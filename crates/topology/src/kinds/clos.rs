//! Folded Clos networks of one to three tiers, which several kinds are made of.

use std::ops::Range;

use super::edge::Edge;
use super::limits::within;
use crate::{Builder, RoutingScheme, Rules, Settings, Slots, SwitchId, Topology, TopologyError};

/// Pods of leaves, each joined to all of the pod's spines. The `i`-th spines of all pods share a
/// set of cores. Every plane has its own copy of all three tiers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clos {
    pub edge: Edge,
    /// Divides `edge.copies`; the rest of that is twin leaves within a plane.
    pub planes: u32,
    pub leaves_per_pod: u32,
    pub spines: Uplinks,
    pub cores: Uplinks,
}

/// How a switch is joined to the tier above it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Uplinks {
    pub switches: u32,
    /// Parallel cables to each.
    pub bundle: u32,
}

impl Uplinks {
    pub fn single(switches: u32) -> Self {
        Self { switches, bundle: 1 }
    }

    fn ports(self) -> u32 {
        self.switches * self.bundle
    }
}

impl Clos {
    /// One pod in one plane, with no cores.
    pub fn two_tier(edge: Edge, spines: Uplinks) -> Self {
        Self { edge, planes: 1, leaves_per_pod: edge.leaves, spines, cores: Uplinks::default() }
    }

    /// So many copies of what is one plane so far.
    pub fn in_planes(self, planes: u32) -> Result<Self, TopologyError> {
        within("planes", planes, 1..=64)?;
        Ok(Self { edge: Edge { copies: self.edge.copies * planes, ..self.edge }, planes, ..self })
    }

    pub fn build(self, settings: &Settings) -> Result<Topology, TopologyError> {
        self.builder(settings)?.build()
    }

    pub fn builder(self, settings: &Settings) -> Result<Builder, TopologyError> {
        let per_pod = u64::from(self.planes) * u64::from(self.spines.switches);
        let spines = per_pod * u64::from(self.pods());
        let cores = per_pod * u64::from(self.cores.switches);
        let cables = u64::from(self.leaf_count()) * u64::from(self.spines.ports())
            + spines * u64::from(self.cores.ports());
        let mut builder = self.edge.builder(settings, spines + cores, cables)?;
        builder.add_switches("spine", spines as u32);
        builder.add_switches("core", cores as u32);
        self.connect_tiers(&mut builder, settings);
        if self.cores.switches > 0 {
            self.edge.add_level(&mut builder, "pod", self.leaves_per_pod);
        }
        builder.route_by(self);
        Ok(builder)
    }

    /// Lower tiers first, so that every switch's ports lead down in slot order and then up.
    fn connect_tiers(&self, builder: &mut Builder, settings: &Settings) {
        let mut connect = |lower: u32, first_upper: u32, uplinks: Uplinks, cable| {
            for port in 0..uplinks.ports() {
                let upper = SwitchId(first_upper + port / uplinks.bundle);
                builder.connect(SwitchId(lower), upper, cable);
            }
        };
        for leaf in 0..self.leaf_count() {
            let pod = leaf / self.edge.copies / self.leaves_per_pod;
            let plane = leaf % self.edge.copies / self.twins();
            let first_spine = (pod * self.planes + plane) * self.spines.switches;
            connect(leaf, self.leaf_count() + first_spine, self.spines, settings.switch_cable());
        }
        for spine in 0..self.spine_count() {
            let first_core = spine % self.spines_per_pod() * self.cores.switches;
            let all_below = self.leaf_count() + self.spine_count();
            let (spine, first_core) = (self.leaf_count() + spine, all_below + first_core);
            connect(spine, first_core, self.cores, settings.core_cable());
        }
    }

    fn pods(&self) -> u32 {
        self.edge.leaves.div_ceil(self.leaves_per_pod)
    }

    fn twins(&self) -> u32 {
        self.edge.copies / self.planes
    }

    fn leaf_count(&self) -> u32 {
        self.edge.leaves * self.edge.copies
    }

    fn spines_per_pod(&self) -> u32 {
        self.planes * self.spines.switches
    }

    fn spine_count(&self) -> u32 {
        self.pods() * self.spines_per_pod()
    }

    fn tiers(&self) -> u32 {
        1 + u32::from(self.spines.switches > 0) + u32::from(self.cores.switches > 0)
    }
}

impl RoutingScheme for Clos {
    fn slots(&self) -> Slots {
        self.edge.slots
    }

    fn rules(&self, topology: &Topology, switch: SwitchId) -> Rules {
        let ports = topology.port_count(switch.into()) as u16;
        let last = |uplinks: Uplinks| ports - uplinks.ports() as u16..ports;
        let Some(spine) = switch.0.checked_sub(self.leaf_count()) else {
            let below = self.edge.slots_of(switch.0 / self.edge.copies, 1);
            return Rules::tree(below, 1, 1, last(self.spines));
        };
        if spine < self.spine_count() {
            let below = self.edge.slots_of(spine / self.spines_per_pod(), self.leaves_per_pod);
            let bundle = (self.spines.bundle * self.twins()) as u16;
            return Rules::tree(below, self.edge.per_leaf, bundle, last(self.cores));
        }
        let per_pod = self.leaves_per_pod * self.edge.per_leaf;
        Rules::tree(0..self.pods() * per_pod, per_pod, self.cores.bundle as u16, 0..0)
    }

    fn max_hops(&self) -> u32 {
        2 * self.tiers()
    }

    fn reach(&self, slot: u32) -> Range<u32> {
        let leaves = match self.tiers() {
            1 => 1,
            2 => self.leaves_per_pod,
            _ => self.edge.leaves,
        };
        self.edge.slots_of(slot / (leaves * self.edge.per_leaf), leaves)
    }
}
