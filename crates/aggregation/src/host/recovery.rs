//! Finding the packets that were lost, and sending so that they are not all lost again.
//!
//! A missing result may be a loss, or a member that is late. So a timeout sends only the first
//! packet again, and others count as lost once one that was sent after them has its result.

use std::collections::{BTreeSet, VecDeque};

use packetloom_units::{Time, mix};

use crate::wire::{RecoveryParams, TreeParams};

/// A member never gives up in error. But after this many timeouts in a row, each twice as long,
/// it only listens: a run ends.
const MOST_TIMEOUTS: u32 = 24;

pub(super) struct Recovery {
    losses: RecoveryParams,
    round_trip: Time,
    /// The member's own, so that its timeouts are not those of all the others.
    salt: u64,
    timeouts: u32,
    /// The last result or timeout.
    quiet_since: Time,
    /// The number of the first of `flights`.
    base: u64,
    /// The last transmission of each packet from the window's base on, unless it has its result.
    flights: VecDeque<Option<Transmission>>,
    /// Transmissions in order, some of them outdated. The first is not.
    sent: VecDeque<(u64, Time)>,
    /// When the latest packet was sent that has its result.
    answered: Time,
    /// What was sent before the first time has been overtaken since the second.
    overtaken: Option<(Time, Time)>,
    lost: BTreeSet<u64>,
}

#[derive(Clone, Copy)]
struct Transmission {
    at: Time,
    /// Then its result may answer either transmission.
    is_resent: bool,
}

impl Recovery {
    pub fn new(params: &TreeParams, losses: RecoveryParams, place: u32, from: u64) -> Self {
        Self {
            losses,
            round_trip: params.round_trip,
            salt: mix(u64::from(params.group) << 32 | u64::from(place)),
            timeouts: 0,
            quiet_since: Time::ZERO,
            base: from,
            flights: VecDeque::new(),
            sent: VecDeque::new(),
            answered: Time::ZERO,
            overtaken: None,
            lost: BTreeSet::new(),
        }
    }

    /// How many packets wait to be sent again.
    pub fn lost(&self) -> usize {
        self.lost.len()
    }

    pub fn first_lost(&self) -> Option<u64> {
        self.lost.first().copied()
    }

    pub fn on_sent(&mut self, number: u64, at: Time) {
        let is_resent = self.lost.remove(&number);
        match self.flights.get_mut((number - self.base) as usize) {
            Some(flight) => *flight = Some(Transmission { at, is_resent }),
            None => self.flights.push_back(Some(Transmission { at, is_resent })),
        }
        self.sent.push_back((number, at));
        self.lose_sent_before(Time::ZERO);
    }

    /// Takes a new result. Returns whether that packet was in trouble, and the last of
    /// any others that it shows to be lost.
    pub fn on_result(&mut self, number: u64, now: Time) -> (bool, Option<u64>) {
        let Some(flight) = self.flights[(number - self.base) as usize].take() else {
            return (false, None);
        };
        while self.flights.pop_front_if(|first| first.is_none()).is_some() {
            self.base += 1;
        }
        let was_lost = self.lost.remove(&number);
        (self.timeouts, self.quiet_since) = (0, now);
        self.answered = self.answered.max(flight.at);
        if !flight.is_resent && now >= self.losses.from {
            self.overtaken.get_or_insert((flight.at, now));
        }
        let overdue = self.overtaken.take_if(|(_, since)| now >= *since + self.losses.reordering);
        let others = self.lose_sent_before(overdue.map_or(Time::ZERO, |(sent, _)| sent));
        (was_lost || flight.is_resent, others)
    }

    /// When to call [`Self::on_timeout`], if the parts of one packet are sent over `spread`.
    pub fn deadline(&self, spread: Time) -> Option<Time> {
        let &(number, oldest) = self.sent.front().filter(|_| self.timeouts < MOST_TIMEOUTS)?;
        let since = oldest.max(self.quiet_since).max(self.losses.from).saturating_add(spread);
        if oldest < self.answered {
            return Some(since.saturating_add(self.round_trip));
        }
        let wait = self.losses.timeout.saturating_mul(1 << self.timeouts);
        let jitter = mix(self.salt ^ number << 8 ^ u64::from(self.timeouts)) % 256;
        Some(since.saturating_add(wait).saturating_add(wait / 512 * jitter))
    }

    /// Returns the last packet that is now known to be lost.
    pub fn on_timeout(&mut self, now: Time) -> Option<u64> {
        self.quiet_since = now;
        let lost = self.lose_sent_before(self.answered);
        if lost.is_none() {
            self.timeouts += 1;
            self.lost.insert(self.base);
        }
        lost
    }

    /// Also forgets the outdated transmissions at the front.
    fn lose_sent_before(&mut self, time: Time) -> Option<u64> {
        let mut last = None;
        while let Some(&(number, at)) = self.sent.front() {
            let place = number.checked_sub(self.base);
            let flight = place.and_then(|place| self.flights[place as usize]);
            if flight.is_some_and(|flight| flight.at == at) {
                if at >= time {
                    break;
                }
                self.lost.insert(number);
                last = last.max(Some(number));
            }
            self.sent.pop_front();
        }
        last
    }
}
