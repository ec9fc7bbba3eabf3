//! Which nodes run next, and how far.
//!
//! Where every message crosses from one of two sides to the other, as in a Clos, the sides leapfrog:
//! each runs from one lookahead behind the other to one lookahead beyond it. A node is then visited
//! half as often, for twice as many events.

use packetloom_units::Time;

use crate::{Delays, key::LONGEST_WINDOW};

/// One round of a run: the nodes of `side` handle their events before `end`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Window {
    /// No event anywhere is earlier.
    pub(crate) start: Time,
    pub(crate) end: Time,
    pub(crate) side: usize,
    /// After this round, every node has handled its events before this.
    pub(crate) settled: Time,
}

impl Window {
    /// The round after this one, if the next event is at `start` and none may run from `limit` on.
    pub(crate) fn next(&self, delays: &Delays, start: Time, limit: Time) -> Self {
        let step = step_of(delays);
        if !delays.has_sides() {
            let end = limit.min(start + step);
            return Self { start, end, side: 0, settled: end };
        }
        // The other side acts next when it left off, or else when it hears from this one.
        let others_resume = self.end.clamp(start, start + step);
        let end = limit.min(others_resume + step);
        Self { start, end, side: 1 - self.side, settled: others_resume }
    }
}

/// How far the clock moves in a round while there is work.
pub(crate) fn step_of(delays: &Delays) -> Time {
    delays.lookahead.min(LONGEST_WINDOW / 2)
}
