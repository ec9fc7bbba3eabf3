//! The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, -1 for unknown.

use std::collections::BTreeMap;

use packetloom_replay::log::{JobLog, LoggedJob, Predecessor, Resource};

use super::{LONGEST_S, Rows};
use crate::input::Line;
use crate::{Parsed, Result, Source, Warning};

const FIELDS: usize = 18;
/// The fields from the user to the partition are not needed, and some logs have names there.
const UNUSED: std::ops::Range<usize> = 11..16;

pub(super) fn read(source: &Source) -> Result<Parsed<JobLog>> {
    let (mut rows, mut links) = (Rows::default(), Vec::new());
    for line in source.lines_without_comments(';').filter(|line| !line.text.starts_with('#')) {
        let [
            number,
            submit,
            wait,
            run,
            allocated,
            _,
            _,
            requested,
            limit,
            _,
            status,
            ..,
            preceding,
            think,
        ] = fields(line)?;
        if (2.0..=4.0).contains(&status) {
            rows.skip("part of a checkpointed job");
            continue;
        }
        let processors = if allocated < 0.0 { requested } else { allocated };
        if processors.fract() != 0.0 || processors > f64::from(u32::MAX) {
            return Err(line.expected("a number of processors", &processors.to_string()));
        }
        let mut job = LoggedJob::new(number.to_string(), submit, processors as u32, run);
        job.wait_s = Some(wait).filter(|&wait| wait >= 0.0);
        job.time_limit_s = Some(limit).filter(|&limit| limit > 0.0);
        let after = (preceding >= 1.0).then_some((preceding as u64, think.max(0.0)));
        let place = if submit < 0.0 && after.is_none() {
            rows.skip("no submit time");
            None
        } else {
            rows.add(job, Resource::Processor)
        };
        links.push(Link { line, number: number as u64, submit_s: submit, place, after });
    }
    let warnings = follow(links, &mut rows.jobs);
    Ok(Parsed::new(rows.into_log(Resource::Processor), Vec::from_iter(warnings)))
}

fn fields(line: Line) -> Result<[f64; FIELDS]> {
    let found = line.words().count();
    if found < FIELDS {
        return Err(line.error(format!("expected {FIELDS} numbers, found {found}")));
    }
    let mut fields = [-1.0; FIELDS];
    for (index, word) in line.words().enumerate().take(FIELDS).filter(|it| !UNUSED.contains(&it.0))
    {
        // A name with a blank in it pushes words into the last fields.
        if index >= UNUSED.end && found > FIELDS && word.parse::<f64>().is_err() {
            break;
        }
        fields[index] = line.float(word, "a number")?;
        if matches!(index, 1..=3 | 8 | 17) && fields[index] > LONGEST_S {
            return Err(line.expected("a time in seconds, of at most 1e11", word));
        }
    }
    Ok(fields)
}

/// What a line says of the order of jobs.
struct Link<'a> {
    line: Line<'a>,
    number: u64,
    /// Negative if it is not known.
    submit_s: f64,
    /// Among the jobs that were kept.
    place: Option<usize>,
    /// The preceding job's number, and the think time.
    after: Option<(u64, f64)>,
}

/// Gives each job its predecessor. One that was skipped is taken to end as it arrives.
fn follow(mut links: Vec<Link>, jobs: &mut [LoggedJob]) -> Option<Warning> {
    if links.iter().all(|link| link.after.is_none()) {
        return None;
    }
    links.sort_by_key(|link| link.number);
    let known = links.iter().map(|link| link.submit_s).filter(|&submit_s| submit_s >= 0.0);
    let first_s = known.reduce(f64::min).unwrap_or(0.0);
    // By job number: its earliest arrival, and the kept job that its own end depends on.
    let mut ends: BTreeMap<u64, (f64, Option<Predecessor>)> = BTreeMap::new();
    let mut strays = Vec::new();
    for link in &links {
        let (mut arrival_s, mut after) = (link.submit_s.max(first_s), None);
        if let Some((number, think_s)) = link.after {
            match ends.get(&number) {
                Some(&(earliest_s, earlier)) => {
                    after = earlier.map(|it| Predecessor::new(it.index, it.delay_s + think_s));
                    if after.is_none() || link.submit_s < 0.0 {
                        arrival_s = arrival_s.max(earliest_s + think_s);
                    }
                }
                None => strays.push((link.line, number)),
            }
        }
        if let Some(place) = link.place {
            (jobs[place].arrival_s, jobs[place].after) = (arrival_s, after);
            after = Some(Predecessor::new(place, 0.0));
        }
        ends.insert(link.number, (arrival_s, after));
    }
    let (line, number) = strays.first()?;
    Some(line.warning(format!(
        "the preceding job {number} is not an earlier job of the log; {} such job(s) wait for none",
        strays.len()
    )))
}
