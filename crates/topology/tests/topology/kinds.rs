use std::collections::BTreeSet;

use packetloom_topology::kinds::*;
use packetloom_topology::*;

use crate::routes::{assert_all_shortest_paths, distances};
use crate::{build, build_with, every_kind, with};

/// NICs, switches, cables, the most ports on a switch, and the diameter.
fn shape(topology: &Topology) -> [u32; 5] {
    let switches = (0..topology.switch_count()).map(|switch| SwitchId(switch).into());
    let ports = switches.map(|switch| topology.port_count(switch)).max().unwrap() as u32;
    let cables = topology.link_count() / 2;
    [topology.nic_count(), topology.switch_count(), cables, ports, topology.diameter()]
}

fn cables(topology: &Topology) -> impl Iterator<Item = (Device, Device)> {
    let of = move |device| topology.ports(device).map(move |port| (device, port.peer));
    topology.devices().flat_map(of)
}

#[test]
fn zettafly_has_the_counts_of_its_table() {
    assert_eq!(shape(&build(&Zettafly::new(8, 2))), [128, 80, 384, 8, 6]);
    assert_eq!(shape(&build(&Zettafly::new(8, 5))), [320, 200, 960, 8, 6]);
    assert_eq!(shape(&build(&Zettafly::new(16, 9))), [4608, 1440, 13_824, 16, 6]);
    assert_eq!(shape(&build(&Zettafly::new(32, 257))), [1_052_672, 164_480, 3_158_016, 32, 6]);
}

#[test]
fn zettafly_follows_its_formulas_at_every_size_and_taper() {
    for (q, taper) in [(1, 1), (2, 1), (2, 2), (3, 1), (3, 3), (4, 1), (4, 2), (6, 3)] {
        let ports = q * q / taper;
        for regions in 2..=ports + 1 {
            let model = with(Zettafly::new(2 * q, regions), |plan| plan.taper = taper.into());
            let routers = ports / (regions - 1) * regions * (regions - 1) / 2;
            let nics = regions * q * q * q;
            let expected =
                [nics, 2 * regions * q * q + routers, 2 * nics + 2 * q * routers, 2 * q, 6];
            assert_eq!(shape(&build(&model)), expected, "{model:?}");
        }
    }
}

#[test]
fn smaller_regions_let_a_zettafly_outgrow_the_plain_one() {
    let largest_plain = build(&Zettafly::new(8, 17)).nic_count();
    let scaled = build(&with(Zettafly::new(8, 88), |plan| plan.groups = Some(1)));
    let [nics, _, _, ports, diameter] = shape(&scaled);
    assert_eq!((largest_plain, nics, ports, diameter), (1088, 1408, 8, 6));
}

#[test]
fn growing_a_zettafly_moves_no_cable() {
    // Switch numbers shift as groups are added, so a router is known by the spines on it.
    let routers = |regions, groups: u32| -> Vec<BTreeSet<[u32; 3]>> {
        let topology = build(&with(Zettafly::new(6, 4), |plan| {
            (plan.built_regions, plan.built_groups) = (Some(regions), Some(groups));
        }));
        let place = |port: Port| {
            let spine: u32 = topology.name(port.peer)["spine".len()..].parse().unwrap();
            [spine / 3 / groups, spine / 3 % groups, spine % 3]
        };
        let routers = topology.devices().filter(|&device| topology.tier(device) == 3);
        routers.map(|router| topology.ports(router).map(place).collect()).collect()
    };
    for (regions, groups) in [(1, 2), (2, 1), (3, 2)] {
        let mut kept = routers(4, 3);
        kept.iter_mut().for_each(|ends| ends.retain(|end| end[0] < regions && end[1] < groups));
        kept.retain(|ends| ends.len() > 1);
        assert_eq!(routers(regions, groups), kept);
    }
}

#[test]
fn a_minimal_zettafly_route_crosses_at_most_one_global_router() {
    let topology = build(&Zettafly::new(8, 5));
    let routes = Routes::new(&topology, &[]);
    for (src, dst) in (0..320).flat_map(|src| (0..320).map(move |dst| (src, dst))) {
        let mut routers = 0;
        let count = |port: Port| routers += u32::from(topology.tier(port.peer) == 3);
        assert!(routes.trace(1, NicId(src), NicId(dst), src as u16, count));
        assert_eq!(routers, u32::from(src / 16 != dst / 16));
    }
}

#[test]
fn zettafly_groups_and_regions_are_domains() {
    let topology = build(&Zettafly::new(8, 5));
    let levels = topology.domains().levels().iter().map(|level| (level.name(), level.count()));
    let expected = [("scale-up", 320), ("rack", 80), ("group", 20), ("region", 5), ("cluster", 1)];
    assert_eq!(levels.collect::<Vec<_>>(), expected);
    assert_eq!(topology.domains().children(3, 1), [4, 5, 6, 7]);
}

#[test]
fn the_other_kinds_follow_their_formulas() {
    let check = |model: &dyn TopologyModel, expected| {
        assert_eq!(shape(&build(model)), expected, "{model:?}")
    };
    for n in 2..=5 {
        let (k, groups) = (2 * n, n * n + 1);
        check(&Star::new(n), [n, 1, n, n, 2]);
        check(&LeafSpine::new(n, 3, 4), [4 * n, n + 3, 7 * n, 7, 4]);
        check(&FatTree::new(k), [k * n * n, 5 * n * n, 3 * k * n * n, k, 6]);
        check(&DragonflyPlus::new(k), [groups * n * n, groups * k, groups * n * n * 5 / 2, k, 5]);
        let routers = k * (k * n + 1);
        check(
            &Dragonfly::new(n, k, n),
            [routers * n, routers, routers * (5 * n - 1) / 2, 4 * n - 1, 5],
        );
        check(&HyperX::new(&[n, n], 3), [3 * n * n, n * n, n * n * (n + 2), 2 * n + 1, 4]);
        let routers = (n + 1) * 4 * 3;
        check(
            &Torus::new(&[n + 1, 4, 3], 1),
            [routers, routers, 4 * routers, 7, 5 + n.div_ceil(2)],
        );
    }
}

#[test]
fn slim_fly_is_regular_with_two_hops_for_every_prime_power() {
    for q in [3, 4, 5, 7, 8, 9, 11, 13, 16, 25, 27] {
        let topology = build(&with(SlimFly::new(q), |model| model.hosts_per_router = Some(1)));
        let (routers, degree) = (2 * q * q, (3 * q + [0, 0, 0, 1][q as usize % 4]) / 2);
        assert_eq!(shape(&topology), [routers, routers, routers + q * q * degree, degree + 1, 4]);
        for nic in [0, q, routers - 1] {
            assert_eq!(distances(&topology, &[], NicId(nic)).into_values().max(), Some(4));
        }
    }
}

#[test]
fn rails_have_as_few_tiers_as_hold_the_servers() {
    let rail = |model: Rail| shape(&build_with(&model, 8, Attach::Rail));
    assert_eq!(rail(Rail::new(128, 64)), [1024, 32 + 16, 2048, 64, 4]);
    assert_eq!(rail(Rail::new(16_384, 128)), [131_072, 2048 + 2048 + 1024, 3 * 131_072, 128, 6]);
    assert_eq!(rail(with(Rail::new(128, 64), |r| r.planes = 2)), [1024, 96, 4096, 64, 4]);
    assert_eq!(rail(with(Rail::new(128, 64), |r| r.dual_tor = true)), [1024, 96, 4096, 64, 4]);
    assert_eq!(
        rail(with(Rail::new(128, 64), |r| r.oversubscription = 4.0)),
        [1024, 36, 1280, 64, 4]
    );
    assert_eq!(rail(with(Rail::new(64, 64), |r| r.rail_only = true)), [512, 8, 512, 64, 2]);
    assert_eq!(rail(with(Rail::new(128, 64), |r| r.rail_only = true)), [1024, 48, 2048, 64, 4]);
}

#[test]
fn every_rail_variant_keeps_to_its_radix_and_routes_by_shortest_paths() {
    for (servers, variant) in
        [1, 4, 7, 13, 21].into_iter().flat_map(|n| (0..8).map(move |v| (n, v)))
    {
        let model = with(Rail::new(servers, 8), |rail| {
            (rail.planes, rail.dual_tor) = (1 + variant % 2, variant & 2 > 0);
            rail.rail_only = variant & 4 > 0 && servers <= 16;
        });
        let topology = build_with(&model, 2, Attach::Rail);
        assert!(shape(&topology)[3] <= 8, "{model:?}");
        assert_all_shortest_paths(&topology, &[]);
        assert_eq!(Routes::new(&topology, &[]).reaches(NicId(0), NicId(1)), !model.rail_only);
    }
}

#[test]
fn every_kind_reaches_every_nic_within_its_bound_however_servers_attach() {
    for model in every_kind() {
        for (nics, attach) in [(1, Attach::Tor), (2, Attach::Tor), (3, Attach::Rail)] {
            let topology = build_with(&*model, nics, attach);
            let routes = Routes::new(&topology, &[]);
            let all = || (0..topology.nic_count()).map(NicId);
            for (src, dst) in all().flat_map(|src| all().map(move |dst| (src, dst))) {
                let mut links = 0;
                assert!(routes.reaches(src, dst) && routes.trace(3, src, dst, 7, |_| links += 1));
                assert!(links <= topology.max_hops(), "{model:?}");
            }
            let far = |nic| distances(&topology, &[], nic).into_iter().take(all().len());
            let longest = all().step_by(nics as usize).flat_map(far).map(|(_, links)| links).max();
            assert_eq!(Some(topology.diameter()), longest, "{model:?}");
            assert!(
                topology
                    .devices()
                    .all(|device| topology.find(&topology.name(device)) == Some(device))
            );
        }
    }
}

#[test]
fn on_rails_each_nic_of_a_server_has_another_leaf() {
    let topology = build_with(&LeafSpine::new(8, 2, 1), 4, Attach::Rail);
    let leaves = cables(&topology).take(20).map(|(_, leaf)| topology.name(leaf)[4..].to_owned());
    assert_eq!(leaves.collect::<String>(), "01230123012301234567");
    assert_eq!(topology.domains().racks().hosts(1), [4, 5, 6, 7].map(HostId));
    assert!(topology.assumptions().is_empty());
    let too_few = build_with(&LeafSpine::new(3, 2, 1), 4, Attach::Rail);
    assert!(too_few.assumptions()[0].contains("the last 3 of the 3 leaves"));
}

#[test]
fn impossible_parameters_are_refused_with_the_nearest_that_work() {
    let refused = |model: &dyn TopologyModel, key: &str, advice: &str| {
        let error = model.build(&Settings::default()).unwrap_err();
        assert_eq!(error.key, Some(format!("topology.{key}")));
        assert!(error.message.ends_with(advice), "{error}");
    };
    refused(&FatTree::new(7), "radix", "are 6 and 8");
    refused(
        &with(FatTree::new(16), |m| m.oversubscription = 3.0),
        "oversubscription",
        "2.667 and 4",
    );
    refused(&with(FatTree::new(16), |m| m.oversubscription = f64::NAN), "oversubscription", "is 8");
    refused(&Zettafly::new(8, 18), "regions", "is 17");
    refused(&Zettafly::new(8, 1), "regions", "is 2");
    refused(&with(Zettafly::new(8, 2), |m| m.taper = 0.5), "taper", "is 1");
    refused(&SlimFly::new(6), "q", "are 5 and 7");
    refused(&Rail::new(129, 8), "servers", "is 128");
    refused(&Torus::new(&[4, 0], 1), "shape", "is 1");
    let huge: [&dyn TopologyModel; 4] = [
        &FatTree::new(4096),
        &Dragonfly::new(4096, 4096, 4096),
        &DragonflyPlus::new(4096),
        &HyperX::new(&[4096; 24], 1),
    ];
    for model in huge {
        assert!(model.build(&Settings::default()).unwrap_err().message.contains("the limit is"));
    }
}
