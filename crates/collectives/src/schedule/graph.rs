//! A script, checked and indexed for execution. Nothing here recurses: chains can be very long.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use packetloom_units::{Bytes, Time};

use super::script::Dependency;
use super::{Action, Counts, Op, ScheduleError, Script};
use crate::{Call, CommunicatorId, ComputeBound, Rank};

/// The operations that one or more ranks share.
#[derive(Debug, Default)]
pub(crate) struct Graph {
    pub ops: Vec<Op>,
    /// How many dependencies each operation has.
    pub needs: Vec<u32>,
    /// The operations that have none.
    pub roots: Vec<u32>,
    pub sends: u32,
    /// The calls on each communicator, in the order in which they are made.
    pub calls: BTreeMap<CommunicatorId, Vec<Call>>,
    /// Of one iteration.
    pub compute: ComputeBound,
    /// The ranks that run it. Peers are written for the first.
    pub ranks: Vec<Rank>,
    /// Its number, if it is a stage of a pipeline.
    pub stage: Option<u32>,
    /// Sorted by the earlier operation.
    dependencies: Vec<Dependency>,
    /// Where each operation's run of `dependencies` starts, and where the last ends.
    starts: Vec<usize>,
    /// The script's own `requires` and `irequires`, without those that order its collectives.
    written: (u64, u64),
}

/// A longer cycle is cut short in the message.
const NAMED_IN_A_CYCLE: usize = 8;

impl Graph {
    pub fn new(script: Script, ranks: &[Rank]) -> Result<Self, ScheduleError> {
        let Script { ops, dependencies, stage } = script;
        let irequires = dependencies.iter().filter(|edge| edge.on_start).count() as u64;
        let written = (dependencies.len() as u64 - irequires, irequires);
        let mut graph =
            Self { ops, dependencies, written, stage, ranks: ranks.into(), ..Self::default() };
        graph.index();
        let order = graph.topological_order()?;
        graph.number_sends();
        graph.chain_collectives(&order);
        graph.compute = graph.compute_bound(&order);
        Ok(graph)
    }

    /// The dependencies of other operations on `op`.
    pub fn dependents(&self, op: u32) -> &[Dependency] {
        &self.dependencies[self.starts[op as usize]..self.starts[op as usize + 1]]
    }

    /// The rank that `peer`, as written, stands for when `rank` runs the graph.
    pub fn peer(&self, peer: Rank, rank: Rank) -> Rank {
        peer.wrapping_add(rank).wrapping_sub(self.ranks[0])
    }

    pub fn add_to(&self, counts: &mut Counts) {
        let copies = self.ranks.len() as u64;
        let add = |sum: &mut Bytes, bytes: Bytes| {
            *sum = sum.saturating_add(bytes.saturating_mul(copies));
        };
        for op in &self.ops {
            match op.action {
                Action::Compute(time) => {
                    counts.computes += copies;
                    counts.compute_time =
                        counts.compute_time.saturating_add(time.saturating_mul(copies));
                }
                Action::Send { bytes, .. } => {
                    counts.messages += copies;
                    add(&mut counts.message_bytes, bytes);
                }
                Action::Receive { bytes, .. } => {
                    counts.receives += copies;
                    add(&mut counts.receive_bytes, bytes);
                }
                Action::Collective { .. } => counts.collectives += copies,
            }
        }
        counts.requires += self.written.0 * copies;
        counts.irequires += self.written.1 * copies;
    }

    fn index(&mut self) {
        self.dependencies.sort_by_key(|edge| (edge.earlier, edge.later));
        self.needs = vec![0; self.ops.len()];
        self.starts = vec![0; self.ops.len() + 1];
        for edge in &self.dependencies {
            self.needs[edge.later as usize] += 1;
            self.starts[edge.earlier as usize + 1] += 1;
        }
        for op in 0..self.ops.len() {
            self.starts[op + 1] += self.starts[op];
        }
        self.roots =
            (0..self.ops.len() as u32).filter(|&op| self.needs[op as usize] == 0).collect();
    }

    /// The order of the script, as far as dependencies allow.
    fn topological_order(&self) -> Result<Vec<u32>, ScheduleError> {
        let mut needs = self.needs.clone();
        let mut ready: BinaryHeap<_> = self.roots.iter().copied().map(Reverse).collect();
        let mut order = Vec::with_capacity(self.ops.len());
        while let Some(Reverse(op)) = ready.pop() {
            order.push(op);
            for edge in self.dependents(op) {
                needs[edge.later as usize] -= 1;
                if needs[edge.later as usize] == 0 {
                    ready.push(Reverse(edge.later));
                }
            }
        }
        match needs.iter().position(|&unmet| unmet > 0) {
            None => Ok(order),
            Some(blocked) => Err(self.cycle_behind(blocked as u32, &needs)),
        }
    }

    /// Each blocked operation waits for another, so following them must lead into a cycle.
    fn cycle_behind(&self, blocked: u32, unmet: &[u32]) -> ScheduleError {
        let mut waits_for = vec![0; self.ops.len()];
        for edge in self.dependencies.iter().filter(|edge| unmet[edge.earlier as usize] > 0) {
            waits_for[edge.later as usize] = edge.earlier;
        }
        let first = (0..self.ops.len()).fold(blocked, |op, _| waits_for[op as usize]);
        let next = |&op: &u32| Some(waits_for[op as usize]).filter(|&next| next != first);
        let cycle: Vec<_> = std::iter::successors(Some(first), next).collect();

        let name = |&op: &u32| match &self.ops[op as usize].name {
            Some(name) => format!("`{name}`"),
            None => format!("`{}` (operation {})", self.ops[op as usize], op + 1),
        };
        let mut names: Vec<_> = cycle.iter().take(NAMED_IN_A_CYCLE).map(name).collect();
        if cycle.len() > NAMED_IN_A_CYCLE {
            names.push(format!("{} more", cycle.len() - NAMED_IN_A_CYCLE));
        }
        names.push(name(&first));
        let (rank, chain) = (self.ranks[0], names.join(" requires "));
        ScheduleError::at(first, format!("rank {rank} has a dependency cycle: {chain}"))
    }

    fn number_sends(&mut self) {
        for op in &mut self.ops {
            if let Action::Send { ordinal, .. } = &mut op.action {
                *ordinal = self.sends;
                self.sends += 1;
            }
        }
    }

    /// Numbers each communicator's calls, and makes each wait for the one before.
    fn chain_collectives(&mut self, order: &[u32]) {
        let mut latest = BTreeMap::new();
        for &later in order {
            let action = &mut self.ops[later as usize].action;
            if let Action::Collective { communicator, call, ordinal } = action {
                let calls = self.calls.entry(*communicator).or_default();
                *ordinal = calls.len() as u32;
                calls.push(*call);
                if let Some(earlier) = latest.insert(*communicator, later) {
                    self.dependencies.push(Dependency { earlier, later, on_start: false });
                }
            }
        }
        if !latest.is_empty() {
            self.index();
        }
    }

    fn compute_bound(&self, order: &[u32]) -> ComputeBound {
        let mut earliest = vec![Time::ZERO; self.ops.len()];
        let mut streams = BTreeMap::<u32, Time>::new();
        let (mut longest, mut first_send) = (Time::ZERO, Time::MAX);
        for &index in order {
            let (op, start) = (&self.ops[index as usize], earliest[index as usize]);
            let duration = if let Action::Compute(time) = op.action { time } else { Time::ZERO };
            let end = start.saturating_add(duration);
            longest = longest.max(end);
            if let Some(stream) = op.stream {
                let busy = streams.entry(stream).or_default();
                *busy = busy.saturating_add(duration);
                longest = longest.max(*busy);
            }
            if matches!(op.action, Action::Send { .. } | Action::Collective { .. }) {
                first_send = first_send.min(start);
            }
            for edge in self.dependents(index) {
                let later = &mut earliest[edge.later as usize];
                *later = (*later).max(if edge.on_start { start } else { end });
            }
        }
        ComputeBound::new(longest, first_send.min(longest))
    }
}
