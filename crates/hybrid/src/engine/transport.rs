//! What the engine does for a rank's program.

use packetloom_collectives::{
    CommunicatorId, Handshake, Message, Milestone, Rank, Span, Transport,
};
use packetloom_fabric::watch::{Observations, Operation};
use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use super::Machine;
use super::queue::{Event, RankId};

pub(super) struct RankTransport<'a, 'b, 'c> {
    pub machine: &'a mut Machine<'b, 'c>,
    pub job: u32,
    pub rank: Rank,
}

/// What the watched ranks did.
#[derive(Default)]
pub(super) struct Operations {
    all: Vec<Operation>,
    /// The places there of those that have not ended, by rank and number.
    open: FxHashMap<(RankId, u32), usize>,
    spans: Vec<(u32, Span)>,
}

impl RankTransport<'_, '_, '_> {
    fn id_of(&self, rank: Rank) -> RankId {
        self.machine.jobs[self.job as usize].first_rank + rank
    }
}

impl Transport for RankTransport<'_, '_, '_> {
    fn now(&self) -> Time {
        self.machine.now
    }

    fn send(&mut self, message: Message, token: u64) {
        self.machine.send(self.job, message, token);
    }

    fn carry(&mut self, communicator: CommunicatorId, kind: u32, token: u64) -> bool {
        self.machine.call((self.job, self.rank), (communicator, kind), token)
    }

    fn wake_at(&mut self, time: Time, token: u64) {
        self.machine
            .queue
            .push(time.max(self.machine.now), Event::Wake(self.id_of(self.rank), token));
    }

    fn compute(&mut self, duration: Time, token: u64) {
        let setup = self.machine.catalog.network.setup;
        self.wake_at(setup.compute_end((self.job, self.rank), token, self.now(), duration), token);
    }

    fn notify(&mut self, rank: Rank, token: u64) {
        let network = self.machine.catalog.network;
        let gpus = &network.setup.jobs[self.job as usize].gpus;
        let (own, other) = (gpus[self.rank as usize], gpus[rank as usize]);
        let delay = if network.topology().share_scale_up(own, other) {
            Time::ZERO
        } else {
            network.signal_delay
        };
        self.machine
            .queue
            .push(self.machine.now.saturating_add(delay), Event::Notified(self.id_of(rank), token));
    }

    fn handshake(&mut self, handshake: Handshake) -> bool {
        let network = self.machine.catalog.network;
        let mut empty = Message::new(handshake.src, handshake.dst, Bytes::ZERO);
        empty.rail = handshake.rail;
        let way = network.way(&network.setup.jobs[self.job as usize].gpus, &empty);
        let due = self
            .machine
            .now
            .saturating_add(way.nics.map_or(Time::ZERO, |_| network.idle_time(way, Bytes::ZERO)));
        self.machine
            .queue
            .push(due, Event::Handshake(self.id_of(handshake.dst), Box::new(handshake)));
        true
    }

    fn reach(&mut self, milestone: Milestone) {
        self.machine.jobs[self.job as usize].reach(milestone, self.machine.now);
    }

    fn spend(&mut self, span: Span) {
        if self.machine.catalog.network.setup.watch.stages {
            self.machine.operations.spans.push((self.job, span));
        }
    }

    fn note(&mut self, number: u32, begins: Option<&dyn std::fmt::Display>) {
        if self.rank >= self.machine.catalog.network.setup.watch.ranks {
            return;
        }
        let (key, now) = ((self.id_of(self.rank), number), self.machine.now);
        let Operations { all, open, .. } = &mut self.machine.operations;
        if let Some(name) = begins {
            let mut operation = Operation::default();
            (operation.job, operation.rank) = (self.job, self.rank);
            (operation.start, operation.name) = (now, name.to_string());
            open.insert(key, all.len());
            all.push(operation);
        } else if let Some(place) = open.remove(&key) {
            all[place].end = Some(now);
        }
    }
}

impl Operations {
    pub fn into_observations(mut self) -> Observations {
        self.all.sort();
        self.spans.sort();
        let mut watched = Observations::default();
        (watched.operations, watched.spans) = (self.all, self.spans);
        watched
    }
}
