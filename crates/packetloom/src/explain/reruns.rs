//! Runs of the whole plan under remedies. Each is made once, whichever jobs ask for it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use packetloom_fabric::Progress;
use packetloom_report::{JobSummary, Status};
use packetloom_units::Time;

use super::remedy::Remedy;
use crate::error::Result;
use crate::plan::PlacedJob;
use crate::{Control, Plan, Results, Scenario};

/// A remedy whose run takes this many times the events of the first has made things worse.
const MOST_EVENTS: u64 = 4;

/// How far a job came in a run.
#[derive(Clone, Copy)]
pub(super) struct JobProgress {
    /// The nanoseconds from its start to its finish, or to the end of the run.
    pub(super) time: f64,
    is_finished: bool,
    is_stuck: bool,
    /// The work that it did, at least and at most: the packets and messages that it delivered, or
    /// where those are not counted, its iterations.
    work: [f64; 2],
}

impl JobProgress {
    pub(super) fn of(Results { summary, outcome }: &Results, job: usize) -> Self {
        let counted = &outcome.jobs[job];
        let job = &summary.jobs[job];
        let end = job.finish_ns.unwrap_or(summary.sim_time_ns);
        let time = end.0.saturating_sub(job.start_ns.0).as_ns_f64();
        let deliveries = (counted.latency.count() + counted.completion.count()) as f64;
        Self {
            time,
            is_finished: job.finish_ns.is_some(),
            is_stuck: job.finish_ns.is_none() && summary.status == Status::Stuck,
            work: if summary.fidelity.is_exact() { [deliveries; 2] } else { iterations(job, time) },
        }
    }

    /// How much sooner the `other` attempt had done what this one did.
    pub(super) fn gain_in(self, other: Self) -> f64 {
        let share_needed = match (self.is_finished, other.is_finished) {
            (true, true) => 1.0,
            (false, true) if self.is_stuck => 0.0,
            (false, _) if other.work[0] > self.work[1] => self.work[1] / other.work[0],
            (false, true) => 1.0,
            _ => return 0.0,
        };
        (self.time - share_needed * other.time).max(0.0)
    }
}

/// The iterations that `job` did in `time`, at least and at most. The one under way is taken to
/// keep the pace of those before it.
fn iterations(job: &JobSummary, time: f64) -> [f64; 2] {
    let ended = job.iteration_ns.len() as f64;
    let took: f64 = job.iteration_ns.iter().map(|time| time.0.as_ns_f64()).sum();
    if took > 0.0 { [(ended * time / took).min(ended + 1.0); 2] } else { [0.0, 1.0] }
}

pub(super) struct Reruns<'a> {
    plan: &'a Plan<'a>,
    control: Control<'a>,
    stop_at: Option<Time>,
    most_events: u64,
    /// Times compare best if every run is sampled, or none is.
    sampled_above: u64,
    /// An attempt for each job; none if the run was given up.
    made: BTreeMap<Vec<Remedy>, Vec<JobProgress>>,
    was_interrupted: bool,
}

impl<'a> Reruns<'a> {
    pub(super) fn new(plan: &'a Plan<'a>, first: &Results, control: &Control<'a>) -> Self {
        // An unfinished run may have done any small part of the work.
        let (stop_at, most_events) = match first.summary.status {
            // The hybrid level's events depend on what its cache holds, which no result may.
            Status::Complete if !first.summary.fidelity.is_exact() => {
                (Some(first.outcome.end), u64::MAX)
            }
            Status::Complete => {
                (Some(first.outcome.end), first.outcome.events.saturating_mul(MOST_EVENTS))
            }
            _ => (plan.scenario.general.stop_at, u64::MAX),
        };
        let control =
            Control { records_links: false, records_flows: false, watches: false, ..*control };
        let sampled_above = if first.summary.sampled == Some(true) { 0 } else { u64::MAX };
        Self {
            plan,
            control,
            stop_at,
            most_events,
            sampled_above,
            made: BTreeMap::new(),
            was_interrupted: false,
        }
    }

    /// Only the first process has the records of links, so it alone can `decide`. The others take
    /// part in each run that it asks for, and get `None`.
    pub(super) fn decide_on_first_process<T>(
        &mut self,
        decide: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        if self.control.processes.is_some_and(|processes| processes.rank() > 0) {
            while let Some(remedies) = self.agree(None) {
                self.run(&remedies);
            }
            return None;
        }
        let decision = decide(self);
        self.agree(None);
        Some(decision)
    }

    pub(super) fn was_interrupted(&self) -> bool {
        self.was_interrupted
    }

    /// How `job` fares under all of `remedies`.
    pub(super) fn attempt(&mut self, remedies: &[Remedy], job: usize) -> Option<JobProgress> {
        let mut remedies = remedies.to_vec();
        remedies.sort_unstable();
        remedies.dedup();
        if !self.made.contains_key(&remedies) && !self.was_interrupted {
            self.agree(Some(remedies.clone()));
            let attempts = self.run(&remedies);
            self.made.insert(remedies.clone(), attempts);
        }
        self.made.get(&remedies)?.get(job).copied()
    }

    /// What the first process wants to run next.
    fn agree(&self, wish: Option<Vec<Remedy>>) -> Option<Vec<Remedy>> {
        match self.control.processes {
            Some(processes) => processes.share(wish).swap_remove(0),
            None => wish,
        }
    }

    fn run(&mut self, remedies: &[Remedy]) -> Vec<JobProgress> {
        let mut scenario = self.plan.scenario.clone();
        (scenario.general.stop_at, scenario.general.sampled_above) =
            (self.stop_at, self.sampled_above);
        remedies.iter().for_each(|remedy| remedy.apply(&mut scenario));
        let (give_up, outer, most_events) =
            (AtomicBool::new(false), self.control, self.most_events);
        let watch = |progress: Progress, end| {
            outer.on_progress.iter().for_each(|show| show(progress, end));
            let is_asked = outer.interrupt.is_some_and(|flag| flag.load(Relaxed));
            give_up.store(is_asked || progress.events > most_events, Relaxed);
        };
        let control = Control { interrupt: Some(&give_up), on_progress: Some(&watch), ..outer };
        // A model may refuse a remedy, as one that needs ECMP would. That is no fault of the input.
        let results = self
            .jobs_in(&scenario, remedies)
            .and_then(|jobs| Plan::of(&scenario, jobs).run(&control));
        let Ok(results) = results else { return Vec::new() };
        // When the watcher gives up depends on the clock, so a run that it missed counts no more.
        if results.outcome.events > most_events {
            return Vec::new();
        }
        self.was_interrupted |= results.summary.status == Status::Interrupted;
        (0..self.plan.jobs.len()).map(|job| JobProgress::of(&results, job)).collect()
    }

    /// On the same GPUs. A scale-up domain's rate also sets the pace of a job's own programs.
    fn jobs_in(&self, scenario: &Scenario, remedies: &[Remedy]) -> Result<Vec<PlacedJob>> {
        if !remedies.contains(&Remedy::FastScaleUp) {
            return Ok(self.plan.jobs.clone());
        }
        let jobs = (0..).zip(&self.plan.jobs);
        jobs.map(|(index, it)| PlacedJob::new(scenario, &it.job, index, it.gpus.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use packetloom_kernel::imitate_processes;
    use packetloom_report::Cause;

    use crate::{Control, Document, Plan, Registry, Scenario};

    #[test]
    fn several_processes_explain_what_one_does() {
        let text = "
            topology = { kind = 'leaf-spine', leaves = 2, spines = 2, hosts_per_leaf = 2 }
            nic.window = '128KiB'
            fault = [{ link = ['host0', 'leaf0'], rate = '25Gbps' }]
            job = [
                { hosts = [0, 2], collective = 'sendrecv', size = '2MiB' },
                { hosts = [1, 3], collective = 'sendrecv', size = '2MiB' },
            ]";
        let document = Document::parse("test", text).unwrap();
        let scenario = Scenario::resolve(&document, &Registry::default()).unwrap();
        let explain = |control: Control<'_>| {
            let (plan, control) =
                (Plan::new(&scenario).unwrap(), Control { records_links: true, ..control });
            let mut results = plan.run(&control).unwrap();
            plan.explain(&mut results, &control).unwrap();
            results.summary.jobs
        };
        let alone = explain(Control::default());
        let causes =
            Vec::from_iter(alone.iter().flat_map(|job| Some(job.limited_by.as_ref()?.cause)));
        assert_eq!(causes, [Cause::SlowLink, Cause::Window]);
        let shared = imitate_processes(3, |processes| {
            explain(Control { processes: Some(processes), ..Control::default() })
        });
        assert_eq!(shared[0], alone);
    }
}
