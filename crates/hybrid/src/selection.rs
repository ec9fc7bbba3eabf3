//! What to measure next: the groups whose uncertainty weighs most on some job, for their cost.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::catalog::{Catalog, Transfer, TransferId};
use crate::engine::{Pass, Situation};
use crate::group::{Group, shape_of};
use crate::measure::{Experiment, LEAST_SECONDS};
use crate::rates::{Rates, least_uncertainty};

/// A measurement must stand to remove so much uncertainty, as a share of a job's time.
const LEAST_GAIN: f64 = 3e-4;
/// One round of measurements has at most so many, and takes at most this share of what is left.
const MOST_IN_A_ROUND: usize = 48;
const SHARE_OF_A_ROUND: f64 = 0.7;
/// A group is cut down if even the shortest measurement of it would take more of that than this.
const SHARE_OF_ONE: f64 = 0.3;
/// A rate is seen in about so many messages of a connection.
const LEAST_MESSAGES: f64 = 24.0;
/// One steady stream of bytes is shrunk to about this long, and then repeated.
const SECONDS_OF_A_STREAM: f64 = 2e-3;
/// So many of a class's transfers are measured in one outage.
const STALLS_OF_A_CLASS: usize = 4;

/// A shape that has not been measured.
struct Candidate<'a> {
    /// The one of that shape that weighs most.
    situation: &'a Situation,
    weight: f64,
    /// The share of jobs' time spent in the shape, times the uncertainty that measuring would remove.
    value: f64,
    /// The member that has most of that.
    focus: usize,
}

/// The candidates whose focus is of one class. Measuring one tells something of the rest.
#[derive(Default)]
struct Class<'a> {
    /// The best last.
    candidates: Vec<Candidate<'a>>,
    value: f64,
}

/// Keeps count of what has been measured, from round to round.
pub(crate) struct Selection {
    /// The packet-hops that may still be spent.
    pub budget: f64,
    /// Whether senders slow down when they meet congestion.
    reacts: bool,
    measured: FxHashMap<(u64, bool), u32>,
}

impl Selection {
    pub fn new(budget: f64, reacts: bool) -> Self {
        Self { budget, reacts, measured: FxHashMap::default() }
    }

    /// The next round's experiments, each with the seconds for which the pass was in its situation.
    pub fn choose(
        &mut self,
        pass: &Pass,
        catalog: &Catalog<'_>,
        rates: &Rates,
    ) -> Vec<(Experiment, f64)> {
        let mut classes = candidates(pass, catalog, rates);
        let (whole_value, offered) = (
            classes.values().map(|class| class.value).sum::<f64>(),
            SHARE_OF_A_ROUND * self.budget,
        );
        let (mut chosen, mut shapes, mut left) =
            (stalls(pass, catalog, rates), Vec::new(), offered);
        while shapes.len() < MOST_IN_A_ROUND {
            let gain_of = |key: &(u64, bool), class: &Class<'_>| {
                let (best, known) =
                    (class.candidates.last()?, self.measured.get(key).copied().unwrap_or(0));
                let gain =
                    best.value + 2.0 * (class.value - best.value) / f64::from(known + 2).powi(2);
                (gain >= LEAST_GAIN)
                    .then(|| (gain / least_cost(catalog, best.situation), gain, *key))
            };
            let gains = classes.iter().filter_map(|(key, class)| gain_of(key, class));
            let Some((_, gain, key)) = gains.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            let class = classes.entry(key).or_default();
            let Some(candidate) = class.candidates.pop() else { break };
            class.value -= candidate.value;
            let (experiment, cost) =
                design(catalog, &candidate, (offered * gain / whole_value, offered), self.reacts);
            let shape = shape_of(&Group::new(catalog, &experiment.transfers).roles());
            // With no sample of its class a job's time is a guess, so a weighty first is always afforded.
            let is_needed = !self.measured.contains_key(&key) && gain > 30.0 * LEAST_GAIN;
            if (cost <= left || is_needed) && !rates.has_measured(shape) && !shapes.contains(&shape)
            {
                left -= cost;
                *self.measured.entry(key).or_default() += 1;
                shapes.push(shape);
                chosen.push((experiment, candidate.situation.seconds[candidate.focus].get()));
            }
        }
        chosen
    }
}

fn candidates<'a>(
    pass: &'a Pass,
    catalog: &Catalog<'_>,
    rates: &Rates,
) -> BTreeMap<(u64, bool), Class<'a>> {
    let jobs = catalog.network.setup.jobs.iter().zip(&pass.jobs);
    let rank_seconds = Vec::from_iter(jobs.map(|(job, outcome)| {
        job.gpus.len() as f64
            * outcome.finish.unwrap_or(pass.end).saturating_sub(job.start).as_secs_f64()
    }));
    let mut by_shape: BTreeMap<u64, Candidate<'_>> = BTreeMap::new();
    for situation in pass.situations.iter().filter(|it| !rates.has_measured(it.shape)) {
        let floor = least_uncertainty(situation.transfers.len());
        let values = situation.transfers.iter().zip(&situation.timings).zip(&situation.seconds);
        let values = Vec::from_iter(values.map(|((&id, timing), seconds)| {
            let Transfer { ranks, key, .. } = &catalog[id];
            let share = f64::from(*ranks) * seconds.get() / rank_seconds[key.job as usize];
            if share > 0.0 && share.is_finite() {
                share * (timing.uncertainty - floor / 2.0)
            } else {
                0.0
            }
        }));
        let (weight, focus) = (
            values.iter().sum(),
            (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])),
        );
        let new = Candidate { situation, weight, value: 0.0, focus: focus.unwrap_or(0) };
        let known = by_shape.entry(situation.shape).or_insert(Candidate { ..new });
        let value = known.value + weight;
        *known =
            Candidate { value, ..if weight > known.weight { new } else { Candidate { ..*known } } };
    }
    let mut classes: BTreeMap<_, Class<'_>> = BTreeMap::new();
    for candidate in by_shape.into_values().filter(|candidate| candidate.value > 0.0) {
        let transfers = &candidate.situation.transfers;
        let class = classes
            .entry((catalog[transfers[candidate.focus]].likeness.class, transfers.len() > 1))
            .or_default();
        class.value += candidate.value;
        class.candidates.push(candidate);
    }
    classes
        .values_mut()
        .for_each(|class| class.candidates.sort_by(|a, b| a.value.total_cmp(&b.value)));
    classes
}

/// The experiment for a candidate, and what it is expected to cost. It is `allowed` so much if that suffices.
fn design(
    catalog: &Catalog<'_>,
    candidate: &Candidate<'_>,
    (allowed, offered): (f64, f64),
    reacts: bool,
) -> (Experiment, f64) {
    let Situation { transfers, timings, .. } = candidate.situation;
    let (mut members, mut hops_a_second, mut least) = (Vec::new(), 0.0, 0.0);
    for member in Group::new(catalog, transfers).nearest_to(candidate.focus) {
        let (transfer, seconds) = (&catalog[transfers[member]], timings[member].seconds);
        let with_it = (
            hops_a_second + transfer.cost() / seconds.max(1e-6),
            f64::max(least, least_seconds(transfer, seconds)),
        );
        if members.len() > 1 && with_it.0 * with_it.1 > SHARE_OF_ONE * offered {
            break;
        }
        (hops_a_second, least) = with_it;
        members.push(member);
    }
    members.sort_unstable();
    let longest = members.iter().map(|&member| timings[member].seconds).fold(0.0, f64::max);
    // A few rounds show all that there is to see.
    let enough = if members.len() == 1 { longest } else { (4.0 * longest).max(LEAST_SECONDS) };
    let horizon = (allowed / hops_a_second).min(enough).max(least);
    let scale = |&member: &usize| {
        let (transfer, seconds) = (&catalog[transfers[member]], timings[member].seconds);
        let is_stream = transfer.volume.summed_bytes > 0.0 || transfer.key.work.message().is_some();
        let (stream, affordable) = (SECONDS_OF_A_STREAM / transfer.alone, horizon / seconds);
        if !transfer.is_pipelined() {
            let wanted = affordable.min(if is_stream { stream } else { 1.0 });
            let wanted = wanted.max(LEAST_SECONDS / transfer.alone);
            return if wanted >= 0.5 { 1.0 } else { power_of_two_near(wanted) };
        }
        // Connections that do not wait for each other end one by one, and leave their links to the
        // rest. The start of the transfer does not show that; a few of its rounds, run whole, do.
        let has_company = members.len() > 1 && !reacts;
        let ends_unevenly = transfer.steps <= 2 || (transfer.channels > 1 && has_company);
        let rounds = f64::from(transfer.rounds);
        let share = (stream.min(affordable) * rounds).round().max(1.0) / rounds;
        if ends_unevenly && share < affordable.min(0.25) * 2.1 { share } else { 1.0 }
    };
    let experiment = Experiment {
        transfers: members.iter().map(|&member| transfers[member]).collect(),
        scales: members.iter().map(scale).collect(),
        // Rounded, so that a small change to a scenario finds the same measurements in the cache.
        allowance: power_of_two_near((hops_a_second * horizon).powi(2)).sqrt(),
        outage: None,
    };
    (experiment, hops_a_second * horizon)
}

/// The shortest measurement that gives a timing for a transfer that is expected to take `seconds`.
fn least_seconds(transfer: &Transfer, seconds: f64) -> f64 {
    let share = match transfer.is_pipelined() {
        true => (LEAST_MESSAGES / transfer.messages_in_series as f64)
            .max((LEAST_SECONDS + 3.0 * transfer.fill) / seconds),
        false => 1.5 * LEAST_SECONDS / transfer.alone,
    };
    seconds * share.min(1.0)
}

fn least_cost(catalog: &Catalog<'_>, situation: &Situation) -> f64 {
    let each = || {
        situation
            .transfers
            .iter()
            .zip(&situation.timings)
            .map(|(&id, it)| (&catalog[id], it.seconds.max(1e-6)))
    };
    let seconds =
        each().map(|(transfer, seconds)| least_seconds(transfer, seconds)).fold(0.0, f64::max);
    1.0 + seconds * each().map(|(transfer, seconds)| transfer.cost() / seconds).sum::<f64>()
}

fn power_of_two_near(value: f64) -> f64 {
    libm::exp2(libm::log2(value.max(f64::MIN_POSITIVE)).round())
}

/// An outage can cost a timeout of seconds, so it is measured whatever the budget.
fn stalls(pass: &Pass, catalog: &Catalog<'_>, rates: &Rates) -> Vec<(Experiment, f64)> {
    let (mut chosen, mut of_class) = (Vec::new(), FxHashMap::<_, Vec<TransferId>>::default());
    for outage in &pass.outages {
        let (id, transfer) = (outage.transfer, &catalog[outage.transfer]);
        let class = transfer.likeness.class;
        let known = of_class
            .entry((outage.period, class))
            .or_insert_with(|| rates.stalls_measured(outage.period, class).collect());
        if known.len() < STALLS_OF_A_CLASS && !known.contains(&id) {
            known.push(id);
            let is_whole = transfer.is_pipelined() || transfer.alone <= SECONDS_OF_A_STREAM;
            let scale = if is_whole { 1.0 } else { SECONDS_OF_A_STREAM / transfer.alone };
            let (transfers, outage) = (vec![id], Some((outage.period, outage.started)));
            chosen.push((
                Experiment {
                    transfers,
                    scales: vec![scale],
                    allowance: transfer.cost().max(1e6),
                    outage,
                },
                0.0,
            ));
        }
    }
    chosen
}
