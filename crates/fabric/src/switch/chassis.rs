//! What a switch model works with.

use packetloom_topology::PortId;
use packetloom_units::{Bytes, Rate, Time};

use crate::context::Context;
use crate::link::{Links, Shape};
use crate::packet::Packet;
use crate::timer::Timer;

/// The ports, the buffer and the clock of one switch.
pub struct Chassis<'a> {
    pub(super) links: &'a mut Links,
    pub(super) context: &'a mut Context,
    pub(super) shape: Shape,
    /// A port that has just been found not to be clear, which spares the model a second look.
    pub(super) busy: Option<PortId>,
}

impl<'a> Chassis<'a> {
    #[inline(always)]
    pub(super) fn new(shape: Shape, links: &'a mut Links, context: &'a mut Context) -> Self {
        Self { links, context, shape, busy: None }
    }

    /// The simulated time.
    #[inline]
    pub fn now(&self) -> Time {
        self.context.now()
    }

    /// How many lanes each port has, as [`Frame::lanes`](super::Frame::lanes) says. Where that is
    /// 1 the compiler often knows it, so this is faster than a copy in the model.
    #[inline]
    pub fn lanes(&self) -> usize {
        self.shape.lane_count()
    }

    /// Whether a packet for `lane` could leave by `port` now, with none waiting ahead of it.
    #[inline]
    pub fn is_clear(&self, port: PortId, lane: u8) -> bool {
        self.busy != Some(port)
            && self.links.is_clear(port.index(), self.shape.lane(lane), self.now())
    }

    /// Sends a packet that has just arrived and found its port [clear](Self::is_clear).
    #[inline(always)]
    pub fn pass(&mut self, egress: PortId, packet: Packet) {
        debug_assert!(self.is_clear(egress, packet.lane()), "a packet passed a busy port");
        self.links.pass(self.shape, &packet, self.context);
        self.transmit(egress.index(), packet);
    }

    /// Takes buffer for a packet that must wait, which may pause its sender. If there is no room,
    /// drops or trims it as the flow control says, and returns `None`.
    #[inline(always)]
    #[must_use = "an admitted packet must be kept, and sent or discarded later"]
    pub fn admit(&mut self, egress: PortId, packet: Packet) -> Option<Packet> {
        self.links.admit(self.shape, egress.index(), packet, self.context)
    }

    /// Sends an admitted packet and frees its buffer. Call it once, from
    /// [`on_port_ready`](super::Switch::on_port_ready), for one of the port's ready lanes.
    #[inline(always)]
    pub fn send(&mut self, egress: PortId, mut packet: Packet) {
        debug_assert!(self.ready_lanes(egress) >> packet.lane() & 1 != 0, "the lane may not send");
        self.links.dequeue(self.shape, egress.index(), &mut packet, self.context);
        self.transmit(egress.index(), packet);
        self.wake(egress);
    }

    /// Drops an admitted packet and frees its buffer.
    pub fn discard(&mut self, egress: PortId, mut packet: Packet) {
        self.links.dequeue(self.shape, egress.index(), &mut packet, self.context);
        Links::drop_packet(packet.spill(), self.context);
        self.wake(egress);
    }

    #[inline(always)]
    fn transmit(&mut self, egress: usize, packet: Packet) {
        if packet.is_extended() {
            std::hint::cold_path();
            return transmit_extended(self.links, egress, packet.spill(), self.context);
        }
        self.links.send(self.shape, egress, packet, self.context);
    }

    /// A bit for each lane of `port` that has admitted packets and is not blocked.
    #[inline]
    pub fn ready_lanes(&self, port: PortId) -> u16 {
        self.links.ready_lanes(port.index())
    }

    /// A bit for each lane of `port` that is paused or out of credit.
    #[inline]
    pub fn blocked_lanes(&self, port: PortId) -> u16 {
        self.links.blocked_lanes(port.index())
    }

    /// The admitted bytes that wait for one lane of `port`.
    #[inline]
    pub fn queued(&self, port: PortId, lane: u8) -> Bytes {
        Bytes::new(self.links.queued_in(port.index(), self.shape.lane(lane)))
    }

    /// The rate of `port` at present.
    pub fn rate(&self, port: PortId) -> Rate {
        self.links.rate(port.index())
    }

    /// Asks for [`on_port_ready`](super::Switch::on_port_ready) as soon as `port` is free and has
    /// a ready lane. Admitting and sending do this themselves.
    #[inline(always)]
    pub fn wake(&mut self, port: PortId) {
        self.links.wake(port.index(), self.context);
    }

    /// Asks for [`on_timer`](super::Switch::on_timer) at `time`. Keep few timers set at once.
    ///
    /// # Panics
    /// If `time` has passed, or `token` is 2²⁸ or more.
    #[inline]
    pub fn set_timer(&mut self, time: Time, token: u32) {
        Timer::Model(token).set(time, self.context);
    }
}

#[inline(never)]
fn transmit_extended(links: &mut Links, egress: usize, mut packet: Packet, context: &mut Context) {
    packet.take_receipt(context);
    if packet.is_data()
        && let Some(extension) = packet.extension_mut()
        && extension.collects_telemetry
    {
        extension.lists_mut().telemetry.push(links.hop_record(egress, context.now()));
    }
    links.send(links.shape, egress, packet, context);
}
