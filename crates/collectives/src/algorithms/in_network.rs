//! Sums that are left to the network.

use std::sync::Arc;

use packetloom_units::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Auto, Hierarchical};
use crate::{
    Algorithm, Call, Layout, Operation, Piece, Pipeline, Plan, Rank, Receivers, Step, Sum,
    Transfer, Tuning,
};

/// Each rank sends its buffer once, and the switches add the buffers up. Ranks that share a
/// scale-up domain reduce-scatter within it first, so that each rail sums one shard.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InNetwork {}

impl Algorithm for InNetwork {
    fn supports(&self, operation: Operation) -> bool {
        Flat.supports(operation)
    }

    fn serves(&self, operation: Operation, group: &Layout) -> bool {
        self.supports(operation) && group.gather(|location| location.domain).len() > 1
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        match group.gather(|location| location.domain).len() {
            1 => Auto::default().plan(call, group, tuning),
            domains if domains == group.locations().len() => Flat.plan(call, group, tuning),
            _ => Hierarchical::across(Arc::new(Flat)).plan(call, group, tuning),
        }
    }
}

/// Every member takes part in every sum.
#[derive(Debug)]
struct Flat;

impl Algorithm for Flat {
    fn supports(&self, operation: Operation) -> bool {
        matches!(operation, Operation::Allreduce | Operation::Reduce | Operation::ReduceScatter)
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        let ranks = group.ranks();
        let leader = ranks.iter().copied().min().unwrap_or_default();
        let receivers = match call.operation {
            Operation::Reduce => Receivers::Root(ranks[call.root as usize]),
            Operation::ReduceScatter => Receivers::Shards,
            _ => Receivers::All,
        };
        // The network pipelines packet by packet, so a channel needs only one piece.
        let uncut = Tuning { chunk: Bytes::MAX, ..*tuning };
        let shards = if receivers == Receivers::Shards { group.members() } else { 1 };
        let pipeline = Pipeline::new(call.size, tuning.channels.unwrap_or(1), shards, 1, &uncut);
        Box::new(Sums { ranks, sum: Sum { leader, turn: 0, receivers }, pipeline })
    }
}

struct Sums {
    ranks: Vec<Rank>,
    sum: Sum,
    pipeline: Pipeline,
}

impl Plan for Sums {
    fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    fn steps(&self) -> u32 {
        1
    }

    fn step(&self, member: u32, piece: &Piece, _: u32, step: &mut Step) {
        let around = |shift| self.ranks[(member as usize + shift) % self.ranks.len()];
        let sum = Some(Sum { turn: piece.index, ..self.sum });
        step.sends.push(Transfer { sum, ..Transfer::new(around(1), 0, piece.data.clone(), true) });
        step.receives.push(around(self.ranks.len() - 1));
    }

    fn has_sums(&self) -> bool {
        true
    }
}
