//! What to measure next: the groups whose uncertainty weighs most on some job, for their cost.

use std::collections::BTreeMap;

use packetloom_units::mix;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::catalog::Catalog;
use crate::design::{Designer, Offer};
use crate::engine::{Pass, Situation};
use crate::group::{Group, shape_of};
use crate::measure::Experiment;
use crate::rates::{Rates, least_uncertainty};

/// A measurement must stand to remove so much uncertainty, as a share of a job's time.
const LEAST_GAIN: f64 = 3e-4;
/// One that stands to remove this much may draw on the reserve.
pub(crate) const LARGE_GAIN: f64 = 0.01;
/// One round of measurements has at most so many, and takes at most this share of what is left.
const MOST_IN_A_ROUND: usize = 48;
const SHARE_OF_A_ROUND: f64 = 0.6;

/// Keeps count of what has been measured, from round to round.
pub(crate) struct Selection {
    /// The packet-hops that may still be spent, and those that may be spent beyond them.
    budget: f64,
    reserve: f64,
    measured: FxHashMap<ClassKey, u32>,
}

/// A transfer's class, whether it has company, and roughly how much it is slowed.
type ClassKey = (u64, bool, i32);

/// A shape that has not been measured.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    /// The situation of that shape that has most value, that value, and the member that has most of it.
    situation: &'a Situation,
    own_value: f64,
    focus: usize,
    /// The share of jobs' time spent in the shape.
    weight: f64,
    /// That, times the uncertainty that measuring would remove.
    value: f64,
}

/// The candidates whose focus is of one class. Measuring one tells something of the rest.
#[derive(Default)]
struct Class<'a> {
    /// The best last.
    candidates: Vec<Candidate<'a>>,
    value: f64,
}

impl Selection {
    pub fn new(budget: f64, reserve: f64) -> Self {
        Self { budget, reserve, measured: FxHashMap::default() }
    }

    pub fn spend(&mut self, hops: f64) {
        self.reserve -= (hops - self.budget).max(0.0);
        self.budget = (self.budget - hops).max(0.0);
    }

    /// The next round's experiments, each with the seconds for which the pass was in its situation.
    pub fn choose(
        &mut self,
        pass: &Pass,
        catalog: &Catalog<'_>,
        rates: &Rates,
    ) -> Vec<(Experiment, f64)> {
        let designer = Designer::new(pass, catalog, rates.reacts);
        let mut classes = by_class(by_routes(by_shape(pass, catalog, rates), catalog), catalog);
        let whole_value: f64 = classes.values().map(|class| class.value).sum();
        let (offered, reserve) =
            (SHARE_OF_A_ROUND * self.budget, SHARE_OF_A_ROUND * self.reserve.max(0.0));
        let mut chosen = Vec::from_iter(designer.stalls(rates).into_iter().map(|it| (it, 0.0)));
        let (mut shapes, mut left) = (FxHashSet::default(), offered);
        while shapes.len() < MOST_IN_A_ROUND {
            let gains = classes.iter().filter_map(|(key, class)| {
                let (best, gain) = (class.candidates.last()?, self.gain(key, class)?);
                Some((gain / designer.least_cost(best.situation), gain, *key))
            });
            let Some((_, gain, key)) = gains.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            let class = classes.entry(key).or_default();
            let Some(Candidate { situation, focus, weight, value, .. }) = class.candidates.pop()
            else {
                break;
            };
            class.value -= value;
            let (share, reserve) =
                (gain / whole_value, if gain >= LARGE_GAIN { reserve } else { 0.0 });
            let offer = Offer {
                usual: share * offered,
                extra: share * reserve,
                round: offered + reserve,
                weight,
            };
            let (experiment, cost) = designer.design(situation, focus, offer);
            let shape = shape_of(&Group::new(catalog, &experiment.transfers).roles());
            // With no sample of its class a job's time is a guess, so a weighty first is always afforded.
            let is_first = self.measured.keys().all(|other| other.0 != key.0);
            let is_afforded = cost <= left + reserve || (gain >= LARGE_GAIN && is_first);
            if is_afforded && !rates.has_measured(shape) && shapes.insert(shape) {
                left -= cost;
                *self.measured.entry(key).or_default() += 1;
                chosen.push((experiment, situation.seconds[focus].get()));
            }
        }
        chosen
    }

    /// From measuring a class's best candidate, if that is enough. The rest gain less from each further sample.
    fn gain(&self, key: &ClassKey, class: &Class<'_>) -> Option<f64> {
        let (own, samples) =
            (class.candidates.last()?.value, self.measured.get(key).copied().unwrap_or(0));
        Some(own + 2.0 * (class.value - own) / f64::from(samples + 2).powi(2))
            .filter(|&gain| gain >= LEAST_GAIN)
    }
}

impl<'a> Candidate<'a> {
    /// Takes on the value of another, and its situation if that has more.
    fn absorb(&mut self, other: Self) {
        let (weight, value) = (self.weight + other.weight, self.value + other.value);
        *self =
            Self { weight, value, ..if other.own_value > self.own_value { other } else { *self } };
    }
}

fn by_shape<'a>(pass: &'a Pass, catalog: &Catalog<'_>, rates: &Rates) -> Vec<Candidate<'a>> {
    let (mut candidates, rank_seconds) = (BTreeMap::new(), pass.rank_seconds(catalog));
    for situation in pass.situations.iter().filter(|it| !rates.has_measured(it.shape)) {
        let mut new = Candidate { situation, own_value: 0.0, focus: 0, weight: 0.0, value: 0.0 };
        let (floor, mut most) = (least_uncertainty(situation.transfers.len()), 0.0);
        for (member, (_, share)) in situation.shares(catalog, &rank_seconds).enumerate() {
            let value = share * (situation.timings[member].uncertainty - floor / 2.0);
            (new.weight, new.value) = (new.weight + share, new.value + value);
            (new.focus, most) = if value > most { (member, value) } else { (new.focus, most) };
        }
        new.own_value = new.value;
        candidates
            .entry(situation.shape)
            .and_modify(|it: &mut Candidate<'_>| it.absorb(new))
            .or_insert(new);
    }
    candidates.into_values().filter(|candidate| candidate.value > 0.0).collect()
}

/// Shapes on the same resources differ mostly in size. One longer measurement tells more than a short one of each.
fn by_routes<'a>(shapes: Vec<Candidate<'a>>, catalog: &Catalog<'_>) -> Vec<Candidate<'a>> {
    let mut candidates = BTreeMap::new();
    for new in shapes.into_iter().map(|it| Candidate { own_value: it.value, ..it }) {
        let routes = new.situation.transfers.iter().map(|&id| mix(catalog[id].likeness.route));
        let known = candidates.entry(routes.fold(0, u64::wrapping_add));
        known.and_modify(|it: &mut Candidate<'_>| it.absorb(new)).or_insert(new);
    }
    candidates.into_values().collect()
}

fn by_class<'a>(
    mut candidates: Vec<Candidate<'a>>,
    catalog: &Catalog<'_>,
) -> BTreeMap<ClassKey, Class<'a>> {
    let mut classes: BTreeMap<_, Class<'_>> = BTreeMap::new();
    candidates.sort_by(|a, b| a.value.total_cmp(&b.value));
    for candidate in candidates {
        let transfers = &candidate.situation.transfers;
        let (focus, timing) =
            (&catalog[transfers[candidate.focus]], &candidate.situation.timings[candidate.focus]);
        let slowdown = libm::log2(timing.seconds / focus.uncongested.max(f64::MIN_POSITIVE));
        let key = (focus.likeness.class, transfers.len() > 1, (2.0 * slowdown).round() as i32);
        let class = classes.entry(key).or_default();
        class.value += candidate.value;
        class.candidates.push(candidate);
    }
    classes
}
