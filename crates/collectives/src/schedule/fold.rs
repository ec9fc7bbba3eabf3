//! A shorter schedule that takes about as long, for an engine that needs no detail within servers.
//!
//! Most operations of a training job are computes and collectives within a scale-up domain, which
//! nothing on the fabric can delay. Each series of those is *folded* into its first collective, which
//! keeps its ranks in step, and one compute for the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use packetloom_units::Time;
use rustc_hash::FxHashMap;

use super::{
    Action, Communicator, Graph, GroupCall, Op, OpId, PlannedSchedule, Schedule, ScheduleBuilder,
    ScheduleError, Script,
};
use crate::{Activity, Rank};

/// The search for a path that makes a dependency redundant gives up after so many operations.
const MOST_VISITS: usize = 64;

impl PlannedSchedule {
    /// The same, folded. `time_of` gives the duration of a collective within a scale-up domain.
    pub fn folded(
        &self,
        mut time_of: impl FnMut(GroupCall) -> Time,
    ) -> Result<Self, ScheduleError> {
        let Schedule { ranks, iterations, scale, data } = self.schedule();
        let mut builder = ScheduleBuilder::new(*ranks);
        data.rendezvous_above.into_iter().for_each(|limit| builder.rendezvous_above(limit));
        for Communicator { name, groups, .. } in &data.communicators {
            builder.communicator(name, groups.clone())?;
        }
        let is_local = Vec::from_iter(data.communicators.iter().map(|it| self.is_local(it)));
        for graph in &data.graphs {
            // A script's times are before scaling.
            let durations = graph.ops.iter().map(|op| match op.action {
                _ if op.stream.is_some() => None,
                Action::Compute(time) => Some(time),
                Action::Collective { communicator, ordinal, .. } => {
                    let kind = self.kind(communicator, ordinal);
                    is_local[communicator.0 as usize]
                        .then(|| time_of(GroupCall { communicator, group: 0, kind }))
                        .map(|time| time.scaled(1.0 / scale))
                }
                _ => None,
            });
            builder.assign(&graph.ranks, Folding::new(graph, durations).run())?;
        }
        let schedule = builder.build()?.repeated(*iterations).scaled(*scale);
        let planned = schedule.plan(self.layout(), self.library())?;
        Ok(planned.steered(Arc::new(self.steering().clone())))
    }

    /// Whether its groups are alike, each in one scale-up domain, and all run one graph.
    fn is_local(&self, communicator: &Communicator) -> bool {
        let Some(first) = communicator.groups.first() else { return false };
        let graph_of = |rank: &Rank| self.schedule().data.graph_of.get(rank);
        communicator.groups.iter().all(|group| {
            let is_alike = |rank: &Rank| {
                graph_of(rank) == graph_of(&first[0])
                    && !self.is_remote(&crate::Message::new(group[0], *rank, Default::default()))
            };
            group.len() == first.len() && group.iter().all(is_alike)
        })
    }
}

/// A graph whose nodes are merged in series and in parallel until none can be.
struct Folding<'a> {
    graph: &'a Graph,
    /// By operation. A merged node has the place of its first.
    nodes: Vec<Option<Node>>,
}

#[derive(Default)]
struct Node {
    /// `None` for an operation that must stay as it is.
    duration: Option<Time>,
    /// Its first collective, and how long that takes.
    call: Option<(u32, Time)>,
    is_merged: bool,
    earlier: BTreeSet<u32>,
    later: BTreeSet<u32>,
}

impl<'a> Folding<'a> {
    fn new(graph: &'a Graph, durations: impl Iterator<Item = Option<Time>>) -> Self {
        let node = |((index, op), duration): ((u32, &Op), Option<Time>)| {
            let is_call = matches!(op.action, Action::Collective { .. });
            let call = duration.filter(|_| is_call).map(|time| (index, time));
            Node { duration, call, ..Node::default() }
        };
        let mut nodes = Vec::from_iter((0..).zip(&graph.ops).zip(durations).map(node));
        for edge in (0..graph.ops.len() as u32).flat_map(|op| graph.dependents(op)) {
            let (earlier, later) = (edge.earlier as usize, edge.later as usize);
            if edge.on_start {
                (nodes[earlier].duration, nodes[later].duration) = (None, None);
            } else {
                nodes[earlier].later.insert(edge.later);
                nodes[later].earlier.insert(edge.earlier);
            }
        }
        Self { graph, nodes: nodes.into_iter().map(Some).collect() }
    }

    fn run(mut self) -> Script {
        self.drop_redundant_dependencies();
        while self.merge_in_parallel() | self.merge_in_series() {}
        self.script()
    }

    fn node(&self, index: u32) -> &Node {
        self.nodes[index as usize].as_ref().expect("nothing depends on a merged operation")
    }

    fn node_mut(&mut self, index: u32) -> &mut Node {
        self.nodes[index as usize].as_mut().expect("nothing depends on a merged operation")
    }

    fn is_foldable(&self, index: u32) -> bool {
        self.nodes[index as usize].as_ref().is_some_and(|node| node.duration.is_some())
    }

    /// Each collective waits for its communicator's last, which it mostly does by way of others too.
    fn drop_redundant_dependencies(&mut self) {
        for earlier in 0..self.nodes.len() as u32 {
            for later in self.node(earlier).later.clone() {
                if self.is_foldable(later) && self.has_detour(earlier, later) {
                    self.node_mut(earlier).later.remove(&later);
                    self.node_mut(later).earlier.remove(&earlier);
                }
            }
        }
    }

    fn has_detour(&self, from: u32, to: u32) -> bool {
        let before = |index: u32| self.node(index).earlier.iter().copied();
        let mut open = BTreeSet::from_iter(before(to).filter(|&index| index != from));
        for _ in 0..MOST_VISITS {
            match open.pop_last() {
                Some(index) if index > from => open.extend(before(index)),
                found => return found == Some(from),
            }
        }
        false
    }

    /// Two collectives would share ports, so only one of a merged pair may have any.
    fn merge_in_parallel(&mut self) -> bool {
        let (mut firsts, mut pairs) = (FxHashMap::default(), Vec::new());
        for index in (0..self.nodes.len() as u32).filter(|&index| self.is_foldable(index)) {
            let Node { earlier, later, .. } = self.node(index);
            let first = *firsts.entry((earlier, later)).or_insert(index);
            pairs.extend((first != index).then_some((first, index)));
        }
        let mut has_merged = false;
        for (first, second) in pairs {
            if self.node(first).call.is_none() || self.node(second).call.is_none() {
                self.merge(first, second, Time::max);
                has_merged = true;
            }
        }
        has_merged
    }

    fn merge_in_series(&mut self) -> bool {
        let mut has_merged = false;
        for first in 0..self.nodes.len() as u32 {
            while let Some(second) = self.only_successor(first) {
                let later = self.merge(first, second, Time::saturating_add).later;
                later.iter().for_each(|&index| _ = self.node_mut(index).earlier.insert(first));
                (self.node_mut(first).later, has_merged) = (later, true);
            }
        }
        has_merged
    }

    fn only_successor(&self, first: u32) -> Option<u32> {
        let later = &self.is_foldable(first).then(|| self.node(first))?.later;
        let second = *later.first().filter(|_| later.len() == 1)?;
        (self.is_foldable(second) && self.node(second).earlier.len() == 1).then_some(second)
    }

    /// Takes `second` out of the graph, and gives its time to `first`.
    fn merge(&mut self, first: u32, second: u32, combine: fn(Time, Time) -> Time) -> Node {
        let gone = self.nodes[second as usize].take().unwrap_or_default();
        gone.earlier.iter().for_each(|&index| _ = self.node_mut(index).later.remove(&second));
        gone.later.iter().for_each(|&index| _ = self.node_mut(index).earlier.remove(&second));
        let node = self.node_mut(first);
        node.duration = node.duration.zip(gone.duration).map(|(own, other)| combine(own, other));
        (node.call, node.is_merged) = (node.call.or(gone.call), true);
        gone
    }

    fn script(&self) -> Script {
        let (mut script, ops) = (Script::default(), &self.graph.ops);
        let nodes = || (0..).zip(&self.nodes).filter_map(|(at, it)| Some((at, it.as_ref()?)));
        // The first and the last operation of each node.
        let mut ends = FxHashMap::<u32, (OpId, OpId)>::default();
        for (index, node) in nodes() {
            let Some(duration) = node.duration.filter(|_| node.is_merged) else {
                let op = script.add(ops[index as usize].clone());
                ends.insert(index, (op, op));
                continue;
            };
            let call = node.call.map(|(op, _)| script.add(ops[op as usize].clone()));
            let rest = duration.saturating_sub(node.call.map_or(Time::ZERO, |(_, time)| time));
            let compute = script.add_after(call, Op::compute(rest).counted_as(Activity::Compute));
            ends.insert(index, (call.unwrap_or(compute), compute));
        }
        for (index, node) in nodes() {
            node.later.iter().for_each(|later| script.requires(ends[later].0, ends[&index].1));
            for edge in self.graph.dependents(index).iter().filter(|edge| edge.on_start) {
                script.irequires(ends[&edge.later].0, ends[&index].0);
            }
        }
        script
    }
}
