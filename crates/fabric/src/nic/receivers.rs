//! Finding the receiver of a packet.

use packetloom_kernel::prefetch_line;
use smallvec::{SmallVec, smallvec};

use super::receiver::Receiver;
use crate::envelope::Announcement;

/// A NIC's receivers, in a hash table with linear probing. Unlike a `HashMap`, it says where an
/// entry lies without reading anything, so that the entry can be fetched ahead of its packet.
pub(super) struct Receivers {
    /// Its length is a power of two.
    places: SmallVec<[Option<Receiver>; 1]>,
    count: usize,
}

impl Default for Receivers {
    fn default() -> Self {
        Self { places: smallvec![None], count: 0 }
    }
}

impl Receivers {
    #[inline(always)]
    pub(super) fn find(&mut self, queue_pair: u32) -> Option<&mut Receiver> {
        if self.is_small() {
            return self.places[0].as_mut().filter(|only| only.queue_pair == queue_pair);
        }
        let places = &mut self.places[..];
        let place = place_of(places, queue_pair).ok()?;
        places[place].as_mut()
    }

    #[inline]
    pub(super) fn get(&self, queue_pair: u32) -> Option<&Receiver> {
        self.places[place_of(&self.places, queue_pair).ok()?].as_ref()
    }

    /// Tells a receiver of its next message. The first message of a connection makes it.
    pub(super) fn expect(&mut self, announcement: Announcement) {
        if let Some(receiver) = self.find(announcement.queue_pair) {
            return receiver.expect(announcement);
        }
        self.count += 1;
        if self.count > (self.places.len() * 3).div_ceil(4) {
            self.resize(self.places.len() * 2);
        } else if self.count.max(2) * 8 < self.places.len() {
            // New connections land all over a table, so all of it has to be in the cache.
            self.resize(self.places.len() / 2);
        }
        self.insert(Receiver::new(&announcement)).expect(announcement);
    }

    fn resize(&mut self, length: usize) {
        let old = std::mem::replace(&mut self.places, (0..length).map(|_| None).collect());
        old.into_iter().flatten().for_each(|receiver| _ = self.insert(receiver));
    }

    fn insert(&mut self, receiver: Receiver) -> &mut Receiver {
        let (Ok(place) | Err(place)) = place_of(&self.places, receiver.queue_pair);
        self.places[place].insert(receiver)
    }

    pub(super) fn remove(&mut self, queue_pair: u32) {
        let places = &mut self.places[..];
        let Ok(mut gap) = place_of(places, queue_pair) else { return };
        (places[gap], self.count) = (None, self.count - 1);
        // Those that had to pass this place move back, or the gap would end the search for them.
        let (mask, mut next) = (places.len() - 1, gap + 1);
        while let Some(receiver) = &places[next & mask] {
            let passed = next.wrapping_sub(home_of(receiver.queue_pair)) & mask;
            if passed >= next.wrapping_sub(gap) & mask {
                places.swap(gap, next & mask);
                gap = next & mask;
            }
            next += 1;
        }
    }

    /// Whether all of it lies in the NIC itself.
    #[inline]
    pub(super) fn is_small(&self) -> bool {
        !self.places.spilled()
    }

    #[inline]
    pub(super) fn warm_up(&self, queue_pair: u32) {
        let home = self.places.as_ptr().wrapping_add(home_of(queue_pair) & (self.places.len() - 1));
        (0..3).for_each(|line| prefetch_line(home.wrapping_byte_add(64 * line)));
    }
}

#[inline(always)]
fn home_of(queue_pair: u32) -> usize {
    let hash = u64::from(queue_pair ^ queue_pair >> 16).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (hash >> 32) as usize
}

/// Where a receiver is, or else where the search for it ended.
#[inline(always)]
fn place_of(places: &[Option<Receiver>], queue_pair: u32) -> Result<usize, usize> {
    let (home, mask) = (home_of(queue_pair), places.len() - 1);
    for place in (0..places.len()).map(|step| (home + step) & mask) {
        match &places[place] {
            Some(receiver) if receiver.queue_pair == queue_pair => return Ok(place),
            Some(_) => {}
            None => return Err(place),
        }
    }
    Err(0)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use packetloom_collectives::Message;
    use packetloom_units::{Bytes, Time, mix};

    use super::*;
    use crate::envelope::Envelope;

    #[test]
    fn holds_what_a_set_would() {
        let message = Message::new(0, 1, Bytes::ZERO);
        let envelope = Envelope { job: 0, message, ordinal: 0, started: Time::ZERO, parts: 1 };
        for ids in [1, 2, 3, 7, 60] {
            let (mut receivers, mut set) = (Receivers::default(), BTreeSet::new());
            for draw in (0..2000).map(mix) {
                let queue_pair = ((draw >> 8) % ids) as u32;
                if draw % 2 == 0 {
                    let envelope = Box::new(envelope);
                    receivers.expect(Announcement { queue_pair, job: 0, packets: 0..1, envelope });
                    set.insert(queue_pair);
                } else {
                    receivers.remove(queue_pair);
                    set.remove(&queue_pair);
                }
                assert!((0..ids as u32).filter(|&id| receivers.find(id).is_some()).eq(set.clone()));
            }
        }
    }
}
