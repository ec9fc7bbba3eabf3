//! One node's events for one window, and the loop that runs them.

use std::{cmp::Reverse, hint::select_unpredictable, mem, ops::Range};

use packetloom_units::Time;

use crate::event::{Arrival, Notice};
use crate::sort::{Key, LARGEST_INBOX, Sorter};
use crate::{Context, Message, Model, Node};

/// The order of one node's arrivals and signals.
pub(crate) struct Batch<M: Model> {
    /// First a key for each arrival that is due, in order; then for each other, last first.
    keys: Vec<Key>,
    due: usize,
    /// Last first.
    notices: Vec<Notice<M::Signal>>,
    sorter: Sorter,
}

/// Arrivals in order, and a time before which the timers among them run too.
pub struct Stretch<'a, T> {
    keys: &'a [Key],
    inbox: &'a mut [Arrival<T>],
    end: Time,
}

impl<M: Model> Default for Batch<M> {
    fn default() -> Self {
        Self { keys: Vec::new(), due: 0, notices: Vec::new(), sorter: Sorter::default() }
    }
}

impl<M: Model> Batch<M> {
    /// Sorts the arrivals that fall in `span`, and takes the notices. Says how many those are.
    #[inline(always)]
    pub(crate) fn load(
        &mut self,
        inbox: &[Arrival<M::Message>],
        notices: &mut Vec<Notice<M::Signal>>,
        span: Range<Time>,
    ) -> usize {
        if self.keys.len() < inbox.len() {
            self.grow(inbox.len());
        }
        let keys = &mut self.keys[..inbox.len()];
        let (mut due, mut later) = (0, inbox.len());
        for (index, Arrival { time, message }) in inbox.iter().enumerate() {
            let is_due = *time < span.end;
            keys[select_unpredictable(is_due, due, later - 1)] =
                Key::new(*time - span.start, message.precedence(*time), index);
            (due, later) = (due + usize::from(is_due), later - usize::from(!is_due));
        }
        self.due = due;
        self.sorter.sort(&mut keys[..due], span.end - span.start);
        if !notices.is_empty() {
            self.take_notices(notices, span.end);
        }
        due + self.notices.len()
    }

    #[cold]
    fn grow(&mut self, arrivals: usize) {
        assert!(arrivals <= LARGEST_INBOX, "too many messages wait for one node");
        self.keys.resize(arrivals, Key::default());
    }

    #[inline(never)]
    fn take_notices(&mut self, notices: &mut Vec<Notice<M::Signal>>, end: Time) {
        self.notices.extend(notices.extract_if(.., |notice| notice.place.time < end));
        self.notices.sort_unstable_by_key(|notice| Reverse(notice.place));
    }

    /// Runs what was loaded, in stretches from one signal to the next. Says how many timers fired.
    #[inline(always)]
    pub(crate) fn run(
        &mut self,
        node: &mut M::Node,
        inbox: &mut [Arrival<M::Message>],
        Range { start, end }: Range<Time>,
        context: &mut Context<M>,
    ) -> usize {
        let (mut rest, mut fired) = (&self.keys[..self.due], 0);
        while let Some(Notice { place, signal }) = self.notices.pop() {
            let end = place.follows_all_before();
            let keys;
            (keys, rest) = rest.split_at(rest.partition_point(|key| start + key.offset() < end));
            fired += node.run_stretch(Stretch { keys, inbox, end }, context);
            context.now = place.time;
            node.on_signal(signal, context);
        }
        fired + node.run_stretch(Stretch { keys: rest, inbox, end }, context)
    }

    /// Leaves in the inbox what was not due, and says when the first of that arrives.
    #[inline(always)]
    pub(crate) fn unload(&self, inbox: &mut Vec<Arrival<M::Message>>) -> Time {
        let (later, mut earliest) = (&self.keys[self.due..inbox.len()], Time::MAX);
        for (place, key) in later.iter().rev().enumerate() {
            let Arrival { time, message } = &mut inbox[key.index()];
            let arrival = Arrival { time: *time, message: message.take() };
            earliest = earliest.min(arrival.time);
            mem::forget(mem::replace(&mut inbox[place], arrival));
        }
        // What was taken owns nothing, so it need not be looked at again.
        inbox.drain(later.len()..).for_each(mem::forget);
        earliest
    }
}

impl<T: Message> Stretch<'_, T> {
    /// The loop in which a run spends its time. It merges the arrivals with the node's timers,
    /// which may change as it runs. Says how many of those fired.
    #[inline(always)]
    pub(crate) fn run<M: Model<Message = T>, N: Node<M> + ?Sized>(
        self,
        node: &mut N,
        context: &mut Context<M>,
    ) -> usize {
        let mut fired = 0;
        for key in self.keys {
            let Arrival { time, message } = &mut self.inbox[key.index()];
            if context.timers.next() <= *time {
                fired += run_timers(node, *time, context);
            }
            context.now = *time;
            node.on_arrival(message, context);
            drop(message.take());
        }
        if context.timers.next() < self.end {
            fired += run_timers(node, self.end - Time::from_ps(1), context);
        }
        fired
    }
}

/// Runs one timer or more, up to those due at `last`, and says how many. Apart from the loop over
/// arrivals, each of the two keeps its values in registers.
#[inline(never)]
fn run_timers<M: Model, N: Node<M> + ?Sized>(node: &mut N, last: Time, context: &mut Context<M>) -> usize {
    let mut fired = 0;
    loop {
        let token;
        (context.now, token) = context.timers.pop();
        node.on_timer(token, context);
        fired += 1;
        if context.timers.next() > last {
            return fired;
        }
    }
}
