//! What crosses a link.

mod extension;
mod note;
mod queues;
mod words;

use std::fmt;

use packetloom_topology::{NicId, PortId};
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

use self::words::{IS_EXTENDED, Words};

use extension::Extension;
pub(crate) use extension::key_of;
pub use extension::{Header, HopRecord};
pub use note::Note;
pub use queues::Queues;

/// A packet or a control frame. It is held by value, and its 24 bytes are much of a large run's memory.
// Its fields are packed in whole words. The compiler would otherwise move them one by one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Packet(Words);

/// Some of a packet's bits: their word, the lowest, and how many.
#[derive(Clone, Copy)]
struct Field(usize, u32, u32);

/// The port at which it arrives, or arrived.
const PORT: Field = Field(0, 0, 16);
// These two lie as the ECMP hash joins them.
const ENTROPY: Field = Field(0, 16, 16);
const DESTINATION: Field = Field(0, 32, 32);
/// The five bits above it are [`IS_EXTENDED`] and the [`Flag`]s.
const KIND: Field = Field(1, 0, 3);
/// The lane on which it leaves, and the one on which it came.
const LANE: Field = Field(1, 8, LANE_BITS);
const INGRESS_LANE: Field = Field(1, 12, LANE_BITS);
/// On the wire.
const SIZE: Field = Field(1, 16, 16);
const CONNECTION: Field = Field(1, 32, 32);
// Only the ends read these two, so it is they that make way for an extension.
const SEQUENCE: Field = Field(2, 0, 32);
const STAMP: Field = Field(2, 32, 32);

// Packets in flight are most of a large run's memory.
const _: () = assert!(size_of::<Packet>() == 24);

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
    Marked,
    AsksForAck,
    /// In a NAK: about one trimmed packet, not a gap.
    WasTrimmed,
    /// On its way to a waypoint.
    Detouring,
    Datagram,
}

impl Flag {
    #[inline(always)]
    fn field(self) -> Field {
        let bit = match self {
            Self::Marked => 4,
            // No NAK asks for an ACK.
            Self::AsksForAck | Self::WasTrimmed => 5,
            Self::Detouring => 6,
            Self::Datagram => 7,
        };
        Field(KIND.0, bit, 1)
    }
}

const LANE_BITS: u32 = 4;
pub(crate) const MOST_LANES: usize = 1 << LANE_BITS;

impl Packet {
    /// The ingress of a packet that a [`Stage`](crate::switch::Stage) made.
    pub const INTERNAL_PORT: PortId = PortId(u16::MAX);

    #[inline]
    pub(crate) fn new(kind: Kind, size: u16, lane: u8) -> Self {
        let mut packet = Self::default();
        packet.set_kind(kind);
        packet.set_size(size);
        packet.cross_on(lane);
        packet
    }

    #[inline(always)]
    fn field(&self, Field(word, lowest, count): Field) -> u32 {
        (self.0.get(word) >> lowest & ((1 << count) - 1)) as u32
    }

    #[inline(always)]
    fn set_field(&mut self, Field(word, lowest, count): Field, value: impl Into<u64>) {
        let others = self.0.get(word) & !(((1 << count) - 1) << lowest);
        self.0.set(word, others | value.into() << lowest);
    }

    /// What it is for.
    #[inline]
    pub fn kind(&self) -> Kind {
        match self.field(KIND) {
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
        self.field(KIND) == Kind::Data as u32
    }

    /// All ones for data and otherwise zero. By a shift, or the compiler would branch on it.
    #[inline(always)]
    pub(crate) fn data_mask(&self) -> u64 {
        (0xff_u64 >> (self.field(KIND) * 8)) as i8 as u64
    }

    /// Whether it is a pause, a resume or credits, which cross only one link.
    #[inline(always)]
    pub(crate) fn is_frame(&self) -> bool {
        self.field(KIND) >= Kind::Pause as u32
    }

    /// Whether it is data or a reply, with no extension.
    #[inline(always)]
    pub(crate) fn is_ordinary(&self) -> bool {
        // That kind and all after it have this one bit.
        const { assert!(Kind::Trimmed as u64 == 4) };
        self.0.get(KIND.0) & (Kind::Trimmed as u64 | IS_EXTENDED) == 0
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
        NicId(self.field(DESTINATION))
    }

    /// Its bytes on the wire.
    #[inline]
    pub fn size(&self) -> u32 {
        self.field(SIZE)
    }

    /// Its number on its connection or, in an ACK, that of the next one expected. It wraps.
    #[inline]
    pub fn sequence(&self) -> u32 {
        self.field(SEQUENCE)
    }

    /// Identifies its connection among all that are open.
    #[inline]
    pub fn connection(&self) -> u32 {
        self.field(CONNECTION)
    }

    /// What switches hash to choose its path.
    #[inline]
    pub fn entropy(&self) -> u16 {
        self.field(ENTROPY) as u16
    }

    /// The port by which it entered this switch, or [`Self::INTERNAL_PORT`].
    #[inline]
    pub fn ingress(&self) -> PortId {
        PortId(self.field(PORT) as u16)
    }

    /// The lane on which it will leave: a traffic class, and a virtual lane within that.
    #[inline]
    pub fn lane(&self) -> u8 {
        self.field(LANE) as u8
    }

    /// The lane on which it came, whose buffer it occupies.
    #[inline]
    pub fn ingress_lane(&self) -> u8 {
        self.field(INGRESS_LANE) as u8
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
    #[inline(always)]
    pub fn header<H: Header>(&self) -> Option<H> {
        self.extension()?.header()
    }

    /// Fetches its extension, which another node wrote. For hundreds in a row, reading them measures
    /// faster than prefetching.
    #[inline]
    pub(crate) fn warm_up_extension(&self) {
        std::hint::black_box(self.extension().map_or(0, |extension| extension.displaced));
    }

    /// Starts to fetch what a switch needs to add its record, which gains 5% under HPCC.
    #[inline]
    pub(crate) fn warm_up_telemetry(&self) {
        if let Some(lists) = self.is_data().then(|| self.lists()).flatten() {
            packetloom_kernel::prefetch_lines::<1, _>(lists.telemetry.as_ptr_range().end);
        }
    }

    /// Adds a model's own header, or replaces it.
    #[inline(always)]
    pub fn set_header<H: Header>(&mut self, header: &H) {
        self.extend().set_header(header);
    }

    #[inline(always)]
    pub(crate) fn is_extended(&self) -> bool {
        self.0.is_extended()
    }

    #[inline(always)]
    pub(crate) fn extension(&self) -> Option<&Extension> {
        self.0.extension()
    }

    #[inline(always)]
    pub(crate) fn extension_mut(&mut self) -> Option<&mut Extension> {
        self.0.extension_mut()
    }

    #[inline(always)]
    pub(crate) fn lists(&self) -> Option<&extension::Lists> {
        self.extension()?.lists()
    }

    /// Its extension, which is made if there is none.
    #[inline(always)]
    pub(crate) fn extend(&mut self) -> &mut Extension {
        if !self.is_extended() {
            self.attach(Extension::blank());
        }
        self.extension_mut().expect("an extension to stay attached")
    }

    #[inline(always)]
    pub(crate) fn attach(&mut self, extension: Box<Extension>) {
        self.0.attach(extension);
    }

    #[inline(always)]
    pub(crate) fn detach(&mut self) -> Option<Box<Extension>> {
        self.0.detach()
    }

    #[inline(always)]
    pub(crate) fn short_size(&self) -> u16 {
        self.field(SIZE) as u16
    }

    /// When the data left its NIC, in wrapping nanoseconds.
    #[inline]
    pub(crate) fn stamp(&self) -> u32 {
        self.field(STAMP)
    }

    /// `connection` is the sender's queue pair, which also says which NIC sent the data.
    #[inline]
    pub(crate) fn address(&mut self, destination: NicId, connection: u32, entropy: u16) {
        self.set_field(DESTINATION, destination.0);
        self.set_field(CONNECTION, connection);
        self.set_field(ENTROPY, entropy);
    }

    /// In a credit frame, `sequence` is the bytes returned.
    #[inline]
    pub(crate) fn number(&mut self, sequence: u32, stamp: u32) {
        self.set_field(SEQUENCE, sequence);
        self.set_field(STAMP, stamp);
    }

    #[inline]
    pub(crate) fn set_kind(&mut self, kind: Kind) {
        self.set_field(KIND, kind as u16);
    }

    #[inline]
    pub(crate) fn set_size(&mut self, size: u16) {
        self.set_field(SIZE, size);
    }

    #[inline(always)]
    pub(crate) fn set_ingress(&mut self, port: PortId) {
        self.set_field(PORT, port.0);
    }

    #[inline]
    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.field(flag.field()) != 0
    }

    #[inline]
    pub(crate) fn set(&mut self, flag: Flag, is_set: bool) {
        self.set_field(flag.field(), is_set);
    }

    /// Changes the lane on which it will leave.
    #[inline]
    pub(crate) fn set_lane(&mut self, lane: u8) {
        self.set_field(LANE, lane);
    }

    /// Makes the lane on which it leaves the one on which it will have come.
    #[inline]
    pub(crate) fn cross_on(&mut self, lane: u8) {
        self.set_field(LANE, lane);
        self.set_field(INGRESS_LANE, lane);
    }

    #[inline]
    pub(crate) fn stamp_of(time: Time) -> u32 {
        (time.as_ps() / 1000) as u32
    }

    /// The time since the data left its NIC, to the nanosecond.
    #[inline]
    pub(crate) fn age(&self, now: Time) -> Time {
        Time::from_ns(Self::stamp_of(now).wrapping_sub(self.stamp()).into())
    }

    /// How far its number is past `base`, or `None` if it is before.
    #[inline]
    pub(crate) fn distance_from(&self, base: u64) -> Option<u64> {
        distance(self.sequence(), base)
    }
}

/// How far the number whose low bits are `sequence` is past `base`, or `None` if it is before.
#[inline]
pub(crate) fn distance(sequence: u32, base: u64) -> Option<u64> {
    u64::try_from(sequence.wrapping_sub(base as u32) as i32).ok()
}

impl fmt::Debug for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packet")
            .field("kind", &self.kind())
            .field("destination", &self.destination())
            .field("connection", &self.connection())
            .field("sequence", &self.sequence())
            .field("size", &self.size())
            .field("ingress", &self.ingress())
            .field("lane", &self.lane())
            .finish_non_exhaustive()
    }
}

impl packetloom_kernel::Message for Packet {
    #[inline(always)]
    fn take(&mut self) -> Self {
        Self(self.0.take())
    }

    /// A permutation of the ports that changes with the time, so that no port wins every tie.
    #[inline]
    fn precedence(&self, time: Time) -> u16 {
        let shuffle = time.as_ps().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (self.ingress().0 ^ (shuffle >> 48) as u16).wrapping_mul((shuffle >> 32) as u16 | 1)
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
