//! Slots that all trees share by hash, as under `atp`.
//!
//! The first part of a packet claims a slot, and the result frees it. If the slot is taken, all
//! parts of that packet go on unsummed. As in ATP, a job's packets never hash to each other's
//! slots while there are enough, and it keeps to a slot until it finds that one taken.
//!
//! ATP lets a later part claim the slot, and mends the split sum by retransmission. We remember the
//! collision instead, so that a fabric that loses nothing needs no timer.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::{Action, TreeNode};
use super::{memory::SlotMemory, next_hop::NextHop, pending::PendingSum};
use crate::wire::{Segment, SegmentKind};

pub(super) struct SharedSlots {
    job: u32,
    /// What became of the latest packet at each position of the tree's window.
    tags: FxHashMap<u32, Tag>,
    /// The slots that it has freed, to be tried again in that order.
    freed: VecDeque<u32>,
}

struct Tag {
    number: u64,
    state: State,
}

enum State {
    New,
    Summing(Box<PendingSum>),
    Collided,
    /// Its result has passed.
    Answered,
}

impl SharedSlots {
    pub fn new(job: u32) -> Self {
        Self { job, tags: FxHashMap::default(), freed: VecDeque::new() }
    }

    pub fn admit(&mut self, segment: &Segment, tree: &TreeNode, memory: &mut SlotMemory) -> Action {
        let TreeNode { params, tree_switch, .. } = tree;
        let (number, position) = (segment.number, segment.number % u64::from(params.window));
        let tag = self.tags.entry(position as u32).or_insert(Tag { number, state: State::New });
        if segment.kind == SegmentKind::ToHost || tag.number > number {
            return Action::Pass;
        }
        // A packet is sent only once the one a window before it has been summed.
        if tag.number < number || segment.kind.is_result() {
            let state = if segment.kind.is_result() { State::Answered } else { State::New };
            if let State::Summing(pending) = std::mem::replace(tag, Tag { number, state }).state {
                self.freed.extend(memory.free(pending.claim));
            }
        }
        let places = match tag.state {
            State::Answered => return Action::Pass,
            // All who lack a result send their parts again, so those can have a second try.
            State::Collided if segment.kind == SegmentKind::Up => return Action::Pass,
            _ => NextHop::toward(params.ps(number), params.members, tree_switch).places,
        };
        if !matches!(tag.state, State::Summing(_)) && segment.places != places {
            let claim = memory.claim_shared(self.job, self.freed.pop_front());
            if claim.is_none() && matches!(tag.state, State::New) {
                memory.count_collision();
            }
            tag.state =
                claim.map_or(State::Collided, |it| State::Summing(PendingSum::new(it).into()));
        }
        match &mut tag.state {
            State::Summing(pending) => {
                Action::Take(pending.add(segment, &places, params, memory.now()))
            }
            _ => Action::Pass,
        }
    }

    pub fn abandon(self, memory: &mut SlotMemory) {
        for tag in self.tags.into_values() {
            if let State::Summing(pending) = tag.state {
                memory.abandon(pending.claim);
            }
        }
    }
}
