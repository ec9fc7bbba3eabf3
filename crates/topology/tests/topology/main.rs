//! Generators against their formulas, and routes against breadth-first search.

mod deadlock;
mod facts;
mod kinds;
mod routes;
mod sites;

use std::sync::Arc;

use packetloom_topology::kinds::*;
use packetloom_topology::{Attach, Server, Settings, Topology, TopologyModel};

fn build(model: &dyn TopologyModel) -> Arc<Topology> {
    build_with(model, 1, Attach::Tor)
}

fn build_with(model: &dyn TopologyModel, nics: u32, attach: Attach) -> Arc<Topology> {
    let mut settings = Settings::default();
    settings.server = Server::new(nics, nics);
    settings.links.attach = Some(attach);
    Arc::new(model.build(&settings).unwrap_or_else(|error| panic!("{model:?}: {error}")))
}

fn with<T>(mut model: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut model);
    model
}

/// Small fabrics of every kind and variant that has a route between all NICs.
fn every_kind() -> Vec<Box<dyn TopologyModel>> {
    vec![
        Box::new(Star::new(5)),
        Box::new(LeafSpine::new(5, 3, 2)),
        Box::new(FatTree::new(4)),
        Box::new(with(FatTree::new(4), |tree| tree.core_oversubscription = 3.0)),
        Box::new(with(Rail::new(29, 8), |rail| rail.core_oversubscription = 3.0)),
        Box::new(Rail::new(5, 8)),
        Box::new(with(Rail::new(21, 8), |rail| rail.planes = 2)),
        Box::new(with(Rail::new(19, 8), |rail| rail.dual_tor = true)),
        Box::new(Zettafly::new(4, 3)),
        Box::new(Zettafly::new(4, 5)),
        Box::new(with(Zettafly::new(6, 3), |plan| plan.taper = 3.0)),
        Box::new(with(Zettafly::new(4, 9), |plan| plan.groups = Some(1))),
        Box::new(with(Zettafly::new(6, 7), |plan| {
            (plan.built_regions, plan.built_groups) = (Some(3), Some(2));
        })),
        Box::new(Dragonfly::new(1, 4, 2)),
        Box::new(with(Dragonfly::new(2, 3, 2), |dragonfly| dragonfly.groups = Some(4))),
        Box::new(DragonflyPlus::new(4)),
        Box::new(with(DragonflyPlus::new(6), |dragonfly| dragonfly.groups = Some(4))),
        Box::new(with(SlimFly::new(5), |slimfly| slimfly.hosts_per_router = Some(1))),
        Box::new(SlimFly::new(3)),
        Box::new(HyperX::new(&[3, 2, 4], 2)),
        Box::new(Torus::new(&[5, 2, 6], 1)),
    ]
}
