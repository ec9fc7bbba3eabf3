//! A member's sums in their turns, cut into numbered packets. All members number them alike.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use packetloom_collectives::Sum;
use packetloom_fabric::offload::Posted;

#[derive(Default)]
pub(super) struct Sums {
    /// Those that are under way, and those that another member may still need this one's part of.
    pub entries: VecDeque<Entry>,
    /// The number that the next sum's first packet will have.
    pub end: u64,
    next_turn: u32,
    /// Those that were posted before their turn.
    early: BTreeMap<u32, (Sum, Posted)>,
}

pub(super) struct Entry {
    pub sum: Sum,
    pub packets: Range<u64>,
    pub bytes: u64,
    /// The bytes whose results came from the switches alone.
    pub bytes_in_switches: u64,
    /// `None` once the rank has its result.
    pub posted: Option<Posted>,
}

impl Sums {
    /// A sum is at least one packet, of at most `payload` bytes.
    pub fn post(&mut self, posted: Posted, payload: u64) {
        let sum = posted.message().sum.expect("only parts of sums to be posted");
        self.early.insert(sum.turn, (sum, posted));
        while let Some((sum, posted)) = self.early.remove(&self.next_turn) {
            let (bytes, posted) = (posted.message().bytes.get(), Some(posted));
            let packets = self.end..self.end.saturating_add(bytes.div_ceil(payload).max(1));
            (self.end, self.next_turn) = (packets.end, self.next_turn.wrapping_add(1));
            self.entries.push_back(Entry { sum, packets, bytes, bytes_in_switches: 0, posted });
        }
    }

    /// The place of the first sum that has a packet numbered `number` or later.
    pub fn position(&self, number: u64) -> usize {
        self.entries.partition_point(|entry| entry.packets.end <= number)
    }

    /// The sum of a packet. `place` is a guess at its place, and is put right.
    #[inline(always)]
    pub fn holding(&mut self, number: u64, place: &mut usize) -> &mut Entry {
        if self.entries.get(*place).is_none_or(|entry| !entry.packets.contains(&number)) {
            *place = self.position(number);
        }
        &mut self.entries[*place]
    }

    /// Forgets the sums that end before `number`.
    pub fn forget_before(&mut self, number: u64) {
        while self.entries.pop_front_if(|first| first.packets.end <= number).is_some() {}
    }
}

impl Entry {
    /// The bytes of its packets before the one numbered `number`.
    pub fn bytes_before(&self, number: u64, payload: u64) -> u64 {
        number.saturating_sub(self.packets.start).saturating_mul(payload).min(self.bytes)
    }
}
