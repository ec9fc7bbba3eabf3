//! `packetloom run`.

use std::sync::Once;
use std::time::{Duration, Instant};

use packetloom_fabric::{Processes, Progress};
use packetloom_report::{Digest, Forecast, OutputFolder, Status, Summary, human};
use packetloom_units::Time;

use super::output::unwritable;
use super::{Environment, Monitor, Output};
use crate::run::Run;
use crate::{Control, Document, Error, Plan, Result, Results, Scenario};

/// A run's pace is not judged by less of it than this.
const LEAST_TO_JUDGE: Duration = Duration::from_secs(5);

/// How to [`run()`] a scenario.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// Finds what limited each job, by running it alone and without each likely cause.
    pub explain: bool,
}

/// Simulates a scenario, at its fidelity. One that gets stuck is no error: see its `status`.
pub fn run(scenario: Document, options: RunOptions, env: &Environment) -> Result<Summary> {
    Runner { document: scenario, options, env, peers: &() }.run()
}

/// Checks a scenario, and estimates the packets, time and memory of its run. It stores nothing.
pub fn dry_run(scenario: Document, env: &Environment) -> Result<Forecast> {
    let runner = Runner { document: scenario, options: RunOptions::default(), env, peers: &() };
    Ok(runner.dry_run()?.expect("a lone process is the first"))
}

/// The processes that share a run. The defaults are those of a lone one.
pub(crate) trait Peers {
    fn processes(&self) -> Result<Option<&dyn Processes>> {
        Ok(None)
    }

    /// Whether this is the process that reports and stores.
    fn is_first(&self) -> bool {
        true
    }

    /// Waits for the others. Fails if any of them has, or has another `digest` of its inputs.
    fn agree(&self, _digest: &dyn Fn() -> u64) -> Result<()> {
        Ok(())
    }

    /// Whether a launcher kills this process soon after it has interrupted it.
    fn is_killed_after_interrupt(&self) -> bool {
        false
    }
}

impl Peers for () {}

/// One process's part in a run.
pub(crate) struct Runner<'a> {
    pub(crate) document: Document,
    pub(crate) options: RunOptions,
    pub(crate) env: &'a Environment,
    pub(crate) peers: &'a dyn Peers,
}

impl Runner<'_> {
    pub(crate) fn run(&self) -> Result<Summary> {
        self.prepare(false, |run, control| self.simulate(run, control))
    }

    /// Only the first process makes the forecast.
    pub(crate) fn dry_run(&self) -> Result<Option<Forecast>> {
        let (env, is_stored) = (self.env, self.env.out.is_some());
        self.prepare(true, |run, _| {
            if !self.peers.is_first() {
                return Ok(None);
            }
            env.warn([run.plan.scenario.ignored_by("run", is_stored), run.warnings()].concat());
            env.warn(is_stored.then_some("a dry run stores nothing, so --out has no effect"));
            let forecast = run.forecast()?;
            env.monitor().result(&forecast)?;
            Ok(Some(forecast))
        })
    }

    /// Checks the inputs, and that all processes have the same, and then does `work`.
    fn prepare<T>(
        &self,
        is_dry: bool,
        work: impl FnOnce(&Run<'_>, Control<'_>) -> Result<T>,
    ) -> Result<T> {
        let processes = self.peers.processes()?;
        let scenario = Scenario::resolve(&self.document, &self.env.registry)?;
        let (is_stored, explains) = (self.env.out.is_some(), self.options.explain);
        let cache = self.env.measurements();
        let control = Control {
            cache: cache.as_deref(),
            threads: self.env.threads,
            processes,
            records_links: is_stored || explains,
            records_flows: is_stored,
            scratch: self.env.out.as_deref(),
            watches: is_stored,
            ..Control::default()
        };
        let count = processes.map_or(1, |processes| processes.count());
        let plan = Plan::in_parallel(&scenario, control.threads_around(), count)?;
        let run = plan.prepare(&control)?;
        let options = Digest::default().and(&[is_stored, explains, is_dry].map(u8::from));
        self.peers.agree(&|| scenario.digest(options).unwrap_or_default().get())?;
        work(&run, control)
    }

    fn simulate(&self, run: &Run<'_>, control: Control<'_>) -> Result<Summary> {
        let (env, plan, is_first) = (self.env, run.plan, self.peers.is_first());
        let files = Vec::from_iter(plan.files().map(|file| file.name));
        let folder = if is_first { env.folder_with(plan.scenario, &files)? } else { None };
        env.monitor().started()?;
        self.peers.agree(&|| 0)?;
        let monitor = if is_first { env.monitor() } else { &() };
        if is_first {
            env.warn(plan.scenario.ignored_by("run", env.out.is_some()));
            env.warn(env.idle_cache(plan.scenario.fidelity().is_exact()));
            env.warn(run.warnings().into_iter().chain(binding_warning(&control)));
        }

        let crawls = Once::new();
        let (started, is_exact) = (Instant::now(), plan.scenario.fidelity().is_exact());
        let show_progress = |at, end| {
            if is_exact {
                show(monitor, plan, at, end, started.elapsed());
            }
        };
        let show_stage = |share, stage: &str| monitor.progress(share, &stage);
        let on_progress = |at, end| {
            if let Some(cause) = run.simulation.crawl_so_far(&at) {
                crawls.call_once(|| monitor.warning(&cause));
            }
            show_progress(at, end);
        };
        let control = Control {
            interrupt: Some(&env.cancel),
            on_progress: Some(&on_progress),
            on_stage: Some(&show_stage),
            ..control
        };
        let mut results = run.simulate(&control)?;
        if self.options.explain {
            // Its runs are of other scenarios, so one that crawls says nothing of this one.
            plan.explain(&mut results, &Control { on_progress: Some(&show_progress), ..control })?;
        }
        if !is_first {
            return Ok(results.summary);
        }

        let is_interrupted = results.summary.status == Status::Interrupted;
        match folder {
            Some(folder) if is_interrupted && self.peers.is_killed_after_interrupt() => {
                deliver_before_the_kill(monitor, plan, &results, folder)?
            }
            _ => env.deliver(&results.summary, folder, |to| plan.write_files(&results, to))?,
        }
        env.warn(run.crawls(&results.summary, &results.outcome));
        Ok(results.summary)
    }
}

/// `mpirun` kills its processes a second after it has signalled them, and reads none of their output
/// meanwhile. So the summary is stored first, then each other file by itself, and printing comes last.
fn deliver_before_the_kill(
    monitor: &dyn Monitor,
    plan: &Plan<'_>,
    results: &Results,
    folder: OutputFolder,
) -> Result<()> {
    let (path, summary) = (folder.path().to_owned(), results.summary.to_json()?);
    let stored = folder.commit(&summary).and_then(|()| {
        plan.files().try_for_each(|file| {
            let mut folder = OutputFolder::open(&path)?;
            file.prepare(plan, results, &mut folder)?;
            folder.add()
        })
    });
    let printed = monitor.result(&results.summary);
    stored.map_err(|error| Error::failure(unwritable(&path, &error))).and(printed)
}

/// Unless it is told otherwise, `mpirun` may bind each process to a single core.
fn binding_warning(control: &Control<'_>) -> Option<String> {
    let (threads, cores) = (control.threads?, control.processes?.cores());
    (threads > cores).then(|| {
        let cores = human::counted(cores as u64, "core");
        format!("each process has {cores} for {threads} threads; see how the launcher binds them")
    })
}

/// Only a bound on the end is known, so the share can reach 1 while the run goes on.
fn show(
    monitor: &dyn Monitor,
    plan: &Plan<'_>,
    at: Progress,
    earliest_end: Time,
    elapsed: Duration,
) {
    let start = plan.jobs.iter().map(|placed| placed.job.start).min().unwrap_or_default();
    let [now, end] = [at.now, earliest_end].map(|time| time.saturating_sub(start));
    let share = now.as_ns_f64() / end.as_ns_f64();
    let is_long =
        elapsed > LEAST_TO_JUDGE && plan.suggests_hybrid(elapsed.as_secs_f64() / share.min(1.0));
    // A line of 80 columns has no room for both.
    let last = match is_long {
        true => "try --fidelity hybrid".to_owned(),
        false => format!("{} events", human::count(at.events)),
    };
    let [now, end] = [now, end].map(human::time);
    monitor.progress(share, &format_args!("{now} of at least {end}, {last}"));
}
