//! A run's summary as people read it.

use std::cmp::Reverse;
use std::fmt;

use packetloom_units::Time;

use crate::{Engine, JobSummary, Nanos, Network, Percentiles, Status, Summary, TextTable, human};

/// With more jobs than this, only the slowest are listed.
const JOBS_SHOWN: usize = 40;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.headline())?;
        write_jobs(f, &self.jobs)?;
        writeln!(f, "\nNetwork   {}", self.network)?;
        for (model, counters) in &self.counters {
            let counts = counters.iter().map(|(name, &n)| format!("{name} {}", human::count(n)));
            writeln!(f, "{model:<9} {}", counts.collect::<Vec<_>>().join(", "))?;
        }
        writeln!(f, "Engine    {}", self.engine)
    }
}

impl Summary {
    /// How the run ended, in one sentence.
    pub fn headline(&self) -> String {
        let jobs = human::counted(self.jobs.len() as u64, "job");
        let finished = self.jobs.iter().filter(|job| job.finish_ns.is_some()).count();
        let ending = match self.status {
            Status::Complete => {
                return format!("Complete: {jobs} in {}.", human::time(self.makespan_ns.0));
            }
            Status::TimeLimit => "Stopped",
            Status::Stuck => "Stuck",
            Status::Interrupted => "Interrupted",
        };
        format!("{ending} at {}: {finished} of {jobs} finished.", human::time(self.sim_time_ns.0))
    }
}

fn write_jobs(f: &mut fmt::Formatter<'_>, jobs: &[JobSummary]) -> fmt::Result {
    let mut shown: Vec<&JobSummary> = jobs.iter().collect();
    if shown.len() > JOBS_SHOWN {
        shown.sort_by_key(|job| Reverse(job.duration().unwrap_or(Time::MAX)));
        shown.truncate(JOBS_SHOWN);
    }
    let rows: Vec<_> = shown.into_iter().map(job_cells).collect();
    let Some(first) = rows.first() else { return Ok(()) };
    let is_filled = |&column: &usize| rows.iter().any(|row| row[column].1.is_some());
    let columns: Vec<usize> = (0..first.len()).filter(is_filled).collect();
    let mut table = TextTable::new(columns.iter().map(|&column| first[column].0));
    for row in &rows {
        table.row(columns.iter().map(|&column| row[column].1.as_deref().unwrap_or("-")));
    }
    write!(f, "{table}")?;
    if rows.len() < jobs.len() {
        writeln!(f, " These are the {} slowest; --json lists every job.", rows.len())?;
    }
    Ok(())
}

/// Each column's heading and this job's cell. A column that no job fills is left out.
fn job_cells(job: &JobSummary) -> Vec<(&'static str, Option<String>)> {
    let nonzero = |time: Nanos| Some(time.0).filter(|&time| time > Time::ZERO);
    let bound = nonzero(job.bound_ns);
    let ratio = job.duration().zip(bound).map(|(time, bound)| time.as_ns_f64() / bound.as_ns_f64());
    let iterations = job.iteration_ns.len() as u64;
    let mean_iteration = (iterations > 1)
        .then(|| job.iteration_ns.iter().map(|time| time.0).sum::<Time>() / iterations);
    let percentile = |times: &Option<Percentiles>, pick: fn(&Percentiles) -> Nanos| {
        times.as_ref().map(|times| human::time(pick(times).0))
    };
    vec![
        ("job", Some(job.name.clone())),
        ("GPUs", Some(job.gpus.to_string())),
        ("racks", Some(job.racks.to_string())),
        ("start", nonzero(job.start_ns).map(human::time)),
        ("time", Some(job.duration().map_or("unfinished".to_owned(), human::time))),
        ("bound", bound.map(human::time)),
        ("× bound", ratio.map(|ratio| format!("{ratio:.2}"))),
        ("iteration", mean_iteration.map(human::time)),
        ("message p50", percentile(&job.completion_ns, |times| times.p50)),
        ("p99", percentile(&job.completion_ns, |times| times.p99)),
        ("packet p50", percentile(&job.latency_ns, |times| times.p50)),
        ("p99", percentile(&job.latency_ns, |times| times.p99)),
    ]
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let delivered = human::bytes(self.payload_bytes_delivered);
        let hops = human::counted(self.data_packet_hops, "data packet-hop");
        write!(f, "{delivered} delivered, {hops}, {}", human::counted(self.drops, "drop"))?;
        let events = [
            (self.trims, "trim"),
            (self.ecn_marks, "ECN mark"),
            (self.pfc_pauses, "pause"),
            (self.credit_stalls, "credit stall"),
            (self.retransmitted_packets, "resent packet"),
            (self.out_of_order_packets, "out-of-order packet"),
            (self.flows_unfinished, "unfinished flow"),
        ];
        let mut happened = events.into_iter().filter(|&(count, _)| count > 0);
        happened.try_for_each(|(count, noun)| write!(f, ", {}", human::counted(count, noun)))
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (events, rate) = (human::count(self.events), human::count(self.events_per_s as u64));
        let threads = human::counted(self.threads as u64, "thread");
        write!(f, "{events} events in {:.2} s, {rate} events/s, {threads}", self.wall_s)?;
        if self.processes > 1 {
            write!(f, " in each of {} processes", self.processes)?;
        }
        if self.peak_rss_bytes > 0 {
            write!(f, ", {} of memory", human::bytes(self.peak_rss_bytes))?;
        }
        Ok(())
    }
}
