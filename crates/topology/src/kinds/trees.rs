//! The star, the leaf-spine and the fat tree.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::clos::{Clos, Uplinks};
use super::edge::Edge;
use super::limits::{MAX_RADIX, even_radix, spine_ports, thinned, within};
use crate::{Settings, Topology, TopologyError, TopologyModel};

/// A three-tier fat tree of `radix`³/4 endpoints.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FatTree {
    /// Ports on a switch.
    pub radix: u32,
    /// A leaf's endpoints per uplink. The endpoints stay; uplinks, spines and cores go.
    pub oversubscription: f64,
    /// A spine's ports to leaves per port to a core. Pods grow if that leaves no whole number.
    pub core_oversubscription: f64,
    /// Separate copies of the fabric. Every NIC has a port of `link_rate` in each.
    pub planes: u32,
}

impl FatTree {
    /// A fat tree with full bisection.
    pub fn new(radix: u32) -> Self {
        Self { radix, oversubscription: 1.0, core_oversubscription: 1.0, planes: 1 }
    }
}

impl Default for FatTree {
    fn default() -> Self {
        Self::new(8)
    }
}

impl TopologyModel for FatTree {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        even_radix(self.radix)?;
        let half = self.radix / 2;
        let spines = Uplinks::single(thinned("oversubscription", self.oversubscription, half)?);
        let edge = Edge::new(settings, (self.radix * half).into(), half.into())?;
        let (leaves_per_pod, up) = spine_ports(self.core_oversubscription, (half, 1), self.radix)?;
        let cores = Uplinks::single(up);
        Clos { edge, planes: 1, leaves_per_pod, spines, cores }
            .in_planes(self.planes)?
            .build(settings)
    }
}

/// Two tiers, with one cable from every leaf to every spine.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LeafSpine {
    /// Switches that servers plug into.
    pub leaves: u32,
    /// Switches that join the leaves.
    pub spines: u32,
    /// Servers per leaf.
    pub hosts_per_leaf: u32,
    /// Separate copies of the fabric. Every NIC has a port of `link_rate` in each.
    pub planes: u32,
}

impl LeafSpine {
    /// From its three counts.
    pub fn new(leaves: u32, spines: u32, hosts_per_leaf: u32) -> Self {
        Self { leaves, spines, hosts_per_leaf, planes: 1 }
    }
}

impl Default for LeafSpine {
    fn default() -> Self {
        Self::new(8, 8, 8)
    }
}

impl TopologyModel for LeafSpine {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        within("leaves", self.leaves, 1..=u16::MAX.into())?;
        within("spines", self.spines, u32::from(self.leaves > 1)..=MAX_RADIX)?;
        within("hosts_per_leaf", self.hosts_per_leaf, 1..=u16::MAX.into())?;
        let edge = Edge::of_servers(settings, self.leaves.into(), self.hosts_per_leaf)?;
        Clos::two_tier(edge, Uplinks::single(self.spines)).in_planes(self.planes)?.build(settings)
    }
}

/// Every server on one switch.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Star {
    /// Servers.
    pub hosts: u32,
}

impl Star {
    /// A star of so many servers.
    pub fn new(hosts: u32) -> Self {
        Self { hosts }
    }
}

impl Default for Star {
    fn default() -> Self {
        Self::new(16)
    }
}

impl TopologyModel for Star {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        settings.check()?;
        within("hosts", self.hosts, 1..=u32::from(u16::MAX) / settings.server.nic_count())?;
        LeafSpine::new(1, 0, self.hosts).build(settings)
    }
}
