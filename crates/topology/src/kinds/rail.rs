//! Rail-optimised Clos fabrics, sized by the number of servers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::clos::{Clos, Uplinks};
use super::edge::Edge;
use super::limits::{MAX_RADIX, one_of, spine_ports, thinned};
use crate::{Attach, Settings, Slots, Topology, TopologyError, TopologyModel};

/// A Clos in which the same NIC of neighbouring servers shares a leaf. It has as few tiers as hold
/// the servers, and at most three.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rail {
    /// Servers.
    pub servers: u32,
    /// Ports on a switch. Half of a leaf's go to NICs.
    pub radix: u32,
    /// Separate copies of the fabric. Every NIC has a port of `link_rate` in each.
    pub planes: u32,
    /// A leaf's ports to NICs per uplink.
    pub oversubscription: f64,
    /// A spine's ports to leaves per port to a core. Pods grow if that leaves no whole number.
    pub core_oversubscription: f64,
    /// Whether every NIC has two ports in a plane, on twin leaves under the same spines.
    pub dual_tor: bool,
    /// Whether each rail is a fabric of its own, so that only the scale-up domain joins them.
    pub rail_only: bool,
}

impl Rail {
    /// One plane with full bisection.
    pub fn new(servers: u32, radix: u32) -> Self {
        Self {
            servers,
            radix,
            planes: 1,
            oversubscription: 1.0,
            core_oversubscription: 1.0,
            dual_tor: false,
            rail_only: false,
        }
    }
}

impl Default for Rail {
    fn default() -> Self {
        Self::new(128, 64)
    }
}

impl TopologyModel for Rail {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        settings.check()?;
        let rule = format!("even and from 4 to {MAX_RADIX}");
        one_of("radix", self.radix, 4..=MAX_RADIX, &rule, |radix| radix.is_multiple_of(2))?;
        let uplinks = thinned("oversubscription", self.oversubscription, self.radix / 2)?;
        let mut settings = settings.clone();
        let attach = *settings.links.attach.get_or_insert(Attach::Rail);
        let mut clos = match (self.rail_only, attach) {
            (false, _) => self.joined_rails(&settings, uplinks)?,
            (true, Attach::Rail) => self.separate_rails(&settings, uplinks)?,
            (true, _) => {
                let message = "`rail_only` needs `attach = \"rail\"`";
                return Err(TopologyError::at("topology.attach", message));
            }
        };
        clos.edge.copies = self.twins();
        clos.edge.hosts = self.servers;
        let mut builder = clos.in_planes(self.planes)?.builder(&settings)?;
        if clos.cores.switches == 0 && self.core_oversubscription != 1.0 {
            builder.assume("This fabric needs no cores, so `core_oversubscription` has no effect.");
        }
        builder.build()
    }
}

impl Rail {
    fn joined_rails(&self, settings: &Settings, uplinks: u32) -> Result<Clos, TopologyError> {
        let (half, nics) = (self.radix / 2, settings.server.nic_count());
        // Leaves are added a block at a time, and a pod holds whole blocks if it can.
        let block = if settings.links.attach == Some(Attach::Rail) { nics } else { 1 };
        let under_spine = half / self.twins();
        let per_pod = if under_spine < block { under_spine } else { under_spine / block * block };
        let split = |step: u32| {
            let ports = (per_pod * self.twins(), step * self.twins());
            spine_ports(self.core_oversubscription, ports, self.radix)
        };
        let (down, up) = split(block).or_else(|_| split(1))?;
        let per_pod = down / self.twins();
        let most_leaves =
            u64::from((self.radix * per_pod).max(self.radix / self.twins()) / block * block);
        self.check_servers(most_leaves * u64::from(half) / u64::from(nics))?;

        let endpoints = u64::from(self.servers) * u64::from(nics);
        let leaves = endpoints.div_ceil((half * block).into()) * u64::from(block);
        let edge = Edge::new(settings, leaves, half.into())?;
        Ok(if edge.leaves == 1 {
            Clos::two_tier(edge, Uplinks::default())
        } else if edge.leaves * self.twins() <= self.radix {
            Clos::two_tier(edge, self.bundled(uplinks, edge.leaves * self.twins()))
        } else {
            let cores = self.bundled(up, edge.leaves.div_ceil(per_pod));
            Clos {
                leaves_per_pod: per_pod,
                cores,
                ..Clos::two_tier(edge, Uplinks::single(uplinks))
            }
        })
    }

    /// Each rail is one switch or, if that is too small, a pod that no core joins to the others.
    fn separate_rails(&self, settings: &Settings, uplinks: u32) -> Result<Clos, TopologyError> {
        let (half, rails) = (self.radix / 2, settings.server.nic_count());
        self.check_servers((self.radix / self.twins() * half).into())?;
        let (leaves, per_leaf, spines) = if self.servers <= self.radix {
            (1, self.servers, Uplinks::default())
        } else {
            let leaves = self.servers.div_ceil(half);
            (leaves, half, self.bundled(uplinks, leaves * self.twins()))
        };
        let mut edge = Edge::new(settings, (leaves * rails).into(), per_leaf.into())?;
        edge.slots = Slots::new(Attach::Rail, rails, rails, leaves * per_leaf);
        Ok(Clos { leaves_per_pod: leaves, ..Clos::two_tier(edge, spines) })
    }

    fn check_servers(&self, most: u64) -> Result<(), TopologyError> {
        if most == 0 {
            let message = format!("switches of {} ports cannot join so many rails", self.radix);
            return Err(TopologyError::at("topology.radix", message));
        }
        let rule = format!("from 1 to {most} with switches of {} ports", self.radix);
        one_of("servers", self.servers, 1..=most.try_into().unwrap_or(u32::MAX), &rule, |_| true)
    }

    /// The fewest switches that take `ports` uplinks from each of so many `children` evenly.
    fn bundled(&self, ports: u32, children: u32) -> Uplinks {
        let widest = (1..=self.radix / children).rev().find(|&bundle| ports.is_multiple_of(bundle));
        let bundle = widest.unwrap_or(1);
        Uplinks { switches: ports / bundle, bundle }
    }

    fn twins(&self) -> u32 {
        1 + u32::from(self.dual_tor)
    }
}
