//! `packetloom run`.

use std::path::PathBuf;

use super::options::{CommonOptions, FidelityOptions};
use super::process_group::ProcessGroup;
use super::{Exit, SUCCESS, terminal};
use crate::command::run::{Peers, RunOptions, Runner};
use crate::{Document, Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom run example:placement --set placement.policy=first-fit
  packetloom run example:neighbours --explain --out results
  packetloom run --trace traces/incast.csv --topology fat-tree:radix=8,link_rate=100Gbps")]
pub(super) struct Args {
    /// A scenario file, or example:NAME.
    #[arg(value_name = "SCENARIO")]
    file: Option<PathBuf>,
    /// Say what limited each job, by running it alone and without each likely cause.
    #[arg(long)]
    explain: bool,
    /// Only check the inputs, and estimate packets, time and memory.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    level: FidelityOptions,
    #[command(flatten)]
    common: CommonOptions,
    /// Store the queue and the load of this link over time, in series.csv.
    #[arg(long, value_name = "FROM,TO", requires = "out", help_heading = "Output")]
    watch_link: Vec<String>,
    /// Store the progress and the path of the data between two NICs, in series.csv and paths.csv.
    #[arg(long, value_name = "SRC,DST", requires = "out", help_heading = "Output")]
    watch_flow: Vec<String>,
    /// Store what each job's first N ranks do, in perfetto.json.
    #[arg(long, value_name = "N", requires = "out", help_heading = "Output")]
    watch_ranks: Option<u32>,
}

impl Args {
    fn document(&self) -> Result<Document> {
        let mut document = self.level.apply(self.common.document(self.file.as_deref())?)?;
        for (option, key, pairs) in [
            ("--watch-link", "links", &self.watch_link),
            ("--watch-flow", "flows", &self.watch_flow),
        ] {
            if !pairs.is_empty() {
                document.set_as(option, &format!("watch.{key}=[[{}]]", pairs.join("],[")))?;
            }
        }
        self.watch_ranks
            .iter()
            .try_for_each(|ranks| document.set(&format!("watch.ranks={ranks}")))?;
        Ok(document)
    }
}

pub(super) fn execute(args: Args, registry: Registry, peers: &ProcessGroup) -> Result<Exit> {
    // A launch that MPI has not joined is refused before any file is read.
    peers.processes()?;
    let env = &args.level.environment(&args.common, registry);
    let options = RunOptions { explain: args.explain };
    let runner = Runner { document: args.document()?, options, env, peers };
    if args.dry_run {
        return runner.dry_run().map(|_| SUCCESS);
    }
    let summary = runner.run()?;
    if !peers.is_first() {
        return Ok(SUCCESS);
    }
    summary.stuck.iter().for_each(|cause| terminal::note(format_args!("stuck: {cause}")));
    Ok(summary.status.exit_status())
}
