//! The simplest job: compute, one collective among all ranks, and again.

use packetloom_units::Time;

use crate::{Call, Op, Rank, Schedule, ScheduleBuilder, ScheduleError, Script};

/// Iterations of some compute followed by one collective.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CollectiveJob {
    /// The collective.
    pub call: Call,
    /// How often it is called.
    pub iterations: u32,
    /// The compute before each call.
    pub compute: Time,
}

impl CollectiveJob {
    /// One call, with no compute.
    pub fn new(call: Call) -> Self {
        Self { call, iterations: 1, compute: Time::ZERO }
    }

    /// The job for `ranks` ranks.
    pub fn schedule(&self, ranks: u32) -> Result<Schedule, ScheduleError> {
        let everyone: Vec<Rank> = (0..ranks).collect();
        let mut builder = ScheduleBuilder::new(ranks);
        let world = builder.communicator("world", vec![everyone.clone()])?;
        let mut script = Script::default();
        let compute = script.add(Op::compute(self.compute));
        script.add_after([compute], Op::collective(world, self.call));
        builder.assign(&everyone, script)?;
        Ok(builder.build()?.repeated(self.iterations))
    }
}
