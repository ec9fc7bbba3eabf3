//! `packetloom loads`.

use std::path::PathBuf;

use packetloom_report::LinkLoad;

use super::options::{OutputOptions, ScenarioOptions, Threads};
use super::{Exit, terminal};
use crate::compare::Measure;
use crate::error::{Error, Result};
use crate::{Plan, Registry, Scenario};

const LINKS_FILE: &str = "links.csv";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom loads example:placement --set placement.policy=random
  packetloom loads example:placement --set routing.balance=optimal --set placement.policy=optimal")]
pub(super) struct Args {
    /// The scenario, or example:NAME.
    #[arg(value_hint = clap::ValueHint::FilePath, required_unless_present = "trace")]
    scenario: Option<PathBuf>,
    // The model runs on one thread. This is accepted so that scripts can treat commands alike.
    #[command(flatten)]
    _threads: Threads,
    #[command(flatten)]
    options: ScenarioOptions,
    #[command(flatten)]
    output: OutputOptions,
}

pub(super) const MEASURE: Measure = Measure {
    command: "loads",
    default_metric: "max_load",
    result: |trial| {
        let loads = Plan::new(trial.scenario)?.loads()?;
        serde_json::to_value(loads.summary).map_err(Error::failure)
    },
};

pub(super) fn execute(args: &Args, registry: &Registry) -> Result<Exit> {
    let scenario = Scenario::resolve(&args.options.document(args.scenario.as_deref())?, registry)?;
    let plan = Plan::new(&scenario)?;
    let folder = args.output.folder_with(&scenario, &[LINKS_FILE])?;
    terminal::warn(scenario.ignored_by("loads", false));
    let loads = plan.loads()?;
    terminal::warn(&loads.summary.warnings);
    args.output.deliver(&loads.summary, folder, |folder| {
        folder.write(LINKS_FILE, |file| LinkLoad::write_csv(loads.links(), file))
    })
}
