//! Packet queues for switch models.

use crate::Packet;

/// Any number of first-in, first-out queues in one pool. An empty queue costs 8 bytes, and the
/// cell that was freed last is used next, while it is still in cache.
#[derive(Debug)]
pub struct Queues {
    ends: Vec<Ends>,
    cells: Vec<Cell>,
    free: u32,
}

#[derive(Clone, Copy, Debug)]
struct Ends {
    head: u32,
    tail: u32,
}

#[derive(Debug)]
struct Cell {
    packet: Packet,
    next: u32,
}

const NONE: u32 = u32::MAX;

impl Queues {
    /// `count` empty queues, numbered from 0.
    pub fn new(count: usize) -> Self {
        Self { ends: vec![Ends { head: NONE, tail: NONE }; count], cells: Vec::new(), free: NONE }
    }

    /// Adds a packet at the back of `queue`.
    #[inline]
    pub fn push(&mut self, queue: usize, packet: Packet) {
        let new = Cell { packet, next: NONE };
        let index = match self.cells.get_mut(self.free as usize) {
            Some(cell) => std::mem::replace(&mut self.free, std::mem::replace(cell, new).next),
            None => {
                self.cells.push(new);
                self.cells.len() as u32 - 1
            }
        };
        let ends = &mut self.ends[queue];
        match ends.head {
            NONE => ends.head = index,
            _ => self.cells[ends.tail as usize].next = index,
        }
        ends.tail = index;
    }

    /// Takes the packet at the front of `queue`.
    #[inline]
    pub fn pop(&mut self, queue: usize) -> Option<Packet> {
        let head = &mut self.ends[queue].head;
        let cell = self.cells.get_mut(*head as usize)?;
        let index = std::mem::replace(head, cell.next);
        cell.next = std::mem::replace(&mut self.free, index);
        Some(std::mem::take(&mut cell.packet))
    }

    /// The packet at the front of `queue`.
    #[inline]
    pub fn front(&self, queue: usize) -> Option<&Packet> {
        self.cells.get(self.ends[queue].head as usize).map(|cell| &cell.packet)
    }

    /// Every packet, with the number of its queue.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Packet)> {
        let cell = |index: u32| self.cells.get(index as usize);
        self.ends.iter().enumerate().flat_map(move |(queue, ends)| {
            let cells = std::iter::successors(cell(ends.head), move |last| cell(last.next));
            cells.map(move |cell| (queue, &cell.packet))
        })
    }
}
