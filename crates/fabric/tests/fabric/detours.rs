//! Minimal, Valiant and UGAL paths on the low-diameter fabrics, with the usual overheads.

use std::sync::Arc;

use packetloom_collectives::Flow;
use packetloom_fabric::Outcome;
use packetloom_fabric::balance::{Adaptive, Ecmp};
use packetloom_fabric::config::{FlowControl, Paths};
use packetloom_topology::kinds::*;
use packetloom_topology::{Attach, Builder, Server, Settings, TopologyModel};
use packetloom_units::{Bytes, Purpose, Random, Rate, Time};

use crate::bench::*;
use crate::faults::on_link;

const ALL_PATHS: [Paths; 3] = [Paths::Minimal, Paths::Valiant, Paths::Ugal];

/// Credits and adaptive balancing.
fn fabric(model: &dyn TopologyModel, paths: Paths) -> Setup {
    let mut setup = Setup::new(Arc::new(model.build(&Settings::default()).unwrap()));
    (setup.switch.flow_control, setup.routing.paths) = (FlowControl::Credit, paths);
    setup.models.balancer = Arc::new(Adaptive::default());
    setup
}

/// Every GPU sends to the one `offset` further on.
fn shift(setup: &Setup, offset: u32, bytes: u64) -> Vec<Flow> {
    let gpus = setup.topology.gpu_count();
    (0..gpus).map(|src| flow(src, (src + offset) % gpus, bytes)).collect()
}

/// Every GPU sends to `count` others, drawn at random.
fn uniform(setup: &Setup, count: u32, bytes: u64) -> Vec<Flow> {
    let (gpus, mut random) = (setup.topology.gpu_count(), Random::new(1, Purpose::Traffic, 0));
    let mut other = |src| (src + 1 + random.below(u64::from(gpus) - 1) as u32) % gpus;
    (0..gpus * count).map(|index| flow(index % gpus, other(index % gpus), bytes)).collect()
}

/// The share of its line rate at which the slowest sender got its `bytes` through.
fn throughput(outcome: &Outcome, bytes: u64) -> f64 {
    ratio(Rate::from_gbps(400).time_to_send(Bytes::new(bytes)), finish(outcome))
}

#[test]
fn a_permutation_inside_a_zettafly_group_reaches_90_percent_of_line_rate() {
    for (seed, flow_control) in
        (0..3).flat_map(|seed| [(seed, FlowControl::Credit), (seed, FlowControl::Pfc)])
    {
        let mut setup = fabric(&Zettafly::new(8, 5), Paths::Minimal);
        setup.switch.flow_control = flow_control;
        let mut order: Vec<u32> = (0..16).collect();
        Random::new(seed, Purpose::Traffic, 0).shuffle(&mut order);
        let flows = (0..16).map(|at| flow(order[at], order[(at + 1) % 16], 8 * MIB));
        let share = throughput(&complete(&setup, flows), 8 * MIB);
        assert!(share >= 0.9, "{share} under {flow_control:?}");
    }
}

#[test]
fn ugal_recovers_what_minimal_routes_lose_when_each_region_sends_to_the_next() {
    let [minimal, ugal] = [Paths::Minimal, Paths::Ugal].map(|paths| {
        let setup = fabric(&Zettafly::new(8, 5), paths);
        throughput(&complete(&setup, shift(&setup, 64, 2 * MIB)), 2 * MIB)
    });
    assert!((0.22..=0.25).contains(&minimal) && ugal >= 0.40, "{minimal} and {ugal}");
}

#[test]
fn on_uniform_traffic_ugal_is_within_10_percent_of_minimal() {
    let [minimal, ugal] = [Paths::Minimal, Paths::Ugal].map(|paths| {
        let setup = fabric(&Zettafly::new(8, 5), paths);
        finish(&complete(&setup, uniform(&setup, 64, 32 << 10)))
    });
    assert!((0.9..1.1).contains(&ratio(ugal, minimal)), "{minimal} and {ugal}");
}

#[test]
fn a_dragonfly_group_that_sends_to_the_next_shares_one_cable() {
    let mut setup = fabric(&Dragonfly::new(2, 4, 2), Paths::Minimal);
    setup.nic.header = Bytes::ZERO;
    let share = throughput(&complete(&setup, shift(&setup, 8, 2 * MIB)), 2 * MIB);
    assert!((0.97..=1.0).contains(&(share * 4.0 * 2.0)), "{share}");
}

#[test]
fn no_generated_fabric_deadlocks_at_saturation() {
    let mut planes = Rail::new(20, 8);
    (planes.planes, planes.oversubscription) = (2, 4.0);
    let mut scaled = Zettafly::new(4, 9);
    scaled.groups = Some(1);
    let models: [&dyn TopologyModel; 11] = [
        &Star::new(8),
        &LeafSpine::new(4, 1, 4),
        &FatTree::new(4),
        &planes,
        &Zettafly::new(4, 5),
        &scaled,
        &Dragonfly::new(2, 4, 1),
        &DragonflyPlus::new(4),
        &SlimFly::new(3),
        &HyperX::new(&[3, 4], 3),
        &Torus::new(&[6, 5], 2),
    ];
    for (model, paths) in models.iter().flat_map(|model| ALL_PATHS.map(|paths| (model, paths))) {
        for flow_control in [FlowControl::Credit, FlowControl::Pfc] {
            let setup = with_tiny_buffers(fabric(*model, paths), flow_control);
            let totals = complete(&setup, uniform(&setup, 4, 64 << 10)).totals;
            assert_eq!(totals.drops, 0, "{model:?}");
            assert!(totals.credit_stalls + totals.pfc_pauses > 0, "{model:?} was not saturated");
        }
    }
}

fn with_tiny_buffers(mut setup: Setup, flow_control: FlowControl) -> Setup {
    setup.switch.flow_control = flow_control;
    setup.switch.credit.buffer = Some(Bytes::from_kib(9));
    setup.switch.pfc.pause_above = Some(Bytes::from_kib(9));
    setup
}

#[test]
fn the_torus_that_survives_that_deadlocks_with_one_lane_and_is_warned_of() {
    let torus = Torus::new(&[6, 5], 2).build(&Settings::default()).unwrap();
    let mut builder = Builder::new(&Settings::default());
    builder.add_hosts(torus.host_count());
    builder.add_switches("s", torus.switch_count());
    for device in torus.devices() {
        let later = torus.ports(device).filter(|port| device < port.peer);
        later.for_each(|port| builder.connect(device, port.peer, cable(MICROSECOND)));
    }
    let mut setup = with_tiny_buffers(ideal(builder.build().unwrap()), FlowControl::Credit);
    let flows = uniform(&setup, 4, 64 << 10);
    let is_warned = |setup: &Setup| {
        simulation(setup, flows.clone()).warnings().iter().any(|text| text.contains("can deadlock"))
    };
    assert!(is_warned(&setup));
    setup.routing.paths = Paths::Ugal;
    assert!(!cause_of_stuck(&run(&setup, flows.clone())).is_empty());
    setup.switch.flow_control = FlowControl::Lossy;
    assert!(!is_warned(&setup));
}

#[test]
fn under_ecmp_a_valiant_connection_keeps_one_detour_and_its_order() {
    let mut setup = fabric(&Zettafly::new(8, 5), Paths::Valiant);
    setup.models.balancer = Arc::new(Ecmp::default());
    let outcome = complete(&setup, [flow(0, 64, 100 * MTU), flow(1, 20, 100 * MTU)]);
    assert_eq!(outcome.totals.data_packet_hops, 100 * 8 + 100 * 6);
    assert_eq!(outcome.totals.out_of_order_packets, 0);
    assert_eq!(outcome.counters.get("valiant", "detoured_packets"), 100);
}

#[test]
fn ugal_gives_the_same_result_on_any_number_of_threads() {
    let setup = fabric(&Dragonfly::new(2, 4, 2), Paths::Ugal);
    let simulation = simulation(&setup, shift(&setup, 8, MIB / 2));
    let [one, three] = [1, 3].map(|threads| simulation.run(&on_threads(threads)).unwrap());
    assert!(one.counters.get("ugal", "detoured_packets") > 0);
    assert_eq!(
        (finish(&one), one.totals, one.counters),
        (finish(&three), three.totals, three.counters)
    );
}

#[test]
fn detours_survive_trimming_rails_and_a_link_that_fails() {
    let mut settings = Settings::default();
    (settings.server, settings.links.attach) = (Server::new(2, 2), Some(Attach::Rail));
    for paths in [Paths::Valiant, Paths::Ugal] {
        let mut setup = fabric(&Star::new(2), paths);
        setup.topology = Arc::new(Zettafly::new(4, 5).build(&settings).unwrap());
        setup.switch.flow_control = FlowControl::Trim;
        setup.switch.trim.queue = Some(Bytes::from_kib(96));
        let totals = complete(&setup, shift(&setup, 8, MIB / 2)).totals;
        assert!(totals.trims > 0 && totals.drops == 0, "{totals:?}");

        setup.routing.convergence = MICROSECOND;
        setup.faults.push(on_link("spine0", "core0", |fault| {
            (fault.down, fault.at) = (true, Time::from_us(8))
        }));
        assert!(complete(&setup, shift(&setup, 8, MIB / 2)).totals.drops > 0);
    }
}

#[test]
fn a_clos_has_no_detours_and_says_so() {
    let simulation = simulation(&fabric(&FatTree::new(4), Paths::Valiant), [flow(0, 15, MTU)]);
    assert!(simulation.warnings()[0].contains("no detours"));
    assert_eq!(simulation.run(&on_threads(1)).unwrap().totals.data_packet_hops, 6);
}
