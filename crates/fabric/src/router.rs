//! Which port, and which lane, a packet leaves by.

use packetloom_kernel::Waiting;
use packetloom_topology::{Device, Formula, Forwarding, NicId, PortId, ecmp};
use packetloom_units::Time;

use crate::balance::{Choice, PortChooser};
use crate::context::Fabric;
use crate::link::Links;
use crate::network::Network;
use crate::packet::Packet;
use crate::stats::Counters;

/// The routes of one switch or NIC.
pub(crate) struct Router {
    forwarding: Forwarding,
    salt: u64,
    /// When a fault next changes the routes. They are then looked up again, which spares idle
    /// nodes a message.
    valid_until: Time,
    pub(crate) chooser: Option<Box<dyn PortChooser>>,
    /// The bits of a lane's number that are its virtual lane.
    virtual_lane_mask: u8,
    device: Device,
}

impl Router {
    pub(crate) fn new(network: &Network, device: Device) -> Self {
        let (routes, valid_until) = network.routes.at(Time::ZERO);
        Self {
            forwarding: routes.forwarding(device),
            salt: ecmp::salt(network.seed, device),
            valid_until,
            chooser: None,
            virtual_lane_mask: (1 << network.sizing.virtual_lane_bits) - 1,
            device,
        }
    }

    /// Call before routing anything at `now`.
    #[inline]
    pub(crate) fn update(&mut self, network: &Network, now: Time) {
        if now >= self.valid_until {
            self.converge(network, now);
        }
    }

    #[cold]
    fn converge(&mut self, network: &Network, now: Time) {
        let (routes, valid_until) = network.routes.at(now);
        (self.forwarding, self.valid_until) = (routes.forwarding(self.device), valid_until);
    }

    #[inline]
    pub(crate) fn candidates(&self, dst: NicId) -> &[PortId] {
        self.forwarding.next_hops(dst)
    }

    /// The port that ECMP picks, or `None` if there is no route.
    #[inline(always)]
    pub(crate) fn hashed(&self, dst: NicId, entropy: u16) -> Option<PortId> {
        self.forwarding.next_hop(dst, ecmp::hash(self.salt, entropy, dst))
    }

    /// The same as a number. If there is no route, no switch has that port.
    #[inline(always)]
    pub(crate) fn port_number(&self, packet: &Packet) -> u16 {
        self.hashed(packet.destination(), packet.entropy()).unwrap_or(Packet::INTERNAL_PORT).0
    }

    /// Notes the [number](Self::port_number) for every packet that waits.
    #[inline(never)]
    pub(crate) fn hash_each(&self, waiting: Waiting<'_, Fabric>, ports: &mut [u16]) {
        match self.forwarding.formula() {
            Some(formula) if formula.has_rails() => self.hash_by::<true>(formula, waiting, ports),
            Some(formula) => self.hash_by::<false>(formula, waiting, ports),
            None => {
                let each = ports.iter_mut().zip(waiting.messages());
                each.for_each(|(port, packet)| *port = self.port_number(packet));
            }
        }
    }

    #[inline(always)]
    fn hash_by<const HAS_RAILS: bool>(
        &self,
        formula: Formula,
        waiting: Waiting<'_, Fabric>,
        ports: &mut [u16],
    ) {
        let salt = self.salt;
        waiting.note_each(
            ports,
            #[inline(always)]
            move |packet| {
                let dst = packet.destination();
                formula.port::<HAS_RAILS>(dst, ecmp::hash(salt, packet.entropy(), dst)).0
            },
        );
    }

    /// The port toward `target`, a destination or a waypoint, for a packet that will be queued.
    #[inline]
    pub(crate) fn choose(
        &mut self,
        target: NicId,
        packet: &Packet,
        links: &Links,
        now: Time,
    ) -> Option<PortId> {
        let mut egress = self.hashed(target, packet.entropy())?;
        if let Some(chooser) = &mut self.chooser {
            let candidates = self.forwarding.next_hops(target);
            if candidates.len() > 1 && packet.is_data() {
                egress = chooser.choose(&Choice { packet, candidates, hashed: egress, now, links });
            }
        }
        Some(egress)
    }

    /// Until when [`Self::hashed`] is all that there is to routing.
    pub(crate) fn only_hashes_until(&self) -> Time {
        if self.chooser.is_none() && !self.has_virtual_lanes() {
            self.valid_until
        } else {
            Time::ZERO
        }
    }

    /// Whether a traffic class has several lanes, as it does for detours and on some fabrics.
    #[inline]
    pub(crate) fn has_virtual_lanes(&self) -> bool {
        self.virtual_lane_mask != 0
    }

    /// Like [`Self::choose`], and moves the packet to its next lane.
    pub(crate) fn route(
        &mut self,
        target: NicId,
        packet: &mut Packet,
        links: &Links,
        now: Time,
    ) -> Option<PortId> {
        let egress = self.choose(target, packet, links, now)?;
        let class = packet.lane() & !self.virtual_lane_mask;
        let lane = packet.lane() & self.virtual_lane_mask;
        packet.set_lane(class | self.forwarding.next_lane(packet.ingress(), egress, lane));
        Some(egress)
    }

    pub(crate) fn ends_detour(&self, waypoint: NicId, dst: NicId) -> bool {
        self.forwarding.ends_detour(waypoint, dst)
    }

    pub(crate) fn report(&self, counters: &mut Counters) {
        self.chooser.iter().for_each(|chooser| chooser.report(counters));
    }
}
