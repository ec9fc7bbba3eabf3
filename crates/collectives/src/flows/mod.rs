//! Lists of flows, each of which starts at a stated time or when others have finished.

mod generated;
mod groups;
mod liveness;
mod pattern;
mod program;
mod sizes;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use packetloom_units::{Bytes, Time};

use self::groups::Groups;
pub use self::pattern::{OpenLoop, Pattern};
pub use self::sizes::{BetweenPoints, FlowSizes};
use crate::{ComputeBound, Message, Rank, RankProgram, Workload};

/// A workload that is a list of flows. A flow's place in the list is its row in the results.
#[derive(Clone, Debug)]
pub struct FlowList(Arc<FlowIndex>);

/// One transfer in a [`FlowList`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flow {
    /// The sender.
    pub src: Rank,
    /// The receiver.
    pub dst: Rank,
    /// The payload, or [`Flow::ENDLESS`].
    pub bytes: Bytes,
    /// When it starts.
    pub start: Start,
    /// Flows with the same ends and the same number here are successive messages on one
    /// connection. A flow with none has a connection of its own.
    pub shared_connection: Option<u32>,
    /// The trigger, by its index, that is activated when the sender has its last ACK.
    pub when_acked: Option<u32>,
    /// The trigger, by its index, that is activated when the receiver has the last byte.
    pub when_received: Option<u32>,
    /// The traffic class, counted from the job's own.
    pub class: u8,
}

impl Flow {
    /// The size of a flow that lasts until the run is stopped: hours at any link rate.
    pub const ENDLESS: Bytes = Bytes::new(1 << 50);

    /// A flow on a connection of its own, which activates nothing.
    pub fn new(src: Rank, dst: Rank, bytes: Bytes, start: Start) -> Self {
        let (when_acked, when_received) = (None, None);
        Self {
            src,
            dst,
            bytes,
            start,
            shared_connection: None,
            when_acked,
            when_received,
            class: 0,
        }
    }

    fn trigger(&self) -> Option<u32> {
        match self.start {
            Start::At(_) => None,
            Start::Triggered(trigger) => Some(trigger),
        }
    }

    fn activates(&self) -> impl Iterator<Item = u32> + Clone + use<> {
        self.when_acked.into_iter().chain(self.when_received)
    }
}

/// When a flow starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Start {
    /// This long after its job.
    At(Time),
    /// When the trigger with this index fires for it.
    Triggered(u32),
}

/// Starts the flows that wait for it when other flows have activated it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// Starts all of its flows at one activation.
    Barrier {
        /// What messages call it.
        id: u64,
        /// Which activation, counted from 1.
        count: u32,
    },
    /// Starts its next flow, in the order of the list, at each activation.
    Multishot {
        /// What messages call it.
        id: u64,
    },
}

impl Trigger {
    fn id(self) -> u64 {
        match self {
            Self::Barrier { id, .. } | Self::Multishot { id } => id,
        }
    }
}

/// Why a list of flows cannot run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlowError {
    /// The index of the flow at fault.
    pub flow: usize,
    /// What is wrong with it.
    pub message: String,
}

impl fmt::Display for FlowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "flow {}: {}", self.flow, self.message)
    }
}

impl std::error::Error for FlowError {}

impl FlowList {
    /// Checks that every flow is between two of the `ranks` and will start some time.
    pub fn new(ranks: u32, flows: Vec<Flow>, triggers: Vec<Trigger>) -> Result<Self, FlowError> {
        for (index, flow) in flows.iter().enumerate() {
            check(flow, ranks, triggers.len())
                .map_err(|message| FlowError { flow: index, message })?;
        }
        let list = FlowIndex::new(ranks, flows, triggers);
        liveness::check(&list)?;
        Ok(Self(Arc::new(list)))
    }

    /// The flows, in the order given.
    pub fn flows(&self) -> &[Flow] {
        &self.0.flows
    }
}

fn check(flow: &Flow, ranks: u32, triggers: usize) -> Result<(), String> {
    if let Some(rank) = [flow.src, flow.dst].into_iter().find(|&rank| rank >= ranks) {
        return Err(format!("expected a node number below {ranks}, found {rank}"));
    }
    if flow.bytes > Flow::ENDLESS {
        return Err(format!("expected a size of at most {}, found {}", Flow::ENDLESS, flow.bytes));
    }
    match flow.activates().chain(flow.trigger()).find(|&index| index as usize >= triggers) {
        Some(index) => Err(format!("expected a trigger index below {triggers}, found {index}")),
        None => Ok(()),
    }
}

impl Workload for FlowList {
    fn ranks(&self) -> u32 {
        self.0.incoming.len() as u32
    }

    fn program(&self, rank: Rank) -> Box<dyn RankProgram> {
        Box::new(program::Program::new(Arc::clone(&self.0), rank))
    }

    fn demands(&self, src: Rank, visit: &mut dyn FnMut(&Message)) {
        self.0.outgoing.get(src).iter().for_each(|&row| visit(&self.0.message(row)));
    }

    fn compute_bound(&self, rank: Rank) -> ComputeBound {
        let starts = self.0.outgoing.get(rank).iter().map(|&row| self.0.flow(row).start);
        let last = starts
            .rev()
            .find_map(|start| if let Start::At(time) = start { Some(time) } else { None });
        ComputeBound::new(last.unwrap_or_default(), Time::ZERO)
    }

    fn notifies(&self) -> bool {
        !self.0.triggers.is_empty()
    }

    fn listed_flows(&self, visit: &mut dyn FnMut(&Message)) {
        (0..self.0.flows.len() as u32).for_each(|row| visit(&self.0.message(row)));
    }
}

/// The list, indexed for the rank programs that share it.
#[derive(Debug)]
struct FlowIndex {
    flows: Vec<Flow>,
    triggers: Vec<Trigger>,
    /// Each flow's connection, numbered within its sender.
    connections: Vec<u32>,
    /// Each rank's flows: the timed ones in order of time, then the others by their trigger.
    outgoing: Groups,
    /// How many flows each rank receives.
    incoming: Vec<u32>,
    /// Each trigger's flows, in the order of the list.
    waiting: Groups,
    /// The ranks that send each trigger's flows, each once.
    listeners: Groups,
}

impl FlowIndex {
    fn new(ranks: u32, flows: Vec<Flow>, triggers: Vec<Trigger>) -> Self {
        let rows = || flows.iter().zip(0..);
        let mut outgoing = Groups::new(ranks as usize, rows().map(|(flow, row)| (flow.src, row)));
        outgoing.sort_each_by_key(|row| flows[row as usize].start);

        let mut incoming = vec![0; ranks as usize];
        flows.iter().for_each(|flow| incoming[flow.dst as usize] += 1);

        let waiting = rows().filter_map(|(flow, row)| Some((flow.trigger()?, row)));
        let waiting = Groups::new(triggers.len(), waiting);
        let mut listeners: Vec<_> =
            flows.iter().filter_map(|flow| Some((flow.trigger()?, flow.src))).collect();
        listeners.sort_unstable();
        listeners.dedup();
        let listeners = Groups::new(triggers.len(), listeners.iter().copied());

        let connections = number_connections(ranks, &flows);
        Self { flows, triggers, connections, outgoing, incoming, waiting, listeners }
    }

    fn flow(&self, row: u32) -> &Flow {
        &self.flows[row as usize]
    }

    fn message(&self, row: u32) -> Message {
        let flow = self.flow(row);
        Message {
            tag: row.into(),
            connection: self.connections[row as usize],
            closes_connection: flow.shared_connection.is_none(),
            row: Some(row.into()),
            class: flow.class,
            ..Message::new(flow.src, flow.dst, flow.bytes)
        }
    }
}

fn number_connections(ranks: u32, flows: &[Flow]) -> Vec<u32> {
    let mut opened = vec![0; ranks as usize];
    let mut shared = BTreeMap::new();
    let number = |flow: &Flow| {
        let mut open = || {
            opened[flow.src as usize] += 1;
            opened[flow.src as usize] - 1
        };
        match flow.shared_connection {
            Some(id) => *shared.entry((flow.src, flow.dst, id)).or_insert_with(open),
            None => open(),
        }
    };
    flows.iter().map(number).collect()
}
