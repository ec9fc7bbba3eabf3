//! `packetloom search`.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use packetloom_report::{Fidelity, Status};

use super::Exit;
use super::options::CommonOptions;
use crate::command::{self, Environment, SearchOptions};
use crate::{Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom search example:training --vary preset=roce,infiniband --vary job.training.tp=4,8 --maximize jobs.tokens_per_s
  packetloom search big.toml --vary topology.oversubscription=1,2,4 --minimize cost --subject-to 'jobs.mfu>=0.4'")]
pub(super) struct Args {
    /// Scenario files, or example:NAME.
    #[arg(value_name = "SCENARIO", required_unless_present_any = ["trace", "set"])]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    options: SearchOptions,
    /// The level at which candidates are confirmed.
    #[arg(long, value_parser = ["hybrid", "packet"], default_value = "hybrid")]
    fidelity: String,
    /// Keep the hybrid level's measurements here, to resume or to share [default: measurements/ in --out]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    cache: Option<PathBuf>,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let Args { scenarios, mut options, fidelity, cache, common } = args;
    options.fidelity = (fidelity == Fidelity::Packet.name()).then_some(Fidelity::Packet);
    let env = Environment { cache, ..common.environment(registry) };
    command::search(common.labelled_documents(&scenarios)?, options, &env)?;
    Ok(if env.cancel.load(Relaxed) { Status::Interrupted } else { Status::Complete }.exit_status())
}
