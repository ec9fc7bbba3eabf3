//! Finds the best of many variations: all are screened at the flow level, and few are run.

mod doubt;
mod dropped;
mod goal;
mod limit;
mod runs;
mod summary;

use std::collections::BTreeSet;
use std::path::PathBuf;

use packetloom_kernel::par_map;
use packetloom_report::{Fidelity, Scale, Search, human};

use crate::compare::{Screen, Sweep, Variant};
use crate::{Error, Registry, Result};
use doubt::Standings;
use dropped::Refusal;
use limit::Limit;
use runs::Runs;

pub(crate) use goal::{Goal, level_that_knows};

/// Where the screen cannot tell transports apart, settling the whole front would take nearly every
/// candidate. So it gets one confirmation for so many candidates, but at least so many.
const CANDIDATES_FOR_A_RUN: usize = 8;
const FEWEST_RUNS: usize = 6;

/// The combinations, sorted into those that can be run and those that cannot.
pub(crate) struct Space<'a> {
    all: &'a [Variant],
    candidates: Vec<Candidate<'a>>,
    refusals: Vec<(&'a Variant, Refusal)>,
    /// The files that the candidates read.
    pub(crate) inputs: BTreeSet<PathBuf>,
    warnings: BTreeSet<String>,
}

/// What is known of a combination before it is placed.
struct Checked {
    lack_of_memory: Option<Refusal>,
    files: Vec<PathBuf>,
    scale: Scale,
    currency: String,
    warning: Option<String>,
}

struct Candidate<'a> {
    variant: &'a Variant,
    /// At which it would be confirmed.
    level: Fidelity,
    scale: Scale,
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
            let cost = scenario.cost();
            dropped::check_limits(&cost, goal)?;
            Ok(Checked {
                lack_of_memory: dropped::lack_of_memory(&scenario),
                files: scenario.input_files(),
                scale: scenario.scale(),
                warning: scenario.price_warning(&cost),
                currency: cost.currency,
            })
        });
        // Memory is only estimated. Where nothing fits, the user knows better, and has a warning.
        let heeds_memory = checked.iter().flatten().any(|it| it.lack_of_memory.is_none())
            && !goal.limits.iter().any(|(_, limit)| limit.field.contains("memory"));
        let (mut candidates, mut refusals, mut inputs) = (Vec::new(), Vec::new(), BTreeSet::new());
        let (mut currencies, mut warnings) = (BTreeSet::new(), BTreeSet::new());
        for (variant, checked) in all.iter().zip(checked) {
            inputs.extend(variant.document.files().iter().cloned());
            match checked {
                Ok(Checked { lack_of_memory: Some(refusal), .. }) if heeds_memory => {
                    refusals.push((variant, refusal))
                }
                Ok(Checked { files, scale, currency, warning, .. }) => {
                    warnings.extend(warning);
                    candidates.push(Candidate { variant, level, scale });
                    currencies.insert(currency);
                    inputs.extend(files);
                }
                Err(refusal) => refusals.push((variant, refusal)),
            }
        }
        if currencies.len() > 1 {
            let currencies = human::list(&Vec::from_iter(currencies));
            return Err(Error::input(format!("costs in {currencies} cannot be compared")));
        }
        dropped::impossible_values(all, &refusals)?;
        dropped::first_error(&refusals, all.len())
            .map_or(Ok(Self { all, candidates, refusals, inputs, warnings }), Err)
    }
}

impl Space<'_> {
    /// The winner is settled first, then the front while it has `runs_left`, and then the margin.
    fn next_round(&self, standings: &Standings<'_>, runs_left: &mut usize) -> Vec<usize> {
        let rivals = standings.rivals(false);
        let Some(&winner) = standings.ranking().first().filter(|_| rivals.is_empty()) else {
            return rivals;
        };
        let values = |index: usize| self.candidates[index].variant.values.iter();
        let likeness = |index| values(index).zip(values(winner)).filter(|it| it.0 == it.1).count();
        let mut round = standings.for_the_front(likeness);
        round.truncate(*runs_left);
        *runs_left -= round.iter().filter(|&&index| !standings.screened[index].is_bound).count();
        if round.is_empty() { standings.rivals(true) } else { round }
    }
}

impl Searcher<'_> {
    /// The result, and the winner if there is one. A shard screens its share. Whichever finds the
    /// screen whole goes on to confirm.
    pub(crate) fn run(&self, mut space: Space<'_>) -> Result<(Search, Option<Variant>)> {
        let mut screened = self.screen(&mut space)?;
        let mut standings = Standings {
            goal: self.goal,
            screened: screened.iter().map(Runs::figures).collect(),
            confirmed: vec![None; screened.len()],
        };
        let mut confirmed = vec![None; screened.len()];
        let mut missing_runs: usize = screened.iter().map(Runs::missing).sum();
        let mut runs_for_the_front = (screened.len() / CANDIDATES_FOR_A_RUN).max(FEWEST_RUNS);
        for number in 1.. {
            let round = space.next_round(&standings, &mut runs_for_the_front);
            let Some(&first) = round.first().filter(|_| missing_runs == 0) else { break };
            let screen = screened[first].is_bound.then_some(Screen::Programs);
            let verb = if screen.is_some() { "screening" } else { "confirming" };
            (self.on_stage)(format!("round {number}, {verb}"));
            let variants = round.iter().map(|&index| space.candidates[index].to_confirm());
            let variants: Vec<Variant> = variants.collect::<Result<_>>()?;
            let all =
                self.runs(Sweep { variants: &variants, screen, shard: None, ..self.sweep })?;
            for (index, runs) in round.into_iter().zip(all) {
                missing_runs += runs.missing();
                if runs.missing() == 0 && screen.is_some() {
                    space.candidates[index].heed(&runs);
                    (standings.screened[index], screened[index]) = (runs.figures(), runs);
                } else if runs.missing() == 0 {
                    (standings.confirmed[index], confirmed[index]) =
                        (Some(runs.figures()), Some(runs));
                }
            }
        }
        let mut search = summary::of(&space, &standings, &screened, &confirmed, missing_runs);
        search.seeds = self.sweep.seeds;
        search.warnings = dropped::impossible_values(space.all, &space.refusals)?;
        search.warnings.extend(space.warnings.iter().cloned());
        let winner = standings.ranking().first().copied().filter(|_| missing_runs == 0);
        Ok((search, winner.map(|index| space.candidates[index].to_confirm()).transpose()?))
    }

    /// The runs of the candidates that are left in `space`.
    fn screen(&self, space: &mut Space<'_>) -> Result<Vec<Runs>> {
        (self.on_stage)("screening".to_owned());
        let variants = Vec::from_iter(space.candidates.iter().map(|it| it.variant.clone()));
        let screen = Some(if self.goal.is_bounded() { Screen::Bounds } else { Screen::Programs });
        let all = self.runs(Sweep { variants: &variants, screen, ..self.sweep })?;
        let mut screened = Vec::new();
        for (mut candidate, runs) in std::mem::take(&mut space.candidates).into_iter().zip(all) {
            if let Some(reason) = &runs.refusal {
                space.refusals.push((candidate.variant, Refusal::Impossible(Error::input(reason))));
            } else {
                candidate.heed(&runs);
                space.candidates.push(candidate);
                screened.push(runs);
            }
        }
        dropped::first_error(&space.refusals, space.all.len()).map_or(Ok(screened), Err)
    }

    fn runs(&self, sweep: Sweep<'_>) -> Result<Vec<Runs>> {
        let (fields, is_screen) = (&self.goal.fields, sweep.screen.is_some());
        let all = sweep.collect(&|result, seed| Runs::of_one(result, seed, fields, is_screen))?;
        Ok(all.into_iter().filter_map(|runs| runs.into_iter().reduce(Runs::and)).collect())
    }
}

impl Candidate<'_> {
    fn heed(&mut self, screened: &Runs) {
        if screened.needs_packets {
            self.level = Fidelity::Packet;
        }
    }

    fn to_confirm(&self) -> Result<Variant> {
        let mut variant = self.variant.clone();
        variant.document.set(&format!("fidelity={}", self.level.name()))?;
        // A search keeps no time lines, and the hybrid level would refuse them.
        variant.document.set("watch={}")?;
        Ok(variant)
    }
}
