//! `packetloom compare`.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use packetloom_report::{Comparison, Status};

use super::Exit;
use super::options::{CommonOptions, FidelityOptions};
use crate::command::{self, CompareOptions, Compared};
use crate::{Document, Error, Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom compare example:placement --vary placement.policy=first-fit,spread,random --seeds 5
  packetloom compare a.toml b.toml --metric makespan_ns --metric network.pfc_pauses
  packetloom compare big.toml --seeds 100 --out sweep --shard $SLURM_ARRAY_TASK_ID/20")]
pub(super) struct Args {
    /// Scenario files, or example:NAME. Differences are taken against the first row.
    #[arg(value_name = "SCENARIO", required_unless_present_any = ["trace", "set", "vary"])]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    options: CompareOptions,
    #[command(flatten)]
    level: FidelityOptions,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let env = args.level.environment(&args.common, registry);
    let comparison = command::compare(args.documents()?, args.options, &env)?;
    let status =
        if env.cancel.load(Relaxed) { Status::Interrupted } else { worst_status(&comparison) };
    Ok(status.exit_status())
}

impl Args {
    fn documents(&self) -> Result<Vec<(String, Document)>> {
        if self.level.fidelity.is_some() && self.options.command != Compared::Run {
            let error = Error::input("--fidelity is for `--command run`");
            return Err(error.help("a replay takes --set replay.fidelity=…"));
        }
        let documents = self.common.labelled_documents(&self.scenarios)?.into_iter();
        documents.map(|(label, document)| Ok((label, self.level.apply(document)?))).collect()
    }
}

fn worst_status(comparison: &Comparison) -> Status {
    let statuses = comparison.rows.iter().flat_map(|row| &row.runs).filter_map(|run| run.status);
    statuses.max_by_key(|status| status.exit_status()).unwrap_or_default()
}
