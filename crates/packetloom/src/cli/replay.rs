//! `packetloom replay`.

use std::path::PathBuf;

use super::options::{OutputOptions, ScenarioOptions, Threads};
use super::{Exit, terminal};
use crate::command::{self, ReplayOptions};
use crate::{Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom replay --scenario example:replay
  packetloom replay sacct.log --scenario cluster.toml --load 0.8 --set placement.policy=torbinpack
  packetloom replay acme:jobs=100000,cluster=seren --fidelity flow")]
pub(super) struct Args {
    /// A job log in CSV, SWF or sacct form, or acme[:jobs=N,cluster=kalos|seren] to generate one.
    #[arg(value_hint = clap::ValueHint::FilePath)]
    log: Option<String>,
    /// The cluster, the policy and the jobs' traffic.
    #[arg(long, value_name = "S", value_hint = clap::ValueHint::FilePath)]
    scenario: Option<PathBuf>,
    /// How communication is timed [default: sampled]
    #[arg(long, value_parser = ["flow", "sampled", "packet"])]
    fidelity: Option<String>,
    /// Rescale arrivals so that jobs ask for this share of the GPU time, such as 0.8.
    #[arg(long)]
    load: Option<f64>,
    /// Keep packet-level measurements here, to resume or to share [default: cache/ in --out]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    cache: Option<PathBuf>,
    /// Write the jobs that run at this time to moment.toml in --out, as a scenario for `run`.
    #[arg(long, value_name = "SECONDS", requires = "out")]
    moment: Option<f64>,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    options: ScenarioOptions,
    #[command(flatten)]
    output: OutputOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let env = terminal::environment(registry, &args.threads, &args.output);
    let scenario = args.options.document(args.scenario.as_deref())?;
    let (format, Args { log, fidelity, load, cache, moment, .. }) =
        (args.options.overrides().format, args);
    let options = ReplayOptions { log, format, fidelity, load, cache, moment };
    Ok(command::replay(scenario, options, &env)?.status.exit_status())
}
