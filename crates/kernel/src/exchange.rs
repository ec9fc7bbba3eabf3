//! How events pass between shards: once per window, a parcel for each shard that is sent any.
//!
//! Shards are numbered across all processes. The sending thread encodes a parcel for another
//! process, and the receiving thread decodes it, so between windows there are only bytes to move.

use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use packetloom_units::Time;
use parking_lot::Mutex;

use crate::{Model, Processes, parcel::Parcel};

/// A mailbox for each shard. A parcel holds nothing for the window in which it was sent, so it
/// does no harm if a slow shard collects it a window early.
pub(crate) struct Exchange<M: Model> {
    /// The number of this process's first shard.
    first: usize,
    mailboxes: Vec<Mailbox<M>>,
    /// A batch for each shard of each process.
    outgoing: Vec<Mutex<Vec<u8>>>,
    has_outgoing: AtomicBool,
    /// A batch from each process for each shard of this one.
    incoming: Vec<Mutex<Vec<u8>>>,
}

/// Aligned so that no two share a cache line.
#[repr(align(128))]
struct Mailbox<M: Model> {
    parcels: Mutex<Vec<Parcel<M>>>,
    has_mail: AtomicBool,
    /// No event that the shard holds or has just sent is earlier than this, in picoseconds.
    due: AtomicU64,
    was_busy: AtomicBool,
}

impl<M: Model> Exchange<M> {
    pub(crate) fn new(processes: &dyn Processes, shards: usize) -> Self {
        let mailbox = |_| Mailbox {
            parcels: Mutex::default(),
            has_mail: AtomicBool::new(false),
            due: AtomicU64::new(u64::MAX),
            was_busy: AtomicBool::new(false),
        };
        let batches = if processes.count() > 1 { processes.count() * shards } else { 0 };
        let batches = || (0..batches).map(|_| Mutex::default()).collect();
        Self {
            first: processes.rank() * shards,
            mailboxes: (0..shards).map(mailbox).collect(),
            outgoing: batches(),
            has_outgoing: AtomicBool::new(false),
            incoming: batches(),
        }
    }

    /// The number among all shards of this process's `shard`.
    pub(crate) fn number_of(&self, shard: usize) -> usize {
        self.first + shard
    }

    /// Sends what is in `outbox` to the shard with this `number`, and leaves it empty.
    pub(crate) fn post(&self, number: usize, outbox: &mut Parcel<M>, spares: &mut Vec<Parcel<M>>) {
        if let Some(mailbox) = self.mailboxes.get(number.wrapping_sub(self.first)) {
            let mut parcels = mailbox.parcels.lock();
            parcels.push(mem::replace(outbox, spares.pop().unwrap_or_default()));
            mailbox.has_mail.store(true, Relaxed);
        } else {
            outbox.encode(&mut self.outgoing[number].lock());
            self.has_outgoing.store(true, Relaxed);
        }
    }

    pub(crate) fn has_mail(&self, shard: usize) -> bool {
        self.mailboxes[shard].has_mail.load(Relaxed)
    }

    /// Moves the parcels for `shard` to the end of `parcels`, oldest first, and shows `read` its
    /// batches from other processes.
    pub(crate) fn collect(
        &self,
        shard: usize,
        parcels: &mut Vec<Parcel<M>>,
        mut read: impl FnMut(&[u8]),
    ) {
        let mailbox = &self.mailboxes[shard];
        let mut waiting = mailbox.parcels.lock();
        mailbox.has_mail.store(false, Relaxed);
        parcels.append(&mut waiting);
        drop(waiting);
        for batch in self.incoming.iter().skip(shard).step_by(self.mailboxes.len()) {
            let mut batch = batch.lock();
            read(&batch);
            batch.clear();
        }
    }

    /// Whether anything has been posted to another process since the last [`Self::trade`].
    pub(crate) fn has_outgoing(&self) -> bool {
        self.has_outgoing.load(Relaxed)
    }

    /// Trades batches with the other processes, between two windows.
    pub(crate) fn trade(&self, processes: &dyn Processes) {
        let take = |batch: &Mutex<Vec<u8>>| mem::take(&mut *batch.lock());
        let outgoing: Vec<_> = self.outgoing.iter().map(take).collect();
        let mut incoming: Vec<_> = self.incoming.iter().map(take).collect();
        processes.exchange(&outgoing, &mut incoming);
        for (place, mut batch) in self.outgoing.iter().zip(outgoing) {
            batch.clear();
            *place.lock() = batch;
        }
        for (index, batch) in incoming.into_iter().enumerate() {
            if !batch.is_empty() {
                self.mailboxes[index % self.mailboxes.len()].has_mail.store(true, Relaxed);
            }
            *self.incoming[index].lock() = batch;
        }
        self.has_outgoing.store(false, Relaxed);
    }

    /// Notes when the next event of `shard` is due. If it `was_busy`, with events or mail, it takes
    /// part in the next window regardless: only a visit finds out what its inboxes now hold.
    pub(crate) fn report(&self, shard: usize, due: Time, was_busy: bool) {
        self.mailboxes[shard].due.store(due.as_ps(), Relaxed);
        self.mailboxes[shard].was_busy.store(was_busy, Relaxed);
    }

    /// Whether `shard` can sit out a window that ends at `end`.
    pub(crate) fn is_idle(&self, shard: usize, end: Time) -> bool {
        let Mailbox { has_mail, due, was_busy, .. } = &self.mailboxes[shard];
        !was_busy.load(Relaxed) && !has_mail.load(Relaxed) && due.load(Relaxed) >= end.as_ps()
    }

    /// When the next event that this process knows of is due.
    pub(crate) fn earliest(&self) -> Time {
        let due = self.mailboxes.iter().map(|mailbox| mailbox.due.load(Relaxed));
        due.min().map_or(Time::MAX, Time::from_ps)
    }
}
