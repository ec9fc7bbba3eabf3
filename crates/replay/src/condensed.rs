//! A job's communication with its latency taken out, so that a very short run shows its bandwidth.
//!
//! A ring over 128 servers takes 254 steps, and scaled to microseconds it would measure only their
//! latency. Here every connection sends its share of an iteration as one message. As in a
//! pipelined collective, none can get more than [`DEPTH`] iterations ahead of the slowest. The
//! connections are the job's own, so they hash to the same paths.

use std::sync::Arc;

use packetloom_collectives::{Message, Milestone, Rank, RankProgram, Transport, Workload};

/// How many iterations may be under way at once.
pub(crate) const DEPTH: usize = 2;

/// Iterates for ever.
pub(crate) struct Condensed(Arc<Traffic>);

/// The messages of one iteration.
struct Traffic {
    /// By rank.
    sends: Vec<Vec<Message>>,
    receives: Vec<u32>,
    receivers: u32,
    /// The rank that hears from the receivers and tells every rank when an iteration has ended.
    leader: Rank,
}

impl Condensed {
    /// An iteration is all of `messages`.
    pub fn new(ranks: u32, messages: Vec<Message>) -> Self {
        let (mut sends, mut receives) = (vec![Vec::new(); ranks as usize], vec![0; ranks as usize]);
        for message in &messages {
            sends[message.src as usize].push(*message);
            receives[receiver(message) as usize] += 1;
        }
        Self(Arc::new(Traffic {
            receivers: receives.iter().filter(|&&count| count > 0).count() as u32,
            leader: messages.first().map_or(0, receiver),
            sends,
            receives,
        }))
    }
}

/// The network hands a sum back to each rank that gave a part.
fn receiver(message: &Message) -> Rank {
    if message.sum.is_some() { message.src } else { message.dst }
}

impl Workload for Condensed {
    fn ranks(&self) -> u32 {
        self.0.sends.len() as u32
    }

    fn program(&self, rank: Rank) -> Box<dyn RankProgram> {
        let traffic = Arc::clone(&self.0);
        Box::new(Program {
            traffic,
            rank: rank as usize,
            received: [0; DEPTH],
            reports: [0; DEPTH],
        })
    }

    fn demands(&self, src: Rank, visit: &mut dyn FnMut(&Message)) {
        self.0.sends[src as usize].iter().for_each(visit);
    }

    fn has_sums(&self) -> bool {
        self.0.sends.iter().flatten().any(|message| message.sum.is_some())
    }
}

struct Program {
    traffic: Arc<Traffic>,
    rank: usize,
    /// For each iteration under way: the messages that have come, and at the leader, the
    /// receivers that have all of theirs.
    received: [u32; DEPTH],
    reports: [u32; DEPTH],
}

/// In a notice, beside the iteration: it has ended everywhere, so another may begin.
const ENDED: u64 = 1 << 63;

impl Program {
    fn send(&self, iteration: u64, transport: &mut dyn Transport) {
        for mut message in self.traffic.sends[self.rank].iter().copied() {
            (message.tag, message.closes_connection, message.row) = (iteration, false, None);
            message.sum.iter_mut().for_each(|sum| sum.turn = iteration as u32);
            transport.send(message, 0);
        }
    }
}

/// Counts one more for `iteration`, and tells whether that makes `all`.
fn completes(counts: &mut [u32; DEPTH], iteration: u64, all: u32) -> bool {
    let count = &mut counts[iteration as usize % DEPTH];
    *count = (*count + 1) % all;
    *count == 0
}

impl RankProgram for Program {
    fn on_start(&mut self, transport: &mut dyn Transport) {
        (0..DEPTH as u64).for_each(|iteration| self.send(iteration, transport));
    }

    fn on_received(&mut self, message: &Message, transport: &mut dyn Transport) {
        if completes(&mut self.received, message.tag, self.traffic.receives[self.rank]) {
            transport.notify(self.traffic.leader, message.tag);
        }
    }

    fn on_notified(&mut self, token: u64, transport: &mut dyn Transport) {
        let iteration = token & !ENDED;
        if token & ENDED != 0 {
            transport.reach(Milestone::IterationEnded(iteration as u32));
            self.send(iteration + DEPTH as u64, transport);
        } else if completes(&mut self.reports, iteration, self.traffic.receivers) {
            (0..self.traffic.sends.len() as u32)
                .for_each(|rank| transport.notify(rank, ENDED | token));
        }
    }

    fn on_acked(&mut self, _token: u64, _transport: &mut dyn Transport) {}

    fn on_wake(&mut self, _token: u64, _transport: &mut dyn Transport) {}

    fn is_finished(&self) -> bool {
        false
    }

    fn waiting_for(&self) -> String {
        "waits for the slowest connection of its job".into()
    }
}
