//! Swift, after Kumar et al., "Swift: Delay is Simple and Effective for Congestion Control in the
//! Datacenter", SIGCOMM 2020. Hosts never congest here, so only its fabric window is kept.

use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ack, Allowance, CongestionModel, Controller, Feedback, Loss, LossCause, Path, checks};
use crate::config::Setup;
use crate::stats::Counters;

/// The target's allowance for many flows is whole at the first window and gone at the second.
const SCALED_WINDOWS: [f64; 2] = [0.1, 100.0];
/// Timeouts in a row after which the window falls to its floor.
const TIMEOUTS_BEFORE_RESET: u32 = 5;

/// A window that grows while the round trip is below a target, and shrinks in proportion to the
/// excess. A window of less than one packet is kept by pacing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Swift {
    /// The target is the route's idle round trip, and this much queueing.
    pub base_delay: Time,
    /// And this much more for each switch.
    pub hop_delay: Time,
    /// And up to this much more as the window shrinks, which means that many flows share a link.
    pub flow_scaling: Time,
    /// Packets added to the window in each round trip.
    pub additive_increase: f64,
    /// The strength of a cut.
    pub beta: f64,
    /// The most that one cut takes, as a share of the window.
    pub max_cut: f64,
    /// The smallest window, in packets.
    pub min_window: f64,
}

impl Default for Swift {
    fn default() -> Self {
        Self {
            base_delay: Time::from_us(5),
            hop_delay: Time::from_us(1),
            flow_scaling: Time::from_us(25),
            additive_increase: 1.0,
            beta: 0.8,
            max_cut: 0.5,
            min_window: 0.01,
        }
    }
}

impl CongestionModel for Swift {
    fn feedback(&self) -> Feedback {
        Feedback { reads_acks: true, ..Feedback::default() }
    }

    fn connect(&self, path: &Path) -> Option<Box<dyn Controller>> {
        let for_hops = self.hop_delay.saturating_mul(path.hops.saturating_sub(1).into());
        let base_target = path.round_trip.saturating_add(self.base_delay).saturating_add(for_hops);
        let packet = (path.mtu + path.header).get() as f64;
        let max_window = (path.line_rate.bytes_in(base_target).get() as f64 / packet).max(1.0);
        Some(Box::new(Sender {
            window: max_window,
            max_window,
            base_target,
            round_trip: path.round_trip,
            last_cut: None,
            timeouts: 0,
            payload: path.mtu.get() as f64,
            packet,
            cuts: 0,
            config: self.clone(),
        }))
    }

    fn check(&self, _: &Setup) -> Result<(), String> {
        if !(self.min_window >= 1e-4 && self.additive_increase > 0.0) {
            return Err(
                "swift's min_window must be at least 0.0001, and its additive_increase above 0"
                    .into(),
            );
        }
        checks::shares(
            "swift",
            &[("beta", self.beta), ("max_cut", self.max_cut), ("min_window", self.min_window)],
        )
    }
}

struct Sender {
    /// In packets.
    window: f64,
    max_window: f64,
    base_target: Time,
    /// The latest.
    round_trip: Time,
    last_cut: Option<Time>,
    timeouts: u32,
    /// Bytes in a full packet, without and with its header.
    payload: f64,
    packet: f64,
    cuts: u64,
    config: Swift,
}

impl Sender {
    /// The queue of n flows that take turns at random grows as √n, and a window is as 1/n.
    fn target(&self) -> Time {
        let [crowded, roomy] = SCALED_WINDOWS.map(|window| window.sqrt().recip());
        let crowding = (self.window.sqrt().recip() - roomy) / (crowded - roomy);
        self.base_target.saturating_add(self.config.flow_scaling.scaled(crowding.clamp(0.0, 1.0)))
    }

    /// At most once in a round trip.
    fn cut(&mut self, share: f64, now: Time) {
        if self.last_cut.is_none_or(|last| now - last >= self.round_trip) {
            self.window =
                (self.window * (1.0 - share.min(self.config.max_cut))).max(self.config.min_window);
            (self.last_cut, self.cuts) = (Some(now), self.cuts + 1);
        }
    }
}

impl Controller for Sender {
    fn allowance(&mut self, _now: Time) -> Allowance {
        let paced = || {
            Rate::from_bps(
                (self.window * self.packet * 8.0 / self.round_trip.as_secs_f64()).ceil() as u64
            )
        };
        let rate = if self.window < 1.0 { paced() } else { Rate::MAX };
        Allowance::new(rate, Bytes::new((self.window * self.payload) as u64))
    }

    fn on_ack(&mut self, ack: &Ack<'_>) {
        (self.round_trip, self.timeouts) = (ack.round_trip, 0);
        let target = self.target();
        if ack.round_trip <= target {
            let packets = ack.newly_acked.get() as f64 / self.payload;
            let growth = self.config.additive_increase * packets / self.window.max(1.0);
            self.window = (self.window + growth).min(self.max_window);
        } else {
            let excess = 1.0 - target.as_ns_f64() / ack.round_trip.as_ns_f64();
            self.cut(self.config.beta * excess, ack.now);
        }
    }

    fn on_loss(&mut self, loss: &Loss) {
        self.timeouts = if loss.cause == LossCause::Timeout { self.timeouts + 1 } else { 0 };
        if self.timeouts >= TIMEOUTS_BEFORE_RESET {
            self.window = self.config.min_window;
        }
        self.cut(self.config.max_cut, loss.now);
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("swift", "window_cuts", self.cuts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::congestion::script::Script;

    /// A target of 16 µs, and so a window of 200 packets.
    fn script(flow_scaling: Time) -> Script {
        Script::new(&Swift { base_delay: Time::from_us(7), flow_scaling, ..Swift::default() })
    }

    #[test]
    fn a_cut_follows_the_excess_delay_once_in_a_round_trip() {
        let mut script = script(Time::ZERO);
        let windows = [(0, 16), (1, 32), (32, 32), (200, 160)]
            .map(|(now, us)| script.at_us(now).ack(us, false).window());
        assert_eq!(windows, [200_000, 120_000, 120_000, 60_000]);
    }

    #[test]
    fn a_window_of_acks_adds_a_packet() {
        let mut script = script(Time::ZERO);
        script.lose(LossCause::Gap);
        (0..100).for_each(|_| _ = script.ack(8, false));
        assert_eq!(script.window(), 100_995);
    }

    #[test]
    fn repeated_timeouts_leave_a_fraction_of_a_packet_which_is_paced() {
        let mut script = script(Time::ZERO);
        (0..5).for_each(|_| _ = script.lose(LossCause::Timeout));
        // A hundredth of 1,000 bytes in 8 µs.
        assert_eq!(script.mbps(), 10);
    }

    #[test]
    fn a_small_window_tolerates_more_delay() {
        let mut script = script(Time::from_us(25));
        assert!(script.ack(40, false).window() < 200_000);
        (0..5).for_each(|_| _ = script.lose(LossCause::Timeout));
        assert_eq!(script.at_us(100).ack(40, false).window(), 1010);
    }
}
