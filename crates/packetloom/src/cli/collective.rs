//! `packetloom collective`: one collective over a range of sizes, as nccl-tests measures it.

use std::path::PathBuf;

use super::Exit;
use super::options::{CommonOptions, FidelityOptions};
use crate::command::{self, CollectiveOptions};
use crate::{Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom collective allreduce --gpus 16 --algorithm tree -b 8 -e 16M -f 4
  packetloom collective alltoall example:h100-infiniband --gpus 32 -b 1M -e 64M")]
pub(super) struct Args {
    #[command(flatten)]
    options: CollectiveOptions,
    /// A scenario: its fabric is used, and the settings of its first collective job.
    #[arg(value_name = "SCENARIO")]
    file: Option<PathBuf>,
    #[command(flatten)]
    level: FidelityOptions,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let env = args.level.environment(&args.common, registry);
    let scenario = args.file.as_ref().map(command::open).transpose()?.unwrap_or_default();
    let scenario = args.level.apply(scenario)?;
    let options = CollectiveOptions { overrides: args.common.overrides, ..args.options };
    Ok(command::collective(scenario, options, &env)?.status.exit_status())
}
