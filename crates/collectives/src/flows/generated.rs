//! Open-loop traffic as a workload. No list is kept: each rank draws its next flow when it needs it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, binary_heap::PeekMut};
use std::{iter::successors, sync::Arc};

use packetloom_units::{Random, Time};

use super::pattern::Rules;
use crate::{ComputeBound, Message, Rank, RankProgram, Transport, Workload};

pub(super) struct Generated {
    rules: Arc<Rules>,
    /// By rank, each before its first flow.
    senders: Vec<Sender>,
    /// How many flows each rank receives.
    incoming: Vec<u32>,
    /// When each rank's last flow starts.
    last_starts: Vec<Time>,
}

/// The flows that one rank has yet to start.
#[derive(Clone)]
struct Sender {
    rank: Rank,
    sent: u32,
    count: u32,
    /// Of the next flow, as [`Rules::first_start`] gives it.
    start: f64,
    /// Its own places in the job's stream: for starts, and for receivers and sizes.
    timing: Random,
    content: Random,
}

impl Generated {
    /// Draws every flow once, to count them and to find each sender's places in the stream.
    pub(super) fn new(rules: Rules, random: &mut Random) -> Self {
        let mut incoming = vec![0; rules.ranks() as usize];
        let mut last_starts = Vec::with_capacity(incoming.len());
        let sender = |rank| {
            let (start, timing) = (rules.first_start(rank, random), random.clone());
            let starts = successors(Some(start), |&last| Some(rules.start_after(last, random)));
            let starts = (1..).zip(starts.take_while(|&start| start < rules.end()));
            let (count, last) = starts.last().unwrap_or_default();
            last_starts.push(rules.scaled(last));
            let content = random.clone();
            (0..count).for_each(|_| incoming[rules.draw(rank, random).0 as usize] += 1);
            Sender { rank, sent: 0, count, start, timing, content }
        };
        let senders = (0..rules.ranks()).map(sender).collect();
        Self { rules: Arc::new(rules), senders, incoming, last_starts }
    }
}

impl Sender {
    /// When its next flow starts, after the job.
    fn due(&self, rules: &Rules) -> Option<Time> {
        (self.sent < self.count).then(|| rules.scaled(self.start))
    }

    fn take(&mut self, rules: &Rules) -> Message {
        let row = Some(rules.scaled(self.start).as_ps());
        self.start = rules.start_after(self.start, &mut self.timing);
        Message { row, ..self.draw(rules) }
    }

    /// Its next flow, whenever that starts.
    fn draw(&mut self, rules: &Rules) -> Message {
        let (connection, (dst, bytes)) = (self.sent, rules.draw(self.rank, &mut self.content));
        self.sent += 1;
        Message { connection, closes_connection: true, ..Message::new(self.rank, dst, bytes) }
    }
}

impl Workload for Generated {
    fn ranks(&self) -> u32 {
        self.rules.ranks()
    }

    fn program(&self, rank: Rank) -> Box<dyn RankProgram> {
        Box::new(Program {
            rules: Arc::clone(&self.rules),
            sender: self.senders[rank as usize].clone(),
            origin: Time::ZERO,
            unreceived: self.incoming[rank as usize],
        })
    }

    fn demands(&self, src: Rank, visit: &mut dyn FnMut(&Message)) {
        let mut sender = self.senders[src as usize].clone();
        (0..sender.count).for_each(|_| visit(&sender.draw(&self.rules)));
    }

    fn compute_bound(&self, rank: Rank) -> ComputeBound {
        ComputeBound::new(self.last_starts[rank as usize], Time::ZERO)
    }

    fn notifies(&self) -> bool {
        false
    }

    fn listed_flows(&self, visit: &mut dyn FnMut(&Message)) {
        self.listed_flows_by(Some(Time::MAX), visit);
    }

    fn listed_flows_by(&self, elapsed: Option<Time>, visit: &mut dyn FnMut(&Message)) {
        let mut senders = self.senders.clone();
        let due = |sender: &Sender| sender.due(&self.rules).filter(|&due| Some(due) <= elapsed);
        let place = |sender: &Sender| Some(Reverse((due(sender)?, sender.rank)));
        let mut line: BinaryHeap<_> = senders.iter().filter_map(place).collect();
        while let Some(mut first) = line.peek_mut() {
            let Reverse((_, rank)) = *first;
            let sender = &mut senders[rank as usize];
            visit(&sender.take(&self.rules));
            match place(sender) {
                Some(next) => *first = next,
                None => _ = PeekMut::pop(first),
            }
        }
    }
}

struct Program {
    rules: Arc<Rules>,
    sender: Sender,
    /// When the job started.
    origin: Time,
    unreceived: u32,
}

impl RankProgram for Program {
    fn on_start(&mut self, transport: &mut dyn Transport) {
        self.origin = transport.now();
        self.on_wake(0, transport);
    }

    fn on_received(&mut self, _: &Message, _: &mut dyn Transport) {
        self.unreceived -= 1;
    }

    fn on_acked(&mut self, _token: u64, _: &mut dyn Transport) {}

    fn on_wake(&mut self, _token: u64, transport: &mut dyn Transport) {
        while let Some(offset) = self.sender.due(&self.rules) {
            let due = self.origin.saturating_add(offset);
            if due > transport.now() {
                return transport.wake_at(due, 0);
            }
            transport.send(self.sender.take(&self.rules), 0);
        }
    }

    fn is_finished(&self) -> bool {
        self.sender.sent == self.sender.count && self.unreceived == 0
    }

    fn waiting_for(&self) -> String {
        let unsent = self.sender.count - self.sender.sent;
        format!("has {unsent} flows still to start and {} to receive", self.unreceived)
    }
}
