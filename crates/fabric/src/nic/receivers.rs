//! Finding the receiver of a packet.

use packetloom_kernel::prefetch;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::receiver::{Announcement, Receiver};

/// A NIC's receivers. Packets come in trains, so the last one used is tried before the map.
#[derive(Default)]
pub(super) struct Receivers {
    all: SmallVec<[Receiver; 1]>,
    last: usize,
    by_queue_pair: FxHashMap<u32, u32>,
}

impl Receivers {
    #[inline(always)]
    pub(super) fn find(&mut self, queue_pair: u32) -> Option<&mut Receiver> {
        let all = &mut self.all[..];
        if all.get(self.last).is_none_or(|last| last.queue_pair != queue_pair) {
            self.last = *self.by_queue_pair.get(&queue_pair)? as usize;
        }
        Some(&mut all[self.last])
    }

    /// Tells a receiver of its next message. The first message of a connection makes it.
    pub(super) fn expect(&mut self, announcement: Announcement) {
        let index = *self.by_queue_pair.entry(announcement.queue_pair).or_insert_with(|| {
            self.all.push(Receiver::new(&announcement));
            self.all.len() as u32 - 1
        });
        self.all[index as usize].expect(announcement);
    }

    pub(super) fn remove(&mut self, queue_pair: u32) {
        let Some(index) = self.by_queue_pair.remove(&queue_pair) else { return };
        self.all.swap_remove(index as usize);
        if let Some(moved) = self.all.get(index as usize) {
            self.by_queue_pair.insert(moved.queue_pair, index);
        }
    }

    #[inline]
    pub(super) fn warm_up(&self) {
        self.all.get(self.last).filter(|_| self.all.spilled()).into_iter().for_each(prefetch);
    }
}
