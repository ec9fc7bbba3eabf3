//! Job logs: CSV in several dialects, the Standard Workload Format, and `sacct` exports.

mod csv;
mod instant;
mod running;
mod sacct;
mod sacct_rows;
mod swf;
mod traffic;

use std::cell::Cell;
use std::collections::BTreeMap;

use packetloom_replay::log::{JobLog, LoggedJob, Resource};

use crate::{Format, Parsed, Result, Source, hostlist, limits};

pub use running::{RunningJobs, read_running};

/// Reads a job log in `format`, or in the one that its content shows.
///
/// Rows that describe no finished job are left out, and counted by reason in the log.
pub fn read(source: &Source, format: Option<Format>) -> Result<Parsed<JobLog>> {
    let format = format.map_or_else(|| Format::of(source), Ok)?;
    source.check_memory(format)?;
    match format {
        Format::JobCsv => csv::read(source),
        Format::Swf => swf::read(source),
        Format::Sacct => sacct::read(source),
        other => Err(source.error(format!("expected a job log, found the format {other}"))),
    }
}

/// Three thousand years: past any real time, and far below where seconds lose their precision.
const LONGEST_S: f64 = 1e11;

/// The jobs read so far, and a count of the rows left out.
#[derive(Default)]
struct Rows {
    jobs: Vec<LoggedJob>,
    skipped: BTreeMap<String, u64>,
}

impl Rows {
    fn skip(&mut self, reason: &str) {
        *self.skipped.entry(reason.into()).or_default() += 1;
    }

    /// Returns the job's place among those kept, if it is kept.
    fn add(&mut self, job: LoggedJob, resource: Resource) -> Option<usize> {
        let place = self.jobs.len();
        match resource {
            Resource::Gpu if job.size == 0 => self.skip("no GPUs"),
            Resource::Node if job.size == 0 => self.skip("no nodes"),
            _ if job.size == 0 => self.skip("no processors"),
            _ if job.duration_s <= 0.0 => self.skip("no run time"),
            _ => self.jobs.push(job),
        }
        (self.jobs.len() > place).then_some(place)
    }

    fn into_log(self, resource: Resource) -> JobLog {
        let mut log = JobLog::new(self.jobs, resource);
        log.skipped = self.skipped;
        log
    }
}

/// Expands the jobs' hostlists, which a small file could make enormous.
#[derive(Default)]
struct HostLists {
    names: Cell<u64>,
}

impl HostLists {
    fn expand(&self, list: &str) -> Result<Vec<String>, String> {
        let hosts = hostlist::expand(list)?;
        self.names.set(self.names.get() + hosts.len() as u64);
        if self.names.get() > limits::LOGGED_HOSTS {
            return Err(format!("a log's jobs may name {} hosts in all", limits::LOGGED_HOSTS));
        }
        Ok(hosts)
    }
}

const UNFINISHED: &str = "never started, or still running";

/// Whether a job in this state, as Slurm spells it, has yet to end. Its run time is then not known.
fn is_unfinished(state: &str) -> bool {
    let states = ["pending", "pd", "running", "r", "suspended", "s", "configuring", "cf"];
    states.iter().any(|open| state.eq_ignore_ascii_case(open))
}

/// Whether a cell is one of the ways to say that a value is not known.
fn is_unset(cell: &str) -> bool {
    let spellings = ["", "-", "unknown", "none", "null", "nan", "nat", "na", "n/a"];
    spellings.iter().any(|unset| cell.eq_ignore_ascii_case(unset))
}
