//! `packetloom loads`.

use std::path::PathBuf;

use super::options::CommonOptions;
use super::{Exit, SUCCESS};
use crate::{Registry, Result, command};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom loads example:placement --set placement.policy=random
  packetloom loads example:placement --set routing.balance=optimal --set placement.policy=optimal")]
pub(super) struct Args {
    /// The scenario, or example:NAME.
    #[arg(value_hint = clap::ValueHint::FilePath, required_unless_present = "trace")]
    scenario: Option<PathBuf>,
    // The model runs on one thread. --threads is accepted so that scripts can treat commands alike.
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let env = args.common.environment(registry);
    command::loads(args.common.document(args.scenario.as_deref())?, &env).map(|_| SUCCESS)
}
