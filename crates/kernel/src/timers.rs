//! One node's timers.

use packetloom_units::Time;

/// A sorted list. A node has about one timer per busy port, and a new one nearly always falls due
/// last, so this beats a heap.
#[derive(Default)]
pub(crate) struct Timers {
    sorted: Vec<(Time, u32)>,
    fired: usize,
}

impl Timers {
    /// Adds a timer after all others that are due no later.
    #[inline(always)]
    pub(crate) fn set(&mut self, time: Time, token: u32) {
        let is_last = self.sorted.last().is_none_or(|last| last.0 <= time);
        self.sorted.push((time, token));
        if !is_last {
            self.move_into_place(time, token);
        }
    }

    fn move_into_place(&mut self, time: Time, token: u32) {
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
        crate::prefetch(&self.sorted[..]);
    }

    /// When the first is due, or `Time::MAX`.
    #[inline]
    pub(crate) fn next(&self) -> Time {
        self.sorted.get(self.fired).map_or(Time::MAX, |timer| timer.0)
    }

    #[inline]
    pub(crate) fn pop_before(&mut self, end: Time) -> Option<(Time, u32)> {
        let timer = *self.sorted.get(self.fired).filter(|timer| timer.0 < end)?;
        self.fired += 1;
        Some(timer)
    }

    /// Forgets the timers that have fired, and says how many those were.
    #[inline]
    pub(crate) fn sweep(&mut self) -> usize {
        let fired = std::mem::take(&mut self.fired);
        self.sorted.drain(..fired);
        fired
    }
}
