//! How long the transfers of a group take: the fair time, corrected by what packets have shown.
//!
//! | What has been measured | The correction comes from |
//! |---|---|
//! | a group of this shape | the transfer in the same role |
//! | this transfer alone, or one on the same resources | the case with the most similar neighbours and load |
//! | others of its class | one of those under a like load, drawn so that their spread is kept |
//! | nothing | nowhere: the time is the fair one |

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_fabric::congestion::CongestionModel;
use packetloom_units::{Time, mix};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, Transfer, TransferId};
use crate::group::{Group, shape_of};

/// The uncertainty that is left once a transfer has been measured alone, and among others. In a
/// run they neither start together nor start afresh.
const LEFT_ALONE: f64 = 0.03;
const LEFT_SHARED: f64 = 0.05;
/// What a unit of the logarithm of a measured time over the fair one adds to that, in company.
const OF_DEPARTURE: f64 = 0.25;
/// What is left in company if senders react to congestion, for they also remember earlier company.
const LEFT_WITH_MEMORY: f64 = 0.1;
/// That of a fair time, and of a correction by a class that has one sample.
const OF_FAIR_TIME: f64 = 0.25;
const OF_ONE_SAMPLE: f64 = 0.15;
/// What a unit of [distance](Sample::distance) adds to it.
const PER_DISTANCE: f64 = 0.3;
/// A sample of the transfer's own that is further off than this yields to its class.
const FURTHEST: f64 = 0.35;
/// A transfer that takes so many times its uncongested time has had its rate cut.
const CUT: f64 = 1.2;
/// A class's samples are binned by the logarithm of their load, with so many bins to the unit.
const BINS: f64 = 8.0;

/// The seconds of a transfer that packets showed to be stuck.
pub(crate) const NEVER: f64 = 1e9;

/// With no measurements, these are the flow level's rates.
#[derive(Default)]
pub(crate) struct Rates {
    /// By the group's shape, in the order of the roles.
    of_shape: FxHashMap<u64, Vec<Timing>>,
    /// By route, and for lone transfers by shape too.
    own: FxHashMap<u64, Vec<Sample>>,
    of_class: FxHashMap<(u64, bool), BTreeMap<i32, Bin>>,
    /// By period and class.
    stalls: FxHashMap<(u32, u64), Vec<Stall>>,
    /// Whether senders slow down when they meet congestion.
    pub reacts: bool,
    bytes_to_recover: f64,
    /// Whether each time is made longer by its uncertainty.
    pub is_pessimistic: bool,
}

/// For how long an outage stopped a transfer, if not for good.
type Stall = (TransferId, Option<Time>);

/// How long a transfer takes while its group stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Timing {
    pub seconds: f64,
    /// As a share of that.
    pub uncertainty: f64,
    /// If some members finish early: the share of the time after which each does.
    pub ends: Option<Arc<[f32]>>,
}

#[derive(Clone)]
struct Sample {
    case: Case,
    /// The measured time over the fair one.
    ratio: f64,
    timing: Timing,
}

/// A transfer's circumstances, as far as they bear on its correction.
#[derive(Clone, Copy)]
struct Case {
    /// The logarithm of its fair time over its uncongested one.
    load: f64,
    /// That of its uncongested time.
    length: f64,
    neighbours: u64,
    shape: u64,
    base_shape: u64,
}

#[derive(Default)]
struct Bin {
    /// In ascending order.
    ratios: Vec<f64>,
    /// The standard deviation of their logarithms, drawn toward [`OF_ONE_SAMPLE`] while they are few.
    spread: f64,
}

impl Rates {
    pub fn new(congestion: &dyn CongestionModel) -> Self {
        let bytes_to_recover = congestion.bytes_to_recover().get() as f64;
        Self { reacts: congestion.limits_rate(), bytes_to_recover, ..Self::default() }
    }

    /// For how long a transfer that would take `seconds` keeps that pace, once it could go faster.
    pub fn lag(&self, transfer: &Transfer, seconds: f64) -> Time {
        let was_cut = transfer.crosses_fabric() && seconds > CUT * transfer.uncongested;
        Time::from_secs_f64(if was_cut {
            self.bytes_to_recover * seconds / transfer.heaviest
        } else {
            0.0
        })
    }

    pub fn has_measured(&self, shape: u64) -> bool {
        self.of_shape.contains_key(&shape)
    }

    /// The timing of each of a group's transfers, and the group's shape.
    pub fn time(&self, group: &Group<'_>) -> (Vec<Timing>, u64) {
        let roles = group.roles();
        let (shape, floor) = (shape_of(&roles), least_uncertainty(roles.len()));
        let mut timings = match self.of_shape.get(&shape) {
            Some(measured) => {
                let mut timings = measured.clone();
                by_role(&roles).zip(measured).for_each(|(at, it)| timings[at] = it.clone());
                timings
            }
            None => {
                let cases =
                    group.transfers.iter().zip(group.fair_seconds()).zip(group.neighbours());
                cases.map(|((it, fair), neighbours)| self.predict(it, fair, neighbours)).collect()
            }
        };
        for (timing, transfer) in timings.iter_mut().zip(&group.transfers) {
            let is_staggered = timing.ends.is_some() || !transfer.leads.is_empty();
            let floor = if is_staggered { LEFT_SHARED } else { floor };
            let remembers = self.reacts && group.transfers.len() > 1 && transfer.crosses_fabric();
            let floor = if remembers { LEFT_WITH_MEMORY } else { floor };
            timing.uncertainty = libm::hypot(timing.uncertainty, floor);
            timing.seconds *= 1.0 + if self.is_pessimistic { timing.uncertainty } else { 0.0 };
        }
        (timings, shape)
    }

    fn predict(&self, transfer: &Transfer, fair: f64, neighbours: u64) -> Timing {
        let uncorrected = Timing { seconds: fair, uncertainty: OF_FAIR_TIME, ends: None };
        if self.own.is_empty() || fair == 0.0 {
            return uncorrected;
        }
        let case = Case::new(transfer, fair, neighbours);
        let own =
            [transfer.likeness.route, case.shape].into_iter().flat_map(|key| self.own.get(&key));
        let own = own.flatten().map(|sample| (sample.distance(&case), sample));
        let nearest = own.min_by(|a, b| a.0.total_cmp(&b.0));
        let of_class = self.draw(transfer, &case);
        let mut timing = match (nearest, of_class) {
            (Some((distance, sample)), _) if distance < FURTHEST || of_class.is_none() => Timing {
                seconds: fair * sample.ratio,
                uncertainty: sample.timing.uncertainty + PER_DISTANCE * distance,
                ends: sample
                    .timing
                    .ends
                    .clone()
                    .filter(|_| sample.case.base_shape == case.base_shape),
            },
            (_, Some((ratio, uncertainty))) => {
                Timing { seconds: fair * ratio, uncertainty, ends: None }
            }
            _ => uncorrected,
        };
        // Company makes no transfer faster.
        let alone = self.of_shape.get(&shape_of(&[case.shape]));
        timing.seconds = timing.seconds.max(alone.map_or(0.0, |alone| alone[0].seconds));
        timing
    }

    /// A ratio of the transfer's class, and its uncertainty.
    fn draw(&self, transfer: &Transfer, case: &Case) -> Option<(f64, f64)> {
        let bins = self.of_class.get(&(transfer.likeness.class, case.neighbours != 0))?;
        let around =
            bins.range(..case.bin()).next_back().into_iter().chain(bins.range(case.bin()..).next());
        let (&number, bin) = around.min_by_key(|(number, _)| number.abs_diff(case.bin()))?;
        // A route keeps its place in the order, so that it is as lucky in one group as in the next.
        let drawn = ((mix(transfer.likeness.route) >> 32) as usize * bin.ratios.len()) >> 32;
        let distance = f64::from(number.abs_diff(case.bin())) / BINS;
        Some((bin.ratios[drawn], bin.spread + PER_DISTANCE * distance))
    }

    /// Takes in what packets showed for a group. A transfer that got nowhere has no timing, and if nothing
    /// moved any more, it `is_stuck`.
    pub fn add(&mut self, group: &Group<'_>, measured: &[Option<Timing>], is_stuck: bool) {
        let (mut timings, shape) = self.time(group);
        let cases = group.transfers.iter().zip(group.fair_seconds()).zip(group.neighbours());
        for (member, ((transfer, fair), neighbours)) in cases.enumerate() {
            let Some(mut timing) = measured[member].clone().filter(|_| fair > 0.0) else {
                let seconds = if is_stuck && fair > 0.0 { NEVER } else { timings[member].seconds };
                timings[member] = Timing { seconds, uncertainty: 1.0, ends: None };
                continue;
            };
            // What departs far from fair sharing in company depends on more than who that company is.
            let departure =
                if neighbours == 0 { 0.0 } else { libm::log(timing.seconds / fair).abs() };
            timing.uncertainty = libm::hypot(timing.uncertainty, OF_DEPARTURE * departure.min(0.5));
            timings[member] = timing.clone();
            let case = Case::new(transfer, fair, neighbours);
            let sample = Sample { case, ratio: timing.seconds / fair, timing };
            let bins = self.of_class.entry((transfer.likeness.class, neighbours != 0));
            bins.or_default().entry(case.bin()).or_default().add(sample.ratio);
            let keys = [transfer.likeness.route]
                .into_iter()
                .chain((neighbours == 0).then_some(case.shape));
            keys.for_each(|key| self.own.entry(key).or_default().push(sample.clone()));
        }
        self.of_shape
            .insert(shape, by_role(&group.roles()).map(|at| timings[at].clone()).collect());
    }

    /// For how long the outage of `period` stops a transfer, if that of its class has been measured.
    pub fn stall(
        &self,
        catalog: &Catalog<'_>,
        period: u32,
        id: TransferId,
    ) -> Option<Option<Time>> {
        let measured = self.stalls.get(&(period, catalog[id].likeness.class))?;
        let drawn = &measured[mix(id.into()) as usize % measured.len()];
        let own = measured.iter().find(|(other, _)| *other == id);
        let longest = measured.iter().max_by_key(|(_, stall)| stall.unwrap_or(Time::MAX));
        Some(own.or(longest.filter(|_| self.is_pessimistic)).unwrap_or(drawn).1)
    }

    /// The transfers of a class whose stall in `period` has been measured.
    pub fn stalls_measured(&self, period: u32, class: u64) -> impl Iterator<Item = TransferId> {
        self.stalls.get(&(period, class)).into_iter().flatten().map(|&(id, _)| id)
    }

    pub fn add_stall(
        &mut self,
        catalog: &Catalog<'_>,
        (period, id): (u32, TransferId),
        stall: Option<Time>,
    ) {
        self.stalls.entry((period, catalog[id].likeness.class)).or_default().push((id, stall));
    }
}

/// The uncertainty that no measurement of a group of so many removes.
pub(crate) fn least_uncertainty(transfers: usize) -> f64 {
    if transfers > 1 { LEFT_SHARED } else { LEFT_ALONE }
}

fn by_role(roles: &[u64]) -> impl Iterator<Item = usize> + use<> {
    let mut members = Vec::from_iter(0..roles.len());
    members.sort_by_key(|&member| roles[member]);
    members.into_iter()
}

impl Case {
    fn new(transfer: &Transfer, fair: f64, neighbours: u64) -> Self {
        let uncongested = transfer.uncongested.max(f64::MIN_POSITIVE);
        let (load, length) = (libm::log(fair / uncongested), libm::log(uncongested));
        Self {
            load,
            length,
            neighbours,
            shape: transfer.likeness.shape,
            base_shape: transfer.likeness.base_shape,
        }
    }

    fn bin(&self) -> i32 {
        (self.load * BINS).round() as i32
    }
}

impl Sample {
    /// A neighbour that has gone counts double, as it may have been the sample's whole trouble.
    fn distance(&self, case: &Case) -> f64 {
        let own = &self.case;
        let lacking = |of: u64, other: u64| {
            f64::from((of & !other).count_ones()) / f64::from(of.count_ones().max(1))
        };
        (own.load - case.load).abs()
            + 0.3 * lacking(own.neighbours, case.neighbours)
            + 0.15 * lacking(case.neighbours, own.neighbours)
            + 0.05 * (own.length - case.length).abs()
            + if own.shape == case.shape { 0.0 } else { 0.05 }
            + if own.base_shape == case.base_shape { 0.0 } else { 0.05 }
    }
}

impl Bin {
    fn add(&mut self, ratio: f64) {
        self.ratios.insert(self.ratios.partition_point(|&other| other < ratio), ratio);
        let (logs, count) =
            (self.ratios.iter().map(|&ratio| libm::log(ratio)), self.ratios.len() as f64);
        let mean = logs.clone().sum::<f64>() / count;
        let squares: f64 = logs.map(|log| (log - mean) * (log - mean)).sum();
        self.spread = ((OF_ONE_SAMPLE * OF_ONE_SAMPLE + squares) / count).sqrt();
    }
}
