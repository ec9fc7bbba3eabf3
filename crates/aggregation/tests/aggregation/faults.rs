//! Trees that lose a link.

use packetloom_aggregation::Aggregation;
use packetloom_collectives::{Call, CollectiveJob, Operation};
use packetloom_fabric::config::Fault;
use packetloom_fabric::{Setup, Status};
use packetloom_units::{Bytes, Time};

use crate::rig::*;

/// Twenty short allreduces, so that a fault finds some ranks a sum ahead of others.
fn iterating(style: packetloom_aggregation::Style) -> (Setup, Aggregation) {
    let (mut setup, mut units) = (leaf_spine(3, 2, 2), units(style));
    let mut job = CollectiveJob::new(Call::new(Operation::Allreduce, Bytes::new(5000)));
    job.iterations = 20;
    add_job(&mut setup, (0..6).collect(), &job.schedule(6).unwrap(), in_network());
    (setup.routing.convergence, units.check) = (Time::from_us(10), true);
    (units.slot_size, units.slots_per_job) = (Some(Bytes::new(256)), Some(8));
    (setup, units)
}

#[test]
fn a_tree_that_loses_a_link_is_rebuilt_and_its_sums_stay_right() {
    for (style, at) in STYLES.into_iter().flat_map(|style| (40..60).map(move |at| (style, at))) {
        let (mut setup, units) = iterating(style);
        // Whichever spine is the root, one of these breaks its tree.
        setup.faults =
            vec![outage("leaf0", "spine0", at..100), outage("leaf1", "spine1", 150..900)];
        let job = &complete(&setup, &units).1.jobs[&0];
        assert!(job.rebuilds > 0 && job.fallbacks.is_empty(), "{style:?} at {at}: {job:?}");
        assert!(job.bytes == 6 * 20 * 5000 && job.checked_packets >= 6 * 20 * 20);
    }
}

#[test]
fn a_job_falls_back_in_mid_sum_if_no_other_tree_can_be_had() {
    for (style, at) in STYLES.into_iter().flat_map(|style| (40..60).map(move |at| (style, at))) {
        let (mut setup, mut units) = iterating(style);
        units.switches = Some(vec!["spine0".into()]);
        let mut fault = Fault::default();
        (fault.switch, fault.down, fault.at) = (Some("spine0".into()), true, Time::from_us(at));
        setup.faults.push(fault);
        let job = &complete(&setup, &units).1.jobs[&0];
        assert!(job.fallbacks[0].reason.starts_with("its tree lost a link, and no switch"));
        assert!(job.bytes == 6 * 20 * 5000 && (0.01..0.9).contains(&job.share_in_switches()));
    }
}

#[test]
fn the_only_tree_comes_back_after_a_short_flap() {
    for (style, at) in STYLES.into_iter().flat_map(|style| (40..50).map(move |at| (style, at))) {
        let (mut setup, mut units) = iterating(style);
        units.switches = Some(vec!["spine0".into()]);
        setup.faults.push(outage("leaf0", "spine0", at..at + 8));
        let job = &complete(&setup, &units).1.jobs[&0];
        assert!(job.rebuilds == 1 && job.fallbacks.is_empty(), "{style:?} at {at}: {job:?}");
        assert_eq!(job.bytes, 6 * 20 * 5000);
    }
}

#[test]
fn a_link_that_loses_everything_ends_the_run_as_stuck() {
    for style in STYLES {
        let (mut setup, units) = iterating(style);
        let mut fault = Fault::default();
        (fault.switch, fault.loss) = (Some("leaf2".into()), Some(1.0));
        setup.faults.push(fault);
        let Status::Stuck(cause) = run_on(1, installed(&setup, &units)).status else { panic!() };
        assert!(cause.contains("waits in `allreduce"), "{cause}");
    }
}
