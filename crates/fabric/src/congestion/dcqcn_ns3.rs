//! DCQCN as the ns-3 RDMA model has it, which its authors call the Mellanox variant.

use packetloom_units::{Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::window::BoundedRate;
use super::{
    Ack, Allowance, Baseline, CongestionModel, Controller, Feedback, Path, WindowRule, checks,
};
use crate::config::Setup;
use crate::stats::Counters;

/// DCQCN with no CNPs and no byte counter: ACKs echo each mark, and a timer cuts the rate if it
/// saw one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DcqcnNs3 {
    /// The weight of each new sample in alpha, the estimate of congestion.
    pub gain: f64,
    /// Alpha takes a sample after each such time.
    pub alpha_interval: Time,
    /// The rate is cut at the end of each such time in which a mark came.
    pub decrease_interval: Time,
    /// The rate rises after each such time without a cut.
    pub increase_interval: Time,
    /// Rises that only return toward the target rate.
    pub fast_recovery_steps: u32,
    /// Every cut lowers the target rate, and not only the first since a rise.
    pub clamp_target: bool,
    /// The target's first step after fast recovery. By default 0.02% of the line rate.
    pub additive_increase: Option<Rate>,
    /// Its later steps. By default 0.2% of the line rate.
    pub hyper_increase: Option<Rate>,
    /// The rate is never cut below this.
    pub min_rate: Rate,
    /// Whether there is a window as well.
    pub window: WindowRule,
    /// The size of that window.
    pub base: Baseline,
}

impl Default for DcqcnNs3 {
    fn default() -> Self {
        Self {
            gain: 1.0 / 256.0,
            alpha_interval: Time::from_us(1),
            decrease_interval: Time::from_us(4),
            increase_interval: Time::from_us(300),
            fast_recovery_steps: 1,
            clamp_target: false,
            additive_increase: None,
            hyper_increase: None,
            min_rate: Rate::from_gbps(1),
            window: WindowRule::None,
            base: Baseline::default(),
        }
    }
}

impl CongestionModel for DcqcnNs3 {
    fn feedback(&self) -> Feedback {
        Feedback { reads_acks: true, ..Feedback::default() }
    }

    fn connect(&self, path: &Path) -> Option<Box<dyn Controller>> {
        let rate = BoundedRate::new(path, self.min_rate, self.window, &self.base);
        Some(Box::new(Sender {
            next_cut: Time::MAX,
            next_increase: Time::MAX,
            rate,
            target: rate.line(),
            stage: 0,
            first_mark: None,
            alpha: 1.0,
            alpha_samples: 0,
            is_marked_since_sample: false,
            cuts: 0,
            config: self.clone(),
        }))
    }

    fn check(&self, setup: &Setup) -> Result<(), String> {
        if self.alpha_interval.min(self.decrease_interval).min(self.increase_interval)
            < Time::from_ns(1)
        {
            return Err("dcqcn-ns3's three intervals must each be at least 1ns".into());
        }
        checks::shares("dcqcn-ns3", &[("gain", self.gain)])?;
        checks::min_rate("dcqcn-ns3", self.min_rate)?;
        checks::has_marks("dcqcn-ns3", setup)
    }
}

struct Sender {
    /// `Time::MAX` while no mark waits to be acted on.
    next_cut: Time,
    /// `Time::MAX` at line rate.
    next_increase: Time,
    rate: BoundedRate,
    target: f64,
    /// Rises since the last cut.
    stage: u32,
    /// The alpha and decrease timers tick from here on.
    first_mark: Option<Time>,
    alpha: f64,
    alpha_samples: u64,
    is_marked_since_sample: bool,
    cuts: u64,
    config: DcqcnNs3,
}

impl Sender {
    fn catch_up(&mut self, now: Time) {
        while self.next_cut.min(self.next_increase) <= now {
            if self.next_cut <= self.next_increase { self.cut() } else { self.increase() }
        }
    }

    /// How many times a timer of `interval` has ticked by `now`.
    fn ticks(&self, interval: Time, now: Time) -> u64 {
        self.first_mark.map_or(0, |first| (now - first).as_ps() / interval.as_ps())
    }

    fn sample_alpha(&mut self, now: Time) {
        let (due, gain) = (self.ticks(self.config.alpha_interval, now), self.config.gain);
        if due > self.alpha_samples {
            let sample = f64::from(std::mem::take(&mut self.is_marked_since_sample));
            let unmarked_samples = (due - self.alpha_samples - 1) as f64;
            self.alpha = ((1.0 - gain) * self.alpha + gain * sample)
                * libm::pow(1.0 - gain, unmarked_samples);
            self.alpha_samples = due;
        }
    }

    fn cut(&mut self) {
        let now = std::mem::replace(&mut self.next_cut, Time::MAX);
        self.sample_alpha(now);
        if self.stage > 0 || self.config.clamp_target {
            self.target = self.rate.rate();
        }
        self.rate.set(self.rate.rate() * (1.0 - self.alpha / 2.0));
        (self.stage, self.next_increase) = (0, now.saturating_add(self.config.increase_interval));
        self.cuts += 1;
    }

    fn increase(&mut self) {
        let step = match self.stage.cmp(&self.config.fast_recovery_steps) {
            std::cmp::Ordering::Less => 0.0,
            std::cmp::Ordering::Equal => self.rate.step(self.config.additive_increase, 0.0002),
            std::cmp::Ordering::Greater => self.rate.step(self.config.hyper_increase, 0.002),
        };
        let before = self.rate.rate();
        self.target = (self.target + step).min(self.rate.line());
        self.rate.set((before + self.target) / 2.0);
        let has_settled =
            self.rate.rate() == before && self.stage > self.config.fast_recovery_steps;
        let interval = if has_settled { Time::MAX } else { self.config.increase_interval };
        self.next_increase = self.next_increase.saturating_add(interval);
        self.stage = self.stage.saturating_add(1);
    }
}

impl Controller for Sender {
    fn allowance(&mut self, now: Time) -> Allowance {
        self.catch_up(now);
        self.rate.allowance()
    }

    fn on_ack(&mut self, ack: &Ack<'_>) {
        if !ack.is_marked {
            return;
        }
        self.catch_up(ack.now);
        self.sample_alpha(ack.now);
        // The first mark only starts the timers; alpha does not count it.
        self.is_marked_since_sample = self.first_mark.is_some();
        let (first, interval) =
            (*self.first_mark.get_or_insert(ack.now), self.config.decrease_interval);
        self.next_cut =
            first.saturating_add(interval.saturating_mul(self.ticks(interval, ack.now) + 1));
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("dcqcn-ns3", "rate_cuts", self.cuts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::congestion::script::Script;

    /// With no gain alpha stays 1, so that every cut is a half.
    fn halving() -> DcqcnNs3 {
        DcqcnNs3 { gain: 0.0, ..DcqcnNs3::default() }
    }

    #[test]
    fn the_first_mark_cuts_one_interval_later_by_a_decayed_alpha() {
        let mut script = Script::new(&DcqcnNs3::default());
        assert_eq!(script.at_us(10).ack(8, true).at_us(13).mbps(), 100_000);
        // 1 − (255/256)⁴ / 2
        assert_eq!(script.at_us(14).mbps(), 50_777);
    }

    #[test]
    fn many_marks_in_an_interval_make_one_cut() {
        let mut script = Script::new(&halving());
        (0..8).for_each(|us| _ = script.at_us(us).ack(8, true));
        assert_eq!(script.at_us(200).mbps(), 25_000);
        assert_eq!(script.counter("dcqcn-ns3", "rate_cuts"), 2);
    }

    #[test]
    fn cuts_in_a_row_keep_the_target_unless_it_is_clamped() {
        for (clamp_target, recovered) in [(false, 62_500), (true, 37_500)] {
            let mut script = Script::new(&DcqcnNs3 { clamp_target, ..halving() });
            assert_eq!(script.ack(8, true).at_us(5).ack(8, true).at_us(308).mbps(), recovered);
        }
    }

    #[test]
    fn the_target_then_takes_one_additive_step_and_hyper_steps() {
        let mut script = Script::new(&DcqcnNs3 { clamp_target: true, ..halving() });
        script.ack(8, true).at_us(5).ack(8, true);
        assert_eq!(
            [608, 908, 900_000_000].map(|us| script.at_us(us).mbps()),
            [43_760, 46_990, 100_000]
        );
    }
}
