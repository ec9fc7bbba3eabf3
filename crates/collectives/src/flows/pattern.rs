//! Open-loop traffic: flows start on their own schedule, whatever the network does to them.

use packetloom_units::{Bytes, Random, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Flow, FlowList, FlowSizes, Start};
use crate::Rank;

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

    /// The flows among `ranks` that each have `line_rate`, in the order in which they start.
    pub fn flows(
        &self,
        ranks: u32,
        line_rate: Rate,
        random: &mut Random,
    ) -> Result<FlowList, String> {
        if ranks < 2 {
            return Err(format!("a pattern needs at least 2 GPUs, found {ranks}"));
        }
        if self.pattern == Pattern::Shift && self.offset.is_multiple_of(ranks) {
            return Err(format!(
                "an offset of {} makes each of {ranks} ranks send to itself",
                self.offset
            ));
        }
        let senders = u32::from(self.pattern == Pattern::Incast)..ranks;
        let schedule = self.schedule(senders.len() as f64, line_rate)?;
        let partners = derangement(ranks, random);
        let mut flows = Vec::new();
        for src in senders {
            for start in self.starts(schedule, random) {
                let dst = match self.pattern {
                    Pattern::Permutation => partners[src as usize],
                    Pattern::Incast => 0,
                    Pattern::Shift => (src + self.offset % ranks) % ranks,
                    _ => (src + 1 + random.below(u64::from(ranks) - 1) as u32) % ranks,
                };
                let size = self.sizes.as_ref().map_or(self.size, |sizes| sizes.sample(random));
                let start = Start::At(start.scaled(self.scale));
                flows.push(Flow::new(src, dst, size.scaled(self.scale), start));
            }
        }
        flows.sort_by_key(|flow| flow.start);
        FlowList::new(ranks, flows, Vec::new()).map_err(|error| error.message)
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

    /// When one sender's flows start.
    fn starts(&self, schedule: Option<Schedule>, random: &mut Random) -> Vec<Time> {
        let Some(Schedule { gap, duration }) = schedule else { return vec![Time::ZERO] };
        let first = match self.pattern {
            Pattern::Incast => 0.0,
            Pattern::Poisson => random.exponential(gap),
            // Out of phase, or all senders would burst together.
            _ => random.unit() * gap,
        };
        let times = std::iter::successors(Some(first), |last| match self.pattern {
            Pattern::Poisson => Some(last + random.exponential(gap)),
            _ => Some(last + gap),
        });
        times.take_while(|&time| time < duration).map(|time| Time::from_ps(time as u64)).collect()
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
