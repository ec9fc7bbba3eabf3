//! TIMELY, after Mittal et al., "TIMELY: RTT-based Congestion Control for the Datacenter",
//! SIGCOMM 2015. It acts once per round trip, as in the ns-3 RDMA model, and not per segment.

use packetloom_units::{Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::window::BoundedRate;
use super::{
    Ack, Allowance, Baseline, CongestionModel, Controller, Feedback, Path, WindowRule, checks,
};
use crate::config::Setup;
use crate::stats::Counters;

/// Rises in a row after which the step is the hyper one.
const RISES_BEFORE_HYPER: u32 = 5;

/// The rate falls while the round trip grows, and rises while it does not.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Timely {
    /// Below this round trip the rate always rises.
    pub low: Time,
    /// Above this round trip the rate always falls.
    pub high: Time,
    /// The growth of the round trip is measured against this.
    pub min_round_trip: Time,
    /// The weight of each new sample of that growth.
    pub gain: f64,
    /// The strength of a cut.
    pub beta: f64,
    /// The step of a rise. By default 0.1% of the line rate.
    pub additive_increase: Option<Rate>,
    /// The step after five rises in a row. By default 0.5% of the line rate.
    pub hyper_increase: Option<Rate>,
    /// The rate is never cut below this.
    pub min_rate: Rate,
    /// Whether there is a window as well.
    pub window: WindowRule,
    /// The size of that window.
    pub base: Baseline,
}

impl Default for Timely {
    fn default() -> Self {
        Self {
            low: Time::from_us(50),
            high: Time::from_us(500),
            min_round_trip: Time::from_us(20),
            gain: 0.875,
            beta: 0.8,
            additive_increase: None,
            hyper_increase: None,
            min_rate: Rate::from_mbps(100),
            window: WindowRule::None,
            base: Baseline::default(),
        }
    }
}

impl CongestionModel for Timely {
    fn feedback(&self) -> Feedback {
        Feedback { reads_acks: true, ..Feedback::default() }
    }

    fn connect(&self, path: &Path) -> Option<Box<dyn Controller>> {
        Some(Box::new(Sender {
            round_end: 0,
            rate: BoundedRate::new(path, self.min_rate, self.window, &self.base),
            last_round_trip: None,
            growth_us: 0.0,
            rises: 0,
            cuts: 0,
            config: self.clone(),
        }))
    }

    fn check(&self, _: &Setup) -> Result<(), String> {
        if self.low > self.high || self.min_round_trip == Time::ZERO {
            return Err(
                "timely's low must be at most its high, and its min_round_trip above zero".into()
            );
        }
        checks::shares("timely", &[("gain", self.gain), ("beta", self.beta)])?;
        checks::min_rate("timely", self.min_rate)
    }
}

struct Sender {
    round_end: u64,
    rate: BoundedRate,
    last_round_trip: Option<Time>,
    /// A moving average of the change from one round trip to the next.
    growth_us: f64,
    rises: u32,
    cuts: u64,
    config: Timely,
}

impl Sender {
    /// The share of the rate to give up, or `None` for a rise.
    fn cut_for(&self, round_trip: Time) -> Option<f64> {
        let Timely { low, high, min_round_trip, beta, .. } = self.config;
        if round_trip > high {
            Some(beta * (1.0 - high.as_us_f64() / round_trip.as_us_f64()))
        } else if round_trip >= low && self.growth_us > 0.0 {
            Some(beta * self.growth_us / min_round_trip.as_us_f64())
        } else {
            None
        }
    }

    fn rise(&mut self) {
        let step = if self.rises < RISES_BEFORE_HYPER {
            self.rises += 1;
            self.rate.step(self.config.additive_increase, 0.001)
        } else {
            self.rate.step(self.config.hyper_increase, 0.005)
        };
        self.rate.set(self.rate.rate() + step);
    }
}

impl Controller for Sender {
    fn allowance(&mut self, _now: Time) -> Allowance {
        self.rate.allowance()
    }

    fn on_ack(&mut self, ack: &Ack<'_>) {
        if ack.acked_packets <= self.round_end {
            return;
        }
        self.round_end = ack.sent_packets;
        let Some(last) = self.last_round_trip.replace(ack.round_trip) else { return };
        let change = ack.round_trip.as_us_f64() - last.as_us_f64();
        self.growth_us += self.config.gain * (change - self.growth_us);
        match self.cut_for(ack.round_trip) {
            Some(cut) => {
                self.rate.set(self.rate.rate() * (1.0 - cut));
                (self.rises, self.cuts) = (0, self.cuts + 1);
            }
            None => self.rise(),
        }
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("timely", "rate_cuts", self.cuts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::congestion::script::Script;

    fn rates<const N: usize>(round_trips: [u64; N]) -> [u64; N] {
        let mut script = Script::new(&Timely::default());
        round_trips.map(|us| script.ack(us, false).mbps())
    }

    #[test]
    fn between_the_thresholds_the_gradient_decides() {
        // 1 − 0.8 × 0.875 × 10 / 20
        assert_eq!(rates([60, 70, 60]), [100_000, 65_000, 65_100]);
    }

    #[test]
    fn outside_them_it_does_not() {
        assert_eq!(rates([8, 49]), [100_000, 100_000]);
        assert_eq!(rates([2000, 1000]), [100_000, 60_000]);
    }

    #[test]
    fn the_sixth_rise_in_a_row_is_a_hyper_step() {
        assert_eq!(rates([2000, 1000, 8, 8, 8, 8, 8, 8])[5..], [60_400, 60_500, 61_000]);
    }

    #[test]
    fn it_acts_once_in_a_round_trip() {
        let mut script = Script::new(&Timely::default());
        script.in_flight = 2;
        assert_eq!(
            [1000; 5].map(|us| script.ack(us, false).mbps()),
            [100_000, 100_000, 100_000, 60_000, 60_000]
        );
    }
}
