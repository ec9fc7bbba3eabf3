//! Where a shard's messages wait: in an inbox, in the calendar, or bound for another shard.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

use packetloom_units::Time;

use crate::event::{Arrival, Notice};
use crate::{Model, NodeId, active::ActiveSet, exchange::Parcel, sort::LONGEST_WINDOW};
use crate::{calendar::Calendar, prefetch_line};

/// Events within this many windows go straight to their node.
const NEAR_WINDOWS: u64 = 8;

pub(crate) struct Post<M: Model> {
    pub(crate) first: u32,
    pub(crate) inboxes: Vec<Vec<Arrival<M::Message>>>,
    pub(crate) active: ActiveSet,
    /// The earliest time of anything posted, or left waiting, in this window.
    pub(crate) earliest: Time,
    pub(crate) window_end: Time,
    /// From the end of the window to where the calendar takes over, in picoseconds.
    near_span: u64,
    window: Time,
    pub(crate) calendar: Calendar<M>,
    /// The first node of each shard but the first.
    pub(crate) cuts: Vec<u32>,
    pub(crate) outboxes: Vec<Parcel<M>>,
    /// Signals sent by the running node, which the shard files once that node has returned.
    pub(crate) notices: Vec<(NodeId, Notice<M::Signal>)>,
    /// Members of the running group that have work left in this window.
    pub(crate) group_queue: BinaryHeap<Reverse<(Time, u32)>>,
}

impl<M: Model> Post<M> {
    pub(crate) fn new(nodes: Range<u32>, lookahead: Time) -> Self {
        let window = lookahead.min(LONGEST_WINDOW);
        Self {
            first: nodes.start,
            inboxes: nodes.clone().map(|_| Vec::new()).collect(),
            active: ActiveSet::new(nodes.len()),
            earliest: Time::MAX,
            window_end: Time::ZERO,
            near_span: 0,
            window,
            calendar: Calendar::new(window),
            cuts: Vec::new(),
            outboxes: vec![Parcel::default()],
            notices: Vec::new(),
            group_queue: BinaryHeap::new(),
        }
    }

    /// Starts a window. The horizon never moves back, so of two messages due at one instant on one
    /// link, the second cannot go to the inbox while the first is still in the calendar.
    pub(crate) fn open(&mut self, window_end: Time) {
        let horizon = self.calendar.page_start(window_end + self.window * (NEAR_WINDOWS + 1));
        self.near_span = (horizon - window_end).as_ps();
        (self.window_end, self.earliest) = (window_end, Time::MAX);
    }

    #[inline]
    pub(crate) fn horizon(&self) -> Time {
        self.window_end + Time::from_ps(self.near_span)
    }

    /// Whether `time` is after this window and before the horizon, as nearly all arrivals are.
    #[inline]
    pub(crate) fn is_near(&self, time: Time) -> bool {
        time.as_ps().wrapping_sub(self.window_end.as_ps()) < self.near_span
    }

    /// The place of `node` in this shard, if it is here.
    #[inline]
    pub(crate) fn index_of(&self, node: NodeId) -> Option<usize> {
        Some(node.0.wrapping_sub(self.first) as usize).filter(|&index| index < self.inboxes.len())
    }

    /// The list for an arrival whose time [is near](Self::is_near). The caller pushes it there, so
    /// that a message is written once, from registers, and never passed through memory.
    #[inline(always)]
    pub(crate) fn list_for_near(
        &mut self,
        to: NodeId,
        time: Time,
    ) -> &mut Vec<Arrival<M::Message>> {
        self.earliest = self.earliest.min(time);
        match self.index_of(to) {
            Some(index) => self.inbox(index),
            None => self.outbox(to).list_for(to),
        }
    }

    /// The list for an arrival at any time: one inside the window is from a group to itself.
    pub(crate) fn list_for(&mut self, to: NodeId, time: Time) -> &mut Vec<Arrival<M::Message>> {
        match self.index_of(to) {
            Some(index) if time < self.window_end => {
                self.group_queue.push(Reverse((time, index as u32)));
                &mut self.inboxes[index]
            }
            Some(_) if time >= self.horizon() => self.calendar.page_for(time).parcel.list_for(to),
            _ => self.list_for_near(to, time),
        }
    }

    /// Takes in what was sent to this shard in an earlier window.
    #[inline]
    pub(crate) fn receive(&mut self, to: NodeId, arrival: Arrival<M::Message>) {
        if arrival.time < self.horizon() {
            self.inbox((to.0 - self.first) as usize).push(arrival);
        } else {
            self.calendar.page_for(arrival.time).parcel.list_for(to).push(arrival);
        }
    }

    #[inline(always)]
    fn inbox(&mut self, index: usize) -> &mut Vec<Arrival<M::Message>> {
        self.active.insert(index);
        let inbox = &mut self.inboxes[index];
        prefetch_line(inbox.as_ptr().wrapping_add(inbox.len() + 3));
        inbox
    }

    #[inline]
    pub(crate) fn outbox(&mut self, to: NodeId) -> &mut Parcel<M> {
        &mut self.outboxes[self.cuts.partition_point(|&cut| cut <= to.0)]
    }
}
