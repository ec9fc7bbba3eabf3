//! An online gang scheduler over a job log, in which contention slows jobs and so moves the queue.
//!
//! A job computes for part of each iteration and communicates for the rest. Whenever the set of
//! jobs that share links changes, the communication of each is timed again: by the flow-level
//! model, or by a packet engine that the caller supplies as a [`PacketBackend`]. The jobs of a set
//! are taken to communicate at the same time, which is the worst case.

pub mod log;

mod admission;
mod backfill;
mod condensed;
mod contention;
mod easy;
mod engine;
mod measurer;
mod observed;
mod packet_run;
mod queue;
mod recorder;
mod reservations;
mod settings;
mod timeline;
mod traffic;

pub use packet_run::{PacketBackend, PacketJob, PacketRun};
pub use settings::{Durations, Fidelity, ReplaySettings, Scheduler};
pub use traffic::{TrafficClass, TrafficSource};

use packetloom_report::{ReplaySummary, Status};
use packetloom_topology::GpuId;

use self::admission::Admitted;
use self::engine::Engine;
use self::log::JobLog;
use self::measurer::Measurer;
use self::recorder::Recorder;
use self::traffic::TrafficModel;
use packetloom_placement::mccs::Mccs;
use packetloom_placement::{Cluster, PlacementError, PlacementModel, Placer};

/// One policy, one cluster and the traffic that jobs are taken to send.
#[non_exhaustive]
pub struct Replay<'a> {
    /// The cluster, with no job running.
    pub cluster: Cluster,
    /// Places the jobs.
    pub policy: &'a dyn PlacementModel,
    /// A job has the class with the largest `min_gpus` that it reaches, or else sends nothing.
    pub traffic: Vec<TrafficClass>,
    /// The scheduler and the fidelity.
    pub settings: ReplaySettings,
    /// What the provider does with rings and paths. All jobs of a replay have one priority.
    pub mccs: Mccs,
    /// Whether the balancer lets connections be pinned, and so dealt over the ports of a NIC.
    pub allows_pinning: bool,
    /// How many packet-level measurements may run at once. The result does not depend on it.
    pub threads: usize,
}

/// What a replay found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReplayOutcome {
    /// The figures, with a row for each job. The fields that describe the inputs are left empty.
    pub summary: ReplaySummary,
    /// The GPUs of each of those jobs, in rank order.
    pub gpus: Vec<Vec<GpuId>>,
}

/// Why a replay could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// A job cannot be placed even on the empty cluster.
    #[error(transparent)]
    Placement(#[from] PlacementError),
    /// The log, the traffic and the settings do not go together.
    #[error("{0}")]
    Input(String),
    /// A packet-level measurement made no progress.
    #[error("{0}")]
    Stuck(String),
    /// The [`PacketBackend`] asked to stop.
    #[error("interrupted")]
    Interrupted,
}

type Result<T> = std::result::Result<T, ReplayError>;

impl<'a> Replay<'a> {
    /// With default settings, on one thread.
    pub fn new(
        cluster: Cluster,
        policy: &'a dyn PlacementModel,
        traffic: Vec<TrafficClass>,
    ) -> Self {
        Self {
            cluster,
            policy,
            traffic,
            settings: ReplaySettings::default(),
            mccs: Mccs::default(),
            allows_pinning: true,
            threads: 1,
        }
    }

    /// Replays `log`. If a measurement is interrupted or stuck, the outcome says so and holds the
    /// jobs up to there.
    pub fn run(&self, log: &JobLog, backend: &dyn PacketBackend) -> Result<ReplayOutcome> {
        self.settings
            .check()
            .map_err(|(key, rule)| ReplayError::Input(format!("`{key}` {rule}")))?;
        let seed = self.cluster.flow_model().conditions().seed;
        let placer = Placer::new(self.cluster.clone(), self.policy, seed);
        let mut admitted = Admitted::new(log, self, &placer)?;
        let traffic_model = TrafficModel::new(self);
        let mut measurer = Measurer::new(self, backend);
        let mut stop = None;
        if self.settings.durations == Durations::Observed {
            stop = early_end(observed::divide_out(&mut admitted, &traffic_model, &mut measurer))?;
        }
        admitted.rescale(self.settings.load);

        let mut engine = Engine::new(&admitted.jobs, &traffic_model, placer, &self.settings);
        let mut recorder = Recorder::new(&admitted.jobs, &self.cluster, self.settings.samples);
        if stop.is_none() {
            stop = early_end(drive(&mut engine, &mut measurer, &mut recorder, backend))?;
        }
        let sample = recorder.sample();
        let mut outcome = recorder.into_outcome(admitted);
        let summary = &mut outcome.summary;
        if stop.is_none() && self.settings.fidelity != Fidelity::Flow {
            stop = early_end(measurer.compare_levels(&sample, summary))?;
        }
        summary.packet_measurements = measurer.measurements();
        (summary.status, summary.stuck) = match stop {
            None => (Status::Complete, None),
            Some(ReplayError::Interrupted) => (Status::Interrupted, None),
            Some(stuck) => (Status::Stuck, Some(stuck.to_string())),
        };
        Ok(outcome)
    }
}

fn drive(
    engine: &mut Engine,
    measurer: &mut Measurer,
    recorder: &mut Recorder,
    backend: &dyn PacketBackend,
) -> Result<()> {
    while let Some(step) = engine.advance()? {
        recorder.record(&step, engine);
        measurer.prepare(&step.changed, Some(engine))?;
        for set in &step.changed {
            engine.set_slowdowns(set, &measurer.slowdowns(set));
        }
        if !backend.may_continue(recorder.progress()) {
            return Err(ReplayError::Interrupted);
        }
    }
    Ok(())
}

/// Tells the errors that leave a partial result from those that leave none.
fn early_end(result: Result<()>) -> Result<Option<ReplayError>> {
    match result {
        Err(stop @ (ReplayError::Interrupted | ReplayError::Stuck(_))) => Ok(Some(stop)),
        other => other.map(|()| None),
    }
}
