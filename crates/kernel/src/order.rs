//! The order in which the arrivals of one inbox run.

use std::ops::Range;

use packetloom_units::Time;

use crate::sort::{Key, LARGEST_INBOX, Sorter};
use crate::{Message, event::Arrival};

#[derive(Default)]
pub(crate) struct Order {
    /// First a key for each arrival that is due, in order. Then the others, last first.
    keys: Vec<Key>,
    due: usize,
    /// By place in the inbox.
    hints: Vec<u16>,
    sorter: Sorter,
}

impl Order {
    /// Sorts the arrivals that fall in `span`, and notes their hints. It is a function of its
    /// own so that the compiler can see that `adviser` does not change.
    #[inline(never)]
    pub(crate) fn sort<T: Message, A: ?Sized>(
        &mut self,
        inbox: &[Arrival<T>],
        span: Range<Time>,
        adviser: &A,
        hint_for: impl Fn(&A, &T) -> u16,
    ) {
        self.make_room(inbox.len());
        let (keys, hints) = (&mut self.keys[..inbox.len()], &mut self.hints[..inbox.len()]);
        let (mut due, mut later) = (0, inbox.len());
        for index in 0..inbox.len() {
            let Arrival { time, message } = &inbox[index];
            if *time < span.end {
                hints[index] = hint_for(adviser, message);
                keys[due] = Key::new(*time - span.start, message.precedence(*time), index);
                due += 1;
            } else {
                later -= 1;
                keys[later] = Key::new(Time::ZERO, 0, index);
            }
        }
        self.due = due;
        self.sorter.sort(&mut keys[..self.due], span.end - span.start);
    }

    /// Lists the arrivals if they need no sorting, as those by one link seldom do.
    #[inline(always)]
    pub(crate) fn list_if_sorted<T>(&mut self, inbox: &[Arrival<T>], span: &Range<Time>) -> bool {
        self.make_room(inbox.len());
        let keys = &mut self.keys[..inbox.len()];
        let (mut due, mut earliest) = (0, Time::ZERO);
        for (index, (key, &Arrival { time, .. })) in keys.iter_mut().zip(inbox).enumerate() {
            if time < earliest {
                return false;
            }
            *key = Key::new(time - span.start, 0, index);
            (due, earliest) = (due + usize::from(time < span.end), time + Time::from_ps(1));
        }
        if due + 1 < keys.len() {
            keys[due..].reverse();
        }
        self.due = due;
        true
    }

    #[inline(always)]
    fn make_room(&mut self, arrivals: usize) {
        if self.keys.len() < arrivals {
            self.grow(arrivals);
        }
    }

    #[cold]
    fn grow(&mut self, arrivals: usize) {
        assert!(arrivals <= LARGEST_INBOX, "too many messages wait for one node");
        self.keys.resize(arrivals, Key::default());
        self.hints.resize(arrivals, 0);
    }

    #[inline(always)]
    pub(crate) fn due(&self) -> &[Key] {
        &self.keys[..self.due]
    }

    #[inline(always)]
    pub(crate) fn hints(&self, arrivals: usize) -> &[u16] {
        &self.hints[..arrivals]
    }

    /// The places of those that are not due, in ascending order.
    #[inline(always)]
    pub(crate) fn later(&self, arrivals: usize) -> impl ExactSizeIterator<Item = usize> {
        self.keys[self.due..arrivals].iter().rev().map(|key| key.index())
    }
}
