use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use packetloom_topology::kinds::{Torus, Zettafly};
use packetloom_topology::*;
use packetloom_units::{Purpose, Random};

use crate::{build, build_with, every_kind};

/// The same cables as an imported graph, which has one lane and routes by tables.
fn as_imported(topology: &Topology) -> Arc<Topology> {
    let settings = Settings::default();
    let mut builder = Builder::new(&settings);
    builder.add_hosts(topology.nic_count());
    builder.add_switches("switch", topology.switch_count());
    for device in topology.devices() {
        for port in topology.ports(device).filter(|port| device < port.peer) {
            builder.connect(device, port.peer, settings.host_cable());
        }
    }
    Arc::new(builder.build().unwrap())
}

/// The links and lanes of a random one of the routes by way of a waypoint.
fn detour(routes: &Routes, src: NicId, dst: NicId, random: &mut Random) -> Vec<(LinkId, u8)> {
    let mut waypoint = routes.waypoint(src, dst, random.next_u64() as u16);
    let (mut device, mut ingress, mut lane, mut path) =
        (Device::Nic(src), PortId(0), 0, Vec::new());
    while device != dst.into() {
        let turns = waypoint.take_if(|&mut nic| routes.ends_detour(device, nic, dst)).is_some();
        let hops = routes.next_hops(device, waypoint.unwrap_or(dst));
        let egress = hops[random.below(hops.len() as u64) as usize];
        let onward = || routes.forwarding(device).next_lane(ingress, egress, lane);
        lane = if turns { routes.second_leg_lane() } else { onward() };
        let port = routes.topology().port(device, egress);
        path.push((port.link, lane));
        (device, ingress) = (port.peer, port.peer_port);
    }
    assert_eq!(waypoint, None);
    path
}

#[test]
fn no_generated_fabric_has_a_dependency_cycle() {
    for model in every_kind() {
        for attach in [Attach::Tor, Attach::Rail] {
            let routes = Routes::new(&build_with(&*model, 2, attach), &[]);
            assert_eq!(routes.dependency_cycle(true), None, "{model:?}");
        }
    }
}

#[test]
fn detours_as_packets_walk_them_never_wait_in_a_circle() {
    let random = &mut Random::new(1, Purpose::Traffic, 0);
    for model in every_kind() {
        let routes = Routes::new(&build(&*model), &[]);
        let mut waits_for = BTreeMap::<_, BTreeSet<_>>::new();
        for _ in 0..1500 {
            let nics = routes.topology().nic_count().into();
            let [src, dst] = [(); 2].map(|()| NicId(random.below(nics) as u32));
            let path = detour(&routes, src, dst, random);
            assert!(path.len() as u32 <= 2 * routes.topology().max_hops());
            assert!(path.iter().all(|&(_, lane)| lane < 2 * routes.lanes()));
            path.windows(2)
                .for_each(|pair| _ = waits_for.entry(pair[0]).or_default().insert(pair[1]));
        }
        while !waits_for.is_empty() {
            let waiting: BTreeSet<_> = waits_for.keys().copied().collect();
            waits_for.retain(|_, wanted| !wanted.is_disjoint(&waiting));
            assert!(waits_for.len() < waiting.len(), "{model:?}");
        }
    }
}

#[test]
fn a_zettafly_detour_crosses_two_routers_and_uses_all_third_regions_evenly() {
    let topology = build(&Zettafly::new(8, 5));
    let routes = Routes::new(&topology, &[]);
    let mut by_region = [0; 5];
    for entropy in 0..3000 {
        by_region[routes.waypoint(NicId(0), NicId(64), entropy).unwrap().index() / 64] += 1;
    }
    assert!(
        by_region[..2] == [0, 0] && by_region[2..].iter().all(|count| (900..1100).contains(count))
    );
    let path = detour(&routes, NicId(0), NicId(64), &mut Random::new(1, Purpose::Traffic, 0));
    let tiers = path.iter().map(|&(link, lane)| (topology.tier(topology.link(link).peer), lane));
    assert!(tiers.eq([(1, 0), (2, 0), (3, 0), (2, 0), (3, 1), (2, 1), (1, 1), (0, 1)]));
}

#[test]
fn a_ring_with_one_lane_has_a_cycle_and_a_clos_has_none() {
    let ring = as_imported(&build(&Torus::new(&[5], 1)));
    let cycle = Routes::new(&ring, &[]).dependency_cycle(false).unwrap();
    assert_eq!(cycle.len(), 5);
    for (&link, &next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
        assert_eq!(ring.link(link).peer, ring.link_source(next).0);
    }
    assert_eq!(Routes::new(&ring, &cycle[..1]).dependency_cycle(false), None);
    let clos = as_imported(&build(&Zettafly::new(4, 3)));
    assert_eq!(Routes::new(&clos, &[]).dependency_cycle(true), None);
}
