//! Slots that all trees share by hash, as under `atp`.
//!
//! The first part of a packet claims the slot that it hashes to, and the result frees it. If the
//! slot is taken, all parts of that packet go on unsummed. So does anything sent a second time.
//!
//! ATP lets a later part claim the slot, and mends the split sum by retransmission. We remember the
//! collision instead, so that a fabric that loses nothing needs no timer.

use packetloom_topology::reduction::Junction;
use rustc_hash::FxHashMap;

use super::Verdict;
use super::memory::{Claim, Memory};
use crate::partial::Partial;
use crate::wire::{Charter, Leg, Segment};

/// What became of the latest packet at each position of one tree's window.
#[derive(Default)]
pub(super) struct Hashed(FxHashMap<u32, Tag>);

struct Tag {
    number: u64,
    /// `None` if it collided, or its result has passed.
    work: Option<(Claim, Partial)>,
}

impl Hashed {
    pub fn on_segment(
        &mut self,
        segment: &Segment,
        charter: &Charter,
        junction: &Junction,
        memory: &mut Memory,
    ) -> Verdict {
        let (number, position) = (segment.number, segment.number % u64::from(charter.window));
        if matches!(segment.leg, Leg::ToHost | Leg::FromHost) {
            return Verdict::Pass;
        }
        if self.0.get(&(position as u32)).is_none_or(|tag| tag.number < number) {
            let claim = (segment.leg == Leg::Up).then(|| memory.claim_by_hash(charter.id, number));
            let work = claim.flatten().map(|claim| (claim, Partial::default()));
            let earlier = self.0.insert(position as u32, Tag { number, work });
            earlier.and_then(|tag| tag.work).into_iter().for_each(|work| memory.abandon(work.0));
        }
        let tag = self.0.get_mut(&(position as u32)).filter(|tag| tag.number == number);
        match (segment.leg, tag.map(|tag| &mut tag.work)) {
            (Leg::Up, Some(Some((_, partial)))) => {
                Verdict::Take(partial.add(segment, &junction.places))
            }
            (Leg::Down, Some(work)) => {
                work.take().into_iter().for_each(|(claim, _)| memory.free(claim));
                Verdict::Pass
            }
            _ => Verdict::Pass,
        }
    }

    pub fn abandon(self, memory: &mut Memory) {
        self.0.into_values().flat_map(|tag| tag.work).for_each(|work| memory.abandon(work.0));
    }
}
