//! Selective recovery at the sender: the fate of each packet since the last cumulative ACK.

use std::collections::VecDeque;

use packetloom_units::Time;

use crate::packet::Packet;

/// Data that has been sent, and is not known to have arrived or to be lost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flight {
    pub(super) bytes: u64,
    pub(super) packets: u64,
}

pub(super) struct Scoreboard {
    /// The number of the first record.
    first: u64,
    records: VecDeque<Record>,
    /// Packets to send again. The first is always still lost.
    lost: VecDeque<u64>,
    /// When the newest packet that is known to have arrived was sent, of those sent only once.
    newest_arrival: Time,
    /// A packet is lost once one sent so much later has arrived.
    reordering: Time,
    /// When the last timeout was, until the packet that it resent is answered.
    probed_at: Time,
    /// Packets in flight that ask for an ACK.
    asking: u32,
}

/// How a packet was last sent.
#[derive(Clone, Copy)]
pub(super) struct Transmission {
    pub(super) payload: u16,
    pub(super) entropy: u16,
    /// Among those of its NIC.
    pub(super) port: u16,
    /// Whether it asks for an ACK.
    pub(super) asks: bool,
}

#[derive(Clone, Copy)]
struct Record {
    sent_at: Time,
    sent: Transmission,
    fate: Fate,
    was_resent: bool,
}

/// Hears of each packet that leaves the flight.
type Listener<'a> = &'a mut dyn FnMut(Transmission);

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    InFlight,
    Lost,
    Arrived,
}

impl Scoreboard {
    pub(super) fn new(first: u64, reordering: Time) -> Self {
        Self {
            first,
            reordering,
            records: VecDeque::new(),
            lost: VecDeque::new(),
            newest_arrival: Time::ZERO,
            probed_at: Time::ZERO,
            asking: 0,
        }
    }

    pub(super) fn next_to_resend(&self) -> Option<u64> {
        self.lost.front().copied()
    }

    /// Whether a packet waits to be sent again while no ACK is on its way to open the window,
    /// because the packet that asked for one was itself lost.
    pub(super) fn is_stranded(&self) -> bool {
        self.asking == 0 && !self.lost.is_empty()
    }

    pub(super) fn on_sent(&mut self, number: u64, sent: Transmission, now: Time) {
        self.asking += u32::from(sent.asks);
        let record = |was_resent| Record { sent_at: now, sent, fate: Fate::InFlight, was_resent };
        match self.record(number) {
            Some(old) => *old = record(true),
            None => self.records.push_back(record(false)),
        }
        self.forget_found();
    }

    pub(super) fn reordering(&self) -> Time {
        self.reordering
    }

    /// Allows packets to be at least `time` out of order.
    pub(super) fn allow_reordering(&mut self, time: Time) {
        self.reordering = self.reordering.max(time);
    }

    /// Notes that all packets below `acked` have arrived, and `others` too. Returns the payload
    /// that had not been acknowledged before.
    pub(super) fn on_ack(
        &mut self,
        acked: u64,
        others: impl Iterator<Item = u64>,
        flight: &mut Flight,
        arrived: Listener<'_>,
    ) -> u64 {
        let numbers = (self.first..acked).chain(others);
        let settle = |number| self.settle(number, Fate::Arrived, flight, arrived);
        let newly_acked = numbers.map(settle).sum();
        self.records.drain(..(acked - self.first) as usize);
        self.first = acked;
        self.forget_found();
        newly_acked
    }

    /// Gives up the packet that `nak` names, and returns its payload. A NAK for a copy from before
    /// a timeout says nothing of the copy in flight, and to heed it would leave two going round.
    pub(super) fn on_nak(&mut self, number: u64, nak: &Packet, flight: &mut Flight) -> u64 {
        match self.record(number) {
            Some(last) if Packet::stamp_of(last.sent_at) == nak.stamp() => {
                self.lose(number, flight, &mut |_| {})
            }
            _ => 0,
        }
    }

    /// After a timeout, gives up the packets that others have overtaken, and the last one. The ACK
    /// for that will say what else is lost.
    pub(super) fn probe(&mut self, now: Time, flight: &mut Flight, lost: Listener<'_>) -> u64 {
        self.probed_at = now;
        let last = self.records.iter().rposition(|record| record.fate == Fate::InFlight);
        self.lose_before(self.newest_arrival, flight, lost)
            + last.map_or(0, |index| self.lose(self.first + index as u64, flight, lost))
    }

    /// After an ACK, gives up the packets from before a timeout, and those that much later ones
    /// have overtaken, as RACK does.
    pub(super) fn lose_overtaken(&mut self, flight: &mut Flight, lost: Listener<'_>) -> u64 {
        let overtaken = self.newest_arrival.saturating_sub(self.reordering);
        let time = overtaken.max(std::mem::take(&mut self.probed_at));
        self.lose_before(time, flight, lost)
    }

    fn lose_before(&mut self, time: Time, flight: &mut Flight, lost: Listener<'_>) -> u64 {
        let mut payload = 0;
        for index in 0..self.records.len() {
            match &self.records[index] {
                old if old.sent_at < time => {
                    payload += self.lose(self.first + index as u64, flight, lost)
                }
                Record { was_resent: false, .. } => break,
                _ => {}
            }
        }
        payload
    }

    /// Gives a packet up for lost, and returns its payload if it was in flight.
    fn lose(&mut self, number: u64, flight: &mut Flight, lost: Listener<'_>) -> u64 {
        if self.record(number).is_none_or(|record| record.fate != Fate::InFlight) {
            return 0;
        }
        self.lost.push_back(number);
        self.settle(number, Fate::Lost, flight, lost)
    }

    fn settle(&mut self, number: u64, fate: Fate, flight: &mut Flight, tell: Listener<'_>) -> u64 {
        let Some(record) = self.record(number).filter(|record| record.fate != Fate::Arrived) else {
            return 0;
        };
        let Record { sent_at, was_resent, sent, .. } = *record;
        if std::mem::replace(&mut record.fate, fate) == Fate::InFlight {
            flight.bytes -= u64::from(sent.payload);
            flight.packets -= 1;
            self.asking -= u32::from(sent.asks);
            tell(sent);
        }
        if fate == Fate::Arrived && !was_resent {
            self.newest_arrival = self.newest_arrival.max(sent_at);
        }
        sent.payload.into()
    }

    fn forget_found(&mut self) {
        while let Some(number) = self.next_to_resend()
            && self.record(number).is_none_or(|record| record.fate != Fate::Lost)
        {
            self.lost.pop_front();
        }
    }

    fn record(&mut self, number: u64) -> Option<&mut Record> {
        self.records.get_mut(number.checked_sub(self.first)? as usize)
    }
}
