//! Sums with no tree. The members run a host-based collective for each, over reliable connections.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use packetloom_collectives::{Message, Milestone, Rank, RankProgram, Sum, Transport};
use packetloom_units::{Bytes, Time};

use super::events::Event;
use super::stream::Io;
use super::sums::Sums;
use crate::directory::Group;

/// A message's tag holds the group and the sender's member number, in so many bits each.
const HALF_TAG: u32 = 32;

pub(super) fn group_of(message: &Message) -> u32 {
    (message.tag >> HALF_TAG) as u32
}

/// One member's share of the sums that have no tree.
///
/// A long sum goes in blocks, each a collective of its own, so that a tree can take over the rest.
/// All members cut and number the blocks alike.
#[derive(Default)]
pub(super) struct HostFallback {
    /// The packets that are left to the hosts and not yet begun, in order.
    backlog: VecDeque<Range<u64>>,
    begun: u32,
    running: BTreeMap<u32, Block>,
    running_packets: u64,
    /// Messages of members that are further on.
    early: BTreeMap<u32, Vec<Message>>,
}

struct Block {
    packets: Range<u64>,
    /// With the block's number as its turn.
    sum: Sum,
    program: Box<dyn RankProgram>,
}

impl HostFallback {
    /// Leaves some packets to the hosts. The last may be `u64::MAX`, until [`Self::recall`].
    pub fn assign(&mut self, packets: Range<u64>) {
        self.backlog.extend(Some(packets).filter(|packets| !packets.is_empty()));
    }

    /// Takes back the packets that were assigned with no end, and returns the first not yet begun.
    pub fn recall(&mut self) -> u64 {
        self.backlog.pop_back().expect("a member that is recalled to be on its hosts").start
    }

    /// The first packet that is assigned and not yet begun.
    #[inline]
    pub fn first_waiting(&self) -> u64 {
        self.backlog.front().map_or(u64::MAX, |packets| packets.start)
    }

    /// Whether any of these packets waits for a collective, or is in one.
    pub fn has_any_of(&self, packets: &Range<u64>) -> bool {
        let meets = |own: &Range<u64>| own.start < packets.end && packets.start < own.end;
        self.backlog.iter().any(meets) || self.running.values().any(|block| meets(&block.packets))
    }

    /// Whether to call [`Self::begin`]. Two blocks overlap, so that the links never drain.
    #[inline]
    pub fn can_begin(&self, sums: &Sums, group: &Group) -> bool {
        self.first_waiting() < sums.end && self.running_packets <= group.block
    }

    /// Like the methods below, returns the first packet of a block that has ended.
    #[inline(never)]
    pub fn begin(&mut self, sums: &mut Sums, io: &mut Io<'_, '_>) -> Option<u64> {
        let first = self.first_waiting();
        let entry = sums.holding(first, &mut 0);
        let packets = first..entry.packets.end.min(first.saturating_add(io.group.block));
        self.backlog[0].start = packets.end;
        self.backlog.pop_front_if(|left| left.is_empty());
        let (turn, bytes, mut sum) = (self.begun, entry.bytes_in(packets.clone()), entry.sum);
        entry.bytes_on_hosts += bytes;
        (sum.turn, self.begun) = (turn, turn.wrapping_add(1));
        self.running_packets += packets.end - packets.start;
        let program = io.group.on_hosts(Bytes::new(bytes), sum.receivers).program(io.member.index);
        self.running.insert(turn, Block { packets, sum, program });
        let early = self.early.remove(&turn).unwrap_or_default();
        self.call(turn, io, |program, transport| {
            program.on_start(transport);
            early.iter().for_each(|message| program.on_received(message, transport));
        })
    }

    pub fn on_received(&mut self, message: &Message, io: &mut Io<'_, '_>) -> Option<u64> {
        let (turn, mut inner) = (message.sum?.turn, *message);
        (inner.src, inner.dst) = (message.tag as u32, io.member.index);
        (inner.tag, inner.sum) = (0, None);
        if !self.running.contains_key(&turn) {
            self.early.entry(turn).or_default().push(inner);
        }
        self.call(turn, io, |program, transport| program.on_received(&inner, transport))
    }

    pub fn on_event(&mut self, event: Event, io: &mut Io<'_, '_>) -> Option<u64> {
        match event {
            Event::Wake { turn, token } => self.call(turn, io, |it, to| it.on_wake(token, to)),
            Event::Acked { turn, token } => self.call(turn, io, |it, to| it.on_acked(token, to)),
            Event::Timeout => None,
        }
    }

    fn call(
        &mut self,
        turn: u32,
        io: &mut Io<'_, '_>,
        callback: impl FnOnce(&mut dyn RankProgram, &mut dyn Transport),
    ) -> Option<u64> {
        let Block { sum, program, .. } = self.running.get_mut(&turn)?;
        callback(&mut **program, &mut MemberTransport { sum: *sum, io });
        let Block { packets, .. } = program.is_finished().then(|| self.running.remove(&turn))??;
        self.running_packets -= packets.end - packets.start;
        Some(packets.start)
    }
}

/// Gives a collective among members the transport of their ranks. It is its schedule's only call,
/// so its own tag is 0.
struct MemberTransport<'a, 'b, 'c> {
    sum: Sum,
    io: &'a mut Io<'b, 'c>,
}

impl Transport for MemberTransport<'_, '_, '_> {
    fn now(&self) -> Time {
        self.io.host.now()
    }

    fn send(&mut self, mut message: Message, token: u64) {
        let Io { group, member, stream, events, host, .. } = self.io;
        message.tag = u64::from(member.group) << HALF_TAG | u64::from(member.index);
        message.src = group.ranks[message.src as usize];
        message.dst = group.ranks[message.dst as usize];
        message.connection = message.connection.wrapping_add(group.connection);
        message.sum = Some(self.sum);
        let token = events.await_ack(*stream, Event::Acked { turn: self.sum.turn, token });
        host.send(group.job, message, token);
    }

    fn wake_at(&mut self, time: Time, token: u64) {
        self.io.schedule(time, Event::Wake { turn: self.sum.turn, token });
    }

    fn notify(&mut self, _: Rank, _: u64) {
        unreachable!("a collective has no triggers");
    }

    /// The rank's own program reports its progress.
    fn reach(&mut self, _: Milestone) {}
}
