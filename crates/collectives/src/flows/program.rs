//! One rank's part in a list of flows.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_units::Time;

use super::{FlowIndex, Start, Trigger};
use crate::{Message, Rank, RankProgram, Transport};

pub(super) struct Program {
    list: Arc<FlowIndex>,
    rank: Rank,
    /// When the job started.
    origin: Time,
    /// The place, in this rank's outgoing flows, of the next timed one.
    next_timed: usize,
    unsent: usize,
    unreceived: u32,
    /// A trigger has no home: every rank that waits for it hears each activation and keeps its
    /// own count, so that firing takes one notification.
    activations: BTreeMap<u32, u32>,
}

impl Program {
    pub fn new(list: Arc<FlowIndex>, rank: Rank) -> Self {
        let (unsent, unreceived) = (list.outgoing.get(rank).len(), list.incoming[rank as usize]);
        let activations = BTreeMap::new();
        Self { list, rank, origin: Time::ZERO, next_timed: 0, unsent, unreceived, activations }
    }

    fn send_due(&mut self, transport: &mut dyn Transport) {
        for &row in &self.list.outgoing.get(self.rank)[self.next_timed..] {
            let Start::At(offset) = self.list.flow(row).start else { return };
            let due = self.origin.saturating_add(offset);
            if due > transport.now() {
                return transport.wake_at(due, 0);
            }
            transport.send(self.list.message(row), row.into());
            self.next_timed += 1;
            self.unsent -= 1;
        }
    }

    fn activate(&mut self, trigger: Option<u32>, transport: &mut dyn Transport) {
        let Some(trigger) = trigger else { return };
        let mut listens = false;
        for &rank in self.list.listeners.get(trigger) {
            if rank == self.rank {
                listens = true;
            } else {
                transport.notify(rank, trigger.into());
            }
        }
        if listens {
            self.on_notified(trigger.into(), transport);
        }
    }

    /// This rank's flows that activation `nth` of `trigger` starts.
    fn released(&self, trigger: u32, nth: u32) -> &[u32] {
        match self.list.triggers[trigger as usize] {
            Trigger::Barrier { count, .. } if nth == count => {
                let (own, start) = (self.list.outgoing.get(self.rank), Start::Triggered(trigger));
                let first = own.partition_point(|&row| self.list.flow(row).start < start);
                &own[first..own.partition_point(|&row| self.list.flow(row).start <= start)]
            }
            Trigger::Barrier { .. } => &[],
            Trigger::Multishot { .. } => {
                let next = self.list.waiting.get(trigger).get(nth as usize - 1);
                let own = next.filter(|&&row| self.list.flow(row).src == self.rank);
                own.map_or(&[], std::slice::from_ref)
            }
        }
    }
}

impl RankProgram for Program {
    fn on_start(&mut self, transport: &mut dyn Transport) {
        self.origin = transport.now();
        self.send_due(transport);
    }

    fn on_received(&mut self, message: &Message, transport: &mut dyn Transport) {
        self.unreceived -= 1;
        if !self.list.triggers.is_empty() {
            self.activate(self.list.flow(message.tag as u32).when_received, transport);
        }
    }

    fn on_acked(&mut self, row: u64, transport: &mut dyn Transport) {
        self.activate(self.list.flow(row as u32).when_acked, transport);
    }

    fn on_wake(&mut self, _token: u64, transport: &mut dyn Transport) {
        self.send_due(transport);
    }

    fn on_notified(&mut self, trigger: u64, transport: &mut dyn Transport) {
        let nth = *self.activations.entry(trigger as u32).and_modify(|n| *n += 1).or_insert(1);
        let released = self.released(trigger as u32, nth);
        released.iter().for_each(|&row| transport.send(self.list.message(row), row.into()));
        self.unsent -= released.len();
    }

    fn is_finished(&self) -> bool {
        self.unsent == 0 && self.unreceived == 0
    }

    fn waiting_for(&self) -> String {
        format!("has {} flows still to start and {} to receive", self.unsent, self.unreceived)
    }
}
