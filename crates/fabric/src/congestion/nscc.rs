//! Ultra Ethernet's network-signal-based congestion control, with the constants of the
//! consortium's htsim. Receiver credits and the receiver's window penalty are not modelled.

use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ack, Allowance, CongestionModel, Controller, Feedback, Loss, LossCause, Path, checks};
use crate::config::Setup;
use crate::stats::Counters;

/// Steps are stated for 100 Gb/s and 12 µs, and grow with a route's bandwidth-delay product.
const STATED_RATE: Rate = Rate::from_gbps(100);
const STATED_ROUND_TRIP: Time = Time::from_us(12);
/// Packets added to the window: per round trip while the delay is above target but unmarked; per
/// round trip for each 12 µs by which it is below; per round trip in any case; and
/// per packet once the route looks empty.
const FAIR_STEP: f64 = 5.0;
const PROPORTIONAL_STEP: f64 = 4.0;
const STEADY_STEP: f64 = 0.15;
const FAST_STEP: f64 = 0.25;
/// A route with less queueing than this looks empty.
const EMPTY_DELAY: Time = Time::from_us(1);
/// The weight of each ACK in the average delay.
const DELAY_GAIN: f64 = 0.0125;
/// Increases are saved up for this many packets.
const PACKETS_PER_ADJUSTMENT: f64 = 8.0;

/// A window steered by marks and delay together, for sprayed traffic. In a heavy incast it drops
/// at once to what was delivered in the last round trip.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Nscc {
    /// The queueing to aim for. By default the round trip of the route made up to six links, or
    /// three quarters of that where switches trim.
    pub target_delay: Option<Time>,
    /// The first and largest window, in bandwidth-delay products of the route, or in the packets
    /// of two ACKs if those are more.
    pub max_window: f64,
    /// The strength of a cut.
    pub gamma: f64,
    /// Quick adaptation acts if a round trip delivered less than this share of the largest window.
    /// 0 turns it off.
    pub quick_adapt_below: f64,
}

impl Default for Nscc {
    fn default() -> Self {
        Self { target_delay: None, max_window: 1.5, gamma: 0.8, quick_adapt_below: 0.125 }
    }
}

impl CongestionModel for Nscc {
    fn feedback(&self) -> Feedback {
        Feedback { reads_acks: true, ..Feedback::default() }
    }

    fn connect(&self, path: &Path) -> Option<Box<dyn Controller>> {
        let packet = (path.mtu + path.header).get() as f64;
        let packets_in = |time| path.line_rate.bytes_in(time).get() as f64 / packet;
        // On a slow link the packets that wait for one ACK are much of a round trip's worth.
        let unasked = f64::from(path.ack_every.saturating_sub(1));
        let max_window =
            (self.max_window * packets_in(path.round_trip).max(2.0 * unasked)).max(1.0);
        let stated = STATED_RATE.bytes_in(STATED_ROUND_TRIP).get() as f64 / packet;
        let reference_round_trip = path.reference_round_trip.max(path.round_trip);
        let usual_target = reference_round_trip.scaled(if path.switches_trim { 0.75 } else { 1.0 });
        Some(Box::new(Sender {
            window: max_window,
            max_window,
            scale: packets_in(reference_round_trip) / stated,
            payload: path.mtu.get() as f64,
            target: self.target_delay.unwrap_or(usual_target),
            base_round_trip: path.round_trip,
            reference_round_trip,
            last_steady_step: path.now,
            gamma: self.gamma,
            quick: QuickAdapt {
                below: self.quick_adapt_below * max_window,
                ..QuickAdapt::default()
            },
            ..Sender::default()
        }))
    }

    fn check(&self, setup: &Setup) -> Result<(), String> {
        if !(self.max_window > 0.0 && self.max_window <= 1000.0) {
            return Err(format!(
                "nscc's max_window must be above 0 and at most 1000, not {}",
                self.max_window
            ));
        }
        checks::shares(
            "nscc",
            &[("gamma", self.gamma), ("quick_adapt_below", self.quick_adapt_below)],
        )?;
        checks::has_marks("nscc", setup)
    }
}

/// Amounts of data are in packets.
#[derive(Default)]
struct Sender {
    window: f64,
    max_window: f64,
    /// The bandwidth-delay product of a route of six links, over the one that steps are stated for.
    scale: f64,
    payload: f64,
    target: Time,
    base_round_trip: Time,
    reference_round_trip: Time,
    average_delay_ns: f64,
    /// Growth that is owed, times the window, and the packets acknowledged while it built up.
    saved_growth: f64,
    saved_for: f64,
    last_steady_step: Time,
    /// Packets in a row that found the route empty.
    empty_run: f64,
    last_cut: Option<Time>,
    gamma: f64,
    quick: QuickAdapt,
    cuts: u64,
}

#[derive(Default)]
struct QuickAdapt {
    below: f64,
    period_end: Option<Time>,
    delivered: f64,
    saw_loss: bool,
    /// What was in flight at the last adaptation, whose marks and losses are old news.
    stale: f64,
    count: u64,
}

impl Sender {
    fn set_window(&mut self, window: f64) {
        self.window = window.clamp(1.0, self.max_window);
    }

    fn average_in(&mut self, delay: Time) {
        self.average_delay_ns += DELAY_GAIN * (delay.as_ns_f64() - self.average_delay_ns);
    }

    /// Returns whether this signal has been dealt with, now or by an earlier adaptation.
    fn adapt_quickly(
        &mut self,
        now: Time,
        is_bad_news: bool,
        delay: Time,
        in_flight: Bytes,
    ) -> bool {
        let quick = &mut self.quick;
        let mut is_dealt_with = is_bad_news && quick.stale > 0.0;
        if !is_dealt_with && quick.period_end.is_none_or(|end| now > end) {
            let is_severe = quick.saw_loss || delay > self.target.saturating_mul(4);
            if quick.period_end.is_some() && is_severe && quick.delivered < quick.below {
                self.window = quick.delivered.max(1.0);
                quick.stale = in_flight.get() as f64 / self.payload;
                (quick.saw_loss, quick.count, is_dealt_with) = (false, quick.count + 1, true);
            }
            quick.delivered = 0.0;
            quick.period_end = Some((now + self.base_round_trip).saturating_add(self.target));
        }
        if is_dealt_with {
            (self.saved_growth, self.saved_for) = (0.0, 0.0);
        }
        is_dealt_with
    }

    fn grow_below_target(&mut self, packets: f64, delay: Time) {
        self.empty_run = if delay < EMPTY_DELAY { self.empty_run + packets } else { 0.0 };
        if self.empty_run > self.window {
            self.empty_run = f64::INFINITY;
            self.set_window(self.window + FAST_STEP * self.scale * packets);
        } else {
            let room = (self.target - delay).as_ns_f64() / STATED_ROUND_TRIP.as_ns_f64();
            self.saved_growth += PROPORTIONAL_STEP * self.scale * room * packets;
        }
    }

    /// At most once in a round trip, and only if the average agrees.
    fn cut(&mut self, now: Time) {
        self.empty_run = 0.0;
        let excess = 1.0 - self.target.as_ns_f64() / self.average_delay_ns;
        if excess > 0.0 && self.last_cut.is_none_or(|last| now - last > self.base_round_trip) {
            self.set_window(self.window * (1.0 - self.gamma * excess).max(0.5));
            (self.last_cut, self.cuts) = (Some(now), self.cuts + 1);
        }
    }

    fn apply_saved_growth(&mut self, now: Time) {
        let is_step_due = now - self.last_steady_step > self.reference_round_trip;
        if is_step_due || self.saved_for > PACKETS_PER_ADJUSTMENT {
            let step = if is_step_due { STEADY_STEP * self.scale } else { 0.0 };
            self.set_window(self.window + self.saved_growth / self.window + step);
            (self.saved_growth, self.saved_for) = (0.0, 0.0);
        }
        if is_step_due {
            self.last_steady_step = now;
        }
    }
}

impl Controller for Sender {
    /// A packet must fit into the window whole.
    fn allowance(&mut self, _now: Time) -> Allowance {
        Allowance::new(Rate::MAX, Bytes::new(self.window as u64 * self.payload as u64))
    }

    fn on_ack(&mut self, ack: &Ack<'_>) {
        let packets = ack.newly_acked.get() as f64 / self.payload;
        let delay = ack.round_trip.saturating_sub(self.base_round_trip);
        // A long delay with no mark is one bad path among many, and says little of the rest.
        let is_outlier = !ack.is_marked && delay > self.target;
        self.average_in(if is_outlier { self.base_round_trip / 4 } else { delay });
        self.saved_for += packets;
        self.quick.delivered += packets;
        self.quick.stale -= packets;
        if self.adapt_quickly(ack.now, ack.is_marked, delay, ack.in_flight) {
            return;
        }
        match (ack.is_marked, delay >= self.target) {
            (false, false) => self.grow_below_target(packets, delay),
            (false, true) => self.saved_growth += FAIR_STEP * self.scale * packets,
            (true, true) => self.cut(ack.now),
            // The balancer's to mend, by moving to another path.
            (true, false) => {}
        }
        self.apply_saved_growth(ack.now);
    }

    fn on_loss(&mut self, loss: &Loss) {
        let packets = loss.bytes.get() as f64 / self.payload;
        if loss.cause == LossCause::Trimmed {
            // A trimming queue holds about a round trip, and it was full.
            self.average_in(self.reference_round_trip);
            self.quick.stale -= packets;
            self.quick.saw_loss = true;
            if self.adapt_quickly(loss.now, true, Time::ZERO, loss.in_flight) {
                return;
            }
        }
        self.set_window(self.window - packets);
        self.cuts += 1;
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("nscc", "window_cuts", self.cuts);
        counters.add("nscc", "quick_adaptations", self.quick.count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::congestion::script::Script;

    /// A target of 8 µs, steps of two thirds the reference, and `window` packets of 150.
    fn script(window: u64) -> Script {
        let mut script = Script::new(&Nscc::default());
        (window..150).for_each(|_| _ = script.lose(LossCause::Gap));
        script
    }

    fn packets_after(script: &mut Script, acks: u32, round_trip_us: u64, is_marked: bool) -> u64 {
        (0..acks).for_each(|_| _ = script.ack(round_trip_us, is_marked));
        script.window() / 1000
    }

    #[test]
    fn a_mark_and_a_delay_together_decide() {
        // A window of ACKs adds 4 × ⅔ × 6/12, or 5 × ⅔; or nothing; or cuts as soon as the average
        // delay has passed the target.
        let cases = [(10, false), (20, false), (10, true), (20, true)];
        let windows =
            cases.map(|(us, is_marked)| packets_after(&mut script(99), 99, us, is_marked));
        assert_eq!(windows, [100, 102, 99, 98]);
    }

    #[test]
    fn a_cut_takes_at_most_half_and_comes_once_in_a_round_trip() {
        let mut script = script(100);
        assert_eq!(packets_after(&mut script, 50, 10_000, true), 50);
        assert_eq!(packets_after(script.at_us(9), 50, 10_000, true), 25);
    }

    #[test]
    fn an_empty_route_is_refilled_fast() {
        assert_eq!(packets_after(&mut script(10), 900, 8, false), 150);
    }

    #[test]
    fn trimming_drops_the_window_to_what_got_through_and_old_news_is_ignored() {
        let mut script = script(150);
        script.in_flight = 20;
        assert_eq!(script.lose(LossCause::Trimmed).window(), 149_000);
        packets_after(&mut script, 7, 10, true);
        assert_eq!(script.at_us(17).lose(LossCause::Trimmed).window(), 7000);
        (0..19).for_each(|_| _ = script.lose(LossCause::Trimmed));
        assert_eq!(script.window(), 7000);
        assert_eq!(script.lose(LossCause::Trimmed).window(), 6000);
    }
}
