//! Replays a scenario's job log, with the engines of `run` to time the jobs that share links.

pub(crate) mod advice;
mod backend;
mod logged;
mod moment;
mod programs;
mod rounds;
mod summary;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use packetloom_formats::{Source, job_log, record_inputs};
use packetloom_placement::Cluster;
pub use packetloom_replay::*;
use packetloom_report::{ReplayForecast, ReplaySummary};

use self::backend::Engines;
use self::programs::Programs;
use crate::Scenario;
use crate::error::{Error, Result};
use crate::scenario::{self, Log};
use crate::unused::Samples;

/// A scenario with its job log read, ready to be replayed.
pub struct ReplayPlan<'a> {
    scenario: &'a Scenario,
    table: &'a scenario::Replay,
    log: log::JobLog,
    programs: Arc<Programs>,
    warnings: Vec<String>,
}

/// How a replay is carried out. Nothing here changes a result that is complete.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct ReplayControl<'a> {
    /// How many packet-level measurements may run at once; one by default.
    pub threads: usize,
    /// A folder in which measurements are kept for later replays.
    pub cache: Option<&'a Path>,
    /// The time of which the results keep the running jobs.
    pub moment_s: Option<f64>,
    /// Once this is set, the replay ends with what it has.
    pub interrupt: Option<&'a AtomicBool>,
    /// Hears which share of the jobs has finished.
    pub on_progress: Option<&'a (dyn Fn(f64) + Sync)>,
}

/// What a replay found.
#[non_exhaustive]
pub struct ReplayResults {
    /// The figures, with a row for each job.
    pub summary: ReplaySummary,
    moment: Vec<MomentJob>,
    cost: Cost,
}

impl<'a> ReplayPlan<'a> {
    /// Reads or generates the log that `[replay]` names.
    pub fn new(scenario: &'a Scenario) -> Result<Self> {
        let log =
            scenario.replay.as_ref().and_then(|table| table.log.as_ref()).ok_or_else(|| {
                Error::input("there is no job log to replay").help(
                    "name a file, or `acme` for a generated log, as LOG or as `log` in [replay]",
                )
            })?;
        let mut warnings = Vec::new();
        if !scenario.jobs.is_empty() {
            warnings.push("replay takes its jobs from the log, and ignores [[job]]".into());
        }
        if scenario.general.stop_at.is_some() {
            warnings.push("replay runs every job to its end, and ignores `stop_at`".into());
        }
        let (log, path) = match log {
            Log::Acme(acme) => {
                crate::memory::check_logged_jobs(acme.jobs.into())?;
                (acme.generate(scenario.seed()), None)
            }
            Log::File(path, format) => {
                let (source, read) = record_inputs(|| Source::open(path));
                scenario.inputs.add(read);
                let parsed = source.and_then(|source| job_log::read(&source, *format));
                let parsed = parsed.map_err(Error::input)?;
                warnings.extend(
                    parsed.warnings.iter().map(|it| scenario.inputs.shorten(&it.to_string())),
                );
                (parsed.value, Some(path.as_path()))
            }
        };
        if scenario.replay.as_ref().is_some_and(|it| it.settings.preempt)
            && log.jobs.windows(2).all(|it| it[0].priority == it[1].priority)
        {
            warnings.push("`preempt` has no effect, because all jobs have one priority".into());
        }
        Self::with_log(scenario, log, path, warnings)
    }

    /// For the jobs of `log`, which came from `path` with these `warnings`.
    pub(crate) fn with_log(
        scenario: &'a Scenario,
        log: log::JobLog,
        path: Option<&Path>,
        warnings: Vec<String>,
    ) -> Result<Self> {
        let table = scenario.replay.as_ref().ok_or_else(|| Error::input("there is no [replay]"))?;
        if scenario.balance.model.is_optimal() {
            return Err(Error::input("`balance = \"optimal\"` is only for `packetloom loads`"));
        }
        let mut warnings = [scenario.warnings(), &scenario.flow_warnings(), &warnings].concat();
        let mut programs = Programs::new(scenario, table);
        if let Some(path) = path {
            warnings.extend(programs.add_logged(&log, path)?);
        }
        Ok(Self { scenario, table, log, programs: Arc::new(programs), warnings })
    }

    /// Replays the log.
    pub fn run(&self, control: &ReplayControl<'_>) -> Result<ReplayResults> {
        self.carry_out(control, false)
    }

    /// Estimates what [`run`](Self::run) would cost, from a replay that measures nothing.
    pub(crate) fn forecast(&self, control: &ReplayControl<'_>) -> Result<ReplayForecast> {
        let ReplayResults { summary, cost, .. } = self.carry_out(control, true)?;
        let mut forecast = ReplayForecast::default();
        (forecast.job_count, forecast.skipped) = (summary.job_count, summary.skipped);
        (forecast.sets, forecast.packet_hops) = (cost.sets, cost.packet_hops as u64);
        forecast.wall_s = summary.engine.wall_s + cost.packet_hops * crate::run::SECONDS_PER_HOP;
        (forecast.status, forecast.fidelity, forecast.warnings) =
            (summary.status, summary.fidelity, summary.warnings);
        Ok(forecast)
    }

    fn carry_out(&self, control: &ReplayControl<'_>, is_dry: bool) -> Result<ReplayResults> {
        let (scenario, started) = (self.scenario, Instant::now());
        let samples = Samples::default();
        let is_lasting = |outage: &&Outage| outage.at_s == 0.0 && outage.until_s.is_none();
        let gone = Vec::from_iter(scenario.outages.iter().filter(is_lasting).map(|it| it.host));
        let cluster = scenario.cluster()?.with_occupied(&gone);
        let cut_off = cluster.cut_off_hosts();
        let mut replay = self.replay(cluster.with_occupied(&cut_off), control, &samples);
        replay.is_dry = is_dry;
        let backend = Engines::new(self, control)?;
        let outcome = replay.run(&self.log, &backend).map_err(|error| match error {
            ReplayError::Placement(_) => {
                Error::input(error).help("it cannot start even on the empty cluster")
            }
            _ => Error::input(error),
        })?;
        let ReplayOutcome { mut summary, moment, cost, .. } = outcome;
        summary::add_inputs(self, &mut summary);
        backend.report(&mut summary);
        summary.warnings.extend(samples.unused_settings(scenario));
        summary.engine.threads = replay.threads;
        summary.engine.wall_s = started.elapsed().as_secs_f64();
        Ok(ReplayResults { summary, moment, cost })
    }

    fn replay(
        &self,
        cluster: Cluster,
        control: &ReplayControl<'_>,
        samples: &Samples,
    ) -> Replay<'a> {
        let scenario = self.scenario;
        let mut replay =
            Replay::new(cluster, scenario.placement.model(), self.programs.classes(samples));
        replay.settings = self.table.settings.clone();
        replay.outages.clone_from(&scenario.outages);
        replay.mccs = scenario.mccs.clone();
        replay.allows_pinning = scenario.balance.model.allows_pinning();
        (replay.mtu, replay.moment_s) = (scenario.nic.mtu, control.moment_s);
        replay.threads = control.threads.max(1);
        replay
    }
}
