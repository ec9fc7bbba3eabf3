//! A server's own queue, for all that happens inside it.

use packetloom_collectives::Handshake;
use packetloom_topology::{GpuId, NicId};
use packetloom_units::{Bytes, Time};

use crate::collections::{ShortQueue, TimeQueue};
use crate::context::Context;
use crate::envelope::{Envelope, Posted, SendHandle};
use crate::timer::{LazyTimer, Timer};

/// Something for a server to do. A `local_rank` is a rank, by its place among those of the server.
///
/// A task is moved several times, so whatever is large stays behind a handle or in a box.
pub(crate) enum Task {
    Wake {
        local_rank: usize,
        token: u64,
    },
    Notify {
        local_rank: usize,
        token: u64,
    },
    Handshake {
        local_rank: usize,
        handshake: Box<Handshake>,
    },
    /// A GPU's scale-up port is free.
    NextChunk(GpuId),
    /// A message has reached the first of these NICs, which will send it to the second.
    Post(SendHandle, (NicId, NicId)),
    /// One part of a message has reached this NIC.
    Arrived(Box<Envelope>, NicId),
    /// A message from another domain has reached its GPU.
    Deliver(Box<Envelope>),
    /// A message that never left the domain has.
    DeliverLocal(SendHandle),
    /// One part of a message has been acknowledged.
    Acked(SendHandle),
    /// A message cannot be sent, for this reason.
    Failed(SendHandle, Box<str>),
    /// The offload has the sum, of which datagrams brought so much.
    Summed(Box<Posted>, Bytes),
    SendForOffload(Box<Posted>),
}

/// Tasks by time, and then in the order added.
#[derive(Default)]
pub(crate) struct TaskQueue {
    entries: TimeQueue<Task>,
    /// Added for the present instant, and so after every entry that is due.
    immediate: ShortQueue<Task>,
    alarm: LazyTimer,
}

impl TaskQueue {
    #[inline(always)]
    pub(crate) fn add(&mut self, time: Time, task: Task, context: &mut Context) {
        if time <= context.now() {
            return self.add_now(task, context);
        }
        self.entries.push(time, task);
        self.alarm.fire_by(time, Timer::Tasks, context);
    }

    #[inline(always)]
    pub(crate) fn add_now(&mut self, task: Task, context: &mut Context) {
        self.immediate.push_back(task);
        self.alarm.fire_by(context.now(), Timer::Tasks, context);
    }

    #[inline]
    pub(crate) fn warm_up(&self) {
        self.entries.warm_up();
    }

    /// After [`Timer::Tasks`], call this until it returns `None`.
    #[inline]
    pub(crate) fn pop_due(&mut self, context: &mut Context) -> Option<Task> {
        if let Some(task) = self.entries.pop_by(context.now()) {
            return Some(task);
        }
        if !self.immediate.is_empty() {
            return self.immediate.pop_front();
        }
        self.alarm.on_fired();
        self.alarm.fire_by(self.entries.next()?, Timer::Tasks, context);
        None
    }
}
