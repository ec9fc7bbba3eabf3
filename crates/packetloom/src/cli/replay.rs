//! `packetloom replay`.

use std::path::PathBuf;

use super::Exit;
use super::options::CommonOptions;
use crate::command::{self, ReplayOptions};
use crate::{Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom replay --scenario example:replay
  packetloom replay sacct.log --scenario cluster.toml --load 0.8 --set placement.policy=torbinpack
  packetloom replay acme:jobs=100000,cluster=seren --fidelity flow")]
pub(super) struct Args {
    /// The cluster, the policy and the jobs' traffic.
    #[arg(long, value_name = "S", value_hint = clap::ValueHint::FilePath)]
    scenario: Option<PathBuf>,
    #[command(flatten)]
    options: ReplayOptions,
    /// Only check the inputs, and estimate the packets and the time.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let env = args.common.environment(registry);
    let scenario = args.common.document(args.scenario.as_deref())?;
    let options = ReplayOptions { format: args.common.overrides.format, ..args.options };
    if args.dry_run {
        return Ok(command::dry_replay(scenario, options, &env)?.status.exit_status());
    }
    Ok(command::replay(scenario, options, &env)?.status.exit_status())
}
