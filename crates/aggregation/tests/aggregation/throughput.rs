//! One job alone, against closed forms.

use std::sync::Arc;

use packetloom_aggregation::Style;
use packetloom_collectives::Operation;
use packetloom_collectives::algorithms::Ring;
use packetloom_fabric::Outcome;
use packetloom_fabric::switch::InputQueued;
use packetloom_topology::kinds::{Dragonfly, FatTree, LeafSpine};
use packetloom_topology::{Device, NicId, PortId, Settings, TopologyModel};
use packetloom_units::{Bytes, Rate, Time};

use crate::rig::*;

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
            let (outcome, usage) = complete(&setup, &units(style));
            assert_eq!(loaded_links(&outcome), vec![100_001; 2 * cables]);
            assert_eq!(usage.jobs[&0].share_in_switches(), 1.0);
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
        let (outcome, usage) = complete(&setup, &units(Style::Sharp));
        assert_near(finish(&outcome, 0), wire_time(8), 0.06);
        assert!(ring / finish(&outcome, 0) >= 1.8);
        assert_eq!(usage.jobs[&0].slot_wait(), Time::ZERO);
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
        let (outcome, usage) = complete(&setup, &units);
        assert_near(finish(&outcome, 0), 1024.0 / f64::from(slots) * round_trip, 0.03);
        assert!(usage.jobs[&0].slot_wait().as_us_f64() > 0.5 * finish(&outcome, 0));
        assert!(usage.switches.iter().all(|switch| switch.most_reserved == slots));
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
    let (outcome, usage) = complete(&setup, &units(Style::Atp));
    assert_eq!(loaded_links(&outcome), vec![9 * MIB; 16]);
    assert_near(finish(&outcome, 0), wire_time(9), 0.08);
    assert_eq!(usage.jobs[&0].share_in_switches(), 1.0);
}

#[test]
fn atp_alone_never_collides_and_loads_no_link_more_than_a_host_s() {
    let fabrics = [
        (leaf_spine(4, 8, 8), 32),
        (leaf_spine(2, 1, 16), 32),
        (leaf_spine(4, 1, 8), 9),
        (fabric(&FatTree::new(4), 1), 16),
        (fabric(&Dragonfly::new(2, 2, 1), 1), 12),
    ];
    for (mut setup, ranks) in fabrics {
        add_allreduce(&mut setup, 0..ranks, 8 * MIB);
        let (outcome, usage) = complete(&setup, &units(Style::Atp));
        let most = 8 * MIB + (8 * MIB / 4096).div_ceil(ranks.into()) * 4096;
        assert!(loaded_links(&outcome).iter().all(|bytes| (8 * MIB..=most).contains(bytes)));
        assert!(usage.switches.iter().all(|switch| switch.collisions == 0));
        // Beside its time on the wire, the last packet goes round the tree twice.
        let filling = finish(&outcome, 0) - wire_time(8) * (1.0 + 1.0 / f64::from(ranks));
        assert!((0.0..30.0).contains(&filling), "{ranks} ranks: {filling}");
    }
}

#[test]
fn the_trees_of_one_atp_job_keep_off_each_other_s_slots() {
    let (mut setup, mut units) = (fabric(&LeafSpine::new(2, 4, 2), 4), units(Style::Atp));
    add_allreduce(&mut setup, 0..16, 16 * MIB);
    units.slots = Some(1000);
    assert_eq!(complete(&setup, &units).1.jobs[&0].share_in_switches(), 1.0);
}

#[test]
fn a_pool_follows_the_slowest_link_of_its_tree() {
    let pool = |uplink| {
        let mut settings = Settings::default();
        settings.links.uplink_rate = Some(Rate::from_gbps(uplink));
        let mut setup = Setup::new(Arc::new(LeafSpine::new(2, 1, 2).build(&settings).unwrap()));
        add_allreduce(&mut setup, 0..4, 4 * MIB);
        let (outcome, usage) = complete(&setup, &units(Style::Sharp));
        assert_near(finish(&outcome, 0), wire_time(4) * 400.0 / uplink as f64 + 7.0, 0.02);
        f64::from(usage.jobs[&0].pool.unwrap())
    };
    assert_near(pool(100), pool(400) / 4.0, 0.2);
}

#[test]
fn a_reduce_scatter_sends_each_buffer_up_and_brings_each_link_only_its_shards() {
    // Shards of many packets, of a packet and a bit, and of which several share one.
    for (style, shard) in STYLES.into_iter().flat_map(|s| [20_000, 4100, 1000].map(|it| (s, it))) {
        let (mut setup, mut units) = (leaf_spine(3, 1, 2), units(style));
        let schedule = collective(Operation::ReduceScatter, 6, 6 * shard);
        add_job(&mut setup, (0..6).collect(), &schedule, in_network());
        units.check = true;
        let (outcome, usage) = complete(&setup, &units);
        assert_eq!(outcome.totals.payload_bytes_delivered, 6 * shard);
        assert_eq!(usage.jobs[&0].checked_packets, 6 * shard.div_ceil(4096));
        assert_eq!(usage.jobs[&0].share_in_switches(), 1.0);
        if style != Style::Atp {
            let mut loads = loaded_links(&outcome);
            loads.sort_unstable();
            assert_eq!(loads, [&[shard; 6][..], &[2 * shard; 3], &[6 * shard; 9]].concat());
        }
    }
}

#[test]
fn servers_of_several_gpus_scatter_one_shard_to_each_nic() {
    let mut setup = fabric(&LeafSpine::new(2, 4, 2), 4);
    let schedule = collective(Operation::ReduceScatter, 16, 16 * MIB);
    add_job(&mut setup, (0..16).collect(), &schedule, in_network());
    let (outcome, usage) = complete(&setup, &units(Style::Sharp));
    assert_eq!((usage.jobs[&0].groups, usage.jobs[&0].bytes), (4, 16 * 4 * MIB));
    assert!((0..16).all(|nic| received_by(&setup, &outcome, nic) == MIB));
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
        let (outcome, usage) = complete(&setup, &units(Style::Sharp));
        assert_eq!(usage.jobs[&0].groups, 4);
        assert!(loaded_links(&outcome).iter().all(|&bytes| bytes == MIB));
        let receivers = (0..16).filter(|&nic| received_by(&setup, &outcome, nic) > 0).count();
        assert_eq!(receivers, if operation == Operation::Reduce { 4 } else { 16 });
    }
}

fn received_by(setup: &Setup, outcome: &Outcome, nic: u32) -> u64 {
    let up = setup.topology.port(Device::Nic(NicId(nic)), PortId(0)).link;
    outcome.links[setup.topology.reverse(up).index()].payload.get()
}
