//! Packet queues for switch models.

use std::collections::VecDeque;

use packetloom_kernel::prefetch_line;

use crate::Packet;

/// A queue keeps room for so many packets, however few it holds.
const KEPT_ROOM: usize = 32;
/// A queue's packets are fetched this far ahead of their turn.
const FETCH_AHEAD: usize = 4;

/// Any number of first-in, first-out queues. Their memory follows what they hold.
#[derive(Debug)]
pub struct Queues(Box<[VecDeque<Packet>]>);

impl Queues {
    /// `count` empty queues, numbered from 0.
    pub fn new(count: usize) -> Self {
        Self((0..count).map(|_| VecDeque::new()).collect())
    }

    /// Adds a packet at the back of `queue`.
    #[inline(always)]
    pub fn push(&mut self, queue: usize, packet: Packet) {
        let queue = &mut self.0[queue];
        while queue.len() == queue.capacity() {
            refit(queue);
        }
        prefetch_line(
            std::ptr::from_ref(queue.push_back_mut(packet)).wrapping_add(FETCH_AHEAD - 1),
        );
    }

    /// Takes the packet at the front of `queue`.
    #[inline(always)]
    pub fn pop(&mut self, queue: usize) -> Option<Packet> {
        let queue = &mut self.0[queue];
        if queue.capacity() > 2 * queue.len() + KEPT_ROOM {
            refit(queue);
        }
        prefetch_line(std::ptr::from_ref(queue.front()?).wrapping_add(FETCH_AHEAD));
        let packet = queue.pop_front();
        if queue.is_empty() {
            // It then starts again from the front of its memory, which is in the cache.
            queue.clear();
        }
        packet
    }

    /// The packet at the front of `queue`.
    #[inline]
    pub fn front(&self, queue: usize) -> Option<&Packet> {
        self.0[queue].front()
    }

    /// Starts to bring the front of every queue into the cache.
    #[inline]
    pub fn prefetch(&self) {
        for queue in &self.0 {
            let front = queue.as_slices().0.as_ptr();
            prefetch_line(front);
            prefetch_line(front.wrapping_add(FETCH_AHEAD - 1));
        }
    }

    /// Every packet, with the number of its queue.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Packet)> {
        let numbered = self.0.iter().enumerate();
        numbered.flat_map(|(number, queue)| queue.iter().map(move |packet| (number, packet)))
    }
}

/// Leaves a queue some room. Queues are much of a large run's memory, so they do not double.
#[cold]
#[inline(never)]
fn refit(queue: &mut VecDeque<Packet>) {
    let room = queue.len() / 3 + 8;
    queue.shrink_to(queue.len() + room);
    queue.reserve_exact(room);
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
        assert!((2000..2700).contains(&queues.0[0].capacity()));
        popped.extend(std::iter::from_fn(|| queues.pop(0)));
        assert!(popped.iter().map(Packet::sequence).eq(0..3000));
        assert!(queues.0[0].capacity() <= KEPT_ROOM);
    }
}
