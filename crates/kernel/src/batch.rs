//! One node's events for one window, and the loop that runs them.

use std::{mem, ops::Range};

use packetloom_units::Time;

use crate::event::{Arrival, Notice};
use crate::sort::{Key, LARGEST_INBOX, Sorter};
use crate::{Context, Message, Model, Node};

/// The arrivals and signals that are due at one node, in order.
pub struct Batch<M: Model> {
    inbox: Vec<Arrival<M::Message>>,
    /// The first `due` keys are sorted. Those after them are for later windows, last first.
    keys: Vec<Key>,
    due: usize,
    notices: Vec<Notice<M::Signal>>,
    end: Time,
    sorter: Sorter,
}

impl<M: Model> Default for Batch<M> {
    fn default() -> Self {
        let (inbox, keys, notices) = (Vec::new(), Vec::new(), Vec::new());
        Self { inbox, keys, due: 0, notices, end: Time::ZERO, sorter: Sorter::default() }
    }
}

impl<M: Model> Batch<M> {
    /// Borrows `inbox` until [`Self::unload`], takes the notices that fall in `span`, and says how
    /// many arrivals and notices are due.
    #[inline]
    pub(crate) fn load(
        &mut self,
        inbox: &mut Vec<Arrival<M::Message>>,
        notices: &mut Vec<Notice<M::Signal>>,
        span: Range<Time>,
    ) -> usize {
        self.inbox = mem::take(inbox);
        self.end = span.end;
        assert!(self.inbox.len() <= LARGEST_INBOX, "too many messages wait for one node");
        if self.keys.len() < self.inbox.len() {
            self.keys.resize(self.inbox.len(), Key::default());
        }
        let keys = &mut self.keys[..self.inbox.len()];
        let (mut due, mut later) = (0, keys.len());
        for (index, arrival) in self.inbox.iter().enumerate() {
            let offset = (arrival.time - span.start).as_ps();
            let is_due = arrival.time < span.end;
            // Whether an arrival is due is a coin toss, so this must not branch.
            later -= usize::from(!is_due);
            let place = std::hint::select_unpredictable(is_due, due, later);
            keys[place] = Key::new(offset, arrival.message.precedence(arrival.time), index);
            due += usize::from(is_due);
        }
        self.sorter.sort(&mut keys[..due], span.end - span.start);
        self.due = due;
        if !notices.is_empty() {
            self.notices.extend(notices.extract_if(.., |notice| notice.place.time < span.end));
            self.notices.sort_unstable_by_key(|notice| std::cmp::Reverse(notice.place));
        }
        due + self.notices.len()
    }

    /// Merges the batch with the node's timers, which may change as it runs.
    #[inline]
    pub(crate) fn run<N: Node<M> + ?Sized>(&mut self, node: &mut N, context: &mut Context<M>) {
        let mut keys = &self.keys[..self.due];
        loop {
            let notice = self.notices.pop();
            let end = notice.as_ref().map_or(self.end, |notice| notice.place.follows_all_before());
            let before = match notice {
                Some(_) => keys.partition_point(|key| self.inbox[key.index()].time < end),
                None => keys.len(),
            };
            let (now, later) = keys.split_at(before);
            run_until(end, node, now, &mut self.inbox, context);
            keys = later;
            let Some(notice) = notice else { break };
            context.now = notice.place.time;
            node.on_signal(notice.signal, context);
        }
    }

    /// Hands back the inbox with what was not due, and says when the first of that arrives.
    #[inline]
    pub(crate) fn unload(&mut self, inbox: &mut Vec<Arrival<M::Message>>) -> Time {
        assert!(inbox.is_empty(), "a node sent a message to itself");
        let later = &self.keys[self.due..self.inbox.len()];
        let mut earliest = Time::MAX;
        for (place, key) in later.iter().rev().enumerate() {
            earliest = earliest.min(self.inbox[key.index()].time);
            self.inbox.swap(place, key.index());
        }
        self.inbox.truncate(later.len());
        mem::swap(inbox, &mut self.inbox);
        earliest
    }
}

/// The loop in which a run spends its time: the arrivals of `keys`, and the timers before `end`.
#[inline(never)]
fn run_until<M: Model, N: Node<M> + ?Sized>(
    end: Time,
    node: &mut N,
    keys: &[Key],
    inbox: &mut [Arrival<M::Message>],
    context: &mut Context<M>,
) {
    let mut keys = keys.iter();
    loop {
        let arrival = keys.next().map(|key| &mut inbox[key.index()]);
        let until = arrival.as_ref().map_or(end, |next| next.time + Time::from_ps(1));
        while let Some((time, token)) = context.timers.pop_before(until) {
            context.now = time;
            node.on_timer(token, context);
        }
        let Some(arrival) = arrival else { return };
        context.now = arrival.time;
        node.on_arrival(arrival.message.take(), context);
    }
}
