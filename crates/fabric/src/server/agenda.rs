//! A server's own queue, for all that happens inside it.

use packetloom_collectives::Handshake;
use packetloom_topology::{GpuId, NicId};
use packetloom_units::{Bytes, Time};

use super::{Letter, Ticket, timetable::Timetable};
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
    Handshake {
        resident: usize,
        handshake: Box<Handshake>,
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
    entries: Timetable<Task>,
    /// Added for the present instant, and so after every entry that is due.
    immediate: ShortQueue<Task>,
    alarm: Alarm,
}

impl Agenda {
    #[inline(always)]
    pub(crate) fn add(&mut self, time: Time, task: Task, context: &mut Context) {
        if time <= context.now() {
            return self.add_now(task, context);
        }
        self.entries.push(time, task);
        self.alarm.ring_by(time, Timer::Agenda, context);
    }

    #[inline(always)]
    pub(crate) fn add_now(&mut self, task: Task, context: &mut Context) {
        self.immediate.push_back(task);
        self.alarm.ring_by(context.now(), Timer::Agenda, context);
    }

    #[inline]
    pub(super) fn warm_up(&self) {
        self.entries.warm_up();
    }

    /// After [`Timer::Agenda`], call this until it returns `None`.
    #[inline]
    pub(super) fn pop_due(&mut self, context: &mut Context) -> Option<Task> {
        if let Some(task) = self.entries.pop_by(context.now()) {
            return Some(task);
        }
        if !self.immediate.is_empty() {
            return self.immediate.pop_front();
        }
        self.alarm.on_fired();
        self.alarm.ring_by(self.entries.next()?, Timer::Agenda, context);
        None
    }
}
