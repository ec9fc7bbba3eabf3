//! Hands a plan to the engine that advances it a transfer at a time.

mod cache;
mod flow_level;

use packetloom_fabric::congestion::CongestionModel;
use packetloom_fabric::{Models, Outcome, Setup, Simulation, Status};
use packetloom_hybrid::{self as hybrid, Estimate, Measurement, PacketLevel, Progress};
use packetloom_report::{Summary, human};

use super::{Control, Run, setup};
use crate::error::{Error, Result};
use crate::{Plan, Scenario};
use cache::Cache;

/// What the hybrid level adds to a summary.
pub(super) struct Approximation {
    is_sampled: bool,
    errors: Vec<Option<f64>>,
    simulated_packet_hops: u64,
    warnings: Vec<String>,
}

struct Packets<'a> {
    scenario: &'a Scenario,
    cache: Option<Cache>,
}

impl Plan<'_> {
    fn by_transfers<'a>(&self, setup: &'a Setup, control: &Control<'a>) -> Result<hybrid::Run<'a>> {
        let mut run = hybrid::Run::new(setup, self.scenario.flow_conditions());
        // A supervisor that refuses the balancer has already refused a run, and `loads` goes without it.
        run.supervisor = self.scenario.supervisor.for_run(self, setup).unwrap_or_default();
        (run.stop_at, run.interrupt) = (self.scenario.general.stop_at, control.interrupt);
        run.threads = control.threads_around();
        Ok(run)
    }

    fn locate(&self, error: hybrid::Error) -> Error {
        match error {
            hybrid::Error::Setup(error) => setup::locate(self, &error),
            hybrid::Error::Measurement(problem) => Error::failure(problem),
        }
    }
}

impl Run<'_> {
    /// `None` if the run is too small to sample.
    pub(super) fn approximate(
        &self,
        control: &Control<'_>,
    ) -> Result<Option<(Outcome, Approximation)>> {
        let (scenario, setup) = (self.plan.scenario, self.simulation.setup());
        let cache = control.cache.map(|folder| Cache::open(folder, scenario)).transpose()?;
        let earliest_end = self.earliest_end();
        let on_progress = |progress| {
            control.on_progress.iter().for_each(|watch| watch(Default::default(), earliest_end));
            let (share, stage) = match progress {
                Progress::Passing { round, now } => {
                    let stage =
                        format!("pass {} over the programs, at {}", round + 1, human::time(now));
                    (now.as_ns_f64() / earliest_end.as_ns_f64(), stage)
                }
                Progress::Measuring { round, count, share } => (
                    share,
                    format!("round {round}, {}", human::counted(count as u64, "measurement")),
                ),
            };
            control.on_stage.iter().for_each(|show| show(share, &stage));
        };
        let mut run = self.plan.by_transfers(setup, control)?;
        run.on_progress = Some(&on_progress);
        run.sampled_above = scenario.general.sampled_above;
        let packets = Packets { scenario, cache };
        let estimate = run.at_measured_rates(&packets).map_err(|error| self.plan.locate(error))?;
        let Some(estimate) = estimate else { return Ok(None) };
        let mut warnings = Vec::from_iter(packets.cache.and_then(Cache::into_warning));
        warnings.extend(self.warning_of_timeouts(&estimate));
        if estimate.status == Status::Interrupted {
            warnings.push(
                "the run was interrupted while it measured, so its times can be far out".into(),
            );
        }
        let (errors, simulated_packet_hops) =
            (estimate.errors.clone(), estimate.simulated_packet_hops);
        let outcome = outcome(&self.simulation, estimate, run.threads);
        Ok(Some((
            outcome,
            Approximation { is_sampled: true, errors, simulated_packet_hops, warnings },
        )))
    }

    /// A timeout is rare and long, so a short measurement says little of how many there are.
    fn warning_of_timeouts(&self, estimate: &Estimate) -> Option<String> {
        let scenario = self.plan.scenario;
        let is_lossy =
            scenario.faults.iter().any(|fault| fault.loss.is_some_and(|loss| loss > 0.0));
        let timeout =
            self.simulation.timeout().filter(|_| is_lossy || estimate.totals.drops > 0)?;
        (timeout > estimate.end / 100).then(|| {
            format!(
                "packets are lost, and each loss that ends in a timeout costs {timeout}; the hybrid \
                 level sees few of those, and its error estimate may miss them"
            )
        })
    }
}

fn outcome(simulation: &Simulation, estimate: Estimate, threads: usize) -> Outcome {
    let mut records = simulation.records();
    for (link, estimate) in (0..).map(packetloom_topology::LinkId).zip(estimate.links) {
        records.add_link(link, estimate);
    }
    for sent in estimate.messages {
        records.add_flow(sent.job, sent.message, sent.started, [sent.delivered, sent.acked]);
    }
    let mut outcome = records.into_outcome(estimate.status, estimate.end);
    (outcome.jobs, outcome.totals) = (estimate.jobs, estimate.totals);
    (outcome.events, outcome.threads) = (estimate.events, threads);
    outcome.watched = estimate.watched;
    outcome
}

impl Approximation {
    /// Of a run that was simulated whole.
    pub(super) fn none(outcome: &Outcome) -> Self {
        let errors = outcome.jobs.iter().map(|job| job.finish.map(|_| 0.0)).collect();
        Self {
            is_sampled: false,
            errors,
            simulated_packet_hops: outcome.totals.data_packet_hops,
            warnings: Vec::new(),
        }
    }

    pub(super) fn add_to(self, summary: &mut Summary) {
        let rounded = |error: f64| (error * 1e4).ceil() / 1e4;
        let jobs = summary.jobs.iter_mut().zip(self.errors);
        jobs.for_each(|(job, error)| job.error_estimate = error.map(rounded));
        summary.sampled = Some(self.is_sampled);
        summary.engine.simulated_packet_hops = Some(self.simulated_packet_hops);
        summary.warnings.extend(self.warnings);
    }
}

impl PacketLevel for Packets<'_> {
    fn models(&self, setup: &Setup) -> Result<Models, String> {
        setup::models(self.scenario, setup).map_err(|error| error.to_string())
    }

    fn congestion(&self) -> &dyn CongestionModel {
        &*self.scenario.congestion_control.model
    }

    fn recall(&self, key: u64) -> Option<Measurement> {
        self.cache.as_ref()?.recall(key)
    }

    fn keep(&self, key: u64, measurement: &Measurement) {
        self.cache.iter().for_each(|cache| cache.keep(key, measurement));
    }
}
