//! A schedule whose collectives have been planned for where its ranks sit.

use std::sync::Arc;

use packetloom_units::Bytes;
use rustc_hash::FxHashMap;

use super::{Action, Communicator, Graph, Schedule, ScheduleError};
use crate::algorithms::Auto;
use crate::executor::{Executor, Part};
use crate::{
    Algorithm, Call, CommunicatorId, ComputeBound, Layout, Library, Message, Plan, Rank,
    RankProgram, Steering, Tuning, Workload,
};

/// A schedule with its collectives planned for where its ranks sit. It is cheap to clone.
#[derive(Clone)]
pub struct PlannedSchedule {
    planned: Arc<Planned>,
    steering: Arc<Steering>,
}

struct Planned {
    schedule: Schedule,
    layout: Layout,
    library: Library,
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

impl PlannedSchedule {
    pub(super) fn new(
        schedule: &Schedule,
        layout: &Layout,
        library: &Library,
    ) -> Result<Self, ScheduleError> {
        let seat_of = seat_numbers(layout, schedule.ranks)?;
        let plan =
            |communicator| Plans::new(communicator, schedule.scale, layout, &seat_of, library);
        let mut rows = 0;
        let first_row = |rank| {
            let sends = schedule.graph(rank).map_or(0, |graph| u64::from(graph.sends));
            let next = rows + sends * u64::from(schedule.iterations);
            std::mem::replace(&mut rows, next)
        };
        let planned = Planned {
            schedule: schedule.clone(),
            layout: layout.clone(),
            library: library.clone(),
            communicators: schedule.parts.communicators.iter().map(plan).collect(),
            first_rows: (0..schedule.ranks).map(first_row).collect(),
        };
        Ok(Self { planned: Arc::new(planned), steering: Arc::default() })
    }

    /// Where its ranks sit, in the order of its rings.
    pub fn layout(&self) -> &Layout {
        &self.planned.layout
    }

    /// The same schedule, unsteered, with its rings in the order of `layout`.
    pub fn reordered(&self, layout: &Layout) -> Result<Self, ScheduleError> {
        Self::new(&self.planned.schedule, layout, &self.planned.library)
    }

    /// The same plan under `steering`.
    pub fn steered(&self, steering: Steering) -> Self {
        Self { planned: Arc::clone(&self.planned), steering: Arc::new(steering) }
    }

    /// How often each rank goes through its operations.
    pub fn iterations(&self) -> u32 {
        self.planned.schedule.iterations
    }

    pub(crate) fn scale(&self) -> f64 {
        self.planned.schedule.scale
    }

    pub(crate) fn graph(&self, rank: Rank) -> Option<&Arc<Graph>> {
        self.planned.schedule.graph(rank)
    }

    pub(crate) fn tuning(&self) -> &Tuning {
        &self.planned.library.tuning
    }

    /// What `rank` sends for `action` in `iteration`, if that is a send.
    pub(crate) fn message(&self, rank: Rank, action: &Action, iteration: u32) -> Option<Message> {
        let &Action::Send { to, bytes, tag, ordinal } = action else { return None };
        let graph = self.graph(rank)?;
        let earlier = u64::from(iteration) * u64::from(graph.sends) + u64::from(ordinal);
        let row = Some(self.planned.first_rows[rank as usize] + earlier);
        let message = Message::new(rank, graph.peer(to, rank), bytes.scaled(self.scale()));
        Some(Message { tag, row, ..message })
    }

    /// The number, counted through all iterations, of a communicator's call.
    pub(crate) fn sequence(&self, id: CommunicatorId, ordinal: u32, iteration: u32) -> u64 {
        let calls = self.planned.communicators[id.0 as usize].kinds.len() as u64;
        u64::from(iteration) * calls + u64::from(ordinal)
    }

    /// `rank`'s part in the call with this sequence number.
    pub(crate) fn part(&self, rank: Rank, id: CommunicatorId, sequence: u64) -> Part {
        let kinds = &self.planned.communicators[id.0 as usize].kinds;
        let tag = u64::from(id.0) << 32 | u64::from(sequence as u32);
        Part { tag, ..self.part_in_kind(rank, id, kinds[(sequence % kinds.len() as u64) as usize]) }
    }

    fn part_in_kind(&self, rank: Rank, id: CommunicatorId, kind: usize) -> Part {
        let plans = &self.planned.communicators[id.0 as usize];
        let group = self.planned.schedule.parts.communicators[id.0 as usize].group_of[&rank];
        Part {
            plan: Arc::clone(&plans.plans[group as usize][kind]),
            rank,
            member: plans.member_of[&rank],
            tag: 0,
            steering: Arc::clone(&self.steering),
            first_connection: id.0.wrapping_mul(Tuning::MAX_CHANNELS),
        }
    }
}

impl Workload for PlannedSchedule {
    fn ranks(&self) -> u32 {
        self.planned.schedule.ranks
    }

    fn program(&self, rank: Rank) -> Box<dyn RankProgram> {
        Box::new(Executor::new(self.clone(), rank))
    }

    fn demands(&self, src: Rank, visit: &mut dyn FnMut(&Message)) {
        let Some(graph) = self.graph(src) else { return };
        let mut totals = FxHashMap::<_, Message>::default();
        let mut add = |message: Message, repeats: u64| {
            let key = (message.dst, message.connection, message.rail, message.slot.is_some());
            let empty = Message { bytes: Bytes::ZERO, row: None, ..message };
            let total = &mut totals.entry(key).or_insert(empty).bytes;
            *total = total.saturating_add(message.bytes.saturating_mul(repeats));
        };
        for message in graph.ops.iter().filter_map(|op| self.message(src, &op.action, 0)) {
            add(message, 1);
        }
        for &id in graph.calls.keys() {
            for (kind, &repeats) in
                self.planned.communicators[id.0 as usize].repeats.iter().enumerate()
            {
                self.part_in_kind(src, id, kind).for_each_message(|message| add(message, repeats));
            }
        }
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_unstable_by_key(|&(key, _)| key);
        for (_, total) in totals {
            visit(&Message {
                bytes: total.bytes.saturating_mul(self.iterations().into()),
                ..total
            });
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

    fn as_planned(&self) -> Option<&PlannedSchedule> {
        Some(self)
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
