//! A server's own queue, for all that happens inside it.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use packetloom_topology::{GpuId, NicId};
use packetloom_units::{Bytes, Time};

use super::{Letter, Ticket};
use crate::node::Context;
use crate::offload::Posted;
use crate::short_queue::ShortQueue;
use crate::timer::{Alarm, Timer};

/// Something for a server to do. A `resident` is a rank, by its place among those of the server.
///
/// A task is moved several times, so whatever is large stays behind a ticket or in a box.
pub(crate) enum Task {
    Wake {
        resident: usize,
        token: u64,
    },
    Notify {
        resident: usize,
        token: u64,
    },
    /// A GPU's scale-up port is free.
    NextChunk(GpuId),
    /// A message has reached the first of these NICs, which will send it to the second.
    Post(Ticket, (NicId, NicId)),
    /// One part of a message has reached this NIC.
    Arrived(Box<Letter>, NicId),
    /// A message from another domain has reached its GPU.
    Deliver(Box<Letter>),
    /// A message that never left the domain has.
    DeliverLocal(Ticket),
    /// One part of a message has been acknowledged.
    Acked(Ticket),
    /// A message cannot be sent, for this reason.
    Failed(Ticket, Box<str>),
    /// The offload has the sum, of which datagrams brought so much.
    Summed(Box<Posted>, Bytes),
    SendForOffload(Box<Posted>),
}

/// Tasks by time, and then in the order added.
#[derive(Default)]
pub(crate) struct Agenda {
    entries: BinaryHeap<Entry>,
    /// Added for the present instant, and so after every entry that is due.
    immediate: ShortQueue<Task>,
    added: u64,
    alarm: Alarm,
}

impl Agenda {
    pub(crate) fn add(&mut self, time: Time, task: Task, context: &mut Context) {
        if time <= context.now() {
            return self.add_now(task, context);
        }
        self.entries.push(Entry { place: (time, self.added), task });
        self.added += 1;
        self.alarm.ring_by(time, Timer::Agenda, context);
    }

    pub(crate) fn add_now(&mut self, task: Task, context: &mut Context) {
        self.immediate.push_back(task);
        self.alarm.ring_by(context.now(), Timer::Agenda, context);
    }

    #[inline]
    pub(super) fn warm_up(&self) {
        packetloom_kernel::prefetch(&self.entries.as_slice()[..self.entries.len().min(64)]);
    }

    /// After [`Timer::Agenda`], call this until it returns `None`.
    #[inline]
    pub(super) fn pop_due(&mut self, context: &mut Context) -> Option<Task> {
        let next = self.entries.peek().map(|entry| entry.place.0);
        if next.is_some_and(|time| time <= context.now()) {
            return self.entries.pop().map(|entry| entry.task);
        }
        if !self.immediate.is_empty() {
            return self.immediate.pop_front();
        }
        self.alarm.on_fired();
        self.alarm.ring_by(next?, Timer::Agenda, context);
        None
    }
}

struct Entry {
    place: (Time, u64),
    task: Task,
}

/// The earliest is the greatest, as the heap wants.
impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        // As one number, which is compared without a branch.
        let wide = |(time, added): (Time, u64)| u128::from(time.as_ps()) << 64 | u128::from(added);
        wide(other.place).cmp(&wide(self.place))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.place == other.place
    }
}

impl Eq for Entry {}
