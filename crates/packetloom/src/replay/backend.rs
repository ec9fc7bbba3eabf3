//! Runs a replay's trials on the engines of `run`, and keeps their results on disk.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use packetloom_fabric::{JobOutcome, Simulation, Status};
use packetloom_placement::mccs::FlowAssignment;
use packetloom_replay::{Backend, Fidelity, ReplayError, Trial, TrialJob};
use packetloom_report::{Digest, ReplaySummary};
use packetloom_units::Time;
use serde_json::json;

use super::programs::Programs;
use super::{ReplayControl, ReplayPlan};
use crate::compare::Store;
use crate::error::{Error, Result};
use crate::plan::PlacedJob;
use crate::run::setup;
use crate::scenario::{Job, Log, Replay};
use crate::{Control, Plan, Scenario};

/// The keys of `[replay]` that a trial's result depends on, beyond what its own key says. Other
/// replays may share its cache.
const MEASURED_KEYS: [&str; 1] = ["iteration_time"];

pub(super) struct Engines<'a> {
    /// With only what a trial heeds.
    scenario: Scenario,
    programs: &'a Programs,
    control: &'a ReplayControl<'a>,
    /// With a digest of the network.
    cache: Option<(Store, Digest)>,
    simulated: AtomicU64,
    cached: AtomicU64,
    warnings: Mutex<BTreeSet<String>>,
}

impl<'a> Engines<'a> {
    pub fn new(plan: &'a ReplayPlan, control: &'a ReplayControl<'a>) -> Result<Self> {
        let mut scenario = plan.scenario.clone();
        scenario.faults.retain(|fault| fault.is_lasting());
        (scenario.watch, scenario.compute) = Default::default();
        // The replay has pinned the paths already, and it knew of the jobs outside the trial.
        (scenario.mccs.flow_assignment, scenario.mccs.traffic_scheduling) =
            (FlowAssignment::None, false);
        let (mut warnings, mut cache) = (BTreeSet::new(), None);
        if plan.table.settings.fidelity != Fidelity::Flow {
            let empty = Plan::of(&scenario, Vec::new());
            let setup = setup::of(&empty, &Control::default())?;
            let models = setup::models(&scenario, &setup)?;
            let simulation =
                Simulation::new(setup, models).map_err(|error| setup::locate(&empty, &error))?;
            warnings.extend(simulation.warnings().iter().cloned());
            if let Some(folder) = control.cache {
                let unwritable =
                    |error| format!("cannot keep a cache in {}: {error}", folder.display());
                let store = Store::at(folder).map_err(|error| Error::input(unwritable(error)))?;
                cache = Some((store, digest(&scenario, plan.table)?));
            }
        }
        let (simulated, cached) = Default::default();
        let (programs, warnings) = (&*plan.programs, Mutex::new(warnings));
        Ok(Self { scenario, programs, control, cache, simulated, cached, warnings })
    }

    /// Times the real programs of `trial` together.
    fn simulate(&self, trial: &Trial, level: Fidelity) -> Result<(Status, Vec<JobOutcome>)> {
        let mut scenario = self.scenario.clone();
        // The replay has chosen one level for a set and for its jobs alone.
        (scenario.general.stop_at, scenario.general.sampled_above) = (trial.stop_at, 0);
        scenario.general.fidelity = match level {
            Fidelity::Hybrid => packetloom_report::Fidelity::Hybrid,
            _ => packetloom_report::Fidelity::Packet,
        };
        let jobs = trial.jobs.iter().map(|job| self.placed(job)).collect::<Result<_>>()?;
        let plan = Plan::of(&scenario, jobs);
        let control =
            Control { threads: Some(1), interrupt: self.control.interrupt, ..Control::default() };
        if level == Fidelity::Flow {
            return plan
                .folded(&control)
                .and_then(|plan| plan.at_fair_rates(false, &control))
                .map(|estimate| (estimate.status, estimate.jobs));
        }
        self.simulated.fetch_add(1, Relaxed);
        plan.run(&control).map(|results| (results.outcome.status, results.outcome.jobs))
    }

    fn placed(&self, trial: &TrialJob) -> Result<PlacedJob> {
        let gpus = trial.gpus.len() as u32;
        let job = Job {
            name: format!("job of {gpus} GPUs"),
            start: trial.start,
            priority: 0,
            class: 0,
            lists_flows: false,
            gpus,
            hosts: None,
            traffic: self.programs.traffic(trial)?,
            origin: Default::default(),
        };
        let mut placed =
            PlacedJob::new(&self.scenario, &job, Programs::STREAM, trial.gpus.clone())?;
        if let Some((planned, steering)) = placed.workload.as_planned().zip(trial.steering.clone())
        {
            placed.workload = Arc::new(planned.steered(steering));
        }
        Ok(placed)
    }

    /// Adds what the measurements cost, and what went wrong around them.
    pub fn report(self, summary: &mut ReplaySummary) {
        summary.engine.simulated = self.simulated.into_inner();
        summary.engine.cached = self.cached.into_inner();
        summary.warnings.extend(self.warnings.into_inner().unwrap_or_default());
    }

    fn is_interrupted(&self) -> bool {
        self.control.interrupt.is_some_and(|flag| flag.load(Relaxed))
    }

    fn entry(&self, key: u128) -> Option<(&Store, Digest)> {
        self.cache.as_ref().map(|(store, digest)| (store, digest.and(&key.to_le_bytes())))
    }
}

impl Backend for Engines<'_> {
    fn run(&self, trial: &Trial, level: Fidelity) -> Result<Vec<Vec<Time>>, ReplayError> {
        let (status, jobs) =
            self.simulate(trial, level).map_err(|error| match error.exit_status() {
                2 => ReplayError::Input(error.message().to_owned()),
                _ => ReplayError::Stuck(error.message().to_owned()),
            })?;
        match status {
            Status::Interrupted => Err(ReplayError::Interrupted),
            Status::Stuck(cause) => Err(ReplayError::Stuck(cause)),
            _ => Ok(jobs.into_iter().map(|job| job.iteration_ends).collect()),
        }
    }

    fn cached(&self, key: u128) -> Option<Vec<f64>> {
        let (store, key) = self.entry(key)?;
        let seconds = serde_json::from_value(store.get(key)?["seconds"].take()).ok()?;
        self.cached.fetch_add(1, Relaxed);
        Some(seconds)
    }

    fn store(&self, key: u128, seconds: &[f64]) {
        let Some((store, key)) = self.entry(key) else { return };
        if let Err(error) = store.put(key, &json!({ "seconds": seconds }))
            && let Ok(mut warnings) = self.warnings.lock()
        {
            warnings.insert(format!("some measurements are not in the cache: {}", error.kind()));
        }
    }

    fn may_continue(&self, progress: f64) -> bool {
        self.control.on_progress.iter().for_each(|show| show(progress));
        !self.is_interrupted()
    }
}

/// Of everything in the scenario but the log, the scheduler and the policy.
fn digest(scenario: &Scenario, table: &Replay) -> Result<Digest> {
    let mut tables = scenario.inputs.relative(&scenario.resolved);
    let domains = tables["placement"]["domains"].clone();
    tables.retain(|name, _| !["placement", "job"].contains(&name.as_str()));
    if let Some(replay) = tables["replay"].as_object_mut() {
        replay.retain(|key, _| MEASURED_KEYS.contains(&key.as_str()));
    }
    tables.insert("domains".into(), domains);
    let keys = Store::first_key().and(json!(tables).to_string().as_bytes());
    let is_log =
        |path: &std::path::Path| matches!(&table.log, Some(Log::File(log, _)) if log == path);
    scenario.inputs.digest(keys, |path| !is_log(path)).map_err(Error::failure)
}
