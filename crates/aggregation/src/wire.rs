//! The protocol: packet headers, and signals to and from the manager.
//!
//! A *place* is a member's index among the leaves of its tree.

use std::ops::Range;

use packetloom_fabric::{Header, Packet};
use packetloom_topology::{PortId, reduction::TreeSwitch};
use packetloom_units::{Bytes, Time};
use serde::{Deserialize, Serialize};

use crate::stride;

/// One packet's worth of a sum.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub tree: u32,
    pub kind: SegmentKind,
    /// Counted through all the sums of its group.
    pub number: u64,
    pub bytes: u16,
    /// In a result, the places that it is for. Otherwise those whose parts it holds, which
    /// under `atp` are [counted from](counted_from) the parameter server's.
    pub places: Range<u32>,
    /// The places that need the result's payload. Others only hear that it is done.
    pub wanted: Range<u32>,
    /// Whether those places each need a [`share`] of it, rather than all.
    pub is_scattered: bool,
    /// In a result: whether an end host had to finish the sum.
    pub needed_host: bool,
    /// Whether it, or any part of it, met congestion.
    pub is_marked: bool,
    /// Empty unless sums are checked.
    pub values: Vec<u32>,
}

/// Where a segment is heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SegmentKind {
    /// Toward the root, or under `atp` toward the parameter server, to be summed on the way.
    Up,
    /// The same, after a loss.
    Resent,
    /// `atp`: from the last switch that sums to the host that finishes this number.
    ToHost,
    /// `atp`: the result, from that host back to that switch.
    FromHost,
    /// `atp`: the result, from there toward the root. Each switch copies it to its other branches.
    Rising,
    /// The result, away from the root.
    Down,
}

const KINDS: [SegmentKind; 6] = [
    SegmentKind::Up,
    SegmentKind::Resent,
    SegmentKind::ToHost,
    SegmentKind::FromHost,
    SegmentKind::Rising,
    SegmentKind::Down,
];

impl SegmentKind {
    pub fn is_result(self) -> bool {
        matches!(self, Self::FromHost | Self::Rising | Self::Down)
    }
}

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
        let [kind, flags, low, high, ..] = rest.to_le_bytes();
        Some(Self {
            tree: (rest >> 32) as u32,
            kind: KINDS[usize::from(kind)],
            number,
            bytes: u16::from_le_bytes([low, high]),
            places: range(places),
            wanted: range(wanted),
            is_scattered: flags & 2 != 0,
            needed_host: flags & 1 != 0,
            is_marked: packet.is_marked(),
            values: packet.header().map_or_else(Vec::new, |Values(values)| values),
        })
    }

    #[inline(always)]
    fn words(&self) -> Words {
        let word = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let [low, high] = self.bytes.to_le_bytes();
        let flags = u8::from(self.needed_host) | u8::from(self.is_scattered) << 1;
        let small = u32::from_le_bytes([self.kind as u8, flags, low, high]);
        let Self { places, wanted, .. } = self;
        let (places, wanted) = (word(places.start, places.end), word(wanted.start, wanted.end));
        Words(self.number, places, wanted, word(small, self.tree))
    }

    /// The payload of a result for `places`.
    #[inline(always)]
    pub fn payload_for(&self, places: &Range<u32>) -> Bytes {
        Bytes::new(match overlap(places, &self.wanted).is_empty() {
            true => 0,
            false if self.is_scattered => share(self.bytes.into(), &self.wanted, places),
            false => self.bytes.into(),
        })
    }

    /// The payload of a result for all places but these.
    pub fn payload_beyond(&self, places: &Range<u32>) -> Bytes {
        let [before, after] =
            [0..places.start, places.end..u32::MAX].map(|it| self.payload_for(&it));
        if self.is_scattered { before + after } else { before.max(after) }
    }

    /// Makes `packet` carry it.
    #[inline(always)]
    pub fn packed(&self, mut packet: Packet) -> Packet {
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
}

pub(crate) fn overlap(a: &Range<u32>, b: &Range<u32>) -> Range<u32> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// What falls to `some` when `bytes` are dealt out among `all`. The first get what is left over.
pub(crate) fn share(bytes: u64, all: &Range<u32>, some: &Range<u32>) -> u64 {
    let (count, some) = (all.len() as u64, overlap(all, some));
    let longer = all.start..all.start + (bytes % count) as u32;
    bytes / count * some.len() as u64 + overlap(&some, &longer).len() as u64
}

/// `place` among places that run from `first` to `first + members`. What lies behind any link, as
/// seen from `first`, is then one range.
pub(crate) fn counted_from(first: u32, place: u32, members: u32) -> u32 {
    if place < first { place + members } else { place }
}

/// One rank's membership of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Member {
    pub group: u32,
    pub index: u32,
}

/// A tree's parameters, which its switches and members all know.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TreeParams {
    /// A tree that is allocated again has a new one, so that stray packets find nothing.
    pub id: u32,
    pub group: u32,
    pub members: u32,
    /// `atp`: from the place that finishes one packet to that of the next.
    pub stride: u32,
    /// No member sends a number this far past the first result that it lacks.
    pub window: u32,
    pub round_trip: Time,
    /// `None` if none of the tree's links can lose a packet.
    pub losses: Option<RecoveryParams>,
    /// Whether a packet may keep its buffer while it waits to go on. See `Tree::climbs`.
    pub holds_buffers: bool,
}

/// What members need to recover from losses.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RecoveryParams {
    /// Nothing is lost before this.
    pub from: Time,
    pub timeout: Time,
    /// A packet is lost once one sent after it has had its result for so long.
    pub reordering: Time,
    /// The most parts of one packet that can meet at one link.
    pub incast: u32,
    /// On the slowest link.
    pub packet_time: Time,
    /// The least time between a member's packets that all links can keep up with.
    pub interval: Time,
    /// `atp`: the same if no switch has a slot for them.
    pub unsummed_interval: Time,
}

impl TreeParams {
    /// `atp`: the place of a packet's parameter server. The members take turns, so that none is a
    /// bottleneck, and neighbours' turns are far apart, so that no switch is one.
    pub fn ps(&self, number: u64) -> u32 {
        stride::walk(number, self.stride, self.members)
    }

    /// Whether to send a sum or a result again. Many members ask after one loss, and one answer
    /// serves them all.
    pub fn is_due_again(&self, sent_at: Time, now: Time) -> bool {
        now >= sent_at + self.round_trip / 2
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToSwitch {
    Join(TreeParams, TreeSwitch),
    Leave { tree: u32 },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ToMember(pub Member, pub Command);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Send over this tree, starting with the packet numbered `from`.
    UseTree { params: TreeParams, place: u32, port: PortId, from: u64 },
    /// Sum with the other hosts, likewise.
    UseHosts { from: u64 },
    /// The tree is gone. Report your progress.
    Halt,
    /// A tree is available. Begin no more on the hosts, and report your progress.
    Recall,
    /// Stay on the hosts up to the packet numbered `until`, and say when you have that one.
    Offer { until: u64 },
    /// Every member has finished.
    Release,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToManager {
    /// A member has halted, with every result before the packet numbered `reached`.
    Halted { group: u32, reached: u64 },
    /// A member has begun every packet before this one on the hosts, and no other.
    Recalled { group: u32, reached: u64 },
    /// A member has the packet from which a tree was offered.
    Ready { group: u32, from: u64 },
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
