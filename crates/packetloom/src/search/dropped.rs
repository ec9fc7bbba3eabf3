//! Combinations that cannot be run, or that break a limit whatever a run would show.

use indexmap::IndexMap;
use packetloom_report::{Dropped, human};
use packetloom_topology::facts::Cost;
use serde_json::json;

use super::goal::Goal;
use crate::compare::{Variant, field_value};
use crate::{Error, Result, Scenario};

/// Why a combination is no candidate.
pub(super) enum Refusal {
    Impossible(Error),
    BeyondALimit(String),
}

impl Refusal {
    fn reason(&self) -> &str {
        match self {
            Self::Impossible(error) => error.message(),
            Self::BeyondALimit(reason) => reason,
        }
    }
}

/// Whether a fabric of this `cost` meets the limits.
pub(super) fn check_limits(cost: &Cost, goal: &Goal) -> Result<(), Refusal> {
    let known = json!({ "cost": cost.cost, "power_w": cost.power_w });
    for (_, limit) in &goal.limits {
        let value = field_value(&known, &limit.field).ok().flatten();
        if value.is_some_and(|value| !limit.allows(value, 0.0)) {
            return Err(Refusal::BeyondALimit(format!(
                "it breaks the limit {limit}, with {}",
                human::number(value.unwrap_or_default())
            )));
        }
    }
    Ok(())
}

/// Why a training job of `scenario` could not run on its GPUs, if one could not.
pub(super) fn lack_of_memory(scenario: &Scenario) -> Option<Refusal> {
    scenario.jobs.iter().find_map(|job| {
        let figures =
            job.traffic.training(job.gpus, None).filter(|it| it.fits_memory == Some(false))?;
        let (name, needed) = (&job.name, human::bytes(figures.memory_bytes?));
        let reason = format!("job \"{name}\" does not fit in a GPU's memory, as it needs {needed}");
        Some(Refusal::Impossible(Error::input(reason)))
    })
}

/// The commonest reason first. Reasons that differ only in their numbers are one.
pub(super) fn count(refusals: &[(&Variant, Refusal)]) -> Vec<Dropped> {
    let mut counts = IndexMap::<String, Dropped>::new();
    for (variant, refusal) in refusals {
        let kind =
            refusal.reason().replace(|it: char| it.is_ascii_digit() || ".,".contains(it), "");
        let example = || Dropped::new(refusal.reason(), variant.values.iter().cloned().collect());
        counts.entry(kind).or_insert_with(example).count += 1;
    }
    let mut counts = Vec::from_iter(counts.into_values());
    counts.sort_by_key(|dropped| std::cmp::Reverse(dropped.count));
    counts
}

fn impossible<'a>(
    refusals: &'a [(&Variant, Refusal)],
) -> impl Iterator<Item = (&'a Variant, &'a Error)> {
    refusals.iter().filter_map(|(variant, refusal)| match refusal {
        Refusal::Impossible(error) => Some((*variant, error)),
        Refusal::BeyondALimit(_) => None,
    })
}

/// If nothing is possible, the scenario or a `--vary` is wrong, and the first error shows where.
pub(super) fn first_error(refusals: &[(&Variant, Refusal)], all: usize) -> Option<Error> {
    let (_, first) = impossible(refusals).next()?;
    (impossible(refusals).count() == all).then(|| first.clone())
}

/// A warning for each value that is impossible in every combination. One that names no model or no
/// file was mistyped, and is an error.
pub(super) fn impossible_values(
    all: &[Variant],
    refusals: &[(&Variant, Refusal)],
) -> Result<Vec<String>> {
    let mut possible = IndexMap::<&(String, String), usize>::new();
    all.iter().flat_map(|it| &it.values).for_each(|value| *possible.entry(value).or_default() += 1);
    impossible(refusals).flat_map(|it| &it.0.values).for_each(|value| possible[&value] -= 1);
    let mut warnings = IndexMap::new();
    for (variant, error) in impossible(refusals) {
        // With two such values, the error could be about either.
        let [pair @ (key, value)] =
            Vec::from_iter(variant.values.iter().filter(|it| possible[it] == 0))[..]
        else {
            continue;
        };
        let reason = error.message();
        if error.unknown_name().is_some()
            || (reason.contains("(os error ") && reason.contains(value))
        {
            return Err(error.clone());
        }
        warnings
            .entry(pair)
            .or_insert_with(|| format!("no combination with {key}={value} is possible: {reason}"));
    }
    Ok(warnings.into_values().collect())
}
