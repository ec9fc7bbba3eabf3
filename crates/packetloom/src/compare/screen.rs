//! The flow level's estimate of what `run` would report.

use serde_json::{Value, json};

use crate::{Control, Plan, Result, Scenario};

/// How far the flow level goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Screen {
    /// It runs the jobs' programs.
    Programs = 1,
    /// The same, but large jobs get only their bounds, and the result then has `is_bound`.
    Bounds,
}

impl Screen {
    /// Bad input is a result too, with the reason as `refused`.
    pub(super) fn result(
        self,
        scenario: &Scenario,
        times_alone: bool,
        control: &Control<'_>,
    ) -> Result<Value> {
        match Plan::new(scenario).and_then(|plan| self.estimate(&plan, times_alone, control)) {
            Err(error) if error.exit_status() == 2 => Ok(json!({ "refused": error.message() })),
            result => result,
        }
    }

    fn estimate(self, plan: &Plan<'_>, times_alone: bool, control: &Control<'_>) -> Result<Value> {
        if self == Self::Bounds && plan.is_large() && plan.scenario.general.stop_at.is_none() {
            let mut result = json!(plan.summary_at_bounds(control)?);
            result["is_bound"] = json!(true);
            return Ok(result);
        }
        let summary = plan.summary_at_fair_rates(times_alone, control)?;
        // The hybrid level can skip nothing of a pattern. It would simulate all of a small run.
        let has_pattern = plan.jobs.iter().any(|job| job.workload.as_planned().is_none());
        let hops = summary.network.data_packet_hops;
        let is_small = !plan.is_large() && hops <= plan.scenario.general.sampled_above;
        let mut result = json!(summary);
        result["needs_packets"] = json!(has_pattern || is_small);
        Ok(result)
    }
}
