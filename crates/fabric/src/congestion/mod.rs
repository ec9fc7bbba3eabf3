//! Congestion control: how fast, and how far ahead of its ACKs, a queue pair may send.
//!
//! A controller does no I/O and owns no clock or timer. Every call says what time it is, and a
//! controller catches up with its timers then. So one can be tested alone, with scripted ACKs.

mod checks;
mod dcqcn;
mod dcqcn_ns3;
mod dctcp;
mod events;
mod hpcc;
mod nscc;
#[cfg(test)]
mod script;
mod swift;
mod timely;
mod window;

use std::fmt::Debug;

use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Setup;
use crate::stats::Counters;

pub use dcqcn::Dcqcn;
pub use dcqcn_ns3::DcqcnNs3;
pub use dctcp::Dctcp;
pub use events::{Ack, Loss, LossCause, Path, Sent, Uplinks};
pub use hpcc::Hpcc;
pub use nscc::Nscc;
pub use swift::Swift;
pub use timely::Timely;
pub use window::{Baseline, WindowRule};

/// An algorithm with its parameters. It makes a controller for each queue pair.
pub trait CongestionModel: Debug + Send + Sync {
    /// What the receiver and the switches must tell it.
    fn feedback(&self) -> Feedback;

    /// The controller of a new queue pair, or `None` to leave that at line rate.
    fn connect(&self, path: &Path) -> Option<Box<dyn Controller>>;

    /// Whether it reads a path's times or `hops`. If not, connections open sooner: their routes
    /// are not traced, and those may be the longest route's.
    fn reads_route(&self) -> bool {
        true
    }

    /// The share of the line rate that it allows a flow on an idle fabric.
    fn idle_load(&self) -> f64 {
        1.0
    }

    /// Refuses a balancer that moves a connection between paths, saying why.
    fn check_reordering(&self) -> Result<(), String> {
        Ok(())
    }

    /// Refuses bad parameters, or a run in which this algorithm makes no sense, saying why.
    fn check(&self, _setup: &Setup) -> Result<(), String> {
        Ok(())
    }

    /// Whether it can ever hold a sender below its line rate.
    fn limits_rate(&self) -> bool {
        true
    }

    /// About how much a connection sends at the rate to which it was cut, once the congestion is
    /// over. Only the hybrid level asks.
    fn bytes_to_recover(&self) -> Bytes {
        Bytes::ZERO
    }
}

/// The state of one queue pair's congestion control.
pub trait Controller: Send {
    /// What the queue pair may do from `now` on. Asked at the start and after every other call.
    fn allowance(&mut self, now: Time) -> Allowance;

    /// An ACK has arrived.
    fn on_ack(&mut self, _ack: &Ack<'_>) {}

    /// A congestion notification has arrived.
    fn on_cnp(&mut self, _now: Time) {}

    /// A packet has been sent.
    fn on_sent(&mut self, _sent: &Sent) {}

    /// Data will have to be sent again.
    fn on_loss(&mut self, _loss: &Loss) {}

    /// False while all that it has done is keep to its [idle load](CongestionModel::idle_load).
    /// Such a queue pair does not count as throttled.
    fn has_met_congestion(&self) -> bool {
        true
    }

    /// Adds its own statistics, when the queue pair is freed.
    fn report(&self, _counters: &mut Counters) {}
}

/// The limits on one queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allowance {
    /// Packets are spaced to this rate, headers included.
    pub rate: Rate,
    /// A packet may start while less payload than this is unacknowledged, or none is.
    pub window: Bytes,
}

impl Allowance {
    /// A rate and a window. `Rate::MAX` and `Bytes::MAX` limit nothing.
    pub fn new(rate: Rate, window: Bytes) -> Self {
        Self { rate, window }
    }
}

/// What an algorithm needs to be told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Feedback {
    /// It learns from ACKs, so by default every packet gets one, and a marked packet always does.
    pub reads_acks: bool,
    /// The receiver answers a mark with a CNP, at most once in this time for each queue pair.
    pub cnp_interval: Option<Time>,
    /// Each switch adds a [`HopRecord`](crate::HopRecord) to each data packet.
    pub telemetry: bool,
    /// Until its first CNP a controller allows the line rate with no window, and heeds nothing.
    /// It is then not made before that, which spares most short connections one.
    pub waits_for_cnp: bool,
}

impl Feedback {
    /// Whether the algorithm heeds ACKs or CNPs, as all but [`LineRate`] do.
    pub fn is_read(&self) -> bool {
        self.reads_acks || self.cnp_interval.is_some()
    }
}

/// No congestion control: every queue pair sends at line rate, and flow control does the rest.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LineRate {}

impl CongestionModel for LineRate {
    fn feedback(&self) -> Feedback {
        Feedback::default()
    }

    fn connect(&self, _: &Path) -> Option<Box<dyn Controller>> {
        None
    }

    fn reads_route(&self) -> bool {
        false
    }

    fn limits_rate(&self) -> bool {
        false
    }
}
