//! The routes of one device.

use std::sync::Arc;

use super::scheme::{Ranges, Shape, Tree};
use super::tables::Tables;
use crate::graph::Node;
use crate::{Device, NicId, PortClass, PortId, RoutingScheme, Rules, Slots, Topology};

/// What one switch or NIC needs to forward packets.
#[derive(Clone, Debug)]
pub struct Forwarding {
    lookup: Lookup,
    slots: Slots,
    /// By port; empty where packets never change lane.
    classes: Box<[PortClass]>,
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

    pub(super) fn new(topology: &Topology, tables: Option<&Arc<Tables>>, device: Device) -> Self {
        let scheme = topology.parts.scheme.as_deref();
        let lookup = match (tables, scheme) {
            (Some(tables), _) => Lookup::Tables(tables.clone(), topology.graph.node(device)),
            (None, Some(scheme)) => match rules(topology, scheme, device).0 {
                Shape::Tree(tree) => Lookup::Tree(tree),
                Shape::Ranges(ranges) => Lookup::Ranges(ranges),
            },
            (None, None) => Lookup::Ranges(Box::default()),
        };
        Self {
            lookup,
            slots: scheme.map(RoutingScheme::slots).unwrap_or_default(),
            classes: scheme.map(|scheme| classes(topology, scheme, device)).unwrap_or_default(),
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
    let class = |(index, port): (u16, crate::Port)| match port.peer {
        Device::Switch(_) => scheme.port_class(topology, switch, PortId(index)),
        Device::Nic(_) => PortClass::new(u8::MAX, false),
    };
    (0..=u16::MAX).zip(topology.ports(device)).map(class).collect()
}
