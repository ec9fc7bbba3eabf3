//! HPCC, after Li et al., "HPCC: High Precision Congestion Control", SIGCOMM 2019.

use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::window::BoundedRate;
use super::{
    Ack, Allowance, Baseline, CongestionModel, Controller, Feedback, Path, WindowRule, checks,
};
use crate::config::Setup;
use crate::packet::HopRecord;
use crate::stats::Counters;

/// Switches report each link's load in every packet, and the sender steers the busiest link to
/// just below full. Count the telemetry's 42 bytes in the NIC's `header`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Hpcc {
    /// The load to hold the busiest link at.
    pub target_load: f64,
    /// Round trips of additive increase before the rate jumps to the target.
    pub max_stage: u32,
    /// Added at each change, for fairness. By default 0.04% of the line rate.
    pub additive_increase: Option<Rate>,
    /// Reacts to every ACK, and not only to one in each round trip.
    pub fast_react: bool,
    /// The rate is never cut below this.
    pub min_rate: Rate,
    /// Whether there is a window as well.
    pub window: WindowRule,
    /// The time over which load is averaged, and the size of the window.
    pub base: Baseline,
}

impl Default for Hpcc {
    fn default() -> Self {
        Self {
            target_load: 0.95,
            max_stage: 5,
            additive_increase: None,
            fast_react: true,
            min_rate: Rate::from_mbps(100),
            window: WindowRule::Scaled,
            base: Baseline::default(),
        }
    }
}

impl CongestionModel for Hpcc {
    fn feedback(&self) -> Feedback {
        Feedback { reads_acks: true, telemetry: true, ..Feedback::default() }
    }

    fn connect(&self, path: &Path) -> Option<Box<dyn Controller>> {
        let rate = BoundedRate::new(path, self.min_rate, self.window, &self.base);
        Some(Box::new(Sender {
            rate,
            reference: rate.line(),
            load: 1.0,
            stage: 0,
            round_end: 0,
            hops: SmallVec::new(),
            round_trip: self.base.round_trip(path).as_ps() as f64,
            drain_time: self.base.window(path).get() as f64 * BIT_PICOSECONDS / rate.line(),
            step: rate.step(self.additive_increase, 0.0004),
            target_load: self.target_load,
            max_stage: self.max_stage,
            fast_react: self.fast_react,
            has_seen_queue: false,
            cuts: 0,
        }))
    }

    fn idle_load(&self) -> f64 {
        self.target_load
    }

    fn check_reordering(&self) -> Result<(), String> {
        Err("hpcc compares each link's report with the one before, so it needs one path for each \
             queue pair: set routing.balance to ecmp"
            .into())
    }

    fn check(&self, _: &Setup) -> Result<(), String> {
        checks::shares("hpcc", &[("target_load", self.target_load)])?;
        checks::min_rate("hpcc", self.min_rate)
    }
}

/// The picoseconds that a byte takes at 1 bit/s.
const BIT_PICOSECONDS: f64 = 8e12;

/// Times are in picoseconds and rates in bits per second.
struct Sender {
    rate: BoundedRate,
    /// The rate at the start of this round trip. Reacting to it, and not to the present rate,
    /// keeps the many ACKs that report one queue from each cutting again.
    reference: f64,
    /// The paper's U: the busiest link's traffic and queue, over what it can carry.
    load: f64,
    stage: u32,
    round_end: u64,
    hops: SmallVec<[HopRecord; 5]>,
    round_trip: f64,
    /// A queue that takes this long to drain counts as a full link's load.
    drain_time: f64,
    step: f64,
    target_load: f64,
    max_stage: u32,
    fast_react: bool,
    has_seen_queue: bool,
    cuts: u64,
}

impl Sender {
    /// A link's load between two of its records, and the time between them. `None` if they cannot
    /// be from one link, as after a change of route.
    fn measure(&self, before: &HopRecord, after: &HopRecord) -> Option<(f64, f64)> {
        let span = after.time.as_ps().checked_sub(before.time.as_ps())? as f64;
        let sent = after.sent.get().checked_sub(before.sent.get())? as f64;
        let byte_time = BIT_PICOSECONDS / after.rate.as_bps() as f64;
        let traffic = sent * byte_time / span;
        let queue = before.queued.min(after.queued).get() as f64 * byte_time / self.drain_time;
        (traffic < 2.0).then_some((traffic + queue, span))
    }

    /// Folds the busiest link's load into the average.
    fn observe(&mut self, telemetry: &[HopRecord]) {
        let links = self.hops.iter().zip(telemetry).filter_map(|(old, new)| self.measure(old, new));
        if let Some((load, span)) =
            links.reduce(|most, link| if link.0 > most.0 { link } else { most })
        {
            self.load += (load - self.load) * (span / self.round_trip).min(1.0);
        }
    }
}

impl Controller for Sender {
    fn allowance(&mut self, _now: Time) -> Allowance {
        self.rate.allowance()
    }

    fn on_ack(&mut self, ack: &Ack<'_>) {
        let ends_round = ack.acked_packets > self.round_end;
        if ack.telemetry.is_empty() || !(ends_round || self.fast_react) {
            return;
        }
        if ends_round {
            self.round_end = ack.sent_packets;
        }
        if self.hops.len() != ack.telemetry.len() {
            self.hops = SmallVec::from_slice(ack.telemetry);
            return;
        }
        self.observe(ack.telemetry);
        self.has_seen_queue |= ack.telemetry.iter().any(|hop| hop.queued > Bytes::ZERO);
        self.hops.copy_from_slice(ack.telemetry);

        let jumps = self.load >= self.target_load || self.stage >= self.max_stage;
        let factor = if jumps { self.target_load / self.load } else { 1.0 };
        self.rate.set(self.reference * factor + self.step);
        if ends_round {
            self.cuts += u64::from(self.has_seen_queue && self.rate.rate() < self.reference);
            self.reference = self.rate.rate();
            self.stage = if jumps { 0 } else { self.stage + 1 };
        }
    }

    fn has_met_congestion(&self) -> bool {
        self.has_seen_queue
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("hpcc", "rate_cuts", self.cuts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::congestion::script::{LINE, Script};

    /// The record at the end of round trip `round` of a link that carries `percent` of its rate.
    fn hop(round: u64, percent: u64, queued: u64) -> HopRecord {
        HopRecord::new(
            Time::from_us(8 * round),
            Bytes::new(1000 * percent * round),
            Bytes::new(queued),
            LINE,
        )
    }

    #[test]
    fn the_busiest_link_sets_the_rate_and_the_window() {
        let mut script = Script::new(&Hpcc::default());
        assert_eq!(script.ack_with(&[hop(1, 50, 0), hop(1, 100, 90_000)]).mbps(), 100_000);
        // A full link and the shorter of two queues, 0.9 of a window, are a load of 1.9.
        assert_eq!(script.ack_with(&[hop(2, 50, 0), hop(2, 100, 300_000)]).mbps(), 50_040);
        assert_eq!(script.window(), 50_040);
    }

    #[test]
    fn acks_of_one_round_trip_do_not_cut_twice() {
        let mut script = Script::new(&Hpcc::default());
        script.in_flight = 100;
        let rates = [1, 2, 3, 4].map(|round| script.ack_with(&[hop(round, 100, 90_000)]).mbps());
        assert_eq!(rates, [100_000, 50_040, 50_040, 50_040]);
    }

    #[test]
    fn a_free_link_is_probed_by_steps_and_then_taken_in_one_jump() {
        let mut script = Script::new(&Hpcc { max_stage: 2, ..Hpcc::default() });
        script.ack_with(&[hop(1, 76, 114_000)]).ack_with(&[hop(2, 76, 114_000)]);
        let rates = [3, 4, 5].map(|round| script.ack_with(&[hop(round, 76, 0)]).mbps());
        assert_eq!(rates, [50_080, 50_120, 62_690]);
    }

    #[test]
    fn a_record_from_another_link_is_not_taken_for_load() {
        let mut script = Script::new(&Hpcc::default());
        script.ack_with(&[hop(1, 50, 0)]).ack_with(&[hop(2, 50, 0)]);
        assert_eq!(script.ack_with(&[hop(3, 9000, 0)]).mbps(), 100_000);
    }
}
