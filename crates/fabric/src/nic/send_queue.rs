//! A queue pair's messages, cut into numbered packets.

use std::ops::Range;

use crate::collections::ShortQueue;
use crate::envelope::SendHandle;

/// The messages that are not yet acknowledged in full. Packets are made only as they are sent.
#[derive(Default)]
pub(super) struct SendQueue {
    /// The number that the next message's first packet will have.
    pub(super) end: u64,
    mtu: u32,
    /// Where among the messages the last packet was found. The next is usually there too.
    sending: u32,
    /// The payload of all messages ever posted.
    posted: u64,
    messages: ShortQueue<Outgoing>,
}

struct Outgoing {
    packets: Range<u64>,
    bytes: Range<u64>,
    handle: SendHandle,
}

impl SendQueue {
    pub(super) fn set_mtu(&mut self, mtu: u16) {
        self.mtu = mtu.into();
    }

    /// Adds a message, which is at least one packet, and returns the numbers of its packets.
    pub(super) fn push(&mut self, bytes: u64, handle: SendHandle) -> Range<u64> {
        let packets = self.end..self.end + bytes.div_ceil(self.mtu.into()).max(1);
        let bytes = self.posted..self.posted.saturating_add(bytes);
        (self.end, self.posted) = (packets.end, bytes.end);
        self.messages.push_back(Outgoing { packets: packets.clone(), bytes, handle });
        packets
    }

    /// The payload of a packet, and whether that is the last of its message.
    #[inline(always)]
    pub(super) fn packet(&mut self, number: u64) -> (u16, bool) {
        let message = match self.messages.get(self.sending as usize) {
            Some(message) if message.packets.contains(&number) => message,
            _ => {
                std::hint::cold_path();
                self.sending = self.place_of(number) as u32;
                let message = self.messages.get(self.sending as usize);
                message.expect("a packet that is sent to have been posted")
            }
        };
        let left = message.bytes.end - self.offset_in(message, number);
        (left.min(self.mtu.into()) as u16, number + 1 == message.packets.end)
    }

    /// The payload of all packets before `acked`, once [`Self::pop_acked`] has no more to give.
    #[inline(always)]
    pub(super) fn payload_before(&self, acked: u64) -> u64 {
        self.messages.front().map_or(self.posted, |message| self.offset_in(message, acked))
    }

    #[inline]
    fn offset_in(&self, message: &Outgoing, number: u64) -> u64 {
        message.bytes.start + (number - message.packets.start) * u64::from(self.mtu)
    }

    #[inline(never)]
    fn place_of(&self, number: u64) -> usize {
        self.messages.partition_point(|message| message.packets.end <= number)
    }

    /// Removes the first message, if all its packets are numbered below `acked`.
    #[inline]
    pub(super) fn pop_acked(&mut self, acked: u64) -> Option<SendHandle> {
        self.messages.front().filter(|first| first.packets.end <= acked)?;
        self.sending = self.sending.saturating_sub(1);
        self.messages.pop_front().map(|first| first.handle)
    }

    pub(super) fn first_handle(&self) -> Option<SendHandle> {
        self.messages.front().map(|message| message.handle)
    }
}
