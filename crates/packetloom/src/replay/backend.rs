//! Runs a replay's measurements on the packet engine, and keeps them on disk.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use packetloom_fabric::{Job, RunOptions, Setup, Simulation, Status};
use packetloom_replay::{Fidelity, PacketBackend, PacketRun, ReplayError};
use packetloom_report::{Digest, ReplaySummary};
use packetloom_units::Time;
use serde_json::json;

use super::ReplayControl;
use crate::compare::Store;
use crate::error::{Error, Result};
use crate::run::setup;
use crate::scenario::{Log, Replay};
use crate::{Control, Plan, Scenario};

/// The keys of `[replay]` that a measurement depends on. Other replays may share its cache.
const MEASURED_KEYS: [&str; 3] = ["traffic", "iterations", "iteration_time"];

pub(super) struct FabricBackend<'a> {
    /// With no jobs.
    setup: Setup,
    scenario: &'a Scenario,
    control: &'a ReplayControl<'a>,
    /// With a digest of the network and the traffic.
    cache: Option<(Store, Digest)>,
    simulated: AtomicU64,
    cached: AtomicU64,
    warnings: Mutex<BTreeSet<String>>,
}

impl<'a> FabricBackend<'a> {
    pub fn new(
        scenario: &'a Scenario,
        table: &Replay,
        control: &'a ReplayControl<'a>,
    ) -> Result<Self> {
        let plan = Plan::of(scenario, Vec::new());
        let mut setup = setup::of(&plan, &Control::default())?;
        setup.faults.retain(|fault| fault.is_lasting());
        let (mut warnings, mut cache) = (BTreeSet::new(), None);
        if table.settings.fidelity != Fidelity::Flow {
            let empty = Simulation::new(setup.clone(), setup::models(scenario, &setup)?)
                .map_err(|error| setup::locate(&plan, &error))?;
            warnings.extend(empty.warnings().iter().cloned());
            if let Some(folder) = control.cache {
                let unwritable =
                    |error| format!("cannot keep a cache in {}: {error}", folder.display());
                let store = Store::at(folder).map_err(|error| Error::input(unwritable(error)))?;
                cache = Some((store, digest(scenario, table)?));
            }
        }
        setup.checks_routes = false;
        let (simulated, cached) = Default::default();
        Ok(Self {
            setup,
            scenario,
            control,
            cache,
            simulated,
            cached,
            warnings: Mutex::new(warnings),
        })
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

impl PacketBackend for FabricBackend<'_> {
    fn simulate(&self, run: &PacketRun) -> Result<Vec<Vec<Time>>, ReplayError> {
        let mut setup = self.setup.clone();
        for job in &run.jobs {
            let name = format!("job of {} GPUs", job.gpus.len());
            setup.jobs.push(Job::new(name, job.gpus.clone(), job.workload.clone()));
        }
        // The replay has pinned its paths already, so there is no supervisor.
        let models = setup::models(self.scenario, &setup)
            .map_err(|error| ReplayError::Input(error.to_string()))?;
        let simulation = Simulation::new(setup, models)
            .map_err(|error| ReplayError::Input(error.to_string()))?;
        let mut options = RunOptions::default();
        (options.threads, options.stop_at) = (Some(NonZeroUsize::MIN), Some(run.stop_at));
        let outcome = simulation.run_watched(&options, &mut |_| match self.is_interrupted() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        });
        let outcome = outcome.map_err(|violation| ReplayError::Stuck(violation.to_string()))?;
        self.simulated.fetch_add(1, Relaxed);
        match outcome.status {
            Status::Interrupted => Err(ReplayError::Interrupted),
            Status::Stuck(cause) => Err(ReplayError::Stuck(cause)),
            _ => Ok(outcome.jobs.into_iter().map(|job| job.iteration_ends).collect()),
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
