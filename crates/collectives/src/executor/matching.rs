//! Matches point-to-point messages with receives, in order, as MPI does.

use std::collections::BTreeMap;

use crate::message::Subject;
use crate::{Handshake, Message, Rank, Transport};

/// A sender and a tag, where `None` stands for any.
type Pattern = (Option<Rank>, Option<u64>);

/// A message, or a request to send one.
#[derive(Clone, Copy)]
struct Arrival {
    src: Rank,
    tag: u64,
    sender: Sender,
}

/// What the sender waits for.
#[derive(Clone, Copy)]
enum Sender {
    Nothing,
    /// To hear that the message in this row has been matched.
    Match(u64),
    /// For the answer to this request, before it sends the message.
    Answer(Handshake),
}

/// The maps of receives and of messages are keyed by pattern and then by age, so that no match scans a queue.
#[derive(Default)]
pub(super) struct Matcher {
    /// Receives that have no message yet.
    posted: BTreeMap<(Pattern, u64), u32>,
    /// Messages that have no receive yet, each under all four patterns that match it.
    unexpected: BTreeMap<(Pattern, u64), Arrival>,
    /// By row: this rank's sends that wait for a receive, and their receivers.
    unmatched_sends: BTreeMap<u64, (u32, Rank)>,
    /// By row: receives that have matched a request, and wait for its message.
    answered: BTreeMap<u64, u32>,
    clock: u64,
    has_used_wildcards: bool,
}

impl Matcher {
    /// Starts the receive `op`. Returns whether its message was there already.
    pub fn post(
        &mut self,
        op: u32,
        from: Option<Rank>,
        tag: Option<u64>,
        transport: &mut dyn Transport,
    ) -> bool {
        self.has_used_wildcards |= from.is_none() || tag.is_none();
        self.clock += 1;
        let Some(((_, age), arrival)) = oldest(&self.unexpected, (from, tag)) else {
            self.posted.insert(((from, tag), self.clock), op);
            return false;
        };
        for pattern in patterns(arrival.src, arrival.tag) {
            self.unexpected.remove(&(pattern, age));
        }
        self.complete_match(op, arrival, transport).is_some()
    }

    /// Returns the receive that a message finishes, or keeps the message for a later one.
    pub fn arrive(
        &mut self,
        message: &Message,
        is_rendezvous: bool,
        transport: &mut dyn Transport,
    ) -> Option<u32> {
        let Message { src, tag, row, .. } = *message;
        if let Some(op) = row.and_then(|row| self.answered.remove(&row)) {
            return Some(op);
        }
        let sender = row.filter(|_| is_rendezvous).map_or(Sender::Nothing, Sender::Match);
        self.find_receive(Arrival { src, tag, sender }, transport)
    }

    /// Answers a request to send once a receive matches it.
    pub fn on_request(&mut self, request: Handshake, transport: &mut dyn Transport) {
        let (src, tag, sender) = (request.src, request.tag, Sender::Answer(request));
        self.find_receive(Arrival { src, tag, sender }, transport);
    }

    fn find_receive(&mut self, arrival: Arrival, transport: &mut dyn Transport) -> Option<u32> {
        let Arrival { src, tag, .. } = arrival;
        self.clock += 1;
        let matches = patterns(src, tag).map(|pattern| oldest(&self.posted, pattern));
        if let Some((key, _)) = matches.into_iter().flatten().min_by_key(|((_, age), _)| *age) {
            let op = self.posted.remove(&key)?;
            return self.complete_match(op, arrival, transport);
        }
        self.unexpected.extend(patterns(src, tag).map(|pattern| ((pattern, self.clock), arrival)));
        None
    }

    /// Lets the sender go on, and returns the receive `op` if that has its message.
    fn complete_match(
        &mut self,
        op: u32,
        arrival: Arrival,
        transport: &mut dyn Transport,
    ) -> Option<u32> {
        match arrival.sender {
            Sender::Match(row) => transport.notify(arrival.src, row),
            Sender::Answer(request @ Handshake { about: Subject::Row(row), .. }) => {
                self.answered.insert(row, op);
                transport.handshake(request.answer());
                return None;
            }
            _ => {}
        }
        Some(op)
    }

    /// Notes that the send `op` cannot go on until `message` has been matched.
    pub fn await_match(&mut self, op: u32, message: &Message) {
        self.unmatched_sends.extend(message.row.map(|row| (row, (op, message.dst))));
    }

    /// The send that can go on now that the message in `row` has been matched.
    pub fn on_matched(&mut self, row: u64) -> Option<u32> {
        self.unmatched_sends.remove(&row).map(|(op, _)| op)
    }

    /// The receive that has waited longest, or else the first send that waits, and its peer.
    pub fn awaited(&self) -> Option<(u32, Option<Rank>)> {
        let longest = self.posted.iter().min_by_key(|((_, age), _)| *age);
        let send = || self.unmatched_sends.values().next().map(|&(op, to)| (op, Some(to)));
        longest.map(|(&((from, _), _), &op)| (op, from)).or_else(send)
    }

    pub fn has_used_wildcards(&self) -> bool {
        self.has_used_wildcards
    }
}

fn patterns(src: Rank, tag: u64) -> [Pattern; 4] {
    [(Some(src), Some(tag)), (Some(src), None), (None, Some(tag)), (None, None)]
}

fn oldest<T: Copy>(
    entries: &BTreeMap<(Pattern, u64), T>,
    pattern: Pattern,
) -> Option<((Pattern, u64), T)> {
    entries.range((pattern, 0)..=(pattern, u64::MAX)).next().map(|(&key, &value)| (key, value))
}
