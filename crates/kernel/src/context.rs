//! What a node can do while it handles an event.

use std::{ops::Range, sync::Arc};

use packetloom_units::Time;

use crate::event::{Arrival, Class, Notice, Place};
use crate::{Model, NodeId, Plan, post::List, post::Post, prefetch_lines, timers::Timers};

/// The clock, the links and the timers of the running node. It shows nothing of the window.
pub struct Context<M: Model> {
    pub(crate) now: Time,
    pub(crate) node: NodeId,
    pub(crate) timers: Timers,
    pub(crate) signals_sent: u64,
    pub(crate) post: Post<M>,
    pub(crate) tally: M::Tally,
}

impl<M: Model> Context<M> {
    pub(crate) fn new(plan: Arc<Plan>, nodes: Range<u32>) -> Self {
        Self {
            now: Time::ZERO,
            node: NodeId::default(),
            timers: Timers::default(),
            signals_sent: 0,
            post: Post::new(nodes, plan),
            tally: M::Tally::default(),
        }
    }

    /// The simulated time.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// This thread's statistics.
    #[inline]
    pub fn tally(&mut self) -> &mut M::Tally {
        &mut self.tally
    }

    /// Asks for [`Node::on_timer`](crate::Node::on_timer) at `time`. A timer cannot be cancelled,
    /// and a node should keep few: one that fires early can look again and set another.
    ///
    /// # Panics
    /// If `time` has passed.
    #[inline(always)]
    pub fn set_timer(&mut self, time: Time, token: u32) {
        assert!(time >= self.now, "a timer was set in the past");
        if time < self.post.horizon {
            self.timers.set(time, token);
        } else {
            self.set_distant_timer(time, token);
        }
    }

    #[cold]
    #[inline(never)]
    fn set_distant_timer(&mut self, time: Time, token: u32) {
        self.post.calendar.page_for(time).timers.push((self.node, token, time));
    }

    /// Starts to fetch the place where the next message for `to` will go. It changes only speed.
    #[inline(always)]
    pub fn warm_up(&self, to: NodeId) {
        if let Some(index) = self.post.index_of(to) {
            prefetch_lines::<1, _>(self.post.inboxes[index].as_ptr_range().end);
        }
    }

    /// Has `message` arrive at another node at `time`.
    ///
    /// # Panics
    /// If that is sooner than the [`Plan`] allows and inside the present window. An event is never
    /// moved to make it fit.
    #[inline(always)]
    pub fn send(&mut self, to: NodeId, time: Time, message: M::Message) {
        debug_assert!(self.post.plan.may_send(self.node, to), "a message stayed on its own side");
        if let Some(index) = self.post.inbox_with_room(to, time) {
            self.post.inboxes[index].push(Arrival { time, message });
        } else {
            std::hint::cold_path();
            self.list_for(to, time).push(Arrival { time, message });
        }
    }

    #[inline(never)]
    fn list_for(&mut self, to: NodeId, time: Time) -> &mut List<M> {
        if time < self.now + self.post.plan.lookahead {
            self.check_delay(to, time);
            if time < self.post.window.end {
                return self.post.list_for_group(to, time);
            }
        }
        self.post.note_sent(time);
        self.post.list_for(to, time)
    }

    #[cold]
    fn check_delay(&self, to: NodeId, time: Time) {
        let (now, from) = (self.now, self.node);
        let least = self.post.plan.least_delay(from, to);
        assert!(
            time >= now + least,
            "at {now}, {from:?} sent {to:?} a message for {time}: sooner than the lookahead of {least}",
        );
    }

    /// Has `signal` reach a node after the plan's signal delay.
    ///
    /// # Panics
    /// If that is too short for a node on the same [side](Plan::with_sides).
    pub fn signal(&mut self, to: NodeId, signal: M::Signal) {
        let least = self.post.plan.least_delay(self.node, to);
        assert!(
            self.post.plan.signal_delay >= least,
            "a signal to {to:?} must take at least {least}"
        );
        self.send_notice(to, self.post.plan.signal_delay, Class::Signal, signal);
    }

    /// Has `signal` reach a node before any message that is sent from now on can, by any path.
    /// It suits a description of what is about to arrive, which then need not travel in messages.
    pub fn send_ahead(&mut self, to: NodeId, signal: M::Signal) {
        self.send_notice(to, self.post.plan.least_delay(self.node, to), Class::SentAhead, signal);
    }

    fn send_notice(&mut self, to: NodeId, delay: Time, class: Class, signal: M::Signal) {
        let time = self.now.saturating_add(delay);
        let place = Place { time, class, source: self.node.0, sequence: self.signals_sent };
        self.signals_sent += 1;
        self.post.notices.push((to, Notice { place, signal }));
    }
}
