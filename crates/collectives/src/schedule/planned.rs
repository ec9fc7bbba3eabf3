//! A schedule whose collectives have been planned for where its ranks sit.

use std::sync::{Arc, OnceLock};

use packetloom_units::Bytes;
use rustc_hash::FxHashMap;

use super::plans::{CommunicatorPlans, indices_by_rank, plan_all};
use super::{Action, Communicator, Graph, Schedule, ScheduleError};
use crate::executor::{Executor, RankCall};
use crate::style::Style;
use crate::{
    CommunicatorId, ComputeBound, Layout, Library, Message, Operation, Protocol, Rank,
    RankLocation, RankProgram, Steering, Tuning, Workload, overhead,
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
    communicators: Vec<CommunicatorPlans>,
    /// The same for the layout backwards, made when first asked for.
    reversed: OnceLock<Vec<CommunicatorPlans>>,
    /// The row of each rank's first send.
    first_rows: Vec<u64>,
    /// Each rank's scale-up domain.
    domains: Arc<[u32]>,
    /// Each rank's first rail, and its number of NICs.
    nics: Arc<[(u16, u16)]>,
}

impl PlannedSchedule {
    pub(super) fn new(
        schedule: &Schedule,
        layout: &Layout,
        library: &Library,
    ) -> Result<Self, ScheduleError> {
        let numbers = indices_by_rank(layout);
        let locations = numbers.iter().map(|&location| layout.locations()[location as usize]);
        if !locations.clone().map(|location| location.rank).eq(0..schedule.ranks) {
            let (ranks, given) = (schedule.ranks, layout.members());
            let problem = format!("{ranks} ranks need a GPU each, but the job has {given}");
            return Err(ScheduleError::new(problem));
        }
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
            communicators: plan_all(schedule, layout, library),
            reversed: OnceLock::new(),
            first_rows: (0..schedule.ranks).map(first_row).collect(),
            nics: locations.clone().map(|location| (location.rail, location.nics)).collect(),
            domains: locations.map(|location| location.domain).collect(),
        };
        Ok(Self { planned: Arc::new(planned), steering: Arc::default() })
    }

    /// The same schedule with its rings in the order of `key`. Equal keys keep their order.
    pub fn sorted_by<K: Ord>(&self, key: impl Fn(&RankLocation) -> K) -> Self {
        let Planned { schedule, layout, library, first_rows, domains, nics, .. } = &*self.planned;
        let mut members: Vec<_> = (0..layout.members()).collect();
        members.sort_by_key(|&member| key(&layout.locations()[member as usize]));
        let layout = layout.select(members);
        let planned = Planned {
            communicators: plan_all(schedule, &layout, library),
            reversed: OnceLock::new(),
            schedule: schedule.clone(),
            library: library.clone(),
            first_rows: first_rows.clone(),
            domains: Arc::clone(domains),
            nics: Arc::clone(nics),
            layout,
        };
        Self { planned: Arc::new(planned), steering: Arc::default() }
    }

    /// The same plan under `steering`, in place of any that it had.
    pub fn steered(&self, steering: Arc<Steering>) -> Self {
        Self { planned: Arc::clone(&self.planned), steering }
    }

    /// How it is steered.
    pub fn steering(&self) -> &Steering {
        &self.steering
    }

    /// Whether it has anything to steer.
    pub fn has_collectives(&self) -> bool {
        self.planned.communicators.iter().any(|plans| !plans.kinds.is_empty())
    }

    /// The algorithm that was asked for, if it serves none of the calls.
    pub fn unused_algorithm(&self) -> Option<&'static str> {
        let is_used = self.planned.communicators.iter().any(|plans| plans.is_served);
        self.planned.library.requested.filter(|_| !is_used)
    }

    /// The operations that two ranks or more call together, and whether its algorithm supports each.
    pub fn operations(&self) -> Vec<(Operation, bool)> {
        let mut operations = Vec::new();
        let communicators = self.planned.schedule.data.communicators.iter();
        let shared = communicators.filter(|it| it.groups.iter().any(|ranks| ranks.len() > 1));
        for call in shared.flat_map(|communicator| &communicator.calls) {
            if operations.iter().all(|&(known, _)| known != call.operation) {
                let is_supported = self.planned.library.algorithm.supports(call.operation);
                operations.push((call.operation, is_supported));
            }
        }
        operations
    }

    /// How many messages all its ranks send, over the whole job.
    pub fn message_count(&self) -> u64 {
        let mut total = 0u64;
        for rank in 0..self.ranks() {
            self.for_each_message(rank, |_, count| total = total.saturating_add(count));
        }
        total.saturating_mul(self.iterations().into())
    }

    /// Visits what `src` sends in one iteration, with the number of messages that each stands for.
    fn for_each_message(&self, src: Rank, mut visit: impl FnMut(Message, u64)) {
        let Some(graph) = self.graph(src) else { return };
        for message in graph.ops.iter().filter_map(|op| self.message(src, &op.action, 0)) {
            visit(message, 1);
        }
        for &id in graph.calls.keys() {
            let repeats = &self.planned.communicators[id.0 as usize].repeats;
            for (kind, &repeats) in repeats.iter().enumerate() {
                let call = self.call_in_kind(src, id, kind);
                call.for_each_message(|message, count| visit(message, repeats * count));
            }
        }
    }

    /// How often each rank goes through its operations.
    pub fn iterations(&self) -> u32 {
        self.planned.schedule.iterations
    }

    /// Whether `message` passes through a NIC.
    pub(crate) fn is_remote(&self, message: &Message) -> bool {
        let domain = |rank: Rank| self.planned.domains.get(rank as usize);
        domain(message.src) != domain(message.dst)
    }

    /// The schedule that was planned.
    pub fn schedule(&self) -> &Schedule {
        &self.planned.schedule
    }

    /// For each of a communicator's calls, which of its distinct calls it is.
    pub(super) fn kinds(&self, id: CommunicatorId) -> &[usize] {
        &self.planned.communicators[id.0 as usize].kinds
    }

    pub(crate) fn scale(&self) -> f64 {
        self.planned.schedule.scale
    }

    pub(crate) fn graph(&self, rank: Rank) -> Option<&Arc<Graph>> {
        self.planned.schedule.graph(rank)
    }

    /// Where its ranks sit.
    pub fn layout(&self) -> &Layout {
        &self.planned.layout
    }

    /// Its algorithm, with its settings.
    pub fn library(&self) -> &Library {
        &self.planned.library
    }

    /// The settings of its algorithms.
    pub fn tuning(&self) -> &Tuning {
        &self.planned.library.tuning
    }

    /// What `rank` sends for `action` in `iteration`, if that is a send.
    pub(crate) fn message(&self, rank: Rank, action: &Action, iteration: u32) -> Option<Message> {
        let &Action::Send { to, bytes, tag, nic, ordinal } = action else { return None };
        let graph = self.graph(rank)?;
        let earlier = u64::from(iteration) * u64::from(graph.sends) + u64::from(ordinal);
        let row = Some(self.planned.first_rows[rank as usize] + earlier);
        let message = Message::new(rank, graph.peer(to, rank), bytes.scaled(self.scale()));
        let (first, nics) = self.planned.nics[rank as usize];
        let rail = Some(first + nic % nics).filter(|&rail| rail != first);
        // A schedule with a rendezvous of its own is not NCCL's, and so has no slots.
        let is_nccl = self.planned.schedule.data.rendezvous_above.is_none();
        let style = Style { protocol: Protocol::Simple, ..Style::plain(1, self.tuning()) };
        let window = overhead::window(style, self.tuning()).filter(|_| is_nccl);
        Some(Message { tag, row, rail, window, ..message })
    }

    /// Whether the sender of `message` waits for its receive, if the schedule has such a limit.
    pub(crate) fn is_rendezvous(&self, message: &Message) -> Option<bool> {
        let limit = self.planned.schedule.data.rendezvous_above?;
        // Scaled, the limit could round to the same size as a send that is one byte above it.
        let least = limit.saturating_add(Bytes::new(1)).scaled(self.scale());
        Some(message.bytes >= least.max(Bytes::new(1)))
    }

    /// The number, counted through all iterations, of a communicator's call.
    pub(crate) fn sequence(&self, id: CommunicatorId, ordinal: u32, iteration: u32) -> u64 {
        let calls = self.planned.communicators[id.0 as usize].kinds.len() as u64;
        u64::from(iteration) * calls + u64::from(ordinal)
    }

    /// Which of a communicator's distinct calls its call numbered `ordinal` is.
    pub(crate) fn kind(&self, id: CommunicatorId, ordinal: u32) -> u32 {
        self.planned.communicators[id.0 as usize].kinds[ordinal as usize] as u32
    }

    pub(super) fn communicator(&self, id: CommunicatorId) -> (&Communicator, &CommunicatorPlans) {
        let index = id.0 as usize;
        (&self.planned.schedule.data.communicators[index], &self.planned.communicators[index])
    }

    /// `rank`'s call with this sequence number.
    pub(crate) fn call(&self, rank: Rank, id: CommunicatorId, sequence: u64) -> RankCall {
        let plans = &self.planned.communicators[id.0 as usize];
        let kind = plans.kinds[(sequence % plans.kinds.len() as u64) as usize];
        let group = self.planned.schedule.data.communicators[id.0 as usize].group_of[&rank];
        let tag = u64::from(id.0) << 32 | u64::from(sequence as u32);
        let first_turn = plans.first_turn(group, sequence);
        RankCall { tag, first_turn, ..self.call_in_kind(rank, id, kind) }
    }

    pub(crate) fn call_in_kind(&self, rank: Rank, id: CommunicatorId, kind: usize) -> RankCall {
        let Planned { schedule, layout, library, communicators, reversed, .. } = &*self.planned;
        let backwards = || plan_all(schedule, &layout.select((0..layout.members()).rev()), library);
        let all =
            if self.steering.is_reversed { reversed.get_or_init(backwards) } else { communicators };
        let plans = &all[id.0 as usize];
        let group = schedule.data.communicators[id.0 as usize].group_of[&rank];
        RankCall {
            plan: Arc::clone(&plans.plans[group as usize][kind]),
            overhead: plans.overheads[group as usize][kind],
            domains: Arc::clone(&self.planned.domains),
            rank,
            member: plans.member_of[&rank],
            tag: 0,
            first_turn: 0,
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
        // Messages are large, so the map and the sort handle only their places.
        let (mut places, mut totals) = (FxHashMap::default(), Vec::new());
        self.for_each_message(src, |message: Message, repeats: u64| {
            let kind = (message.slot.is_some(), message.sum.is_some());
            let key = (message.dst, message.connection, message.rail, kind);
            let place = *places.entry(key).or_insert(totals.len());
            if place == totals.len() {
                totals.push(Message { bytes: Bytes::ZERO, padding: 0, row: None, ..message });
            }
            let total = &mut totals[place].bytes;
            *total = total.saturating_add(message.bytes.saturating_mul(repeats));
        });
        let mut places = Vec::from_iter(places);
        places.sort_unstable_by_key(|&(key, _)| key);
        for (_, place) in places {
            let total = &mut totals[place];
            total.bytes = total.bytes.saturating_mul(self.iterations().into());
            visit(total);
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

    fn has_sums(&self) -> bool {
        self.planned.communicators.iter().any(CommunicatorPlans::has_sums)
    }

    fn notifies(&self) -> bool {
        let data = &self.planned.schedule.data;
        data.rendezvous_above.is_some_and(|limit| {
            let mut ops = data.graphs.iter().flat_map(|graph| &graph.ops);
            ops.any(|op| matches!(op.action, Action::Send { bytes, .. } if bytes > limit))
        })
    }

    fn as_planned(&self) -> Option<&PlannedSchedule> {
        Some(self)
    }
}
