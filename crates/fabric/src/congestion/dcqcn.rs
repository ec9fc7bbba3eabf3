//! DCQCN, after Zhu et al., "Congestion Control for Large-Scale RDMA Deployments", SIGCOMM 2015.

use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Allowance, CongestionModel, Controller, Feedback, Path, Sent};
use crate::config::Setup;
use crate::stats::Counters;

/// The paper's steps are for this rate. The default ones grow in step with the line rate.
const PAPER_RATE: Rate = Rate::from_gbps(40);

/// The receiver answers marks with CNPs; the sender cuts its rate at each, and recovers by timer
/// and byte counter.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Dcqcn {
    /// The least time between two CNPs for one queue pair.
    pub cnp_interval: Time,
    /// The weight of each new sample in alpha, the estimate of congestion.
    pub gain: f64,
    /// Alpha decays after each such time without a CNP.
    pub alpha_interval: Time,
    /// The rate rises after each such time without a CNP.
    pub increase_interval: Time,
    /// The rate also rises after so many bytes are sent without a CNP.
    pub increase_bytes: Bytes,
    /// Rises that only return toward the rate before the cut.
    pub fast_recovery_steps: u32,
    /// The step of additive increase. By default a thousandth of the line rate.
    pub additive_increase: Option<Rate>,
    /// The step of hyper increase. By default a hundredth of the line rate.
    pub hyper_increase: Option<Rate>,
    /// The rate is never cut below this.
    pub min_rate: Rate,
}

impl Default for Dcqcn {
    fn default() -> Self {
        Self {
            cnp_interval: Time::from_us(50),
            gain: 1.0 / 256.0,
            alpha_interval: Time::from_us(55),
            increase_interval: Time::from_us(55),
            increase_bytes: Bytes::new(10_000_000),
            fast_recovery_steps: 5,
            additive_increase: None,
            hyper_increase: None,
            min_rate: Rate::from_mbps(100),
        }
    }
}

impl CongestionModel for Dcqcn {
    fn feedback(&self) -> Feedback {
        Feedback {
            cnp_interval: Some(self.cnp_interval),
            waits_for_cnp: true,
            ..Feedback::default()
        }
    }

    fn connect(&self, path: &Path) -> Option<Box<dyn Controller>> {
        let line = path.line_rate;
        let scaled =
            |mbps| Rate::from_mbps(mbps).scaled(line.as_gbps_f64() / PAPER_RATE.as_gbps_f64());
        Some(Box::new(Sender {
            rate: line,
            line,
            target: line,
            alpha: 1.0,
            last_cnp: None,
            next_increase: Time::MAX,
            bytes_since_increase: Bytes::ZERO,
            timer_steps: 0,
            byte_steps: 0,
            cuts: 0,
            additive: self.additive_increase.unwrap_or_else(|| scaled(40)),
            hyper: self.hyper_increase.unwrap_or_else(|| scaled(400)),
            config: self.clone(),
        }))
    }

    /// The rate climbs slowly until the byte counter too has passed fast recovery.
    fn bytes_to_recover(&self) -> Bytes {
        self.increase_bytes.saturating_mul(u64::from(self.fast_recovery_steps) + 1)
    }

    fn reads_route(&self) -> bool {
        false
    }

    fn check(&self, setup: &Setup) -> Result<(), String> {
        let steps = [self.additive_increase, self.hyper_increase, Some(self.min_rate)];
        if !(0.0..=1.0).contains(&self.gain) {
            Err(format!("dcqcn's gain must be from 0 to 1, not {}", self.gain))
        } else if self.alpha_interval.min(self.increase_interval) < Time::from_ns(1) {
            Err("dcqcn's alpha_interval and increase_interval must be at least 1ns".into())
        } else if steps.iter().flatten().any(|&rate| rate < Rate::from_mbps(1)) {
            Err("dcqcn's additive_increase, hyper_increase and min_rate must be at least 1Mbps"
                .into())
        } else {
            super::checks::has_marks("dcqcn", setup)
        }
    }
}

/// The fields that a queue pair at line rate touches come first.
#[repr(C)]
struct Sender {
    rate: Rate,
    /// `Time::MAX` at line rate, where no timer runs.
    next_increase: Time,
    cuts: u64,
    bytes_since_increase: Bytes,
    line: Rate,
    target: Rate,
    /// As of the last CNP. Its decay since then is worked out at the next.
    alpha: f64,
    last_cnp: Option<Time>,
    timer_steps: u32,
    byte_steps: u32,
    additive: Rate,
    hyper: Rate,
    config: Dcqcn,
}

impl Sender {
    fn catch_up(&mut self, now: Time) {
        while self.next_increase <= now {
            self.next_increase = self.next_increase.saturating_add(self.config.increase_interval);
            self.timer_steps += 1;
            self.increase();
        }
    }

    fn increase(&mut self) {
        let steps = self.config.fast_recovery_steps;
        let step =
            match (self.timer_steps.min(self.byte_steps), self.timer_steps.max(self.byte_steps)) {
                (_, most) if most <= steps => Rate::ZERO,
                (least, _) if least > steps => self.hyper.saturating_mul((least - steps).into()),
                _ => self.additive,
            };
        self.target = self.target.saturating_add(step).min(self.line);
        self.rate = self.target - (self.target - self.rate) / 2;
        if self.rate == self.line {
            self.next_increase = Time::MAX;
        }
    }
}

impl Controller for Sender {
    fn allowance(&mut self, now: Time) -> Allowance {
        self.catch_up(now);
        Allowance::new(self.rate, Bytes::MAX)
    }

    fn on_cnp(&mut self, now: Time) {
        self.catch_up(now);
        let Dcqcn { gain, alpha_interval, increase_interval, min_rate, .. } = self.config;
        let quiet = self.last_cnp.replace(now).map_or(Time::ZERO, |last| now - last);
        self.alpha *= libm::pow(1.0 - gain, (quiet.as_ps() / alpha_interval.as_ps()) as f64);
        self.target = self.rate;
        self.rate = self.rate.scaled(1.0 - self.alpha / 2.0).max(min_rate).min(self.target);
        self.alpha = (1.0 - gain) * self.alpha + gain;
        (self.timer_steps, self.byte_steps, self.bytes_since_increase) = (0, 0, Bytes::ZERO);
        self.next_increase = now.saturating_add(increase_interval);
        self.cuts += 1;
    }

    fn on_sent(&mut self, sent: &Sent) {
        self.catch_up(sent.now);
        if self.next_increase == Time::MAX {
            return;
        }
        self.bytes_since_increase += sent.size;
        if self.bytes_since_increase >= self.config.increase_bytes {
            self.bytes_since_increase = Bytes::ZERO;
            self.byte_steps += 1;
            self.increase();
        }
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("dcqcn", "rate_cuts", self.cuts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sender() -> Box<dyn Controller> {
        Dcqcn::default().connect(&Path { line_rate: PAPER_RATE, ..Path::default() }).unwrap()
    }

    fn mbps_at(sender: &mut dyn Controller, us: u64) -> u64 {
        sender.allowance(Time::from_us(us)).rate.as_bps() / 1_000_000
    }

    #[test]
    fn a_cut_halves_the_rate_and_fast_recovery_halves_the_distance_back() {
        let mut sender = sender();
        sender.on_cnp(Time::ZERO);
        let rates = [0, 54, 55, 110, 165].map(|us| mbps_at(&mut *sender, us));
        assert_eq!(rates, [20_000, 20_000, 30_000, 35_000, 37_500]);
        assert_eq!(mbps_at(&mut *sender, 1_000_000_000), 40_000);
    }

    #[test]
    fn after_fast_recovery_the_target_rises_by_the_additive_step() {
        let mut sender = sender();
        sender.on_cnp(Time::ZERO);
        sender.on_cnp(Time::ZERO);
        let (earlier, later) = (mbps_at(&mut *sender, 55 * 40), mbps_at(&mut *sender, 55 * 50));
        assert_eq!(later - earlier, 10 * 40);
    }

    #[test]
    fn a_quiet_spell_softens_the_next_cut() {
        let mut sender = sender();
        sender.on_cnp(Time::ZERO);
        sender.on_cnp(Time::from_us(55 * 256));
        // Alpha has decayed to (255/256)^256, about 1/e.
        assert_eq!(mbps_at(&mut *sender, 55 * 256), 32_656);
    }

    #[test]
    fn the_byte_counter_raises_the_rate_without_the_timer() {
        let mut sender = sender();
        sender.on_cnp(Time::ZERO);
        sender.on_sent(&Sent { now: Time::ZERO, size: Bytes::new(10_000_000) });
        assert_eq!(mbps_at(&mut *sender, 0), 30_000);
    }
}
