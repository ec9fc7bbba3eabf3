//! Splits a rank's time into compute and the communication that compute does not hide.

use packetloom_units::Time;
use smallvec::SmallVec;

use crate::{Activity, Milestone, Transport};

/// Time counts as compute while any runs, and otherwise goes to the operation that started last:
/// one that started earlier was meant to run in the background.
#[derive(Default)]
pub(super) struct TimeBreakdown {
    under_way: SmallVec<[(u32, Activity); 4]>,
    settled_at: Time,
    spent: SmallVec<[(Activity, Time); 4]>,
}

impl TimeBreakdown {
    pub fn start(&mut self, op: u32, activity: Option<Activity>, now: Time) {
        if let Some(activity) = activity {
            self.settle(now);
            self.under_way.push((op, activity));
        }
    }

    pub fn finish(&mut self, op: u32, now: Time) {
        if let Some(position) = self.under_way.iter().position(|&(other, _)| other == op) {
            self.settle(now);
            self.under_way.remove(position);
        }
    }

    pub fn report(&mut self, transport: &mut dyn Transport) {
        for (activity, time) in self.spent.drain(..) {
            transport.reach(Milestone::Spent(activity, time));
        }
    }

    fn settle(&mut self, now: Time) {
        let computing = self.under_way.iter().find(|(_, activity)| *activity == Activity::Compute);
        if let Some(&(_, activity)) = computing.or(self.under_way.last()) {
            match self.spent.iter_mut().find(|(known, _)| *known == activity) {
                Some((_, total)) => *total += now - self.settled_at,
                None => self.spent.push((activity, now - self.settled_at)),
            }
        }
        self.settled_at = now;
    }
}
