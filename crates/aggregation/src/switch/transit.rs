//! Sending a segment along its tree, and when the packet that brought it gives up its buffer.
//!
//! On a tree that climbs the tiers of a Clos, a packet keeps its buffer until its last copy has
//! left, so congestion pushes back hop by hop. Such packets turn only from up to down, like all
//! others there, and add no cycle. On any other tree it is moved to the unit's memory at once,
//! and only the window bounds what waits. Either way, no buffer ever waits for a slot.

use packetloom_fabric::Packet;
use packetloom_fabric::switch::{Held, StageContext};
use packetloom_topology::NicId;

use super::Branching;
use crate::wire::{Leg, Segment, overlap};

/// Segments follow their tree, so no switch reads this.
const UNROUTED: NicId = NicId(0);

#[derive(Default)]
pub(super) struct Transit {
    /// By receipt: a buffer, and how many copies have yet to leave.
    held: Vec<Option<(Held, usize)>>,
    free_receipts: Vec<u32>,
}

impl Transit {
    /// Sends a segment that has just come in `arrival`, or that the unit has made.
    pub fn send(
        &mut self,
        segment: &mut Segment,
        arrival: Option<Packet>,
        tree: &Branching,
        switch: &mut StageContext<'_>,
    ) {
        let Branching { charter, junction, .. } = tree;
        let is_rising = matches!(segment.leg, Leg::Up | Leg::Again | Leg::FromHost);
        if let Some(up) = junction.up.filter(|_| is_rising) {
            return match arrival {
                Some(packet) if charter.holds_buffers => switch.forward_by(packet, up),
                _ => {
                    arrival.iter().for_each(|packet| switch.consume(packet));
                    switch.inject(pack(segment, tree, switch), Some(up));
                }
            };
        }
        let targets = if segment.leg == Leg::Down {
            segment.places.clone()
        } else {
            segment.leg = Leg::ToHost;
            let finisher = segment.finisher(charter.members);
            finisher..finisher + 1
        };
        let first = junction.branches.partition_point(|branch| branch.places.end <= targets.start);
        let end = junction.branches.partition_point(|branch| branch.places.start < targets.end);
        let receipt = match arrival {
            Some(packet) if charter.holds_buffers => match switch.hold(&packet) {
                Some(held) => Some(self.keep(held, end - first)),
                None => return,
            },
            _ => arrival.and_then(|packet| {
                switch.consume(&packet);
                None
            }),
        };
        for branch in &junction.branches[first..end] {
            if segment.leg == Leg::Down {
                segment.places = overlap(&targets, &branch.places);
            }
            let copy = pack(segment, tree, switch);
            match receipt {
                Some(receipt) => switch.inject_with_receipt(copy, branch.port, receipt),
                None => switch.inject(copy, Some(branch.port)),
            }
        }
    }

    fn keep(&mut self, held: Held, copies: usize) -> u32 {
        let receipt = self.free_receipts.pop().unwrap_or_else(|| {
            self.held.push(None);
            self.held.len() as u32 - 1
        });
        self.held[receipt as usize] = Some((held, copies));
        receipt
    }

    pub fn on_departed(&mut self, receipt: u32, switch: &mut StageContext<'_>) {
        let was_last = |(_, copies): &mut (Held, usize)| {
            *copies -= 1;
            *copies == 0
        };
        if let Some((held, _)) = self.held[receipt as usize].take_if(was_last) {
            switch.release(held);
            self.free_receipts.push(receipt);
        }
    }
}

#[inline(always)]
fn pack(segment: &Segment, tree: &Branching, switch: &StageContext<'_>) -> Packet {
    segment.packed(|payload| switch.datagram(UNROUTED, payload, tree.class))
}
