//! Placement policies, the flow-level model and replay, through the public API.

mod acme;
mod policies;

use std::sync::Arc;

use packetloom_placement::PlacementModel;
use packetloom_placement::policies::*;
use packetloom_topology::kinds::LeafSpine;
use packetloom_topology::{Settings, Topology, TopologyModel};

fn build(kind: impl TopologyModel, gpus_per_server: u32) -> Arc<Topology> {
    let mut settings = Settings::default();
    settings.server.gpus = gpus_per_server.into();
    Arc::new(kind.build(&settings).unwrap())
}

fn leaf_spine(leaves: u32, spines: u32, hosts: u32, gpus_per_server: u32) -> Arc<Topology> {
    build(LeafSpine::new(leaves, spines, hosts), gpus_per_server)
}

fn online_policies() -> Vec<Box<dyn PlacementModel>> {
    vec![
        Box::new(FirstFit::default()),
        Box::new(RandomFit::default()),
        Box::new(Spread::default()),
        Box::new(SlurmTree::default()),
        Box::new(SlurmBlock::default()),
        Box::new(TorBinPack::default()),
    ]
}
