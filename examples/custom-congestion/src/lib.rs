//! A congestion control in a crate of its own. It reads the header that `custom-switch` writes.

use custom_switch::LongestQueue;
use packetloom::fabric::congestion::{Ack, Allowance, CongestionModel, Controller, Feedback, Path};
use packetloom::fabric::{Counters, Setup};
use packetloom::units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A window that gives up its share of the queue that `fair` switches report.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Drain {
    /// How much of the queue to drain in one round trip, from 0 to 1.
    pub gain: f64,
}

impl Default for Drain {
    fn default() -> Self {
        Self { gain: 0.5 }
    }
}

impl CongestionModel for Drain {
    fn feedback(&self) -> Feedback {
        let mut feedback = Feedback::default();
        feedback.reads_acks = true;
        feedback
    }

    fn connect(&self, path: &Path) -> Option<Box<dyn Controller>> {
        let pipe = path.line_rate.bytes_in(path.round_trip).max(path.mtu);
        Some(Box::new(Sender {
            window: pipe,
            pipe,
            mtu: path.mtu,
            round_end: 0,
            gain: self.gain,
            cuts: 0,
        }))
    }

    fn check(&self, _: &Setup) -> Result<(), String> {
        let is_valid = (0.0..=1.0).contains(&self.gain);
        is_valid.then_some(()).ok_or_else(|| "drain's gain must be from 0 to 1".into())
    }
}

struct Sender {
    window: Bytes,
    /// What the idle route holds.
    pipe: Bytes,
    mtu: Bytes,
    round_end: u64,
    gain: f64,
    cuts: u64,
}

impl Controller for Sender {
    fn allowance(&mut self, _now: Time) -> Allowance {
        Allowance::new(Rate::MAX, self.window)
    }

    fn on_ack(&mut self, ack: &Ack<'_>) {
        if ack.acked_packets <= self.round_end {
            return;
        }
        self.round_end = ack.sent_packets;
        if let Some(LongestQueue(queue)) = ack.header() {
            // Everybody's windows together are the pipe and the queue.
            let queued_share = queue.get() as f64 / (queue + self.pipe).get() as f64;
            self.window = self.window.scaled(1.0 - self.gain * queued_share).max(self.mtu);
            self.cuts += 1;
        } else {
            self.window = (self.window + self.mtu).min(self.pipe);
        }
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("drain", "window_cuts", self.cuts);
    }
}

#[test]
fn conforms() {
    let mut models = packetloom::fabric::Models::default();
    models.switch = std::sync::Arc::new(custom_switch::Fair { stamp_above: Bytes::from_kib(16) });
    models.congestion = std::sync::Arc::new(Drain::default());
    packetloom::fabric::conformance::check(&models).unwrap();
}
