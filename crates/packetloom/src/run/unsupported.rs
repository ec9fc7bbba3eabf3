//! What only the packet level can do.

use super::Control;
use crate::Plan;
use crate::error::Result;

/// Refuses what the scenario's fidelity cannot do.
pub(super) fn check(plan: &Plan<'_>, control: &Control<'_>) -> Result<()> {
    let scenario = plan.scenario;
    if scenario.fidelity().is_exact() {
        return Ok(());
    }
    if let Some(placed) = plan.jobs.iter().find(|placed| placed.workload.as_planned().is_none()) {
        let name = &placed.job.name;
        let problem = format!(
            "job \"{name}\" is a pattern or a list of flows, of which the hybrid level can skip nothing"
        );
        return Err(placed.job.origin.error(problem).help("use --fidelity packet, or `loads`"));
    }
    let (document, watch) = (&scenario.document, &scenario.watch);
    let counts =
        [("links", watch.links.len()), ("flows", watch.flows.len()), ("hottest", watch.hottest)];
    if let Some((key, _)) = counts.iter().find(|(_, count)| *count > 0) {
        let key = format!("watch.{key}");
        let problem =
            format!("`{key}` needs every packet, which the hybrid level does not simulate");
        return Err(document
            .origin(&key)
            .error(problem)
            .help("remove it, or use --fidelity packet"));
    }
    if control.processes.is_some_and(|processes| processes.count() > 1) {
        let error = document.origin("fidelity").error("the hybrid level runs in one MPI process");
        return Err(error.help("start one, which uses all its cores, or use --fidelity packet"));
    }
    Ok(())
}
