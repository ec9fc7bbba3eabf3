//! Rings: the least traffic that a collective can have, in a number of steps that grows with the ranks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::domains::{Domains, Place};
use super::{PIECES_PER_HOP, USUAL_DEPTH};
use crate::{Algorithm, Call, Layout, Operation, Piece, Pipeline, Plan, Step, Transfer, Tuning};

/// Each rank sends to the next. A ring passes through each scale-up domain once, in rank order,
/// and each channel's ring crosses between them on another rail.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Ring {}

impl Algorithm for Ring {
    fn supports(&self, operation: Operation) -> bool {
        use Operation::*;
        matches!(operation, Allreduce | Allgather | ReduceScatter | Broadcast | Reduce)
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        let (domains, members) = (Domains::new(group), group.members());
        let (blocks, depth) = match call.operation {
            Operation::Broadcast | Operation::Reduce => (1, PIECES_PER_HOP * members),
            _ => (members, USUAL_DEPTH),
        };
        let pipeline =
            Pipeline::new(call.size, domains.channels(call.size, tuning), blocks, depth, tuning);
        let (mut places, mut starts) = (Vec::new(), Vec::new());
        for domain in 0..domains.count() {
            starts.push(places.len() as u32);
            places.extend((0..domains.size(domain)).map(|offset| Place { domain, offset }));
        }
        Box::new(RingPlan { call: *call, pipeline, members, domains, places, starts })
    }
}

struct RingPlan {
    call: Call,
    pipeline: Pipeline,
    members: u32,
    domains: Domains,
    /// Of each position around the ring.
    places: Vec<Place>,
    /// The first position of each domain.
    starts: Vec<u32>,
}

impl Plan for RingPlan {
    fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    fn steps(&self) -> u32 {
        match self.call.operation {
            Operation::Allreduce => 2 * (self.members - 1),
            Operation::Broadcast | Operation::Reduce => 2,
            _ => self.members - 1,
        }
    }

    fn period(&self) -> Option<u32> {
        Some(1)
    }

    fn step(&self, member: u32, piece: &Piece, index: u32, step: &mut Step) {
        let lap = self.members - 1;
        match self.call.operation {
            Operation::Broadcast | Operation::Reduce => self.relay(member, piece, index, step),
            Operation::Allgather => self.circulate(member, piece, index, index, false, step),
            _ if index < lap => self.circulate(member, piece, index, index + 1, true, step),
            _ => self.circulate(member, piece, index, index - lap, false, step),
        }
    }
}

impl RingPlan {
    /// Sends on the block of the member `behind` places back, and waits for the next block.
    fn circulate(
        &self,
        member: u32,
        piece: &Piece,
        index: u32,
        behind: u32,
        reduces: bool,
        step: &mut Step,
    ) {
        let block = self.ahead(member, self.members - behind, piece);
        let data = piece.blocks(block..block + 1, self.members);
        self.send_to_next(member, piece, Transfer::new(0, index, data, reduces), step);
        self.receive_from_previous(member, piece, step);
    }

    /// A broadcast or a reduce is a chain: receive the whole piece, then pass it on.
    fn relay(&self, member: u32, piece: &Piece, index: u32, step: &mut Step) {
        let reduces = self.call.operation == Operation::Reduce;
        let first = self.ahead(self.call.root, u32::from(reduces), piece);
        if index == 0 && member != first {
            self.receive_from_previous(member, piece, step);
        } else if index == 1 && self.ahead(member, 1, piece) != first {
            self.send_to_next(
                member,
                piece,
                Transfer::new(0, 0, piece.data.clone(), reduces),
                step,
            );
            step.awaits_acks = true;
        }
    }

    fn send_to_next(&self, member: u32, piece: &Piece, transfer: Transfer, step: &mut Step) {
        let next = self.ahead(member, 1, piece);
        let (to, rail) =
            (self.domains.seat(next).rank, self.domains.rail(member, next, piece.channel));
        step.sends.push(Transfer { to, rail, ..transfer });
    }

    fn receive_from_previous(&self, member: u32, piece: &Piece, step: &mut Step) {
        step.receives.push(self.domains.seat(self.ahead(member, self.members - 1, piece)).rank);
    }

    /// The member `distance` places on from `member`, around the ring of `piece`'s channel.
    fn ahead(&self, member: u32, distance: u32, piece: &Piece) -> u32 {
        let place = self.domains.place(member, piece.channel);
        let position = self.starts[place.domain as usize] + place.offset + distance;
        self.domains.member(self.places[(position % self.members) as usize], piece.channel)
    }
}
