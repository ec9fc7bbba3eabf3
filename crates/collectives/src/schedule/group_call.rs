//! One collective seen whole, by an engine that does not run its messages.

use std::sync::Arc;

use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use super::Graph;
use crate::executor::RankCall;
use crate::overhead::{Overhead, time_to_copy};
use crate::style::Family;
use crate::{Call, Choice, CommunicatorId, Message, Piece, PlannedSchedule, Rank, Step, Transfer};

/// A plan with more steps than this is a ring, in which every member sends in every step.
const MOST_STEPS_FOLLOWED: u32 = 32;

/// One of a communicator's distinct calls, as one of its groups makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupCall {
    /// The communicator.
    pub communicator: CommunicatorId,
    /// Which of its groups.
    pub group: u32,
    /// Which of its distinct calls.
    pub kind: u32,
}

/// What a collective takes besides the time for which its busiest link is busy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct IdleTiming {
    /// Its time if no message waited for another.
    pub unloaded: Time,
    /// For how long a member's link idles at the start and the end: the launch, and filling the pipeline.
    pub fill: Time,
    /// Whether it is a ring or a chain, whose connections all go at the pace of the slowest.
    pub is_ring: bool,
    /// The steps of each piece.
    pub steps: u32,
    /// Its channels, which advance each by itself.
    pub channels: u32,
    /// How many times its pieces under way are replaced by the next.
    pub rounds: u32,
    overhead: Overhead,
}

impl IdleTiming {
    pub(super) fn with(overhead: Overhead) -> Self {
        Self { overhead, ..Self::default() }
    }

    /// The seconds for which a GPU is busy with so many `messages`, of so much `data` in all.
    pub fn copying(&self, data: Bytes, messages: u64, is_remote: bool) -> f64 {
        let Overhead { rate, forwards, occupancy, .. } = self.overhead;
        let work = time_to_copy(rate, data).saturating_add(occupancy.saturating_mul(messages));
        if is_remote && !forwards { 0.0 } else { work.as_secs_f64() }
    }

    /// The same for its host, if they go to the network; and the part of that which its very last
    /// message does not wait for.
    pub fn posting(&self, data: Bytes, messages: u64) -> (f64, f64) {
        let (overhead, each) = (self.overhead, data / messages.max(1));
        let [whole, slice] = [each, overhead.first_slice(each)]
            .map(|bytes| overhead.time_to_post(bytes).as_secs_f64());
        (messages as f64 * whole, slice)
    }
}

/// When a member first and last sends one piece, and when it is done with it.
#[derive(Clone, Copy, Default)]
struct Passage {
    sends: Option<(Time, Time)>,
    end: Time,
}

impl PlannedSchedule {
    /// The number of `rank`'s group in a communicator to which it belongs.
    pub fn group_of(&self, communicator: CommunicatorId, rank: Rank) -> u32 {
        self.communicator(communicator).0.group_of[&rank]
    }

    /// The ranks of a group.
    pub fn members(&self, communicator: CommunicatorId, group: u32) -> &[Rank] {
        &self.communicator(communicator).0.groups[group as usize]
    }

    /// What is called, at the schedule's scale.
    pub fn call_of(&self, call: GroupCall) -> Call {
        let stated = self.communicator(call.communicator).1.distinct[call.kind as usize];
        Call { size: stated.size.scaled(self.scale()), ..stated }
    }

    /// Whether a rank that has ended its only collective also waits for its own sends to be
    /// acknowledged, since its next iteration opens with compute.
    pub fn drains_after(&self, call: GroupCall, rank: Rank) -> bool {
        let is_only_call =
            |graph: &Graph| graph.ops.len() == 2 && graph.calls.contains_key(&call.communicator);
        let drains = |graph: &Arc<Graph>| is_only_call(graph) && graph.compute.silent > Time::ZERO;
        self.iterations() > 1 && self.graph(rank).is_some_and(drains)
    }

    /// What was chosen for `call`.
    pub fn choice(&self, call: GroupCall) -> Choice {
        let plans = &self.communicator(call.communicator).1.plans[call.group as usize];
        plans[call.kind as usize].pipeline().style().choice(self.library().requested)
    }

    /// The first call of its first group, if it has any.
    pub fn first_call(&self) -> Option<GroupCall> {
        let communicator = CommunicatorId(0);
        let calls = &self.schedule().data.communicators.first()?.calls;
        (!calls.is_empty()).then_some(GroupCall { communicator, group: 0, kind: 0 })
    }

    /// Visits what `rank` sends in `call`, with the number of messages that each stands for.
    pub fn messages_of(&self, call: GroupCall, rank: Rank, visit: impl FnMut(Message, u64)) {
        self.call_in_kind(rank, call.communicator, call.kind as usize).for_each_message(visit);
    }

    /// An estimate from the way of its first piece, where a lone message takes its `delay`.
    pub fn idle_timing(&self, call: GroupCall, delay: &dyn Fn(&Message) -> Time) -> IdleTiming {
        IdleTiming::of(&self.calls_of(call), delay)
    }

    /// The part of its [fill](IdleTiming::fill) that is left if its messages are empty.
    pub fn empty_fill(&self, call: GroupCall, delay: &dyn Fn(&Message) -> Time) -> Time {
        let mut calls = self.calls_of(call);
        (calls[0].overhead.slice_rate, calls[0].overhead.checking) = (None, None);
        IdleTiming::of(&calls, delay).fill
    }

    /// Each member's part in `call`.
    pub(super) fn calls_of(&self, call: GroupCall) -> Vec<RankCall> {
        let of_rank = |&rank: &Rank| self.call_in_kind(rank, call.communicator, call.kind as usize);
        self.members(call.communicator, call.group).iter().map(of_rank).collect()
    }
}

impl IdleTiming {
    pub(super) fn of(calls: &[RankCall], delay: &dyn Fn(&Message) -> Time) -> Self {
        let (plan, overhead) = (&calls[0].plan, calls[0].overhead);
        let (pipeline, steps) = (plan.pipeline(), plan.steps());
        if steps == 0 || pipeline.lanes() == 0 {
            return IdleTiming::default();
        }
        let piece = pipeline.piece(0);
        let hop = |call: &RankCall, step: &Step, transfer: &Transfer| {
            let crosses = !call.is_local(transfer.to);
            let slice = overhead.slice(&step.sends, pipeline.channels());
            let copies = overhead.waits_for_slice(step, crosses);
            let copying =
                if copies { time_to_copy(overhead.slice_rate, slice) } else { Time::ZERO };
            let landing = if crosses { overhead.landing } else { Time::ZERO };
            [overhead.latency(step, crosses), copying, landing]
                .into_iter()
                .fold(delay(&call.message(transfer, 0, piece.channel)), Time::saturating_add)
        };
        let passages = match steps {
            ..=MOST_STEPS_FOLLOWED => follow(calls, &piece, hop),
            _ => vec![around_a_ring(calls, &piece, hop)],
        };
        let whole = passages.iter().map(|passage| passage.end).max().unwrap_or_default();
        let senders = || passages.iter().filter_map(|passage| Some((passage.sends?, passage.end)));
        let round = senders().map(|((first, _), end)| end - first).max().unwrap_or_default();
        let idle = senders().map(|((first, last), _)| whole - (last - first)).max();
        // The last message's time on its link is part of that link's busy time.
        let last_on_link = calls.iter().filter_map(|call| {
            let mut step = Step::default();
            (0..steps.min(MOST_STEPS_FOLLOWED)).find_map(|index| {
                call.plan.step(call.member, &piece, index, &mut step);
                let message = call.message(step.sends.first()?, 0, piece.channel);
                Some(
                    delay(&message)
                        .saturating_sub(delay(&Message { bytes: Default::default(), ..message })),
                )
            })
        });
        let unloaded = whole.saturating_add(round.saturating_mul(u64::from(pipeline.rounds()) - 1));
        let fill = idle.unwrap_or_default().saturating_sub(last_on_link.max().unwrap_or_default());
        IdleTiming {
            unloaded: unloaded.saturating_add(overhead.launch),
            fill: fill.saturating_add(overhead.launch),
            overhead,
            is_ring: pipeline.style().family == Family::Ring,
            steps,
            channels: pipeline.channels(),
            rounds: pipeline.rounds(),
        }
    }
}

/// Takes `piece` through its steps on every member, each as soon as it has what it waits for.
fn follow(
    calls: &[RankCall],
    piece: &Piece,
    hop: impl Fn(&RankCall, &Step, &Transfer) -> Time,
) -> Vec<Passage> {
    let index_of = FxHashMap::from_iter(calls.iter().map(|call| call.rank).zip(0usize..));
    let mut passages = vec![Passage::default(); calls.len()];
    // By member: its step, and how many messages that waits for once its own are sent.
    let mut places = vec![(0, None); calls.len()];
    let mut arrived = FxHashMap::<(usize, u32), (usize, Time)>::default();
    let (mut due, mut step) = (Vec::from_iter(0..calls.len()), Step::default());
    while let Some(member) = due.pop() {
        let (call, passage) = (&calls[member], &mut passages[member]);
        let (index, awaited) = &mut places[member];
        while *index < call.plan.steps() {
            let receives = *awaited.get_or_insert_with(|| {
                step.clear();
                call.plan.step(call.member, piece, *index, &mut step);
                let now = passage.end;
                for transfer in &step.sends {
                    let Some(&to) = index_of.get(&transfer.to) else { continue };
                    let arrival = now.saturating_add(hop(call, &step, transfer));
                    let (count, last) = arrived.entry((to, transfer.step)).or_default();
                    (*count, *last) = (*count + 1, arrival.max(*last));
                    passage.sends = Some((passage.sends.map_or(now, |(first, _)| first), now));
                    passage.end = if step.awaits_acks { passage.end.max(arrival) } else { now };
                    due.push(to);
                }
                step.receives.len()
            });
            let (count, last) = arrived.get(&(member, *index)).copied().unwrap_or_default();
            if count < receives {
                break;
            }
            (*index, *awaited, passage.end) = (*index + 1, None, passage.end.max(last));
        }
    }
    passages
}

/// Each step takes the mean of the members' hops in the middle step.
fn around_a_ring(
    calls: &[RankCall],
    piece: &Piece,
    hop: impl Fn(&RankCall, &Step, &Transfer) -> Time,
) -> Passage {
    let (steps, mut step) = (calls[0].plan.steps(), Step::default());
    let mut total = Time::ZERO;
    for call in calls {
        step.clear();
        call.plan.step(call.member, piece, steps / 2, &mut step);
        let longest = step.sends.iter().map(|transfer| hop(call, &step, transfer)).max();
        total = total.saturating_add(longest.unwrap_or_default());
    }
    let mean = total / calls.len() as u64;
    let last_send = mean.saturating_mul((steps - 1).into());
    Passage { sends: Some((Time::ZERO, last_send)), end: last_send.saturating_add(mean) }
}
