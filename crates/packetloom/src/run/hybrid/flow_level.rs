//! A plan's programs at fair rates, with no packets.

use std::time::Instant;

use packetloom_collectives::PlannedSchedule;
use packetloom_fabric::{JobOutcome, Outcome, Simulation, Status};
use packetloom_hybrid::Estimate;
use packetloom_report::{Fidelity, Summary};
use packetloom_units::Time;

use super::outcome;
use crate::error::Result;
use crate::plan::PlacedJob;
use crate::run::{Run, setup, summary};
use crate::{Control, Plan};

/// A job with more operations in an iteration takes seconds, unless it is folded.
const MOST_OPERATIONS: u64 = 1_000_000;

impl Plan<'_> {
    /// Runs the jobs' programs at the flow level, where links are shared fairly. With `are_apart`,
    /// each job has the fabric to itself. Every pair of ranks that talk must have a route. With no
    /// `stop_at`, the first iterations of a long run stand for the rest.
    pub(crate) fn at_fair_rates(&self, are_apart: bool, control: &Control<'_>) -> Result<Estimate> {
        let setup = setup::of(self, control)?;
        let mut run = self.by_transfers(&setup, control)?;
        (run.keeps_jobs_apart, run.is_a_sample) = (are_apart, run.stop_at.is_none());
        run.shares_by_sender = !self.scenario.congestion_control.model.limits_rate();
        let mut estimate = run.at_fair_rates().map_err(|error| self.locate(error))?;
        if run.is_a_sample && estimate.status == Status::TimeLimit {
            extrapolate(&mut estimate, &self.jobs);
        }
        Ok(estimate)
    }

    /// What `run` would report, as far as the flow level knows it. Its checks are those of `run`.
    pub(crate) fn summary_at_fair_rates(
        &self,
        times_alone: bool,
        control: &Control<'_>,
    ) -> Result<Summary> {
        let plan = self.folded(control)?;
        let mut summary = plan.summary_of(control, |simulation| {
            Ok(outcome(simulation, plan.at_fair_rates(false, control)?, 1))
        })?;
        if times_alone {
            let alone = plan.at_fair_rates(true, control)?.jobs;
            for (job, alone) in summary.jobs.iter_mut().zip(alone) {
                job.set_time_alone(alone.finish.map(|end| end.saturating_sub(job.start_ns.0)));
            }
        }
        Ok(summary)
    }

    /// The same if each job took only its bound. For a job that is folded, that is close.
    pub(crate) fn summary_at_bounds(&self, control: &Control<'_>) -> Result<Summary> {
        self.folded(control)?.summary_of(control, |simulation| {
            let at_bound = |(placed, &bound): (&PlacedJob, &Time)| {
                let mut job = JobOutcome::default();
                job.finish = Some(placed.job.start.saturating_add(bound));
                job
            };
            let jobs = Vec::from_iter(self.jobs.iter().zip(simulation.bounds()).map(at_bound));
            let end = jobs.iter().filter_map(|job| job.finish).max().unwrap_or_default();
            let mut outcome = simulation.records().into_outcome(Status::Complete, end);
            outcome.jobs = jobs;
            Ok(outcome)
        })
    }

    /// Whether its programs take seconds even at the flow level.
    pub(crate) fn is_large(&self) -> bool {
        let mut plans = self.jobs.iter().filter_map(|job| job.workload.as_planned());
        plans.any(|plan| plan.schedule().counts().operations() > MOST_OPERATIONS)
    }

    /// It accepts all that the packet level does, and has no counts of packets.
    fn summary_of(
        &self,
        control: &Control<'_>,
        outcome: impl FnOnce(&Simulation) -> Result<Outcome>,
    ) -> Result<Summary> {
        let (started, mut scenario) = (Instant::now(), self.scenario.clone());
        scenario.general.fidelity = Fidelity::Packet;
        let simulation = Plan::of(&scenario, self.jobs.clone()).prepare(control)?.simulation;
        let outcome = outcome(&simulation)?;
        scenario.general.fidelity = Fidelity::Hybrid;
        let run = Run { plan: &Plan::of(&scenario, self.jobs.clone()), simulation };
        Ok(summary::of(&run, &outcome, started.elapsed()))
    }

    /// With each large job [folded](packetloom_hybrid::Run::folded), for the flow level.
    pub(crate) fn folded(&self, control: &Control<'_>) -> Result<Self> {
        let setup = setup::of(self, control)?;
        let folded = self.by_transfers(&setup, control)?.folded(MOST_OPERATIONS);
        let mut plan = self.clone();
        for (job, folded) in plan.jobs.iter_mut().zip(folded.map_err(|it| self.locate(it))?) {
            job.workload = folded.unwrap_or_else(|| job.workload.clone());
        }
        Ok(plan)
    }
}

/// Lets each unfinished job go on to its end at its mean iteration so far.
fn extrapolate(estimate: &mut Estimate, jobs: &[PlacedJob]) {
    for (outcome, placed) in estimate.jobs.iter_mut().zip(jobs) {
        let (start, ends) = (placed.job.start, &outcome.iteration_ends);
        let iterations = placed.workload.as_planned().map_or(1, PlannedSchedule::iterations);
        let whole = |&last: &Time| (last - start).scaled(f64::from(iterations) / ends.len() as f64);
        outcome.finish = outcome.finish.or(ends.last().map(|it| start.saturating_add(whole(it))));
        estimate.end = estimate.end.max(outcome.finish.unwrap_or_default());
    }
    if estimate.jobs.iter().all(|job| job.finish.is_some()) {
        estimate.status = Status::Complete;
    }
}
