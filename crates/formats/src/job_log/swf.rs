//! The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, -1 for unknown.

use packetloom_placement::log::{JobLog, LoggedJob, Resource};

use super::{LONGEST_S, Rows};
use crate::input::Line;
use crate::{Parsed, Result, Source};

const FIELDS: usize = 18;
/// Nothing after the status is needed, and some logs have names there.
const USED: usize = 11;

pub(super) fn read(source: &Source) -> Result<Parsed<JobLog>> {
    let mut rows = Rows::default();
    for line in source.lines_without_comments(';').filter(|line| !line.text.starts_with('#')) {
        let [number, submit, wait, run, allocated, _, _, requested, limit, _, status] =
            fields(line)?;
        if (2.0..=4.0).contains(&status) {
            rows.skip("part of a checkpointed job");
            continue;
        }
        if submit < 0.0 {
            rows.skip("no submit time");
            continue;
        }
        let processors = if allocated < 0.0 { requested } else { allocated };
        if processors.fract() != 0.0 || processors > f64::from(u32::MAX) {
            return Err(line.expected("a number of processors", &processors.to_string()));
        }
        let mut job = LoggedJob::new(number.to_string(), submit, processors as u32, run);
        job.wait_s = Some(wait).filter(|&wait| wait >= 0.0);
        job.time_limit_s = Some(limit).filter(|&limit| limit > 0.0);
        rows.add(job, Resource::Processor);
    }
    Ok(Parsed::new(rows.into_log(Resource::Processor), Vec::new()))
}

fn fields(line: Line) -> Result<[f64; USED]> {
    let found = line.words().count();
    if found < FIELDS {
        return Err(line.error(format!("expected {FIELDS} numbers, found {found}")));
    }
    let mut fields = [0.0; USED];
    for (index, word) in line.words().enumerate().take(USED) {
        fields[index] = line.float(word, "a number")?;
        if matches!(index, 1..=3 | 8) && fields[index] > LONGEST_S {
            return Err(line.expected("a time in seconds, of at most 1e11", word));
        }
    }
    Ok(fields)
}
