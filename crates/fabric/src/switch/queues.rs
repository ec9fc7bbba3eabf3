//! Packet queues for switch models.

use std::{hint::select_unpredictable, mem};

use packetloom_kernel::{Message, prefetch_line};

use crate::Packet;

/// Any number of first-in, first-out queues in one pool. An empty queue costs 8 bytes, and the
/// cell that was freed last is used next, while it is still in cache.
#[derive(Debug)]
pub struct Queues {
    ends: Vec<Ends>,
    cells: Vec<Cell>,
    /// For each cell, the next in its queue or among the free ones.
    next: Vec<u32>,
    free: u32,
}

#[derive(Clone, Copy, Debug)]
struct Ends {
    head: u32,
    tail: u32,
}

/// Aligned so that no packet straddles two cache lines.
#[derive(Debug, Default)]
#[repr(align(32))]
struct Cell(Packet);

const NONE: u32 = u32::MAX;

impl Queues {
    /// `count` empty queues, numbered from 0.
    pub fn new(count: usize) -> Self {
        let ends = vec![Ends { head: NONE, tail: NONE }; count];
        Self { ends, cells: Vec::new(), next: Vec::new(), free: NONE }
    }

    /// Adds a packet at the back of `queue`.
    #[inline(always)]
    pub fn push(&mut self, queue: usize, packet: Packet) {
        if self.free == NONE {
            self.add_cell();
        }
        let (index, next, ends) = (self.free, &mut self.next[..], &mut self.ends[queue]);
        let Ends { head, tail } = *ends;
        self.free = next[index as usize];
        next[select_unpredictable(head == NONE, index, tail) as usize] = index;
        next[index as usize] = NONE;
        *ends = Ends { head: select_unpredictable(head == NONE, index, head), tail: index };
        // A free cell owns nothing, and to drop it would wait for it to be read from memory.
        mem::forget(mem::replace(&mut self.cells[index as usize].0, packet));
    }

    #[cold]
    fn add_cell(&mut self) {
        self.free = self.cells.len() as u32;
        // Queues are much of a large run's memory, so the pool does not double.
        if self.cells.len() == self.cells.capacity() {
            self.cells.reserve_exact(self.cells.len() / 2 + 8);
            self.next.reserve_exact(self.cells.len() / 2 + 8);
        }
        self.cells.push(Cell::default());
        self.next.push(NONE);
    }

    /// Takes the packet at the front of `queue`.
    #[inline(always)]
    pub fn pop(&mut self, queue: usize) -> Option<Packet> {
        let head = &mut self.ends[queue].head;
        let index = *head as usize;
        *head = mem::replace(self.next.get_mut(index)?, self.free);
        self.free = index as u32;
        let coming = if *head == NONE { index } else { *head as usize };
        prefetch_line(self.cells.as_ptr().wrapping_add(coming));
        prefetch_line(self.next.as_ptr().wrapping_add(coming));
        Some(self.cells[index].0.take())
    }

    /// The packet at the front of `queue`.
    #[inline]
    pub fn front(&self, queue: usize) -> Option<&Packet> {
        self.cells.get(self.ends[queue].head as usize).map(|cell| &cell.0)
    }

    /// Starts to bring the front of every queue into the cache.
    #[inline]
    pub fn prefetch(&self) {
        self.prefetch_only(0..self.ends.len());
    }

    /// Likewise for some `queues`: those that will send next, where there are many.
    #[inline]
    pub fn prefetch_only(&self, queues: impl Iterator<Item = usize>) {
        let fetch = |cell: u32| {
            // That of an empty queue does not exist, and so is replaced by one that does.
            let cell = self.cells.len().saturating_sub(1).min(cell as usize);
            prefetch_line(self.cells.as_ptr().wrapping_add(cell));
            prefetch_line(self.next.as_ptr().wrapping_add(cell));
        };
        queues.for_each(|queue| fetch(self.ends[queue].head));
        fetch(self.free);
    }

    /// Every packet, with the number of its queue.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Packet)> {
        let cell = |index: u32| (index != NONE).then_some(index as usize);
        self.ends.iter().enumerate().flat_map(move |(queue, ends)| {
            let indices =
                std::iter::successors(cell(ends.head), move |&last| cell(self.next[last]));
            indices.map(move |index| (queue, &self.cells[index].0))
        })
    }
}
