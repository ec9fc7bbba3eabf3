//! A priority queue for times that are often equal, as those of ranks in lockstep are.

use std::{cmp::Reverse, collections::BinaryHeap, mem};

use packetloom_units::Time;

const NONE: u32 = u32::MAX;

/// Items by time, and then in the order added. Items of one instant that are added close together
/// form a chain, and only chains are sorted.
pub(crate) struct TimeQueue<T> {
    chains: BinaryHeap<Reverse<Chain>>,
    /// The next cell of the chain that is being taken, which has left the heap.
    current: u32,
    begun: u64,
    /// The time and the last cell of the newest chains, which can still grow.
    newest: [(Time, u32); 4],
    /// Each with the next of its chain, or the next that is free.
    cells: Vec<(Option<T>, u32)>,
    free: u32,
}

/// Its time, its number and its first cell, as one word that compares without a branch. The number
/// wraps after 2³⁸ chains, which can only swap two of one instant, and does so in every run alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Chain(u128);

const CELL_BITS: u32 = 26;

impl Chain {
    fn new(time: Time, number: u64, first: u32) -> Self {
        Self(u128::from(time.as_ps()) << 64 | u128::from(number << CELL_BITS | u64::from(first)))
    }

    fn time(self) -> Time {
        Time::from_ps((self.0 >> 64) as u64)
    }

    fn first(self) -> u32 {
        self.0 as u32 % (1 << CELL_BITS)
    }
}

impl<T> Default for TimeQueue<T> {
    fn default() -> Self {
        let (chains, newest) = (BinaryHeap::new(), [(Time::ZERO, NONE); _]);
        Self { chains, current: NONE, begun: 0, newest, cells: Vec::new(), free: NONE }
    }
}

impl<T> TimeQueue<T> {
    /// `time` must be later than zero, and than that of any item that has been taken.
    #[inline(always)]
    pub(crate) fn push(&mut self, time: Time, item: T) {
        if self.free == NONE {
            self.add_cell();
        }
        let cell = self.free;
        let (place, next) = &mut self.cells[cell as usize];
        // A free cell owns nothing.
        mem::forget(place.replace(item));
        self.free = mem::replace(next, NONE);
        self.link(time, cell);
    }

    #[cold]
    fn add_cell(&mut self) {
        assert!(self.cells.len() < 1 << CELL_BITS, "too many tasks wait in one server");
        self.free = self.cells.len() as u32;
        self.cells.push((None, NONE));
    }

    #[inline(always)]
    fn link(&mut self, time: Time, cell: u32) {
        // At most one has this time, and which it is cannot be guessed.
        let places = self.newest.iter().zip(1..);
        let found: usize = places.map(|(chain, place)| usize::from(chain.0 == time) * place).sum();
        match self.newest.get_mut(found.wrapping_sub(1)) {
            Some((_, last)) => self.cells[mem::replace(last, cell) as usize].1 = cell,
            None => self.begin_chain(time, cell),
        }
    }

    #[inline(never)]
    fn begin_chain(&mut self, time: Time, cell: u32) {
        self.chains.push(Reverse(Chain::new(time, self.begun, cell)));
        self.newest[self.begun as usize % self.newest.len()] = (time, cell);
        self.begun += 1;
    }

    /// When the first item is due, once [`Self::pop_by`] has no more to give.
    #[inline]
    pub(crate) fn next(&self) -> Option<Time> {
        self.chains.peek().map(|chain| chain.0.time())
    }

    /// Takes the first item if it is due by `time`, which must never go back.
    #[inline(always)]
    pub(crate) fn pop_by(&mut self, time: Time) -> Option<T> {
        if self.current == NONE {
            self.next().filter(|&next| next <= time)?;
            self.current = self.chains.pop()?.0.first();
        }
        let (item, next) = &mut self.cells[self.current as usize];
        self.current = mem::replace(next, mem::replace(&mut self.free, self.current));
        item.take()
    }

    #[inline]
    pub(crate) fn warm_up(&self) {
        packetloom_kernel::prefetch(&self.chains.as_slice()[..self.chains.len().min(16)]);
        packetloom_kernel::prefetch(&self.cells[..self.cells.len().min(64)]);
    }
}

#[cfg(test)]
mod tests {
    use packetloom_units::mix;

    use super::*;

    #[test]
    fn gives_items_as_a_stable_sort_would() {
        let (mut queue, mut now) = (TimeQueue::default(), Time::ZERO);
        let mut expected: Vec<(Time, u64)> = Vec::new();
        for (item, draw) in (0..20_000).map(|item| (item, mix(item))) {
            if draw % 2 == 0 || expected.is_empty() {
                let time = now + Time::from_ps(1 + (draw >> 8) % 9);
                queue.push(time, item);
                expected.insert(expected.partition_point(|other| other.0 <= time), (time, item));
            } else {
                now = expected[0].0;
                assert_eq!(queue.pop_by(now), Some(expected.remove(0).1));
                if let Some(&(next, _)) = expected.first().filter(|next| next.0 > now) {
                    assert_eq!((queue.pop_by(now), queue.next()), (None, Some(next)));
                }
            }
        }
    }
}
