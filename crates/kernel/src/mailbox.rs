//! Where a shard's messages wait: in an inbox if they are due within a few windows, or else in the
//! calendar, or in a batch for another shard.
//!
//! **Invariant:** of two messages due at one instant on one link, the first reaches the inbox
//! first. The horizon never moves back, and each window begins by bringing in what it has passed,
//! before any new message can be sent. The same holds for a node's timers.
//!
//! **Invariant:** a node whose inbox has any memory is active. So a sender that finds room there
//! need do nothing more, and an idle node holds no inbox.

use std::{cmp::Reverse, collections::BinaryHeap, mem, ops::Range, sync::Arc};

use packetloom_units::Time;

use crate::event::{Arrival, PendingSignal};
use crate::window::{Window, step_of};
use crate::{Delays, Message, Model, NodeId, active::ActiveSet, batch::EventBatch};
use crate::{calendar::Calendar, directory::Directory, prefetch_line};

/// What is due within this many steps of a window's end is looked at in each window.
const NEAR_STEPS: u64 = 6;

/// An inbox is fetched so many arrivals ahead of its end.
const FETCH_AHEAD: usize = 4;

pub(crate) type List<M> = Vec<Arrival<<M as Model>::Message>>;

pub(crate) struct Mailbox<M: Model> {
    pub(crate) first: u32,
    pub(crate) inboxes: Vec<List<M>>,
    /// The earliest time of anything sent in this window, all of which is for the next, and how far
    /// the horizon is beyond that.
    earliest_sent: Time,
    reach: Time,
    pub(crate) window: Window,
    pub(crate) horizon: Time,
    pub(crate) active: ActiveSet,
    pub(crate) calendar: Calendar<M>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) outboxes: Vec<EventBatch<M>>,
    /// Signals sent by the running node, which the shard files once that node has returned.
    pub(crate) signals: Vec<(NodeId, PendingSignal<M::Signal>)>,
    /// Members of the running group that have work left in this window.
    pub(crate) group_queue: BinaryHeap<Reverse<(Time, u32)>>,
    pub(crate) delays: Arc<Delays>,
}

impl<M: Model> Mailbox<M> {
    pub(crate) fn new(nodes: Range<u32>, delays: Arc<Delays>) -> Self {
        Self {
            first: nodes.start,
            inboxes: nodes.clone().map(|_| Vec::new()).collect(),
            reach: Time::ZERO,
            earliest_sent: Time::MAX,
            window: Window::default(),
            horizon: Time::ZERO,
            active: ActiveSet::new(nodes.len()),
            calendar: Calendar::new(step_of(&delays)),
            directory: Arc::new(Directory::new(&[vec![0, 0]])),
            outboxes: vec![EventBatch::default()],
            signals: Vec::new(),
            group_queue: BinaryHeap::new(),
            delays,
        }
    }

    pub(crate) fn open(&mut self, window: Window) {
        let step = step_of(&self.delays);
        self.horizon = self.calendar.page_start(window.end + step * (NEAR_STEPS + 1));
        self.window = window;
    }

    /// Lists the nodes to visit in this window. Each visit then tells the active set when its node is due.
    pub(crate) fn take_visit_list(&mut self, visit_list: &mut Vec<u32>) {
        (self.earliest_sent, self.reach) = (Time::MAX, Time::ZERO);
        visit_list.clear();
        self.active.list(self.window.side, self.window.end, &mut self.inboxes, visit_list);
    }

    /// No event that this shard holds or has just sent is earlier than this.
    pub(crate) fn earliest(&self) -> Time {
        self.active.earliest().min(self.earliest_sent).min(self.calendar.earliest())
    }

    /// The place of `node` in this shard, if it is here.
    #[inline(always)]
    pub(crate) fn index_of(&self, node: NodeId) -> Option<usize> {
        let index = node.0.wrapping_sub(self.first) as usize;
        (index < self.inboxes.len()).then_some(index)
    }

    /// The inbox of `to`, if an arrival at `time` needs only to be pushed on it, as nearly all do.
    #[inline(always)]
    pub(crate) fn inbox_with_room(&self, to: NodeId, time: Time) -> Option<usize> {
        let is_soon = time.as_ps().wrapping_sub(self.earliest_sent.as_ps()) < self.reach.as_ps();
        let index = self.index_of(to).filter(|_| is_soon)?;
        let inbox = &self.inboxes[index];
        (inbox.len() != inbox.capacity()).then(|| {
            prefetch_line(inbox.as_ptr().wrapping_add(inbox.len() + FETCH_AHEAD));
            index
        })
    }

    #[inline(always)]
    pub(crate) fn note_sent(&mut self, time: Time) {
        if time < self.earliest_sent {
            (self.earliest_sent, self.reach) = (time, self.horizon.saturating_sub(time));
        }
    }

    /// The list for any arrival. The caller pushes it there, so that a message is never passed
    /// from call to call.
    #[inline]
    pub(crate) fn list_for(&mut self, to: NodeId, time: Time) -> &mut List<M> {
        match self.index_of(to) {
            None => self.outbox(to).list_for(to),
            Some(_) if time >= self.horizon => self.calendar.page_for(time).batch.list_for(to),
            Some(index) => {
                self.activate(index, Time::MAX);
                let inbox = &mut self.inboxes[index];
                // Inboxes are much of a large run's memory, so they do not double.
                if inbox.len() == inbox.capacity() {
                    inbox.reserve_exact(inbox.len() / 2 + 8);
                }
                inbox
            }
        }
    }

    /// The list for an arrival in this very window, from the running group to itself.
    pub(crate) fn list_for_group(&mut self, to: NodeId, time: Time) -> &mut List<M> {
        let index = to.0 - self.first;
        self.group_queue.push(Reverse((time, index)));
        &mut self.inboxes[index as usize]
    }

    /// See [`ActiveSet::activate`].
    #[inline]
    pub(crate) fn activate(&mut self, index: usize, time: Time) {
        self.active.activate(self.delays.side_of(NodeId(self.first + index as u32)), index, time);
    }

    /// Takes in a message that has been waiting elsewhere.
    pub(crate) fn receive(&mut self, to: NodeId, time: Time, message: &mut M::Message) {
        if time < self.horizon {
            self.activate((to.0 - self.first) as usize, time);
        }
        self.list_for(to, time).push(Arrival { time, message: message.take() });
    }

    /// Takes in what another shard has sent in this window or the last. The sender has seen to it
    /// that no window starts too late.
    #[inline(always)]
    pub(crate) fn receive_sent(&mut self, to: NodeId, time: Time, message: &mut M::Message) {
        let inbox = &mut self.inboxes[(to.0 - self.first) as usize];
        if time < self.horizon && inbox.len() != inbox.capacity() {
            prefetch_line(inbox.as_ptr().wrapping_add(inbox.len() + FETCH_AHEAD));
            inbox.push(Arrival { time, message: message.take() });
        } else {
            self.receive(to, time, message);
        }
    }

    #[inline]
    pub(crate) fn outbox(&mut self, to: NodeId) -> &mut EventBatch<M> {
        &mut self.outboxes[self.directory.shard_of(to)]
    }

    /// Empties the inboxes and the calendar of their messages.
    pub(crate) fn drain_arrivals(&mut self, mut visit: impl FnMut(NodeId, Time, &mut M::Message)) {
        for (id, inbox) in (self.first..).zip(mem::take(&mut self.inboxes)) {
            for mut arrival in inbox {
                visit(NodeId(id), arrival.time, &mut arrival.message);
            }
        }
        self.calendar.batches().for_each(|batch| batch.drain_arrivals(&mut visit));
    }
}
