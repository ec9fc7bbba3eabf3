//! The longest path through a schedule, across its ranks: a lower bound on its duration.
//!
//! Ranks that share a graph are followed as one, at times that none of them can beat. So the cost
//! follows the distinct graphs, and no message of a collective is run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use packetloom_units::Time;
use rustc_hash::FxHashMap;

use super::waits::{Wait, Waits};
use super::{Action, Graph, PlannedSchedule};
use crate::Message;

/// A pipeline has its period after two iterations. Those after this many are extrapolated.
const MOST_ITERATIONS: u32 = 4;

/// What each operation of a schedule must wait for, with the least time that its transfers take.
pub struct CriticalPath<'a> {
    graphs: &'a [Arc<Graph>],
    iterations: u32,
    waits: Waits,
}

/// For a message: a number for the port by which it enters its receiver, and the least time for
/// which it holds that port. `None` if it may take no time.
pub type PortTime<'a> = &'a dyn Fn(&Message) -> Option<(u64, Time)>;

impl<'a> CriticalPath<'a> {
    /// Of `planned`, on a network whose ports each carry one message at a time.
    pub fn new(planned: &'a PlannedSchedule, port_time: PortTime<'_>) -> Self {
        let waits = Waits::new(planned, port_time);
        Self { graphs: &planned.schedule().data.graphs, iterations: planned.iterations(), waits }
    }

    /// Whether the path can say more than each rank's own compute and traffic do. It cannot if all
    /// ranks are alike and communicate once in an iteration.
    pub fn is_informative(planned: &PlannedSchedule) -> bool {
        let ops = planned.schedule().data.graphs.iter().flat_map(|graph| &graph.ops);
        ops.filter(|op| !matches!(op.action, Action::Compute(_))).nth(1).is_some()
    }

    /// A duration that the whole job cannot beat.
    pub fn duration(&self) -> Time {
        self.longest(true)
    }

    /// The same if no rank waited for one with another graph, such as another stage of a pipeline.
    pub fn busiest_rank(&self) -> Time {
        self.longest(false)
    }

    /// An iteration that starts later by some time ends later by as much. So once every rank has
    /// advanced by at least `period` in an iteration, it does in each that follows.
    fn longest(&self, ranks_wait: bool) -> Time {
        let (mut ends, mut period) = (vec![Time::ZERO; self.graphs.len()], Time::ZERO);
        let mut left = self.iterations;
        for _ in 0..left.min(MOST_ITERATIONS) {
            let starts = ends;
            ends = Iteration::new(self, ranks_wait, &starts).run();
            left -= 1;
            let steps = ends.iter().zip(&starts).map(|(&end, &start)| end - start);
            period = steps.clone().min().unwrap_or_default();
            if steps.max() == Some(period) {
                break;
            }
        }
        let last = ends.into_iter().max().unwrap_or_default();
        last.saturating_add(period.saturating_mul(left.into()))
    }
}

/// A graph's index, and an operation's within it.
type Node = (u32, u32);

/// One iteration, whose operations are visited in the order of their earliest starts.
struct Iteration<'a> {
    path: &'a CriticalPath<'a>,
    ranks_wait: bool,
    /// The dependencies that each operation still has.
    unmet: Vec<Vec<u32>>,
    /// When an operation starts, or with `true` ends.
    due: BinaryHeap<Reverse<(Time, Node, bool)>>,
    /// Of each graph.
    ends: Vec<Time>,
    /// When each graph's stream can have done the compute so far, in whichever order it runs that.
    streams: FxHashMap<(u32, u32), Time>,
    /// How many messages each channel has had, and by their place when they arrive.
    sent: Vec<u32>,
    arrivals: Vec<Option<Time>>,
    /// By their message's place: the receives that wait, and when they could end otherwise.
    receiving: FxHashMap<u32, Vec<(Node, Time)>>,
    meetings: FxHashMap<u32, Meeting>,
}

/// A collective that some of its graphs have called, and not all.
struct Meeting {
    first_call: Time,
    absent: u32,
    /// Those that wait for the rest, and when they could end otherwise.
    waiting: Vec<(Node, Time)>,
}

impl<'a> Iteration<'a> {
    fn new(path: &'a CriticalPath<'a>, ranks_wait: bool, starts: &[Time]) -> Self {
        let roots = (0..).zip(path.graphs).zip(starts).flat_map(|((index, graph), &start)| {
            graph.roots.iter().map(move |&op| Reverse((start, (index, op), false)))
        });
        Self {
            path,
            ranks_wait,
            unmet: path.graphs.iter().map(|graph| graph.needs.clone()).collect(),
            due: roots.collect(),
            ends: starts.to_vec(),
            streams: FxHashMap::default(),
            sent: vec![0; path.waits.channels.len()],
            arrivals: vec![None; path.waits.places as usize],
            receiving: FxHashMap::default(),
            meetings: FxHashMap::default(),
        }
    }

    /// When each graph ends. One that is stuck ends with the last thing that it can do.
    fn run(mut self) -> Vec<Time> {
        while let Some(Reverse((now, node @ (graph, op), is_end))) = self.due.pop() {
            let edges = self.path.graphs[graph as usize].dependents(op);
            for edge in edges.iter().filter(|edge| edge.on_start != is_end) {
                let unmet = &mut self.unmet[graph as usize][edge.later as usize];
                *unmet -= 1;
                if *unmet == 0 {
                    self.due.push(Reverse((now, (graph, edge.later), false)));
                }
            }
            if !is_end {
                self.start(node, now);
            }
        }
        self.ends
    }

    fn start(&mut self, node @ (graph, op): Node, now: Time) {
        let (least, wait) = self.path.waits.ops[graph as usize][op as usize];
        let end = now.saturating_add(least);
        match wait {
            Wait::Stream(stream) => {
                let free = self.streams.entry((graph, stream)).or_default();
                *free = now.max(*free).saturating_add(least);
                self.ends[graph as usize] = self.ends[graph as usize].max(*free);
                self.end(node, end);
            }
            _ if !self.ranks_wait => self.end(node, end),
            Wait::Nothing => self.end(node, end),
            Wait::Send { channel } => {
                self.send(channel as usize, now);
                self.end(node, end);
            }
            Wait::Receive { place } => match self.arrivals[place as usize] {
                Some(arrival) => self.end(node, end.max(arrival)),
                None => self.receiving.entry(place).or_default().push((node, end)),
            },
            Wait::Collective { meeting, graphs, needs_all } => {
                let new = || Meeting { first_call: now, absent: graphs, waiting: Vec::new() };
                let mut met = self.meetings.remove(&meeting).unwrap_or_else(new);
                // Its data may have been under way since the first member's call.
                met.waiting.push((node, met.first_call.saturating_add(least)));
                met.absent -= 1;
                if met.absent == 0 || !needs_all {
                    met.waiting.drain(..).for_each(|(node, end)| self.end(node, end.max(now)));
                }
                if met.absent > 0 {
                    self.meetings.insert(meeting, met);
                }
            }
        }
    }

    fn send(&mut self, channel: usize, now: Time) {
        let (first_place, transfer) = self.path.waits.channels[channel];
        let (place, arrival) = (first_place + self.sent[channel], now.saturating_add(transfer));
        self.sent[channel] += 1;
        self.arrivals[place as usize] = Some(arrival);
        for (node, end) in self.receiving.remove(&place).unwrap_or_default() {
            self.end(node, end.max(arrival));
        }
    }

    fn end(&mut self, node: Node, time: Time) {
        let last = &mut self.ends[node.0 as usize];
        *last = time.max(*last);
        self.due.push(Reverse((time, node, true)));
    }
}
