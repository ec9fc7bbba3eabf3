//! The routes of one device.

use std::ops::Range;
use std::sync::Arc;

use super::scheme::{NO_PORT, Ranges, Shape, Tree};
use super::tables::Tables;
use crate::graph::Node;
use crate::{Device, NicId, PortClass, PortId, RoutingScheme, Rules, Slots, Topology, ecmp};

/// What one switch or NIC needs to forward packets.
#[derive(Clone, Debug)]
pub struct Forwarding {
    lookup: Lookup,
    slots: Slots,
    /// By port; empty where packets never change lane.
    classes: Box<[PortClass]>,
    zone: Zone,
}

/// Routes with no table and no branch, so that several packets can be routed at once.
#[derive(Clone, Copy, Debug)]
pub struct Formula {
    tree: Tree,
    slots: Slots,
}

impl Formula {
    /// Whether [`Self::port`] must allow for rails, which is slower.
    #[inline]
    pub fn has_rails(&self) -> bool {
        self.slots.has_rails()
    }

    /// What [`Forwarding::next_hop`] gives, with port 65,535 in place of `None`.
    #[inline(always)]
    pub fn port<const HAS_RAILS: bool>(&self, dst: NicId, hash: u32) -> PortId {
        self.tree.port(if HAS_RAILS { self.slots.on_rails(dst) } else { dst.0 }, hash)
    }
}

/// The waypoints whose detours turn here.
#[derive(Clone, Debug)]
enum Zone {
    Slots(Range<u32>),
    OwnNics,
}

#[derive(Clone, Debug)]
enum Lookup {
    Tree(Tree),
    Ranges(Box<Ranges>),
    Tables(Arc<Tables>, Node),
}

impl Forwarding {
    /// The ports on minimal routes to `dst`, in ascending order; empty if there is no route.
    #[inline]
    pub fn next_hops(&self, dst: NicId) -> &[PortId] {
        match &self.lookup {
            Lookup::Tree(tree) => tree.ports(self.slots.of(dst)),
            _ => self.look_up(dst),
        }
    }

    /// The one of the [next hops](Self::next_hops) that an [`ecmp::hash`] picks.
    #[inline(always)]
    pub fn next_hop(&self, dst: NicId, hash: u32) -> Option<PortId> {
        if let Lookup::Tree(tree) = &self.lookup {
            return Some(tree.port(self.slots.of(dst), hash)).filter(|port| port.0 != NO_PORT);
        }
        let ports = self.look_up(dst);
        ports.get(ecmp::scale(hash, ports.len() as u32) as usize).copied()
    }

    /// These routes as arithmetic, if they are those of a switch of a Clos.
    #[inline]
    pub fn formula(&self) -> Option<Formula> {
        let Lookup::Tree(tree) = self.lookup else { return None };
        Some(Formula { tree, slots: self.slots })
    }

    /// Out of line, to keep the code of a Clos's packet loop small.
    #[inline(never)]
    fn look_up(&self, dst: NicId) -> &[PortId] {
        match &self.lookup {
            Lookup::Tree(tree) => tree.ports(self.slots.of(dst)),
            Lookup::Ranges(ranges) => ranges.ports(self.slots.of(dst)),
            Lookup::Tables(tables, node) => tables.next_hops(*node, dst),
        }
    }

    /// The lane on which a packet leaves, given the ports and the lane on which it came.
    #[inline]
    pub fn next_lane(&self, ingress: PortId, egress: PortId, lane: u8) -> u8 {
        let Some(from) = self.classes.get(ingress.index()) else { return lane };
        if from.dimension == self.classes[egress.index()].dimension {
            lane | u8::from(from.dateline)
        } else {
            lane & !1
        }
    }

    /// Whether a packet for `dst` that was heading for `waypoint` turns here toward `dst`.
    pub fn ends_detour(&self, waypoint: NicId, dst: NicId) -> bool {
        let is_near = match (&self.zone, &self.lookup) {
            (Zone::Slots(slots), _) => slots.contains(&self.slots.of(waypoint)),
            (Zone::OwnNics, Lookup::Tables(tables, node)) => {
                !tables.last_hops(*node, waypoint).is_empty()
            }
            (Zone::OwnNics, _) => false,
        };
        is_near && !self.next_hops(dst).is_empty()
    }

    pub(super) fn is_turning_point(&self) -> bool {
        !matches!(&self.zone, Zone::Slots(slots) if slots.is_empty())
    }

    pub(super) fn new(topology: &Topology, tables: Option<&Arc<Tables>>, device: Device) -> Self {
        let scheme = topology.parts.scheme.as_deref();
        let lookup = match (tables, scheme) {
            (Some(tables), _) => Lookup::Tables(tables.clone(), topology.graph.node(device)),
            (None, Some(scheme)) => match rules(topology, scheme, device).0 {
                Shape::Tree(tree) => Lookup::Tree(tree),
                Shape::Ranges(ranges) => Lookup::Ranges(ranges.trimmed()),
            },
            (None, None) => Lookup::Ranges(Box::default()),
        };
        Self {
            lookup,
            slots: scheme.map(RoutingScheme::slots).unwrap_or_default(),
            classes: scheme.map(|scheme| classes(topology, scheme, device)).unwrap_or_default(),
            zone: zone(topology, device),
        }
    }
}

fn rules(topology: &Topology, scheme: &dyn RoutingScheme, device: Device) -> Rules {
    match device {
        Device::Switch(switch) => scheme.rules(topology, switch),
        Device::Nic(nic) => {
            let reach = scheme.reach(scheme.slots().of(nic));
            Rules::tree(reach, u32::MAX, topology.port_count(device) as u16, 0..0)
        }
    }
}

fn classes(topology: &Topology, scheme: &dyn RoutingScheme, device: Device) -> Box<[PortClass]> {
    let (Device::Switch(switch), 2..) = (device, scheme.lanes()) else { return Box::default() };
    let class = |port: crate::Port| match port.peer {
        Device::Switch(peer) => scheme.port_class(switch, peer),
        Device::Nic(_) => PortClass::new(u8::MAX, false),
    };
    topology.ports(device).map(class).collect()
}

fn zone(topology: &Topology, device: Device) -> Zone {
    match (device, &topology.parts.scheme) {
        (Device::Nic(_), _) => Zone::Slots(0..0),
        (Device::Switch(switch), Some(scheme)) => Zone::Slots(scheme.turning_zone(switch)),
        (Device::Switch(_), None) if topology.tier(device) == 1 => Zone::OwnNics,
        (Device::Switch(_), None) => Zone::Slots(0..0),
    }
}
