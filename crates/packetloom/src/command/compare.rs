//! `packetloom compare`.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Mutex;

#[cfg(feature = "cli")]
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indexmap::IndexSet;
use packetloom_report::{Comparison, Fidelity};

use super::Environment;
use super::output::unwritable;
use crate::compare::{Compared, Shard, Store, Sweep, Variant, level_needed};
use crate::{Document, Error, Result};

const RUNS_FILE: &str = "compare.csv";
const RUNS_FOLDER: &str = "runs";
const WARNINGS_SHOWN: usize = 20;

/// What to [`compare()`]. By default each row is run with one seed.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), group(skip))]
#[non_exhaustive]
pub struct CompareOptions {
    /// Try each value of a scenario key, of `topology` or of `trace`; several give every combination.
    #[cfg_attr(feature = "cli", arg(long, value_name = "KEY=A,B,…"))]
    pub vary: Vec<String>,
    /// Run each row with the seed and the N − 1 after it.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", default_value = "1"))]
    #[cfg_attr(feature = "cli", arg(value_parser = clap::value_parser!(u32).range(1..).try_map(NonZeroU32::try_from)))]
    pub seeds: Option<NonZeroU32>,
    /// The command whose results are compared.
    #[cfg_attr(feature = "cli", arg(long, default_value = Compared::default().name()))]
    #[cfg_attr(feature = "cli", arg(value_parser = PossibleValuesParser::new(Compared::ALL.map(Compared::name)).try_map(|name| name.parse::<Compared>())))]
    pub command: Compared,
    /// A number in that command's JSON, such as network.drops or jobs.NAME.finish_ns. The first
    /// one ranks the rows [default: makespan_ns, max_load or mean_jct_s]
    #[cfg_attr(feature = "cli", arg(long = "metric", value_name = "FIELD"))]
    pub metrics: Vec<String>,
    /// Rank the highest value first.
    #[cfg_attr(feature = "cli", arg(long))]
    pub highest_first: bool,
    /// Make only the I-th of N shares of the runs, into a folder that all the shares use.
    #[cfg_attr(feature = "cli", arg(long, value_name = "I/N", requires = "out"))]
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
    if command == Compared::Replay && seeds > 1 {
        variants.iter_mut().try_for_each(Variant::add_jitter)?;
    }
    let (mut inputs, mut ignored, mut setup) = (BTreeSet::new(), None, None);
    let (mut levels, mut jobs) = (Vec::new(), BTreeSet::new());
    for variant in &variants {
        let scenario = variant.resolve(&env.registry)?;
        setup.get_or_insert_with(|| scenario.description(command == Compared::Replay));
        levels.extend(command.fidelity(&scenario));
        jobs.extend(scenario.jobs.iter().map(|job| job.name.clone()));
        inputs.extend(scenario.input_files());
        // A table has an effect if any row uses it. Each sentence starts with its table.
        let own = scenario.ignored_by(command.name(), false);
        let is_own =
            |text: &String| own.iter().any(|own| own.split(' ').next() == text.split(' ').next());
        ignored.get_or_insert_with(|| own.clone()).retain(is_own);
    }
    for metric in &metrics {
        env.warn(check_level(metric, &levels, &jobs)?);
    }
    let folder = env.folder(&[RUNS_FILE], &Vec::from_iter(inputs))?;
    let store = env.stored_runs()?;
    if folder.is_some() {
        Variant::shorten_paths(&mut variants);
    }
    env.warn(ignored.unwrap_or_default());
    env.warn(env.idle_cache(levels.iter().all(|level| level.is_exact())));
    let mut metrics = Vec::from_iter(IndexSet::<String>::from_iter(metrics));
    if metrics.is_empty() {
        metrics.push(command.default_metric().to_owned());
    }
    env.monitor().started()?;
    let warnings = Warnings::default();
    let cache = env.measurements();
    let mut comparison = Sweep {
        registry: &env.registry,
        command,
        screen: None,
        variants: &variants,
        seeds,
        metrics: &metrics,
        shard,
        store: store.as_ref(),
        cache: cache.as_deref(),
        threads: env.threads_or_all(),
        interrupt: &env.cancel,
        on_progress: &|done, all| {
            env.monitor().progress(done as f64 / all as f64, &format_args!("{done} of {all} runs"))
        },
        on_warning: &|warning| warnings.add(warning),
    }
    .run()?;
    env.warn(warnings.into_first_few());
    comparison.setup = setup.unwrap_or_default();
    comparison.rank(highest_first);
    // A shard that is not the last to finish has nothing to add to the runs that it stored.
    let folder = folder.filter(|_| shard.is_none() || comparison.missing_runs() == 0);
    env.deliver(&comparison, folder, |folder| {
        folder.write(RUNS_FILE, |file| comparison.write_csv(file))
    })?;
    Ok(comparison)
}

impl Environment {
    /// Where finished runs are kept, if results are stored.
    pub(super) fn stored_runs(&self) -> Result<Option<Store>> {
        let Some(runs) = self.out.as_ref().map(|out| out.join(RUNS_FOLDER)) else {
            return Ok(None);
        };
        Store::at(&runs).map(Some).map_err(|error| Error::input(unwritable(&runs, &error)))
    }
}

/// The warnings of many runs, each once.
#[derive(Default)]
pub(super) struct Warnings(Mutex<BTreeSet<String>>);

impl Warnings {
    pub(super) fn add(&self, warning: &str) {
        drop(self.0.lock().map(|mut seen| seen.insert(warning.to_owned())));
    }

    pub(super) fn into_first_few(self) -> Vec<String> {
        self.0.into_inner().unwrap_or_default().into_iter().take(WARNINGS_SHOWN).collect()
    }
}

/// Refuses a `metric` that no row's level knows, and gives a warning if only some do.
fn check_level(
    metric: &str,
    levels: &[Fidelity],
    jobs: &BTreeSet<String>,
) -> Result<Option<String>> {
    let Some(needed) = level_needed(metric, |name| jobs.contains(name)) else { return Ok(None) };
    let Some(other) = levels.iter().find(|&&level| level != needed) else { return Ok(None) };
    let problem = format!("`{metric}` is not known at the {} level", other.name());
    if levels.contains(&needed) {
        return Ok(Some(format!("{problem}, so those rows have no value")));
    }
    Err(Error::input(problem).help(format!("use --fidelity {}, or another metric", needed.name())))
}
