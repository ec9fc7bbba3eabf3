//! Open-loop traffic: flows start on their own schedule, whatever the network does to them.

use std::sync::Arc;

use packetloom_units::{Bytes, Random, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Flow, FlowSizes, generated::Generated};
use crate::{Rank, Workload};

/// The most flows that one job may generate.
const MOST_FLOWS: f64 = 50e6;

/// Who sends to whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Pattern {
    /// Every rank sends to one other and receives from one other, drawn once.
    Permutation,
    /// Every other rank sends to rank 0, all at the same instants.
    Incast,
    /// Each flow goes to a rank drawn anew. A rank's flows are evenly spaced.
    Uniform,
    /// Each flow goes to a rank drawn anew. A rank's flows arrive as a Poisson process.
    Poisson,
    /// Every rank sends to the one `offset` ranks later, round the end.
    Shift,
}

/// A job of open-loop traffic. With neither `load` nor `duration`, each sender starts one flow at
/// once; a Poisson process then takes the defaults of both.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpenLoop {
    /// Who sends to whom.
    pub pattern: Pattern,
    /// How many ranks later a shift sends.
    pub offset: u32,
    /// The size of every flow, unless there are `sizes`.
    pub size: Bytes,
    /// The distribution that sizes are drawn from.
    pub sizes: Option<FlowSizes>,
    /// The payload that each sender offers, as a share of its line rate; in an incast, that all
    /// together offer. By default 0.5.
    pub load: Option<f64>,
    /// For how long flows start. By default 1 ms.
    pub duration: Option<Time>,
    /// Multiplies sizes and the duration alike, which keeps the load and the number of flows.
    pub scale: f64,
}

impl OpenLoop {
    /// One flow of 1 MiB from each sender.
    pub fn new(pattern: Pattern) -> Self {
        let size = Bytes::from_mib(1);
        Self { pattern, offset: 1, size, sizes: None, load: None, duration: None, scale: 1.0 }
    }

    /// The traffic among `ranks` that each have `line_rate`. Flows are drawn as they fall due, so
    /// memory does not grow with the duration. A flow's row is its start, in picoseconds.
    pub fn workload(
        &self,
        ranks: u32,
        line_rate: Rate,
        random: &mut Random,
    ) -> Result<Arc<dyn Workload>, String> {
        if ranks < 2 {
            return Err(format!("a pattern needs at least 2 GPUs, found {ranks}"));
        }
        if self.pattern == Pattern::Shift && self.offset.is_multiple_of(ranks) {
            return Err(format!(
                "an offset of {} makes each of {ranks} ranks send to itself",
                self.offset
            ));
        }
        let largest = self.sizes.as_ref().map_or(self.size, FlowSizes::largest).scaled(self.scale);
        if largest > Flow::ENDLESS {
            return Err(format!("expected a size of at most {}, found {largest}", Flow::ENDLESS));
        }
        let senders = ranks - u32::from(self.pattern == Pattern::Incast);
        let schedule = self.schedule(senders.into(), line_rate)?;
        let rules = Rules { traffic: self.clone(), schedule, partners: derangement(ranks, random) };
        Ok(Arc::new(Generated::new(rules, random)))
    }

    /// For how long flows start, before scaling; `None` if each sender starts only one.
    pub fn span(&self) -> Option<Time> {
        let repeats = self.pattern == Pattern::Poisson || self.load.is_some();
        self.duration.or(repeats.then_some(Time::from_ms(1)))
    }

    fn schedule(&self, senders: f64, line_rate: Rate) -> Result<Option<Schedule>, String> {
        let Some(duration) = self.span() else { return Ok(None) };
        let load = self.load.unwrap_or(0.5);
        if !(load > 0.0 && load <= 10.0) {
            return Err(format!(
                "expected a load above 0 and at most 10, where 1 is the line rate, found {load}"
            ));
        }
        let share = if self.pattern == Pattern::Incast { load / senders } else { load };
        let mean_size =
            self.sizes.as_ref().map_or(self.size.get() as f64, FlowSizes::mean).max(1.0);
        let gap = mean_size * 8e12 / (share * line_rate.as_bps() as f64);
        let schedule = Schedule { gap, duration: duration.as_ps() as f64 };
        let count = senders * schedule.duration / gap;
        if count > MOST_FLOWS {
            return Err(format!(
                "this load and duration make {count:.0} flows; the limit is {MOST_FLOWS}"
            ));
        }
        Ok(Some(schedule))
    }
}

/// How a job's flows are drawn.
pub(super) struct Rules {
    traffic: OpenLoop,
    schedule: Option<Schedule>,
    partners: Vec<Rank>,
}

impl Rules {
    pub(super) fn ranks(&self) -> u32 {
        self.partners.len() as u32
    }

    /// When a rank's first flow starts, in picoseconds before scaling.
    pub(super) fn first_start(&self, rank: Rank, random: &mut Random) -> f64 {
        match (self.traffic.pattern, self.schedule) {
            (Pattern::Incast, _) if rank == 0 => f64::INFINITY,
            (Pattern::Incast, _) | (_, None) => 0.0,
            (Pattern::Poisson, Some(schedule)) => random.exponential(schedule.gap),
            // Out of phase, or all senders would burst together.
            (_, Some(schedule)) => random.unit() * schedule.gap,
        }
    }

    pub(super) fn start_after(&self, last: f64, random: &mut Random) -> f64 {
        match (self.traffic.pattern, self.schedule) {
            (_, None) => f64::INFINITY,
            (Pattern::Poisson, Some(schedule)) => last + random.exponential(schedule.gap),
            (_, Some(schedule)) => last + schedule.gap,
        }
    }

    /// Flows start only before this.
    pub(super) fn end(&self) -> f64 {
        self.schedule.map_or(f64::INFINITY, |schedule| schedule.duration)
    }

    pub(super) fn scaled(&self, start: f64) -> Time {
        Time::from_ps(start as u64).scaled(self.traffic.scale)
    }

    /// The receiver and the size of a flow.
    pub(super) fn draw(&self, src: Rank, random: &mut Random) -> (Rank, Bytes) {
        let (traffic, ranks) = (&self.traffic, self.ranks());
        let dst = match traffic.pattern {
            Pattern::Permutation => self.partners[src as usize],
            Pattern::Incast => 0,
            Pattern::Shift => (src + traffic.offset % ranks) % ranks,
            _ => (src + 1 + random.below(u64::from(ranks) - 1) as u32) % ranks,
        };
        let size = traffic.sizes.as_ref().map_or(traffic.size, |sizes| sizes.sample(random));
        (dst, size.scaled(traffic.scale))
    }
}

/// In picoseconds.
#[derive(Clone, Copy)]
struct Schedule {
    /// The mean time between one sender's flows.
    gap: f64,
    duration: f64,
}

/// A uniformly random permutation that maps no rank to itself. It takes e tries on average.
fn derangement(ranks: u32, random: &mut Random) -> Vec<Rank> {
    let mut partners: Vec<Rank> = (0..ranks).collect();
    while partners.iter().zip(0..).any(|(&partner, rank)| partner == rank) {
        random.shuffle(&mut partners);
    }
    partners
}

#[cfg(test)]
mod tests {
    use packetloom_units::Purpose;

    use super::*;

    /// Nothing else would show its loss: windows would be half as long, with the same results.
    #[test]
    fn a_pattern_promises_not_to_notify() {
        let random = &mut Random::new(1, Purpose::Traffic, 0);
        let traffic = OpenLoop::new(Pattern::Incast).workload(4, Rate::from_gbps(1), random);
        assert!(!traffic.unwrap().notifies());
    }
}
