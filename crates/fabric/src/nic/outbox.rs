//! A queue pair's messages, cut into numbered packets.

use std::ops::Range;

use crate::{server::Ticket, short_queue::ShortQueue};

/// The messages that are not yet acknowledged in full. Packets are made only as they are sent.
#[derive(Default)]
pub(super) struct Outbox {
    /// The number that the next message's first packet will have.
    pub(super) end: u64,
    mtu: u64,
    /// The payload of all messages ever posted.
    posted: u64,
    messages: ShortQueue<Outgoing>,
}

struct Outgoing {
    packets: Range<u64>,
    bytes: Range<u64>,
    ticket: Ticket,
}

impl Outbox {
    pub(super) fn set_mtu(&mut self, mtu: u16) {
        self.mtu = mtu.into();
    }

    /// Adds a message, which is at least one packet, and returns the numbers of its packets.
    pub(super) fn push(&mut self, bytes: u64, ticket: Ticket) -> Range<u64> {
        let packets = self.end..self.end + bytes.div_ceil(self.mtu).max(1);
        let bytes = self.posted..self.posted.saturating_add(bytes);
        (self.end, self.posted) = (packets.end, bytes.end);
        self.messages.push_back(Outgoing { packets: packets.clone(), bytes, ticket });
        packets
    }

    /// The payload of a packet, and whether that is the last of its message.
    #[inline]
    pub(super) fn packet(&self, number: u64) -> (u16, bool) {
        let message = self.holding(number).expect("a packet that is sent to have been posted");
        let left = message.bytes.end - self.offset_in(message, number);
        (left.min(self.mtu) as u16, number + 1 == message.packets.end)
    }

    /// The payload of all packets before this one.
    #[inline]
    pub(super) fn offset_of(&self, number: u64) -> u64 {
        self.holding(number).map_or(self.posted, |message| self.offset_in(message, number))
    }

    #[inline]
    fn offset_in(&self, message: &Outgoing, number: u64) -> u64 {
        message.bytes.start + (number - message.packets.start) * self.mtu
    }

    #[inline]
    fn holding(&self, number: u64) -> Option<&Outgoing> {
        self.messages.first_not(|message| message.packets.end <= number)
    }

    /// Removes the first message, if all its packets are numbered below `acked`.
    #[inline]
    pub(super) fn pop_acked(&mut self, acked: u64) -> Option<Ticket> {
        self.messages.front().filter(|first| first.packets.end <= acked)?;
        self.messages.pop_front().map(|first| first.ticket)
    }

    pub(super) fn first_ticket(&self) -> Option<Ticket> {
        self.messages.front().map(|message| message.ticket)
    }
}
