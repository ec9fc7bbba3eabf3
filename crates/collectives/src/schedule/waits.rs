//! What each operation is sure to wait for, on every rank that shares its graph and in every run.
//!
//! Where that is not certain, as with a wildcard or with groups that mix graphs unevenly, it is
//! taken to wait for nothing.

use std::collections::BTreeMap;

use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use super::critical_path::PortTime;
use super::{Action, Graph, PlannedSchedule};
use crate::executor::EAGER_LIMIT;
use crate::{Call, CommunicatorId, Operation, Rank};

/// Finding the order of a graph's receives may take so many passes over it.
const ORDERING_PASSES: usize = 16;

pub(super) struct Waits {
    /// By graph and operation: the least time that it takes, and what else ends it or follows from it.
    pub ops: Vec<Vec<(Time, Wait)>>,
    /// For each channel: the place of its first message, and the least time that any of them takes.
    pub channels: Vec<(u32, Time)>,
    /// The messages of all channels.
    pub places: u32,
}

#[derive(Clone, Copy)]
pub(super) enum Wait {
    Nothing,
    /// A compute that holds this stream.
    Stream(u32),
    Send {
        channel: u32,
    },
    /// It cannot end before the message in this place has arrived.
    Receive {
        place: u32,
    },
    /// The call that so many `graphs` make together. If it `needs_all`, none ends it before all
    /// have started.
    Collective {
        meeting: u32,
        graphs: u32,
        needs_all: bool,
    },
}

/// The messages with one tag from each rank of one graph to its peer in another.
#[derive(Default)]
struct Channel {
    sends: Vec<u32>,
    receives: Vec<u32>,
    /// The least time of any, and the least that any takes after its receive has started.
    least: Option<[Time; 2]>,
}

impl Waits {
    pub fn new(planned: &PlannedSchedule, port_time: PortTime<'_>) -> Self {
        let compute = |op: &super::Op| match op.action {
            Action::Compute(time) => {
                (time.scaled(planned.scale()), op.stream.map_or(Wait::Nothing, Wait::Stream))
            }
            _ => (Time::ZERO, Wait::Nothing),
        };
        let graphs = planned.schedule().data.graphs.iter();
        let ops = graphs.map(|graph| graph.ops.iter().map(compute).collect()).collect();
        let mut waits = Self { ops, channels: Vec::new(), places: 0 };
        waits.add_messages(planned, port_time);
        waits.add_collectives(planned, port_time);
        waits
    }

    fn add_messages(&mut self, planned: &PlannedSchedule, port_time: PortTime<'_>) {
        let graphs = &planned.schedule().data.graphs;
        // By the first sender, the first receiver and the tag.
        let mut channels = BTreeMap::<(Rank, Rank, u64), Channel>::new();
        for (graph, ops) in graphs.iter().zip(&mut self.ops) {
            let (mut partners, mut times) = (FxHashMap::default(), FxHashMap::default());
            let mut partner =
                |peer| *partners.entry(peer).or_insert_with(|| partner(planned, graph, peer));
            for (index, op) in (0..).zip(&graph.ops) {
                match op.action {
                    Action::Send { to, bytes, tag, nic, .. } => {
                        let find = || send_times(planned, graph, &op.action, port_time);
                        let [own, transfer, exposed] =
                            *times.entry((to, bytes, nic)).or_insert_with(find);
                        ops[index as usize].0 = own;
                        let Some(dst) = partner(to) else { continue };
                        let channel = channels.entry((graph.ranks[0], dst, tag)).or_default();
                        let least = channel.least.get_or_insert([Time::MAX; 2]);
                        *least = [least[0].min(transfer), least[1].min(exposed)];
                        channel.sends.push(index);
                    }
                    Action::Receive { from: Some(from), tag: Some(tag), .. } => {
                        let Some(src) = partner(from) else { continue };
                        channels
                            .entry((src, graph.ranks[0], tag))
                            .or_default()
                            .receives
                            .push(index);
                    }
                    _ => {}
                }
            }
        }
        let mut budgets = Vec::from_iter(graphs.iter().map(|it| ORDERING_PASSES * it.ops.len()));
        for ((src, dst, _), Channel { sends, receives, least }) in channels {
            // A message that is left over could serve a receive of the next iteration.
            let Some([transfer, exposed]) = least.filter(|_| sends.len() == receives.len()) else {
                continue;
            };
            let [from, to] = [src, dst].map(|rank| planned.schedule().data.graph_of[&rank]);
            let channel = self.channels.len() as u32;
            sends.iter().for_each(|&op| self.ops[from][op as usize].1 = Wait::Send { channel });
            // A receive that follows `k` others needs `k + 1` messages, in whichever order they come.
            let mut place = self.places;
            for (nth, &op) in receives.iter().enumerate() {
                let is_next =
                    nth > 0 && follows(&graphs[to], receives[nth - 1], op, &mut budgets[to]);
                place = if is_next { place + 1 } else { self.places };
                self.ops[to][op as usize] = (exposed, Wait::Receive { place });
            }
            self.channels.push((self.places, transfer));
            self.places += sends.len() as u32;
        }
    }

    fn add_collectives(&mut self, planned: &PlannedSchedule, port_time: PortTime<'_>) {
        let (data, mut meetings) = (&planned.schedule().data, 0);
        // By communicator and graph: its first meeting, how many graphs meet, and each kind's time.
        let mut callers = FxHashMap::default();
        for (id, communicator) in (0..).map(CommunicatorId).zip(&data.communicators) {
            let Some(sets) = sets_of_graphs(planned, &communicator.groups) else { continue };
            let mut times = receiving_times(planned, id, port_time);
            for set in sets {
                for graph in &set {
                    let times = times.remove(graph).unwrap_or_default();
                    callers.insert((id, *graph), (meetings, set.len() as u32, times));
                }
                meetings += communicator.calls.len() as u32;
            }
        }
        let largest = |groups: &[Vec<Rank>]| groups.iter().map(Vec::len).max().unwrap_or(0);
        let members = Vec::from_iter(data.communicators.iter().map(|it| largest(&it.groups)));
        for (index, graph) in data.graphs.iter().enumerate() {
            for (op, wait) in graph.ops.iter().zip(&mut self.ops[index]) {
                if let Action::Collective { communicator: id, ordinal, .. } = op.action
                    && let Some(&(first, graphs, ref times)) = callers.get(&(id, index))
                {
                    let call = &data.communicators[id.0 as usize].calls[ordinal as usize];
                    let size = call.size.scaled(planned.scale());
                    let needs_all = needs_all(call, size, members[id.0 as usize]);
                    let time = times[planned.kinds(id)[ordinal as usize]];
                    *wait =
                        (time, Wait::Collective { meeting: first + ordinal, graphs, needs_all });
                }
            }
        }
    }
}

/// `peer`, if the ranks of `graph` have as their peers the ranks of one graph, in the same order.
fn partner(planned: &PlannedSchedule, graph: &Graph, peer: Rank) -> Option<Rank> {
    let peers = graph.ranks.iter().map(|&rank| graph.peer(peer, rank));
    peers.eq(planned.graph(peer)?.ranks.iter().copied()).then_some(peer)
}

/// The least, over the ranks of `graph`, of three times: from the send's start to its end, from
/// there to the arrival, and from the receive's start to the arrival.
fn send_times(
    planned: &PlannedSchedule,
    graph: &Graph,
    send: &Action,
    port_time: PortTime<'_>,
) -> [Time; 3] {
    let messages = graph.ranks.iter().filter_map(|&rank| planned.message(rank, send, 0));
    let timed = messages.map(|it| (port_time(&it).map_or(Time::ZERO, |(_, time)| time), it));
    let Some((transfer, message)) = timed.min_by_key(|&(time, _)| time) else {
        return [Time::ZERO; 3];
    };
    let awaits_receive = message.window.is_some_and(|room| message.bytes.get() > room.get().into());
    let awaits_arrival = planned.is_rendezvous(&message).unwrap_or(message.bytes > EAGER_LIMIT);
    [awaits_arrival, true, awaits_receive].map(|counts| if counts { transfer } else { Time::ZERO })
}

/// Whether `later` cannot start until `earlier` has ended, by way of the operations between them.
fn follows(graph: &Graph, earlier: u32, later: u32, budget: &mut usize) -> bool {
    let span = (later - earlier) as usize;
    let Some(left) = budget.checked_sub(span) else { return false };
    *budget = left;
    let mut is_reached = vec![false; span + 1];
    is_reached[0] = true;
    for op in earlier..later {
        if is_reached[(op - earlier) as usize] {
            let edges = graph.dependents(op).iter().filter(|edge| op > earlier || !edge.on_start);
            for edge in edges.filter(|edge| (op..=later).contains(&edge.later)) {
                is_reached[(edge.later - earlier) as usize] = true;
            }
        }
    }
    is_reached[span]
}

/// The distinct sets of graphs that the `groups` run, if no graph is in two of them.
fn sets_of_graphs(planned: &PlannedSchedule, groups: &[Vec<Rank>]) -> Option<Vec<Vec<usize>>> {
    fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
        items.sort_unstable();
        items.dedup();
        items
    }
    let graph_of = |rank| planned.schedule().data.graph_of.get(rank).copied();
    let sets = groups
        .iter()
        .map(|ranks| Some(distinct(ranks.iter().map(graph_of).collect::<Option<_>>()?)));
    let sets = distinct(sets.collect::<Option<_>>()?);
    let all = sets.concat();
    (all.len() == distinct(all).len()).then_some(sets)
}

/// By graph and kind of call: the least time that any of its ranks needs to take in its data.
fn receiving_times(
    planned: &PlannedSchedule,
    id: CommunicatorId,
    port_time: PortTime<'_>,
) -> FxHashMap<usize, Vec<Time>> {
    let data = &planned.schedule().data;
    let kinds = planned.kinds(id).iter().max().map_or(0, |last| last + 1);
    let mut times = FxHashMap::default();
    for ranks in &data.communicators[id.0 as usize].groups {
        let (mut ports, mut busiest) = (FxHashMap::default(), FxHashMap::default());
        for kind in 0..kinds {
            for &rank in ranks {
                planned.call_in_kind(rank, id, kind).for_each_message(|message, count| {
                    // What comes back from a sum is not the message that went in.
                    if let Some((port, time)) =
                        port_time(&message).filter(|_| message.sum.is_none())
                    {
                        let total: &mut Time = ports.entry((message.dst, port)).or_default();
                        *total = total.saturating_add(time.saturating_mul(count));
                    }
                });
            }
            for ((rank, _), time) in ports.drain() {
                let most = busiest.entry(rank).or_insert(time);
                *most = time.max(*most);
            }
            for rank in ranks {
                let own =
                    times.entry(data.graph_of[rank]).or_insert_with(|| vec![Time::MAX; kinds]);
                own[kind] = busiest.remove(rank).unwrap_or_default().min(own[kind]);
            }
        }
    }
    times
}

/// Whether every member's result has a part of every other's buffer, of this `size`.
fn needs_all(call: &Call, size: Bytes, members: usize) -> bool {
    match call.operation {
        Operation::Allreduce => size > Bytes::ZERO,
        Operation::Allgather | Operation::ReduceScatter | Operation::Alltoall => {
            call.skew == 0.0 && size.get() >= members as u64
        }
        _ => false,
    }
}
