//! One node's events for one window, and the loop that runs them.

use std::{cmp::Reverse, hint::select_unpredictable, mem, ops::Range};

use packetloom_units::Time;

use crate::event::{Arrival, Notice};
use crate::sort::{Key, LARGEST_INBOX, Sorter};
use crate::{Context, Message, Model, Node};

/// The order of one node's arrivals and signals.
pub(crate) struct Batch<M: Model> {
    /// First a key for each arrival that is due, in order; then for the others, as they lie.
    keys: Vec<Key>,
    due: usize,
    hints: Vec<u16>,
    /// Last first.
    notices: Vec<Notice<M::Signal>>,
    sorter: Sorter,
}

/// Arrivals in order, and a time before which the timers among them run too.
pub struct Stretch<'a, T> {
    keys: &'a [Key],
    /// Room for one for each key.
    hints: &'a mut [u16],
    inbox: &'a mut [Arrival<T>],
    /// From which keys count.
    start: Time,
    end: Time,
}

impl<M: Model> Default for Batch<M> {
    fn default() -> Self {
        Self {
            keys: Vec::new(),
            due: 0,
            hints: Vec::new(),
            notices: Vec::new(),
            sorter: Sorter::default(),
        }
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
        self.due = match list_in_order(&mut self.keys, inbox, &span) {
            Some(due) => due,
            None => self.sort(inbox, span.clone()),
        };
        if !notices.is_empty() {
            self.take_notices(notices, span.end);
        }
        self.due + self.notices.len()
    }

    #[inline(never)]
    fn sort(&mut self, inbox: &[Arrival<M::Message>], span: Range<Time>) -> usize {
        let keys = &mut self.keys[..inbox.len()];
        let (mut due, mut last) = (0, inbox.len().wrapping_sub(1));
        for index in 0..inbox.len() {
            let Arrival { time, message } = &inbox[index];
            let is_due = *time < span.end;
            keys[select_unpredictable(is_due, due, last)] =
                Key::new(*time - span.start, message.precedence(*time), index);
            (due, last) = (due + usize::from(is_due), last.wrapping_sub(usize::from(!is_due)));
        }
        keys[due..].reverse();
        self.sorter.sort(&mut keys[..due], span.end - span.start);
        due
    }

    #[cold]
    fn grow(&mut self, arrivals: usize) {
        assert!(arrivals <= LARGEST_INBOX, "too many messages wait for one node");
        self.keys.resize(arrivals, Key::default());
        self.hints.resize(arrivals, 0);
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
        let hints = &mut self.hints;
        while let Some(Notice { place, signal }) = self.notices.pop() {
            let end = place.follows_all_before();
            let before = rest.partition_point(|key| start + key.offset() < end);
            let keys;
            (keys, rest) = rest.split_at(before);
            fired += node.run_stretch(Stretch { keys, hints, inbox, start, end }, context);
            context.now = place.time;
            node.on_signal(signal, context);
        }
        fired + node.run_stretch(Stretch { keys: rest, hints, inbox, start, end }, context)
    }

    /// Leaves in the inbox what was not due, and says when the first of that arrives.
    #[inline(always)]
    pub(crate) fn unload(&self, inbox: &mut Vec<Arrival<M::Message>>) -> Time {
        let (later, mut earliest) = (&self.keys[self.due..inbox.len()], Time::MAX);
        for (place, key) in later.iter().enumerate() {
            let Arrival { time, message } = &mut inbox[key.index()];
            let arrival = Arrival { time: *time, message: message.take() };
            earliest = earliest.min(arrival.time);
            mem::forget(mem::replace(&mut inbox[place], arrival));
        }
        // What was taken owns nothing, so it need not be looked at again.
        while inbox.len() > later.len() {
            mem::forget(inbox.pop());
        }
        earliest
    }
}

/// Lists arrivals that need no sorting, as those by one link seldom do, and says how many are due.
#[inline(always)]
fn list_in_order<T>(keys: &mut [Key], inbox: &[Arrival<T>], span: &Range<Time>) -> Option<usize> {
    let (mut due, mut earliest) = (0, Time::ZERO);
    for (index, (key, &Arrival { time, .. })) in keys.iter_mut().zip(inbox).enumerate() {
        if time < earliest {
            return None;
        }
        *key = Key::new(time - span.start, 0, index);
        (due, earliest) = (due + usize::from(time < span.end), time + Time::from_ps(1));
    }
    Some(due)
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
        if node.previews(self.end) {
            preview(node, self.keys, self.inbox, self.hints);
            self.merge::<M, N, true>(node, context)
        } else {
            self.merge::<M, N, false>(node, context)
        }
    }

    #[inline(always)]
    fn merge<M: Model<Message = T>, N: Node<M> + ?Sized, const HAS_HINTS: bool>(
        self,
        node: &mut N,
        context: &mut Context<M>,
    ) -> usize {
        let mut fired = 0;
        for (&key, &hint) in self.keys.iter().zip(&*self.hints) {
            let time = self.start + key.offset();
            if context.timers.next() <= time {
                fired += run_timers(node, time, context);
            }
            context.now = time;
            let message = &mut self.inbox[key.index()].message;
            if HAS_HINTS {
                node.on_previewed(message, hint, context);
            } else {
                node.on_arrival(message, context);
            }
            drop(message.take());
        }
        if context.timers.next() < self.end {
            fired += run_timers(node, self.end - Time::from_ps(1), context);
        }
        fired
    }
}

/// A function of its own, so that the compiler can see that the node does not change.
#[inline(never)]
fn preview<M: Model, N: Node<M> + ?Sized>(
    node: &N,
    keys: &[Key],
    inbox: &[Arrival<M::Message>],
    hints: &mut [u16],
) {
    for (key, hint) in keys.iter().zip(hints) {
        *hint = node.preview(&inbox[key.index()].message);
    }
}

/// Runs one timer or more, up to those due at `last`, and says how many. Apart from the loop over
/// arrivals, each of the two keeps its values in registers.
#[inline(never)]
fn run_timers<M: Model, N: Node<M> + ?Sized>(
    node: &mut N,
    last: Time,
    context: &mut Context<M>,
) -> usize {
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
