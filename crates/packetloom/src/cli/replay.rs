//! `packetloom replay`.

use std::path::PathBuf;

use packetloom_formats::Content;
use packetloom_report::ReplaySummary;

use super::options::{OutputOptions, ScenarioOptions, Threads};
use super::{Exit, terminal};
use crate::compare::Measure;
use crate::error::{Error, Result};
use crate::scenario::Replay;
use crate::{Document, Registry, ReplayControl, ReplayPlan, Scenario};

const MOMENT_FILE: &str = "moment.toml";
const DEFAULT_TOPOLOGY: &str = "leaf-spine:leaves=64,spines=32,hosts_per_leaf=8";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom replay --scenario example:replay
  packetloom replay sacct.log --scenario cluster.toml --load 0.8 --set placement.policy=torbinpack
  packetloom replay acme:jobs=100000,cluster=seren --fidelity flow")]
pub(super) struct Args {
    /// A job log in CSV, SWF or sacct form, or acme[:jobs=N,cluster=kalos|seren] to generate one.
    #[arg(value_hint = clap::ValueHint::FilePath)]
    log: Option<String>,
    /// The cluster, the policy and the jobs' traffic.
    #[arg(long, value_name = "S", value_hint = clap::ValueHint::FilePath)]
    scenario: Option<PathBuf>,
    /// How communication is timed [default: sampled]
    #[arg(long, value_parser = ["flow", "sampled", "packet"])]
    fidelity: Option<String>,
    /// Rescale arrivals so that jobs ask for this share of the GPU time, such as 0.8.
    #[arg(long)]
    load: Option<f64>,
    /// Keep packet-level measurements here, to resume or to share [default: cache/ in --out]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    cache: Option<PathBuf>,
    /// Write the jobs that run at this time to moment.toml in --out, as a scenario for `run`.
    #[arg(long, value_name = "SECONDS", requires = "out")]
    moment: Option<f64>,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    options: ScenarioOptions,
    #[command(flatten)]
    output: OutputOptions,
}

pub(super) const MEASURE: Measure = Measure {
    command: "replay",
    default_metric: "mean_jct_s",
    result: |trial| {
        let (threads, interrupt) = (trial.threads, Some(trial.interrupt));
        let control = ReplayControl { threads, interrupt, ..ReplayControl::default() };
        let results = ReplayPlan::new(trial.scenario)?.run(&control)?;
        serde_json::to_value(results.summary).map_err(Error::failure)
    },
};

pub(super) fn execute(args: &Args, registry: &Registry) -> Result<Exit> {
    let scenario = Scenario::resolve(&args.document()?, registry)?;
    let plan = ReplayPlan::new(&scenario)?;
    let mut files = vec![ReplaySummary::JOBS_FILE, ReplaySummary::TIMELINE_FILE];
    files.extend(args.moment.map(|_| MOMENT_FILE));
    let folder = args.output.folder_with(&scenario, &files)?;
    terminal::warn(scenario.ignored_by("replay", false));
    let cache = args.cache.clone().or_else(|| Some(args.output.out.as_ref()?.join("cache")));
    let (interrupt, progress) = (terminal::catch_interrupts()?, terminal::Progress::new());
    let results = plan.run(&ReplayControl {
        threads: args.threads.or_all(),
        cache: cache.as_deref(),
        interrupt: Some(&interrupt),
        on_progress: Some(&|share| progress.iter().for_each(|bar| bar.show(share, "of the jobs"))),
    })?;
    drop(progress);

    let summary = &results.summary;
    terminal::warn(&summary.warnings);
    let moment = args.moment.map(|time_s| plan.stored_moment(&results, time_s)).transpose();
    args.output.deliver(summary, folder, |folder| {
        if let Ok(Some(moment)) = &moment {
            folder.write(MOMENT_FILE, |file| file.write_all(moment.as_bytes()))?;
        }
        folder.write(ReplaySummary::JOBS_FILE, |file| summary.write_jobs(file))?;
        folder.write(ReplaySummary::TIMELINE_FILE, |file| summary.write_timeline(file))
    })?;
    match summary.status.exit_status() {
        super::SUCCESS => moment.map(|_| super::SUCCESS),
        status => Ok(status),
    }
}

impl Args {
    fn document(&self) -> Result<Document> {
        let mut document = self.options.document(self.scenario.as_deref())?;
        self.log.iter().try_for_each(|log| set_log(&mut document, log))?;
        let format = self.options.format.filter(|format| format.content() == Content::JobLog);
        let settings = [
            ("--format", format.map(|format| format!("replay.format={format}"))),
            ("--fidelity", self.fidelity.as_ref().map(|level| format!("replay.fidelity={level}"))),
            ("--load", self.load.map(|load| format!("replay.load={load:?}"))),
        ];
        for (option, setting) in settings {
            setting.iter().try_for_each(|setting| document.set_as(option, setting))?;
        }
        let root = document.to_table();
        if root.has("replay.log") && !root.has("topology") {
            terminal::warn([format!("no topology is given, so the cluster is {DEFAULT_TOPOLOGY}")]);
            document.set_topology(DEFAULT_TOPOLOGY)?;
            if !root.has("server") {
                document.set("server.gpus=8")?;
            }
        }
        Ok(document)
    }
}

fn set_log(document: &mut Document, log: &str) -> Result<()> {
    if log.ends_with(".toml") {
        return Err(
            Error::input(format!("{log} is not a job log")).help("give a scenario with --scenario")
        );
    }
    match log.split_once(':').filter(|(name, _)| *name == Replay::GENERATOR) {
        Some((name, keys)) => {
            document.set_text("LOG", "replay.log", name)?;
            keys.split(',')
                .try_for_each(|key| document.set_as("LOG", &format!("replay.{name}.{key}")))
        }
        None => document.set_text("LOG", "replay.log", log),
    }
}
