//! The receiving end of a reliable connection.

use std::collections::VecDeque;

use packetloom_units::Time;

use super::NicContext;
use crate::collections::ShortQueue;
use crate::envelope::{Announcement, Envelope};
use crate::packet::{Flag, Kind, Packet, distance};
use crate::tasks::Task;

/// For a sender that probes, an ACK repeats so many earlier arrivals, as a bitmap would. Otherwise
/// one lost ACK would make the paths of all its packets seem broken.
const REPEATED: usize = 32;

pub(super) struct Receiver {
    pub(super) queue_pair: u32,
    /// Every packet below this has arrived.
    expected: u64,
    /// The end of the first message that is still to come.
    message_end: u64,
    job: u32,
    /// Under go-back-N, one more than how far past a gap the last packet was; 0 if there is no gap.
    past_gap: u64,
    next_cnp: Time,
    reordering: Option<Box<Reordering>>,
    /// Each with the end of its packets.
    messages: ShortQueue<(u64, Box<Envelope>)>,
}

/// What selective recovery keeps once a packet has come early.
#[derive(Default)]
struct Reordering {
    /// For each packet from the expected one on, whether it has arrived.
    has_arrived: VecDeque<bool>,
    unreported: Vec<u32>,
    /// One past the last early packet that asked for an ACK. Packets that it overtook did not ask,
    /// so another ACK is owed once they are all in.
    ack_owed_at: Option<u64>,
}

impl Receiver {
    pub(super) fn new(first: &Announcement) -> Self {
        Self {
            queue_pair: first.queue_pair,
            expected: first.packets.start,
            message_end: u64::MAX,
            job: first.job,
            past_gap: 0,
            next_cnp: Time::ZERO,
            reordering: None,
            messages: ShortQueue::default(),
        }
    }

    pub(super) fn expect(&mut self, announcement: Announcement) {
        self.message_end = self.message_end.min(announcement.packets.end);
        self.messages.push_back((announcement.packets.end, announcement.envelope));
    }

    #[inline]
    pub(super) fn warm_up_envelope(&self) {
        self.messages
            .front()
            .into_iter()
            .for_each(|(_, envelope)| packetloom_kernel::prefetch(&**envelope));
    }

    /// The CNP for a marked packet, if one is due.
    pub(super) fn notify(&mut self, packet: &Packet, io: &mut NicContext<'_>) -> Option<Packet> {
        let now = io.context.now();
        let interval =
            io.network.transport.feedback.cnp_interval.filter(|_| now >= self.next_cnp)?;
        self.next_cnp = now.saturating_add(interval);
        io.context.stats().totals.cnps += 1;
        Some(answer(&mut packet.clone(), Kind::Cnp, 0, io))
    }

    /// Whether a packet is the next in order, with no other waiting for it.
    #[inline(always)]
    pub(super) fn expects(&self, packet: &Packet) -> bool {
        packet.sequence() == self.expected as u32 && packet.is_data() && self.reordering.is_none()
    }

    /// Takes in what it [expects](Self::expects), and returns the ACK if one is due.
    #[inline(always)]
    pub(super) fn on_expected_packet(
        &mut self,
        packet: &mut Packet,
        io: &mut NicContext<'_>,
    ) -> Option<Packet> {
        self.count(packet, io);
        self.advance(1, packet, io);
        if wants_ack(packet, io) { Some(self.ack(packet, io)) } else { None }
    }

    /// Takes in other data, or the header of data that was trimmed, and returns any reply.
    #[inline(never)]
    pub(super) fn on_unusual_packet(
        &mut self,
        packet: &mut Packet,
        io: &mut NicContext<'_>,
    ) -> Option<Packet> {
        let Some(ahead) = packet.distance_from(self.expected) else {
            return packet.has(Flag::AsksForAck).then(|| self.ack(packet, io));
        };
        let was_trimmed = packet.kind() == Kind::Trimmed;
        io.context.stats().totals.out_of_order_packets += u64::from(ahead > 0 && !was_trimmed);
        let missing = match (io.network.transport.is_selective, was_trimmed) {
            (true, false) => return self.keep(packet, ahead as usize, io),
            (true, true) => packet.sequence(),
            // A trimmed header overtakes the data before it, which may be whole.
            (false, true) if ahead > 0 => return None,
            (false, _) if self.is_news(ahead) => self.expected as u32,
            (false, _) => return None,
        };
        io.context.stats().totals.naks += 1;
        let mut nak = answer(packet, Kind::Nak, missing, io);
        nak.set(Flag::WasTrimmed, was_trimmed);
        Some(nak)
    }

    /// Go-back-N reports a gap once, and again if the sender has gone back and left it open.
    fn is_news(&mut self, ahead: u64) -> bool {
        let last = std::mem::replace(&mut self.past_gap, ahead + 1);
        last == 0 || ahead < last
    }

    /// Selective recovery: takes a packet `ahead` of the expected one.
    fn keep(
        &mut self,
        packet: &mut Packet,
        ahead: usize,
        io: &mut NicContext<'_>,
    ) -> Option<Packet> {
        let mut state = self.reordering.take().unwrap_or_default();
        if state.has_arrived.len() <= ahead {
            state.has_arrived.resize(ahead + 1, false);
        }
        if !std::mem::replace(&mut state.has_arrived[ahead], true) {
            self.count(packet, io);
        }
        if ahead > 0 {
            state.unreported.push(packet.sequence());
            let end = packet.has(Flag::AsksForAck).then_some(self.expected + ahead as u64 + 1);
            state.ack_owed_at = state.ack_owed_at.max(end);
        }
        let in_order = state.has_arrived.iter().take_while(|&&has_arrived| has_arrived).count();
        state.has_arrived.drain(..in_order);
        self.advance(in_order as u64, packet, io);
        let is_owed = state.ack_owed_at.take_if(|end| *end <= self.expected).is_some();
        let ack = (is_owed || wants_ack(packet, io)).then(|| {
            let mut ack = self.ack(packet, io);
            let is_early = |&early: &u32| distance(early, self.expected).is_some();
            state.unreported.retain(is_early);
            for &early in &state.unreported {
                ack.extend().lists_mut().arrived_early.push(early);
            }
            let repeated = if io.network.transport.probes > 0 { REPEATED } else { 0 };
            state.unreported.drain(..state.unreported.len().saturating_sub(repeated));
            ack
        });
        self.reordering = Some(state);
        ack
    }

    #[inline(always)]
    fn count(&self, packet: &Packet, io: &mut NicContext<'_>) {
        let latency = packet.age(io.context.now());
        let stats = io.context.stats();
        stats.totals.payload_bytes_delivered +=
            u64::from(packet.short_size() - io.network.sizing.header);
        stats.job(self.job).latency.record(latency);
    }

    #[inline(always)]
    fn advance(&mut self, packets: u64, last: &Packet, io: &mut NicContext<'_>) {
        self.expected += packets;
        self.past_gap = 0;
        if self.expected >= self.message_end {
            self.hand_over(last, io);
        }
    }

    #[cold]
    #[inline(never)]
    fn hand_over(&mut self, last: &Packet, io: &mut NicContext<'_>) {
        while self.expected >= self.message_end {
            let (_, envelope) = self.messages.pop_front().expect("a message for each end");
            io.tasks.add_now(Task::Arrived(envelope, last.destination()), io.context);
            self.message_end = self.messages.front().map_or(u64::MAX, |message| message.0);
        }
    }

    #[inline(always)]
    fn ack(&self, packet: &mut Packet, io: &mut NicContext<'_>) -> Packet {
        io.context.stats().totals.acks += 1;
        answer(packet, Kind::Ack, self.expected as u32, io)
    }
}

#[inline(always)]
fn wants_ack(packet: &Packet, io: &NicContext<'_>) -> bool {
    packet.has(Flag::AsksForAck) || (packet.is_marked() && io.network.transport.acks_marks)
}

/// Turns a packet round. The reply echoes its stamp, its mark, its entropy and its extension.
#[inline(always)]
fn answer(packet: &mut Packet, kind: Kind, sequence: u32, io: &NicContext<'_>) -> Packet {
    let (rules, lane_bits) = (&io.network.transport, io.network.sizing.virtual_lane_bits);
    let mut reply =
        Packet::new(kind, io.network.sizing.ack_size, packet.lane() >> lane_bits << lane_bits);
    reply.set(Flag::Marked, packet.is_marked());
    reply.address(rules.sender_of(packet.connection()), packet.connection(), packet.entropy());
    reply.number(sequence, packet.stamp());
    if let Some(extension) = packet.detach() {
        reply.attach(extension);
    }
    reply
}
