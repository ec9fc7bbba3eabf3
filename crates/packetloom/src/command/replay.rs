//! `packetloom replay`.

use std::path::PathBuf;

use packetloom_formats::{Content, Format};
use packetloom_report::{ReplayForecast, ReplaySummary};

use super::Environment;
use crate::scenario::Replay;
use crate::{Document, Error, ReplayControl, ReplayPlan, Result, Scenario};

pub(super) const MOMENT_FILE: &str = "moment.toml";
const DEFAULT_TOPOLOGY: &str = "leaf-spine:leaves=64,spines=32,hosts_per_leaf=8";

/// What to [`replay()`]. The first four replace keys of the scenario's `[replay]`.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), group(skip))]
#[non_exhaustive]
pub struct ReplayOptions {
    /// A job log in CSV, SWF or sacct form, or acme[:jobs=N,cluster=kalos|seren] to generate one.
    #[cfg_attr(feature = "cli", arg(value_hint = clap::ValueHint::FilePath))]
    pub log: Option<String>,
    /// Its format, if its content does not tell.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub format: Option<Format>,
    /// How communication is timed: `flow`, `sampled`, `hybrid` or `packet`.
    #[cfg_attr(feature = "cli", arg(help = "How communication is timed [default: sampled]"))]
    #[cfg_attr(feature = "cli", arg(long, value_parser = ["flow", "sampled", "hybrid", "packet"]))]
    pub fidelity: Option<String>,
    /// Rescale arrivals so that jobs ask for this share of the GPU time, such as 0.8.
    #[cfg_attr(feature = "cli", arg(long))]
    pub load: Option<f64>,
    /// Keep measurements here, to resume or to share [default: cache/ in --out]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath))]
    pub cache: Option<PathBuf>,
    /// Write the jobs that run at this time to moment.toml in --out, as a scenario for `run`.
    #[cfg_attr(feature = "cli", arg(long, value_name = "SECONDS", requires = "out"))]
    pub moment: Option<f64>,
}

/// Schedules a job log on a cluster, with contention slowing its jobs.
pub fn replay(
    scenario: Document,
    options: ReplayOptions,
    env: &Environment,
) -> Result<ReplaySummary> {
    let scenario = Scenario::resolve(&options.apply(scenario, env)?, &env.registry)?;
    let plan = ReplayPlan::new(&scenario)?;
    let mut files = vec![ReplaySummary::JOBS_FILE, ReplaySummary::TIMELINE_FILE];
    files.extend(options.moment.map(|_| MOMENT_FILE));
    let folder = env.folder_with(&scenario, &files)?;
    env.warn(scenario.ignored_by("replay", false));
    let cache = options.cache.clone().or_else(|| env.cache.clone());
    let cache = cache.or_else(|| Some(env.out.as_ref()?.join("cache")));
    env.monitor().started()?;
    let results = plan.run(&ReplayControl {
        threads: env.threads_or_all(),
        cache: cache.as_deref(),
        moment_s: options.moment,
        interrupt: Some(&env.cancel),
        on_progress: Some(&|share| env.monitor().progress(share, &"of the jobs")),
    })?;

    let summary = &results.summary;
    env.warn(&summary.warnings);
    let moment = options.moment.map(|time_s| plan.stored_moment(&results, time_s)).transpose();
    env.deliver(summary, folder, |folder| {
        if let Ok(Some(moment)) = &moment {
            folder.write(MOMENT_FILE, |file| file.write_all(moment.as_bytes()))?;
        }
        folder.write(ReplaySummary::JOBS_FILE, |file| summary.write_jobs(file))?;
        folder.write(ReplaySummary::TIMELINE_FILE, |file| summary.write_timeline(file))
    })?;
    // An interrupt is the likelier cause of a missing moment, and is what the status then says.
    if summary.status.exit_status() == 0 {
        moment?;
    }
    Ok(results.summary)
}

/// Checks the inputs of a [`replay()`], and estimates its cost. It runs no packets and stores nothing.
pub fn dry_replay(
    scenario: Document,
    options: ReplayOptions,
    env: &Environment,
) -> Result<ReplayForecast> {
    let scenario = Scenario::resolve(&options.apply(scenario, env)?, &env.registry)?;
    let plan = ReplayPlan::new(&scenario)?;
    env.warn(scenario.ignored_by("replay", false));
    env.monitor().started()?;
    let forecast = plan.forecast(&ReplayControl {
        interrupt: Some(&env.cancel),
        on_progress: Some(&|share| env.monitor().progress(share, &"of the jobs")),
        ..ReplayControl::default()
    })?;
    env.warn(&forecast.warnings);
    env.monitor().result(&forecast)?;
    Ok(forecast)
}

impl ReplayOptions {
    fn apply(&self, mut document: Document, env: &Environment) -> Result<Document> {
        self.log.iter().try_for_each(|log| set_log(&mut document, log))?;
        let format = self.format.filter(|format| format.content() == Content::JobLog);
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
            env.warn([format!("no topology is given, so the cluster is {DEFAULT_TOPOLOGY}")]);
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
