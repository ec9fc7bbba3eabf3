//! A shard's visits to its nodes within one window.

use std::{cmp::Reverse, mem, ops::Range};

use packetloom_units::Time;

use crate::{
    Factory, Model, Node, NodeId, Waiting, prefetch, prefetch::prefetch_some, shard::Shard,
};
use crate::{event::PendingSignal, event_loop::Work, mailbox::List, timers::Timers};

/// A window finds its nodes in the cache if they are so few.
const NODES_IN_CACHE: usize = 32;

/// A node and what waits for it, but for its inbox.
pub(crate) struct Slot<M: Model, F: Factory<M>> {
    pub(crate) node: Option<Box<F::Node>>,
    /// Those before the horizon. The calendar has the others.
    pub(crate) timers: Timers,
    signals: Vec<PendingSignal<M::Signal>>,
    signals_sent: u64,
    /// Events run since the load was last measured.
    pub(crate) load: u64,
}

impl<M: Model, F: Factory<M>> Default for Slot<M, F> {
    fn default() -> Self {
        let (timers, signals) = (Timers::default(), Vec::new());
        Self { node: None, timers, signals, signals_sent: 0, load: 0 }
    }
}

impl<M: Model, F: Factory<M>> Slot<M, F> {
    #[inline(always)]
    fn has_work(&self, inbox: &List<M>, end: Time) -> bool {
        inbox.iter().any(|arrival| arrival.time < end)
            || self.timers.next() < end
            || self.signals.iter().any(|pending| pending.key.time < end)
    }
}

impl<M: Model, F: Factory<M>> Shard<M, F> {
    /// Runs every node that has work in the open window.
    pub(crate) fn visit_all(&mut self, factory: &F) {
        let mut visit_list = mem::take(&mut self.visit_list);
        self.context.mailbox.take_visit_list(&mut visit_list);
        let (first, window) = (self.context.mailbox.first, self.context.mailbox.window);
        let span = window.start..window.end;
        let is_cold = visit_list.len() > NODES_IN_CACHE;
        let mut rest = &visit_list[..];
        while let Some(&index) = rest.first() {
            let visited = match self.context.mailbox.delays.group_of(NodeId(first + index)) {
                None => {
                    if is_cold {
                        self.warm_up(&rest[1..]);
                    }
                    let next = self.visit(factory, index as usize, span.end);
                    self.context.mailbox.active.reschedule(window.side, index as usize, next);
                    if !self.context.mailbox.signals.is_empty() {
                        self.file_signals();
                    }
                    1
                }
                Some(group) => {
                    let members = rest.partition_point(|&index| first + index < group.end);
                    self.run_group(factory, &rest[..members], span.clone());
                    members
                }
            };
            rest = &rest[visited..];
        }
        self.visit_list = visit_list;
    }

    /// Fetches the coming nodes in steps, each of which finds the addresses for the next. A large
    /// fabric runs 1.4 times as fast for it.
    #[inline]
    fn warm_up(&self, coming: &[u32]) {
        let [next, after, _, later, ..] = *coming else { return };
        prefetch(&self.slots[later as usize]);
        if let Some((node, timers, Waiting { inbox, signals })) = self.look_at(after) {
            node.prefetch_self();
            timers.prefetch();
            prefetch_some(inbox);
            if !signals.is_empty() {
                prefetch_some(signals);
            }
        }
        if let Some((node, _, waiting)) = self.look_at(next) {
            node.warm_up(waiting);
        }
    }

    /// `None` for a node that is not built yet.
    #[inline(always)]
    fn look_at(&self, index: u32) -> Option<(&F::Node, &Timers, Waiting<'_, M>)> {
        let Slot { node, timers, signals, .. } = &self.slots[index as usize];
        let inbox = &self.context.mailbox.inboxes[index as usize];
        Some((node.as_deref()?, timers, Waiting { inbox, signals }))
    }

    /// Runs the events of one node that are due before `end`, and says when its next one is.
    #[inline(always)]
    fn visit(&mut self, factory: &F, index: usize, end: Time) -> Time {
        let (slot, context) = (&mut self.slots[index], &mut self.context);
        let inbox = &mut context.mailbox.inboxes[index];
        let next;
        if slot.has_work(inbox, end) {
            let (mut inbox, span) = (mem::take(inbox), context.mailbox.window.start..end);
            context.node = NodeId(context.mailbox.first + index as u32);
            context.signals_sent = slot.signals_sent;
            mem::swap(&mut context.timers, &mut slot.timers);
            let node = slot.node.get_or_insert_with(|| factory.build(context.node));
            let work = Work { inbox: &mut inbox, signals: &mut slot.signals, span };
            let events;
            (events, next) = node.run_events(&mut self.event_loop, work, context);
            mem::swap(&mut context.timers, &mut slot.timers);
            slot.signals_sent = context.signals_sent;
            self.meter.count(context.node, &mut slot.load, events);
            let sent_to_self = mem::replace(&mut context.mailbox.inboxes[index], inbox);
            assert!(sent_to_self.capacity() == 0, "a node sent a message to itself");
        } else {
            next = inbox.iter().fold(Time::MAX, |next, arrival| next.min(arrival.time));
        }
        let next = next.min(slot.timers.next());
        slot.signals.iter().fold(next, |next, pending| next.min(pending.key.time))
    }

    /// Takes a group through the window in short steps, always with the member that is furthest
    /// behind: nothing that the others send can reach it within the group's lookahead.
    #[inline(never)]
    fn run_group(&mut self, factory: &F, members: &[u32], window: Range<Time>) {
        let queue = &mut self.context.mailbox.group_queue;
        queue.extend(members.iter().map(|&index| Reverse((window.start, index))));
        let mut last = None;
        while let Some(Reverse((time, index))) = self.context.mailbox.group_queue.pop() {
            if last.replace((time, index)) == Some((time, index)) {
                continue;
            }
            let end = window.end.min(time + self.context.mailbox.delays.group_lookahead);
            match self.visit(factory, index as usize, end) {
                next if next < window.end => {
                    self.context.mailbox.group_queue.push(Reverse((next, index)));
                }
                next => {
                    self.context.mailbox.active.reschedule(0, index as usize, next);
                    self.context.mailbox.activate(index as usize, next);
                }
            }
            if !self.context.mailbox.signals.is_empty() {
                self.file_signals();
            }
        }
    }

    #[inline(never)]
    fn file_signals(&mut self) {
        let mut signals = mem::take(&mut self.context.mailbox.signals);
        for (to, pending) in signals.drain(..) {
            let (mailbox, time) = (&mut self.context.mailbox, pending.key.time);
            match mailbox.index_of(to) {
                Some(index) if time < mailbox.window.end && !mailbox.delays.has_sides() => {
                    mailbox.group_queue.push(Reverse((time, index as u32)));
                    self.slots[index].signals.push(pending);
                }
                Some(_) => self.receive_signal(to, pending),
                None => {
                    mailbox.note_sent(time);
                    mailbox.outbox(to).signals.push((to, pending));
                }
            }
        }
        self.context.mailbox.signals = signals;
    }

    pub(crate) fn receive_signal(&mut self, to: NodeId, pending: PendingSignal<M::Signal>) {
        let (mailbox, time) = (&mut self.context.mailbox, pending.key.time);
        if time < mailbox.horizon {
            let index = (to.0 - mailbox.first) as usize;
            self.slots[index].signals.push(pending);
            mailbox.activate(index, time);
        } else {
            mailbox.calendar.page_for(time).batch.signals.push((to, pending));
        }
    }
}
