//! Rings: the least traffic that a collective can have, in a number of steps that grows with the ranks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auto;
use super::domains::{Domains, Place, wrap};
use crate::plan::sends_step_by_step;
use crate::style::Family;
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
        auto::fastest(&[Family::Ring], call, (group, Domains::new(group)), tuning)
    }
}

pub(super) fn plan(call: &Call, domains: Domains, pipeline: Pipeline) -> Box<dyn Plan> {
    let members = domains.members();
    let (mut places, mut starts) = (Vec::new(), Vec::new());
    for domain in 0..domains.count() {
        starts.push(places.len() as u32);
        places.extend((0..domains.size(domain)).map(|offset| Place { domain, offset }));
    }
    let ring = |channel| places.iter().map(move |&place| (place, channel));
    let rings = (0..pipeline.channels())
        .flat_map(ring)
        .map(|(place, channel)| domains.member(place, channel))
        .collect();
    Box::new(RingPlan { call: *call, pipeline, members, domains, places, rings, starts })
}

struct RingPlan {
    call: Call,
    pipeline: Pipeline,
    members: u32,
    domains: Domains,
    /// Of each position around the ring.
    places: Vec<Place>,
    /// The member at each position, for each channel of its own pipeline. As a stage of another
    /// plan it can be given more channels.
    rings: Vec<u32>,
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

    /// In each lap a member sends every block but one, and blocks differ by at most a byte.
    fn for_each_send(&self, member: u32, piece: &Piece, visit: &mut dyn FnMut(&Transfer, u64)) {
        let next = self.ahead(member, 1, piece);
        let left_out: &[u32] = match self.call.operation {
            Operation::Allreduce => &[member, next],
            Operation::ReduceScatter => &[member],
            Operation::Allgather => &[next],
            _ => return sends_step_by_step(self, member, piece, visit),
        };
        let (bytes, members) = (piece.data.end - piece.data.start, u64::from(self.members));
        let (small, larger_blocks) = (bytes / members, bytes % members);
        for &block in left_out {
            let data = piece.blocks(block..block + 1, self.members);
            let larger = larger_blocks - u64::from(data.end - data.start > small);
            for (size, count) in [(small, members - 1 - larger), (small + 1, larger)] {
                if count > 0 {
                    visit(&self.to_next(member, piece, Transfer::new(0, 0, 0..size, false)), count);
                }
            }
        }
    }

    fn step(&self, member: u32, piece: &Piece, index: u32, step: &mut Step) {
        let lap = self.members - 1;
        let (behind, reduces) = match self.call.operation {
            Operation::Broadcast | Operation::Reduce => {
                return self.relay(member, piece, index, step);
            }
            Operation::Allgather => (index, false),
            _ if index < lap => (index + 1, true),
            _ => (index - lap, false),
        };
        // It sends on the block of the member `behind` places back, and waits for the next block.
        let position = self.position(member, piece);
        let block = self.member_at(position + self.members - behind, piece);
        let transfer =
            Transfer::new(0, index, piece.blocks(block..block + 1, self.members), reduces);
        step.sends.push(self.addressed(
            transfer,
            (member, self.member_at(position + 1, piece)),
            piece,
        ));
        step.receives.push(self.domains.location(self.member_at(position + lap, piece)).rank);
        step.relays = index > 0;
    }
}

impl RingPlan {
    /// A broadcast or a reduce is a chain: receive the whole piece, then pass it on.
    fn relay(&self, member: u32, piece: &Piece, index: u32, step: &mut Step) {
        let reduces = self.call.operation == Operation::Reduce;
        let first = self.ahead(self.call.root, u32::from(reduces), piece);
        if index == 0 && member != first {
            step.receives
                .push(self.domains.location(self.ahead(member, self.members - 1, piece)).rank);
        } else if index == 1 && self.ahead(member, 1, piece) != first {
            let transfer = Transfer::new(0, 0, piece.data.clone(), reduces);
            step.sends.push(self.to_next(member, piece, transfer));
            (step.awaits_acks, step.relays) = (true, member != first);
        }
    }

    fn to_next(&self, member: u32, piece: &Piece, transfer: Transfer) -> Transfer {
        self.addressed(transfer, (member, self.ahead(member, 1, piece)), piece)
    }

    #[inline(always)]
    fn addressed(&self, transfer: Transfer, (src, dst): (u32, u32), piece: &Piece) -> Transfer {
        let (to, rail) =
            (self.domains.location(dst).rank, self.domains.rail(src, dst, piece.channel));
        Transfer { to, rail, ..transfer }
    }

    /// The member `distance` places on from `member`, around the ring of `piece`'s channel.
    fn ahead(&self, member: u32, distance: u32, piece: &Piece) -> u32 {
        self.member_at(self.position(member, piece) + distance, piece)
    }

    #[inline]
    fn position(&self, member: u32, piece: &Piece) -> u32 {
        let place = self.domains.place(member, piece.channel);
        self.starts[place.domain as usize] + place.offset
    }

    #[inline(always)]
    fn member_at(&self, position: u32, piece: &Piece) -> u32 {
        let position = wrap(position, self.members) as usize;
        let listed = self.rings.get(piece.channel as usize * self.places.len() + position);
        listed.copied().unwrap_or_else(|| self.domains.member(self.places[position], piece.channel))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use packetloom_units::Bytes;

    use super::*;

    #[test]
    fn a_stage_takes_pieces_on_channels_that_its_own_pipeline_lacks() {
        let call = Call::new(Operation::Allreduce, Bytes::new(4096));
        let plan = Ring::default().plan(&call, &Layout::packed(4, 4), &Tuning::default());
        let (own, mut step) = (plan.pipeline(), Step::default());
        plan.step(1, &Piece { channel: own.channels(), ..own.piece(0) }, 0, &mut step);
        assert_eq!((step.sends[0].to, &step.receives[..]), (2, &[0][..]));
    }

    #[test]
    fn the_sends_of_all_steps_are_those_of_each_step() {
        let operations = [Operation::Allreduce, Operation::Allgather, Operation::ReduceScatter];
        for (operation, members) in operations.into_iter().flat_map(|it| [(it, 1), (it, 7)]) {
            let (call, group) =
                (Call::new(operation, Bytes::new(4097)), Layout::one_per_host(members));
            let plan = Ring::default().plan(&call, &group, &Tuning::default());
            let piece = plan.pipeline().piece(plan.pipeline().pieces() - 1);
            for member in 0..members {
                let (mut together, mut each) = (BTreeMap::new(), BTreeMap::new());
                let count = |counts: &mut BTreeMap<_, u64>, transfer: &Transfer, count| {
                    *counts.entry((transfer.to, transfer.bytes())).or_default() += count;
                };
                plan.for_each_send(member, &piece, &mut |sent, n| count(&mut together, sent, n));
                sends_step_by_step(&*plan, member, &piece, &mut |sent, n| {
                    count(&mut each, sent, n)
                });
                assert_eq!(together, each, "{operation:?}, member {member} of {members}");
            }
        }
    }
}
