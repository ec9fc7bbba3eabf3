//! Recursive halving and doubling (Rabenseifner).

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::USUAL_DEPTH;
use crate::{
    Algorithm, Call, Layout, Operation, Piece, Pipeline, Plan, Rank, Step, Transfer, Tuning,
};

/// Ranks pair up at half the distance in each round and exchange half as much, then retrace their
/// steps. Ranks beyond a power of two hand their data to a neighbour and sit the rounds out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HalvingDoubling {}

impl Algorithm for HalvingDoubling {
    fn supports(&self, operation: Operation) -> bool {
        matches!(operation, Operation::Allreduce | Operation::Allgather | Operation::ReduceScatter)
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        let (members, channels) = (group.members(), tuning.channels.unwrap_or(1));
        let rounds = members.ilog2();
        Box::new(Exchanges {
            halves: call.operation != Operation::Allgather,
            doubles: call.operation != Operation::ReduceScatter,
            pipeline: Pipeline::new(call.size, channels, members, USUAL_DEPTH, tuning),
            ranks: group.ranks(),
            rounds,
            pairs: members - (1 << rounds),
        })
    }
}

/// The rounds are among a power of two of *players*. Each of the first `pairs` players is an even
/// member that also stands for the odd member after it.
struct Exchanges {
    halves: bool,
    doubles: bool,
    pipeline: Pipeline,
    ranks: Vec<Rank>,
    rounds: u32,
    pairs: u32,
}

impl Plan for Exchanges {
    fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    fn steps(&self) -> u32 {
        2 + self.rounds * (u32::from(self.halves) + u32::from(self.doubles))
    }

    fn period(&self) -> Option<u32> {
        Some(1)
    }

    fn step(&self, member: u32, piece: &Piece, index: u32, step: &mut Step) {
        let is_paired = member < 2 * self.pairs;
        if index == 0 || index == self.steps() - 1 {
            if is_paired {
                self.hand_over(member, piece, index, step);
            }
        } else if !is_paired {
            self.exchange(member - self.pairs, piece, index, step);
        } else if member.is_multiple_of(2) {
            self.exchange(member / 2, piece, index, step);
        }
    }
}

impl Exchanges {
    /// The odd member of a pair gives its input in the first step and gets its result in the last.
    fn hand_over(&self, member: u32, piece: &Piece, index: u32, step: &mut Step) {
        let (is_first, odd, peer) = (index == 0, member | 1, self.ranks[member as usize ^ 1]);
        if is_first != (member == odd) {
            return step.receives.push(peer);
        }
        let is_whole = if is_first { self.halves } else { self.doubles };
        let members = self.ranks.len() as u32;
        let data = piece.blocks(if is_whole { 0..members } else { odd..odd + 1 }, members);
        step.sends.push(Transfer::new(peer, index, data, is_first && self.halves));
    }

    fn exchange(&self, player: u32, piece: &Piece, index: u32, step: &mut Step) {
        let round = index - 1;
        let is_halving = self.halves && round < self.rounds;
        let distance = 1 << if is_halving { self.rounds - 1 - round } else { round % self.rounds };
        let partner = player ^ distance;
        let first = if is_halving { partner } else { player } & !(distance - 1);
        let peer = self.ranks[self.member_of(partner) as usize];
        let data = self.blocks_of(first..first + distance, piece);
        step.sends.push(Transfer::new(peer, index, data, is_halving));
        step.receives.push(peer);
    }

    fn member_of(&self, player: u32) -> u32 {
        player + player.min(self.pairs)
    }

    fn blocks_of(&self, players: Range<u32>, piece: &Piece) -> Range<u64> {
        let members = self.member_of(players.start)..self.member_of(players.end);
        piece.blocks(members, self.ranks.len() as u32)
    }
}
