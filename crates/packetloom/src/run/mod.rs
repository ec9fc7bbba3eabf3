//! Hands a plan to the fabric, and turns what comes back into results.

pub(crate) mod aggregation;
mod fct;
mod files;
mod forecast;
mod hybrid;
mod perfetto;
mod rows;
mod scratch;
pub(crate) mod setup;
mod summary;
pub(crate) mod supervisor;
mod unsupported;
mod watched;

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use packetloom_fabric::{Outcome, Processes, Progress, RunOptions, Simulation};
use packetloom_kernel::Alone;
use packetloom_report::Summary;
use packetloom_units::Time;

use crate::Plan;
use crate::error::{Error, Result};
use hybrid::Approximation;

pub(crate) use files::{HOSTS_FILE, write_hosts};
pub(crate) use forecast::SECONDS_PER_HOP;

/// How to run, and how much to keep. Nothing here changes a result.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Control<'a> {
    /// By default as many as the machine has and the run can keep busy.
    pub threads: Option<usize>,
    /// The processes that share the run. All must make the same calls, and only the first gets the
    /// records of links, flows and what is watched, and the findings of [`Plan::explain`].
    pub processes: Option<&'a dyn Processes>,
    /// Ends the run early once it is set.
    pub interrupt: Option<&'a AtomicBool>,
    /// Called every few milliseconds, with a time before which the run cannot end.
    pub on_progress: Option<&'a dyn Fn(Progress, Time)>,
    /// At the hybrid level: called as often, with the share done of a stage and what that is.
    pub on_stage: Option<&'a OnStage<'a>>,
    /// Keeps a record of each link.
    pub records_links: bool,
    /// Keeps a record of each flow of the jobs that list their flows.
    pub records_flows: bool,
    /// A folder in which those records wait, in a temporary file, and not in memory.
    pub scratch: Option<&'a Path>,
    /// Keeps what the scenario's `[watch]` asks for.
    pub watches: bool,
    /// A folder in which the hybrid level keeps its measurements, and finds earlier ones.
    pub cache: Option<&'a Path>,
}

type OnStage<'a> = dyn Fn(f64, &str) + 'a;

impl Control<'_> {
    /// The threads for the work before and after the run.
    pub(crate) fn threads_around(&self) -> usize {
        self.threads.unwrap_or_else(|| self.processes.unwrap_or(&Alone).cores())
    }
}

/// What a run found.
#[non_exhaustive]
pub struct Results {
    /// What `packetloom run` prints.
    pub summary: Summary,
    /// The fabric's own account, with the records that the [`Control`] asked for.
    pub outcome: Outcome,
}

/// A plan that the fabric has accepted.
pub(crate) struct Run<'a> {
    pub(crate) plan: &'a Plan<'a>,
    pub(crate) simulation: Simulation,
}

impl Plan<'_> {
    /// Simulates the jobs until they finish, stop at `stop_at`, get stuck or are interrupted.
    pub fn run(&self, control: &Control<'_>) -> Result<Results> {
        self.prepare(control)?.simulate(control)
    }

    /// Makes the last checks. After these, no input is at fault.
    pub(crate) fn prepare(&self, control: &Control<'_>) -> Result<Run<'_>> {
        if self.jobs.is_empty() {
            return Err(
                Error::input("there is no job to run").help("add a [[job]] or a --trace; a job log goes to `replay`, or `compare --command replay`")
            );
        }
        unsupported::check(self, control)?;
        let holds_flows = control.records_flows && control.scratch.is_none();
        let listed = self.jobs.iter().filter(|placed| holds_flows && placed.job.lists_flows);
        let mut flows = 0;
        listed.for_each(|placed| placed.workload.listed_flows(&mut |_| flows += 1));
        if control.processes.is_none_or(|processes| processes.rank() == 0) {
            crate::memory::check_flows(flows)?;
        }
        let setup = setup::of(self, control)?;
        let supervisor = self.scenario.supervisor.for_run(self, &setup)?;
        let mut models = setup::models(self.scenario, &setup)?;
        models.supervisor = supervisor;
        let simulation = Simulation::new(setup, models);
        Ok(Run { plan: self, simulation: simulation.map_err(|error| setup::locate(self, &error))? })
    }
}

impl Run<'_> {
    /// What the user should know before the run starts.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let unused = self.plan.unused_settings();
        [self.plan.scenario.warnings(), &unused, self.simulation.warnings()].concat()
    }

    pub(crate) fn simulate(&self, control: &Control<'_>) -> Result<Results> {
        let (started, is_hybrid) = (Instant::now(), !self.plan.scenario.fidelity().is_exact());
        let sampled = if is_hybrid { self.approximate(control)? } else { None };
        let (outcome, approximation) = match sampled {
            Some((outcome, approximation)) => (outcome, Some(approximation)),
            None => {
                let outcome = self.every_packet(control)?;
                let approximation = is_hybrid.then(|| Approximation::none(&outcome));
                (outcome, approximation)
            }
        };
        let mut summary = summary::of(self, &outcome, started.elapsed());
        approximation.into_iter().for_each(|approximation| approximation.add_to(&mut summary));
        summary.warnings.extend(self.crawls(&summary, &outcome));
        if let Some(processes) = control.processes {
            let peak = &mut summary.engine.peak_rss_bytes;
            *peak = processes.share(*peak).into_iter().fold(0, u64::max);
        }
        Ok(Results { summary, outcome })
    }

    fn every_packet(&self, control: &Control<'_>) -> Result<Outcome> {
        let mut options = RunOptions::default();
        options.threads = control.threads.and_then(NonZeroUsize::new);
        options.stop_at = self.plan.scenario.general.stop_at;
        let earliest_end = self.earliest_end();
        let watch = &mut |progress| {
            control.on_progress.iter().for_each(|show| show(progress, earliest_end));
            match control.interrupt {
                Some(flag) if flag.load(Ordering::Relaxed) => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            }
        };
        let outcome = match control.processes {
            Some(processes) => self.simulation.run_across(processes, &options, watch),
            None => self.simulation.run_watched(&options, watch),
        };
        outcome.map_err(Error::failure)
    }

    fn earliest_end(&self) -> Time {
        let jobs = self.plan.jobs.iter().zip(self.simulation.bounds());
        let last = jobs.map(|(placed, &bound)| placed.job.start.saturating_add(bound)).max();
        last.unwrap_or_default().min(self.plan.scenario.general.stop_at.unwrap_or(Time::MAX))
    }
}
