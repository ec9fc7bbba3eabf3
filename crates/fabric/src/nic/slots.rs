//! Which of a NIC's queue pairs carries which connection.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::Connection;
use super::queue_pair::QueuePair;

/// So many marks are compared at once. Most NICs use no more slots, and need no memory for them.
const ROW: usize = 16;
/// Beyond so many slots a search would be slower than a map's misses.
const MOST_MARKED: usize = 8 * ROW;
const UNUSED: u16 = 0;

#[derive(Default)]
pub(super) struct Slots {
    /// For each of the first slots, a few bits of its connection's hash.
    marks: SmallVec<[[u16; ROW]; 1]>,
    others: FxHashMap<Connection, u32>,
}

impl Slots {
    pub(super) fn find(&self, connection: &Connection, queue_pairs: &[QueuePair]) -> Option<u32> {
        let wanted = mark_of(connection);
        for (first, row) in (0..).step_by(ROW).zip(&self.marks) {
            if row.iter().fold(false, |has, &mark| has | (mark == wanted)) {
                let marked = (first..).zip(row).filter(|&(_, &mark)| mark == wanted);
                let mut slots = marked.map(|(slot, _)| slot);
                let found =
                    slots.find(|&slot: &u32| queue_pairs[slot as usize].connection == *connection);
                if found.is_some() {
                    return found;
                }
            }
        }
        self.others.get(connection).copied()
    }

    pub(super) fn insert(&mut self, connection: Connection, slot: u32) {
        match self.mark_at(slot) {
            Some(mark) => *mark = mark_of(&connection),
            None => _ = self.others.insert(connection, slot),
        }
    }

    pub(super) fn remove(&mut self, connection: &Connection, slot: u32) {
        match self.mark_at(slot) {
            Some(mark) => *mark = UNUSED,
            None => _ = self.others.remove(connection),
        }
    }

    fn mark_at(&mut self, slot: u32) -> Option<&mut u16> {
        let slot = Some(slot as usize).filter(|&slot| slot < MOST_MARKED)?;
        while self.marks.len() <= slot / ROW {
            self.marks.push([UNUSED; ROW]);
        }
        Some(&mut self.marks[slot / ROW][slot % ROW])
    }

    #[inline]
    pub(super) fn warm_up(&self) {
        if self.marks.spilled() {
            packetloom_kernel::prefetch(&self.marks[..]);
        }
    }
}

fn mark_of(connection: &Connection) -> u16 {
    (FxBuildHasher.hash_one(connection) as u16).max(UNUSED + 1)
}

#[cfg(test)]
mod tests {
    use packetloom_units::mix;

    use super::*;

    #[test]
    fn finds_each_open_connection_and_no_other() {
        let connection = |number| Connection { number, ..Connection::default() };
        let count = 2 * MOST_MARKED as u32;
        let mut queue_pairs = Vec::from_iter((0..count).map(QueuePair::new));
        let (mut slots, mut is_open) = (Slots::default(), vec![false; count as usize]);
        for (number, draw) in (1..5000).map(|number| (number, mix(number.into()))) {
            let slot = (draw % u64::from(count)) as u32;
            let (own, is_open) =
                (&mut queue_pairs[slot as usize].connection, &mut is_open[slot as usize]);
            *is_open = !*is_open;
            if *is_open {
                *own = connection(number);
                slots.insert(*own, slot);
            } else {
                slots.remove(own, slot);
            }
            let own = *own;
            assert_eq!(slots.find(&own, &queue_pairs), is_open.then_some(slot));
            assert_eq!(slots.find(&connection(number + 1), &queue_pairs), None);
        }
    }
}
