//! What only the packet level can do.

use super::Control;
use crate::Scenario;
use crate::error::Result;

/// Refuses what the scenario's fidelity cannot do.
pub(super) fn check(scenario: &Scenario, control: &Control<'_>) -> Result<()> {
    if scenario.fidelity().is_exact() {
        return Ok(());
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
