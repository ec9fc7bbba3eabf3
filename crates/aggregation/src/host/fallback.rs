//! Sums with no tree. The members run a host-based collective for each, over reliable connections.

use std::collections::BTreeMap;

use packetloom_collectives::{Message, Milestone, Rank, RankProgram, Sum, Transport};
use packetloom_units::{Bytes, Time};

use super::agenda::Due;
use super::stream::Io;
use super::sums::Entry;

/// A message's tag holds the group and the sender's member number, in so many bits each.
const HALF_TAG: u32 = 32;

pub(super) fn group_of(message: &Message) -> u32 {
    (message.tag >> HALF_TAG) as u32
}

/// One member's collectives, by turn.
#[derive(Default)]
pub(super) struct Collectives {
    running: BTreeMap<u32, (Entry, Box<dyn RankProgram>)>,
    /// Messages of members that are further on.
    early: BTreeMap<u32, Vec<Message>>,
}

impl Collectives {
    /// Starts on the last `bytes` of a sum. Like the other methods, returns a sum that has ended.
    pub fn start(&mut self, entry: Entry, bytes: u64, io: &mut Io<'_, '_>) -> Option<Entry> {
        let (turn, workload) =
            (entry.sum.turn, io.group.on_hosts(Bytes::new(bytes), entry.sum.root));
        self.running.insert(turn, (entry, workload.program(io.member.index)));
        let early = self.early.remove(&turn).unwrap_or_default();
        self.call(turn, io, |program, transport| {
            program.on_start(transport);
            early.iter().for_each(|message| program.on_received(message, transport));
        })
    }

    pub fn on_received(&mut self, message: &Message, io: &mut Io<'_, '_>) -> Option<Entry> {
        let (turn, mut inner) = (message.sum?.turn, *message);
        (inner.src, inner.dst) = (message.tag as u32, io.member.index);
        (inner.tag, inner.sum) = (0, None);
        if !self.running.contains_key(&turn) {
            self.early.entry(turn).or_default().push(inner);
        }
        self.call(turn, io, |program, transport| program.on_received(&inner, transport))
    }

    pub fn on_due(&mut self, due: Due, io: &mut Io<'_, '_>) -> Option<Entry> {
        match due {
            Due::Wake { turn, token } => self.call(turn, io, |it, to| it.on_wake(token, to)),
            Due::Acked { turn, token } => self.call(turn, io, |it, to| it.on_acked(token, to)),
            Due::Timeout => None,
        }
    }

    fn call(
        &mut self,
        turn: u32,
        io: &mut Io<'_, '_>,
        callback: impl FnOnce(&mut dyn RankProgram, &mut dyn Transport),
    ) -> Option<Entry> {
        let (entry, program) = self.running.get_mut(&turn)?;
        callback(&mut **program, &mut Translator { sum: entry.sum, io });
        program.is_finished().then(|| self.running.remove(&turn))?.map(|(entry, _)| entry)
    }
}

/// Gives a collective among members the transport of their ranks. It is its schedule's only call,
/// so its own tag is 0.
struct Translator<'a, 'b, 'c> {
    sum: Sum,
    io: &'a mut Io<'b, 'c>,
}

impl Transport for Translator<'_, '_, '_> {
    fn now(&self) -> Time {
        self.io.host.now()
    }

    fn send(&mut self, mut message: Message, token: u64) {
        let Io { group, member, stream, agenda, host, .. } = self.io;
        message.tag = u64::from(member.group) << HALF_TAG | u64::from(member.index);
        message.src = group.ranks[message.src as usize];
        message.dst = group.ranks[message.dst as usize];
        message.connection = message.connection.wrapping_add(group.connection);
        message.sum = Some(self.sum);
        let token = agenda.await_ack(*stream, Due::Acked { turn: self.sum.turn, token });
        host.send(group.job, message, token);
    }

    fn wake_at(&mut self, time: Time, token: u64) {
        self.io.remind(time, Due::Wake { turn: self.sum.turn, token });
    }

    fn notify(&mut self, _: Rank, _: u64) {
        unreachable!("a collective has no triggers");
    }

    /// The rank's own program reports its progress.
    fn reach(&mut self, _: Milestone) {}
}
