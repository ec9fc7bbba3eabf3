//! The ports that lead from a device to a destination.

mod deadlock;
mod detours;
mod forwarding;
mod nic_ports;
mod scheme;
mod tables;

use std::sync::{Arc, OnceLock};

pub use forwarding::{Formula, Forwarding};
pub use scheme::{PortClass, RoutingScheme, Rules};
use tables::Tables;

use crate::{Device, GpuId, LinkId, NicId, Port, PortId, Topology, ecmp};

/// The minimal routes of a topology. Cloning is cheap, and nothing is computed until it is needed.
#[derive(Clone, Debug)]
pub struct Routes(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    topology: Arc<Topology>,
    /// Absent while a scheme's coordinates hold.
    tables: Option<Arc<Tables>>,
    /// Whether it is known that every NIC reaches every other.
    joins_all: bool,
    /// By node, for callers that follow paths across many devices.
    forwarding: OnceLock<Vec<OnceLock<Box<Forwarding>>>>,
}

impl Routes {
    /// Routes that avoid both directions of every cable with a link in `down`.
    pub fn new(topology: &Arc<Topology>, down: &[LinkId]) -> Self {
        let by_tables = topology.parts.scheme.is_none() || !down.is_empty();
        let tables = by_tables.then(|| Arc::new(Tables::new(topology, down)));
        let joins_all = !by_tables
            && topology.parts.scheme.as_deref().is_some_and(|scheme| {
                let reach = scheme.reach(0);
                reach.start == 0 && reach.end >= scheme.slots().end(topology.nic_count())
            });
        let (topology, forwarding) = (topology.clone(), OnceLock::new());
        Self(Arc::new(Shared { topology, tables, joins_all, forwarding }))
    }

    /// The topology that is routed.
    pub fn topology(&self) -> &Arc<Topology> {
        &self.0.topology
    }

    /// Whether these are a generated fabric's own routes, with no link down. Those are free of
    /// deadlock by design; for any others, ask for a [`dependency_cycle`](Self::dependency_cycle).
    pub fn is_as_designed(&self) -> bool {
        self.0.tables.is_none()
    }

    /// The virtual lanes that minimal routes use: 1 on a Clos and on an imported graph.
    pub fn lanes(&self) -> u8 {
        self.scheme().map_or(1, RoutingScheme::lanes)
    }

    /// Whether a route leads from one NIC to another.
    #[inline]
    pub fn reaches(&self, src: NicId, dst: NicId) -> bool {
        self.0.joins_all
            || match &self.0.tables {
                Some(tables) => !tables.next_hops(src.0, dst).is_empty(),
                None => self.scheme().is_some_and(|scheme| {
                    let slots = scheme.slots();
                    scheme.reach(slots.of(src)).contains(&slots.of(dst))
                }),
            }
    }

    /// The NICs that carry a message between GPUs of different scale-up domains: those on `rail`,
    /// or each GPU's own. If no route joins those, as in a rail-only fabric, others that one does.
    #[inline]
    pub fn nics_between(
        &self,
        src: GpuId,
        dst: GpuId,
        rail: Option<u16>,
    ) -> Option<(NicId, NicId)> {
        let topology = self.topology();
        let (from, to) = (topology.nic_on_rail(src, rail), topology.nic_on_rail(dst, rail));
        let reaches = |&(from, to): &(NicId, NicId)| self.reaches(from, to);
        Some((from, to)).filter(reaches).or_else(|| {
            let around = |own, gpu| [own].into_iter().chain(topology.nics_in_reach(gpu).map(NicId));
            around(to, dst)
                .flat_map(|to| around(from, src).map(move |from| (from, to)))
                .find(reaches)
        })
    }

    /// What one device needs to forward packets.
    pub fn forwarding(&self, device: Device) -> Forwarding {
        Forwarding::new(self.topology(), self.0.tables.as_ref(), device)
    }

    /// The ports of `device` that lead to `dst`; empty if there is no route.
    pub fn next_hops(&self, device: Device, dst: NicId) -> &[PortId] {
        self.cached(device).next_hops(dst)
    }

    /// Visits each link of the path that ECMP takes. Returns false if there is none. From a NIC
    /// to itself, as between two GPUs that share it, the path turns at its switch.
    pub fn trace(
        &self,
        seed: u64,
        src: NicId,
        dst: NicId,
        entropy: u16,
        visit: impl FnMut(Port),
    ) -> bool {
        self.trace_via(seed, (src, dst), entropy, None, visit)
    }

    /// The same, heading first for a [`waypoint`](Self::waypoint) if there is one.
    #[inline(always)]
    pub fn trace_via(
        &self,
        seed: u64,
        (src, dst): (NicId, NicId),
        entropy: u16,
        mut waypoint: Option<NicId>,
        mut visit: impl FnMut(Port),
    ) -> bool {
        let mut device = Device::Nic(src);
        loop {
            let is_switch = matches!(device, Device::Switch(_));
            waypoint.take_if(|&mut nic| is_switch && self.ends_detour(device, nic, dst));
            let target = waypoint.filter(|_| is_switch).unwrap_or(dst);
            let ports = self.next_hops(device, target);
            let choice = ecmp::pick(ecmp::salt(seed, device), entropy, target, ports.len());
            let Some(&port) = ports.get(choice) else { return false };
            let port = self.topology().port(device, port);
            visit(port);
            device = port.peer;
            if device == Device::Nic(dst) {
                return true;
            }
        }
    }

    fn scheme(&self) -> Option<&dyn RoutingScheme> {
        self.0.topology.parts.scheme.as_deref()
    }

    fn cached(&self, device: Device) -> &Forwarding {
        let graph = &self.0.topology.graph;
        let empty = || (0..graph.node_count()).map(|_| OnceLock::new()).collect();
        let slot = &self.0.forwarding.get_or_init(empty)[graph.node(device) as usize];
        slot.get_or_init(|| Box::new(self.forwarding(device)))
    }
}
