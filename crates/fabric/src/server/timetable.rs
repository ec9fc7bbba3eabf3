//! A priority queue for times that are often equal, as those of ranks in lockstep are.

use std::{cmp::Reverse, collections::BinaryHeap, mem};

use packetloom_units::Time;

const NONE: u32 = u32::MAX;

/// Items by time, and then in the order added. Items of one instant that are added close together
/// form a chain, and only chains are sorted.
pub(super) struct Timetable<T> {
    chains: BinaryHeap<Reverse<Chain>>,
    begun: u64,
    /// The time and the last cell of the newest chains, which can still grow.
    newest: [(Time, u32); 4],
    /// Each with the next of its chain, or the next that is free.
    cells: Vec<(Option<T>, u32)>,
    free: u32,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Chain {
    /// Its time and its number, as one word that compares without a branch.
    place: u128,
    first: u32,
}

impl<T> Default for Timetable<T> {
    fn default() -> Self {
        let (chains, newest) = (BinaryHeap::new(), [(Time::ZERO, NONE); _]);
        Self { chains, begun: 0, newest, cells: Vec::new(), free: NONE }
    }
}

impl<T> Timetable<T> {
    /// `time` must be later than zero, and than that of any item that has been taken.
    #[inline]
    pub(super) fn push(&mut self, time: Time, item: T) {
        if self.free == NONE {
            self.free = self.cells.len() as u32;
            self.cells.push((None, NONE));
        }
        let cell = self.free;
        (_, self.free) = mem::replace(&mut self.cells[cell as usize], (Some(item), NONE));
        if let Some((_, last)) = self.newest.iter_mut().find(|chain| chain.0 == time) {
            self.cells[mem::replace(last, cell) as usize].1 = cell;
        } else {
            let place = u128::from(time.as_ps()) << 64 | u128::from(self.begun);
            self.chains.push(Reverse(Chain { place, first: cell }));
            self.newest[self.begun as usize % self.newest.len()] = (time, cell);
            self.begun += 1;
        }
    }

    /// When the first item is due.
    #[inline]
    pub(super) fn next(&self) -> Option<Time> {
        self.chains.peek().map(|chain| Time::from_ps((chain.0.place >> 64) as u64))
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        let cell = self.chains.peek()?.0.first;
        let (item, next) = mem::replace(&mut self.cells[cell as usize], (None, self.free));
        self.free = cell;
        if next == NONE {
            self.chains.pop();
        } else {
            self.chains.peek_mut()?.0.first = next;
        }
        item
    }

    #[inline]
    pub(super) fn warm_up(&self) {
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
        let (mut timetable, mut now) = (Timetable::default(), Time::ZERO);
        let mut expected: Vec<(Time, u64)> = Vec::new();
        for (item, draw) in (0..20_000).map(|item| (item, mix(item))) {
            if draw % 2 == 0 || expected.is_empty() {
                let time = now + Time::from_ps(1 + (draw >> 8) % 9);
                timetable.push(time, item);
                expected.insert(expected.partition_point(|other| other.0 <= time), (time, item));
            } else {
                now = expected[0].0;
                assert_eq!(timetable.next().zip(timetable.pop()), Some(expected.remove(0)));
            }
        }
    }
}
