//! `packetloom compare`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use clap::builder::PossibleValuesParser;
use packetloom_report::{Comparison, Status};

use super::options::{OutputOptions, ScenarioOptions, Threads, unwritable};
use super::terminal::{self, Progress};
use super::{Exit, run};
use crate::compare::{Measure, Shard, Store, Sweep, Variant};
use crate::error::{Error, Result};
use crate::{Document, Registry};

/// The commands that can be compared.
const MEASURES: &[Measure] = &[run::MEASURE, super::loads::MEASURE, super::replay::MEASURE];

const RUNS_FILE: &str = "compare.csv";
const RUNS_FOLDER: &str = "runs";
const WARNINGS_SHOWN: usize = 20;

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
    #[arg(long, default_value = MEASURES[0].command)]
    #[arg(value_parser = PossibleValuesParser::new(MEASURES.iter().map(|measure| measure.command)))]
    command: String,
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

pub(super) fn execute(args: &Args, registry: &Registry) -> Result<Exit> {
    let mut variants = Variant::product(args.documents()?, &args.vary, args.seeds as usize)?;
    let (mut inputs, mut ignored) = (BTreeSet::new(), None);
    for variant in &variants {
        let scenario = variant.resolve(registry)?;
        inputs.extend(scenario.input_files());
        // A table has an effect if any row uses it. Each sentence starts with its table.
        let own = scenario.ignored_by(&args.command, false);
        let is_own =
            |text: &String| own.iter().any(|own| own.split(' ').next() == text.split(' ').next());
        ignored.get_or_insert_with(|| own.clone()).retain(is_own);
    }
    let folder = args.output.folder(&[RUNS_FILE], &Vec::from_iter(inputs))?;
    let store = args
        .output
        .out
        .as_ref()
        .map(|out| out.join(RUNS_FOLDER))
        .map(|runs| Store::at(&runs).map_err(|error| Error::input(unwritable(&runs, &error))));
    if folder.is_some() {
        Variant::shorten_paths(&mut variants);
    }
    terminal::warn(ignored.unwrap_or_default());
    let measure =
        *MEASURES.iter().find(|m| m.command == args.command).expect("clap has checked it");
    let interrupt = terminal::catch_interrupts()?;
    let (progress, warnings) = (Progress::new(), Mutex::new(BTreeSet::new()));
    let mut comparison = Sweep {
        registry,
        measure,
        variants: &variants,
        seeds: args.seeds as usize,
        metrics: &args.metrics(measure),
        shard: args.shard,
        store: store.transpose()?,
        threads: args.threads.or_all(),
        interrupt: &interrupt,
        on_progress: &|done, all| {
            progress.iter().for_each(|bar| {
                bar.show(done as f64 / all as f64, format_args!("{done} of {all} runs"))
            });
        },
        on_warning: &|warning| {
            drop(warnings.lock().map(|mut seen| seen.insert(warning.to_owned())))
        },
    }
    .run()?;
    drop(progress);
    terminal::warn(warnings.into_inner().unwrap_or_default().iter().take(WARNINGS_SHOWN));
    comparison.rank(args.highest_first);
    let status =
        if interrupt.load(Relaxed) { Status::Interrupted } else { worst_status(&comparison) };
    // A shard that is not the last to finish has nothing to add to the runs that it stored.
    let folder = folder.filter(|_| args.shard.is_none() || comparison.missing_runs() == 0);
    args.output.deliver(&comparison, folder, |folder| {
        folder.write(RUNS_FILE, |file| comparison.write_csv(file))
    })?;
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

    fn metrics(&self, measure: Measure) -> Vec<String> {
        let metrics: indexmap::IndexSet<String> = self.metric.iter().cloned().collect();
        if metrics.is_empty() {
            vec![measure.default_metric.to_owned()]
        } else {
            Vec::from_iter(metrics)
        }
    }
}

fn worst_status(comparison: &Comparison) -> Status {
    let statuses = comparison.rows.iter().flat_map(|row| &row.runs).filter_map(|run| run.status);
    statuses.max_by_key(|status| status.exit_status()).unwrap_or_default()
}
