//! Broken links and switches, and deadlock.

use packetloom_fabric::Outcome;
use packetloom_fabric::config::{Fault, FlowControl, Recovery};
use packetloom_topology::{Builder, Settings};
use packetloom_units::{Bytes, Rate, Time};

use crate::bench::*;

pub fn on_link(a: &str, b: &str, effect: impl FnOnce(&mut Fault)) -> Fault {
    let mut fault = Fault::default();
    fault.link = Some([a.into(), b.into()]);
    effect(&mut fault);
    fault
}

pub fn payload_between(setup: &Setup, outcome: &Outcome, from: &str, to: &str) -> u64 {
    let (from, to) = (setup.topology.find(from).unwrap(), setup.topology.find(to).unwrap());
    let cables = setup.topology.ports(from).filter(|cable| cable.peer == to);
    cables.map(|cable| outcome.links[cable.link.index()].payload.get()).sum()
}

#[test]
fn losing_everything_names_the_flow_and_its_retries() {
    let mut setup = star(2);
    setup.faults.push(on_link("host0", "leaf0", |fault| fault.loss = Some(1.0)));
    let outcome = run(&setup, [flow(0, 1, MIB)]);
    let cause = cause_of_stuck(&outcome);
    assert!(cause.contains("the flow of 1MiB from rank 0 (host0) to rank 1 (host1)"), "{cause}");
    assert!(cause.contains("its 15 retries were exhausted"), "{cause}");
    assert_eq!((outcome.totals.timeouts, outcome.totals.flows_unfinished), (16, 1));
}

#[test]
fn a_flow_that_is_delivered_but_never_acknowledged_is_complete() {
    let mut setup = star(2);
    let cut = |fault: &mut Fault| (fault.at, fault.down) = (Time::from_ns(500), true);
    setup.faults.push(on_link("host0", "leaf0", cut));
    let record = complete(&setup, [flow(0, 1, MTU)]).flows.to_vec().unwrap()[0];
    assert_eq!((record.delivered, record.acked), (Some(closed_form(1, 2)), None));
}

#[test]
fn random_loss_has_its_rate_and_is_recovered() {
    let mut setup = star(2);
    setup.nic.recovery = Some(Recovery::Selective);
    setup.faults.push(on_link("host0", "leaf0", |fault| fault.loss = Some(0.05)));
    let totals = complete(&setup, [flow(0, 1, 20_000 * MTU)]).totals;
    let sent = 20_000 + totals.retransmitted_packets + totals.acks;
    assert!((totals.drops as f64 / sent as f64 - 0.05).abs() < 0.005, "{totals:?}");
}

#[test]
fn a_slow_link_is_slow_only_while_its_fault_lasts() {
    let mut setup = star(2);
    setup.faults.push(on_link("host0", "leaf0", |fault| {
        (fault.rate, fault.until) = (Some(Rate::from_gbps(100)), Some(PACKET * 400));
    }));
    assert_eq!(finish(&complete(&setup, [flow(0, 1, MIB)])), closed_form(256 + 300, 2));
}

#[test]
fn traffic_leaves_a_dead_switch_after_convergence_and_comes_back_with_it() {
    let mut setup = leaf_spine(2, 2, 1);
    (setup.routing.convergence, setup.nic.timeout) = (Time::from_us(30), Some(Time::from_us(50)));
    let healthy = complete(&setup, [flow(0, 1, 32 * MIB)]);
    let is_on_first = payload_between(&setup, &healthy, "leaf0", "spine0") > 0;
    let (used, spare) = if is_on_first { ("spine0", "spine1") } else { ("spine1", "spine0") };
    let mut fault = Fault::default();
    (fault.switch, fault.down) = (Some(used.into()), true);
    (fault.at, fault.until) = (Time::from_us(100), Some(Time::from_us(400)));
    setup.faults.push(fault);
    let outcome = complete(&setup, [flow(0, 1, 32 * MIB)]);
    let detour = Rate::from_gbps(400)
        .time_to_send(Bytes::new(payload_between(&setup, &outcome, "leaf0", spare)));
    assert!(detour.as_ps().abs_diff(Time::from_us(300).as_ps()) <= PACKET.as_ps(), "{detour}");
    let delay = finish(&outcome) - finish(&healthy);
    assert!((Time::from_us(30)..Time::from_us(60)).contains(&delay), "{delay}");
}

#[test]
fn a_link_that_is_down_from_the_start_loses_nothing() {
    let mut setup = leaf_spine(2, 2, 8);
    setup.faults.push(on_link("leaf0", "spine1", |fault| fault.down = true));
    let outcome = complete(&setup, (0..8).map(|src| flow(src, src + 8, MIB)));
    assert_eq!(outcome.totals.drops, 0);
    assert_eq!(payload_between(&setup, &outcome, "leaf0", "spine0"), 8 * MIB);
}

#[test]
fn a_pair_that_a_lasting_fault_parts_is_refused_and_a_passing_one_is_waited_out() {
    let mut setup = star(2);
    setup.faults.push(on_link("host1", "leaf0", |fault| fault.down = true));
    let mut parted = setup.clone();
    parted.jobs.push(job(&setup, [flow(0, 1, MIB)]));
    assert!(parted.checked().err().unwrap().message.contains("no route"));
    setup.faults[0].until = Some(Time::from_ms(1));
    assert!(finish(&complete(&setup, [flow(0, 1, MIB)])) > Time::from_ms(1));
}

#[test]
fn a_fault_that_names_nothing_is_refused_by_its_key() {
    let mut setup = star(2);
    setup.faults.push(on_link("host0", "host1", |fault| fault.down = true));
    let error = setup.checked().err().unwrap();
    assert_eq!((&*error.key, &*error.message), ("fault.0.link", "no cable joins host0 and host1"));
}

/// Each switch has `hosts` hosts, which send two switches on.
fn two_hops_round_a_ring(switches: u32, hosts: u32, flow_control: FlowControl) -> Outcome {
    let mut builder = Builder::new(&Settings::default());
    let ring: Vec<_> = (0..switches).map(|index| builder.add_switch(format!("s{index}"))).collect();
    for index in 0..switches * hosts {
        let host = builder.add_host(format!("host{index}"), 1, 1);
        builder.connect(builder.nic(host, 0), ring[(index / hosts) as usize], cable(MICROSECOND));
    }
    for (index, &switch) in ring.iter().enumerate() {
        builder.connect(switch, ring[(index + 1) % ring.len()], cable(MICROSECOND));
    }
    let mut setup = ideal(builder.build().unwrap());
    setup.switch.flow_control = flow_control;
    let count = switches * hosts;
    run(&setup, (0..count).map(|src| flow(src, (src + 2 * hosts) % count, 32 * MIB)))
}

#[test]
fn a_ring_of_full_buffers_is_named() {
    // In a ring of four, two hops lead either way, so several hosts are needed to fill one way.
    for (switches, hosts) in [(4, 8), (5, 2)] {
        for flow_control in [FlowControl::Credit, FlowControl::Pfc] {
            let outcome = two_hops_round_a_ring(switches, hosts, flow_control);
            let cause = cause_of_stuck(&outcome);
            assert!(cause.starts_with("deadlock"), "{cause}");
            assert_eq!(cause.matches(" -> ").count(), switches as usize, "{cause}");
            assert_eq!(outcome.totals.drops, 0);
        }
    }
}
