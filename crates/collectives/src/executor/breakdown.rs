//! Splits a rank's time into compute and the communication that compute does not hide.

use packetloom_units::Time;
use smallvec::SmallVec;

use crate::{Activity, Milestone, Op, Pass, Span, Transport};

/// Time counts as compute while any runs, and otherwise goes to the operation that started last:
/// one that started earlier was meant to run in the background.
#[derive(Default)]
pub(super) struct TimeBreakdown {
    under_way: SmallVec<[(u32, Activity, Option<Pass>); 4]>,
    settled_at: Time,
    spent: SmallVec<[(Activity, Time); 4]>,
    /// The pipeline stage whose timeline this rank tells, until its first iteration ends.
    stage: Option<u32>,
}

impl TimeBreakdown {
    pub fn new(stage: Option<u32>) -> Self {
        Self { stage, ..Self::default() }
    }

    pub fn start(&mut self, index: u32, op: &Op, transport: &mut dyn Transport) {
        if let Some(activity) = op.activity {
            self.settle(transport);
            self.under_way.push((index, activity, op.pass));
        }
    }

    pub fn finish(&mut self, op: u32, transport: &mut dyn Transport) {
        if let Some(position) = self.under_way.iter().position(|&(other, ..)| other == op) {
            self.settle(transport);
            self.under_way.remove(position);
        }
    }

    pub fn report(&mut self, transport: &mut dyn Transport) {
        self.stage = None;
        for (activity, time) in self.spent.drain(..) {
            transport.reach(Milestone::Spent(activity, time));
        }
    }

    fn settle(&mut self, transport: &mut dyn Transport) {
        let now = transport.now();
        let computing =
            self.under_way.iter().find(|(_, activity, _)| *activity == Activity::Compute);
        if let Some(&(_, activity, pass)) = computing.or(self.under_way.last()) {
            if let Some(stage) = self.stage.filter(|_| now > self.settled_at) {
                transport.spend(Span { stage, start: self.settled_at, end: now, activity, pass });
            }
            match self.spent.iter_mut().find(|(known, _)| *known == activity) {
                Some((_, total)) => *total += now - self.settled_at,
                None => self.spent.push((activity, now - self.settled_at)),
            }
        }
        self.settled_at = now;
    }
}
