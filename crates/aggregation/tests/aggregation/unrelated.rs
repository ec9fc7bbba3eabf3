//! What happens on a link that no tree uses changes nothing.

use packetloom_collectives::Operation;
use packetloom_fabric::config::{Fault, FlowControl};
use packetloom_topology::kinds::{Dragonfly, FatTree, LeafSpine, Torus};
use packetloom_topology::{LinkId, TopologyModel};
use packetloom_units::{Bytes, Purpose, Random, Rate, Time};

use crate::rig::*;

#[test]
fn a_fault_on_an_unused_link_changes_no_result() {
    let kinds: [&dyn TopologyModel; 4] = [
        &LeafSpine::new(4, 4, 4),
        &FatTree::new(4),
        &Dragonfly::new(2, 2, 1),
        &Torus::new(&[4, 4], 1),
    ];
    for seed in 0..60 {
        let random = &mut Random::new(seed, Purpose::Faults, 0);
        let (mut setup, mut units) =
            (fabric(kinds[seed as usize % 4], 1), units(STYLES[seed as usize % 3]));
        let controls =
            [FlowControl::Credit, FlowControl::Pfc, FlowControl::Lossy, FlowControl::Trim];
        setup.switch.flow_control = controls[random.below(4) as usize];
        // Slow units make results late, which is when a timer would fire.
        units.rate = random.chance(0.5).then_some(Rate::from_gbps(50));
        setup.routing.convergence = Time::from_us(5);
        let mut hosts = Vec::from_iter(0..setup.topology.host_count());
        random.shuffle(&mut hosts);
        for (number, hosts) in hosts.chunks(3).take(3).enumerate() {
            let schedule = repeated(Operation::Allreduce, 3, 200_000, 2);
            add_job(&mut setup, hosts.to_vec(), &schedule, in_network());
            setup.jobs[number].start = Time::from_us(random.below(40));
        }
        let (before, found_before) = complete(&setup, &units);

        let topology = setup.topology.clone();
        let is_idle = |link: LinkId| before.links[link.index()].payload == Bytes::ZERO;
        let mut idle =
            Vec::from_iter((0..topology.link_count()).map(LinkId).filter(|&it| is_idle(it)));
        random.shuffle(&mut idle);
        for &link in idle.iter().take(4) {
            let ends = [topology.link_source(link).0, topology.link(link).peer];
            let mut fault = Fault::default();
            fault.link = Some(ends.map(|end| topology.name(end)));
            fault.at = Time::from_us(1 + random.below(30));
            fault.until =
                random.chance(0.5).then(|| fault.at + Time::from_us(1 + random.below(30)));
            match random.below(4) {
                0 => fault.loss = Some(0.5),
                1 => fault.rate = Some(Rate::from_gbps(1)),
                _ => fault.down = true,
            }
            setup.faults.push(fault);
        }
        let (after, found_after) = complete(&setup, &units);
        assert_eq!((&after.jobs, &after.totals), (&before.jobs, &before.totals), "seed {seed}");
        assert_eq!(found_after, found_before, "seed {seed}");
    }
}
