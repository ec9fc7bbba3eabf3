//! How one sum is cut into packets, and whom each of them is for.

use std::ops::Range;

/// The shards of a reduce-scatter take turns, a packet each, so that no link has a burst of them.
/// Shards far smaller than a packet share one.
#[derive(Clone, Copy)]
pub(super) struct Segmentation {
    bytes: u64,
    payload: u64,
    /// 1 unless it is a reduce-scatter.
    shards: u64,
    shards_per_packet: u64,
}

impl Segmentation {
    pub fn new(bytes: u64, payload: u64, shards: u32) -> Self {
        let shards = u64::from(shards);
        let shards_per_packet = (payload / bytes.div_ceil(shards).max(1)).clamp(1, shards);
        Self { bytes, payload, shards, shards_per_packet }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// At least one.
    pub fn packets(&self) -> u64 {
        self.bytes.div_ceil(self.shards).div_ceil(self.payload).max(1) * self.packets_per_round()
    }

    /// The shards that a packet has bytes of.
    pub fn shards_in(&self, packet: u64) -> Range<u32> {
        let first = packet % self.packets_per_round() * self.shards_per_packet;
        first as u32..(first + self.shards_per_packet).min(self.shards) as u32
    }

    #[inline]
    pub fn bytes_in(&self, packets: Range<u64>) -> u64 {
        if self.shards == 1 {
            return (packets.end * self.payload).min(self.bytes) - packets.start * self.payload;
        }
        self.bytes_before(packets.end) - self.bytes_before(packets.start)
    }

    #[inline(never)]
    fn bytes_before(&self, packet: u64) -> u64 {
        let (least, longer) = (self.bytes / self.shards, self.bytes % self.shards);
        // Of the first so many shards, in so many rounds.
        let sent = |shards: u64, rounds: u64| {
            let (most, longer) = (rounds * self.payload, longer.min(shards));
            longer * (least + 1).min(most) + (shards - longer) * least.min(most)
        };
        let (round, ahead) = (packet / self.packets_per_round(), self.shards_in(packet).start);
        sent(self.shards, round) - sent(ahead.into(), round) + sent(ahead.into(), round + 1)
    }

    fn packets_per_round(&self) -> u64 {
        self.shards.div_ceil(self.shards_per_packet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::share;

    #[test]
    fn the_packets_bring_each_member_its_shard() {
        for (bytes, shards) in (0..200).flat_map(|bytes| (1..10).map(move |n| (bytes, n))) {
            let (segmentation, mut received) =
                (Segmentation::new(bytes, 8, shards), vec![0; shards as usize]);
            for packet in 0..segmentation.packets() {
                let (size, owners) =
                    (segmentation.bytes_in(packet..packet + 1), segmentation.shards_in(packet));
                assert!(size <= 8);
                for owner in owners.clone() {
                    received[owner as usize] += share(size, &owners, &(owner..owner + 1));
                }
            }
            let whole = |owner| share(bytes, &(0..shards), &(owner..owner + 1));
            assert_eq!(received, Vec::from_iter((0..shards).map(whole)), "{bytes} in {shards}");
            assert_eq!(received.iter().sum::<u64>(), bytes);
        }
    }
}
