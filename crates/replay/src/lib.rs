//! An online gang scheduler over a job log, in which contention slows jobs and so moves the queue.
//!
//! A job computes and communicates by turns. Whenever the set of jobs that share links changes,
//! each is timed again: by following their phases at fair rates, or by running their real programs
//! on an engine that the caller supplies as a [`Backend`].

pub mod log;

mod admission;
mod advice;
mod backfill;
mod check;
mod contention;
mod cost;
mod easy;
mod engine;
mod measurer;
mod observed;
mod outages;
mod preemption;
mod queue;
mod recorder;
mod reservations;
mod settings;
mod timeline;
mod traffic;
mod trial;

pub use advice::{Candidate, Candidates};
pub use outages::Outage;
pub use settings::{Durations, Fidelity, ReplaySettings, Scheduler};
pub use traffic::{TrafficClass, TrafficSource};
pub use trial::{Backend, Trial, TrialJob};

use packetloom_report::{ReplaySummary, Status};
use packetloom_topology::GpuId;
use packetloom_units::Bytes;

use self::admission::Admitted;
use self::contention::JobSet;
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
    /// Hosts that fail.
    pub outages: Vec<Outage>,
    /// What the provider does with rings and paths. To it, all jobs have one priority.
    pub mccs: Mccs,
    /// Whether the balancer lets connections be pinned, and so dealt over the ports of a NIC.
    pub allows_pinning: bool,
    /// The payload of a full packet, by which the cost of a measurement is estimated.
    pub mtu: Bytes,
    /// The time of which [`ReplayOutcome::moment`] tells.
    pub moment_s: Option<f64>,
    /// Whether to run no trial, and only add up their [`Cost`].
    pub is_dry: bool,
    /// How many measurements may run at once. The result does not depend on it.
    pub threads: usize,
}

/// What a replay found.
#[derive(Clone)]
#[non_exhaustive]
pub struct ReplayOutcome {
    /// The figures, with a row for each job. The fields that describe the inputs are left empty.
    pub summary: ReplaySummary,
    /// The GPUs of each of those jobs, in rank order.
    pub gpus: Vec<Vec<GpuId>>,
    /// The jobs that used the fabric at [`Replay::moment_s`].
    pub moment: Vec<MomentJob>,
    /// For a [dry](Replay::is_dry) replay.
    pub cost: Cost,
}

/// What the trials of a replay would take, if jobs met as they do at the flow level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// The distinct sets of jobs.
    pub sets: u64,
    /// Their packet-hops, and as many more as their messages cost.
    pub packet_hops: f64,
}

/// A job at one moment of a replay.
#[derive(Clone)]
#[non_exhaustive]
pub struct MomentJob {
    /// Its program.
    pub job: TrialJob,
    /// How many times as long as ideal its iterations then took.
    pub slowdown: f64,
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
    /// A measurement made no progress.
    #[error("{0}")]
    Stuck(String),
    /// The [`Backend`] asked to stop.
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
            outages: Vec::new(),
            mccs: Mccs::default(),
            allows_pinning: true,
            mtu: Bytes::from_kib(4),
            moment_s: None,
            is_dry: false,
            threads: 1,
        }
    }

    /// Replays `log`. If a measurement is interrupted or stuck, the outcome says so and holds the
    /// jobs up to there.
    pub fn run(&self, log: &JobLog, backend: &dyn Backend) -> Result<ReplayOutcome> {
        self.settings
            .check()
            .map_err(|(key, rule)| ReplayError::Input(format!("`{key}` {rule}")))?;
        let seed = self.cluster.flow_model().conditions().seed;
        let placer = Placer::new(self.cluster.clone(), self.policy, seed);
        let mut admitted = Admitted::new(log, self, &placer)?;
        let traffic_model = TrafficModel::new(self);
        let mut measurer = Measurer::new(self, backend, admitted.jobs.len());
        let mut stop = None;
        if self.settings.durations == Durations::Observed {
            stop = early_end(observed::divide_out(&mut admitted, &traffic_model, &mut measurer))?;
        }
        admitted.rescale(self.settings.load);
        let offered_load = admitted.offered_load();
        self.settings.jitter.into_iter().for_each(|most| admitted.jitter(most, seed));

        let (arrivals, changes) = (admitted.arrivals(), outages::changes(&self.outages));
        let mut engine = Engine::new(
            &admitted.jobs,
            &arrivals,
            &changes,
            &traffic_model,
            placer,
            &self.settings,
        );
        let (mut recorder, mut moment) = (Recorder::new(&admitted.jobs, self), None);
        if stop.is_none() {
            stop = early_end(self.drive(
                &mut engine,
                &mut measurer,
                &mut recorder,
                &mut moment,
                backend,
            ))?;
        }
        let held_s = engine.held_s();
        let (mut outcome, sampler) = recorder.into_outcome(admitted);
        for set in moment.iter().flatten() {
            outcome.moment.extend(measurer.moment(set)?);
        }
        let summary = &mut outcome.summary;
        (summary.offered_load, summary.queue_held_s) = (offered_load, held_s);
        if self.is_dry {
            outcome.cost = if self.settings.fidelity == Fidelity::Sampled {
                sampler.cost()
            } else {
                measurer.cost()
            };
        } else if stop.is_none() && self.settings.fidelity != Fidelity::Flow {
            stop = early_end(sampler.check(&mut measurer, summary))?;
        }
        summary.warnings.extend(measurer.warning());
        summary.packet_measurements = measurer.measurements();
        (summary.status, summary.stuck) = match stop {
            None => (Status::Complete, None),
            Some(ReplayError::Interrupted) => (Status::Interrupted, None),
            Some(stuck) => (Status::Stuck, Some(stuck.to_string())),
        };
        Ok(outcome)
    }

    fn drive(
        &self,
        engine: &mut Engine,
        measurer: &mut Measurer,
        recorder: &mut Recorder,
        moment: &mut Option<Vec<JobSet>>,
        backend: &dyn Backend,
    ) -> Result<()> {
        while let Some(step) = engine.advance()? {
            if moment.is_none() && self.moment_s.is_some_and(|time_s| time_s < step.now_s) {
                *moment = Some(recorder.sets());
            }
            recorder.record(&step, engine);
            let slowdowns = measurer.slowdowns(&step.changed, Some(engine))?;
            step.changed.iter().zip(slowdowns).for_each(|(set, it)| engine.set_slowdowns(set, &it));
            if !backend.may_continue(recorder.progress()) {
                return Err(ReplayError::Interrupted);
            }
        }
        Ok(())
    }
}

/// Tells the errors that leave a partial result from those that leave none.
fn early_end(result: Result<()>) -> Result<Option<ReplayError>> {
    match result {
        Err(stop @ (ReplayError::Interrupted | ReplayError::Stuck(_))) => Ok(Some(stop)),
        other => other.map(|()| None),
    }
}
