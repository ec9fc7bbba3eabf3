use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use packetloom_topology::kinds::{FatTree, LeafSpine, Star};
use packetloom_topology::*;
use packetloom_units::{Purpose, Random};

use crate::{build, build_with, every_kind};

/// The links from each device to `dst`, by a search that shares nothing with the router.
pub fn distances(topology: &Topology, down: &[LinkId], dst: NicId) -> BTreeMap<Device, u32> {
    let mut distance = BTreeMap::from([(Device::Nic(dst), 0)]);
    let mut queue = VecDeque::from([Device::Nic(dst)]);
    while let Some(device) = queue.pop_front() {
        for port in topology.ports(device).filter(|port| is_up(topology, down, port)) {
            if !distance.contains_key(&port.peer) {
                distance.insert(port.peer, distance[&device] + 1);
                queue.extend(Some(port.peer).filter(|&peer| forwards(topology, peer)));
            }
        }
    }
    distance
}

fn is_up(topology: &Topology, down: &[LinkId], port: &Port) -> bool {
    !down.contains(&port.link) && !down.contains(&topology.reverse(port.link))
}

fn forwards(topology: &Topology, device: Device) -> bool {
    topology.nics_forward() || matches!(device, Device::Switch(_))
}

/// Wherever a packet can get to, its next hops are all the ports on shortest paths, and no others.
pub fn assert_all_shortest_paths(topology: &Arc<Topology>, down: &[LinkId]) {
    let routes = Routes::new(topology, down);
    for dst in (0..topology.nic_count()).map(NicId) {
        let distance = distances(topology, down, dst);
        let mut pending: Vec<_> =
            (0..topology.nic_count()).map(|n| Device::Nic(NicId(n))).collect();
        let mut seen = std::collections::BTreeSet::from([Device::Nic(dst)]);
        while let Some(device) = pending.pop() {
            if !seen.insert(device) {
                continue;
            }
            let leads_on = |port: &Port| {
                is_up(topology, down, port)
                    && (port.peer == dst.into() || forwards(topology, port.peer))
                    && distance.get(&port.peer).is_some_and(|left| left + 1 == distance[&device])
            };
            let ports = (0..).map(PortId).zip(topology.ports(device));
            let (expected, onward): (Vec<_>, Vec<_>) = ports.filter(|(_, p)| leads_on(p)).unzip();
            assert_eq!(routes.next_hops(device, dst), expected, "{device:?} to {dst:?}");
            assert_hash_picks_among(&routes.forwarding(device), dst, &expected);
            if let Device::Nic(src) = device {
                assert_eq!(routes.reaches(src, dst), !expected.is_empty());
            }
            pending.extend(onward.iter().map(|port| port.peer));
        }
    }
}

/// Every way to route a packet picks the port that the flow-level model does.
fn assert_hash_picks_among(forwarding: &Forwarding, dst: NicId, ports: &[PortId]) {
    for entropy in 0..4 {
        let expected = ports.get(ecmp::pick(7, entropy, dst, ports.len())).copied();
        let hash = ecmp::hash(7, entropy, dst);
        assert_eq!(forwarding.next_hop(dst, hash), expected);
        if let Some(formula) = forwarding.formula() {
            let expected = expected.unwrap_or(PortId(u16::MAX));
            assert_eq!(formula.port::<true>(dst, hash), expected);
            assert!(formula.has_rails() || formula.port::<false>(dst, hash) == expected);
        }
    }
}

fn random_graph(random: &mut Random) -> Arc<Topology> {
    let settings = Settings::default();
    let mut builder = Builder::new(&settings);
    let nics = builder.add_hosts(2 + random.below(8) as u32).map(|nic| Device::Nic(NicId(nic)));
    let switches = builder.add_switches("s", random.below(7) as u32);
    let devices: Vec<_> = nics.chain(switches.map(|s| Device::Switch(SwitchId(s)))).collect();
    for _ in 0..random.below(3 * devices.len() as u64) {
        let [a, b] = [(); 2].map(|()| devices[random.below(devices.len() as u64) as usize]);
        if a != b {
            builder.connect(a, b, settings.host_cable());
        }
    }
    Arc::new(builder.build().unwrap())
}

#[test]
fn clos_coordinates_give_exactly_the_shortest_paths() {
    let mut thin = FatTree::new(8);
    thin.oversubscription = 2.0;
    let models: [&dyn TopologyModel; 4] =
        [&Star::new(5), &LeafSpine::new(5, 3, 2), &FatTree::new(6), &thin];
    for model in models {
        for (nics, attach) in [(1, Attach::Tor), (4, Attach::Tor), (4, Attach::Rail)] {
            assert_all_shortest_paths(&build_with(model, nics, attach), &[]);
        }
    }
}

#[test]
fn any_graph_routes_by_shortest_paths_around_links_that_are_down() {
    for seed in 0..300 {
        let random = &mut Random::new(seed, Purpose::Faults, 0);
        let topology = if seed % 10 == 0 { build(&FatTree::new(4)) } else { random_graph(random) };
        let links = (0..topology.link_count()).map(LinkId);
        let down: Vec<_> = links.filter(|_| random.chance(0.05)).collect();
        assert_all_shortest_paths(&topology, &down);

        let nics = || (0..topology.nic_count()).map(NicId);
        let all = nics().flat_map(|dst| distances(&topology, &[], dst));
        let between_nics = all.filter(|(device, _)| matches!(device, Device::Nic(_)));
        assert_eq!(Some(topology.diameter()), between_nics.map(|(_, links)| links).max());

        let mut order = topology.locality_order();
        order.sort();
        assert_eq!(order, topology.devices().collect::<Vec<_>>());
    }
}

#[test]
fn a_fault_leaves_alone_the_routes_that_it_does_not_cut() {
    let random = &mut Random::new(1, Purpose::Faults, 0);
    for topology in every_kind().iter().map(|model| build(&**model)) {
        let down = [(); 2].map(|()| LinkId(random.below(topology.link_count().into()) as u32));
        let (whole, broken) = (Routes::new(&topology, &[]), Routes::new(&topology, &down));
        for dst in (0..topology.nic_count()).map(NicId) {
            let distance = distances(&topology, &down, dst);
            for src in (0..topology.nic_count()).map(NicId) {
                let (mut is_cut, mut device) = (false, Device::Nic(src));
                whole.trace(1, src, dst, 0, |port| is_cut |= !is_up(&topology, &down, &port));
                let arrives = broken.trace(1, src, dst, 0, |port| {
                    let hop = topology.link_source(port.link).1;
                    assert!(is_up(&topology, &down, &port));
                    assert!(is_cut || whole.next_hops(device, dst).contains(&hop));
                    device = port.peer;
                });
                // The way from a NIC to itself turns at a switch.
                let has_link =
                    topology.ports(src.into()).any(|port| is_up(&topology, &down, &port));
                assert_eq!(arrives, has_link && distance.contains_key(&src.into()));
            }
        }
    }
}

#[test]
fn ecmp_spreads_connections_evenly_over_all_cores() {
    let topology = build(&FatTree::new(8));
    let routes = Routes::new(&topology, &[]);
    let mut uses = BTreeMap::<Device, u32>::new();
    for entropy in 0..16_000 {
        routes.trace(1, NicId(0), NicId(127), entropy, |port| {
            *uses.entry(port.peer).or_default() += u32::from(topology.tier(port.peer) == 3);
        });
    }
    uses.retain(|_, count| *count > 0);
    assert_eq!(uses.len(), 16);
    assert!(uses.values().all(|count| (880..1120).contains(count)), "{uses:?}");
}

#[test]
fn halving_the_locality_order_cuts_only_core_cables() {
    let topology = build(&FatTree::new(8));
    let order = topology.locality_order();
    let (left, right) = order.split_at(order.len() / 2);
    let ports = left.iter().flat_map(|&device| topology.ports(device));
    assert_eq!(ports.filter(|port| right.contains(&port.peer)).count(), 64);
}
