//! Sending a segment along its tree, and when the packet that brought it gives up its buffer.
//!
//! On a tree that climbs the tiers of a Clos, a packet keeps its buffer until its last copy has
//! left, so congestion pushes back hop by hop. Such packets turn only from up to down, like all
//! others there, and add no cycle. On any other tree it is moved to the unit's memory at once,
//! and only the window bounds what waits. Either way, no buffer ever waits for a slot.

use packetloom_fabric::Packet;
use packetloom_fabric::switch::{Held, StageContext};
use packetloom_topology::{NicId, PortId, reduction::Branch};
use packetloom_units::Bytes;

use super::TreeNode;
use super::next_hop::{NextHop, branch_to};
use crate::wire::{Segment, SegmentKind, overlap};

/// Segments follow their tree, so no switch reads this.
const UNROUTED: NicId = NicId(0);

#[derive(Default)]
pub(super) struct Forwarder {
    /// By receipt: a buffer, and how many copies have yet to leave.
    held: Vec<Option<(Held, usize)>>,
    free_receipts: Vec<u32>,
}

impl Forwarder {
    /// Sends a segment that has just come in `arrival`, or that the unit has made.
    pub fn send(
        &mut self,
        segment: &mut Segment,
        arrival: Option<Packet>,
        tree: &TreeNode,
        switch: &mut StageContext<'_>,
    ) {
        let (TreeNode { params, tree_switch, .. }, old_kind) = (tree, segment.kind);
        let port = match tree_switch.up {
            Some(up) if old_kind == SegmentKind::FromHost && !tree_switch.sums => up,
            _ if old_kind.is_result() => return self.multicast(segment, arrival, tree, switch),
            Some(up) if !tree.has_ps => up,
            _ if old_kind == SegmentKind::ToHost => {
                branch_to(params.ps(segment.number), tree_switch).port
            }
            _ => {
                let ps = params.ps(segment.number);
                let next_hop = NextHop::toward(ps, params.members, tree_switch);
                segment.kind = if next_hop.is_last { SegmentKind::ToHost } else { old_kind };
                next_hop.port
            }
        };
        match arrival {
            Some(packet) if params.holds_buffers && segment.kind == old_kind => {
                switch.forward_by(packet, port)
            }
            _ => {
                let Some(receipt) = self.take_in(arrival, 1, tree, switch) else { return };
                let payload = Bytes::new(segment.bytes.into());
                emit(segment, payload, port, receipt, tree, switch);
            }
        }
    }

    fn multicast(
        &mut self,
        result: &mut Segment,
        arrival: Option<Packet>,
        tree: &TreeNode,
        switch: &mut StageContext<'_>,
    ) {
        let (tree_switch, targets) = (&tree.tree_switch, result.places.clone());
        let first =
            tree_switch.branches.partition_point(|branch| branch.places.end <= targets.start);
        let end = tree_switch.branches.partition_point(|branch| branch.places.start < targets.end);
        // The branch that it came up has had it.
        let source = (result.kind == SegmentKind::Rising).then(|| tree.params.ps(result.number));
        let is_source =
            |branch: &Branch| source.is_some_and(|place| branch.places.contains(&place));
        let branches = &tree_switch.branches[first..end];
        let has_source = source.is_some() && branches.iter().any(is_source);
        let goes_beyond =
            result.kind != SegmentKind::Down && overlap(&targets, &tree_switch.places) != targets;
        let up = tree_switch.up.filter(|_| goes_beyond);
        let copies = branches.len() - usize::from(has_source) + usize::from(up.is_some());
        let Some(receipt) = self.take_in(arrival, copies, tree, switch) else { return };
        if let Some(up) = up {
            result.kind = SegmentKind::Rising;
            emit(result, result.payload_beyond(&tree_switch.places), up, receipt, tree, switch);
        }
        result.kind = SegmentKind::Down;
        for branch in branches {
            if is_source(branch) {
                continue;
            }
            result.places = overlap(&targets, &branch.places);
            emit(result, result.payload_for(&result.places), branch.port, receipt, tree, switch);
        }
    }

    /// Ends a packet in whose place so many `copies` leave. Returns the receipt for those if it
    /// keeps its buffer, and `None` if there is no room for it.
    #[inline(always)]
    fn take_in(
        &mut self,
        arrival: Option<Packet>,
        copies: usize,
        tree: &TreeNode,
        switch: &mut StageContext<'_>,
    ) -> Option<Option<u32>> {
        match arrival {
            Some(packet) if tree.params.holds_buffers && copies > 0 => {
                switch.hold(&packet).map(|held| Some(self.keep(held, copies)))
            }
            _ => {
                arrival.iter().for_each(|packet| switch.consume(packet));
                Some(None)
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
fn emit(
    segment: &Segment,
    payload: Bytes,
    port: PortId,
    receipt: Option<u32>,
    tree: &TreeNode,
    switch: &mut StageContext<'_>,
) {
    let packet = segment.packed(switch.datagram(UNROUTED, payload, tree.class));
    match receipt {
        Some(receipt) => switch.inject_with_receipt(packet, port, receipt),
        None => switch.inject(packet, Some(port)),
    }
}
