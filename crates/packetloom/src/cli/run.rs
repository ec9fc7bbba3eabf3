//! `packetloom run`.

use std::path::PathBuf;
use std::sync::Once;

use packetloom_fabric as fabric;
use packetloom_report::{OutputFolder, Status, human};
use packetloom_units::Time;
use serde_json::Value;

use super::options::{OutputOptions, ScenarioOptions, Threads, unwritable};
use super::terminal::{self, Progress};
use super::{Exit, SUCCESS, digest, team::Team};
use crate::compare::{Measure, Trial};
use crate::error::{Error, Result};
use crate::launcher::Launch;
use crate::{Control, Document, Plan, Registry, Results, Scenario};

pub(super) const MEASURE: Measure =
    Measure { command: "run", default_metric: "makespan_ns", result: measure };

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom run example:placement --set placement.policy=first-fit
  packetloom run example:neighbours --explain --out results
  packetloom run --trace traces/incast.csv --topology fat-tree:radix=8,link_rate=100Gbps")]
pub(super) struct Args {
    /// A scenario file, or example:NAME.
    #[arg(value_name = "SCENARIO")]
    file: Option<PathBuf>,
    /// Say what limited each job, by running it alone and without each likely cause.
    #[arg(long)]
    explain: bool,
    /// Only check the inputs, and estimate packets, time and memory.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    scenario: ScenarioOptions,
    #[command(flatten)]
    output: OutputOptions,
    /// Store the queue and the load of this link over time, in series.csv.
    #[arg(long, value_name = "FROM,TO", requires = "out", help_heading = "Output")]
    watch_link: Vec<String>,
    /// Store the progress and the path of the data between two NICs, in series.csv and paths.csv.
    #[arg(long, value_name = "SRC,DST", requires = "out", help_heading = "Output")]
    watch_flow: Vec<String>,
    /// Store what each job's first N ranks do, in perfetto.json.
    #[arg(long, value_name = "N", requires = "out", help_heading = "Output")]
    watch_ranks: Option<u32>,
}

impl Args {
    fn document(&self) -> Result<Document> {
        let mut document = self.scenario.document(self.file.as_deref())?;
        for (option, key, pairs) in [
            ("--watch-link", "links", &self.watch_link),
            ("--watch-flow", "flows", &self.watch_flow),
        ] {
            if !pairs.is_empty() {
                document.set_as(option, &format!("watch.{key}=[[{}]]", pairs.join("],[")))?;
            }
        }
        self.watch_ranks
            .iter()
            .try_for_each(|ranks| document.set(&format!("watch.ranks={ranks}")))?;
        Ok(document)
    }
}

pub(super) fn execute(args: &Args, registry: &Registry, team: &Team) -> Result<Exit> {
    let processes = team.processes()?;
    let scenario = Scenario::resolve(&args.document()?, registry)?;
    let is_stored = args.output.out.is_some();
    let control = Control {
        threads: args.threads.chosen(),
        processes,
        records_links: is_stored || args.explain,
        records_flows: is_stored,
        scratch: args.output.out.as_deref(),
        watches: is_stored,
        ..Control::default()
    };
    let plan = Plan::on_threads(&scenario, control.threads_around())?;
    let run = plan.prepare(&control)?;
    team.agree(|| digest::of(&scenario, &[is_stored, args.explain, args.dry_run]))?;
    let ignored = scenario.ignored_by("run", is_stored);
    if args.dry_run {
        if !team.is_first() {
            return Ok(SUCCESS);
        }
        terminal::warn([ignored, run.warnings()].concat());
        terminal::warn(is_stored.then_some("a dry run stores nothing, so --out has no effect"));
        return args.output.deliver(&run.forecast()?, None, |_| Ok(()));
    }
    let files = plan.files().map(|file| file.name);
    let open = || args.output.folder_with(&scenario, &Vec::from_iter(files));
    let folder = if team.is_first() { open()? } else { None };
    let interrupt = terminal::catch_interrupts()?;
    team.agree(|| 0)?;
    if team.is_first() {
        terminal::warn(ignored.into_iter().chain(run.warnings()).chain(binding_warning(&control)));
    }

    let bar = team.is_first().then(Progress::new).flatten();
    let crawls = Once::new();
    let show_bar = |at, end| bar.iter().for_each(|bar| show(bar, &plan, at, end));
    let on_progress = |at, end| {
        if let Some(cause) = run.simulation.crawl_so_far(&at).filter(|_| team.is_first()) {
            crawls.call_once(|| terminal::warn([cause]));
        }
        show_bar(at, end);
    };
    let control =
        Control { interrupt: Some(&interrupt), on_progress: Some(&on_progress), ..control };
    let mut results = run.simulate(&control)?;
    if args.explain {
        // Its runs are of other scenarios, so one that crawls says nothing of this one.
        plan.explain(&mut results, &Control { on_progress: Some(&show_bar), ..control })?;
    }
    drop(bar);
    if !team.is_first() {
        return Ok(SUCCESS);
    }

    let is_interrupted = results.summary.status == Status::Interrupted;
    match folder {
        Some(folder) if is_interrupted && Launch::is_by_launcher() => {
            deliver_before_the_kill(&args.output, &plan, &results, folder)?
        }
        _ => args.output.deliver(&results.summary, folder, |to| plan.write_files(&results, to))?,
    };
    terminal::warn(run.simulation.crawls(&results.outcome));
    results.summary.stuck.iter().for_each(|cause| terminal::note(format_args!("stuck: {cause}")));
    Ok(results.summary.status.exit_status())
}

/// `mpirun` kills its processes a second after it has signalled them, and reads none of their output
/// meanwhile. So the summary is stored first, then each other file by itself, and printing comes last.
fn deliver_before_the_kill(
    output: &OutputOptions,
    plan: &Plan<'_>,
    results: &Results,
    folder: OutputFolder,
) -> Result<Exit> {
    let (path, summary) = (folder.path().to_owned(), terminal::to_json(&results.summary)?);
    let stored = folder.commit(&summary).and_then(|()| {
        plan.files().try_for_each(|file| {
            let mut folder = OutputFolder::open(&path)?;
            file.prepare(plan, results, &mut folder)?;
            folder.add()
        })
    });
    let printed = output.deliver(&results.summary, None, |_| Ok(()));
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

/// Only a bound on the end is known, so the bar can be full while the run goes on.
fn show(bar: &Progress, plan: &Plan<'_>, at: fabric::Progress, earliest_end: Time) {
    let start = plan.jobs.iter().map(|placed| placed.job.start).min().unwrap_or_default();
    let [now, end] = [at.now, earliest_end].map(|time| time.saturating_sub(start));
    let (times, events) = ([now, end].map(human::time), human::count(at.events));
    let message = format_args!("{} of at least {}, {events} events", times[0], times[1]);
    bar.show(now.as_ns_f64() / end.as_ns_f64(), message);
}

fn measure(trial: &Trial<'_>) -> Result<Value> {
    let control = Control {
        threads: Some(trial.threads),
        interrupt: Some(trial.interrupt),
        records_links: trial.explains,
        ..Control::default()
    };
    let plan = Plan::new(trial.scenario)?;
    let mut results = plan.run(&control)?;
    if trial.explains {
        plan.explain(&mut results, &control)?;
    } else if trial.times_alone {
        plan.time_alone(&mut results, &control)?;
    }
    serde_json::to_value(results.summary).map_err(Error::failure)
}
