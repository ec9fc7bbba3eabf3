//! `packetloom place`.

use std::path::PathBuf;

use super::options::CommonOptions;
use super::{Exit, SUCCESS};
use crate::command::{self, PlaceOptions};
use crate::{Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  squeue -o '%i %N' > running.txt
  packetloom place cluster.toml --nodes 16 --running running.txt --drained 'gpu[07,31]'
  packetloom place example:replay --gpus 128")]
pub(super) struct Args {
    /// The cluster and the jobs' traffic, or example:NAME.
    #[arg(value_hint = clap::ValueHint::FilePath, required_unless_present = "topology")]
    scenario: Option<PathBuf>,
    #[command(flatten)]
    options: PlaceOptions,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let env = args.common.environment(registry);
    let scenario = args.common.document(args.scenario.as_deref())?;
    command::place(scenario, args.options, &env).map(|_| SUCCESS)
}
