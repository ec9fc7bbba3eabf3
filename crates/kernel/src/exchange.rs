//! How events pass between shards: once per window, a batch for each shard that is sent any.
//!
//! Shards are numbered across all processes. The sending thread encodes a batch for another
//! process, and the receiving thread decodes it, so between windows there are only bytes to move.

use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use packetloom_units::Time;
use parking_lot::Mutex;

use crate::{Model, Processes, batch::EventBatch};

/// A queue for each shard. A batch holds nothing for the window in which it was sent, so it
/// does no harm if a slow shard collects it a window early.
pub(crate) struct Exchange<M: Model> {
    /// The number of this process's first shard.
    first: usize,
    inbound: Vec<CachePadded<Inbound<M>>>,
    /// A buffer for each shard of each process.
    outgoing: Vec<Mutex<Vec<u8>>>,
    has_outgoing: AtomicBool,
    /// A buffer from each process for each shard of this one.
    incoming: Vec<Mutex<Vec<u8>>>,
}

struct Inbound<M: Model> {
    batches: Mutex<Vec<EventBatch<M>>>,
    has_mail: AtomicBool,
    /// No event that the shard holds or has just sent is earlier than this, in picoseconds.
    due: AtomicU64,
    was_busy: AtomicBool,
}

impl<M: Model> Exchange<M> {
    pub(crate) fn new(processes: &dyn Processes, shards: usize) -> Self {
        let inbound = |_| Inbound {
            batches: Mutex::default(),
            has_mail: AtomicBool::new(false),
            due: AtomicU64::new(u64::MAX),
            was_busy: AtomicBool::new(false),
        };
        let buffers = if processes.count() > 1 { processes.count() * shards } else { 0 };
        let buffers = || (0..buffers).map(|_| Mutex::default()).collect();
        Self {
            first: processes.rank() * shards,
            inbound: (0..shards).map(inbound).map(CachePadded::new).collect(),
            outgoing: buffers(),
            has_outgoing: AtomicBool::new(false),
            incoming: buffers(),
        }
    }

    /// The number among all shards of this process's `shard`.
    pub(crate) fn number_of(&self, shard: usize) -> usize {
        self.first + shard
    }

    /// Sends what is in `outbox` to the shard with this `number`, and leaves it empty.
    pub(crate) fn send(
        &self,
        number: usize,
        outbox: &mut EventBatch<M>,
        spares: &mut Vec<EventBatch<M>>,
    ) {
        if let Some(inbound) = self.inbound.get(number.wrapping_sub(self.first)) {
            let mut batches = inbound.batches.lock();
            batches.push(mem::replace(outbox, spares.pop().unwrap_or_default()));
            inbound.has_mail.store(true, Relaxed);
        } else {
            outbox.encode(&mut self.outgoing[number].lock());
            self.has_outgoing.store(true, Relaxed);
        }
    }

    pub(crate) fn has_mail(&self, shard: usize) -> bool {
        self.inbound[shard].has_mail.load(Relaxed)
    }

    /// Moves the batches for `shard` to the end of `batches`, oldest first, and shows `read` its
    /// buffers from other processes.
    pub(crate) fn collect(
        &self,
        shard: usize,
        batches: &mut Vec<EventBatch<M>>,
        mut read: impl FnMut(&[u8]),
    ) {
        let inbound = &self.inbound[shard];
        let mut waiting = inbound.batches.lock();
        inbound.has_mail.store(false, Relaxed);
        batches.append(&mut waiting);
        drop(waiting);
        for buffer in self.incoming.iter().skip(shard).step_by(self.inbound.len()) {
            let mut buffer = buffer.lock();
            read(&buffer);
            buffer.clear();
        }
    }

    /// Whether anything has been posted to another process since the last [`Self::exchange_buffers`].
    pub(crate) fn has_outgoing(&self) -> bool {
        self.has_outgoing.load(Relaxed)
    }

    /// Exchanges buffers with the other processes, between two windows.
    pub(crate) fn exchange_buffers(&self, processes: &dyn Processes) {
        let take = |buffer: &Mutex<Vec<u8>>| mem::take(&mut *buffer.lock());
        let outgoing: Vec<_> = self.outgoing.iter().map(take).collect();
        let mut incoming: Vec<_> = self.incoming.iter().map(take).collect();
        processes.exchange(&outgoing, &mut incoming);
        for (place, mut buffer) in self.outgoing.iter().zip(outgoing) {
            buffer.clear();
            *place.lock() = buffer;
        }
        for (index, buffer) in incoming.into_iter().enumerate() {
            if !buffer.is_empty() {
                self.inbound[index % self.inbound.len()].has_mail.store(true, Relaxed);
            }
            *self.incoming[index].lock() = buffer;
        }
        self.has_outgoing.store(false, Relaxed);
    }

    /// Notes when the next event of `shard` is due. If it `was_busy`, with events or mail, it takes
    /// part in the next window regardless: only a visit finds out what its inboxes now hold.
    pub(crate) fn report(&self, shard: usize, due: Time, was_busy: bool) {
        self.inbound[shard].due.store(due.as_ps(), Relaxed);
        self.inbound[shard].was_busy.store(was_busy, Relaxed);
    }

    /// Whether `shard` can sit out a window that ends at `end`.
    pub(crate) fn is_idle(&self, shard: usize, end: Time) -> bool {
        let Inbound { has_mail, due, was_busy, .. } = &*self.inbound[shard];
        !was_busy.load(Relaxed) && !has_mail.load(Relaxed) && due.load(Relaxed) >= end.as_ps()
    }

    /// When the next event that this process knows of is due.
    pub(crate) fn earliest(&self) -> Time {
        let due = self.inbound.iter().map(|inbound| inbound.due.load(Relaxed));
        due.min().map_or(Time::MAX, Time::from_ps)
    }
}
