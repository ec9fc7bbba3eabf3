//! Topologies and workloads, which the tests of `placement` and `replay` use too.

use std::sync::Arc;

use packetloom_collectives::algorithms::{Direct, Ring};
use packetloom_collectives::{
    Algorithm, Call, CollectiveJob, Layout, Library, Operation, Tuning, Workload,
};
use packetloom_flow::{Conditions, Routing};
use packetloom_topology::kinds::LeafSpine;
use packetloom_topology::{Settings, Topology, TopologyModel};
use packetloom_units::Bytes;

pub fn build(kind: impl TopologyModel, gpus_per_server: u32) -> Arc<Topology> {
    let mut settings = Settings::default();
    settings.server.gpus = gpus_per_server.into();
    Arc::new(kind.build(&settings).unwrap())
}

pub fn leaf_spine(leaves: u32, spines: u32, hosts: u32, gpus_per_server: u32) -> Arc<Topology> {
    build(LeafSpine::new(leaves, spines, hosts), gpus_per_server)
}

/// One collective of 1 MiB per rank among `ranks` servers of one GPU.
pub fn collective(operation: Operation, ranks: u32) -> Arc<dyn Workload> {
    let algorithm: Arc<dyn Algorithm> = match operation {
        Operation::Allreduce => Arc::new(Ring::default()),
        _ => Arc::new(Direct::default()),
    };
    let call = Call::new(operation, Bytes::from_mib(ranks.into()));
    let schedule = CollectiveJob::new(call).schedule(ranks).unwrap();
    let library = Library::new(algorithm, Tuning::default());
    schedule.workload(&Layout::one_per_host(ranks), &library).unwrap()
}

pub fn conditions(routing: Routing, seed: u64) -> Conditions {
    let mut conditions = Conditions::default();
    (conditions.routing, conditions.seed) = (routing, seed);
    conditions
}

#[track_caller]
pub fn assert_near(found: f64, wanted: f64) {
    assert!((found - wanted).abs() <= 1e-6 * wanted.abs(), "{found} is not {wanted}");
}
