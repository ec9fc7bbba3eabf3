//! DCTCP, after Alizadeh et al., "Data Center TCP", SIGCOMM 2010. As in the ns-3 RDMA model it
//! keeps a rate, from which the window follows, and has no slow start and no reaction to loss.

use packetloom_units::{Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::window::BoundedRate;
use super::{
    Ack, Allowance, Baseline, CongestionModel, Controller, Feedback, Path, WindowRule, checks,
};
use crate::config::Setup;
use crate::stats::Counters;

/// Once in a round trip with marks, the rate is cut in proportion to the share of packets marked.
/// It is meant for a step in `switch.ecn`: `min` equal to `max`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Dctcp {
    /// The weight of each round trip in alpha, the share of packets marked.
    pub gain: f64,
    /// Added in each round trip without a cut. By default one packet per base round trip.
    pub additive_increase: Option<Rate>,
    /// The rate is never cut below this.
    pub min_rate: Rate,
    /// Whether there is a window as well.
    pub window: WindowRule,
    /// The size of that window.
    pub base: Baseline,
}

impl Default for Dctcp {
    fn default() -> Self {
        Self {
            gain: 1.0 / 16.0,
            additive_increase: None,
            min_rate: Rate::from_mbps(100),
            window: WindowRule::Scaled,
            base: Baseline::default(),
        }
    }
}

impl CongestionModel for Dctcp {
    fn feedback(&self) -> Feedback {
        Feedback { reads_acks: true, ..Feedback::default() }
    }

    fn connect(&self, path: &Path) -> Option<Box<dyn Controller>> {
        let rate = BoundedRate::new(path, self.min_rate, self.window, &self.base);
        let one_packet = path.mtu.get() as f64 / self.base.window(path).get() as f64;
        Some(Box::new(Sender {
            rate,
            alpha: 1.0,
            marks: 0,
            round_packets: None,
            round_end: 0,
            recovery_end: None,
            step: rate.step(self.additive_increase, one_packet),
            gain: self.gain,
            cuts: 0,
        }))
    }

    fn check(&self, setup: &Setup) -> Result<(), String> {
        checks::shares("dctcp", &[("gain", self.gain)])?;
        checks::min_rate("dctcp", self.min_rate)?;
        checks::has_marks("dctcp", setup)
    }
}

struct Sender {
    rate: BoundedRate,
    alpha: f64,
    /// In this round trip, which holds `round_packets` once the first has begun.
    marks: u32,
    round_packets: Option<u64>,
    round_end: u64,
    /// After a cut, the rate holds until what was then in flight is acknowledged.
    recovery_end: Option<u64>,
    step: f64,
    gain: f64,
    cuts: u64,
}

impl Sender {
    fn begin_round(&mut self, ack: &Ack<'_>) {
        let in_flight = ack.sent_packets.saturating_sub(ack.acked_packets);
        if let Some(packets) = self.round_packets.replace(in_flight + 1) {
            let marked = f64::from(std::mem::take(&mut self.marks)) / packets as f64;
            self.alpha += self.gain * (marked.min(1.0) - self.alpha);
        }
        self.round_end = ack.sent_packets;
    }
}

impl Controller for Sender {
    fn allowance(&mut self, _now: Time) -> Allowance {
        self.rate.allowance()
    }

    fn on_ack(&mut self, ack: &Ack<'_>) {
        self.marks += u32::from(ack.is_marked);
        let ends_round = ack.acked_packets > self.round_end;
        if ends_round {
            self.begin_round(ack);
        }
        if self.recovery_end.is_some_and(|end| ack.acked_packets <= end) {
            return;
        }
        self.recovery_end = ack.is_marked.then_some(ack.sent_packets);
        if ack.is_marked {
            self.rate.set(self.rate.rate() * (1.0 - self.alpha / 2.0));
            self.cuts += 1;
        } else if ends_round {
            self.rate.set(self.rate.rate() + self.step);
        }
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("dctcp", "rate_cuts", self.cuts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::congestion::script::Script;

    #[test]
    fn one_cut_in_a_window_and_then_one_packet_more_in_each_round_trip() {
        let mut script = Script::new(&Dctcp::default());
        script.in_flight = 2;
        let windows =
            [true, true, true, false, false, false, false].map(|mark| script.ack(8, mark).window());
        assert_eq!(windows, [50_000, 50_000, 50_000, 51_000, 51_000, 51_000, 52_000]);
    }

    #[test]
    fn the_cut_follows_the_share_of_marks() {
        let mut script = Script::new(&Dctcp::default());
        (0..17).for_each(|_| _ = script.ack(8, false));
        // Alpha is (15/16)¹⁶ after 16 clean round trips, and this one is all marks.
        assert_eq!(script.ack(8, true).mbps(), 80_184);
    }
}
