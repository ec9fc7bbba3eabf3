//! `packetloom compare`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use packetloom_report::{Comparison, Status};

use super::options::{OutputOptions, ScenarioOptions, Threads};
use super::{Exit, terminal};
use crate::command::{self, CompareOptions, Compared, Shard};
use crate::{Document, Registry, Result};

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
    /// Try each value of a scenario key, of `topology` or of `trace`; several give every combination.
    #[arg(long, value_name = "KEY=A,B,…")]
    vary: Vec<String>,
    /// Run each row with the seed and the N − 1 after it.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// The command whose results are compared.
    #[arg(long, default_value = Compared::default().name())]
    #[arg(value_parser = PossibleValuesParser::new(Compared::ALL.map(Compared::name)).try_map(|name| name.parse::<Compared>()))]
    command: Compared,
    /// A number in that command's JSON, such as network.drops or jobs.NAME.finish_ns. The first
    /// one ranks the rows [default: makespan_ns, max_load or mean_jct_s]
    #[arg(long, value_name = "FIELD")]
    metric: Vec<String>,
    /// Rank the highest value first.
    #[arg(long)]
    highest_first: bool,
    /// Make only the I-th of N shares of the runs, into a folder that all the shares use.
    #[arg(long, value_name = "I/N", requires = "out")]
    shard: Option<Shard>,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    scenario: ScenarioOptions,
    #[command(flatten)]
    output: OutputOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let env = terminal::environment(registry, &args.threads, &args.output);
    let scenarios = args.documents()?;
    let Args { vary, seeds, command, metric: metrics, highest_first, shard, .. } = args;
    let options = CompareOptions {
        vary,
        seeds: NonZeroU32::new(seeds),
        command,
        metrics,
        highest_first,
        shard,
    };
    let comparison = command::compare(scenarios, options, &env)?;
    let status =
        if env.cancel.load(Relaxed) { Status::Interrupted } else { worst_status(&comparison) };
    Ok(status.exit_status())
}

impl Args {
    fn documents(&self) -> Result<Vec<(String, Document)>> {
        if self.scenarios.is_empty() {
            return Ok(vec![("(defaults)".to_owned(), self.scenario.document(None)?)]);
        }
        let open =
            |path: &PathBuf| Ok((path.display().to_string(), self.scenario.document(Some(path))?));
        self.scenarios.iter().map(open).collect()
    }
}

fn worst_status(comparison: &Comparison) -> Status {
    let statuses = comparison.rows.iter().flat_map(|row| &row.runs).filter_map(|run| run.status);
    statuses.max_by_key(|status| status.exit_status()).unwrap_or_default()
}
