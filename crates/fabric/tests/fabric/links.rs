//! Links, buffers and flow control.

use std::sync::Arc;

use packetloom_collectives::{Flow, Start};
use packetloom_fabric::Status;
use packetloom_fabric::config::FlowControl::{Credit, Lossy, Pfc, Trim};
use packetloom_fabric::switch::{Scheduling, SharedBuffer};
use packetloom_topology::{Builder, Cable, Settings};
use packetloom_units::{Bytes, Rate, Time};

use crate::bench::*;

#[test]
fn a_lone_flow_takes_its_closed_form_under_every_flow_control() {
    for flow_control in [Pfc, Credit, Lossy, Trim] {
        let mut setup = leaf_spine(2, 2, 2);
        setup.switch.flow_control = flow_control;
        let outcome = complete(&setup, [flow(0, 3, MIB)]);
        assert_eq!(finish(&outcome), closed_form(256, 4), "{flow_control:?}");
        assert_eq!(outcome.totals.data_packet_hops, 256 * 4);
    }
}

#[test]
fn the_ideal_time_is_what_a_lone_flow_takes() {
    let rated = |gbps| Cable::new(Rate::from_gbps(gbps), MICROSECOND);
    for rates in [[100, 400], [400, 100], [200, 200]] {
        let mut setup = star_of(&rates.map(rated));
        (setup.nic.header, setup.nic.latency) = (Bytes::new(64), Time::from_ns(7));
        for bytes in [0, 1, 4095, 4096, 4097, 100_000] {
            let record = complete(&setup, [flow(0, 1, bytes)]).flows.to_vec().unwrap()[0];
            assert_eq!(record.delivered, Some(record.ideal), "{bytes} B at {rates:?}");
        }
    }
}

#[test]
fn switches_and_nics_add_their_latency_once_each() {
    let mut setup = leaf_spine(2, 1, 1);
    (setup.switch.latency, setup.nic.latency) = (Time::from_ns(300), Time::from_ns(50));
    let expected = closed_form(1, 4) + Time::from_ns(3 * 300 + 2 * 50);
    assert_eq!(finish(&complete(&setup, [flow(0, 1, MTU)])), expected);
}

#[test]
fn cutting_through_pays_for_a_packet_once_and_for_its_header_at_each_switch() {
    let mut setup = leaf_spine(2, 1, 1);
    (setup.switch.cut_through, setup.nic.header) = (true, Bytes::new(50));
    let header = Time::from_ns(1);
    let expected = (PACKET + header) * 10 + header * 3 + MICROSECOND * 4;
    assert_eq!(finish(&complete(&setup, [flow(0, 1, 10 * MTU)])), expected);
}

#[test]
fn a_packet_does_not_cut_through_to_a_faster_port() {
    let mut setup = star_of(&[Cable::new(Rate::from_gbps(100), MICROSECOND), cable(MICROSECOND)]);
    setup.switch.cut_through = true;
    assert_eq!(finish(&complete(&setup, [flow(0, 1, MTU)])), PACKET * 5 + MICROSECOND * 2);
}

#[test]
fn very_short_links_among_ordinary_ones_keep_exact_times() {
    for short in [Time::ZERO, Time::from_ns(25)] {
        let setup = star_of(&[short, short, MICROSECOND, MICROSECOND, MICROSECOND].map(cable));
        assert_eq!(simulation(&setup, []).signal_delay(), MICROSECOND);
        assert_eq!(finish(&complete(&setup, [flow(0, 1, MIB)])), PACKET * 257 + short * 2);
    }
}

#[test]
fn hosts_forward_in_a_fabric_with_no_switch() {
    let mut builder = Builder::new(&Settings::default());
    let hosts: Vec<_> = (0..4).map(|index| builder.add_host(index.to_string(), 1, 1)).collect();
    for pair in hosts.windows(2) {
        builder.connect(builder.nic(pair[0], 0), builder.nic(pair[1], 0), cable(MICROSECOND));
    }
    let mut setup = ideal(builder.build().unwrap());
    assert_eq!(finish(&complete(&setup, [flow(0, 3, MIB)])), closed_form(256, 3));
    for flow_control in [Pfc, Credit] {
        setup.switch.flow_control = flow_control;
        let outcome = complete(&setup, (0..3).map(|src| flow(src, 3, 16 * MIB)));
        assert_eq!((outcome.totals.drops, finish(&outcome)), (0, closed_form(3 * 4096, 1)));
    }
}

#[test]
fn no_port_wins_every_tie() {
    let at = |round: u64| Start::At(Time::from_us(10 * round));
    let rounds = (0..400)
        .flat_map(|round| (1..=8).map(move |src| Flow::new(src, 0, Bytes::new(MTU), at(round))));
    let mut wins = [0; 9];
    for round in complete(&star(9), rounds).flows.to_vec().unwrap().chunks(8) {
        wins[round.iter().min_by_key(|flow| flow.delivered).unwrap().src as usize] += 1;
    }
    assert!(wins[1..].iter().all(|wins| (25..=85).contains(wins)), "{wins:?}");
}

#[test]
fn flows_of_one_nic_share_it_equally() {
    let outcome = complete(&star(5), (1..5).map(|dst| flow(0, dst, MIB)));
    let ends: Vec<_> =
        outcome.flows.to_vec().unwrap().iter().map(|flow| flow.delivered.unwrap()).collect();
    assert_eq!(ends, (1021..=1024).map(|packets| closed_form(packets, 2)).collect::<Vec<_>>());
}

#[test]
fn a_pause_holds_up_its_own_class_only() {
    let mut setup = leaf_spine(2, 1, 6);
    setup.switch.pfc.pause_above = Some(Bytes::from_kib(64));
    let incast = [0, 7, 8, 9, 10].map(|src| flow(src, 6, 8 * MIB));
    let added = job(&setup, incast);
    setup.jobs.push(added);
    let bystander_in = |class| {
        let mut setup = setup.clone();
        let added = job(&setup, [flow(1, 11, 4 * MIB)]);
        setup.jobs.push(added);
        setup.jobs[1].class = class;
        let outcome = setup.checked().unwrap().run(&on_threads(1)).unwrap();
        ratio(outcome.jobs[1].finish.unwrap(), closed_form(1024, 4))
    };
    let (same_class, own_class) = (bystander_in(0), bystander_in(1));
    assert!(same_class > 3.0 && own_class < 1.5, "{same_class}, {own_class}");
}

#[test]
fn strict_scheduling_serves_the_higher_class_first() {
    for (scheduling, share) in [(Scheduling::Strict, 1.0), (Scheduling::RoundRobin, 0.5)] {
        let (mut setup, mut model) = (star(3), SharedBuffer::default());
        model.scheduling = scheduling;
        setup.models.switch = Arc::new(model);
        let added = job(&setup, [flow(1, 0, MIB)]);
        setup.jobs.push(added);
        setup.jobs[0].class = 1;
        let outcome = complete(&setup, [flow(2, 0, MIB)]);
        let expected = PACKET.scaled(257.0 / share) + MICROSECOND * 2;
        let error = ratio(outcome.jobs[0].finish.unwrap(), expected) - 1.0;
        assert!(error.abs() < 0.01, "{scheduling:?} is off by {error}");
    }
}

#[test]
fn ecn_marks_what_leaves_more_than_the_threshold_behind() {
    let mut setup = star(3);
    (setup.switch.ecn.min, setup.switch.ecn.max) =
        (Some(Bytes::new(40 * MTU)), Some(Bytes::new(40 * MTU)));
    // The queue grows by one packet a turn to 100, and then shrinks by one a turn.
    let outcome = complete(&setup, [flow(1, 0, 100 * MTU), flow(2, 0, 100 * MTU)]);
    assert!(outcome.totals.ecn_marks.abs_diff(2 * 59) <= 1, "{}", outcome.totals.ecn_marks);
    let longest = outcome.links.iter().map(|link| link.longest_queue).max();
    assert_eq!(longest, Some(Bytes::new(100 * MTU)));
}

#[test]
fn a_stopped_run_balances_its_accounts_and_keeps_its_unfinished_flows() {
    for flow_control in [Pfc, Credit, Lossy, Trim] {
        let (mut setup, mut options) = (star(9), on_threads(1));
        (setup.switch.flow_control, options.stop_at) = (flow_control, Some(Time::from_us(100)));
        let late = Flow::new(0, 1, Bytes::new(1), Start::At(Time::from_ms(1)));
        let flows = (1..9).map(|src| flow(src, 0, 64 * MIB)).chain([late]);
        let outcome = simulation(&setup, flows).run(&options).unwrap();
        assert_eq!((outcome.status, outcome.end), (Status::TimeLimit, Time::from_us(100)));
        assert_eq!(
            (outcome.totals.flows_unfinished, outcome.flows.to_vec().unwrap().len()),
            (9, 9)
        );
        assert_eq!(outcome.flows.to_vec().unwrap()[8].start, None);
    }
}

#[test]
fn a_threshold_beyond_the_buffer_gets_a_warning() {
    let mut setup = star(4);
    assert_eq!(simulation(&setup, [flow(0, 1, 1)]).warnings(), [""; 0]);
    setup.switch.pfc.pause_above = Some(Bytes::from_mib(32));
    let expected = "switch.pfc.pause_above asks for more than the buffer of leaf0, 32MiB, can give";
    assert_eq!(simulation(&setup, [flow(0, 1, 1)]).warnings(), [expected]);
}
