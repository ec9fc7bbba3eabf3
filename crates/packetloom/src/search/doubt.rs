//! Which candidates the screen leaves in doubt, and which are best on what is known.
//!
//! A candidate is in doubt if, given the benefit of the screen's error, it could meet the limits and
//! beat by more than the tolerance the best that is confirmed: of all, or of those that cost no more.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::goal::{Criterion, Goal};
use super::runs::ERROR_BEYOND_THE_BOUND;

/// The screen's error grows to so many times what confirmations have shown of it.
const BEYOND_THE_WORST: f64 = 1.5;
/// Differences below this share are rounding.
const SAME: f64 = 1e-9;

/// What one level says of one candidate.
#[derive(Clone, Debug)]
pub(super) struct Figures {
    /// By field.
    pub values: Vec<Option<f64>>,
    /// As a share. The screen's says only by how much a candidate may be better.
    pub error: f64,
    /// Whether they are only the best that it could do, as its programs have not been run.
    pub is_bound: bool,
}

/// All that is known of the candidates that passed the screen.
pub(super) struct Standings<'a> {
    pub goal: &'a Goal,
    pub screened: Vec<Figures>,
    pub confirmed: Vec<Option<Figures>>,
}

impl Standings<'_> {
    /// The candidates to confirm next for the win or, if they have only their bounds, to screen
    /// further. None are left once the winner is certain. Its margin needs a `runner_up` too.
    pub fn rivals(&self, runner_up: bool) -> Vec<usize> {
        let (goal, ranked) = (self.goal, self.ranking());
        let best = ranked.first().and_then(|&it| self.score(goal.objective, self.known(it), 0.0));
        let best = best.filter(|_| !runner_up || ranked.len() > 1);
        let rivals =
            self.open().into_iter().filter(|it| self.could_beat(goal.objective, *it, best));
        let mut rivals = self.sorted(rivals.map(|(index, _)| index), goal.objective);
        // Bounds hardly tell fabrics apart, so those that come close are screened side by side.
        let hope = |index: usize| self.score(goal.speed, &self.screened[index], 0.0);
        let bar = rivals.first().and_then(|&it| hope(it)).map(|it| it - goal.tolerance * it.abs());
        let is_close = |it: &&usize| self.screened[**it].is_bound && hope(**it) >= bar;
        rivals.truncate(rivals.iter().take_while(is_close).count().max(1));
        rivals
    }

    /// The same for the front, the cheapest first. Of candidates that the screen cannot tell apart,
    /// that with the most `likeness` goes first.
    pub fn for_the_front(&self, likeness: impl Fn(usize) -> usize) -> Vec<usize> {
        let (speed, open) = (self.goal.speed, BTreeMap::from_iter(self.open()));
        let mut order = self.by_cost(open.keys().copied().chain(self.ranking()));
        let place = |index: usize| {
            let values = &self.known(index).values;
            (open.contains_key(&index), values[self.goal.cost], values[speed.field])
        };
        let ties = order.chunk_by_mut(|&a, &b| place(a) == place(b));
        ties.for_each(|ties| ties.sort_by_key(|&index| Reverse(likeness(index))));
        let (mut round, mut fastest) = (Vec::new(), None);
        for index in order {
            let error = open.get(&index).copied();
            if error.is_none_or(|error| self.could_beat(speed, (index, error), fastest)) {
                round.extend(error.map(|_| index));
                // One that is chosen is expected to do as well as it could, so that its ties wait.
                let hope = self.score(speed, self.known(index), error.unwrap_or(0.0));
                fastest = if hope > fastest { hope } else { fastest };
            }
        }
        if round.iter().any(|&index| self.screened[index].is_bound) {
            round.retain(|&index| self.screened[index].is_bound);
        }
        round
    }

    /// Those that are not confirmed and could meet the limits, each with its error.
    fn open(&self) -> Vec<(usize, f64)> {
        let widening = self.widening();
        let all = self.screened.iter().map(|it| it.error * widening).enumerate();
        let is_open = |&(index, error): &(usize, f64)| {
            self.confirmed[index].is_none() && self.allows(&self.screened[index], error, true)
        };
        all.filter(is_open).collect()
    }

    fn could_beat(&self, by: Criterion, (index, error): (usize, f64), best: Option<f64>) -> bool {
        let tolerance = self.goal.error_of(by.field, self.goal.tolerance);
        let hope = self.score(by, &self.screened[index], error);
        hope.is_some_and(|hope| best.is_none_or(|best| hope > best + tolerance * best.abs()))
    }

    /// The confirmed candidates that meet the limits, the best first.
    pub fn ranking(&self) -> Vec<usize> {
        let is_ranked =
            |&index: &usize| self.confirmed[index].is_some() && self.meets_limits(index);
        self.sorted((0..self.screened.len()).filter(is_ranked), self.goal.objective)
    }

    /// Those of the ranking that are faster than any that costs no more, the cheapest first.
    pub fn front(&self) -> Vec<usize> {
        let (mut front, mut fastest) = (self.by_cost(self.ranking()), None);
        front.retain(|&index| {
            let speed = self.score(self.goal.speed, self.known(index), 0.0);
            let bar = fastest.map(|fastest: f64| fastest + SAME * fastest.abs());
            (speed > bar).then(|| fastest = speed).is_some()
        });
        front
    }

    /// Whether what is known of a candidate has a value for the objective, and meets every limit.
    pub fn meets_limits(&self, index: usize) -> bool {
        let figures = self.known(index);
        figures.values[self.goal.objective.field].is_some()
            && self.allows(figures, 0.0, self.confirmed[index].is_none())
    }

    /// What the screen's errors are multiplied by, since it has been further off than they say.
    pub fn widening(&self) -> f64 {
        let excess = |(screened, confirmed): (&Figures, &Option<Figures>)| {
            let [flow, sure] =
                [screened, confirmed.as_ref()?].map(|it| self.score(self.goal.speed, it, 0.0));
            let gain = (sure? - flow?) / f64::max(flow?.abs(), sure?.abs());
            Some(gain / screened.error)
                .filter(|_| gain > self.goal.tolerance / 2.0 && screened.error > 0.0)
        };
        let excesses = self.screened.iter().zip(&self.confirmed).filter_map(excess);
        let widening = excesses.map(|excess| BEYOND_THE_WORST * excess).fold(1.0, f64::max);
        // No job beats its bound.
        widening.min(1.0 / ERROR_BEYOND_THE_BOUND)
    }

    fn known(&self, index: usize) -> &Figures {
        self.confirmed[index].as_ref().unwrap_or(&self.screened[index])
    }

    fn score(&self, criterion: Criterion, figures: &Figures, error: f64) -> Option<f64> {
        let error = self.goal.error_of(criterion.field, error);
        figures.values[criterion.field].map(|value| criterion.score(value, error))
    }

    /// The screen lacks what only packets count, so a limit on that `may_be_unknown`.
    fn allows(&self, figures: &Figures, error: f64, may_be_unknown: bool) -> bool {
        self.goal.limits.iter().all(|(field, limit)| {
            let error = self.goal.error_of(*field, error);
            figures.values[*field].map_or(may_be_unknown, |value| limit.allows(value, error))
        })
    }

    /// The best first. Of equals the cheaper, then the faster, then the earlier.
    pub fn sorted(&self, indices: impl IntoIterator<Item = usize>, by: Criterion) -> Vec<usize> {
        let criteria = [by, self.cheapness(), self.goal.speed];
        let key = |index: usize| {
            criteria.map(|it| self.score(it, self.known(index), 0.0).map_or(f64::MAX, |it| -it))
        };
        let mut indices = Vec::from_iter(indices);
        indices.sort_by(|&a, &b| {
            key(a).partial_cmp(&key(b)).unwrap_or(std::cmp::Ordering::Equal).then(a.cmp(&b))
        });
        indices
    }

    /// The cheapest first. At one cost the confirmed come first, and then the faster.
    fn by_cost(&self, indices: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut indices = self.sorted(indices, self.cheapness());
        let cost = |index: usize| self.known(index).values[self.goal.cost];
        let levels = indices.chunk_by_mut(|&a, &b| cost(a) == cost(b));
        levels.for_each(|level| level.sort_by_key(|&index| self.confirmed[index].is_none()));
        indices
    }

    fn cheapness(&self) -> Criterion {
        Criterion { field: self.goal.cost, is_highest_best: false }
    }
}

#[cfg(test)]
mod tests {
    use packetloom_units::{Purpose, Random};

    use super::*;

    /// The screen is up to its error too low, and any amount too high.
    #[test]
    fn the_winner_and_the_front_are_those_of_brute_force_within_the_tolerance() {
        let limits = vec!["cost<=8".parse().unwrap()];
        let goal = Goal::new(("jobs.mfu".into(), true), limits, Vec::new(), 0.02);
        let mut confirmations = 0;
        for seed in 0..200 {
            let mut random = Random::new(seed, Purpose::Traffic, 0);
            let figures = |speed, cost, error| Figures {
                values: vec![Some(speed), Some(cost)],
                error,
                is_bound: false,
            };
            let (mut screened, mut at_fair_rates, mut truth) = (Vec::new(), Vec::new(), Vec::new());
            for _ in 0..100 {
                let (speed, cost) = (1.0 + random.unit(), random.below(10) as f64);
                let gain = if random.chance(0.2) { -random.unit() } else { 0.03 * random.unit() };
                screened.push(Figures { is_bound: true, ..figures(speed / 0.97, cost, 0.0) });
                at_fair_rates.push(figures(speed, cost, 0.03));
                truth.push((speed * (1.0 + gain), cost));
            }
            let mut standings = Standings { goal: &goal, screened, confirmed: vec![None; 100] };
            let next = |it: &Standings<'_>| [it.rivals(false), it.for_the_front(|_| 0)];
            while let Some(round) = &next(&standings).into_iter().find(|it| !it.is_empty()) {
                for &index in round {
                    if standings.screened[index].is_bound {
                        standings.screened[index] = at_fair_rates[index].clone();
                        continue;
                    }
                    confirmations += 1;
                    standings.confirmed[index] = Some(figures(truth[index].0, truth[index].1, 0.0));
                }
            }
            let (front, winner) = (standings.front(), truth[standings.ranking()[0]]);
            assert!(winner.1 <= 8.0);
            for &(speed, cost) in truth.iter().filter(|it| it.1 <= 8.0) {
                assert!(speed <= 1.02 * winner.0, "seed {seed}");
                let matches = |&it: &usize| truth[it].1 <= cost && speed <= 1.02 * truth[it].0;
                assert!(front.iter().any(matches), "seed {seed}");
            }
        }
        assert!(confirmations < 200 * 20, "{confirmations}");
    }
}
