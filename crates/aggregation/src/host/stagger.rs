//! Taking turns with the other members, where their unsummed parts have overflowed a queue.
//!
//! Results reach all members at once, and so they all send at once. If one packet from each is
//! more than a queue holds, no window is small enough. Each then holds its packets back by a time
//! of its own, so that they reach that queue one after another.

use std::collections::VecDeque;

use packetloom_units::Time;

use crate::wire::{RecoveryParams, SegmentKind};

pub(super) struct Stagger {
    losses: RecoveryParams,
    lag: Time,
    /// It ends after so many more results whose parts did not meet at a link.
    results_left: u32,
    /// Between its packets, if they fare as the last one did.
    interval: Time,
    /// When the last packet was due.
    last: Time,
    held: VecDeque<(Time, u64, SegmentKind)>,
}

impl Stagger {
    pub fn new(losses: RecoveryParams, place: u32) -> Self {
        let lag = losses.packet_time * u64::from(place % losses.incast);
        let (interval, held) = (losses.interval, VecDeque::new());
        Self { losses, lag, results_left: 0, interval, last: Time::ZERO, held }
    }

    pub fn is_on(&self) -> bool {
        self.results_left > 0
    }

    pub fn on_result(&mut self, needed_host: bool, had_loss: bool, window: u32) {
        let RecoveryParams { interval, unsummed_interval, packet_time, .. } = self.losses;
        self.interval = if needed_host { unsummed_interval } else { interval };
        let was_incast = needed_host || interval > packet_time;
        self.results_left = match was_incast && (had_loss || self.is_on()) {
            true => window,
            false => self.results_left.saturating_sub(1),
        };
    }

    /// From the first member's sending a packet to the last one's.
    pub fn spread(&self) -> Time {
        self.losses.packet_time * u64::from(if self.is_on() { self.losses.incast } else { 0 })
    }

    /// Returns when the packet is due.
    pub fn hold(&mut self, number: u64, kind: SegmentKind, now: Time) -> Time {
        self.last = (now + self.lag).max(self.last + self.interval);
        self.held.push_back((self.last, number, kind));
        self.last
    }

    pub fn next_due(&self) -> Option<Time> {
        self.held.front().map(|held| held.0)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<(u64, SegmentKind)> {
        self.held.pop_front_if(|held| held.0 <= now).map(|(_, number, kind)| (number, kind))
    }
}
