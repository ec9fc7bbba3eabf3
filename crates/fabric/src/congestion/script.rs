//! A sender and its ACKs, for testing one controller alone.

use packetloom_units::{Bytes, Rate, Time};

use super::{Ack, CongestionModel, Controller, Loss, LossCause, Path};
use crate::packet::HopRecord;
use crate::stats::Counters;

/// 100 Gb/s and a round trip of 8 µs, which hold 100 packets of 1,000 bytes.
pub(super) struct Script {
    controller: Box<dyn Controller>,
    pub(super) now: Time,
    /// How many packets are in flight after each ACK.
    pub(super) in_flight: u64,
    acked: u64,
}

pub(super) const LINE: Rate = Rate::from_gbps(100);

impl Script {
    pub(super) fn new(model: &dyn CongestionModel) -> Self {
        let (round_trip, mtu) = (Time::from_us(8), Bytes::new(1000));
        let path = Path {
            line_rate: LINE,
            round_trip,
            reference_round_trip: round_trip,
            longest_round_trip: round_trip,
            hops: 2,
            mtu,
            ..Path::default()
        };
        Self { controller: model.connect(&path).unwrap(), now: Time::ZERO, in_flight: 0, acked: 0 }
    }

    pub(super) fn at_us(&mut self, us: u64) -> &mut Self {
        self.now = Time::from_us(us);
        self
    }

    /// Acknowledges one packet.
    pub(super) fn ack(&mut self, round_trip_us: u64, is_marked: bool) -> &mut Self {
        self.deliver(Ack { round_trip: Time::from_us(round_trip_us), is_marked, ..Ack::default() })
    }

    pub(super) fn ack_with(&mut self, telemetry: &[HopRecord]) -> &mut Self {
        self.deliver(Ack { telemetry, ..Ack::default() })
    }

    fn deliver(&mut self, ack: Ack<'_>) -> &mut Self {
        self.acked += 1;
        self.controller.on_ack(&Ack {
            now: self.now,
            newly_acked: Bytes::new(1000),
            in_flight: Bytes::new(1000 * self.in_flight),
            acked_packets: self.acked,
            sent_packets: self.acked + self.in_flight,
            ..ack
        });
        self
    }

    /// Loses one packet.
    pub(super) fn lose(&mut self, cause: LossCause) -> &mut Self {
        let (bytes, in_flight) = (Bytes::new(1000), Bytes::new(1000 * self.in_flight));
        self.controller.on_loss(&Loss { now: self.now, cause, bytes, in_flight });
        self
    }

    pub(super) fn mbps(&mut self) -> u64 {
        (self.controller.allowance(self.now).rate.as_bps() as f64 / 1e6).round() as u64
    }

    pub(super) fn window(&mut self) -> u64 {
        self.controller.allowance(self.now).window.get()
    }

    pub(super) fn counter(&self, model: &str, name: &str) -> u64 {
        let mut counters = Counters::default();
        self.controller.report(&mut counters);
        counters.get(model, name)
    }
}
