//! One node's timers.

use std::hint::select_unpredictable;

use packetloom_units::Time;

use crate::prefetch::prefetch_lines;

const FEW: usize = 4;

/// A sorted list. A node has about one timer per busy port, and a new one nearly always falls due
/// first or last, so this beats a heap.
pub(crate) struct Timers {
    /// When the first that has not fired is due. Every arrival is compared with this.
    next: Time,
    sorted: Vec<(Time, u32)>,
    fired: usize,
}

impl Default for Timers {
    fn default() -> Self {
        Self { next: Time::MAX, sorted: Vec::new(), fired: 0 }
    }
}

impl Timers {
    /// Adds a timer after all others that are due no later.
    #[inline(always)]
    pub(crate) fn set(&mut self, time: Time, token: u32) {
        if self.sorted.last().is_none_or(|last| last.0 <= time) {
            self.sorted.push((time, token));
        } else if time < self.next && self.fired > 0 {
            self.fired -= 1;
            self.sorted[self.fired] = (time, token);
        } else {
            self.insert(time, token);
        }
        self.next = self.next.min(time);
    }

    #[inline(never)]
    fn insert(&mut self, time: Time, token: u32) {
        self.sorted.push((time, token));
        let waiting = &mut self.sorted[self.fired..];
        let mut place = waiting.len() - 1;
        while place > 0 && waiting[place - 1].0 > time {
            waiting[place] = waiting[place - 1];
            place -= 1;
        }
        waiting[place] = (time, token);
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch_lines::<2, _>(self.sorted.as_ptr().wrapping_add(self.fired));
    }

    /// When the first is due, or `Time::MAX`.
    #[inline(always)]
    pub(crate) fn next(&self) -> Time {
        self.next
    }

    /// Takes the first, which must exist.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> (Time, u32) {
        let timer = self.sorted[self.fired];
        self.fired += 1;
        let (last, is_left) = (self.sorted.len() - 1, self.fired < self.sorted.len());
        self.next = select_unpredictable(is_left, self.sorted[self.fired.min(last)].0, Time::MAX);
        timer
    }

    /// Forgets the timers that have fired, once they are many. The place of one is kept, for a
    /// new timer that falls due first.
    #[inline]
    pub(crate) fn sweep(&mut self) {
        if self.fired > FEW {
            self.sorted.drain(1..self.fired);
            self.fired = 1;
        }
    }
}
