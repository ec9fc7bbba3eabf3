//! Valiant and UGAL paths: which packets take a detour, and where each turns.
//!
//! A packet carries only a bit that says it is on its first leg. Every switch on that leg works
//! the waypoint out again from the packet's fields.

use std::sync::Arc;

use packetloom_topology::{Device, NicId, PortId, Routes};
use packetloom_units::{Bytes, Time, mix};

use super::queue_reports::QueueReports;
use crate::config::{Paths, UgalConfig};
use crate::context::Context;
use crate::link::Links;
use crate::network::Network;
use crate::packet::{Flag, Kind, Packet};
use crate::router::Router;
use crate::stats::Counters;

/// One switch's part in detours.
pub(crate) struct Detours {
    network: Arc<Network>,
    device: Device,
    /// Under UGAL only.
    pub(super) reports: Option<QueueReports>,
    /// Whether a connection's packets each draw a waypoint, or all share one and stay in order.
    is_per_packet: bool,
    direct_packets: u64,
    detoured_packets: u64,
}

impl Detours {
    pub(super) fn new(network: &Arc<Network>, device: Device) -> Option<Box<Self>> {
        let paths = network.setup.routing.paths;
        (paths != Paths::Minimal).then(|| {
            Box::new(Self {
                network: network.clone(),
                device,
                reports: (paths == Paths::Ugal).then(|| QueueReports::new(network, device)),
                is_per_packet: network.transport.reorders,
                direct_packets: 0,
                detoured_packets: 0,
            })
        })
    }

    /// Like [`Router::route`], for a fabric with detours.
    pub(super) fn route(
        &mut self,
        router: &mut Router,
        packet: &mut Packet,
        links: &Links,
        context: &mut Context,
    ) -> Option<PortId> {
        self.reports.iter_mut().for_each(|reports| reports.arm(context));
        let now = context.now();
        if packet.has(Flag::Detouring) {
            self.continue_detour(router, packet, links, now)
        } else if self.is_entering(packet) {
            self.start(router, packet, links, now)
        } else {
            router.route(packet.destination(), packet, links, now)
        }
    }

    fn is_entering(&self, packet: &Packet) -> bool {
        let from = || self.network.topology.port(self.device, packet.ingress()).peer;
        packet.kind() == Kind::Data
            && packet.ingress() != Packet::INTERNAL_PORT
            && from() == self.network.transport.sender_of(packet.connection()).into()
    }

    /// Decides for a packet that has just left its NIC.
    fn start(
        &mut self,
        router: &mut Router,
        packet: &mut Packet,
        links: &Links,
        now: Time,
    ) -> Option<PortId> {
        let direct = router.choose(packet.destination(), packet, links, now)?;
        let UgalConfig { weight, bias, .. } = self.network.setup.routing.ugal;
        // What a detour may have queued and still be the better way.
        let allowance = match self.queued(direct, packet.destination(), packet, links, now) {
            Some(queued) => queued.saturating_sub(bias).scaled(1.0 / weight),
            None => Bytes::MAX,
        };
        let waypoint = (allowance > Bytes::ZERO).then(|| self.waypoint(packet, now)).flatten();
        // With two leaves to a NIC, the waypoint can be on this very switch.
        let waypoint = waypoint.filter(|&nic| !router.ends_detour(nic, packet.destination()));
        let detour = waypoint.and_then(|waypoint| {
            let egress = router.choose(waypoint, packet, links, now)?;
            let queued = self.queued(egress, waypoint, packet, links, now);
            queued.is_none_or(|queued| queued < allowance).then_some(egress)
        });
        packet.set(Flag::Detouring, detour.is_some());
        *if detour.is_some() { &mut self.detoured_packets } else { &mut self.direct_packets } += 1;
        Some(detour.unwrap_or(direct))
    }

    /// A packet also turns where a fault has cut off its waypoint.
    fn continue_detour(
        &self,
        router: &mut Router,
        packet: &mut Packet,
        links: &Links,
        now: Time,
    ) -> Option<PortId> {
        let waypoint = self
            .waypoint(packet, now)
            .filter(|&nic| !router.ends_detour(nic, packet.destination()));
        if let Some(egress) = waypoint.and_then(|nic| router.route(nic, packet, links, now)) {
            return Some(egress);
        }
        packet.set(Flag::Detouring, false);
        // Lanes below `second_leg_lane` are the first leg's, and there are one or two of them.
        let second_leg = self.routes(now).second_leg_lane();
        packet.set_lane(packet.lane() & !(second_leg - 1) | second_leg);
        router.choose(packet.destination(), packet, links, now)
    }

    /// The way on for a packet that was trimmed on its first leg, at a switch with no minimal route
    /// to its destination.
    #[cold]
    pub(super) fn rescue(&self, router: &Router, packet: &Packet, now: Time) -> Option<PortId> {
        let waypoint = packet.has(Flag::Detouring).then(|| self.waypoint(packet, now))??;
        router.hashed(waypoint, packet.entropy())
    }

    fn waypoint(&self, packet: &Packet, now: Time) -> Option<NicId> {
        let own = mix(u64::from(packet.sequence()) << 32 | u64::from(packet.stamp())) as u16;
        let entropy = packet.entropy() ^ if self.is_per_packet { own } else { 0 };
        let src = self.network.transport.sender_of(packet.connection());
        self.routes(now).waypoint(src, packet.destination(), entropy)
    }

    /// What UGAL knows to be waiting on the way to `target`: at `egress`, and at the best port of
    /// the switch beyond it. Valiant's routing does not look.
    fn queued(
        &self,
        egress: PortId,
        target: NicId,
        packet: &Packet,
        links: &Links,
        now: Time,
    ) -> Option<Bytes> {
        let beyond = self.reports.as_ref()?.beyond(egress, now).and_then(|(next, queues)| {
            let routes = self.routes(now);
            let target = if routes.ends_detour(next, target, packet.destination()) {
                packet.destination()
            } else {
                target
            };
            routes.next_hops(next, target).iter().map(|port| queues[port.index()]).min()
        });
        Some(Bytes::new(links.queued_at(egress.index()) + u64::from(beyond.unwrap_or(0))))
    }

    fn routes(&self, now: Time) -> &Routes {
        self.network.routes.at(now).0
    }

    pub(super) fn report(&self, counters: &mut Counters) {
        let model = if self.reports.is_some() { "ugal" } else { "valiant" };
        counters.add(model, "direct_packets", self.direct_packets);
        counters.add(model, "detoured_packets", self.detoured_packets);
    }
}
