//! Which packet a member sends next. Results clock the window, and stand for acknowledgements.

use std::collections::VecDeque;

use packetloom_units::Time;

use super::{congestion::CongestionWindow, recovery::Recovery, stagger::Stagger};
use crate::wire::{Segment, SegmentKind, TreeParams};

pub(super) struct Window {
    /// The first packet that has no result.
    base: u64,
    size: usize,
    /// For each packet from `base` on that has been sent, whether it has its result.
    answered: VecDeque<bool>,
    /// How many of those have no result.
    unanswered: usize,
    congestion: Option<CongestionWindow>,
    /// `None` where the tree can lose nothing.
    lossy: Option<Box<Lossy>>,
}

struct Lossy {
    recovery: Recovery,
    stagger: Stagger,
    /// How many packets may be under way. Those that are lost give up their places, and each
    /// result wins one back, so a burst that overflowed a queue is not sent again whole.
    allowed: usize,
}

impl Window {
    pub fn new(params: &TreeParams, place: u32, from: u64, is_atp: bool) -> Self {
        let lossy = params.losses.map(|losses| Lossy {
            recovery: Recovery::new(params, losses, place, from),
            stagger: Stagger::new(losses, place),
            allowed: params.window as usize,
        });
        Self {
            base: from,
            size: params.window as usize,
            answered: VecDeque::new(),
            unanswered: 0,
            congestion: is_atp.then(|| CongestionWindow::new(params.window)),
            lossy: lossy.map(Box::new),
        }
    }

    pub fn base(&self) -> u64 {
        self.base
    }

    /// The first packet that has not been sent.
    pub fn next(&self) -> u64 {
        self.base + self.answered.len() as u64
    }

    /// Whether it has room for a new packet.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.answered.len() < self.size && self.has_room()
    }

    #[inline]
    fn has_room(&self) -> bool {
        let allowed = self.congestion.as_ref().map_or(usize::MAX, CongestionWindow::packets);
        match &self.lossy {
            Some(lossy) => self.unanswered - lossy.recovery.lost() < allowed.min(lossy.allowed),
            None => self.unanswered < allowed,
        }
    }

    /// A packet that was lost, or else a new one that is before `end`, if there is room for it.
    /// Every member waits for the first, so there is always room for that.
    #[inline]
    fn choose(&self, end: u64) -> Option<(u64, SegmentKind)> {
        match self.lossy.as_ref().and_then(|lossy| lossy.recovery.first_lost()) {
            Some(number) => {
                (number == self.base || self.has_room()).then_some((number, SegmentKind::Resent))
            }
            None => (self.next() < end && self.is_open()).then(|| (self.next(), SegmentKind::Up)),
        }
    }

    #[inline]
    fn note_sent(&mut self, number: u64, kind: SegmentKind, at: Time) {
        if kind == SegmentKind::Up {
            self.answered.push_back(false);
            self.unanswered += 1;
        }
        self.lossy.iter_mut().for_each(|lossy| lossy.recovery.on_sent(number, at));
    }

    /// Whether it has a packet to [send](Self::send) now.
    #[inline]
    pub fn prepare(&mut self, end: u64, now: Time) -> bool {
        match self.lossy {
            None => self.next() < end && self.is_open(),
            Some(_) => self.prepare_lossy(end, now),
        }
    }

    #[inline(never)]
    fn prepare_lossy(&mut self, end: u64, now: Time) -> bool {
        while self.lossy.as_ref().is_some_and(|lossy| lossy.stagger.is_on())
            && let Some(((number, kind), lossy)) = self.choose(end).zip(self.lossy.as_mut())
        {
            let due = lossy.stagger.hold(number, kind, now);
            self.note_sent(number, kind, due);
        }
        self.next_held().map_or_else(|| self.choose(end).is_some(), |due| due <= now)
    }

    #[inline]
    fn next_held(&self) -> Option<Time> {
        self.lossy.as_ref()?.stagger.next_due()
    }

    #[inline]
    pub fn send(&mut self, end: u64, now: Time) -> Option<(u64, SegmentKind)> {
        if self.next_held().is_some() {
            let held = self.lossy.as_mut()?.stagger.pop_due(now);
            return held.filter(|&(number, _)| self.awaits(number));
        }
        let (number, kind) = self.choose(end)?;
        self.note_sent(number, kind, now);
        Some((number, kind))
    }

    fn awaits(&self, number: u64) -> bool {
        number.checked_sub(self.base).and_then(|at| self.answered.get(at as usize)) == Some(&false)
    }

    /// Returns whether this result is new.
    #[inline]
    pub fn on_result(&mut self, result: &Segment, now: Time) -> bool {
        let (number, next) = (result.number, self.next());
        if !self.awaits(number) {
            return false;
        }
        self.answered[(number - self.base) as usize] = true;
        self.unanswered -= 1;
        while self.answered.pop_front_if(|first| *first).is_some() {
            self.base += 1;
        }
        match &mut self.congestion {
            Some(window) if result.is_marked => window.on_congestion(number, next),
            Some(window) => window.on_result(),
            None => {}
        }
        if let Some(lossy) = &mut self.lossy {
            let (was_lost, others) = lossy.recovery.on_result(number, now);
            let had_loss = was_lost || others.is_some();
            lossy.stagger.on_result(result.needed_host, had_loss, self.size as u32);
            lossy.allowed = (lossy.allowed + 1).min(self.size);
            self.on_lost(others);
        }
        true
    }

    /// When a packet that it holds back is due, or one under way may be lost.
    #[inline]
    pub fn wake_time(&self, now: Time) -> Option<Time> {
        let Lossy { recovery, stagger, .. } = self.lossy.as_deref()?;
        let held = stagger.next_due().filter(|&due| due > now);
        held.into_iter().chain(recovery.deadline(stagger.spread())).min()
    }

    pub fn on_wake(&mut self, now: Time) {
        if let Some(Lossy { recovery, stagger, .. }) = self.lossy.as_deref_mut()
            && recovery.deadline(stagger.spread()).is_some_and(|deadline| deadline <= now)
        {
            let lost = recovery.on_timeout(now);
            self.on_lost(lost);
        }
    }

    fn on_lost(&mut self, last: Option<u64>) {
        let next = self.next();
        if let Some((number, lossy)) = last.zip(self.lossy.as_mut()) {
            lossy.allowed = lossy.allowed.min(self.unanswered - lossy.recovery.lost() + 1);
            self.congestion.iter_mut().for_each(|window| window.on_congestion(number, next));
        }
    }
}
