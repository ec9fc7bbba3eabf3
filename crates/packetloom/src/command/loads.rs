//! `packetloom loads`.

use packetloom_report::{LinkLoad, LoadsSummary};

use super::Environment;
use crate::{Document, Plan, Result, Scenario};

const LINKS_FILE: &str = "links.csv";

/// Works out link loads and job times in the flow-level model, on one thread and with no packets.
pub fn loads(scenario: Document, env: &Environment) -> Result<LoadsSummary> {
    let scenario = Scenario::resolve(&scenario, &env.registry)?;
    let plan = Plan::new(&scenario)?;
    let folder = env.folder_with(&scenario, &[LINKS_FILE])?;
    env.warn(scenario.ignored_by("loads", false));
    let loads = plan.loads()?;
    env.warn(&loads.summary.warnings);
    env.deliver(&loads.summary, folder, |folder| {
        folder.write(LINKS_FILE, |file| LinkLoad::write_csv(loads.links(), file))
    })?;
    Ok(loads.summary)
}
