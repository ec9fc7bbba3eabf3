//! Which packet a member sends next. Results clock the window, and stand for acknowledgements.

use std::collections::VecDeque;

use packetloom_units::Time;

use super::congestion::CongestionWindow;
use crate::wire::{Charter, Leg};

/// A member that gets no result cannot tell a loss from a straggler, and so never gives up in
/// error. But after this many timeouts in a row, each twice as long, it only listens: a run ends.
const MOST_TIMEOUTS: u32 = 24;

pub(super) struct Window {
    /// The first packet that has no result.
    base: u64,
    size: usize,
    /// For each packet from `base` on that has been sent, whether it has its result.
    answered: VecDeque<bool>,
    /// How many of those have no result.
    unanswered: usize,
    congestion: Option<CongestionWindow>,
    /// `None` where nothing can be lost.
    recovery: Option<Recovery>,
}

struct Recovery {
    timeout: Time,
    /// A packet is lost once one sent so much later has its result.
    reordering: Time,
    timeouts: u32,
    last_result: Time,
    /// When each packet from the window's base on was sent, or zero if it was sent twice: its
    /// result may answer either.
    sent_at: VecDeque<Time>,
    /// Packets that may be under way, in the order sent.
    sent: VecDeque<(u64, Time)>,
    lost: VecDeque<u64>,
}

impl Window {
    pub fn new(charter: &Charter, from: u64, is_atp: bool, timeout: Option<Time>) -> Self {
        let recovery = timeout.map(|timeout| Recovery {
            timeout: timeout.max(charter.round_trip * 2),
            // Only under `atp` do results take different paths.
            reordering: if is_atp { charter.round_trip } else { Time::ZERO },
            timeouts: 0,
            last_result: Time::ZERO,
            sent_at: VecDeque::new(),
            sent: VecDeque::new(),
            lost: VecDeque::new(),
        });
        Self {
            base: from,
            size: charter.window as usize,
            answered: VecDeque::new(),
            unanswered: 0,
            congestion: is_atp.then(|| CongestionWindow::new(charter.window)),
            recovery,
        }
    }

    pub fn base(&self) -> u64 {
        self.base
    }

    /// The first packet that has not been sent.
    pub fn next(&self) -> u64 {
        self.base + self.answered.len() as u64
    }

    pub fn is_open(&self) -> bool {
        let allowed = self.congestion.as_ref().map_or(usize::MAX, CongestionWindow::packets);
        self.answered.len() < self.size && self.unanswered < allowed
    }

    pub fn has_lost(&self) -> bool {
        self.recovery.as_ref().is_some_and(|recovery| !recovery.lost.is_empty())
    }

    /// Takes a packet that was lost, or else a new one that is before `end` and fits the window.
    #[inline]
    pub fn send(&mut self, end: u64, now: Time) -> Option<(u64, Leg)> {
        let (number, leg) = if let Some(number) = self.pop_lost() {
            (number, Leg::Again)
        } else if self.next() < end && self.is_open() {
            self.answered.push_back(false);
            self.unanswered += 1;
            (self.next() - 1, Leg::Up)
        } else {
            return None;
        };
        if let Some(recovery) = &mut self.recovery {
            recovery.sent.push_back((number, now));
            match recovery.sent_at.get_mut((number - self.base) as usize) {
                Some(earlier) => *earlier = Time::ZERO,
                None => recovery.sent_at.push_back(now),
            }
        }
        Some((number, leg))
    }

    fn pop_lost(&mut self) -> Option<u64> {
        loop {
            let number = self.recovery.as_mut()?.lost.pop_front()?;
            if self.awaits(number) {
                return Some(number);
            }
        }
    }

    fn awaits(&self, number: u64) -> bool {
        number.checked_sub(self.base).and_then(|at| self.answered.get(at as usize)) == Some(&false)
    }

    /// Returns whether this result is news.
    #[inline]
    pub fn on_result(&mut self, number: u64, is_marked: bool, now: Time) -> bool {
        if !self.awaits(number) {
            return false;
        }
        let (position, next) = ((number - self.base) as usize, self.next());
        self.answered[position] = true;
        self.unanswered -= 1;
        while self.answered.pop_front_if(|first| *first).is_some() {
            self.base += 1;
        }
        match &mut self.congestion {
            Some(window) if is_marked => window.on_congestion(number, next),
            Some(window) => window.on_result(),
            None => {}
        }
        if let Some(recovery) = &mut self.recovery {
            (recovery.timeouts, recovery.last_result) = (0, now);
            let overtaken = recovery.sent_at[position].saturating_sub(recovery.reordering);
            recovery.sent_at.drain(..recovery.sent_at.len() - self.answered.len());
            self.lose_sent_before(overtaken);
        }
        true
    }

    /// When the oldest packet under way counts as lost.
    pub fn deadline(&self) -> Option<Time> {
        let recovery = self.recovery.as_ref().filter(|it| it.timeouts < MOST_TIMEOUTS)?;
        let since = recovery.sent.front()?.1.max(recovery.last_result);
        Some(since.saturating_add(recovery.timeout.saturating_mul(1 << recovery.timeouts)))
    }

    pub fn on_timeout(&mut self) {
        self.recovery.iter_mut().for_each(|recovery| recovery.timeouts += 1);
        self.lose_sent_before(Time::MAX);
    }

    /// Also forgets the packets at the front that have their results.
    fn lose_sent_before(&mut self, time: Time) {
        let Some(mut recovery) = self.recovery.take() else { return };
        let is_settled =
            |window: &Self, (number, sent_at)| sent_at < time || !window.awaits(number);
        while let Some((number, _)) = recovery.sent.pop_front_if(|first| is_settled(self, *first)) {
            if self.awaits(number) {
                recovery.lost.push_back(number);
                let next = self.next();
                self.congestion.iter_mut().for_each(|window| window.on_congestion(number, next));
            }
        }
        self.recovery = Some(recovery);
    }
}
