//! Where a shard's messages wait, by how soon they are due: in an inbox, in one list for the next
//! few windows, or in the calendar; or else in a parcel for another shard.
//!
//! **Invariant:** of two messages due at one instant on one link, the first reaches the inbox
//! first. Each window begins by moving messages nearer, before any new one can be sent.

use std::{cmp::Reverse, collections::BinaryHeap, mem, ops::Range};

use packetloom_units::Time;

use crate::event::{Arrival, Notice};
use crate::{Message, Model, NodeId, active::ActiveSet, exchange::Parcel, sort::LONGEST_WINDOW};
use crate::{calendar::Calendar, prefetch_line};

/// What is due within this many windows is looked at in each; the calendar has the rest.
const NEAR_WINDOWS: u64 = 8;

type List<M> = Vec<Arrival<<M as Model>::Message>>;

pub(crate) struct Post<M: Model> {
    pub(crate) first: u32,
    /// What is due in this window.
    pub(crate) current: Inboxes<M>,
    /// What is due less than a window's length after this one, and so in the next that is run.
    pub(crate) next: Inboxes<M>,
    /// What is due after that and before the horizon.
    pub(crate) near: Parcel<M>,
    spare: Parcel<M>,
    pub(crate) calendar: Calendar<M>,
    /// The earliest time of anything posted, or left waiting, in this window.
    pub(crate) earliest: Time,
    pub(crate) window_end: Time,
    /// The length of a window, once the first has opened.
    reach: Time,
    pub(crate) horizon: Time,
    window: Time,
    /// The first node of each shard but the first.
    pub(crate) cuts: Vec<u32>,
    pub(crate) outboxes: Vec<Parcel<M>>,
    /// Signals sent by the running node, which the shard files once that node has returned.
    pub(crate) notices: Vec<(NodeId, Notice<M::Signal>)>,
    /// Members of the running group that have work left in this window.
    pub(crate) group_queue: BinaryHeap<Reverse<(Time, u32)>>,
}

/// An inbox for each node, and which nodes to visit.
pub(crate) struct Inboxes<M: Model> {
    pub(crate) lists: Vec<List<M>>,
    pub(crate) active: ActiveSet,
}

impl<M: Model> Inboxes<M> {
    fn new(nodes: usize) -> Self {
        Self { lists: (0..nodes).map(|_| Vec::new()).collect(), active: ActiveSet::new(nodes) }
    }

    #[inline(always)]
    fn list_for(&mut self, index: usize) -> &mut List<M> {
        let inbox = &mut self.lists[index];
        prefetch_line(inbox.as_ptr().wrapping_add(inbox.len() + 3));
        self.active.insert(index);
        inbox
    }
}

impl<M: Model> Post<M> {
    pub(crate) fn new(nodes: Range<u32>, lookahead: Time) -> Self {
        let window = lookahead.min(LONGEST_WINDOW);
        Self {
            first: nodes.start,
            current: Inboxes::new(nodes.len()),
            next: Inboxes::new(nodes.len()),
            near: Parcel::default(),
            spare: Parcel::default(),
            calendar: Calendar::new(window),
            earliest: Time::MAX,
            window_end: Time::ZERO,
            reach: Time::ZERO,
            horizon: Time::ZERO,
            window,
            cuts: Vec::new(),
            outboxes: vec![Parcel::default()],
            notices: Vec::new(),
            group_queue: BinaryHeap::new(),
        }
    }

    /// Starts the window that begins at `start`.
    pub(crate) fn open(&mut self, start: Time) {
        mem::swap(&mut self.current, &mut self.next);
        (self.window_end, self.reach, self.earliest) =
            (start + self.window, self.window, Time::MAX);
        self.horizon = self.calendar.page_start(self.window_end + self.window * (NEAR_WINDOWS + 1));
        let mut near = mem::replace(&mut self.near, mem::take(&mut self.spare));
        self.receive_all(&mut near);
        self.spare = near;
    }

    /// Whether `time` belongs in the next window's inboxes, as that of most arrivals does.
    #[inline(always)]
    pub(crate) fn is_soon(&self, time: Time) -> bool {
        time.as_ps().wrapping_sub(self.window_end.as_ps()) < self.reach.as_ps()
    }

    /// The place of `node` in this shard, if it is here.
    #[inline(always)]
    pub(crate) fn index_of(&self, node: NodeId) -> Option<usize> {
        let index = node.0.wrapping_sub(self.first) as usize;
        (index < self.next.lists.len()).then_some(index)
    }

    /// The list for an arrival that [is soon](Self::is_soon). The caller pushes it there, so that
    /// a message is never passed from call to call.
    #[inline(always)]
    pub(crate) fn list_for_soon(&mut self, to: NodeId, time: Time) -> &mut List<M> {
        self.earliest = self.earliest.min(time);
        match self.index_of(to) {
            Some(index) => self.next.list_for(index),
            None => self.outbox(to).list_for(to),
        }
    }

    /// The list for an arrival after that.
    #[inline]
    pub(crate) fn list_for_later(&mut self, to: NodeId, time: Time) -> &mut List<M> {
        self.earliest = self.earliest.min(time);
        match self.index_of(to) {
            Some(_) if time < self.horizon => self.near.list_for(to),
            Some(_) => self.calendar.page_for(time).parcel.list_for(to),
            None => self.outbox(to).list_for(to),
        }
    }

    /// The list for an arrival in this very window, from the running group to itself.
    pub(crate) fn list_for_group(&mut self, to: NodeId, time: Time) -> &mut List<M> {
        let index = to.0 - self.first;
        self.group_queue.push(Reverse((time, index)));
        &mut self.current.lists[index as usize]
    }

    /// Takes in what was sent to this shard in an earlier window.
    #[inline(always)]
    pub(crate) fn receive(&mut self, to: NodeId, time: Time, message: &mut M::Message) {
        let index = (to.0 - self.first) as usize;
        let list = if self.is_soon(time) {
            self.earliest = self.earliest.min(time);
            self.next.list_for(index)
        } else if time < self.window_end {
            self.current.list_for(index)
        } else {
            self.list_for_later(to, time)
        };
        list.push(Arrival { time, message: message.take() });
    }

    #[inline(never)]
    pub(crate) fn receive_all(&mut self, parcel: &mut Parcel<M>) {
        parcel.drain_arrivals(|to, time, message| self.receive(to, time, message));
    }

    #[inline]
    pub(crate) fn outbox(&mut self, to: NodeId) -> &mut Parcel<M> {
        &mut self.outboxes[self.cuts.partition_point(|&cut| cut <= to.0)]
    }

    /// Empties the inboxes, the list and the calendar of their messages.
    pub(crate) fn drain_arrivals(&mut self, mut visit: impl FnMut(NodeId, Time, &mut M::Message)) {
        for inboxes in [&mut self.current, &mut self.next] {
            for (id, inbox) in (self.first..).zip(mem::take(&mut inboxes.lists)) {
                for mut arrival in inbox {
                    visit(NodeId(id), arrival.time, &mut arrival.message);
                }
            }
        }
        for parcel in [&mut self.near].into_iter().chain(self.calendar.parcels()) {
            parcel.drain_arrivals(&mut visit);
        }
    }
}
