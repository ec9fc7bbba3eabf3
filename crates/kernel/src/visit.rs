//! A shard's visits to its nodes within one window.

use std::{cmp::Reverse, mem, ops::Range};

use packetloom_units::Time;

use crate::{Model, Node, NodeId, Waiting, prefetch, prefetch::prefetch_some, shard::Shard};
use crate::{batch::Work, event::Notice, post::List, timers::Timers};

/// A window finds its nodes in the cache if they are so few.
const NODES_IN_CACHE: usize = 32;

/// A node and what waits for it, but for its inbox.
pub(crate) struct Slot<M: Model> {
    pub(crate) node: Option<Box<M::Node>>,
    /// Those before the horizon. The calendar has the others.
    pub(crate) timers: Timers,
    notices: Vec<Notice<M::Signal>>,
    signals_sent: u64,
    /// Events run since the load was last weighed.
    pub(crate) load: u64,
}

impl<M: Model> Default for Slot<M> {
    fn default() -> Self {
        let (timers, notices) = (Timers::default(), Vec::new());
        Self { node: None, timers, notices, signals_sent: 0, load: 0 }
    }
}

impl<M: Model> Slot<M> {
    #[inline(always)]
    fn has_work(&self, inbox: &List<M>, end: Time) -> bool {
        inbox.iter().any(|arrival| arrival.time < end)
            || self.timers.next() < end
            || self.notices.iter().any(|notice| notice.place.time < end)
    }
}

impl<M: Model> Shard<M> {
    /// Runs every node that has work in the open window.
    pub(crate) fn visit_all(&mut self, model: &M) {
        let mut agenda = mem::take(&mut self.agenda);
        self.context.post.take_agenda(&mut agenda);
        let (first, window) = (self.context.post.first, self.context.post.window);
        let span = window.start..window.end;
        let is_cold = agenda.len() > NODES_IN_CACHE;
        let mut rest = &agenda[..];
        while let Some(&index) = rest.first() {
            let visited = match self.context.post.plan.group_of(NodeId(first + index)) {
                None => {
                    if is_cold {
                        self.warm_up(&rest[1..]);
                    }
                    let next = self.visit(model, index as usize, span.end);
                    self.context.post.roster.put_off(window.side, index as usize, next);
                    if !self.context.post.notices.is_empty() {
                        self.file_notices();
                    }
                    1
                }
                Some(group) => {
                    let members = rest.partition_point(|&index| first + index < group.end);
                    self.run_group(model, &rest[..members], span.clone());
                    members
                }
            };
            rest = &rest[visited..];
        }
        self.agenda = agenda;
    }

    /// Fetches the coming nodes in steps, each of which finds the addresses for the next.
    #[inline]
    fn warm_up(&self, coming: &[u32]) {
        let [next, after, _, later, ..] = *coming else { return };
        prefetch(&self.slots[later as usize]);
        if let Some((node, timers, Waiting { inbox, notices })) = self.look_at(after) {
            node.prefetch_self();
            timers.prefetch();
            prefetch_some(inbox);
            if !notices.is_empty() {
                prefetch_some(notices);
            }
        }
        if let Some((node, _, waiting)) = self.look_at(next) {
            node.warm_up(waiting);
        }
    }

    /// `None` for a node that is not built yet.
    #[inline(always)]
    fn look_at(&self, index: u32) -> Option<(&M::Node, &Timers, Waiting<'_, M>)> {
        let Slot { node, timers, notices, .. } = &self.slots[index as usize];
        let inbox = &self.context.post.inboxes[index as usize];
        Some((node.as_deref()?, timers, Waiting { inbox, notices }))
    }

    /// Runs the events of one node that are due before `end`, and says when its next one is.
    #[inline(always)]
    fn visit(&mut self, model: &M, index: usize, end: Time) -> Time {
        let (slot, context) = (&mut self.slots[index], &mut self.context);
        let inbox = &mut context.post.inboxes[index];
        let next;
        if slot.has_work(inbox, end) {
            let (mut inbox, span) = (mem::take(inbox), context.post.window.start..end);
            context.node = NodeId(context.post.first + index as u32);
            context.signals_sent = slot.signals_sent;
            mem::swap(&mut context.timers, &mut slot.timers);
            let node = slot.node.get_or_insert_with(|| model.build(context.node));
            let work = Work { inbox: &mut inbox, notices: &mut slot.notices, span };
            let events;
            (events, next) = node.run_batch(&mut self.batch, work, context);
            mem::swap(&mut context.timers, &mut slot.timers);
            slot.signals_sent = context.signals_sent;
            self.meter.count(context.node, &mut slot.load, events);
            let sent_to_self = mem::replace(&mut context.post.inboxes[index], inbox);
            assert!(sent_to_self.capacity() == 0, "a node sent a message to itself");
        } else {
            next = inbox.iter().fold(Time::MAX, |next, arrival| next.min(arrival.time));
        }
        let next = next.min(slot.timers.next());
        slot.notices.iter().fold(next, |next, notice| next.min(notice.place.time))
    }

    /// Takes a group through the window in short steps, always with the member that is furthest
    /// behind: nothing that the others send can reach it within the group's lookahead.
    #[inline(never)]
    fn run_group(&mut self, model: &M, members: &[u32], window: Range<Time>) {
        let queue = &mut self.context.post.group_queue;
        queue.extend(members.iter().map(|&index| Reverse((window.start, index))));
        let mut last = None;
        while let Some(Reverse((time, index))) = self.context.post.group_queue.pop() {
            if last.replace((time, index)) == Some((time, index)) {
                continue;
            }
            let end = window.end.min(time + self.context.post.plan.group_lookahead);
            match self.visit(model, index as usize, end) {
                next if next < window.end => {
                    self.context.post.group_queue.push(Reverse((next, index)));
                }
                next => {
                    self.context.post.roster.put_off(0, index as usize, next);
                    self.context.post.activate(index as usize, next);
                }
            }
            if !self.context.post.notices.is_empty() {
                self.file_notices();
            }
        }
    }

    #[inline(never)]
    fn file_notices(&mut self) {
        let mut notices = mem::take(&mut self.context.post.notices);
        for (to, notice) in notices.drain(..) {
            let (post, time) = (&mut self.context.post, notice.place.time);
            match post.index_of(to) {
                Some(index) if time < post.window.end && !post.plan.has_sides() => {
                    post.group_queue.push(Reverse((time, index as u32)));
                    self.slots[index].notices.push(notice);
                }
                Some(_) => self.receive_notice(to, notice),
                None => {
                    post.note_sent(time);
                    post.outbox(to).notices.push((to, notice));
                }
            }
        }
        self.context.post.notices = notices;
    }

    pub(crate) fn receive_notice(&mut self, to: NodeId, notice: Notice<M::Signal>) {
        let (post, time) = (&mut self.context.post, notice.place.time);
        if time < post.horizon {
            let index = (to.0 - post.first) as usize;
            self.slots[index].notices.push(notice);
            post.activate(index, time);
        } else {
            post.calendar.page_for(time).parcel.notices.push((to, notice));
        }
    }
}
