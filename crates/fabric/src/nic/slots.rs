//! Which of a NIC's queue pairs carries which connection.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Connection, queue_pair::QueuePair};

/// Most NICs use no more slots than this, and then need no memory outside themselves.
const FEW: usize = 16;
const UNUSED: u16 = 0;

#[derive(Default)]
pub(super) struct Slots {
    /// For each of the first slots, a few bits of its connection's hash.
    marks: [u16; FEW],
    others: FxHashMap<Connection, u32>,
}

impl Slots {
    pub(super) fn find(&self, connection: &Connection, queue_pairs: &[QueuePair]) -> Option<u32> {
        let wanted = mark_of(connection);
        let is_it =
            |(&mark, it): (&u16, &QueuePair)| mark == wanted && it.connection == *connection;
        let slot = self.marks.iter().zip(queue_pairs).position(is_it);
        slot.map(|slot| slot as u32).or_else(|| self.others.get(connection).copied())
    }

    pub(super) fn insert(&mut self, connection: Connection, slot: u32) {
        match self.marks.get_mut(slot as usize) {
            Some(mark) => *mark = mark_of(&connection),
            None => _ = self.others.insert(connection, slot),
        }
    }

    pub(super) fn remove(&mut self, connection: &Connection, slot: u32) {
        match self.marks.get_mut(slot as usize) {
            Some(mark) => *mark = UNUSED,
            None => _ = self.others.remove(connection),
        }
    }
}

fn mark_of(connection: &Connection) -> u16 {
    (FxBuildHasher.hash_one(connection) as u16).max(UNUSED + 1)
}
