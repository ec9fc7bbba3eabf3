//! Parallel aggregated trees (Jeaugey): each shard follows a binomial tree of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Domains, auto};
use crate::style::Family;
use crate::{Algorithm, Call, Layout, Operation, Piece, Pipeline, Plan, Step, Transfer, Tuning};

/// NCCL's PAT. In each round a rank sends to the rank 2ᵏ places away, and the shards that go the
/// same way share a message. The farthest peer gets one shard, and the nearest half of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Pat {}

impl Algorithm for Pat {
    fn supports(&self, operation: Operation) -> bool {
        matches!(operation, Operation::Allgather | Operation::ReduceScatter)
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        auto::fastest(&[Family::Pat], call, (group, Domains::new(group)), tuning)
    }
}

pub(super) fn plan(call: &Call, domains: Domains, pipeline: Pipeline) -> Box<dyn Plan> {
    Box::new(Rounds { gathers: call.operation == Operation::Allgather, pipeline, domains })
}

/// A reduce-scatter is an allgather run backwards.
struct Rounds {
    gathers: bool,
    pipeline: Pipeline,
    domains: Domains,
}

impl Rounds {
    fn distance(&self, round: u32) -> u32 {
        1 << if self.gathers { self.steps() - 1 - round } else { round }
    }

    /// The members that `member` sends to and receives from.
    fn peers(&self, member: u32, round: u32) -> (u32, u32) {
        let (members, distance) = (self.domains.members(), self.distance(round));
        let around = ((member + distance) % members, (member + members - distance) % members);
        if self.gathers { around } else { (around.1, around.0) }
    }

    /// The shards that `member` sends. An allgather passes on those that it has from an even number
    /// of distances back, unless the receiver would then be a whole lap from their owner.
    fn shards(&self, member: u32, round: u32) -> impl ExactSizeIterator<Item = u32> {
        let (members, distance) = (self.domains.members(), self.distance(round));
        let holder = if self.gathers { member } else { self.peers(member, round).0 };
        let back = (0..members - distance).step_by(2 * distance as usize);
        back.map(move |back| (holder + members - back) % members)
    }
}

impl Plan for Rounds {
    fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    fn steps(&self) -> u32 {
        self.domains.members().next_power_of_two().ilog2()
    }

    fn period(&self) -> Option<u32> {
        Some(1)
    }

    /// The shards of a message are not side by side, so its `data` gives only their size.
    fn step(&self, member: u32, piece: &Piece, index: u32, step: &mut Step) {
        let (members, (dst, src)) = (self.domains.members(), self.peers(member, index));
        let (shards, whole) = (self.shards(member, index), piece.data.end - piece.data.start);
        step.shards = shards.len() as u32;
        let bytes = match whole.is_multiple_of(members.into()) {
            true => whole / u64::from(members) * u64::from(step.shards),
            false => {
                shards.map(|it| self.shard(it, members, piece)).map(|it| it.end - it.start).sum()
            }
        };
        let to = self.domains.location(dst).rank;
        step.sends.push(Transfer {
            rail: self.domains.rail(member, dst, piece.channel),
            ..Transfer::new(to, index, 0..bytes, !self.gathers)
        });
        step.receives.push(self.domains.location(src).rank);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// By member and shard: how often it holds each member's contribution, after all rounds.
    fn run(members: u32, gathers: bool) -> Vec<Vec<Vec<u32>>> {
        let domains = Domains::new(&Layout::one_per_host(members));
        let plan = Rounds { gathers, pipeline: Pipeline::windowed(1, 1, 1), domains };
        let own = |member, shard| {
            Vec::from_iter(
                (0..members).map(|of| u32::from(of == member && (!gathers || shard == of))),
            )
        };
        let row = |member| Vec::from_iter((0..members).map(|shard| own(member, shard)));
        let mut held = Vec::from_iter((0..members).map(row));
        for round in 0..plan.steps() {
            let before = held.clone();
            for member in 0..members {
                let to = plan.peers(member, round).0;
                assert_eq!(plan.peers(to, round).1, member);
                for shard in plan.shards(member, round).map(|shard| shard as usize) {
                    let sums = held[to as usize][shard].iter_mut();
                    sums.zip(&before[member as usize][shard]).for_each(|(sum, more)| *sum += more);
                }
            }
        }
        held
    }

    #[test]
    fn each_rank_ends_with_each_contribution_once() {
        for members in 1..=19 {
            let (gathered, scattered) = (run(members, true), run(members, false));
            for (member, shard) in (0..members as usize).flat_map(|a| (0..=a).map(move |b| (a, b)))
            {
                for (member, shard) in [(member, shard), (shard, member)] {
                    let only_its_owner = (0..members as usize).map(|of| u32::from(of == shard));
                    assert_eq!(gathered[member][shard], Vec::from_iter(only_its_owner));
                }
                assert_eq!(scattered[member][member], vec![1; members as usize]);
            }
        }
    }
}
