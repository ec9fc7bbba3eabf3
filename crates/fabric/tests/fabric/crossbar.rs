//! The input-queued switch against queueing theory.

use std::sync::Arc;

use packetloom_fabric::{config::FlowControl, switch::InputQueued};
use packetloom_units::{Bytes, Purpose, Random};

use crate::bench::*;

fn crossbar(hosts: u32, change: impl FnOnce(&mut InputQueued)) -> Setup {
    let (mut setup, mut model) = (star(hosts), InputQueued::default());
    change(&mut model);
    setup.models.switch = Arc::new(model);
    setup
}

/// The share of line rate that `ports` saturated inputs get, each packet going to any of `ports`
/// outputs. It is taken over a time in which no input runs dry.
fn throughput(ports: u32, change: impl FnOnce(&mut InputQueued)) -> f64 {
    let (slots, mut random) = (u64::from(64_000 / ports), Random::new(1, Purpose::Traffic, 0));
    let mut setup = crossbar(2 * ports, change);
    // The theory is for queues without limit.
    (setup.switch.flow_control, setup.switch.credit.buffer) =
        (FlowControl::Credit, Some(Bytes::from_mib(16)));
    let senders = (0..ports).cycle().take(ports as usize * slots as usize);
    let flows = senders.map(|src| flow(src, ports + random.below(ports.into()) as u32, MTU));
    let mut options = on_threads(1);
    options.stop_at = Some(closed_form(slots, 2));
    let outcome = simulation(&setup, flows).run(&options).unwrap();
    outcome.totals.payload_bytes_delivered as f64 / (u64::from(ports) * slots * MTU) as f64
}

#[test]
fn one_queue_at_each_input_gives_karols_throughputs() {
    // Karol, Hluchyj and Morgan, 1987. The limit is 2 − √2, or 0.586.
    for (ports, expected) in [(2, 0.75), (4, 0.655), (8, 0.618), (64, 0.59)] {
        let found = throughput(ports, |model| model.virtual_output_queues = false);
        assert!((found - expected).abs() < 0.007, "{ports} ports: {found}");
    }
}

#[test]
fn virtual_output_queues_give_nearly_all() {
    for ports in [2, 8] {
        let found = throughput(ports, |_| {});
        assert!(found > 0.97, "{ports} ports: {found}");
    }
}

#[test]
fn speedup_makes_up_for_one_queue() {
    let found = throughput(8, |model| {
        (model.virtual_output_queues, model.speedup, model.output_packets) = (false, 2.0, 64)
    });
    assert!(found > 0.95, "{found}");
}

#[test]
fn flows_that_do_not_meet_take_their_closed_form() {
    let outcome = complete(&crossbar(8, |_| {}), (0..8).map(|src| flow(src, (src + 1) % 8, MIB)));
    assert_eq!(finish(&outcome), closed_form(256, 2));
}

#[test]
fn inputs_share_an_output_equally() {
    let outcome = complete(&crossbar(9, |_| {}), (1..9).map(|src| flow(src, 0, MIB)));
    let first =
        outcome.flows.to_vec().unwrap().iter().filter_map(|flow| flow.delivered).min().unwrap();
    assert_eq!((first, finish(&outcome)), (closed_form(2048 - 7, 2), closed_form(2048, 2)));
}
