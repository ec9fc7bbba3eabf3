//! One node's events for one window, and the loop that runs them.

use std::{mem, ops::Range};

use packetloom_units::Time;

use crate::event::{Arrival, Notice};
use crate::sort::{Key, LARGEST_INBOX, Sorter};
use crate::{Context, Message, Model, Node};

/// The order of one node's arrivals and signals.
pub struct Batch<M: Model> {
    keys: Vec<Key>,
    /// Last first.
    notices: Vec<Notice<M::Signal>>,
    /// Of the window, from which keys count.
    start: Time,
    end: Time,
    sorter: Sorter,
}

impl<M: Model> Default for Batch<M> {
    fn default() -> Self {
        let (keys, notices, sorter) = (Vec::new(), Vec::new(), Sorter::default());
        Self { keys, notices, start: Time::ZERO, end: Time::ZERO, sorter }
    }
}

impl<M: Model> Batch<M> {
    /// Sorts the arrivals, which all fall in `window`, and takes the notices, as far as `end`.
    /// Says how many those are.
    #[inline(always)]
    pub(crate) fn load(
        &mut self,
        inbox: &[Arrival<M::Message>],
        notices: &mut Vec<Notice<M::Signal>>,
        window: Range<Time>,
        end: Time,
    ) -> usize {
        assert!(inbox.len() <= LARGEST_INBOX, "too many messages wait for one node");
        (self.start, self.end) = (window.start, end);
        self.keys.clear();
        self.keys.extend(inbox.iter().enumerate().map(|(index, Arrival { time, message })| {
            Key::new(*time - window.start, message.precedence(*time), index)
        }));
        if end < window.end {
            self.keys.retain(|key| window.start + key.offset() < end);
        }
        self.sorter.sort(&mut self.keys, window.end - window.start);
        if !notices.is_empty() {
            self.notices.extend(notices.extract_if(.., |notice| notice.place.time < end));
            self.notices.sort_unstable_by_key(|notice| std::cmp::Reverse(notice.place));
        }
        self.keys.len() + self.notices.len()
    }

    /// The loop in which a run spends its time. It merges the arrivals with the node's timers,
    /// which may change as it runs, and stops for each signal.
    #[inline(always)]
    pub(crate) fn run<N: Node<M> + ?Sized>(
        &mut self,
        node: &mut N,
        inbox: &mut [Arrival<M::Message>],
        context: &mut Context<M>,
    ) {
        let (start, mut rest) = (self.start, &self.keys[..]);
        loop {
            let (end, keys) = match self.notices.last() {
                None => (self.end, mem::take(&mut rest)),
                Some(notice) => {
                    let end = notice.place.follows_all_before();
                    let before = rest.partition_point(|key| start + key.offset() < end);
                    (end, rest.split_off(..before).unwrap_or_default())
                }
            };
            for key in keys {
                let time = start + key.offset();
                while context.timers.next() <= time {
                    let (time, token) = context.timers.pop();
                    context.now = time;
                    node.on_timer(token, context);
                }
                context.now = time;
                node.on_arrival(inbox[key.index()].message.take(), context);
            }
            while context.timers.next() < end {
                let (time, token) = context.timers.pop();
                context.now = time;
                node.on_timer(token, context);
            }
            let Some(notice) = self.notices.pop() else { return };
            context.now = notice.place.time;
            node.on_signal(notice.signal, context);
        }
    }

    /// Leaves in the inbox what was not due, and says when the first of that arrives.
    #[inline(always)]
    pub(crate) fn unload(&self, inbox: &mut Vec<Arrival<M::Message>>) -> Time {
        if self.keys.len() == inbox.len() {
            // What was taken owns nothing, so it need not be looked at again.
            inbox.drain(..).for_each(mem::forget);
            return Time::MAX;
        }
        inbox.retain(|arrival| arrival.time >= self.end);
        inbox.iter().map(|arrival| arrival.time).min().unwrap_or(Time::MAX)
    }
}
