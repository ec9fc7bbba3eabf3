//! Finds the best of many variations: all are screened at the flow level, and few are run.

mod doubt;
mod dropped;
mod goal;
mod limit;
mod summary;

use std::collections::BTreeSet;
use std::path::PathBuf;

use packetloom_kernel::par_map;
use packetloom_report::{Fidelity, Sample, Search, Status};
use serde_json::Value;

use crate::compare::{Sweep, Variant, estimate, sample};
use crate::{Error, Registry, Result};
use doubt::{Figures, Standings};
use dropped::Refusal;

pub(crate) use goal::{Goal, level_that_knows};
use limit::Limit;

/// A job's bound is exact, so the screen can overstate only the time beyond it. It is trusted to
/// within this share of that, and within the second share of the whole. `doubt` widens both on evidence.
const ERROR_BEYOND_THE_BOUND: f64 = 0.5;
const MOST_ERROR: f64 = 0.15;

/// The combinations, sorted into those that can be run and those that cannot.
pub(crate) struct Space<'a> {
    all: &'a [Variant],
    candidates: Vec<Candidate<'a>>,
    refusals: Vec<(&'a Variant, Refusal)>,
    /// The files that the candidates read.
    pub(crate) inputs: BTreeSet<PathBuf>,
}

struct Candidate<'a> {
    variant: &'a Variant,
    /// At which it would be confirmed.
    level: Fidelity,
}

/// One candidate's runs at one level, by seed.
#[derive(Clone)]
struct Runs {
    samples: Vec<Sample>,
    error: f64,
}

/// What is kept of one run.
struct Run {
    sample: Sample,
    error: f64,
    refusal: Option<String>,
    needs_packets: bool,
}

/// The screen's sweep, and what to call as each stage begins.
pub(crate) struct Searcher<'a> {
    pub(crate) goal: &'a Goal,
    pub(crate) sweep: Sweep<'a>,
    pub(crate) on_stage: &'a (dyn Fn(String) + Sync),
}

impl<'a> Space<'a> {
    /// Checks each of `all`, without simulating. Those that can be are to be confirmed at `level`.
    pub(crate) fn new(
        all: &'a [Variant],
        (goal, level): (&Goal, Fidelity),
        registry: &Registry,
        threads: usize,
    ) -> Result<Self> {
        let checked = par_map(threads, all, |variant| {
            let scenario = variant.resolve(registry).map_err(Refusal::Impossible)?;
            dropped::check_limits(&scenario, goal)?;
            Ok((dropped::lack_of_memory(&scenario), scenario.input_files()))
        });
        // Memory is only estimated. Where nothing fits, the user knows better, and has a warning.
        let heeds_memory = checked.iter().any(|it| matches!(it, Ok((None, _))))
            && !goal.limits.iter().any(|(_, limit)| limit.field.contains("memory"));
        let (mut candidates, mut refusals, mut inputs) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (variant, checked) in all.iter().zip(checked) {
            inputs.extend(variant.document.files().iter().cloned());
            match checked {
                Ok((Some(refusal), _)) if heeds_memory => refusals.push((variant, refusal)),
                Ok((_, files)) => {
                    candidates.push(Candidate { variant, level });
                    inputs.extend(files);
                }
                Err(refusal) => refusals.push((variant, refusal)),
            }
        }
        dropped::first_error(&refusals, all.len())
            .map_or(Ok(Self { all, candidates, refusals, inputs }), Err)
    }
}

impl Searcher<'_> {
    /// The result, and the winner if there is one. A shard screens its share. Whichever finds the
    /// screen whole goes on to confirm.
    pub(crate) fn run(&self, mut space: Space<'_>) -> Result<(Search, Option<Variant>)> {
        let screened = self.screen(&mut space)?;
        let mut standings = Standings {
            goal: self.goal,
            screened: screened.iter().map(Runs::figures).collect(),
            confirmed: vec![None; screened.len()],
        };
        let mut confirmed = vec![None; screened.len()];
        let mut missing_runs: usize = screened.iter().map(Runs::missing).sum();
        for number in 1.. {
            let round = standings.next_round();
            if round.is_empty() || missing_runs > 0 {
                break;
            }
            (self.on_stage)(format!("confirming, round {number}"));
            let variants = round.iter().map(|&index| space.candidates[index].to_confirm());
            let variants: Vec<Variant> = variants.collect::<Result<_>>()?;
            let sweep = Sweep { variants: &variants, is_screen: false, shard: None, ..self.sweep };
            let runs = sweep.collect(&|result, seed| self.keep(result, seed, error_of_a_run))?;
            for (index, runs) in round.into_iter().zip(runs.into_iter().map(Runs::of)) {
                missing_runs += runs.missing();
                if runs.missing() == 0 {
                    standings.confirmed[index] = Some(runs.figures());
                    confirmed[index] = Some(runs);
                }
            }
        }
        let mut search = summary::of(&space, &standings, &screened, &confirmed, missing_runs);
        search.seeds = self.sweep.seeds;
        let winner = standings.ranking().first().copied().filter(|_| missing_runs == 0);
        Ok((search, winner.map(|index| space.candidates[index].to_confirm()).transpose()?))
    }

    /// The runs of the candidates that are left in `space`.
    fn screen(&self, space: &mut Space<'_>) -> Result<Vec<Runs>> {
        (self.on_stage)("screening".to_owned());
        let variants = Vec::from_iter(space.candidates.iter().map(|it| it.variant.clone()));
        let sweep = Sweep { variants: &variants, ..self.sweep };
        let runs = sweep.collect(&|result, seed| self.keep(result, seed, error_of_the_screen))?;
        let mut screened = Vec::new();
        for (mut candidate, runs) in std::mem::take(&mut space.candidates).into_iter().zip(runs) {
            if let Some(reason) = runs.iter().find_map(|run| run.refusal.as_ref()) {
                space.refusals.push((candidate.variant, Refusal::Impossible(Error::input(reason))));
            } else {
                if runs.iter().all(|run| run.needs_packets) {
                    candidate.level = Fidelity::Packet;
                }
                space.candidates.push(candidate);
                screened.push(Runs::of(runs));
            }
        }
        dropped::first_error(&space.refusals, space.all.len()).map_or(Ok(screened), Err)
    }

    fn keep(&self, result: Option<&Value>, seed: u64, error: fn(&Value) -> f64) -> Result<Run> {
        let refusal = result.and_then(|it| it["refused"].as_str().or(it["stuck"].as_str()));
        let sample =
            sample(result.filter(|it| it.get("refused").is_none()), seed, &self.goal.fields)?;
        let jobs = result.and_then(|it| it["jobs"].as_array()).into_iter().flatten();
        Ok(Run {
            sample,
            error: jobs.map(error).fold(0.0, f64::max),
            refusal: refusal.map(Into::into),
            needs_packets: result.is_some_and(|it| it["needs_packets"] == true),
        })
    }
}

fn error_of_the_screen(job: &Value) -> f64 {
    let [start, finish, bound] = ["start_ns", "finish_ns", "bound_ns"].map(|it| job[it].as_f64());
    let beyond = || Some(1.0 - bound? / (finish? - start?)).filter(|share| share.is_finite());
    (ERROR_BEYOND_THE_BOUND * beyond().unwrap_or(1.0)).clamp(0.0, MOST_ERROR)
}

fn error_of_a_run(job: &Value) -> f64 {
    job["error_estimate"].as_f64().unwrap_or_default()
}

impl Candidate<'_> {
    fn to_confirm(&self) -> Result<Variant> {
        let mut variant = self.variant.clone();
        variant.document.set(&format!("fidelity={}", self.level.name()))?;
        // A search keeps no time lines, and the hybrid level would refuse them.
        variant.document.set("watch={}")?;
        Ok(variant)
    }
}

impl Runs {
    fn of(runs: Vec<Run>) -> Self {
        let error = runs.iter().map(|run| run.error).fold(0.0, f64::max);
        Self { samples: runs.into_iter().map(|run| run.sample).collect(), error }
    }

    fn missing(&self) -> usize {
        let is_missing = |run: &&Sample| matches!(run.status, None | Some(Status::Interrupted));
        self.samples.iter().filter(is_missing).count()
    }

    /// A field has a value only if it has one with every seed.
    fn figures(&self) -> Figures {
        let fields = 0..self.samples.first().map_or(0, |run| run.values.len());
        let estimates = fields.map(|field| estimate(&self.samples, &[], field));
        let values = estimates.map(|it| it.mean.filter(|_| it.n == self.samples.len()));
        Figures { values: values.collect(), error: self.error }
    }
}
