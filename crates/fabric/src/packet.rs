//! What crosses a link.

use packetloom_topology::{NicId, PortId};
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

use crate::extension::{Extension, Header};

/// A packet or a control frame. It is held by value, and its 32 bytes are much of the speed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Packet {
    pub(crate) dst: NicId,
    /// The sender's queue pair, which also says which NIC sent the data.
    pub(crate) queue_pair: u32,
    /// The low bits of the packet's number or, in an ACK, of the next one expected. In a credit
    /// frame, the bytes returned.
    pub(crate) sequence: u32,
    /// When the data left its NIC, in wrapping nanoseconds.
    pub(crate) stamp: u32,
    /// On the wire.
    pub(crate) size: u16,
    pub(crate) entropy: u16,
    /// The port at which it arrives, or arrived.
    pub(crate) port: u16,
    /// The lane on which it leaves, and above it the one on which it came.
    lanes: u8,
    /// The kind, and above it the flags.
    bits: u8,
    pub(crate) extension: Option<Box<Extension>>,
}

const _: () = assert!(size_of::<Packet>() <= 32);

/// What a packet is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Payload.
    Data,
    /// Acknowledges all data before a number.
    Ack,
    /// Reports a gap, or a packet that was trimmed.
    Nak,
    /// A congestion notification, from a receiver that saw a mark.
    Cnp,
    /// The header of a data packet whose payload a switch dropped.
    Trimmed,
    /// Stops one lane of one link.
    Pause,
    /// Restarts it.
    Resume,
    /// Returns buffer space for one lane of one link.
    Credit,
}

/// One bit of a packet.
#[derive(Clone, Copy)]
pub(crate) enum Flag {
    Marked = 1 << 3,
    AsksForAck = 1 << 4,
    /// In a NAK: about one trimmed packet, not a gap.
    WasTrimmed = 1 << 5,
    /// On its way to a waypoint.
    Detouring = 1 << 6,
    Datagram = 1 << 7,
}

const KIND_MASK: u8 = 0b111;
const LANE_BITS: u8 = 4;
pub(crate) const MOST_LANES: usize = 1 << LANE_BITS;

impl Packet {
    /// The ingress of a packet that a [`Stage`](crate::switch::Stage) made.
    pub const INTERNAL_PORT: PortId = PortId(u16::MAX);

    #[inline]
    pub(crate) fn new(kind: Kind, size: u16, lane: u8) -> Self {
        Self { size, lanes: lane << LANE_BITS | lane, bits: kind as u8, ..Self::default() }
    }

    /// What it is for.
    #[inline]
    pub fn kind(&self) -> Kind {
        match self.bits & KIND_MASK {
            0 => Kind::Data,
            1 => Kind::Ack,
            2 => Kind::Nak,
            3 => Kind::Cnp,
            4 => Kind::Trimmed,
            5 => Kind::Pause,
            6 => Kind::Resume,
            _ => Kind::Credit,
        }
    }

    #[inline(always)]
    pub(crate) fn is_data(&self) -> bool {
        self.bits & KIND_MASK == Kind::Data as u8
    }

    /// Whether it is a pause, a resume or credits, which cross only one link.
    #[inline(always)]
    pub(crate) fn is_frame(&self) -> bool {
        self.bits & KIND_MASK >= Kind::Pause as u8
    }

    /// The same packet in a new place. Handing a call that is not inlined the packet itself would
    /// keep it in memory on the common path too, where it should stay in registers.
    #[inline(always)]
    pub(crate) fn spill(self) -> Self {
        std::hint::black_box(self)
    }

    /// The NIC that it is for.
    #[inline]
    pub fn destination(&self) -> NicId {
        self.dst
    }

    /// Its bytes on the wire.
    #[inline]
    pub fn size(&self) -> u32 {
        self.size.into()
    }

    /// Its number on its connection or, in an ACK, that of the next one expected. It wraps.
    #[inline]
    pub fn sequence(&self) -> u32 {
        self.sequence
    }

    /// Identifies its connection among all that are open.
    #[inline]
    pub fn connection(&self) -> u32 {
        self.queue_pair
    }

    /// What switches hash to choose its path.
    #[inline]
    pub fn entropy(&self) -> u16 {
        self.entropy
    }

    /// The port by which it entered this switch, or [`Self::INTERNAL_PORT`].
    #[inline]
    pub fn ingress(&self) -> PortId {
        PortId(self.port)
    }

    /// The lane on which it will leave: a traffic class, and a virtual lane within that.
    #[inline]
    pub fn lane(&self) -> u8 {
        self.lanes & ((1 << LANE_BITS) - 1)
    }

    /// The lane on which it came, whose buffer it occupies.
    #[inline]
    pub fn ingress_lane(&self) -> u8 {
        self.lanes >> LANE_BITS
    }

    /// Whether a switch has marked it, or the packet that it acknowledges, as congested.
    #[inline]
    pub fn is_marked(&self) -> bool {
        self.has(Flag::Marked)
    }

    /// Marks it as having met congestion.
    pub fn mark(&mut self) {
        self.set(Flag::Marked, true);
    }

    /// Whether it belongs to no connection, but to an [offload](crate::offload) or a stage.
    #[inline]
    pub fn is_datagram(&self) -> bool {
        self.has(Flag::Datagram)
    }

    /// A model's own header, if it has been set.
    #[inline]
    pub fn header<H: Header>(&self) -> Option<H> {
        self.extension.as_ref()?.header()
    }

    /// Adds a model's own header, or replaces it.
    pub fn set_header<H: Header>(&mut self, header: &H) {
        self.extension.get_or_insert_default().set_header(header);
    }

    #[inline]
    pub(crate) fn set_kind(&mut self, kind: Kind) {
        self.bits = self.bits & !KIND_MASK | kind as u8;
    }

    #[inline]
    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.bits & flag as u8 != 0
    }

    #[inline]
    pub(crate) fn set(&mut self, flag: Flag, is_set: bool) {
        self.bits = self.bits & !(flag as u8) | (flag as u8 * u8::from(is_set));
    }

    /// Changes the lane on which it will leave.
    #[inline]
    pub(crate) fn set_lane(&mut self, lane: u8) {
        self.lanes = self.ingress_lane() << LANE_BITS | lane;
    }

    /// Makes the lane on which it leaves the one on which it will have come.
    #[inline]
    pub(crate) fn cross_on(&mut self, lane: u8) {
        self.lanes = lane << LANE_BITS | lane;
    }

    #[inline]
    pub(crate) fn stamp_of(time: Time) -> u32 {
        (time.as_ps() / 1000) as u32
    }

    /// The time since the data left its NIC, to the nanosecond.
    #[inline]
    pub(crate) fn age(&self, now: Time) -> Time {
        Time::from_ns(Self::stamp_of(now).wrapping_sub(self.stamp).into())
    }

    /// How far its number is past `base`, or `None` if it is before.
    #[inline]
    pub(crate) fn distance_from(&self, base: u64) -> Option<u64> {
        distance(self.sequence, base)
    }
}

/// How far the number whose low bits are `sequence` is past `base`, or `None` if it is before.
#[inline]
pub(crate) fn distance(sequence: u32, base: u64) -> Option<u64> {
    u64::try_from(sequence.wrapping_sub(base as u32) as i32).ok()
}

impl packetloom_kernel::Message for Packet {
    #[inline(always)]
    fn take(&mut self) -> Self {
        Self { extension: self.extension.take(), ..*self }
    }

    /// A permutation of the ports that changes with the time, so that no port wins every tie.
    #[inline]
    fn precedence(&self, time: Time) -> u16 {
        let shuffle = time.as_ps().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (self.port ^ (shuffle >> 48) as u16).wrapping_mul((shuffle >> 32) as u16 | 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_compare_across_the_wrap() {
        let base = u64::from(u32::MAX) - 1;
        assert_eq!(distance(3, base), Some(5));
        assert_eq!(distance(u32::MAX - 1, base + 5), None);
    }
}
