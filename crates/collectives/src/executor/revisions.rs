//! Which plan each collective follows, in a job that is planned again while it runs.

use crate::{Boundary, CommunicatorId, PlannedSchedule};

#[derive(Default)]
pub(super) struct Revisions {
    /// Just past the collectives that this rank has started.
    pub started: Boundary,
    /// Oldest first, each with the boundary from which it holds.
    plans: Vec<(Boundary, PlannedSchedule)>,
}

impl Revisions {
    /// A plan for the same boundary as the last replaces it, since that one was never used.
    pub fn adopt(&mut self, boundary: &Boundary, plan: &PlannedSchedule) {
        self.plans.pop_if(|(last, _)| last == boundary);
        self.plans.push((boundary.clone(), plan.clone()));
    }

    /// Notes that a collective starts, and gives its plan unless that is still the original.
    pub fn start(
        &mut self,
        communicator: CommunicatorId,
        sequence: u64,
    ) -> Option<&PlannedSchedule> {
        self.started.advance(communicator, sequence + 1);
        let mut newest_first = self.plans.iter().rev();
        newest_first
            .find(|(from, _)| from.is_reached_by(communicator, sequence))
            .map(|(_, plan)| plan)
    }
}
