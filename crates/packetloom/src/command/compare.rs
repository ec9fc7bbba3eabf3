//! `packetloom compare`.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Mutex;

use indexmap::IndexSet;
use packetloom_report::Comparison;

use super::Environment;
use super::output::unwritable;
use crate::compare::{Compared, Shard, Store, Sweep, Variant};
use crate::{Document, Error, Result};

const RUNS_FILE: &str = "compare.csv";
const RUNS_FOLDER: &str = "runs";
const WARNINGS_SHOWN: usize = 20;

/// What to [`compare()`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompareOptions {
    /// Each is `KEY=A,B,…`, for a scenario key, `topology` or `trace`. Every combination is a row.
    pub vary: Vec<String>,
    /// How many seeds each row is run with, counting from its own; one by default.
    pub seeds: Option<NonZeroU32>,
    /// The command whose results are compared.
    pub command: Compared,
    /// Numbers in that command's JSON, by dotted name. The first ranks the rows.
    pub metrics: Vec<String>,
    /// Ranks the highest value first.
    pub highest_first: bool,
    /// Makes only a share of the runs, into a folder of results that all the shares use.
    pub shard: Option<Shard>,
}

/// Ranks `scenarios`, each with its label, and their variations over paired seeds. Differences are
/// taken against the first row. Runs that the folder of results holds already are not made again.
pub fn compare(
    scenarios: Vec<(String, Document)>,
    options: CompareOptions,
    env: &Environment,
) -> Result<Comparison> {
    if scenarios.is_empty() {
        return Err(Error::input("there is no scenario to compare"));
    }
    let CompareOptions { vary, seeds, command, metrics, highest_first, shard } = options;
    let seeds = seeds.map_or(1, NonZeroU32::get) as usize;
    let mut variants = Variant::product(scenarios, &vary, seeds)?;
    let (mut inputs, mut ignored) = (BTreeSet::new(), None);
    for variant in &variants {
        let scenario = variant.resolve(&env.registry)?;
        inputs.extend(scenario.input_files());
        // A table has an effect if any row uses it. Each sentence starts with its table.
        let own = scenario.ignored_by(command.name(), false);
        let is_own =
            |text: &String| own.iter().any(|own| own.split(' ').next() == text.split(' ').next());
        ignored.get_or_insert_with(|| own.clone()).retain(is_own);
    }
    let folder = env.folder(&[RUNS_FILE], &Vec::from_iter(inputs))?;
    let runs = env.out.as_ref().map(|out| out.join(RUNS_FOLDER));
    let store =
        runs.map(|runs| Store::at(&runs).map_err(|error| Error::input(unwritable(&runs, &error))));
    if folder.is_some() {
        Variant::shorten_paths(&mut variants);
    }
    env.warn(ignored.unwrap_or_default());
    let mut metrics = Vec::from_iter(IndexSet::<String>::from_iter(metrics));
    if metrics.is_empty() {
        metrics.push(command.default_metric().to_owned());
    }
    env.monitor().started()?;
    let warnings = Mutex::new(BTreeSet::new());
    let mut comparison = Sweep {
        registry: &env.registry,
        command,
        variants: &variants,
        seeds,
        metrics: &metrics,
        shard,
        store: store.transpose()?,
        threads: env.threads_or_all(),
        interrupt: &env.cancel,
        on_progress: &|done, all| {
            env.monitor().progress(done as f64 / all as f64, &format_args!("{done} of {all} runs"))
        },
        on_warning: &|warning| {
            drop(warnings.lock().map(|mut seen| seen.insert(warning.to_owned())))
        },
    }
    .run()?;
    env.warn(warnings.into_inner().unwrap_or_default().iter().take(WARNINGS_SHOWN));
    comparison.rank(highest_first);
    // A shard that is not the last to finish has nothing to add to the runs that it stored.
    let folder = folder.filter(|_| shard.is_none() || comparison.missing_runs() == 0);
    env.deliver(&comparison, folder, |folder| {
        folder.write(RUNS_FILE, |file| comparison.write_csv(file))
    })?;
    Ok(comparison)
}
