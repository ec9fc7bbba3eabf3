//! Finds the costs under which quick estimates of the calls come nearest to their measured times.

use packetloom_collectives::{Gpu, LibraryConfig, LoneCall};
use packetloom_units::{Purpose, Random};

use super::parameters::{FOLLOWERS, PARAMETERS, Parameter};

/// Errors well above this count ever less, since single rows of real logs are out by factors.
const USUAL_ERROR: f64 = 0.07;
/// A change of the misfit below this means nothing. It is that of one row that is 9% out.
pub(super) const NOTICEABLE: f64 = 1.0;

/// The search does not resolve less of a parameter's logarithm.
const HARDLY_MOVED: f64 = 0.008;

/// Of differential evolution, which finds the valley that a local search then descends.
const POPULATION: usize = 32;
const GENERATIONS: usize = 80;

/// How far the logarithm of each free parameter is from that of its starting value.
pub(super) type Point = Vec<f64>;

pub(super) struct Fit {
    calls: Vec<LoneCall>,
    /// In seconds.
    measured: Vec<f64>,
    /// For each call: its simulated time over its estimate, where it was last simulated.
    corrections: Vec<f64>,
    start: LibraryConfig,
    gpu: Gpu,
    /// The parameters that some call depends on, with their starting values.
    pub free: Vec<(&'static Parameter, f64)>,
    /// For each of those, the one that it defaults to, if that is free too.
    leaders: Vec<Option<usize>>,
}

/// Why the logs do not determine a parameter.
pub(super) enum Doubt {
    NoEffect,
    Compensated,
}

/// How badly a time fits a measured one.
pub(super) fn misfit(time: f64, measured: f64) -> f64 {
    let error = libm::log(time.max(f64::MIN_POSITIVE) / measured) / USUAL_ERROR;
    libm::log1p(error * error)
}

impl Fit {
    pub fn new(calls: Vec<LoneCall>, measured: Vec<f64>, start: LibraryConfig, gpu: Gpu) -> Self {
        // Keys that default to another are pinned, so that only one of the two counts for a call.
        let values =
            PARAMETERS.iter().map(|it| (it, (it.get)(&start, gpu).clamp(it.range.0, it.range.1)));
        let mut pinned = start;
        values.clone().for_each(|(parameter, value)| (parameter.set)(&mut pinned, value));
        let matters = |&(parameter, _): &(&Parameter, f64)| {
            let [low, high] = [parameter.range.0, parameter.range.1].map(|value| {
                let mut config = pinned;
                (parameter.set)(&mut config, value);
                config
            });
            calls.iter().any(|call| call.seconds(&low) != call.seconds(&high))
        };
        let free = Vec::from_iter(values.filter(matters));
        let leader = |(parameter, _): &(&Parameter, f64)| {
            let (_, key) = FOLLOWERS.iter().find(|(follower, _)| *follower == parameter.key)?;
            free.iter().position(|(other, _)| other.key == *key)
        };
        let leaders = free.iter().map(leader).collect();
        Self { corrections: vec![1.0; calls.len()], calls, measured, start, gpu, free, leaders }
    }

    pub fn calls(&self) -> &[LoneCall] {
        &self.calls
    }

    /// The costs at `point`, to three digits. A key that has hardly moved is left as it was.
    pub fn rounded(&self, point: &[f64]) -> LibraryConfig {
        let mut config = self.start;
        for (&(parameter, start), &moved) in self.free.iter().zip(point) {
            let value = start * libm::exp(moved);
            if moved.abs() >= HARDLY_MOVED {
                (parameter.set)(&mut config, format!("{value:.2e}").parse().unwrap_or(value));
            } else if (parameter.get)(&config, self.gpu) != start {
                (parameter.set)(&mut config, start);
            }
        }
        config
    }

    fn config(&self, point: &[f64]) -> LibraryConfig {
        let mut config = self.start;
        for (&(parameter, start), &moved) in self.free.iter().zip(point) {
            (parameter.set)(&mut config, start * libm::exp(moved));
        }
        config
    }

    /// Makes the estimates agree with times that were `simulated` under `config`.
    pub fn correct(&mut self, config: &LibraryConfig, simulated: &[f64]) {
        let ratio =
            |(call, time): (&LoneCall, &f64)| time / call.seconds(config).max(f64::MIN_POSITIVE);
        self.corrections = self.calls.iter().zip(simulated).map(ratio).collect();
    }

    fn misfit(&self, point: &[f64]) -> f64 {
        let (config, mut sum) = (self.config(point), 0.0);
        for (at, call) in self.calls.iter().enumerate() {
            sum += misfit(self.corrections[at] * call.seconds(&config), self.measured[at]);
        }
        sum
    }

    /// What it costs to be so far from the start. What no row needs therefore stays there.
    pub fn distance(&self, point: &[f64]) -> f64 {
        let of = |at: usize| self.free[at].0.stiffness * (point[at] - self.rest(point, at)).abs();
        (0..point.len()).map(of).sum()
    }

    /// Where a parameter costs nothing: at its start, or moved as far as the one that it defaults to.
    fn rest(&self, point: &[f64], index: usize) -> f64 {
        self.leaders[index].map_or(0.0, |leader| point[leader])
    }

    pub fn cost(&self, point: &[f64]) -> f64 {
        self.misfit(point) + self.distance(point)
    }

    fn within_range(&self, index: usize, moved: f64) -> f64 {
        let (Parameter { range: (least, most), .. }, start) = self.free[index];
        moved.clamp(libm::log(least / start), libm::log(most / start))
    }

    /// The best point that a search of the whole range finds.
    pub fn search(&self) -> Point {
        let (mut random, count) = (Random::new(0, Purpose::Node, 0), self.free.len());
        let mut population = vec![self.refine(vec![0.0; count])];
        while population.len() < POPULATION {
            let mut drawn = |index: usize| {
                let reach = 3.0 / self.free[index].0.stiffness;
                let moved =
                    if random.chance(0.5) { 0.0 } else { reach * (2.0 * random.unit() - 1.0) };
                self.within_range(index, moved)
            };
            population.push((0..count).map(&mut drawn).collect());
        }
        let mut costs = Vec::from_iter(population.iter().map(|point| self.cost(point)));
        for member in (0..POPULATION).cycle().take(POPULATION * GENERATIONS) {
            let [a, b, c] = [(); 3].map(|()| &population[random.below(POPULATION as u64) as usize]);
            let weight = 0.4 + 0.5 * random.unit();
            let crossed = |index: usize| match random.chance(0.7) {
                true => self.within_range(index, a[index] + weight * (b[index] - c[index])),
                false => population[member][index],
            };
            let trial: Point = (0..count).map(crossed).collect();
            let cost = self.cost(&trial);
            if cost < costs[member] {
                (population[member], costs[member]) = (trial, cost);
            }
        }
        let best = (0..POPULATION).min_by(|&a, &b| costs[a].total_cmp(&costs[b])).unwrap_or(0);
        let found = self.refine(population.swap_remove(best));
        // Few members of the population have the keys that default to another where that one went.
        let follower =
            |at: usize| self.leaders[at].map_or(found[at], |it| self.within_range(at, found[it]));
        let following = self.refine((0..count).map(follower).collect());
        if self.cost(&following) < self.cost(&found) { following } else { found }
    }

    /// The best point near `point`.
    pub fn refine(&self, point: Point) -> Point {
        self.descend(point, None, &|point| self.cost(point))
    }

    /// Moves one parameter at a time, or two against each other, by ever smaller steps.
    fn descend(
        &self,
        mut point: Point,
        held: Option<usize>,
        cost: &dyn Fn(&[f64]) -> f64,
    ) -> Point {
        let movable = Vec::from_iter((0..point.len()).filter(|&index| Some(index) != held));
        let (mut least, mut step) = (cost(&point), 0.4);
        while step > if held.is_some() { 0.02 } else { 0.004 } {
            let before = least;
            for &one in &movable {
                let others = movable.iter().filter(|&&other| held.is_none() && other != one);
                let against = others.map(|&other| [(one, step), (other, -step)]);
                let alone = [step, -step, self.rest(&point, one) - point[one]]
                    .map(|by| [(one, by), (one, 0.0)]);
                for moves in alone.into_iter().chain(against) {
                    let mut trial = point.clone();
                    moves
                        .iter()
                        .for_each(|&(at, by)| trial[at] = self.within_range(at, trial[at] + by));
                    let found = cost(&trial);
                    if found < least {
                        (point, least) = (trial, found);
                    }
                }
            }
            if least > before - 0.02 {
                step /= 2.0;
            }
        }
        point
    }

    /// Whether another value of the free parameter at `index` fits about as well as that of `point`.
    pub fn doubt(&self, point: &[f64], index: usize) -> Option<Doubt> {
        let step = libm::log(self.free[index].0.resolution);
        let others = [step, -step].map(|by| point[index] + by).into_iter();
        let others =
            others.filter(|&moved| self.within_range(index, moved) == moved).map(|moved| {
                let mut other = point.to_vec();
                other[index] = moved;
                other
            });
        // The others may also gain by moving, which says nothing of this one.
        let freely =
            |point: Point| self.misfit(&self.descend(point, Some(index), &|it| self.misfit(it)));
        let (own, own_freely) = (self.misfit(point), freely(point.to_vec()));
        if others.clone().any(|other| (self.misfit(&other) - own).abs() < NOTICEABLE / 2.0) {
            Some(Doubt::NoEffect)
        } else {
            others.map(freely).any(|it| it < own_freely + NOTICEABLE).then_some(Doubt::Compensated)
        }
    }
}
