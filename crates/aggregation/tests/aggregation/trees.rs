//! A tree on every kind of topology.

use packetloom_aggregation::Style;
use packetloom_topology::TopologyModel;
use packetloom_topology::kinds::*;

use crate::rig::*;

#[test]
fn every_kind_of_topology_carries_a_sum_once_each_way_on_each_link() {
    let kinds: [&dyn TopologyModel; 10] = [
        &Star::default(),
        &LeafSpine::default(),
        &FatTree::default(),
        &Rail::default(),
        &Zettafly::default(),
        &Dragonfly::default(),
        &DragonflyPlus::default(),
        &SlimFly::default(),
        &HyperX::default(),
        &Torus::default(),
    ];
    for kind in kinds {
        let (mut setup, mut units) = (fabric(kind, 1), units(Style::Sharp));
        let hosts = setup.topology.host_count();
        add_allreduce(&mut setup, (0..hosts).step_by(hosts as usize / 24 + 1), 10_000);
        units.check = true;
        let (outcome, usage) = complete(&setup, &units);
        assert_eq!(usage.jobs[&0].share_in_switches(), 1.0, "{kind:?}");
        assert!(outcome.links.iter().all(|link| [0, 10_000].contains(&link.payload.get())));
    }
}
