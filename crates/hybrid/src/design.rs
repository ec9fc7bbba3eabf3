//! How to measure a situation within a cost: which of its transfers, and how much of each.

use packetloom_units::Time;
use rustc_hash::FxHashMap;

use crate::catalog::{Catalog, Transfer, TransferId};
use crate::engine::{Pass, Situation};
use crate::group::Group;
use crate::measure::{Experiment, WARM_UP};
use crate::rates::Rates;
use crate::selection::LARGE_GAIN;

/// In less simulated time queues have not shown what they do, nor have congestion controls.
const LEAST_FOR_QUEUES: f64 = 1e-3;
const LEAST_FOR_CONTROLS: f64 = 3e-3;
/// A rate is seen in about so many messages of a connection.
const LEAST_MESSAGES: f64 = 24.0;
/// A ring that takes so many times its uncongested time needs this share of a round to come into step.
const CONGESTED: f64 = 1.2;
const TO_PILE_UP: f64 = 0.4;
/// A group is cut down if even the shortest measurement of it would take more of a round than this.
const SHARE_OF_ONE: f64 = 0.4;
/// Connections that are busy for fewer seconds than this in all never get over their first congestion.
const MEMORY: f64 = 0.03;
/// A congestion control has forgotten all that it will after so many seconds of silence.
const LONGEST_PAUSE: f64 = 0.1;
/// So many of a class's transfers are measured in one outage.
const STALLS_OF_A_CLASS: usize = 4;

pub(crate) struct Designer<'a> {
    pass: &'a Pass,
    catalog: &'a Catalog<'a>,
    reacts: bool,
    least: f64,
    /// By route: how many transfers took it, and their seconds alone.
    use_of_route: FxHashMap<u64, (f64, f64)>,
}

/// The packet-hops that a measurement may take.
#[derive(Clone, Copy)]
pub(crate) struct Offer {
    pub usual: f64,
    /// Beyond those, for as long as it leaves much in doubt.
    pub extra: f64,
    /// What its whole round has.
    pub round: f64,
    /// The share of jobs' time that rests on it.
    pub weight: f64,
}

impl<'a> Designer<'a> {
    pub fn new(pass: &'a Pass, catalog: &'a Catalog<'a>, reacts: bool) -> Self {
        let mut use_of_route: FxHashMap<u64, (f64, f64)> = FxHashMap::default();
        for (id, &times) in (0..).zip(&pass.repeats) {
            let (count, seconds) = use_of_route.entry(catalog[id].likeness.route).or_default();
            (*count, *seconds) = (*count + times, *seconds + times * catalog[id].alone);
        }
        let least = if reacts { LEAST_FOR_CONTROLS } else { LEAST_FOR_QUEUES };
        Self { pass, catalog, reacts, least, use_of_route }
    }

    /// The experiment for as much of a situation around `focus` as can be afforded, and its likely cost.
    pub fn design(&self, situation: &Situation, focus: usize, offer: Offer) -> (Experiment, f64) {
        let of = |member: usize| {
            (
                &self.catalog[situation.transfers[member]],
                situation.timings[member].seconds.max(1e-6),
            )
        };
        let (mut members, mut hops_a_second, mut least) = (Vec::new(), 0.0, 0.0);
        for member in Group::new(self.catalog, &situation.transfers).nearest_to(focus) {
            let (transfer, seconds) = of(member);
            let with_it = (
                hops_a_second + transfer.cost() / seconds,
                self.least_seconds(transfer, seconds).max(least),
            );
            if members.len() > 1 && with_it.0 * with_it.1 > SHARE_OF_ONE * offer.round {
                break;
            }
            (hops_a_second, least) = with_it;
            members.push(member);
        }
        members.sort_unstable();
        // A few repeats show all that there is to see.
        let longest = members.iter().map(|&member| of(member).1).fold(0.0, f64::max);
        // What lasted less in the run than queues take to form need not be seen for longer.
        let least_seconds = self.least.min(power_of_two_near(situation.seconds[focus].get()));
        let enough = if members.len() == 1 { longest } else { (4.0 * longest).max(least_seconds) };
        let horizon = (offer.usual / hops_a_second).min(enough).max(least);
        let scale = |&member: &usize| self.scale(of(member), horizon, members.len() > 1);
        let pause =
            members.iter().filter_map(|&member| self.pause_before(of(member).0)).reduce(f64::min);
        let warm_up =
            |&member: &usize| power_of_two_near(WARM_UP.as_secs_f64() / of(member).1).min(1.0);
        let cost =
            hops_a_second * (horizon + pause.map_or(0.0, |_| WARM_UP.as_secs_f64().min(longest)));
        // Young connections recover between their uses. Only much shorter transfers run on, as company.
        let is_paced = |member: usize| 3.0 * of(member).1 >= longest && scale(&member) == 1.0;
        let paced = members.iter().copied().filter(|&member| is_paced(member));
        let common =
            paced.map(|member| self.period_while_fresh(of(member).0)).fold(f64::MAX, f64::min);
        let period = |&member: &usize| {
            Time::from_secs_f64(if is_paced(member) {
                power_of_two_near(common * common).sqrt()
            } else {
                0.0
            })
        };
        // Figures are rounded, so that a small change to a scenario finds the same measurements in the cache.
        let rounded = |hops: f64| power_of_two_near(hops * hops).sqrt();
        let experiment = Experiment {
            transfers: members.iter().map(|&member| situation.transfers[member]).collect(),
            scales: members.iter().map(scale).collect(),
            warm_up: pause.map(|pause| {
                (
                    members.iter().map(warm_up).collect(),
                    Time::from_secs_f64(power_of_two_near(pause)),
                )
            }),
            uses: members.iter().map(|&member| self.uses_while_fresh(of(member).0)).collect(),
            periods: members.iter().map(period).collect(),
            least_seconds,
            allowance: rounded(cost),
            limit: rounded(cost.max(offer.usual + offer.extra)),
            tolerance: power_of_two_near(LARGE_GAIN / offer.weight),
            outage: None,
        };
        (experiment, cost)
    }

    /// The share of a transfer that is run, in a measurement of about `horizon` seconds.
    fn scale(&self, (transfer, seconds): (&Transfer, f64), horizon: f64, has_company: bool) -> f64 {
        let (stream, affordable) = (2.0 * self.least / transfer.alone, horizon / seconds);
        if !transfer.is_pipelined() {
            // A message or a sum is one steady stream, of which a short part repeated shows enough.
            let is_stream =
                transfer.volume.summed_bytes > 0.0 || transfer.key.work.message().is_some();
            let wanted = affordable
                .min(if is_stream { stream } else { 1.0 })
                .max(self.least / transfer.alone);
            return if wanted >= 0.5 { 1.0 } else { power_of_two_near(wanted) };
        }
        // Connections that do not keep in step end one by one, and leave their links to the rest.
        // The start of the transfer does not show that; a part of it, run to its end, does.
        if transfer.is_ring && (transfer.channels == 1 || !has_company || self.reacts) {
            return 1.0;
        }
        let rounds = f64::from(transfer.rounds);
        let wanted = stream.min(affordable).max(transfer.least_share());
        let share = if wanted * rounds < 0.7 {
            power_of_two_near(wanted * rounds)
        } else {
            (wanted * rounds).round()
        } / rounds;
        if share <= 0.5 && share <= 2.0 * affordable { share } else { 1.0 }
    }

    /// The usual silence before a transfer, if its connections remember congestion from earlier ones.
    fn pause_before(&self, transfer: &Transfer) -> Option<f64> {
        let duration = self.duration_of(transfer.key.job);
        let (count, busy) =
            self.use_of_route.get(&transfer.likeness.route).copied().unwrap_or_default();
        let is_remembered =
            self.reacts && transfer.crosses_fabric() && count >= 2.0 && busy > MEMORY;
        is_remembered.then(|| ((duration - busy) / count).clamp(1e-6, LONGEST_PAUSE))
    }

    /// How often a transfer's connections are used, if they are young for all of that.
    fn uses_while_fresh(&self, transfer: &Transfer) -> Option<u32> {
        let &(count, busy) = self.use_of_route.get(&transfer.likeness.route)?;
        (self.reacts && transfer.crosses_fabric() && busy <= MEMORY)
            .then_some(count.ceil().max(1.0) as u32)
    }

    /// From one use of a transfer's connections to the next, or zero unless they stay young.
    fn period_while_fresh(&self, transfer: &Transfer) -> f64 {
        let uses = self.uses_while_fresh(transfer);
        uses.map_or(0.0, |uses| {
            (self.duration_of(transfer.key.job) / f64::from(uses)).min(LONGEST_PAUSE)
        })
    }

    fn duration_of(&self, job: u32) -> f64 {
        let end = self.pass.jobs[job as usize].finish.unwrap_or(self.pass.end);
        end.saturating_sub(self.catalog.network.setup.jobs[job as usize].start).as_secs_f64()
    }

    /// The shortest measurement that gives a timing for a transfer that is expected to take `seconds`.
    fn least_seconds(&self, transfer: &Transfer, seconds: f64) -> f64 {
        let for_a_rate = LEAST_MESSAGES / transfer.messages_in_series as f64;
        let for_a_rate = for_a_rate.max((self.least + 3.0 * transfer.fill) / seconds);
        let share = match transfer.is_pipelined() {
            true if !transfer.is_ring => {
                (1.5 * transfer.least_share()).clamp(for_a_rate, 8.0 * for_a_rate)
            }
            // A ring's connections come into step only when its pieces have piled up before the slowest.
            true if seconds > CONGESTED * transfer.uncongested => {
                (TO_PILE_UP / f64::from(transfer.rounds)).clamp(for_a_rate, 8.0 * for_a_rate)
            }
            true => for_a_rate,
            false => 1.5 * self.least / transfer.alone,
        };
        seconds * share.min(1.0)
    }

    pub fn least_cost(&self, situation: &Situation) -> f64 {
        let timings = situation.timings.iter().map(|timing| timing.seconds.max(1e-6));
        let each = || situation.transfers.iter().map(|&id| &self.catalog[id]).zip(timings.clone());
        let seconds =
            each().map(|(it, seconds)| self.least_seconds(it, seconds)).fold(0.0, f64::max);
        1.0 + seconds * each().map(|(transfer, seconds)| transfer.cost() / seconds).sum::<f64>()
    }

    /// An outage can cost a timeout of seconds, so it is measured whatever the budget.
    pub fn stalls(&self, rates: &Rates) -> Vec<Experiment> {
        let (mut chosen, mut of_class) = (Vec::new(), FxHashMap::<_, Vec<TransferId>>::default());
        for outage in &self.pass.outages {
            let (id, transfer) = (outage.transfer, &self.catalog[outage.transfer]);
            let key = (outage.period, transfer.likeness.class);
            let known = of_class
                .entry(key)
                .or_insert_with(|| rates.stalls_measured(key.0, key.1).collect());
            if known.len() >= STALLS_OF_A_CLASS || known.contains(&id) {
                continue;
            }
            known.push(id);
            let shrunk = (2.0 * LEAST_FOR_QUEUES / transfer.alone).min(1.0);
            let allowance = transfer.cost().max(1e6);
            chosen.push(Experiment {
                transfers: vec![id],
                scales: vec![if transfer.is_pipelined() { 1.0 } else { shrunk }],
                warm_up: None,
                uses: vec![None],
                periods: vec![Time::ZERO],
                least_seconds: 0.0,
                allowance,
                limit: allowance,
                tolerance: 1.0,
                outage: Some((outage.period, outage.started)),
            });
        }
        chosen
    }
}

impl Transfer {
    /// The least of it that behaves like the whole: one round, and for any but a ring, whose steps
    /// would then wait for their latency, with messages a quarter of their size.
    fn least_share(&self) -> f64 {
        (if self.is_ring { 1.0 } else { 0.25 }) / f64::from(self.rounds.max(1))
    }
}

fn power_of_two_near(value: f64) -> f64 {
    libm::exp2(libm::log2(value.max(f64::MIN_POSITIVE)).round())
}
