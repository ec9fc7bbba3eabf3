//! The flow-level model, through the public API.

mod fixtures;

use std::sync::Arc;

use packetloom_collectives::Operation;
use packetloom_flow::{Demand, Flow, FlowModel, Footprint, Routing, Solver, Traffic};
use packetloom_topology::kinds::{Dragonfly, FatTree, SlimFly};
use packetloom_topology::{
    Builder, Cable, Device, GpuId, LinkId, NicId, Settings, SwitchId, Topology,
};
use packetloom_units::{Purpose, Random, Rate, Time};

use fixtures::{assert_near, build, collective, conditions, leaf_spine};

const LINE_RATE: f64 = 50e9;

fn model(topology: &Arc<Topology>, routing: Routing) -> FlowModel {
    FlowModel::new(topology.clone(), conditions(routing, 1))
}

/// Flows that each take `seconds` at line rate.
fn traffic(pairs: impl IntoIterator<Item = (u32, u32)>, seconds: f64) -> Traffic {
    let mut traffic = Traffic::default();
    let flow = |(src, dst)| Flow::new(NicId(src), NicId(dst), seconds * LINE_RATE);
    traffic.flows = pairs.into_iter().map(flow).collect();
    traffic
}

#[test]
fn a_ring_loads_the_uplinks_once_per_visit_to_a_rack() {
    let model = model(&leaf_spine(2, 1, 4, 1), Routing::Ecmp);
    let ring = Demand::of(collective(Operation::Allreduce, 8));
    let max_load = |order: [u32; 8]| {
        model.loads(&[&model.traffic(&ring, &order.map(GpuId)).unwrap()]).max_load
    };
    assert_near(max_load([0, 1, 2, 3, 4, 5, 6, 7]), 1.0);
    assert_near(max_load([0, 4, 1, 5, 2, 6, 3, 7]), 4.0);
}

#[test]
fn an_even_split_shows_the_taper_and_is_optimal_on_a_fat_tree() {
    let mut tapered = FatTree::new(8);
    tapered.oversubscription = 2.0;
    let topology = build(tapered, 1);
    let shift = traffic((0..128).map(|host| (host, (host + 64) % 128)), 1.0);
    for routing in [Routing::EvenSplit, Routing::Valiant, Routing::Optimal] {
        let loads = model(&topology, routing).loads(&[&shift]);
        assert_near(loads.max_load, 2.0);
        assert_near(loads.lower_bound, 2.0);
    }
    assert!(model(&topology, Routing::Ecmp).loads(&[&shift]).max_load >= 3.0);
}

#[test]
fn detours_relieve_a_dragonfly_whose_groups_each_send_to_the_next() {
    let mut kind = Dragonfly::default();
    (kind.hosts_per_router, kind.routers_per_group, kind.global_ports) = (2, 4, 2);
    let topology = build(kind, 1);
    let shift = traffic((0..72).map(|host| (host, (host + 8) % 72)), 1.0);
    let max_load = |routing| model(&topology, routing).loads(&[&shift]).max_load;
    assert_near(max_load(Routing::EvenSplit), 8.0);
    let (valiant, optimal) = (max_load(Routing::Valiant), max_load(Routing::Optimal));
    // At load L the direct link takes L of a group's 8, and the rest crosses two: 16 - L = 8 L.
    assert!((16.0 / 9.0 - 1e-6..1.02 * 16.0 / 9.0).contains(&optimal), "{optimal}");
    assert!((16.0 / 7.0..4.0).contains(&valiant), "{valiant}");
}

#[test]
fn a_link_that_is_down_or_slow_changes_the_loads() {
    let topology = leaf_spine(2, 2, 2, 1);
    let uplink = topology.ports(topology.find("leaf0").unwrap()).last().unwrap().link;
    let max_load = |gbps, routing| {
        let mut conditions = conditions(routing, 1);
        conditions.link_rates = vec![(uplink, Rate::from_gbps(gbps))];
        FlowModel::new(topology.clone(), conditions)
            .loads(&[&traffic([(0, 2), (1, 3)], 1.0)])
            .max_load
    };
    assert_near(max_load(0, Routing::EvenSplit), 2.0);
    assert_near(max_load(100, Routing::EvenSplit), 4.0);
    assert_near(max_load(100, Routing::Optimal), 1.6);
}

/// A ring of switches with random chords, of mixed rates, with two hosts each.
fn random_graph(random: &mut Random) -> Arc<Topology> {
    let switches = 4 + random.below(6) as u32;
    let mut builder = Builder::new(&Settings::default());
    builder.add_switches("switch", switches);
    for host in builder.add_hosts(2 * switches) {
        builder.connect(
            NicId(host),
            SwitchId(host / 2),
            Cable::new(Rate::from_gbps(4000), Time::from_us(1)),
        );
    }
    for from in (0..2 * switches).map(|cable| cable % switches) {
        let step =
            if random.chance(0.4) { 1 + random.below(u64::from(switches) - 1) as u32 } else { 1 };
        let cable = Cable::new(Rate::from_gbps(100 << random.below(3)), Time::from_us(1));
        builder.connect(SwitchId(from), SwitchId((from + step) % switches), cable);
    }
    for from in 1..switches {
        builder.connect(
            SwitchId(from - 1),
            SwitchId(from),
            Cable::new(Rate::from_gbps(50), Time::from_us(1)),
        );
    }
    Arc::new(builder.build().unwrap())
}

/// Checks that `bytes` carries `flows`, and returns its highest load.
fn checked_max_load(model: &FlowModel, flows: &[Flow], bytes: &[f64]) -> f64 {
    let topology = model.topology();
    for device in topology.devices() {
        let out: f64 = topology
            .ports(device)
            .map(|p| bytes[p.link.index()] - bytes[topology.reverse(p.link).index()])
            .sum();
        let at = |nic| f64::from(device == Device::Nic(nic));
        let wanted: f64 = flows.iter().map(|flow| flow.bytes * (at(flow.src) - at(flow.dst))).sum();
        assert!((out - wanted).abs() < 1e-5 * LINE_RATE, "{device:?}");
    }
    (0..).zip(bytes).map(|(link, bytes)| bytes / model.capacity(LinkId(link))).fold(0.0, f64::max)
}

#[test]
fn approximate_routing_is_within_two_percent_of_the_linear_program() {
    let mut random = Random::new(7, Purpose::Traffic, 0);
    for case in 0..40 {
        let topology = random_graph(&mut random);
        let (model, hosts) = (model(&topology, Routing::Optimal), u64::from(topology.host_count()));
        let mut flow = || {
            let (src, step) = (random.below(hosts), 1 + random.below(hosts - 1));
            Flow::new(
                NicId(src as u32),
                NicId(((src + step) % hosts) as u32),
                random.unit() * LINE_RATE,
            )
        };
        let flows: Vec<Flow> = (0..2 + case).map(|_| flow()).collect();
        let [exact, near] = [Solver::Exact, Solver::Approximate]
            .map(|solver| model.route_optimally(&flows, solver));
        let optimum = checked_max_load(&model, &flows, &exact.bytes);
        assert_near(exact.lower_bound, optimum);
        let ratio = checked_max_load(&model, &flows, &near.bytes) / optimum;
        assert!((1.0 - 1e-6..1.02).contains(&ratio), "case {case}: {ratio}");
        assert!(near.lower_bound <= optimum * (1.0 + 1e-6), "case {case}");
    }
}

#[test]
fn large_problems_come_within_two_percent_of_their_own_bound() {
    let mut kind = SlimFly::default();
    (kind.q, kind.hosts_per_router) = (5, 4.into());
    let mut targets: Vec<u32> = (0..200).collect();
    Random::new(1, Purpose::Traffic, 0).shuffle(&mut targets);
    let permutation = traffic((0..).zip(targets).filter(|(src, dst)| src != dst), 1.0);
    let loads = model(&build(kind, 1), Routing::Optimal).loads(&[&permutation]);
    assert!(
        loads.max_load > 1.0 && loads.max_load < 1.02 * loads.lower_bound,
        "{}",
        loads.max_load
    );
}

fn footprints(model: &FlowModel, jobs: &[(&[(u32, u32)], f64)]) -> Vec<Footprint> {
    jobs.iter()
        .map(|(pairs, seconds)| model.footprint(&traffic(pairs.iter().copied(), *seconds)))
        .collect()
}

#[test]
fn a_job_that_is_held_back_elsewhere_leaves_its_share_to_others() {
    let model = model(&leaf_spine(4, 1, 4, 1), Routing::Ecmp);
    let jobs = footprints(
        &model,
        &[(&[(0, 4), (1, 5), (2, 6), (8, 12)], 1.0), (&[(9, 13)], 1.0), (&[(10, 11)], 1.0)],
    );
    let seconds = model.contended_seconds(&Vec::from_iter(&jobs));
    seconds.into_iter().zip([3.0, 1.5, 1.0]).for_each(|(found, wanted)| assert_near(found, wanted));
}
