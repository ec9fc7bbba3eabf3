//! One job alone, against closed forms.

use std::sync::Arc;

use packetloom_aggregation::Style;
use packetloom_collectives::Operation;
use packetloom_collectives::algorithms::Ring;
use packetloom_fabric::switch::InputQueued;
use packetloom_fabric::{Outcome, Setup};
use packetloom_topology::kinds::{FatTree, LeafSpine};
use packetloom_topology::{Device, NicId, PortId};
use packetloom_units::{Bytes, Rate, Time};

use crate::rig::*;

/// Microseconds for so many MiB at 400 Gb/s, with a header for each 4 KiB.
fn wire_time(mib: u64) -> f64 {
    (mib * 256 * (4096 + 64)) as f64 * 8.0 / 400e3
}

fn loaded_links(outcome: &Outcome) -> Vec<u64> {
    outcome.links.iter().map(|link| link.payload.get()).filter(|&bytes| bytes > 0).collect()
}

#[test]
fn every_tree_link_carries_the_buffer_once_each_way_whatever_the_ranks() {
    // The cables of each tree: one for each host, then those of its leaves and of its pods.
    for (ranks, cables) in [(2, 2), (3, 3 + 2), (7, 7 + 4 + 2), (16, 16 + 8 + 4)] {
        for style in [Style::Sharp, Style::Switchml] {
            let mut setup = fabric(&FatTree::new(4), 1);
            add_allreduce(&mut setup, 0..ranks, 100_001);
            let (outcome, findings) = complete(&setup, &units(style));
            assert_eq!(loaded_links(&outcome), vec![100_001; 2 * cables]);
            assert_eq!(findings.jobs[&0].share_in_switches(), 1.0);
        }
    }
}

#[test]
fn it_runs_at_line_rate_in_both_switch_models_and_nearly_halves_a_ring() {
    let mut ring = leaf_spine(4, 1, 8);
    let schedule = collective(Operation::Allreduce, 32, 8 * MIB);
    add_job(&mut ring, (0..32).collect(), &schedule, Arc::new(Ring::default()));
    let ring = finish(&complete(&ring, &units(Style::Sharp)).0, 0);
    for is_input_queued in [false, true] {
        let mut setup = leaf_spine(4, 1, 8);
        if is_input_queued {
            setup.models.switch = Arc::new(InputQueued::default());
        }
        add_allreduce(&mut setup, 0..32, 8 * MIB);
        let (outcome, findings) = complete(&setup, &units(Style::Sharp));
        assert_near(finish(&outcome, 0), wire_time(8), 0.06);
        assert!(ring / finish(&outcome, 0) >= 1.8);
        assert_eq!(findings.jobs[&0].slot_wait(), Time::ZERO);
    }
}

#[test]
fn a_small_pool_gives_its_size_in_each_round_trip() {
    for (style, slots) in [(Style::Switchml, 1), (Style::Switchml, 8), (Style::Sharp, 32)] {
        let mut setup = leaf_spine(2, 1, 2);
        add_allreduce(&mut setup, 0..4, 4 * MIB);
        let mut units = units(style);
        units.slots = Some(slots);
        // Four links, three switches of which two sum, and a NIC at each end.
        let packet = Rate::from_gbps(400).time_to_send(Bytes::new(4096 + 64));
        let through = setup.switch.latency * 3 + units.latency * 2 + setup.nic.latency * 2;
        let round_trip = ((Time::from_us(1) + packet) * 4 + through).as_us_f64();
        let (outcome, findings) = complete(&setup, &units);
        assert_near(finish(&outcome, 0), 1024.0 / f64::from(slots) * round_trip, 0.03);
        assert!(findings.jobs[&0].slot_wait().as_us_f64() > 0.5 * finish(&outcome, 0));
        assert!(findings.switches.iter().all(|switch| switch.most_reserved == slots));
    }
}

#[test]
fn a_slow_unit_sets_the_pace_and_holds_its_senders_back() {
    let mut setup = leaf_spine(1, 1, 4);
    setup.switch.credit.buffer = Some(Bytes::from_kib(64));
    add_allreduce(&mut setup, 0..4, 2 * MIB);
    let mut units = units(Style::Sharp);
    units.rate = Some(Rate::from_gbps(400));
    let (outcome, _) = complete(&setup, &units);
    assert_near(finish(&outcome, 0), 4.0 * wire_time(2), 0.04);
    assert!(outcome.totals.credit_stalls > 0);
}

#[test]
fn atp_adds_a_share_for_the_hosts_that_finish_its_sums() {
    let mut setup = leaf_spine(1, 1, 8);
    add_allreduce(&mut setup, 0..8, 8 * MIB);
    let mut units = units(Style::Atp);
    units.slots = Some(1 << 24);
    let (outcome, findings) = complete(&setup, &units);
    assert_eq!(loaded_links(&outcome), vec![9 * MIB; 16]);
    assert_near(finish(&outcome, 0), wire_time(9), 0.08);
    assert_eq!(findings.jobs[&0].share_in_switches(), 1.0);
}

#[test]
fn a_reduce_brings_payload_down_to_its_root_alone() {
    let mut setup = leaf_spine(2, 1, 2);
    add_job(&mut setup, vec![2, 0, 1, 3], &collective(Operation::Reduce, 4, MIB), in_network());
    let (outcome, _) = complete(&setup, &units(Style::Sharp));
    assert_eq!([0, 1, 2, 3].map(|nic| received_by(&setup, &outcome, nic)), [0, 0, MIB, 0]);
    assert_eq!(loaded_links(&outcome), vec![MIB; 4 + 2 + 2]);
}

#[test]
fn servers_of_several_gpus_sum_one_shard_on_each_nic() {
    for operation in [Operation::Allreduce, Operation::Reduce] {
        let mut setup = fabric(&LeafSpine::new(2, 4, 2), 4);
        add_job(&mut setup, (0..16).collect(), &collective(operation, 16, 4 * MIB), in_network());
        let (outcome, findings) = complete(&setup, &units(Style::Sharp));
        assert_eq!(findings.jobs[&0].groups, 4);
        assert!(loaded_links(&outcome).iter().all(|&bytes| bytes == MIB));
        let receivers = (0..16).filter(|&nic| received_by(&setup, &outcome, nic) > 0).count();
        assert_eq!(receivers, if operation == Operation::Reduce { 4 } else { 16 });
    }
}

fn received_by(setup: &Setup, outcome: &Outcome, nic: u32) -> u64 {
    let up = setup.topology.port(Device::Nic(NicId(nic)), PortId(0)).link;
    outcome.links[setup.topology.reverse(up).index()].payload.get()
}
