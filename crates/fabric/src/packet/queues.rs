//! Packet queues for switch models. Each is a ring: with deep queues that is a sixth faster than
//! one pool of linked cells.

use std::{hint::select_unpredictable, mem, ptr};

use packetloom_kernel::{Message, prefetch_line};

use super::Packet;

/// A queue keeps room for so many packets, however few it holds.
const KEPT_ROOM: usize = 32;
/// A queue's packets are fetched this far ahead of their turn.
const FETCH_AHEAD: usize = 4;

/// Any number of first-in, first-out queues. Their memory follows what they hold.
#[derive(Debug)]
pub struct Queues(Box<[Ring]>);

impl Queues {
    /// `count` empty queues, numbered from 0.
    pub fn new(count: usize) -> Self {
        Self((0..count).map(|_| Ring::default()).collect())
    }

    /// Adds a packet at the back of `queue`.
    #[inline(always)]
    pub fn push(&mut self, queue: usize, packet: Packet) {
        self.0[queue].push(packet);
    }

    /// Takes the packet at the front of `queue`.
    #[inline(always)]
    pub fn pop(&mut self, queue: usize) -> Option<Packet> {
        self.0[queue].pop()
    }

    /// The packet at the front of `queue`.
    #[inline]
    pub fn front(&self, queue: usize) -> Option<&Packet> {
        let ring = &self.0[queue];
        ring.places.get(ring.head as usize).filter(|_| ring.len > 0)
    }

    /// Starts to bring the first packets of every queue into the cache.
    #[inline]
    pub fn prefetch(&self) {
        for ring in &self.0 {
            let front = ring.places.as_ptr().wrapping_add(ring.head as usize);
            // Most are empty, and get an address that is in the cache already.
            let front = select_unpredictable(ring.len == 0, ptr::from_ref(ring).cast(), front);
            prefetch_line(front);
            prefetch_line(front.wrapping_add((ring.len as usize).min(FETCH_AHEAD - 1)));
        }
    }

    /// Every packet, with the number of its queue.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Packet)> {
        let numbered = self.0.iter().enumerate();
        numbered.flat_map(|(number, ring)| ring.iter().map(move |packet| (number, packet)))
    }
}

/// Unlike a `VecDeque`, one that falls empty starts again from the front of its memory, which is in
/// the cache, and does so without a branch.
#[derive(Debug, Default)]
struct Ring {
    /// Those that are not in use own nothing.
    places: Box<[Packet]>,
    head: u32,
    len: u32,
}

impl Ring {
    #[inline(always)]
    fn push(&mut self, packet: Packet) {
        if self.len as usize == self.places.len() {
            self.refit();
        }
        let back = self.place(self.len);
        self.len += 1;
        prefetch_line(self.places.as_ptr().wrapping_add(back + FETCH_AHEAD - 1));
        mem::forget(mem::replace(&mut self.places[back], packet));
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Packet> {
        if self.places.len() > 2 * self.len as usize + KEPT_ROOM {
            self.refit();
        }
        self.len = self.len.checked_sub(1)?;
        let next = select_unpredictable(self.len == 0, 0, self.place(1) as u32);
        let front = mem::replace(&mut self.head, next) as usize;
        prefetch_line(self.places.as_ptr().wrapping_add(front + FETCH_AHEAD));
        Some(self.places[front].take())
    }

    /// Where the packet lies that has so many `ahead` of it.
    #[inline(always)]
    fn place(&self, ahead: u32) -> usize {
        let place = self.head as usize + ahead as usize;
        place.min(place.wrapping_sub(self.places.len()))
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = &Packet> {
        (0..self.len).map(|ahead| &self.places[self.place(ahead)])
    }

    /// Leaves some room. Queues are much of a large run's memory, so they do not double.
    #[cold]
    #[inline(never)]
    fn refit(&mut self) {
        let room = self.len.checked_add(self.len / 3 + 8).expect("a queue below 2^32 packets");
        let mut places = Vec::with_capacity(room as usize);
        let (wrapped, first) = self.places.split_at_mut(self.head as usize);
        places.extend(first.iter_mut().chain(wrapped).take(self.len as usize).map(Packet::take));
        places.resize_with(room as usize, Packet::default);
        (self.places, self.head) = (places.into(), 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_keeps_its_order_and_gives_back_its_memory() {
        let (mut queues, mut popped) = (Queues::new(1), Vec::new());
        for number in 0..3000 {
            let mut packet = Packet::default();
            packet.number(number, 0);
            queues.push(0, packet);
            popped.extend((number % 3 == 0).then(|| queues.pop(0)).flatten());
        }
        assert!((2000..2700).contains(&queues.0[0].places.len()));
        popped.extend(std::iter::from_fn(|| queues.pop(0)));
        assert!(popped.iter().map(Packet::sequence).eq(0..3000));
        assert!(queues.0[0].places.len() <= KEPT_ROOM);
    }

    #[test]
    fn holds_what_a_deque_would_as_it_fills_and_drains() {
        let (mut queues, mut expected) = (Queues::new(1), std::collections::VecDeque::new());
        let facts = |packet: &Packet| (packet.sequence(), packet.is_extended());
        for (number, draw) in (0..6000).map(|number| (number, packetloom_units::mix(number.into())))
        {
            if draw % 5 < 2 + u64::from(number / 500 % 2) {
                let mut packet = Packet::default();
                packet.number(number, 0);
                if draw % 7 == 0 {
                    packet.extend();
                }
                expected.push_back(facts(&packet));
                queues.push(0, packet);
            } else {
                assert_eq!(queues.pop(0).as_ref().map(facts), expected.pop_front());
            }
            assert_eq!(queues.front(0).map(facts), expected.front().copied());
            assert!(queues.iter().map(|(_, packet)| facts(packet)).eq(expected.iter().copied()));
        }
    }
}
