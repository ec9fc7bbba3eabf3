//! Slots that one tree has to itself, as under `sharp` and `switchml`.
//!
//! Packet `n` takes slot `n mod window`. No member sends `n + window` before it has result `n`, so
//! the slot is free by then. Another member may still lack that result, so the slot keeps a shadow
//! copy of it until the next is done.

use super::{Action, TreeNode};
use super::{memory::SlotMemory, pending::PendingSum};
use crate::wire::{Segment, SegmentKind};

/// As far as the last slot that has been used.
#[derive(Default)]
pub(super) struct ReservedSlots(Vec<Slot>);

#[derive(Default)]
struct Slot {
    pending: Option<PendingSum>,
    /// The last result that passed.
    shadow: Option<Segment>,
}

impl ReservedSlots {
    pub fn admit(&mut self, segment: &Segment, tree: &TreeNode, memory: &mut SlotMemory) -> Action {
        let index = (segment.number % u64::from(tree.params.window)) as usize;
        if index >= self.0.len() {
            self.0.resize_with(index + 1, Slot::default);
        }
        let slot = &mut self.0[index];
        match &slot.shadow {
            Some(shadow) if shadow.number >= segment.number => {
                let is_asked_again =
                    shadow.number == segment.number && segment.kind != SegmentKind::Down;
                let again = || Segment { places: segment.places.clone(), ..shadow.clone() };
                Action::Take(is_asked_again.then(again))
            }
            _ if segment.kind == SegmentKind::Down => {
                slot.finish(segment, memory);
                Action::Pass
            }
            _ => Action::Take(slot.add(segment, tree, memory)),
        }
    }

    pub fn abandon(self, memory: &mut SlotMemory) {
        self.0
            .into_iter()
            .flat_map(|slot| slot.pending)
            .for_each(|pending| memory.abandon(pending.claim));
    }
}

impl Slot {
    fn add(&mut self, part: &Segment, tree: &TreeNode, memory: &mut SlotMemory) -> Option<Segment> {
        let TreeNode { params, tree_switch, .. } = tree;
        let pending = self.pending.get_or_insert_with(|| PendingSum::new(memory.claim_reserved()));
        if tree_switch.up.is_some() {
            return pending.add(part, &tree_switch.places, params, memory.now());
        }
        let sum = pending.add_last(part, &tree_switch.places)?;
        let result = Segment { kind: SegmentKind::Down, ..sum };
        self.finish(&result, memory);
        Some(result)
    }

    fn finish(&mut self, result: &Segment, memory: &mut SlotMemory) {
        self.pending.take().into_iter().for_each(|pending| _ = memory.free(pending.claim));
        self.shadow = Some(result.clone());
    }
}
