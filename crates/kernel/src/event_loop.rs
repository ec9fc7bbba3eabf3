//! One node's events for one window, and the loop that runs them.

use std::{cmp::Reverse, mem, ops::Range};

use packetloom_units::Time;

use crate::event::{Arrival, PendingSignal};
use crate::{Context, Message, Model, Node, Waiting};
use crate::{key::Key, order::Order};

/// What is kept from one visit to the next, so that none allocates.
pub struct EventLoop<M: Model> {
    order: Order,
    /// Last first.
    signals: Vec<PendingSignal<M::Signal>>,
}

/// What waits for a node, and the part of it that is to run.
pub struct Work<'a, M: Model> {
    pub(crate) inbox: &'a mut Vec<Arrival<M::Message>>,
    pub(crate) signals: &'a mut Vec<PendingSignal<M::Signal>>,
    pub(crate) span: Range<Time>,
}

impl<M: Model> Work<'_, M> {
    /// What is due before this is to run.
    pub fn end(&self) -> Time {
        self.span.end
    }
}

impl<M: Model> Default for EventLoop<M> {
    fn default() -> Self {
        Self { order: Order::default(), signals: Vec::new() }
    }
}

impl<M: Model> EventLoop<M> {
    /// Runs what is due. Says how many events those were, and when the next arrival is.
    #[inline(always)]
    pub fn run<N: Node<M> + ?Sized>(
        &mut self,
        node: &mut N,
        Work { inbox, signals, span }: Work<'_, M>,
        context: &mut Context<M>,
    ) -> (u64, Time) {
        // A member of a group comes here for each of its short steps, and stays in the cache.
        if span.end == context.mailbox.window.end {
            node.begin(Waiting { inbox, signals }, context);
        }
        let has_hints = node.previews(span.end);
        if has_hints {
            node.preview(Waiting { inbox, signals }, self.order.hints_mut(inbox.len()));
        }
        if has_hints || !self.order.list_if_sorted(inbox, &span) {
            self.order.sort(inbox, &span);
        }
        if !signals.is_empty() {
            self.take_signals(signals, span.end);
        }
        let (mut rest, hints) = (self.order.due(), self.order.hints(inbox.len()));
        let mut events = rest.len() + self.signals.len();
        loop {
            let (end, keys) = match self.signals.last() {
                None => (span.end, rest),
                Some(pending) => {
                    let end = pending.key.follows_all_before();
                    let before =
                        rest.iter().take_while(|key| span.start + key.offset() < end).count();
                    (end, rest.split_off(..before).unwrap_or_default())
                }
            };
            let arrivals = Arrivals { keys, hints, inbox, start: span.start };
            events += match has_hints {
                true => arrivals.run::<M, N, true>(node, context),
                false => arrivals.run::<M, N, false>(node, context),
            };
            if context.timers.next() < end {
                events += run_timers(node, end - Time::from_ps(1), context);
            }
            let Some(PendingSignal { key, signal }) = self.signals.pop() else { break };
            context.now = key.time;
            node.on_signal(signal, context);
        }
        (events as u64, self.keep_later(inbox))
    }

    #[inline(never)]
    fn take_signals(&mut self, signals: &mut Vec<PendingSignal<M::Signal>>, end: Time) {
        self.signals.extend(signals.extract_if(.., |pending| pending.key.time < end));
        self.signals.sort_unstable_by_key(|pending| Reverse(pending.key));
    }

    /// Leaves in the inbox what was not due, and says when the first of that arrives.
    #[inline(always)]
    fn keep_later(&self, inbox: &mut Vec<Arrival<M::Message>>) -> Time {
        let (later, mut earliest) = (self.order.later(inbox.len()), Time::MAX);
        let kept = later.len();
        for (place, index) in later.enumerate() {
            let Arrival { time, message } = &mut inbox[index];
            let arrival = Arrival { time: *time, message: message.take() };
            earliest = earliest.min(arrival.time);
            mem::forget(mem::replace(&mut inbox[place], arrival));
        }
        // What was taken owns nothing, so it need not be looked at again.
        inbox.drain(kept..).for_each(mem::forget);
        earliest
    }
}

/// Some arrivals of an inbox, in order.
struct Arrivals<'a, T> {
    keys: &'a [Key],
    hints: &'a [u16],
    inbox: &'a mut [Arrival<T>],
    /// From which keys count.
    start: Time,
}

impl<T: Message> Arrivals<'_, T> {
    /// The loop in which a run spends its time. It merges the arrivals with the node's timers,
    /// which may change as it runs. Says how many of those fired.
    #[inline(always)]
    fn run<M: Model<Message = T>, N: Node<M> + ?Sized, const HAS_HINTS: bool>(
        self,
        node: &mut N,
        context: &mut Context<M>,
    ) -> usize {
        let (mut fired, hints) = (0, &self.hints[..self.inbox.len()]);
        for key in self.keys {
            let time = self.start + key.offset();
            if context.timers.next() <= time {
                fired += run_timers(node, time, context);
            }
            context.now = time;
            let message = &mut self.inbox[key.index()].message;
            if HAS_HINTS {
                node.on_previewed(message, hints[key.index()], context);
            } else {
                node.on_arrival(message, context);
                drop(message.take());
            }
        }
        fired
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
