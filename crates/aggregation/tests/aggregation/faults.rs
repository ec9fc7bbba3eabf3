//! Trees that lose a link, and have it back.

use packetloom_aggregation::{Aggregation, Style};
use packetloom_collectives::Operation;
use packetloom_fabric::Status;
use packetloom_fabric::config::Fault;
use packetloom_units::{Bytes, Purpose, Random, Time};

use crate::rig::*;

/// Twenty short allreduces, so that a fault finds some ranks a sum ahead of others.
fn iterating(style: Style) -> (Setup, Aggregation) {
    let (mut setup, mut units) = (leaf_spine(3, 2, 2), units(style));
    let schedule = repeated(Operation::Allreduce, 6, 625, 20);
    add_job(&mut setup, (0..6).collect(), &schedule, in_network());
    (setup.routing.convergence, units.check) = (Time::from_us(10), true);
    (units.slot_size, units.slots_per_job) = (Some(Bytes::new(32)), Some(8));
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
        assert!(job.bytes == 6 * 20 * 625 && job.checked_packets >= 6 * 20 * 20);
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
        assert!(job.bytes == 6 * 20 * 625 && (0.01..0.9).contains(&job.share_in_switches()));
    }
}

#[test]
fn the_only_tree_comes_back_after_a_short_flap() {
    for (style, at) in STYLES.into_iter().flat_map(|style| (40..50).map(move |at| (style, at))) {
        let (mut setup, mut units) = iterating(style);
        units.switches = Some(vec!["spine0".into()]);
        setup.faults.push(switch_outage("spine0", at..at + 8));
        let job = &complete(&setup, &units).1.jobs[&0];
        assert!(job.rebuilds == 1 && job.fallbacks.is_empty(), "{style:?} at {at}: {job:?}");
        assert_eq!(job.bytes, 6 * 20 * 625);
    }
}

#[test]
fn ranks_that_are_cut_off_wait_for_their_tree_and_lose_only_the_outage() {
    let outages =
        [("host3", "leaf1", 40..340), ("host3", "leaf1", 0..300), ("leaf0", "spine0", 40..340)];
    for (style, (from, to, time)) in
        STYLES.into_iter().flat_map(|s| outages.clone().map(|o| (s, o)))
    {
        let (mut setup, units) = iterating(style);
        let usual = finish(&complete(&setup, &units).0, 0);
        setup.faults.push(outage(from, to, time.clone()));
        if to == "spine0" {
            setup.faults.push(outage(from, "spine1", time));
        }
        let (outcome, usage) = complete(&setup, &units);
        let job = &usage.jobs[&0];
        assert!(job.fallbacks.is_empty() && job.share_in_switches() == 1.0, "{style:?}: {job:?}");
        assert!((300.0..340.0).contains(&(finish(&outcome, 0) - usual)), "{style:?} from {from}");
    }
}

#[test]
fn a_job_comes_back_from_its_hosts_after_each_outage_of_the_only_unit() {
    for (style, at) in STYLES.into_iter().flat_map(|style| (40..50).map(move |at| (style, at))) {
        let (mut setup, mut units) = iterating(style);
        units.switches = Some(vec!["spine0".into()]);
        setup.faults = [at, at + 130].map(|at| switch_outage("spine0", at..at + 40)).into();
        let job = &complete(&setup, &units).1.jobs[&0];
        let ends = Vec::from_iter(job.fallbacks.iter().map(|it| it.until.is_some()));
        assert_eq!((ends, job.rebuilds), (vec![true; 2], 2), "{style:?} at {at}: {job:?}");
        assert!(job.bytes == 6 * 20 * 625 && job.share_in_switches() > 0.7, "{job:?}");
    }
}

#[test]
fn a_tree_takes_over_in_the_middle_of_a_long_sum() {
    let (mut setup, mut units) = (leaf_spine(2, 2, 1), units(Style::Sharp));
    units.switches = Some(vec!["spine0".into()]);
    add_allreduce(&mut setup, 0..2, 64 * MIB);
    setup.faults.push(switch_outage("spine0", 100..250));
    // The hosts have two blocks of 4 MiB under way when the tree comes back.
    let job = &complete(&setup, &units).1.jobs[&0];
    assert!((0.8..1.0).contains(&job.share_in_switches()), "{job:?}");
}

#[test]
fn trees_that_crowded_onto_one_root_part_again() {
    let time = |faults| {
        let mut setup = leaf_spine(2, 2, 2);
        add_allreduce(&mut setup, [0, 2], 32 * MIB);
        add_allreduce(&mut setup, [1, 3], 32 * MIB);
        (setup.faults, setup.routing.convergence) = (faults, Time::from_us(10));
        let outcome = complete(&setup, &units(Style::Sharp)).0;
        finish(&outcome, 0).max(finish(&outcome, 1))
    };
    assert!(time(vec![outage("leaf0", "spine0", 50..150)]) < time(Vec::new()) + 100.0);
}

#[test]
fn sums_stay_right_through_any_outages_and_any_changes_of_hands() {
    let mut returns = 0;
    for seed in 0..36 {
        let random = &mut Random::new(seed, Purpose::Faults, 0);
        let (mut setup, mut units) = (leaf_spine(3, 2, 2), units(STYLES[seed as usize % 3]));
        let operations = [Operation::Allreduce, Operation::Reduce, Operation::ReduceScatter];
        let mut bytes = Vec::new();
        for gpus in [vec![0, 2, 4], vec![1, 3, 5]] {
            let (size, iterations) = (random.below(2500), 1 + random.below(20));
            let schedule =
                repeated(operations[random.below(3) as usize], 3, size, iterations as u32);
            add_tuned_job(&mut setup, gpus, &schedule, in_network(), Bytes::new(32));
            bytes.push(3 * size * iterations);
        }
        (setup.routing.convergence, units.check) = (Time::from_us(random.below(10)), true);
        (units.slot_size, units.slots_per_job) = (Some(Bytes::new(32)), Some(8));
        (units.trees, setup.nic.timeout) = (Some(1), Some(Time::from_us(200)));
        units.switches = random.chance(0.5).then(|| vec!["spine0".into()]);
        let links =
            [("leaf0", "spine0"), ("leaf1", "spine0"), ("leaf2", "spine1"), ("host3", "leaf1")];
        for _ in 0..random.below(6) {
            let ((from, to), at) = (links[random.below(4) as usize], random.below(400));
            setup.faults.push(outage(from, to, at..at + 1 + random.below(60)));
        }
        let at = random.below(200);
        setup.faults.extend(random.chance(0.5).then(|| switch_outage("spine0", at..at + 30)));
        let jobs = complete(&setup, &units).1.jobs;
        assert_eq!(Vec::from_iter(jobs.values().map(|job| job.bytes)), bytes, "seed {seed}");
        returns += jobs.values().flat_map(|job| &job.fallbacks).flat_map(|it| it.until).count();
    }
    assert!(returns > 10, "{returns}");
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
