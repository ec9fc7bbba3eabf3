//! A server's own queue, for all that happens inside it.

use std::{cmp::Ordering, collections::BinaryHeap};

use packetloom_topology::{GpuId, NicId};
use packetloom_units::{Bytes, Time};

use super::{Letter, Ticket};
use crate::node::Context;
use crate::offload::Posted;
use crate::timer::{Alarm, Timer};

/// Something for a server to do. A `resident` is a rank, by its place among those of the server.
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
    Post(Letter, (NicId, NicId), Ticket),
    /// One part of a message has reached this NIC.
    Arrived(Letter, NicId),
    /// A message has reached its GPU. It has a ticket if it never left the domain.
    Deliver(Letter, Option<Ticket>),
    /// One part of a message has been acknowledged.
    Acked(Ticket),
    /// A message cannot be sent, for this reason.
    Failed(Ticket, String),
    /// The offload has the sum, of which datagrams brought so much.
    Summed(Posted, Bytes),
    SendForOffload(Posted),
}

/// Tasks by time, and then in the order added.
#[derive(Default)]
pub(crate) struct Agenda {
    entries: BinaryHeap<Entry>,
    added: u64,
    alarm: Alarm,
}

impl Agenda {
    pub(crate) fn add(&mut self, time: Time, task: Task, context: &mut Context) {
        let time = time.max(context.now());
        self.entries.push(Entry { place: (time, self.added), task });
        self.added += 1;
        self.alarm.ring_by(time, Timer::Agenda, context);
    }

    pub(crate) fn add_now(&mut self, task: Task, context: &mut Context) {
        self.add(context.now(), task, context);
    }

    /// After [`Timer::Agenda`], call this until it returns `None`.
    pub(super) fn pop_due(&mut self, context: &mut Context) -> Option<Task> {
        let next = self.entries.peek().map(|entry| entry.place.0);
        if next.is_some_and(|time| time <= context.now()) {
            return self.entries.pop().map(|entry| entry.task);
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
        other.place.cmp(&self.place)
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
