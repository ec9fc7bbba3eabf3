//! What a node can do while it handles an event.

use std::{ops::Range, sync::Arc};

use packetloom_units::Time;

use crate::event::{Arrival, Class, EventKey, PendingSignal};
use crate::{
    Delays, Model, NodeId, mailbox::List, mailbox::Mailbox, prefetch_lines, timers::Timers,
};

/// The clock, the links and the timers of the running node. It shows nothing of the window.
pub struct Context<M: Model> {
    pub(crate) now: Time,
    pub(crate) node: NodeId,
    pub(crate) timers: Timers,
    pub(crate) signals_sent: u64,
    pub(crate) mailbox: Mailbox<M>,
    pub(crate) stats: M::Stats,
}

impl<M: Model> Context<M> {
    pub(crate) fn new(delays: Arc<Delays>, nodes: Range<u32>) -> Self {
        Self {
            now: Time::ZERO,
            node: NodeId::default(),
            timers: Timers::default(),
            signals_sent: 0,
            mailbox: Mailbox::new(nodes, delays),
            stats: M::Stats::default(),
        }
    }

    /// The simulated time.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// This thread's statistics.
    #[inline]
    pub fn stats(&mut self) -> &mut M::Stats {
        &mut self.stats
    }

    /// Asks for [`Node::on_timer`](crate::Node::on_timer) at `time`. A timer cannot be cancelled,
    /// and a node should keep few: one that fires early can look again and set another.
    ///
    /// # Panics
    /// If `time` has passed.
    #[inline(always)]
    pub fn set_timer(&mut self, time: Time, token: u32) {
        assert!(time >= self.now, "a timer was set in the past");
        if time < self.mailbox.horizon {
            self.timers.set(time, token);
        } else {
            self.set_distant_timer(time, token);
        }
    }

    #[cold]
    #[inline(never)]
    fn set_distant_timer(&mut self, time: Time, token: u32) {
        self.mailbox.calendar.page_for(time).timers.push((self.node, token, time));
    }

    /// Starts to fetch the place where the next message for `to` will go. It changes only speed.
    #[inline(always)]
    pub fn warm_up(&self, to: NodeId) {
        if let Some(index) = self.mailbox.index_of(to) {
            prefetch_lines::<1, _>(self.mailbox.inboxes[index].as_ptr_range().end);
        }
    }

    /// Has `message` arrive at another node at `time`.
    ///
    /// # Panics
    /// If that is sooner than the [`Delays`] allow and inside the present window. An event is never
    /// moved to make it fit.
    #[inline(always)]
    pub fn send(&mut self, to: NodeId, time: Time, message: M::Message) {
        debug_assert!(
            self.mailbox.delays.may_send(self.node, to),
            "a message stayed on its own side"
        );
        if let Some(index) = self.mailbox.inbox_with_room(to, time) {
            self.mailbox.inboxes[index].push(Arrival { time, message });
        } else {
            std::hint::cold_path();
            self.list_for(to, time).push(Arrival { time, message });
        }
    }

    #[inline(never)]
    fn list_for(&mut self, to: NodeId, time: Time) -> &mut List<M> {
        if time < self.now + self.mailbox.delays.lookahead {
            self.check_delay(to, time);
            if time < self.mailbox.window.end {
                return self.mailbox.list_for_group(to, time);
            }
        }
        self.mailbox.note_sent(time);
        self.mailbox.list_for(to, time)
    }

    #[cold]
    fn check_delay(&self, to: NodeId, time: Time) {
        let (now, from) = (self.now, self.node);
        let least = self.mailbox.delays.least_delay(from, to);
        assert!(
            time >= now + least,
            "at {now}, {from:?} sent {to:?} a message for {time}: sooner than the lookahead of {least}",
        );
    }

    /// Has `signal` reach a node after the signal delay.
    ///
    /// # Panics
    /// If that is too short for a node on the same [side](Delays::with_sides).
    pub fn signal(&mut self, to: NodeId, signal: M::Signal) {
        let least = self.mailbox.delays.least_delay(self.node, to);
        assert!(
            self.mailbox.delays.signal_delay >= least,
            "a signal to {to:?} must take at least {least}"
        );
        self.send_signal(to, self.mailbox.delays.signal_delay, Class::Signal, signal);
    }

    /// Has `signal` reach a node before any message that is sent from now on can, by any path.
    /// It suits a description of what is about to arrive, which then need not travel in messages.
    pub fn send_ahead(&mut self, to: NodeId, signal: M::Signal) {
        self.send_signal(
            to,
            self.mailbox.delays.least_delay(self.node, to),
            Class::SentAhead,
            signal,
        );
    }

    fn send_signal(&mut self, to: NodeId, delay: Time, class: Class, signal: M::Signal) {
        let time = self.now.saturating_add(delay);
        let key = EventKey { time, class, source: self.node.0, sequence: self.signals_sent };
        self.signals_sent += 1;
        self.mailbox.signals.push((to, PendingSignal { key, signal }));
    }
}
