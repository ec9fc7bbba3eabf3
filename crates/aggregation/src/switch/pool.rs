//! Slots that one tree has to itself, as under `sharp` and `switchml`.
//!
//! Packet `n` takes slot `n mod window`. No member sends `n + window` before it has result `n`, so
//! the slot is free by then. Another member may still lack that result, so the slot keeps a shadow
//! copy of it until the next is done.

use packetloom_topology::reduction::Junction;

use super::Verdict;
use super::{memory::Memory, work::Work};
use crate::wire::{Charter, Leg, Segment};

/// As far as the last slot that has been used.
#[derive(Default)]
pub(super) struct Pool(Vec<Slot>);

#[derive(Default)]
struct Slot {
    work: Option<Work>,
    /// The last result that passed.
    shadow: Option<Segment>,
}

impl Pool {
    pub fn on_segment(
        &mut self,
        segment: &Segment,
        charter: &Charter,
        junction: &Junction,
        memory: &mut Memory,
    ) -> Verdict {
        let index = (segment.number % u64::from(charter.window)) as usize;
        if index >= self.0.len() {
            self.0.resize_with(index + 1, Slot::default);
        }
        let slot = &mut self.0[index];
        match &slot.shadow {
            Some(shadow) if shadow.number >= segment.number => {
                let is_asked_again = shadow.number == segment.number && segment.leg != Leg::Down;
                let again = || Segment { places: segment.places.clone(), ..shadow.clone() };
                Verdict::Take(is_asked_again.then(again))
            }
            _ if segment.leg == Leg::Down => {
                slot.finish(segment, memory);
                Verdict::Pass
            }
            _ => Verdict::Take(slot.add(segment, charter, junction, memory)),
        }
    }

    pub fn abandon(self, memory: &mut Memory) {
        self.0.into_iter().flat_map(|slot| slot.work).for_each(|work| memory.abandon(work.claim));
    }
}

impl Slot {
    fn add(
        &mut self,
        part: &Segment,
        charter: &Charter,
        junction: &Junction,
        memory: &mut Memory,
    ) -> Option<Segment> {
        let work = self.work.get_or_insert_with(|| Work::new(memory.claim_reserved()));
        if junction.up.is_some() {
            return work.add(part, &junction.places, charter, memory.now());
        }
        let sum = work.add_last(part, &junction.places)?;
        let result = Segment { leg: Leg::Down, ..sum };
        self.finish(&result, memory);
        Some(result)
    }

    fn finish(&mut self, result: &Segment, memory: &mut Memory) {
        self.work.take().into_iter().for_each(|work| _ = memory.free(work.claim));
        self.shadow = Some(result.clone());
    }
}
