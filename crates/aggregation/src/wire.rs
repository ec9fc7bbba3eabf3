//! What the parts say to each other: in packets, and in signals to and from the manager.

use std::ops::Range;

use packetloom_fabric::{Header, Packet};
use packetloom_topology::{PortId, reduction::Junction};
use packetloom_units::{Bytes, Time};
use serde::{Deserialize, Serialize};

/// One packet's worth of a sum.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub tree: u32,
    pub leg: Leg,
    /// Counted through all the sums of its group.
    pub number: u64,
    pub bytes: u16,
    /// In a result, the places that it is for. Otherwise those whose parts it holds.
    pub places: Range<u32>,
    /// The places that need the result's payload. Others only hear that it is done.
    pub wanted: Range<u32>,
    /// In a result: whether an end host had to finish the sum.
    pub needed_host: bool,
    /// Whether it, or any part of it, met congestion.
    pub is_marked: bool,
    /// Empty unless sums are checked.
    pub values: Vec<u32>,
}

/// Where a segment is heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leg {
    /// Toward the root, to be summed on the way.
    Up,
    /// The same, after a loss.
    Again,
    /// `atp`: from the root to the host that finishes this number's sum.
    ToHost,
    /// `atp`: the result, from that host to the root.
    FromHost,
    /// The result, from the root.
    Down,
}

const LEGS: [Leg; 5] = [Leg::Up, Leg::Again, Leg::ToHost, Leg::FromHost, Leg::Down];

/// A segment but for its values. It is read and written at every hop, and whole words are several
/// times quicker to encode than the fields would be.
#[derive(Serialize, Deserialize)]
struct Words(u64, u64, u64, u64);

#[derive(Serialize, Deserialize)]
struct Values(Vec<u32>);

impl Header for Words {
    const NAME: &'static str = "aggregation segment";
}

impl Header for Values {
    const NAME: &'static str = "aggregation values";
}

impl Segment {
    #[inline(always)]
    pub fn of(packet: &Packet) -> Option<Self> {
        let Words(number, places, wanted, rest) = packet.header()?;
        let range = |word: u64| word as u32..(word >> 32) as u32;
        let [leg, needed_host, low, high, ..] = rest.to_le_bytes();
        Some(Self {
            tree: (rest >> 32) as u32,
            leg: LEGS[usize::from(leg)],
            number,
            bytes: u16::from_le_bytes([low, high]),
            places: range(places),
            wanted: range(wanted),
            needed_host: needed_host != 0,
            is_marked: packet.is_marked(),
            values: packet.header().map_or_else(Vec::new, |Values(values)| values),
        })
    }

    #[inline(always)]
    fn words(&self) -> Words {
        let word = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let [low, high] = self.bytes.to_le_bytes();
        let small = u32::from_le_bytes([self.leg as u8, self.needed_host.into(), low, high]);
        let Self { places, wanted, .. } = self;
        let (places, wanted) = (word(places.start, places.end), word(wanted.start, wanted.end));
        Words(self.number, places, wanted, word(small, self.tree))
    }

    /// Puts it into the datagram that `make` gives for its payload.
    #[inline(always)]
    pub fn packed(&self, make: impl FnOnce(Bytes) -> Packet) -> Packet {
        let is_bare = self.leg == Leg::Down && overlap(&self.places, &self.wanted).is_empty();
        let mut packet = make(Bytes::new(if is_bare { 0 } else { self.bytes.into() }));
        packet.set_header(&self.words());
        if !self.values.is_empty() {
            std::hint::cold_path();
            packet.set_header(&Values(self.values.clone()));
        }
        if self.is_marked {
            packet.mark();
        }
        packet
    }

    /// `atp`: the place that finishes it. The members take turns, so none is a bottleneck.
    pub fn finisher(&self, members: u32) -> u32 {
        (self.number % u64::from(members)) as u32
    }
}

pub(crate) fn overlap(a: &Range<u32>, b: &Range<u32>) -> Range<u32> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// One rank's membership of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Member {
    pub group: u32,
    pub index: u32,
}

/// What all parts of a tree know of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Charter {
    /// A tree that is planted again has a new one, so that stray packets find nothing.
    pub id: u32,
    pub group: u32,
    pub members: u32,
    /// No member sends a number this far past the first result that it lacks.
    pub window: u32,
    pub round_trip: Time,
    /// Whether a packet may keep its buffer while it waits to go on. See `Tree::climbs`.
    pub holds_buffers: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToSwitch {
    Join(Charter, Junction),
    Leave { tree: u32 },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ToMember(pub Member, pub Order);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Send over this tree, starting with the packet numbered `from`.
    UseTree { charter: Charter, place: u32, port: PortId, from: u64 },
    /// Sum with the other hosts, likewise.
    UseHosts { from: u64 },
    /// The tree is gone. Say how far you came.
    Halt,
    /// Every member has finished.
    Disband,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToManager {
    /// A member has halted, with every result before the packet numbered `reached`.
    Halted { group: u32, reached: u64 },
    /// A member's rank has finished.
    Finished { group: u32 },
}

impl Header for ToSwitch {
    const NAME: &'static str = "aggregation switch order";
}

impl Header for ToMember {
    const NAME: &'static str = "aggregation member order";
}

impl Header for ToManager {
    const NAME: &'static str = "aggregation report";
}
