use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_topology::kinds::*;
use packetloom_topology::{
    Device, LinkId, NicId, Routes, Settings, Sites, Topology, TopologyModel,
};
use packetloom_units::{Rate, Time};

use crate::{every_kind, with};

const FAR: Time = Time::from_us(300);

fn joined(model: &dyn TopologyModel, count: u32, gbps: u64) -> Arc<Topology> {
    let settings = Settings::default();
    let sites = with(Sites::default(), |sites| {
        (sites.sites, sites.site_latency) = (count, FAR);
        sites.site_rate = Some(Rate::from_gbps(gbps));
    });
    Arc::new(sites.join(model.build(&settings).unwrap(), &settings).unwrap())
}

fn long_links(topology: &Topology) -> Vec<LinkId> {
    let links = (0..topology.link_count()).map(LinkId);
    links.filter(|&link| topology.link(link).latency == FAR).collect()
}

#[test]
fn a_route_crosses_one_long_link_between_sites_and_none_within_one() {
    for model in every_kind() {
        let topology = joined(&*model, 3, 1000);
        let (routes, nics) = (Routes::new(&topology, &[]), topology.nic_count());
        let levels = topology.domains().levels();
        let sites = &levels[levels.len() - 2];
        assert_eq!((sites.name(), sites.count()), ("site", 3), "{model:?}");
        for (src, dst) in (0..nics).map(|nic| (NicId(nic), NicId((nic * 7 + 1) % nics))) {
            let mut crossed = 0;
            assert!(routes.trace(1, src, dst, 0, |port| crossed += u32::from(port.latency == FAR)));
            let [from, to] = [src, dst].map(|nic| sites.domain_of(topology.host_of_nic(nic)));
            assert_eq!(crossed, u32::from(from != to), "{model:?}");
        }
        let rate: Rate = long_links(&topology).iter().map(|&link| topology.link(link).rate).sum();
        assert!((rate.as_gbps_f64() - 6000.0).abs() < 1e-3, "{model:?}");
    }
}

#[test]
fn an_even_split_loads_the_long_links_of_a_clos_equally_and_cannot_deadlock() {
    let planes = with(Rail::new(40, 8), |rail| rail.planes = 2);
    let models: [&dyn TopologyModel; 3] = [&FatTree::new(8), &LeafSpine::new(4, 3, 2), &planes];
    for model in models {
        for gbps in [100, 1200, 2400, 9000] {
            let topology = joined(model, 2, gbps);
            let (routes, dst) = (Routes::new(&topology, &[]), NicId(topology.nic_count() - 1));
            let (mut shares, mut onward) = (BTreeMap::new(), vec![(Device::Nic(NicId(0)), 1.0)]);
            while let Some((device, share)) = onward.pop() {
                let ports = routes.next_hops(device, dst);
                let share = share / ports.len() as f64;
                for port in ports.iter().map(|&port| topology.port(device, port)) {
                    match port.latency {
                        FAR => *shares.entry(port.link).or_insert(0.0) += share,
                        _ => onward.push((port.peer, share)),
                    }
                }
            }
            let even = 2.0 / long_links(&topology).len() as f64;
            assert!(shares.values().all(|it| (it - even).abs() < 1e-9), "{model:?} at {gbps}");
            assert!(routes.dependency_cycle(false).is_none());
        }
    }
}
