//! Replays a scenario's job log, with the packet engine to time the jobs that share links.

mod backend;
mod moment;
mod summary;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use packetloom_formats::{Source, job_log, record_inputs};
pub use packetloom_replay::*;
use packetloom_report::ReplaySummary;
use packetloom_topology::GpuId;

use self::backend::FabricBackend;
use crate::Scenario;
use crate::error::{Error, Result};
use crate::scenario::{self, Class, Log};
use crate::traffic::JobSite;
use crate::unused::Samples;

/// A scenario with its job log read, ready to be replayed.
pub struct ReplayPlan<'a> {
    scenario: &'a Scenario,
    table: &'a scenario::Replay,
    log: log::JobLog,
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
    /// The GPUs of each of those jobs, in rank order.
    gpus: Vec<Vec<GpuId>>,
}

impl<'a> ReplayPlan<'a> {
    /// Reads or generates the log that `[replay]` names.
    pub fn new(scenario: &'a Scenario) -> Result<Self> {
        let named = scenario.replay.as_ref().and_then(|table| Some((table, table.log.as_ref()?)));
        let (table, log) = named.ok_or_else(|| {
            Error::input("there is no job log to replay")
                .help("name a file, or `acme` for a generated log, as LOG or as `log` in [replay]")
        })?;
        if scenario.balance.model.is_optimal() {
            return Err(Error::input("`balance = \"optimal\"` is only for `packetloom loads`"));
        }
        let mut warnings = [scenario.warnings(), &scenario.flow_warnings()].concat();
        if !scenario.jobs.is_empty() {
            warnings.push("replay takes its jobs from the log, and ignores [[job]]".into());
        }
        if scenario.general.stop_at.is_some() {
            warnings.push("replay runs every job to its end, and ignores `stop_at`".into());
        }
        let log = match log {
            Log::Acme(acme) => {
                crate::memory::check_logged_jobs(acme.jobs.into())?;
                acme.generate(scenario.seed())
            }
            Log::File(path, format) => {
                let (source, read) = record_inputs(|| Source::open(path));
                scenario.inputs.add(read);
                let parsed = source.and_then(|source| job_log::read(&source, *format));
                let parsed = parsed.map_err(Error::input)?;
                warnings.extend(
                    parsed.warnings.iter().map(|it| scenario.inputs.shorten(&it.to_string())),
                );
                parsed.value
            }
        };
        Ok(Self { scenario, table, log, warnings })
    }

    /// Replays the log.
    pub fn run(&self, control: &ReplayControl<'_>) -> Result<ReplayResults> {
        let (scenario, started) = (self.scenario, Instant::now());
        let samples = Samples::default();
        let classes = self.table.classes.iter();
        let classes = classes.map(|class| self.traffic_class(class, samples.clone())).collect();
        let mut replay = Replay::new(scenario.cluster()?, scenario.placement.model(), classes);
        replay.settings = self.table.settings.clone();
        replay.mccs = scenario.mccs.clone();
        replay.allows_pinning = scenario.balance.model.allows_pinning();
        replay.threads = control.threads.max(1);
        let backend = FabricBackend::new(scenario, self.table, control)?;
        let outcome = replay.run(&self.log, &backend).map_err(|error| match error {
            ReplayError::Placement(_) => {
                Error::input(error).help("it cannot start even on the empty cluster")
            }
            _ => Error::input(error),
        })?;
        let ReplayOutcome { mut summary, gpus, .. } = outcome;
        summary::add_inputs(self, &mut summary);
        backend.report(&mut summary);
        summary.warnings.extend(samples.unused_settings(scenario));
        summary.engine.threads = replay.threads;
        summary.engine.wall_s = started.elapsed().as_secs_f64();
        Ok(ReplayResults { summary, gpus })
    }

    fn traffic_class(&self, class: &Class, samples: Samples) -> TrafficClass {
        let (topology, seed) = (Arc::clone(&self.scenario.topology), self.scenario.seed());
        let (traffic, mccs) = (Arc::clone(&class.traffic), self.scenario.mccs.clone());
        let min_gpus = class.keys.min_gpus;
        let source = move |gpus: &[GpuId]| {
            if let Some(trace) =
                traffic.trace().filter(|t| t.workload.ranks() as usize != gpus.len())
            {
                return Err(format!("its trace has {} ranks", trace.workload.ranks()));
            }
            let workload = JobSite { topology: &topology, gpus, seed }.workload(&*traffic, &mccs);
            let workload = workload.map_err(|error| error.message().to_owned())?;
            samples.add(min_gpus, &workload);
            Ok(workload)
        };
        TrafficClass::new(class.keys.min_gpus, class.keys.comm_fraction, Arc::new(source))
    }

    /// The resolved keys of each `[[replay.traffic]]`.
    fn class_keys(&self) -> &[serde_json::Value] {
        self.scenario.resolved["replay"]["traffic"].as_array().map_or(&[], Vec::as_slice)
    }
}
