//! The order in which the arrivals of one inbox run.

use std::ops::Range;

use packetloom_units::Time;

use crate::key::{Key, LARGEST_INBOX};
use crate::{Message, event::Arrival, sort::Sorter, wide};

#[derive(Default)]
pub(crate) struct Order {
    /// First a key for each arrival that is due, in order. Then the others, as they came.
    keys: Vec<Key>,
    due: usize,
    /// By place in the inbox.
    hints: Vec<u16>,
    sorter: Sorter,
}

impl Order {
    /// Sorts the arrivals that fall in `span`.
    #[inline(never)]
    pub(crate) fn sort<T: Message>(&mut self, inbox: &[Arrival<T>], span: &Range<Time>) {
        self.make_room(inbox.len());
        let (start, window) = (span.start, span.end - span.start);
        wide::map(inbox, &mut self.keys[..inbox.len()], move |index, Arrival { time, message }| {
            let (offset, precedence) = (*time - start, message.precedence(*time));
            // Signed, as vectors compare.
            let is_due = (offset.as_ps() as i64) < window.as_ps() as i64;
            Key::new(offset, precedence, index as usize).reschedule_unless(is_due)
        });
        self.due = self.sorter.sort(&mut self.keys, inbox.len(), window);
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
        let arrivals = arrivals.max(wide::MOST_KEYS);
        self.keys.resize(arrivals, Key::default());
        self.hints.resize(arrivals, 0);
    }

    #[inline(always)]
    pub(crate) fn due(&self) -> &[Key] {
        &self.keys[..self.due]
    }

    #[inline(always)]
    pub(crate) fn hints_mut(&mut self, arrivals: usize) -> &mut [u16] {
        self.make_room(arrivals);
        &mut self.hints[..arrivals]
    }

    #[inline(always)]
    pub(crate) fn hints(&self, arrivals: usize) -> &[u16] {
        &self.hints[..arrivals]
    }

    /// The places of those that are not due, in ascending order.
    #[inline(always)]
    pub(crate) fn later(&self, arrivals: usize) -> impl ExactSizeIterator<Item = usize> {
        self.keys[self.due..arrivals].iter().map(|key| key.index())
    }
}
