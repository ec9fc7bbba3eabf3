//! Which plan each collective follows, in a job that is steered while it runs.

use crate::{Boundary, CommunicatorId, PlannedSchedule};

#[derive(Default)]
pub(super) struct Revisions {
    /// Just past the collectives that this rank has started.
    started: Boundary,
    /// Oldest first, each with the boundary from which it holds.
    plans: Vec<(Boundary, PlannedSchedule)>,
    /// While the ranks agree on a boundary: the collectives that have become ready meanwhile.
    pub held: Option<Vec<u32>>,
}

impl Revisions {
    pub fn hold(&mut self) -> Boundary {
        self.held.get_or_insert_default();
        self.started.clone()
    }

    /// Ends the hold, and returns the collectives that it kept back. A plan for the same boundary
    /// as the last replaces that one, which was never used.
    pub fn adopt(&mut self, boundary: &Boundary, plan: PlannedSchedule) -> Vec<u32> {
        self.plans.pop_if(|(last, _)| last == boundary);
        self.plans.push((boundary.clone(), plan));
        self.held.take().unwrap_or_default()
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
