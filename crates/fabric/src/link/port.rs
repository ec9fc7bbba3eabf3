//! The sending end of one link.

use packetloom_kernel::NodeId;
use packetloom_topology::{Device, LinkId, Port as Cable, PortId};
use packetloom_units::{Bytes, Random, Rate, Time};

use super::Shape;
use crate::config::{Condition, Fault};
use crate::context::Context;
use crate::network::{Network, Sizing};
use crate::packet::Packet;
use crate::timer::Timer;

/// What every packet touches: one cache line.
#[repr(align(64))]
pub(super) struct Port {
    /// When all that the port has taken will have left it.
    pub(super) free_at: Time,
    /// When the last data packet will have; only control frames can be behind it.
    pub(super) data_end: Time,
    delay: Time,
    /// The time of one byte, in whole picoseconds and 2⁻³² parts of one.
    ps_per_byte: u32,
    fraction_per_byte: u32,
    /// The part of a picosecond left over so far, so that no rounding builds up.
    carry: u32,
    pub(super) peer: NodeId,
    peer_port: PortId,
    /// A bit for each lane that is paused or out of credit.
    pub(super) blocked: u16,
    /// A bit for each lane with packets waiting.
    pub(super) backlog: u16,
    /// 0 while its timer is set, and else 1. A `bool` would become a branch of its own.
    pub(super) may_wake: u8,
    /// Whether it loses packets or cuts through at present.
    pub(super) is_unusual: bool,
    pub(super) wire_bytes: u64,
    pub(super) payload_bytes: u64,
}

const _: () = assert!(size_of::<Port>() == 64);

/// What few packets touch.
pub(super) struct PortDetails {
    pub(super) link: LinkId,
    pub(super) condition: Condition,
    pub(super) blocked_since: Time,
    pub(super) blocked_for: Time,
    /// When the last pause, resume or credit frame will have left.
    pub(super) frame_end: Time,
    full_rate: Rate,
    /// If the far end cuts through, how long a header takes.
    header_time: Option<Time>,
}

impl Port {
    pub(super) fn new(
        network: &Network,
        device: Device,
        cable: &Cable,
        details: &PortDetails,
    ) -> Self {
        let mut port = Self {
            free_at: Time::ZERO,
            data_end: Time::ZERO,
            delay: network.sizing.delay(device, cable),
            ps_per_byte: 0,
            fraction_per_byte: 0,
            carry: 0,
            peer: network.nodes.node_of(cable.peer),
            peer_port: PortId(network.nodes.first_port(cable.peer) + cable.peer_port.0),
            blocked: 0,
            backlog: 0,
            may_wake: 1,
            is_unusual: false,
            wire_bytes: 0,
            payload_bytes: 0,
        };
        port.adopt(details);
        port
    }

    pub(super) fn adopt(&mut self, details: &PortDetails) {
        (self.ps_per_byte, self.fraction_per_byte) = time_per_byte(details.condition.rate);
        self.is_unusual = details.condition.loss > 0.0 || details.cut_through_time().is_some();
    }

    /// Whether it never needs what [`Shape::has_unusual_ports`] switches on, whatever its `faults`.
    pub(super) fn is_plain(&self, shape: Shape, details: &PortDetails, faults: &[Fault]) -> bool {
        let only_slows = |fault: &Fault| fault.rate.is_some_and(|rate| time_per_byte(rate).1 == 0);
        (details.condition.loss == 0.0 && self.fraction_per_byte == 0 && self.delay > Time::ZERO)
            && (details.header_time.is_none() || shape.has_credits())
            && faults.iter().all(only_slows)
    }

    #[inline]
    pub(super) fn ready_lanes(&self) -> u16 {
        self.backlog & !self.blocked
    }

    #[inline(always)]
    pub(super) fn is_clear(&self, lane: u8, now: Time) -> bool {
        let is_held_up = (self.blocked | self.backlog) >> lane & 1 != 0;
        (self.data_end <= now) & (self.may_wake != 0) & !is_held_up
    }

    #[inline(always)]
    pub(super) fn set_backlog(&mut self, shape: Shape, lane: u8, is_waiting: bool) {
        let others = if shape.lane_bits == 0 { 0 } else { self.backlog & !(1 << lane) };
        self.backlog = others | u16::from(is_waiting) << shape.lane(lane);
    }

    #[inline(always)]
    pub(super) fn wake(&mut self, index: usize, context: &mut Context) {
        if self.ready_lanes() * u16::from(self.may_wake) != 0 {
            self.may_wake = 0;
            Timer::Port(index).set(self.data_end.max(context.now()), context);
        }
    }

    /// Without the fractions of a picosecond.
    #[inline]
    pub(super) fn rough_time_for(&self, bytes: u64) -> Time {
        Time::from_ps(self.ps_per_byte.into()).saturating_mul(bytes)
    }

    /// Takes the wire for `size` bytes as soon as it is free, and says when that is.
    #[inline(always)]
    pub(super) fn occupy(&mut self, shape: Shape, size: u16, now: Time) -> Time {
        let (size, start) = (u64::from(size), self.free_at.max(now));
        self.free_at = start + Time::from_ps(size * u64::from(self.ps_per_byte));
        if shape.has_unusual_ports {
            let fraction = u64::from(self.carry) + size * u64::from(self.fraction_per_byte);
            self.carry = fraction as u32;
            self.free_at += Time::from_ps(fraction >> 32);
        }
        self.wire_bytes += size;
        start
    }

    #[inline(always)]
    pub(super) fn launch(
        &self,
        shape: Shape,
        mut packet: Packet,
        sent_at: Time,
        context: &mut Context,
    ) {
        let mut arrival = sent_at + self.delay;
        if shape.has_unusual_ports {
            // Not even an empty frame on a link of no length arrives at the instant that it is sent.
            arrival = arrival.max(context.now() + Time::from_ps(1));
        }
        packet.set_ingress(self.peer_port);
        context.send(self.peer, arrival, packet);
    }
}

impl PortDetails {
    pub(super) fn new(sizing: &Sizing, cable: &Cable) -> Self {
        let header_time = || cable.rate.time_to_send(Bytes::new(sizing.header.into()));
        Self {
            link: cable.link,
            condition: Condition { rate: cable.rate, loss: cable.loss },
            blocked_since: Time::ZERO,
            blocked_for: Time::ZERO,
            frame_end: Time::ZERO,
            full_rate: cable.rate,
            header_time: sizing.cuts_through(cable).then(header_time),
        }
    }

    /// Whether the link loses the next packet.
    #[inline]
    pub(super) fn loses(&self, random: &mut Random) -> bool {
        self.condition.loss > 0.0 && random.chance(self.condition.loss)
    }

    /// When enough of a packet that is sent from `start` to `end` has left for the far end to act.
    pub(super) fn forwardable_at(&self, start: Time, end: Time) -> Time {
        self.cut_through_time().map_or(end, |header| end.min(start + header))
    }

    /// A link that has been slowed would run dry at the far end.
    #[inline]
    fn cut_through_time(&self) -> Option<Time> {
        self.header_time.filter(|_| self.condition.rate >= self.full_rate)
    }
}

/// In whole picoseconds and 2⁻³² parts of one.
fn time_per_byte(rate: Rate) -> (u32, u32) {
    // Rounded up, or a time that is a whole number of picoseconds would come out one short.
    let per_byte = (8_000_000_000_000u128 << 32).div_ceil(rate.as_bps().into());
    ((per_byte >> 32) as u32, per_byte as u32)
}
