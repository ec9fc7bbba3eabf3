//! One node's timers.

use std::mem;

use packetloom_units::Time;

use crate::prefetch_lines;

type Timer = (Time, u32);

const VACANT: Timer = (Time::MAX, 0);

/// A sorted ring. A node has about one timer per busy port, and a new one nearly always falls due
/// first or last, so this beats a heap.
pub(crate) struct Timers {
    /// When the first is due. Every arrival is compared with this.
    next: Time,
    /// No timer is later.
    last: Time,
    /// Empty, or a power of two long with at least one place vacant.
    ring: Box<[Timer]>,
    /// These count on round the ring, and wrap.
    head: u32,
    tail: u32,
}

impl Default for Timers {
    fn default() -> Self {
        Self { next: Time::MAX, last: Time::ZERO, ring: Box::default(), head: 0, tail: 0 }
    }
}

impl Timers {
    /// Adds a timer after all others that are due no later.
    #[inline(always)]
    pub(crate) fn set(&mut self, time: Time, token: u32) {
        if self.tail.wrapping_sub(self.head) as usize + 1 >= self.ring.len() {
            self.grow();
        }
        if time >= self.last {
            *self.at(self.tail) = (time, token);
            (self.tail, self.last) = (self.tail.wrapping_add(1), time);
            self.next = self.next.min(time);
        } else if time < self.next {
            (self.head, self.next) = (self.head.wrapping_sub(1), time);
            *self.at(self.head) = (time, token);
        } else {
            self.insert(time, token);
        }
    }

    /// For a timer that is neither first nor last. The shorter side of the ring makes room.
    #[inline(never)]
    fn insert(&mut self, time: Time, token: u32) {
        let (head, count) = (self.head as usize, self.tail.wrapping_sub(self.head) as usize);
        let ring = &mut *self.ring;
        let Some(mask) = ring.len().checked_sub(1) else { return };
        let mut place;
        if time < ring[(head + count / 2) & mask].0 {
            (place, self.head) = (head + mask, self.head.wrapping_sub(1));
            while ring[(place + 1) & mask].0 <= time {
                (ring[place & mask], place) = (ring[(place + 1) & mask], place + 1);
            }
        } else {
            (place, self.tail) = (head + count, self.tail.wrapping_add(1));
            while ring[(place - 1) & mask].0 > time {
                (ring[place & mask], place) = (ring[(place - 1) & mask], place - 1);
            }
        }
        ring[place & mask] = (time, token);
    }

    #[cold]
    fn grow(&mut self) {
        let count = self.tail.wrapping_sub(self.head);
        let mut ring = vec![VACANT; (self.ring.len() * 2).max(4)];
        for (ahead, place) in (0..count).zip(&mut ring) {
            *place = *self.at(self.head.wrapping_add(ahead));
        }
        (self.ring, self.head, self.tail) = (ring.into(), 0, count);
    }

    #[inline(always)]
    fn at(&mut self, place: u32) -> &mut Timer {
        &mut self.ring[place as usize & (self.ring.len() - 1)]
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        let first = self.head as usize & self.ring.len().wrapping_sub(1);
        prefetch_lines::<3, _>(self.ring.as_ptr().wrapping_add(first));
    }

    /// When the first is due, or `Time::MAX`.
    #[inline(always)]
    pub(crate) fn next(&self) -> Time {
        self.next
    }

    /// Takes the first, which must exist.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Timer {
        let (ring, head) = (&mut *self.ring, self.head as usize);
        let mask = ring.len() - 1;
        let timer = mem::replace(&mut ring[head & mask], VACANT);
        (self.next, self.head) = (ring[(head + 1) & mask].0, self.head.wrapping_add(1));
        timer
    }
}

#[cfg(test)]
mod tests {
    use packetloom_units::mix;

    use super::*;

    #[test]
    fn fires_as_a_stable_sort_would_across_the_wrap() {
        let mut timers = Timers { head: u32::MAX - 1, tail: u32::MAX - 1, ..Timers::default() };
        let (mut expected, mut now): (Vec<Timer>, _) = (Vec::new(), Time::ZERO);
        for (token, draw) in (0..20_000).map(|token| (token, mix(token.into()))) {
            if draw % 2 == 0 || expected.is_empty() {
                let time = now + Time::from_ps((draw >> 8) % 6);
                timers.set(time, token);
                expected.insert(expected.partition_point(|timer| timer.0 <= time), (time, token));
            } else {
                now = expected[0].0;
                assert_eq!(timers.pop(), expected.remove(0));
            }
            assert_eq!(timers.next(), expected.first().map_or(Time::MAX, |timer| timer.0));
        }
    }
}
