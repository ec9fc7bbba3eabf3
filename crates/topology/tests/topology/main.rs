//! Generators against their formulas, and routes against breadth-first search.

mod routes;

use std::sync::Arc;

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
