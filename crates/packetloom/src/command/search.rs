//! `packetloom search`.

use std::num::NonZeroU32;
use std::sync::Mutex;

#[cfg(feature = "cli")]
use clap::builder::TypedValueParser;
use packetloom_report::{Fidelity, Search};

use super::Environment;
use super::compare::Warnings;
use crate::compare::{Compared, Shard, Sweep, Variant};
use crate::search::{Goal, Searcher, Space, level_that_knows};
use crate::{Document, Error, Result, Scenario};

const CANDIDATES_FILE: &str = "search.csv";
const TOLERANCE: f64 = 0.02;

/// What to [`search()`] for. It needs one of `minimize` and `maximize`.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), group(skip))]
#[non_exhaustive]
pub struct SearchOptions {
    /// Try each value of a scenario key, of `topology` or of `trace`; several give every combination.
    #[cfg_attr(feature = "cli", arg(long, value_name = "KEY=A,B,…"))]
    pub vary: Vec<String>,
    /// Look for the lowest value of this number in the JSON of `run`, such as cost or makespan_ns.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FIELD"))]
    pub minimize: Option<String>,
    /// Look for the highest, such as of jobs.tokens_per_s.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FIELD"))]
    pub maximize: Option<String>,
    /// A limit that the winner must meet, such as 'cost<=60e6' or 'jobs.mfu>=0.4'.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FIELD<=X"))]
    pub subject_to: Vec<String>,
    /// Another field to show.
    #[cfg_attr(feature = "cli", arg(long = "metric", value_name = "FIELD"))]
    pub metrics: Vec<String>,
    /// Confirm no candidate that could gain only this share [default: 0.02]
    #[cfg_attr(feature = "cli", arg(long, value_name = "SHARE"))]
    pub tolerance: Option<f64>,
    /// The level at which candidates are confirmed [default: hybrid]
    #[cfg_attr(feature = "cli", arg(skip))]
    pub fidelity: Option<Fidelity>,
    /// Judge each candidate by its mean over the seed and the N − 1 after it.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", default_value = "1"))]
    #[cfg_attr(feature = "cli", arg(value_parser = clap::value_parser!(u32).range(1..).try_map(NonZeroU32::try_from)))]
    pub seeds: Option<NonZeroU32>,
    /// Screen only the I-th of N shares, into a folder that all use. The last to end confirms.
    #[cfg_attr(feature = "cli", arg(long, value_name = "I/N", requires = "out"))]
    pub shard: Option<Shard>,
}

/// Finds the best of `scenarios`, each with its label, and their variations. Runs that the folder of
/// results holds already are not made again.
pub fn search(
    scenarios: Vec<(String, Document)>,
    options: SearchOptions,
    env: &Environment,
) -> Result<Search> {
    if scenarios.is_empty() {
        return Err(Error::input("there is no scenario to search"));
    }
    let (level, threads) = (options.fidelity.unwrap_or(Fidelity::Hybrid), env.threads_or_all());
    let goal = options.goal(level)?;
    let seeds = options.seeds.map_or(1, NonZeroU32::get) as usize;
    let mut variants = Variant::product(scenarios, &options.vary, seeds)?;
    if variants[0].values.iter().any(|(key, _)| key == "fidelity") {
        let error = Error::input("a search chooses the level of each run, so it cannot vary that");
        return Err(error.help("--fidelity sets the level at which it confirms"));
    }
    if env.out.is_some() {
        Variant::shorten_paths(&mut variants);
    }
    let space = Space::new(&variants, (&goal, level), &env.registry, threads)?;
    let inputs = Vec::from_iter(space.inputs.iter().cloned());
    let folder = env.folder(&[CANDIDATES_FILE, Scenario::FILE], &inputs)?;
    let (store, cache) = (env.stored_runs()?, env.measurements());
    env.warn(env.idle_cache(level.is_exact()));
    env.monitor().started()?;

    let (warnings, stage) = (Warnings::default(), Mutex::new(String::new()));
    let sweep = Sweep {
        registry: &env.registry,
        command: Compared::Run,
        screen: None,
        variants: &[],
        seeds,
        metrics: &goal.fields,
        shard: options.shard,
        store: store.as_ref(),
        cache: cache.as_deref(),
        threads,
        interrupt: &env.cancel,
        on_progress: &|done, all| {
            let stage = stage.lock().map(|stage| stage.clone()).unwrap_or_default();
            let detail = format_args!("{stage}: {done} of {all} runs");
            env.monitor().progress(done as f64 / all as f64, &detail)
        },
        on_warning: &|warning| warnings.add(warning),
    };
    let on_stage = &|name| drop(stage.lock().map(|mut stage| *stage = name));
    let (mut search, winner) = Searcher { goal: &goal, sweep, on_stage }.run(space)?;
    search.warnings.extend(warnings.into_first_few());
    env.warn(&search.warnings);
    let winner = winner.map(|winner| winner.resolve(&env.registry)).transpose()?;
    let first =
        || variants.iter().find_map(|it| Some(it.resolve(&env.registry).ok()?.description(false)));
    search.setup =
        winner.as_ref().map(|it| it.description(false)).or_else(first).unwrap_or_default();
    // A shard that is not the last to finish has nothing to add to the runs that it stored.
    let folder = folder.filter(|_| options.shard.is_none() || search.missing_runs == 0);
    env.deliver(&search, folder, |folder| {
        winner.iter().try_for_each(|winner| winner.store(folder))?;
        folder.write(CANDIDATES_FILE, |file| search.write_csv(file))
    })?;
    Ok(search)
}

impl SearchOptions {
    fn goal(&self, level: Fidelity) -> Result<Goal> {
        let objective = match (&self.minimize, &self.maximize) {
            (Some(field), None) => (field.clone(), false),
            (None, Some(field)) => (field.clone(), true),
            _ => {
                let error = Error::input("a search needs one --minimize or one --maximize");
                return Err(error.help("for example --maximize jobs.tokens_per_s"));
            }
        };
        let tolerance = self.tolerance.unwrap_or(TOLERANCE);
        if !(0.0..1.0).contains(&tolerance) {
            return Err(Error::input("--tolerance is a share from 0 to below 1, such as 0.02"));
        }
        let limits = self.subject_to.iter().map(|text| text.parse()).collect::<Result<_>>()?;
        let goal = Goal::new(objective, limits, self.metrics.clone(), tolerance);
        for (place, field) in goal.fields.iter().enumerate() {
            let needed = level_that_knows(field);
            if needed.is_some() && place == goal.objective.field {
                let error = Error::input(format!("`{field}` is not known at the flow level"));
                return Err(error.help("a search screens at that level; `compare` ranks any field"));
            } else if let Some(needed) = needed.filter(|&needed| needed != level) {
                let problem = format!("`{field}` is not known at the {} level", level.name());
                return Err(Error::input(problem).help(format!("use --fidelity {}", needed.name())));
            }
        }
        Ok(goal)
    }
}
