//! Puts scripts and communicators together, and checks that they agree.

use std::sync::Arc;

use packetloom_units::Bytes;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Action, Communicator, Graph, Schedule, ScheduleData, ScheduleError, Script};
use crate::{Call, Rank};

/// Builds a [`Schedule`]. A rank that is given no script does nothing.
#[derive(Debug)]
pub struct ScheduleBuilder {
    ranks: u32,
    data: ScheduleData,
}

/// Names a communicator within its schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CommunicatorId(pub(crate) u32);

impl ScheduleBuilder {
    /// An empty schedule for `ranks` ranks.
    pub fn new(ranks: u32) -> Self {
        Self { ranks, data: ScheduleData::default() }
    }

    /// Makes a send of more than `limit` finish when a receive has matched it, and any other at
    /// once, as in LogGOPSim. The limit scales with the schedule.
    pub fn rendezvous_above(&mut self, limit: Bytes) {
        self.data.rendezvous_above = Some(limit);
    }

    /// Adds a communicator: disjoint groups of ranks, such as all the tensor-parallel groups of a
    /// pipeline stage. Every group makes the same calls, each among its own ranks.
    pub fn communicator(
        &mut self,
        name: impl Into<String>,
        mut groups: Vec<Vec<Rank>>,
    ) -> Result<CommunicatorId, ScheduleError> {
        let name = name.into();
        groups.retain(|group| !group.is_empty());
        let mut group_of = FxHashMap::default();
        for (index, group) in (0..).zip(&groups) {
            for &rank in group {
                let fail = |problem| Err(ScheduleError::new(format!("group `{name}` {problem}")));
                if rank >= self.ranks {
                    return fail(format!("lists rank {rank}, but {}", self.range()));
                } else if group_of.insert(rank, index).is_some() {
                    return fail(format!("lists rank {rank} twice"));
                }
            }
        }
        self.data.communicators.push(Communicator {
            name,
            groups,
            group_of,
            calls: Vec::new(),
            uneven_calls: 0,
        });
        Ok(CommunicatorId(self.data.communicators.len() as u32 - 1))
    }

    /// Gives `script` to each of `ranks`, which share one copy. It is written for the first of
    /// them; for another, each peer of a send or receive moves by as much as the rank does.
    pub fn assign(&mut self, ranks: &[Rank], script: Script) -> Result<(), ScheduleError> {
        if ranks.is_empty() {
            return Ok(());
        }
        let graph = Graph::new(script, ranks)?;
        for &rank in ranks {
            if rank >= self.ranks {
                return Err(ScheduleError::new(format!(
                    "there is no rank {rank}: {}",
                    self.range()
                )));
            } else if self.data.graph_of.insert(rank, self.data.graphs.len()).is_some() {
                return Err(ScheduleError::new(format!("rank {rank} is described twice")));
            }
        }
        self.check_peers(&graph)?;
        self.check_membership(&graph)?;
        self.data.graphs.push(Arc::new(graph));
        Ok(())
    }

    /// The schedule, of one iteration, if the ranks of each communicator make the same calls.
    /// Where they state different sizes for one call, the largest counts.
    pub fn build(mut self) -> Result<Schedule, ScheduleError> {
        for index in 0..self.data.communicators.len() {
            let (calls, uneven_calls) = self.agreed_calls(CommunicatorId(index as u32))?;
            self.data.communicators[index].calls = calls;
            self.data.communicators[index].uneven_calls = uneven_calls;
        }
        Ok(Schedule { ranks: self.ranks, iterations: 1, scale: 1.0, data: Arc::new(self.data) })
    }

    fn range(&self) -> String {
        format!("the ranks are 0 to {}", self.ranks.saturating_sub(1))
    }

    fn check_peers(&self, graph: &Graph) -> Result<(), ScheduleError> {
        let extremes = [graph.ranks.iter().min(), graph.ranks.iter().max()];
        for (index, op) in (0..).zip(&graph.ops) {
            let (Action::Send { to: peer, .. } | Action::Receive { from: Some(peer), .. }) =
                op.action
            else {
                continue;
            };
            for &rank in extremes.into_iter().flatten() {
                let peer = graph.peer(peer, rank);
                if peer >= self.ranks {
                    let range = self.range();
                    let problem = format!("`{op}` of rank {rank} names rank {peer}, but {range}");
                    return Err(ScheduleError::at(index, problem));
                }
            }
        }
        Ok(())
    }

    fn check_membership(&self, graph: &Graph) -> Result<(), ScheduleError> {
        for id in graph.calls.keys() {
            let Communicator { name, group_of, .. } = &self.data.communicators[id.0 as usize];
            if let Some(rank) = graph.ranks.iter().find(|rank| !group_of.contains_key(rank)) {
                return Err(ScheduleError::new(format!(
                    "rank {rank} calls a collective of group `{name}`, to which it does not belong"
                )));
            }
        }
        Ok(())
    }

    /// A communicator's calls, and for how many of them its ranks state different sizes.
    fn agreed_calls(&self, id: CommunicatorId) -> Result<(Vec<Call>, u64), ScheduleError> {
        let Communicator { name, groups, .. } = &self.data.communicators[id.0 as usize];
        let fail = |problem| ScheduleError::new(format!("in group `{name}`, {problem}"));
        let graph_of = |rank: &Rank| self.data.graph_of.get(rank).copied();
        let calls_of = |rank: &Rank| {
            let calls = graph_of(rank).and_then(|graph| self.data.graphs[graph].calls.get(&id));
            calls.map_or(&[][..], Vec::as_slice)
        };
        let mut ranks = groups.concat();
        ranks.dedup_by_key(|rank| graph_of(rank));
        let Some(first) = ranks.first() else { return Ok((Vec::new(), 0)) };

        let mut agreed = calls_of(first).to_vec();
        for rank in &ranks {
            merge_calls(&mut agreed, calls_of(rank)).map_err(|(ours, theirs)| {
                fail(format!("rank {first} calls {ours}, but rank {rank} calls {theirs}"))
            })?;
        }
        let is_uneven =
            |&at: &usize| ranks.iter().any(|rank| calls_of(rank)[at].size != agreed[at].size);
        let uneven = (0..agreed.len()).filter(is_uneven).count() as u64;
        let smallest = groups.iter().map(Vec::len).min().unwrap_or(0);
        match agreed.iter().find(|call| call.root as usize >= smallest) {
            Some(call) => Err(fail(format!("root {} is not among {smallest} ranks", call.root))),
            None => Ok((agreed, uneven)),
        }
    }
}

/// Raises the sizes of `agreed` to those of `calls`, or says how each differs from the other.
fn merge_calls(agreed: &mut [Call], calls: &[Call]) -> Result<(), (String, String)> {
    if agreed.len() != calls.len() {
        return Err((format!("{} collectives", agreed.len()), calls.len().to_string()));
    }
    for (number, (ours, theirs)) in (1..).zip(agreed.iter_mut().zip(calls)) {
        if ours.operation != theirs.operation {
            let ours = format!("{} as its collective number {number}", ours.operation);
            return Err((ours, theirs.operation.to_string()));
        }
        ours.size = ours.size.max(theirs.size);
    }
    Ok(())
}
