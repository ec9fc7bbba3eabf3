//! A member's sums in their turns, cut into numbered packets. All members number them alike.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use packetloom_collectives::{Receivers, Sum};
use packetloom_fabric::offload::Posted;

use super::segmentation::Segmentation;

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
    pub segmentation: Segmentation,
    /// The bytes that the hosts have taken on by themselves.
    pub bytes_on_hosts: u64,
    /// The bytes whose results came over a tree, and which an end host had to finish.
    pub bytes_finished: u64,
    /// `None` once the rank has its result.
    pub posted: Option<Posted>,
}

impl Sums {
    /// A sum is at least one packet, of at most `payload` bytes.
    pub fn post(&mut self, posted: Posted, payload: u64, members: u32) {
        let sum = posted.message().sum.expect("only parts of sums to be posted");
        self.early.insert(sum.turn, (sum, posted));
        while let Some((sum, posted)) = self.early.remove(&self.next_turn) {
            let shards = if sum.receivers == Receivers::Shards { members } else { 1 };
            let (segmentation, posted) =
                (Segmentation::new(posted.message().bytes.get(), payload, shards), Some(posted));
            let packets = self.end..self.end.saturating_add(segmentation.packets());
            (self.end, self.next_turn) = (packets.end, self.next_turn.wrapping_add(1));
            self.entries.push_back(Entry {
                sum,
                packets,
                segmentation,
                bytes_on_hosts: 0,
                bytes_finished: 0,
                posted,
            });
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

    /// Forgets the sums that end before `number`, up to the first that its rank still waits for.
    pub fn forget_before(&mut self, number: u64) {
        let is_over = |first: &mut Entry| first.packets.end <= number && first.posted.is_none();
        while self.entries.pop_front_if(is_over).is_some() {}
    }
}

impl Entry {
    /// The bytes in some of its packets.
    #[inline]
    pub fn bytes_in(&self, numbers: Range<u64>) -> u64 {
        self.segmentation
            .bytes_in(numbers.start - self.packets.start..numbers.end - self.packets.start)
    }
}
