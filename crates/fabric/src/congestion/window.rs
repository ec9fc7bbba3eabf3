//! What the rate-based algorithms share: a bounded rate, and a window that may go with it.

use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Allowance, Path};

/// Whether a rate-based algorithm also limits what is unacknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WindowRule {
    /// It does not.
    None,
    /// To the base window.
    Fixed,
    /// To the base window times its share of the line rate.
    Scaled,
}

/// The round trip and the window of an idle fabric.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Baseline {
    /// The base round trip. By default that of each queue pair's own route.
    pub round_trip: Option<Time>,
    /// If false, the default round trip is that of the longest route in the fabric.
    pub per_path: bool,
    /// The base window. By default the line rate times the base round trip.
    pub window: Option<Bytes>,
}

impl Default for Baseline {
    fn default() -> Self {
        Self { round_trip: None, per_path: true, window: None }
    }
}

impl Baseline {
    pub(super) fn round_trip(&self, path: &Path) -> Time {
        let usual = if self.per_path { path.round_trip } else { path.longest_round_trip };
        self.round_trip.unwrap_or(usual).max(Time::from_ns(1))
    }

    pub(super) fn window(&self, path: &Path) -> Bytes {
        let usual = || path.line_rate.bytes_in(self.round_trip(path));
        self.window.unwrap_or_else(usual).max(Bytes::new(1))
    }
}

/// One queue pair's rate, in bits per second, kept between a floor and the line rate.
#[derive(Clone, Copy)]
pub(super) struct BoundedRate {
    rate: f64,
    line: f64,
    floor: f64,
    rule: WindowRule,
    base_window: Bytes,
}

impl BoundedRate {
    /// At line rate.
    pub(super) fn new(path: &Path, min_rate: Rate, rule: WindowRule, base: &Baseline) -> Self {
        let line = path.line_rate.as_bps() as f64;
        let floor = (min_rate.as_bps() as f64).min(line);
        Self { rate: line, line, floor, rule, base_window: base.window(path) }
    }

    pub(super) fn rate(&self) -> f64 {
        self.rate
    }

    pub(super) fn line(&self) -> f64 {
        self.line
    }

    pub(super) fn set(&mut self, rate: f64) {
        self.rate = rate.max(self.floor).min(self.line);
    }

    /// A step of increase: `stated`, or else `share` of the line rate.
    pub(super) fn step(&self, stated: Option<Rate>, share: f64) -> f64 {
        stated.map_or(self.line * share, |step| step.as_bps() as f64)
    }

    pub(super) fn allowance(&self) -> Allowance {
        let window = match self.rule {
            WindowRule::None => Bytes::MAX,
            WindowRule::Fixed => self.base_window,
            WindowRule::Scaled => {
                Bytes::new((self.base_window.get() as f64 * self.rate / self.line) as u64)
            }
        };
        Allowance::new(Rate::from_bps(self.rate as u64), window)
    }
}
