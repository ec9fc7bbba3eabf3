//! Sums behind queues that drop or trim, and timers.

use packetloom_aggregation::{Aggregation, Style};
use packetloom_collectives::{Call, Op, Operation, ScheduleBuilder, Script};
use packetloom_fabric::config::{Fault, FlowControl};
use packetloom_units::{Bytes, Time};

use crate::rig::*;

fn with_short_queues(mut setup: Setup, flow_control: FlowControl) -> Setup {
    setup.switch.flow_control = flow_control;
    setup.switch.lossy.queue = Some(Bytes::new(100_000));
    setup.switch.trim.queue = Some(Bytes::new(100_000));
    setup
}

/// The longer of the first job's times behind short queues that drop and that trim.
fn time_behind_short_queues(setup: &Setup, units: &Aggregation) -> f64 {
    let time = |flow_control| {
        let (outcome, _) = complete(&with_short_queues(setup.clone(), flow_control), units);
        assert!(outcome.totals.retransmitted_packets > 0);
        finish(&outcome, 0)
    };
    time(FlowControl::Lossy).max(time(FlowControl::Trim))
}

#[test]
fn a_job_with_slots_enough_loses_nothing_to_a_short_queue() {
    for (style, (leaves, ranks)) in
        STYLES.into_iter().flat_map(|it| [(it, (4, 64)), (it, (16, 241))])
    {
        let mut setup = with_short_queues(leaf_spine(leaves, 4, 16), FlowControl::Lossy);
        add_allreduce(&mut setup, 0..ranks, MIB);
        let (outcome, usage) = complete(&setup, &units(style));
        assert_eq!((outcome.totals.drops, usage.jobs[&0].share_in_switches()), (0, 1.0));
    }
}

#[test]
fn atp_gets_more_unsummed_parts_to_a_host_than_a_queue_holds() {
    for (leaves, ranks, slots, bytes) in [(4, 64, 0, MIB), (4, 64, 40, MIB), (16, 256, 0, MIB / 4)]
    {
        let (mut setup, mut units) = (leaf_spine(leaves, 4, 16), units(Style::Atp));
        add_allreduce(&mut setup, 0..ranks, bytes);
        units.slots = Some(slots);
        // That is what a single parameter server would take, with no loss at all.
        let through_one_link = f64::from(ranks) * wire_time(1) * bytes as f64 / MIB as f64;
        let time = time_behind_short_queues(&setup, &units);
        assert!(time < through_one_link, "{ranks} ranks and {slots} slots: {time}");
    }
}

#[test]
fn more_streams_than_a_queue_holds_share_an_uplink_at_nearly_its_rate() {
    for style in [Style::Sharp, Style::Switchml] {
        let (mut setup, mut units) = (leaf_spine(2, 1, 32), units(style));
        add_allreduce(&mut setup, 0..64, MIB);
        units.switches = Some(vec!["spine0".into()]);
        let time = time_behind_short_queues(&setup, &units);
        assert!(time < 1.3 * 32.0 * wire_time(1), "{style:?}: {time}");
    }
}

#[test]
fn atp_sums_what_many_ranks_send_again() {
    let mut setup = with_short_queues(leaf_spine(16, 1, 16), FlowControl::Lossy);
    add_allreduce(&mut setup, 0..256, MIB / 2);
    let mut fault = Fault::default();
    (fault.link, fault.loss) = (Some(["host3".into(), "leaf0".into()]), Some(0.05));
    setup.faults.push(fault);
    let (outcome, usage) = complete(&setup, &units(Style::Atp));
    assert!((1..30).contains(&outcome.totals.drops), "{}", outcome.totals.drops);
    assert_eq!(usage.jobs[&0].share_in_switches(), 1.0);
}

/// Four ranks, of which the last calls an allreduce a millisecond late.
fn straggling() -> Setup {
    let (mut setup, mut builder) = (leaf_spine(2, 1, 2), ScheduleBuilder::new(4));
    let world = builder.communicator("world", vec![(0..4).collect()]).unwrap();
    for rank in 0..4 {
        let mut script = Script::default();
        let delay = script.add(Op::compute(Time::from_ms((rank / 3).into())));
        let call =
            script.add(Op::collective(world, Call::new(Operation::Allreduce, Bytes::new(MIB))));
        script.requires(call, delay);
        builder.assign(&[rank], script).unwrap();
    }
    add_job(&mut setup, (0..4).collect(), &builder.build().unwrap(), in_network());
    setup
}

#[test]
fn waiting_for_a_late_rank_costs_a_few_packets_and_no_time() {
    for style in STYLES {
        let lossless = complete(&straggling(), &units(style)).0;
        let mut setup = straggling();
        setup.switch.flow_control = FlowControl::Lossy;
        let lossy = complete(&setup, &units(style)).0;
        assert_eq!(lossless.totals.retransmitted_packets, 0);
        let resent = lossy.totals.retransmitted_packets;
        assert!((3..=3 * 6).contains(&resent), "{style:?}: {resent}");
        assert_near(finish(&lossy, 0), finish(&lossless, 0), 0.001);
    }
}

#[test]
fn no_timer_fires_before_a_fault_begins() {
    for style in STYLES {
        let mut setup = straggling();
        setup.faults.push(outage("leaf0", "spine0", 5000..6000));
        let [with, without] = [setup, straggling()].map(|setup| complete(&setup, &units(style)).0);
        assert_eq!((&with.jobs, &with.totals), (&without.jobs, &without.totals));
    }
}

#[test]
fn a_lost_tail_waits_for_the_tree_s_own_timeout() {
    let time = |timeout| {
        let (mut setup, mut units) = (leaf_spine(2, 1, 2), units(Style::Switchml));
        add_allreduce(&mut setup, 0..4, 4096);
        let mut fault = outage("host3", "leaf1", 0..5);
        (fault.down, fault.loss, units.timeout) = (false, Some(1.0), timeout);
        (setup.faults, setup.nic.timeout) = (vec![fault], Some(Time::from_secs(4)));
        finish(&complete(&setup, &units).0, 0)
    };
    // A round trip is 6 µs, and a timeout is drawn from once to one and a half times its length.
    assert!((4.0 * 6.0..=6.0 * 6.5).contains(&time(None)), "{}", time(None));
    assert!((1000.0..1510.0).contains(&time(Some(Time::from_ms(1)))));
}
