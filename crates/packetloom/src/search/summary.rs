//! A search's standings as its result.

use packetloom_report::{Candidate, SCHEMA_VERSION, Search, Status};

use super::doubt::Standings;
use super::{Runs, Space, dropped};
use crate::compare::estimate;

/// With `missing_runs` there is no winner yet.
pub(super) fn of(
    space: &Space<'_>,
    standings: &Standings<'_>,
    screened: &[Runs],
    confirmed: &[Option<Runs>],
    missing_runs: usize,
) -> Search {
    let (goal, widening) = (standings.goal, standings.widening());
    let ranking = if missing_runs == 0 { standings.ranking() } else { Vec::new() };
    let runs = |index: usize| confirmed[index].as_ref().unwrap_or(&screened[index]);
    let base = ranking.first().map_or(&[][..], |&winner| &runs(winner).samples);
    let candidate = |index: usize| {
        let (own, samples) = (&space.candidates[index], &runs(index).samples);
        let is_confirmed = confirmed[index].is_some();
        let mut candidate = Candidate::default();
        candidate.scenario.clone_from(&own.variant.scenario);
        candidate.values = own.variant.values.iter().cloned().collect();
        let estimates = (0..goal.fields.len()).map(|field| estimate(samples, base, field));
        candidate.metrics = goal.fields.iter().cloned().zip(estimates).collect();
        candidate.fidelity = if is_confirmed { own.level.name() } else { Search::FLOW }.to_owned();
        candidate.error_estimate = runs(index).error * if is_confirmed { 1.0 } else { widening };
        candidate.scale = own.scale;
        candidate.is_bound = runs(index).is_bound;
        candidate.screened = standings.screened[index].values[goal.speed.field];
        candidate.incomplete =
            samples.iter().filter(|it| it.status != Some(Status::Complete)).count();
        candidate.meets_limits = standings.meets_limits(index);
        candidate
    };

    let mut search = Search::default();
    (search.version, search.schema_version) =
        (env!("CARGO_PKG_VERSION").to_owned(), SCHEMA_VERSION);
    search.approximate = true;
    search.objective.clone_from(&goal.fields[goal.objective.field]);
    search.highest_first = goal.objective.is_highest_best;
    search.limits = goal.limits.iter().map(|(_, limit)| limit.to_string()).collect();
    search.speed.clone_from(&goal.fields[goal.speed.field]);
    (search.tolerance, search.missing_runs) = (goal.tolerance, missing_runs);
    (search.candidates, search.dropped) = (space.all.len(), dropped::count(&space.refusals));
    let made = screened.iter().filter(|runs| runs.missing() == 0).count();
    search.evaluated.insert(Search::FLOW.to_owned(), made);
    for (own, _) in space.candidates.iter().zip(confirmed).filter(|it| it.1.is_some()) {
        *search.evaluated.entry(own.level.name().to_owned()).or_default() += 1;
    }
    [search.best, search.runner_up] =
        [0, 1].map(|place| ranking.get(place).copied().map(candidate));
    if let [winner, second, ..] = ranking[..] {
        let (field, both) = (goal.objective.field, [winner, second].map(runs));
        let error = goal.error_of(field, combined(both[0].error, both[1].error));
        let second = estimate(&both[1].samples, base, field);
        let size = second.mean.map(f64::abs).filter(|&size| size > 0.0);
        search.margin = second.delta.zip(size).map(|(delta, size)| delta.abs() / size);
        let luck = second.delta_ci95.unwrap_or_default();
        search.margin_error = size.map(|size| combined(error, luck / size));
    }
    if missing_runs == 0 {
        search.front_is_settled = standings.for_the_front(|_| 0).is_empty();
        search.front = standings.front().into_iter().map(candidate).collect();
    }
    let mut order = standings.sorted(0..screened.len(), goal.objective);
    order.sort_by_key(|&index| (!standings.meets_limits(index), confirmed[index].is_none()));
    search.rows = order.into_iter().map(candidate).collect();
    search
}

/// Of two errors that are independent.
fn combined(first: f64, second: f64) -> f64 {
    (first * first + second * second).sqrt()
}
