//! Slots that one tree has to itself, as under `sharp` and `switchml`.
//!
//! Packet `n` takes slot `n mod window`. No member sends `n + window` before it has result `n`, so
//! the slot is free by then. Another member may still lack that result, so the slot keeps a shadow
//! copy of it until the next is done.

use packetloom_topology::reduction::Junction;
use packetloom_units::Time;

use super::Verdict;
use super::memory::{Claim, Memory};
use crate::partial::Partial;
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

/// A sum whose result has not come back yet.
struct Work {
    claim: Claim,
    partial: Partial,
    /// Once it has all its parts: the sum, and when that was last sent up.
    sent: Option<(Segment, Time)>,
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
        let new =
            || Work { claim: memory.claim_reserved(), partial: Partial::default(), sent: None };
        let (work, now) = (self.work.get_or_insert_with(new), memory.now());
        if let Some((sum, sent_at)) = &mut work.sent {
            // Every member below asks again for one loss above, and one answer serves them all.
            let is_due = now >= *sent_at + charter.round_trip / 2;
            *sent_at = if is_due { now } else { *sent_at };
            return is_due.then(|| sum.clone());
        }
        let sum = work.partial.add(part, &junction.places)?;
        if junction.up.is_some() {
            return Some(work.sent.insert((sum, now)).0.clone());
        }
        let result = Segment { leg: Leg::Down, ..sum };
        self.finish(&result, memory);
        Some(result)
    }

    fn finish(&mut self, result: &Segment, memory: &mut Memory) {
        self.work.take().into_iter().for_each(|work| memory.free(work.claim));
        self.shadow = Some(result.clone());
    }
}
