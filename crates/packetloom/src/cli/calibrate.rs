//! `packetloom calibrate`: fits a scenario to the output of nccl-tests.

use std::path::PathBuf;

use super::{Exit, terminal};
use crate::command::{self, CalibrateOptions, Environment};
use crate::{Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom calibrate all_reduce_2n.log --out cluster.toml
  packetloom calibrate 1n.log 2n.log 4n.log --scenario fabric.toml --out cluster.toml
  packetloom collective allreduce cluster.toml --gpus 512 --fidelity hybrid")]
pub(super) struct Args {
    /// The cluster that the logs are from [default: their servers, on a fabric that never blocks]
    #[arg(long, value_name = "S")]
    scenario: Option<PathBuf>,
    /// Threads to use; results do not depend on it [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Print one JSON document in place of the tables.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: CalibrateOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let threads = args.threads.map(usize::from);
    let env = Environment { threads, ..terminal::environment(registry, args.json) };
    let scenario = args.scenario.map(command::open).transpose()?.unwrap_or_default();
    Ok(command::calibrate(scenario, args.options, &env)?.status.exit_status())
}
