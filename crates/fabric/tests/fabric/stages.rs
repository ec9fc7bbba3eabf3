//! What a stage can do: hold buffer, multicast, and carry a header back to the sender.

use std::collections::VecDeque;
use std::sync::Arc;

use packetloom_fabric::config::FlowControl::{Credit, Pfc};
use packetloom_fabric::congestion::{Ack, Allowance, CongestionModel, Controller, Feedback, Path};
use packetloom_fabric::switch::{Frame, Held, Stage, StageContext, StageModel};
use packetloom_fabric::{Counters, Header, Kind, Packet};
use packetloom_units::{Bytes, Rate, Time};
use serde::{Deserialize, Serialize};

use crate::bench::*;

/// Works on one data packet at a time, for four packet times, and sends on `copies` of it.
#[derive(Debug, Default)]
struct Mill {
    copies: usize,
    waiting: VecDeque<(Packet, Held)>,
}

#[derive(Serialize, Deserialize)]
struct Milled(u64);

impl Header for Milled {
    const NAME: &'static str = "milled";
}

impl StageModel for Mill {
    fn at_switch(&self, _: &Frame) -> Option<Box<dyn Stage>> {
        Some(Box::new(Mill { copies: self.copies, ..Mill::default() }))
    }
}

impl Stage for Mill {
    fn on_packet(&mut self, packet: Packet, switch: &mut StageContext<'_>) {
        if packet.kind() != Kind::Data {
            return switch.forward(packet);
        }
        if self.waiting.is_empty() {
            switch.set_timer(switch.now() + PACKET * 4, 0);
        }
        self.waiting.extend(switch.hold(&packet).map(|held| (packet, held)));
    }

    fn on_timer(&mut self, _: u32, switch: &mut StageContext<'_>) {
        let (mut packet, held) = self.waiting.pop_front().unwrap();
        switch.release(held);
        packet.set_header(&Milled(packet.sequence().into()));
        (0..self.copies).for_each(|_| switch.inject(packet.clone(), None));
        if !self.waiting.is_empty() {
            switch.set_timer(switch.now() + PACKET * 4, 0);
        }
    }
}

/// Adds up the headers that come back.
#[derive(Debug, Default)]
struct Reader(u64);

impl CongestionModel for Reader {
    fn feedback(&self) -> Feedback {
        let mut feedback = Feedback::default();
        feedback.reads_acks = true;
        feedback
    }

    fn connect(&self, _: &Path) -> Option<Box<dyn Controller>> {
        Some(Box::new(Reader(0)))
    }
}

impl Controller for Reader {
    fn allowance(&mut self, _: Time) -> Allowance {
        Allowance::new(Rate::MAX, Bytes::MAX)
    }

    fn on_ack(&mut self, ack: &Ack<'_>) {
        self.0 += ack.header::<Milled>().unwrap().0;
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("reader", "sum", self.0);
    }
}

#[test]
fn held_buffer_slows_the_sender_and_loses_nothing() {
    for flow_control in [Pfc, Credit] {
        let mut setup = star(2);
        setup.switch.flow_control = flow_control;
        setup.switch.pfc.pause_above = Some(Bytes::new(50 * MTU));
        setup.models.stage = Some(Arc::new(Mill { copies: 2, ..Mill::default() }));
        let outcome = complete(&setup, [flow(0, 1, 1000 * MTU)]);
        assert_eq!(finish(&outcome), closed_form(4 * 1000 + 1, 2), "{flow_control:?}");
        assert!(outcome.totals.pfc_pauses + outcome.totals.credit_stalls > 0);
        assert_eq!((outcome.totals.drops, outcome.totals.data_packet_hops), (0, 3000));
    }
}

#[test]
fn a_header_comes_back_in_the_ack() {
    let mut setup = star(2);
    setup.models.stage = Some(Arc::new(Mill { copies: 1, ..Mill::default() }));
    setup.models.congestion = Arc::new(Reader::default());
    let outcome = complete(&setup, [flow(0, 1, 100 * MTU)]);
    assert_eq!(outcome.counters.get("reader", "sum"), 99 * 100 / 2);
}

/// Breaks the rule that a packet is handed back.
#[derive(Debug)]
struct Thief;

impl StageModel for Thief {
    fn at_switch(&self, _: &Frame) -> Option<Box<dyn Stage>> {
        Some(Box::new(Thief))
    }
}

impl Stage for Thief {
    fn on_packet(&mut self, _: Packet, _: &mut StageContext<'_>) {}
}

#[test]
fn a_packet_that_vanishes_fails_the_run() {
    let mut setup = star(2);
    setup.models.stage = Some(Arc::new(Thief));
    setup.nic.retries = 0;
    let violation = simulation(&setup, [flow(0, 1, 100)]).run(&on_threads(1)).unwrap_err();
    assert!(violation.to_string().starts_with("data was not conserved: 100 bytes sent against 0"));
}
