//! A plan's programs at fair rates, with no packets.

use std::time::Instant;

use packetloom_collectives::PlannedSchedule;
use packetloom_fabric::Status;
use packetloom_hybrid::Estimate;
use packetloom_placement::interference::slowdown;
use packetloom_report::{Fidelity, Nanos, Summary};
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
        self.folded(control)?.estimate(are_apart, control)
    }

    /// What `run` would report, as far as the flow level knows it. Its checks are those of `run`.
    pub(crate) fn summary_at_fair_rates(
        &self,
        times_alone: bool,
        control: &Control<'_>,
    ) -> Result<Summary> {
        let (started, mut exact) = (Instant::now(), self.scenario.clone());
        let mut approximate = exact.clone();
        (exact.general.fidelity, approximate.general.fidelity) =
            (Fidelity::Packet, Fidelity::Hybrid);
        let plan = Plan::of(&approximate, self.folded(control)?.jobs);
        let simulation = Plan::of(&exact, plan.jobs.clone()).prepare(control)?.simulation;
        let outcome = outcome(&simulation, plan.estimate(false, control)?, 1);
        let mut summary =
            summary::of(&Run { plan: &plan, simulation }, &outcome, started.elapsed());
        if times_alone {
            let alone = plan.estimate(true, control)?.jobs;
            for (job, alone) in summary.jobs.iter_mut().zip(alone) {
                let solo = alone.finish.map(|end| end.saturating_sub(job.start_ns.0));
                let ratio = |(together, solo): (Time, Time)| {
                    slowdown(together.as_ns_f64(), solo.as_ns_f64())
                };
                (job.solo_ns, job.slowdown) =
                    (solo.map(Nanos), job.duration().zip(solo).map(ratio));
            }
        }
        Ok(summary)
    }

    fn folded(&self, control: &Control<'_>) -> Result<Self> {
        let setup = setup::of(self, control)?;
        let folded = self.by_transfers(&setup, control)?.folded(MOST_OPERATIONS);
        let mut plan = self.clone();
        for (job, folded) in plan.jobs.iter_mut().zip(folded.map_err(|it| self.locate(it))?) {
            job.workload = folded.unwrap_or_else(|| job.workload.clone());
        }
        Ok(plan)
    }

    fn estimate(&self, are_apart: bool, control: &Control<'_>) -> Result<Estimate> {
        let setup = setup::of(self, control)?;
        let mut run = self.by_transfers(&setup, control)?;
        (run.keeps_jobs_apart, run.is_a_sample) = (are_apart, run.stop_at.is_none());
        let mut estimate = run.at_fair_rates().map_err(|error| self.locate(error))?;
        if run.is_a_sample && estimate.status == Status::TimeLimit {
            extrapolate(&mut estimate, &self.jobs);
        }
        Ok(estimate)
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
