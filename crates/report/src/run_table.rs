//! A run's summary as people read it.

use std::cmp::Reverse;
use std::fmt;

use packetloom_units::Time;

use crate::{Engine, JobSummary, Nanos, Network, Percentiles, Status, Summary, TextTable, human};

/// With more jobs than this, only the slowest are listed.
pub(crate) const JOBS_SHOWN: usize = 40;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.headline())?;
        self.caveats().try_for_each(|caveat| writeln!(f, "{caveat}"))?;
        writeln!(f)?;
        write_jobs(f, &self.jobs)?;
        crate::breakdown::write(f, &self.jobs)?;
        crate::aggregation::write(f, self)?;
        writeln!(f, "\nNetwork   {}", self.network)?;
        if let Some(cost) = crate::bill::in_words(self.cost, &self.currency, self.power_w) {
            writeln!(f, "Fabric    {cost}")?;
        }
        for (model, counters) in &self.counters {
            let counts = counters.iter().map(|(name, &n)| format!("{name} {}", human::count(n)));
            writeln!(f, "{model:<9} {}", counts.collect::<Vec<_>>().join(", "))?;
        }
        if !self.never_acted.is_empty() {
            writeln!(f, "Unused    {} never acted", human::list(&self.never_acted))?;
        }
        writeln!(f, "Engine    {}", self.engine)?;
        write_sharing(f, &self.engine)?;
        if !self.findings.is_empty() {
            writeln!(f)?;
        }
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))
    }
}

impl Summary {
    /// How it differs from a full run at the packet level, a sentence for each way.
    pub(crate) fn caveats(&self) -> impl Iterator<Item = String> {
        let is_whole = self.sampled == Some(false);
        let whole = "It is small, so the hybrid level ran every packet, and its times are exact.";
        let level = if is_whole { Some(whole.to_owned()) } else { self.fidelity.caveat() };
        level.into_iter().chain(self.scale.caveat())
    }

    /// How the run ended, in one sentence.
    pub(crate) fn headline(&self) -> String {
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
    let (headings, rows) = job_table(jobs);
    let mut table = TextTable::new(headings);
    rows.iter().for_each(|row| table.row(row));
    write!(f, "{table}")?;
    if rows.len() < jobs.len() {
        writeln!(f, " These are the {} slowest; --json lists every job.", rows.len())?;
    }
    Ok(())
}

/// All of `jobs`, or if they are more than `most`, the slowest.
pub(crate) fn slowest(jobs: &[JobSummary], most: usize) -> Vec<&JobSummary> {
    let mut shown: Vec<&JobSummary> = jobs.iter().collect();
    if shown.len() > most {
        shown.sort_by_key(|job| Reverse(job.duration().unwrap_or(Time::MAX)));
        shown.truncate(most);
    }
    shown
}

/// The headings and the rows.
pub(crate) fn job_table(jobs: &[JobSummary]) -> (Vec<&'static str>, Vec<Vec<String>>) {
    filled_columns(slowest(jobs, JOBS_SHOWN).into_iter().map(job_cells).collect())
}

/// The same from each row's headings and `cells`, without the columns that no row fills.
pub(crate) fn filled_columns(
    cells: Vec<Vec<(&str, Option<String>)>>,
) -> (Vec<&str>, Vec<Vec<String>>) {
    let is_filled = |&column: &usize| cells.iter().any(|row| row[column].1.is_some());
    let columns: Vec<usize> = (0..cells.first().map_or(0, Vec::len)).filter(is_filled).collect();
    let text = |cell: &Option<String>| cell.clone().unwrap_or_else(|| "-".to_owned());
    let rows = cells.iter().map(|row| columns.iter().map(|&column| text(&row[column].1)).collect());
    (columns.iter().map(|&column| cells[0][column].0).collect(), rows.collect())
}

/// Each column's heading and this job's cell. A column that no job fills is left out.
fn job_cells(job: &JobSummary) -> Vec<(&'static str, Option<String>)> {
    let nonzero = |time: Nanos| Some(time.0).filter(|&time| time > Time::ZERO);
    let iterations = job.iteration_ns.len() as u64;
    let mean_iteration = (iterations > 1)
        .then(|| job.iteration_ns.iter().map(|time| time.0).sum::<Time>() / iterations);
    let percentile = |times: &Option<Percentiles>, pick: fn(&Percentiles) -> Nanos| {
        times.as_ref().map(|times| human::time(pick(times).0))
    };
    let [tokens, mfu] = job.training.cells();
    vec![
        ("job", Some(job.name.clone())),
        ("GPUs", Some(job.gpus.to_string())),
        ("racks", Some(job.racks.to_string())),
        ("start", nonzero(job.start_ns).map(human::time)),
        ("time", Some(job.duration().map_or("unfinished".to_owned(), human::time))),
        ("error", job.error_estimate.map(|share| format!("±{:.1}%", 100.0 * share))),
        ("bound", nonzero(job.bound_ns).map(human::time)),
        ("× bound", job.over_bound().map(|ratio| format!("{ratio:.2}"))),
        ("× alone", job.slowdown.map(|slowdown| format!("{slowdown:.2}"))),
        ("iteration", mean_iteration.map(human::time)),
        tokens,
        mfu,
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
        write!(f, "{delivered} delivered, {hops}")?;
        self.drops
            .iter()
            .try_for_each(|&drops| write!(f, ", {}", human::counted(drops, "drop")))?;
        let events = [
            (self.trims, "trim"),
            (self.ecn_marks, "ECN mark"),
            (self.pfc_pauses, "pause"),
            (self.credit_stalls, "credit stall"),
            (self.retransmitted_packets, "resent packet"),
            (self.out_of_order_packets, "out-of-order packet"),
            (Some(self.flows_unfinished), "unfinished flow"),
        ];
        let known = events.into_iter().filter_map(|(count, noun)| Some((count?, noun)));
        let mut happened = known.filter(|&(count, _)| count > 0);
        happened.try_for_each(|(count, noun)| write!(f, ", {}", human::counted(count, noun)))
    }
}

fn write_sharing(f: &mut fmt::Formatter<'_>, engine: &Engine) -> fmt::Result {
    let Engine { work_s, exchange_s, waiting_s, projected_speedup, .. } = engine;
    if projected_speedup.is_empty() {
        return Ok(());
    }
    let gains = projected_speedup.iter().map(|(threads, gain)| format!("{gain:.1}× on {threads}"));
    writeln!(
        f,
        "Threads   work {work_s:.2} s, exchange {exchange_s:.2} s, waiting {waiting_s:.2} s; \
         projected speed-up {}",
        gains.collect::<Vec<_>>().join(", ")
    )
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (events, rate) = (human::count(self.events), human::count(self.events_per_s as u64));
        let threads = human::counted(self.threads as u64, "thread");
        write!(f, "{events} events in {:.2} s, {rate} events/s, {threads}", self.wall_s)?;
        if self.processes > 1 {
            write!(f, " in each of {} processes", self.processes)?;
        }
        if let Some(hops) = self.simulated_packet_hops {
            write!(f, ", {} simulated", human::counted(hops, "packet-hop"))?;
        }
        if self.peak_rss_bytes > 0 {
            write!(f, ", {} of memory", human::bytes(self.peak_rss_bytes))?;
        }
        Ok(())
    }
}
