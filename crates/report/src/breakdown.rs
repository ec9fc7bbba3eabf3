//! Where the time of a training job goes.

use std::fmt;

use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::run_table::{JOBS_SHOWN, slowest};
use crate::{JobSummary, Nanos, TextTable, human};

/// One iteration of the mean rank: its compute, and the communication that no compute hides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Breakdown {
    /// Computing.
    pub compute: Nanos,
    /// Waiting for tensor-parallel collectives.
    pub tensor: Nanos,
    /// Waiting for other stages, the bubble included.
    pub pipeline: Nanos,
    /// Waiting for data-parallel collectives.
    pub data: Nanos,
    /// Waiting for expert-parallel collectives.
    pub expert: Nanos,
    /// Waiting for the keys and values of other context-parallel ranks.
    pub context: Nanos,
    /// Waiting for communication whose kind a trace does not state, for `host_time`, or without a
    /// pipeline for the job's last rank.
    pub other: Nanos,
}

/// A table of the jobs that have a breakdown, if any has.
pub(crate) fn write(f: &mut fmt::Formatter<'_>, jobs: &[JobSummary]) -> fmt::Result {
    let mut table = TextTable::new([
        "job", "compute", "tensor", "pipeline", "data", "expert", "context", "other",
    ]);
    let mut is_empty = true;
    for job in slowest(jobs, JOBS_SHOWN) {
        let Some(Breakdown { compute, tensor, pipeline, data, expert, context, other }) =
            job.breakdown_ns
        else {
            continue;
        };
        let cell = |Nanos(time)| if time == Time::ZERO { "-".into() } else { human::time(time) };
        table.row(
            [job.name.clone()]
                .into_iter()
                .chain([compute, tensor, pipeline, data, expert, context, other].map(cell)),
        );
        is_empty = false;
    }
    if is_empty {
        Ok(())
    } else {
        write!(f, "\nCompute and exposed communication, per rank and iteration:\n{table}")
    }
}
