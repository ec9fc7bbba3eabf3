//! A sum that holds a slot.

use std::ops::Range;

use packetloom_units::Time;

use super::memory::Claim;
use crate::partial::Partial;
use crate::wire::{Segment, TreeParams};

/// A sum whose result has not come back yet.
pub(super) struct PendingSum {
    pub claim: Claim,
    partial: Partial,
    /// Once it has all its parts: the sum, and when that was last sent on.
    sent: Option<(Segment, Time)>,
}

impl PendingSum {
    pub fn new(claim: Claim) -> Self {
        Self { claim, partial: Partial::default(), sent: None }
    }

    /// For the root of a reserved pool, which frees the slot as soon as it has the sum.
    #[inline]
    pub fn add_last(&mut self, part: &Segment, places: &Range<u32>) -> Option<Segment> {
        self.partial.add(part, places)
    }

    /// Returns the sum of `places` if it has just been completed, or is due to be sent again.
    #[inline]
    pub fn add(
        &mut self,
        part: &Segment,
        places: &Range<u32>,
        params: &TreeParams,
        now: Time,
    ) -> Option<Segment> {
        if let Some((sum, sent_at)) = &mut self.sent {
            let is_due = params.is_due_again(*sent_at, now);
            *sent_at = if is_due { now } else { *sent_at };
            return is_due.then(|| Segment { kind: part.kind, ..sum.clone() });
        }
        let sum = self.partial.add(part, places)?;
        Some(self.sent.insert((sum, now)).0.clone())
    }
}
