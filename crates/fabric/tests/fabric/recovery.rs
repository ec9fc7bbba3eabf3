//! Losses and reordering, planted in the switch by a stage.

use std::sync::Arc;

use packetloom_fabric::config::{FlowControl, Recovery};
use packetloom_fabric::switch::{Frame, Stage, StageContext, StageModel};
use packetloom_fabric::{Kind, Packet};
use packetloom_units::{Bytes, Time};

use crate::bench::*;

const TIMEOUT: Time = Time::from_us(200);
const PACKETS: u64 = 100;
const BOTH: [Recovery; 2] = [Recovery::GoBackN, Recovery::Selective];

/// Loses the first packet of each listed kind and number, and lets one data packet be overtaken.
#[derive(Clone, Debug, Default)]
struct Gremlin {
    to_lose: Vec<(Kind, u32)>,
    to_delay: Option<u32>,
    delayed: Option<Packet>,
}

impl StageModel for Gremlin {
    fn at_switch(&self, _: &Frame) -> Option<Box<dyn Stage>> {
        Some(Box::new(self.clone()))
    }
}

impl Stage for Gremlin {
    fn on_packet(&mut self, packet: Packet, switch: &mut StageContext<'_>) {
        let name = (packet.kind(), packet.sequence());
        if let Some(index) = self.to_lose.iter().position(|&listed| listed == name) {
            self.to_lose.remove(index);
            switch.lose(&packet);
        } else if self.to_delay.take_if(|number| name == (Kind::Data, *number)).is_some() {
            switch.consume(&packet);
            self.delayed = Some(packet);
        } else {
            switch.forward(packet);
            if let Some(delayed) = self.delayed.take_if(|_| name.0 == Kind::Data) {
                switch.inject(delayed, None);
            }
        }
    }
}

fn with_gremlin(recovery: Recovery, gremlin: Gremlin) -> Setup {
    let mut setup = star(2);
    setup.switch.flow_control = FlowControl::Lossy;
    (setup.nic.recovery, setup.nic.timeout) = (Some(recovery), Some(TIMEOUT));
    setup.models.stage = Some(Arc::new(gremlin));
    setup
}

/// How many timeouts late the last ACK comes, and how many packets were sent again.
fn losing(recovery: Recovery, to_lose: &[(Kind, u32)]) -> (f64, u64) {
    let setup = with_gremlin(recovery, Gremlin { to_lose: to_lose.to_vec(), ..Gremlin::default() });
    let outcome = complete(&setup, [flow(0, 1, PACKETS * MTU)]);
    assert_eq!(outcome.totals.drops, to_lose.len() as u64);
    assert_eq!(outcome.totals.payload_bytes_delivered, PACKETS * MTU);
    let delay = outcome.flows.to_vec().unwrap()[0].acked.unwrap()
        - closed_form(PACKETS, 2)
        - MICROSECOND * 2;
    (ratio(delay, TIMEOUT), outcome.totals.retransmitted_packets)
}

#[test]
fn losing_the_last_packet_or_the_last_ack_costs_one_timeout() {
    for recovery in BOTH {
        for loss in [(Kind::Data, 99), (Kind::Ack, 100)] {
            let (timeouts, _) = losing(recovery, &[loss]);
            assert!((1.0..1.05).contains(&timeouts), "{recovery:?}, {loss:?}: {timeouts}");
        }
    }
}

#[test]
fn losing_a_nak_costs_one_timeout() {
    let (timeouts, _) = losing(Recovery::GoBackN, &[(Kind::Data, 50), (Kind::Nak, 50)]);
    assert!((1.0..1.05).contains(&timeouts), "{timeouts}");
}

#[test]
fn a_loss_in_the_middle_is_mended_without_a_timeout() {
    let (late, resent) = losing(Recovery::GoBackN, &[(Kind::Data, 10)]);
    // Go-back-N resends a round trip's worth: 4.2 µs of packets.
    assert!(late < 0.05 && (50..=54).contains(&resent), "{late}, {resent}");
    let (late, resent) = losing(Recovery::Selective, &[(Kind::Data, 10)]);
    assert!(late < 0.05 && resent == 1, "{late}, {resent}");
}

#[test]
fn two_swapped_packets_make_only_go_back_n_resend() {
    let resent = BOTH.map(|recovery| {
        let setup = with_gremlin(recovery, Gremlin { to_delay: Some(7), ..Gremlin::default() });
        let totals = complete(&setup, [flow(0, 1, PACKETS * MTU)]).totals;
        assert!(totals.out_of_order_packets > 0);
        totals.retransmitted_packets
    });
    assert!(resent[0] > 0 && resent[1] == 0, "{resent:?}");
}

#[test]
fn a_packet_that_the_last_one_overtakes_is_still_acknowledged() {
    let gremlin = Gremlin { to_delay: Some(98), ..Gremlin::default() };
    let outcome =
        complete(&with_gremlin(Recovery::Selective, gremlin), [flow(0, 1, PACKETS * MTU)]);
    assert_eq!(outcome.totals.timeouts, 0);
}

#[test]
fn a_window_smaller_than_the_ack_interval_still_opens() {
    for recovery in BOTH {
        let mut setup = with_gremlin(recovery, Gremlin::default());
        (setup.nic.ack_every, setup.nic.window) = (Some(20), Some(Bytes::new(4 * MTU)));
        let outcome = complete(&setup, [flow(0, 1, PACKETS * MTU)]);
        let round = closed_form(4, 2) + MICROSECOND * 2;
        assert_eq!(finish(&outcome), round * 24 + closed_form(4, 2));
    }
}

#[test]
fn trimming_resends_exactly_what_was_trimmed_and_keeps_the_link_busy() {
    let mut setup = star(9);
    setup.switch.flow_control = FlowControl::Trim;
    setup.switch.trim.queue = Some(Bytes::new(64 * MTU));
    let outcome = complete(&setup, (1..9).map(|src| flow(src, 0, MIB)));
    let totals = outcome.totals;
    assert!(totals.trims > 0);
    assert_eq!((totals.retransmitted_packets, totals.drops, totals.timeouts), (totals.trims, 0, 0));
    assert!(ratio(finish(&outcome), closed_form(8 * 256, 2)) < 1.02);
}

#[test]
fn after_a_timeout_selective_recovery_resends_only_what_is_missing() {
    assert_eq!(losing(Recovery::Selective, &[(Kind::Data, 99)]).1, 1);
    assert_eq!(losing(Recovery::Selective, &[(Kind::Ack, 100)]).1, 1);
    let (timeouts, resent) = losing(Recovery::Selective, &[(Kind::Data, 97), (Kind::Data, 99)]);
    assert!(timeouts < 1.1 && resent == 2, "{timeouts}, {resent}");
}

#[test]
fn losing_a_resent_packet_needs_no_timeout() {
    let (timeouts, _) = losing(Recovery::GoBackN, &[(Kind::Data, 10), (Kind::Data, 10)]);
    assert!(timeouts < 0.1, "{timeouts}");
}

#[test]
fn go_back_n_finishes_an_incast_into_a_small_buffer() {
    for flow_control in [FlowControl::Lossy, FlowControl::Trim] {
        for senders in [4, 15] {
            let mut setup = star(16);
            (setup.switch.flow_control, setup.nic.header) = (flow_control, Bytes::new(64));
            setup.switch.buffer = Some(Bytes::from_kib(256));
            setup.nic.recovery = Some(Recovery::GoBackN);
            let outcome = complete(&setup, (1..=senders).map(|src| flow(src, 0, MIB)));
            assert!(finish(&outcome) < Time::from_ms(20), "{flow_control:?}: {}", finish(&outcome));
        }
    }
}
