//! Has an algorithm plan each distinct call of each communicator, once for each of its groups.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Communicator, Schedule};
use crate::algorithms::{Auto, Domains};
use crate::overhead::Overhead;
use crate::{Algorithm, Call, Layout, Library, Plan, Rank};

/// One communicator's plans. Equal calls share theirs.
pub(super) struct CommunicatorPlans {
    /// For each call, which of the distinct calls it is.
    pub kinds: Vec<usize>,
    /// The distinct calls, before scaling.
    pub distinct: Vec<Call>,
    /// How often each distinct call is made in an iteration.
    pub repeats: Vec<u64>,
    /// By group, then by distinct call.
    pub plans: Vec<Vec<Arc<dyn Plan>>>,
    /// In the same order.
    pub overheads: Vec<Vec<Overhead>>,
    pub member_of: FxHashMap<Rank, u32>,
    /// Whether the library's own algorithm serves any call between two ranks or more.
    pub is_served: bool,
    /// By group: the sums before each call of an iteration, and in all. Empty if it has none.
    turns: Vec<Vec<u32>>,
}

/// The plans of each communicator.
pub(super) fn plan_all(
    schedule: &Schedule,
    layout: &Layout,
    library: &Library,
) -> Vec<CommunicatorPlans> {
    let index_of = indices_by_rank(layout);
    let plan = |communicator| {
        CommunicatorPlans::new(communicator, schedule.scale, layout, &index_of, library)
    };
    schedule.data.communicators.iter().map(plan).collect()
}

impl CommunicatorPlans {
    fn new(
        communicator: &Communicator,
        scale: f64,
        layout: &Layout,
        index_of: &[u32],
        library: &Library,
    ) -> Self {
        let (distinct, kinds) = distinct_calls(&communicator.calls);
        let mut repeats = vec![0; distinct.len()];
        kinds.iter().for_each(|&kind| repeats[kind] += 1);
        let (mut plans, mut overheads, mut member_of) =
            (Vec::new(), Vec::new(), FxHashMap::default());
        let mut is_served = false;
        for ranks in &communicator.groups {
            let mut locations: Vec<_> = ranks.iter().map(|&rank| index_of[rank as usize]).collect();
            locations.sort_unstable();
            let group = layout.select(locations);
            member_of.extend(group.ranks().into_iter().zip(0..));
            let serves = |call: &Call| library.algorithm.serves(call.operation, &group);
            is_served = is_served || (ranks.len() > 1 && distinct.iter().any(serves));
            let plan = |call: &Call| {
                let root = member_of[&ranks[call.root as usize]];
                plan_call(&Call { size: call.size.scaled(scale), root, ..*call }, &group, library)
            };
            let planned: Vec<_> = distinct.iter().map(plan).collect();
            overheads.push(overheads_of(&planned, &group, library));
            plans.push(planned);
        }
        let turns = plans.iter().map(|plans: &Vec<_>| count_turns(plans, &kinds)).collect();
        Self { kinds, distinct, repeats, plans, overheads, member_of, is_served, turns }
    }

    pub fn has_sums(&self) -> bool {
        self.turns.iter().any(|turns| !turns.is_empty())
    }

    /// How many sums a channel of `group` has before the call with this sequence number.
    pub fn first_turn(&self, group: u32, sequence: u64) -> u32 {
        let Some((&all, before)) = self.turns[group as usize].split_last() else { return 0 };
        let (iteration, call) = (sequence / before.len() as u64, sequence % before.len() as u64);
        all.wrapping_mul(iteration as u32).wrapping_add(before[call as usize])
    }
}

fn count_turns(plans: &[Arc<dyn Plan>], kinds: &[usize]) -> Vec<u32> {
    if !plans.iter().any(|plan| plan.has_sums()) {
        return Vec::new();
    }
    let mut turns = 0u32;
    let ends = kinds.iter().map(|&kind| &plans[kind]).map(|plan| {
        let sums = if plan.has_sums() { plan.pipeline().pieces_per_channel() } else { 0 };
        turns = turns.wrapping_add(sums);
        turns
    });
    std::iter::once(0).chain(ends).collect()
}

fn plan_call(call: &Call, group: &Layout, library: &Library) -> Arc<dyn Plan> {
    if library.algorithm.supports(call.operation) {
        library.algorithm.plan(call, group, &library.tuning).into()
    } else {
        Auto::default().plan(call, group, &library.tuning).into()
    }
}

fn overheads_of(plans: &[Arc<dyn Plan>], group: &Layout, library: &Library) -> Vec<Overhead> {
    let domains = Domains::new(group);
    let overhead = |pipeline| Overhead::new(pipeline, &domains, group.speeds(), &library.tuning);
    plans.iter().map(|plan| overhead(plan.pipeline())).collect()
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

/// Each rank's position in `layout`.
pub(super) fn indices_by_rank(layout: &Layout) -> Vec<u32> {
    let mut locations: Vec<_> = (0..layout.members()).collect();
    locations.sort_by_key(|&location| layout.locations()[location as usize].rank);
    locations
}
