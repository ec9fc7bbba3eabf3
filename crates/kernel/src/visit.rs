//! A shard's visits to its nodes within one window.

use std::{cmp::Reverse, mem, ops::Range};

use packetloom_units::Time;

use crate::{Model, Node, NodeId, prefetch::prefetch_lines, shard::Shard};
use crate::{event::Notice, timers::Timers};

/// A window with no more busy nodes than this finds them in the cache.
const NODES_IN_CACHE: usize = 64;

/// A node and what waits for it, but for its inbox.
pub(crate) struct Slot<M: Model> {
    pub(crate) node: Option<Box<M::Node>>,
    timers: Timers,
    notices: Vec<Notice<M::Signal>>,
    signals_sent: u64,
    /// The last timer entered in the calendar, so that it is entered only once.
    alarm: Time,
    /// Events run since the load was last weighed.
    pub(crate) load: u64,
}

impl<M: Model> Default for Slot<M> {
    fn default() -> Self {
        let (timers, notices) = (Timers::default(), Vec::new());
        Self { node: None, timers, notices, signals_sent: 0, alarm: Time::MAX, load: 0 }
    }
}

impl<M: Model> Shard<M> {
    /// Runs every node that has work in `span`.
    pub(crate) fn visit_all(&mut self, model: &M, span: Range<Time>) {
        let mut agenda = mem::take(&mut self.agenda);
        agenda.clear();
        self.context.post.current.active.drain_into(&mut agenda);
        let first = self.context.post.first;
        let mut rest = &agenda[..];
        while let Some(&index) = rest.first() {
            let visited = match self.context.plan.group_of(NodeId(first + index)) {
                None => {
                    if agenda.len() > NODES_IN_CACHE {
                        self.warm_up(&rest[1..]);
                    }
                    let next = self.visit(model, index as usize, span.end);
                    self.come_back(index as usize, next);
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

    /// Fetches the coming nodes in two steps, the first of which finds the addresses for the next.
    #[inline]
    fn warm_up(&self, coming: &[u32]) {
        let [next, after, ..] = *coming else { return };
        if let Slot { node: Some(node), timers, .. } = &self.slots[after as usize] {
            node.prefetch_self();
            timers.prefetch();
        }
        if let Some(node) = &self.slots[next as usize].node {
            let inbox = &self.context.post.current.lists[next as usize];
            // In steps of several lines, so that small inboxes all take the same branches.
            for first in (0..inbox.len().clamp(1, 256)).step_by(6) {
                prefetch_lines::<4, _>(inbox.as_ptr().wrapping_add(first));
            }
            node.warm_up(inbox.len());
        }
    }

    /// Runs the events of one node that are due before `end`, and says when its next one is.
    #[inline(always)]
    fn visit(&mut self, model: &M, index: usize, end: Time) -> Time {
        let (slot, context) = (&mut self.slots[index], &mut self.context);
        let mut inbox = mem::take(&mut context.post.current.lists[index]);
        let window = self.start..context.post.window_end;
        let due = self.batch.load(&inbox, &mut slot.notices, window, end);
        if due > 0 || slot.timers.next() < end {
            context.node = NodeId(context.post.first + index as u32);
            context.signals_sent = slot.signals_sent;
            mem::swap(&mut context.timers, &mut slot.timers);
            let node = slot.node.get_or_insert_with(|| model.build(context.node));
            node.run_batch(&mut self.batch, &mut inbox, context);
            mem::swap(&mut context.timers, &mut slot.timers);
            slot.signals_sent = context.signals_sent;
            let events = (due + slot.timers.sweep()) as u64;
            slot.load += events;
            self.events += events;
        }
        let next = self.batch.unload(&mut inbox).min(slot.timers.next());
        let sent_to_self = mem::replace(&mut context.post.current.lists[index], inbox);
        assert!(sent_to_self.is_empty(), "a node sent a message to itself");
        let next = slot.notices.iter().fold(next, |next, notice| next.min(notice.place.time));
        if !context.post.notices.is_empty() {
            self.file_notices();
        }
        next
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
            let end = window.end.min(time + self.context.plan.group_lookahead);
            match self.visit(model, index as usize, end) {
                next if next < window.end => {
                    self.context.post.group_queue.push(Reverse((next, index)));
                }
                next => self.come_back(index as usize, next),
            }
        }
    }

    /// Sees that a node is visited again by `time`.
    #[inline(always)]
    fn come_back(&mut self, index: usize, time: Time) {
        let post = &mut self.context.post;
        if time < post.horizon {
            post.next.active.insert(index);
            post.earliest = post.earliest.min(time);
        } else if time != Time::MAX && mem::replace(&mut self.slots[index].alarm, time) != time {
            post.calendar.page_for(time).alarms.push((NodeId(post.first + index as u32), time));
        }
    }

    #[inline(never)]
    fn file_notices(&mut self) {
        let mut notices = mem::take(&mut self.context.post.notices);
        for (to, notice) in notices.drain(..) {
            let (post, time) = (&mut self.context.post, notice.place.time);
            match post.index_of(to) {
                Some(index) if time < post.window_end => {
                    post.group_queue.push(Reverse((time, index as u32)));
                    self.slots[index].notices.push(notice);
                }
                Some(_) => self.receive_notice(to, notice),
                None => {
                    post.earliest = post.earliest.min(time);
                    post.outbox(to).notices.push((to, notice));
                }
            }
        }
        self.context.post.notices = notices;
    }

    pub(crate) fn receive_notice(&mut self, to: NodeId, notice: Notice<M::Signal>) {
        let (post, time) = (&mut self.context.post, notice.place.time);
        if time < post.horizon {
            self.slots[(to.0 - post.first) as usize].notices.push(notice);
            self.activate(to, time);
        } else {
            post.calendar.page_for(time).parcel.notices.push((to, notice));
        }
    }

    /// Sees that a node is visited for something that is due before the horizon.
    pub(crate) fn activate(&mut self, node: NodeId, time: Time) {
        let post = &mut self.context.post;
        let index = (node.0 - post.first) as usize;
        if time < post.window_end {
            post.current.active.insert(index)
        } else {
            self.come_back(index, time)
        }
    }
}
