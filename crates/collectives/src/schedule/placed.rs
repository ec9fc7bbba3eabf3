//! A schedule whose collectives have been planned for where its ranks sit.

use std::sync::Arc;

use packetloom_units::Bytes;
use rustc_hash::FxHashMap;

use super::{Action, Communicator, Graph, Schedule, ScheduleError};
use crate::algorithms::Auto;
use crate::executor::{Executor, Part};
use crate::{
    Algorithm, Call, CommunicatorId, ComputeBound, Layout, Library, Message, Plan, Rank,
    RankProgram, Tuning, Workload,
};

pub(crate) struct Placed {
    schedule: Schedule,
    pub tuning: Tuning,
    communicators: Vec<Plans>,
    /// The row of each rank's first send.
    first_rows: Vec<u64>,
}

/// One communicator's plans. Equal calls share theirs.
struct Plans {
    /// For each call, which of the distinct calls it is.
    kinds: Vec<usize>,
    /// How often each distinct call is made in an iteration.
    repeats: Vec<u64>,
    /// By group, then by distinct call.
    plans: Vec<Vec<Arc<dyn Plan>>>,
    member_of: FxHashMap<Rank, u32>,
}

impl Placed {
    pub fn new(
        schedule: &Schedule,
        layout: &Layout,
        library: &Library,
    ) -> Result<Self, ScheduleError> {
        let seat_of = seat_numbers(layout, schedule.ranks)?;
        let plan =
            |communicator| Plans::new(communicator, schedule.scale, layout, &seat_of, library);
        let mut placed = Self {
            schedule: schedule.clone(),
            tuning: library.tuning,
            communicators: schedule.parts.communicators.iter().map(plan).collect(),
            first_rows: Vec::new(),
        };
        let mut rows = 0;
        for rank in 0..schedule.ranks {
            placed.first_rows.push(rows);
            let sends = placed.graph(rank).map_or(0, |graph| graph.sends);
            rows += u64::from(sends) * u64::from(schedule.iterations);
        }
        Ok(placed)
    }

    pub fn iterations(&self) -> u32 {
        self.schedule.iterations
    }

    pub fn scale(&self) -> f64 {
        self.schedule.scale
    }

    pub fn graph(&self, rank: Rank) -> Option<&Arc<Graph>> {
        self.schedule.parts.graph_of.get(&rank).map(|&graph| &self.schedule.parts.graphs[graph])
    }

    /// What `rank` sends for `action` in `iteration`, if that is a send.
    pub fn message(&self, rank: Rank, action: &Action, iteration: u32) -> Option<Message> {
        let &Action::Send { to, bytes, tag, ordinal } = action else { return None };
        let graph = self.graph(rank)?;
        let earlier = u64::from(iteration) * u64::from(graph.sends) + u64::from(ordinal);
        let row = Some(self.first_rows[rank as usize] + earlier);
        let message = Message::new(rank, graph.peer(to, rank), bytes.scaled(self.scale()));
        Some(Message { tag, row, ..message })
    }

    /// `rank`'s part in the call numbered `ordinal` on `communicator`, in `iteration`.
    pub fn part(&self, rank: Rank, id: CommunicatorId, ordinal: u32, iteration: u32) -> Part {
        let kinds = &self.communicators[id.0 as usize].kinds;
        let sequence = iteration.wrapping_mul(kinds.len() as u32).wrapping_add(ordinal);
        let tag = u64::from(id.0) << 32 | u64::from(sequence);
        Part { tag, ..self.part_in_kind(rank, id, kinds[ordinal as usize]) }
    }

    fn part_in_kind(&self, rank: Rank, id: CommunicatorId, kind: usize) -> Part {
        let plans = &self.communicators[id.0 as usize];
        let group = self.schedule.parts.communicators[id.0 as usize].group_of[&rank];
        Part {
            plan: Arc::clone(&plans.plans[group as usize][kind]),
            rank,
            member: plans.member_of[&rank],
            tag: 0,
            first_connection: id.0.wrapping_mul(Tuning::MAX_CHANNELS),
        }
    }
}

impl Workload for Arc<Placed> {
    fn ranks(&self) -> u32 {
        self.schedule.ranks
    }

    fn program(&self, rank: Rank) -> Box<dyn RankProgram> {
        Box::new(Executor::new(Arc::clone(self), rank))
    }

    fn demands(&self, src: Rank, visit: &mut dyn FnMut(&Message)) {
        let Some(graph) = self.graph(src) else { return };
        let mut totals = FxHashMap::<_, Bytes>::default();
        let mut add = |message: Message, repeats: u64| {
            let total = totals.entry((message.dst, message.connection, message.rail)).or_default();
            *total = total.saturating_add(message.bytes.saturating_mul(repeats));
        };
        for message in graph.ops.iter().filter_map(|op| self.message(src, &op.action, 0)) {
            add(message, 1);
        }
        for &id in graph.calls.keys() {
            for (kind, &repeats) in self.communicators[id.0 as usize].repeats.iter().enumerate() {
                self.part_in_kind(src, id, kind).for_each_message(|message| add(message, repeats));
            }
        }
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_unstable();
        for ((dst, connection, rail), bytes) in totals {
            let bytes = bytes.saturating_mul(self.iterations().into());
            visit(&Message { connection, rail, ..Message::new(src, dst, bytes) });
        }
    }

    fn listed_flows(&self, visit: &mut dyn FnMut(&Message)) {
        for rank in 0..self.ranks() {
            let Some(graph) = self.graph(rank).filter(|graph| graph.sends > 0) else { continue };
            for iteration in 0..self.iterations() {
                let sends =
                    graph.ops.iter().filter_map(|op| self.message(rank, &op.action, iteration));
                sends.for_each(|message| visit(&message));
            }
        }
    }

    fn compute_bound(&self, rank: Rank) -> ComputeBound {
        let once = self.graph(rank).map(|graph| graph.compute).unwrap_or_default();
        let [critical_path, silent] = [once.critical_path, once.silent]
            .map(|time| time.scaled(self.scale()).saturating_mul(self.iterations().into()));
        ComputeBound::new(critical_path, silent)
    }
}

impl Plans {
    fn new(
        communicator: &Communicator,
        scale: f64,
        layout: &Layout,
        seat_of: &[u32],
        library: &Library,
    ) -> Self {
        let (distinct, kinds) = distinct_calls(&communicator.calls);
        let mut repeats = vec![0; distinct.len()];
        kinds.iter().for_each(|&kind| repeats[kind] += 1);
        let (mut plans, mut member_of) = (Vec::new(), FxHashMap::default());
        for ranks in &communicator.groups {
            let mut seats: Vec<_> = ranks.iter().map(|&rank| seat_of[rank as usize]).collect();
            seats.sort_unstable();
            let group = layout.select(seats);
            member_of.extend(group.ranks().into_iter().zip(0..));
            let plan = |call: &Call| {
                let root = member_of[&ranks[call.root as usize]];
                plan_call(&Call { size: call.size.scaled(scale), root, ..*call }, &group, library)
            };
            plans.push(distinct.iter().map(plan).collect());
        }
        Self { kinds, repeats, plans, member_of }
    }
}

fn plan_call(call: &Call, group: &Layout, library: &Library) -> Arc<dyn Plan> {
    if library.algorithm.supports(call.operation) {
        library.algorithm.plan(call, group, &library.tuning).into()
    } else {
        Auto::default().plan(call, group, &library.tuning).into()
    }
}

/// The distinct calls, and which of them each call is.
fn distinct_calls(calls: &[Call]) -> (Vec<Call>, Vec<usize>) {
    let (mut distinct, mut known) = (Vec::new(), FxHashMap::default());
    let kind = |call: &Call| {
        let key = (call.operation, call.size, call.root, call.skew.to_bits(), call.returning);
        *known.entry(key).or_insert_with(|| {
            distinct.push(*call);
            distinct.len() - 1
        })
    };
    let kinds = calls.iter().map(kind).collect();
    (distinct, kinds)
}

/// Each rank's position in `layout`, which must seat every rank once.
fn seat_numbers(layout: &Layout, ranks: u32) -> Result<Vec<u32>, ScheduleError> {
    let mut seats: Vec<_> = (0..layout.members()).collect();
    let rank_at = |seat: &u32| layout.seats()[*seat as usize].rank;
    seats.sort_by_key(rank_at);
    if seats.iter().map(rank_at).eq(0..ranks) {
        return Ok(seats);
    }
    let given = layout.members();
    Err(ScheduleError::new(format!("{ranks} ranks need a GPU each, but the job has {given}")))
}
