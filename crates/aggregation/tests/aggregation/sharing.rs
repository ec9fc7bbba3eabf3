//! Jobs that compete for trees and slots.

use std::sync::Arc;

use packetloom_aggregation::Style;
use packetloom_collectives::Operation;
use packetloom_collectives::algorithms::Auto;
use packetloom_fabric::config::FlowControl;
use packetloom_units::Time;

use crate::rig::*;

/// Both have two hosts under each of two leaves.
fn two_jobs(spines: u32) -> Setup {
    let mut setup = leaf_spine(2, spines, 4);
    add_allreduce(&mut setup, [0, 1, 4, 5], 2 * MIB);
    add_allreduce(&mut setup, [2, 3, 6, 7], 2 * MIB);
    setup
}

#[test]
fn with_room_for_one_tree_the_second_job_falls_back_and_says_why() {
    let mut units = units(Style::Sharp);
    units.trees = Some(1);
    let (_, usage) = complete(&two_jobs(1), &units);
    let [first, second] = [0, 1].map(|job| &usage.jobs[&job]);
    assert_eq!((first.share_in_switches(), second.share_in_switches()), (1.0, 0.0));
    assert_eq!(first.fallbacks, []);
    assert_eq!(second.fallbacks[0].reason, "spine0 has no room for another tree");
}

#[test]
fn a_job_that_falls_back_takes_as_long_as_a_host_based_one() {
    let mut units = units(Style::Sharp);
    units.switches = Some(Vec::new());
    let [fallen, plain] = [in_network(), Arc::new(Auto::default())].map(|algorithm| {
        let mut setup = leaf_spine(2, 1, 4);
        add_job(
            &mut setup,
            (0..8).collect(),
            &collective(Operation::Allreduce, 8, 4 * MIB),
            algorithm,
        );
        complete(&setup, &units).0
    });
    assert_near(finish(&fallen, 0), finish(&plain, 0), 0.02);
    assert_eq!(fallen.totals.payload_bytes_delivered, plain.totals.payload_bytes_delivered);
}

#[test]
fn a_job_that_ends_frees_its_tree_for_the_next() {
    let (mut setup, mut units) = (two_jobs(1), units(Style::Sharp));
    (setup.jobs[1].start, units.trees) = (Time::from_us(60), Some(1));
    let (_, usage) = complete(&setup, &units);
    assert_eq!(usage.jobs[&1].share_in_switches(), 1.0);
    assert!(usage.switches.iter().all(|switch| switch.most_trees == 1));
}

#[test]
fn a_job_that_was_refused_takes_the_room_that_another_frees() {
    for (style, has_few_trees) in
        [(Style::Sharp, false), (Style::Switchml, false), (Style::Atp, true)]
    {
        let (mut setup, mut units) = (leaf_spine(2, 1, 4), units(style));
        add_allreduce(&mut setup, [0, 1, 4, 5], MIB);
        add_job(
            &mut setup,
            vec![2, 3, 6, 7],
            &repeated(Operation::Allreduce, 4, MIB, 20),
            in_network(),
        );
        match has_few_trees {
            true => units.trees = Some(1),
            false => (units.slots, units.slots_per_job) = (Some(80), Some(80)),
        }
        let (outcome, usage) = complete(&setup, &units);
        let (job, freed) = (&usage.jobs[&1], outcome.jobs[0].finish);
        assert!(job.fallbacks.len() == 1 && job.fallbacks[0].until > freed, "{style:?}: {job:?}");
        assert!((0.85..1.0).contains(&job.share_in_switches()) && job.rebuilds == 0, "{job:?}");
    }
}

#[test]
fn atp_jobs_find_slots_apart_if_there_are_enough() {
    let (mut setup, mut units) = (leaf_spine(2, 2, 4), units(Style::Atp));
    add_allreduce(&mut setup, [0, 1, 4, 5], 16 * MIB);
    add_allreduce(&mut setup, [2, 3, 6, 7], 16 * MIB);
    units.slots = Some(2000);
    let usage = complete(&setup, &units).1;
    assert!(usage.switches.iter().any(|switch| switch.collisions > 0));
    assert!(usage.jobs.values().all(|job| job.share_in_switches() > 0.98), "{usage:?}");
}

#[test]
fn trees_spread_over_the_roots() {
    let [shared, apart] = [1, 2].map(|spines| complete(&two_jobs(spines), &units(Style::Sharp)).0);
    assert!(finish(&shared, 1) > 1.7 * finish(&apart, 1));
}

#[test]
fn switchml_gives_a_later_job_what_is_left_and_sharp_gives_it_nothing() {
    let pools = |style, slots| {
        let mut units = units(style);
        (units.slots, units.slots_per_job) = (Some(slots), Some(40));
        let (_, usage) = complete(&two_jobs(2), &units);
        [0, 1].map(|job| usage.jobs[&job].pool)
    };
    assert_eq!(pools(Style::Switchml, 50), [Some(40), Some(10)]);
    assert_eq!(pools(Style::Switchml, 40), [Some(40), None]);
    assert_eq!(pools(Style::Sharp, 50), [Some(40), None]);
}

#[test]
fn atp_sums_less_in_the_switches_as_slots_run_short() {
    let shares = [20_000, 200, 20, 0].map(|slots| {
        let mut units = units(Style::Atp);
        units.slots = Some(slots);
        complete(&two_jobs(2), &units).1.jobs[&0].share_in_switches()
    });
    assert!(shares.is_sorted_by(|more, less| more > less), "{shares:?}");
    assert!(shares[0] > 0.95 && shares[3] == 0.0, "{shares:?}");
}

#[test]
fn marks_make_atp_keep_its_queues_short_for_others() {
    let latency_of_bystander = |marks: bool| {
        let (mut setup, mut units) = (leaf_spine(2, 1, 5), units(Style::Atp));
        setup.switch.flow_control = FlowControl::Pfc;
        (setup.switch.ecn.enabled, units.slots) = (Some(marks), Some(0));
        add_allreduce(&mut setup, [0, 1, 2, 3, 5, 6, 7, 8], 4 * MIB);
        add_job(&mut setup, vec![4, 9], &collective(Operation::Alltoall, 2, 2), in_network());
        setup.jobs[1].start = Time::from_us(200);
        finish(&complete(&setup, &units).0, 1) - 200.0
    };
    let [marked, unmarked] = [true, false].map(latency_of_bystander);
    assert!(marked < unmarked / 2.0, "{marked} against {unmarked}");
}

#[test]
fn switches_with_no_unit_pass_every_stream_on() {
    let (mut setup, mut units) = (leaf_spine(2, 1, 3), units(Style::Sharp));
    units.switches = Some(vec!["spine*".into()]);
    add_allreduce(&mut setup, 0..6, MIB);
    let (outcome, usage) = complete(&setup, &units);
    let heavy = outcome.links.iter().map(|link| link.payload.get()).filter(|&bytes| bytes > MIB);
    assert_eq!(Vec::from_iter(heavy), [3 * MIB; 2]);
    assert_eq!(usage.switches.len(), 1);
}

#[test]
fn a_run_with_no_sums_gets_no_stage_and_no_offload() {
    let mut setup = leaf_spine(2, 1, 2);
    let schedule = collective(Operation::Allreduce, 4, MIB);
    add_job(&mut setup, (0..4).collect(), &schedule, Arc::new(Auto::default()));
    let models = installed(&setup, &units(Style::Atp)).models;
    assert!(models.stage.is_none() && models.offload.is_none());
}
