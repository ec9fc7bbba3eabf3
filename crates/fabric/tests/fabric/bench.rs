//! Small fabrics with no overheads, whose results have closed forms.

use std::{num::NonZeroUsize, sync::Arc};

use packetloom_collectives::{Flow, FlowList, Start};
use packetloom_fabric::{Job, Outcome, RunOptions, Simulation, Status};
use packetloom_topology::kinds::{LeafSpine, Star};
use packetloom_topology::{Builder, Cable, GpuId, Settings, Topology, TopologyModel};
use packetloom_units::{Bytes, Rate, Time};

pub use crate::setup::Setup;

pub const MTU: u64 = 4096;
pub const MIB: u64 = 1 << 20;
/// One full packet at 400 Gb/s.
pub const PACKET: Time = Time::from_ps(81_920);
pub const MICROSECOND: Time = Time::from_us(1);

/// 400 Gb/s, 1 µs a link, no header, and no latency in switches or NICs.
pub fn ideal(topology: Topology) -> Setup {
    let mut setup = Setup::new(Arc::new(topology));
    (setup.switch.latency, setup.nic.latency, setup.nic.header) = Default::default();
    setup
}

pub fn star(hosts: u32) -> Setup {
    ideal(Star::new(hosts).build(&Settings::default()).unwrap())
}

pub fn leaf_spine(leaves: u32, spines: u32, hosts_per_leaf: u32) -> Setup {
    ideal(LeafSpine::new(leaves, spines, hosts_per_leaf).build(&Settings::default()).unwrap())
}

pub fn cable(latency: Time) -> Cable {
    Cable::new(Rate::from_gbps(400), latency)
}

/// One switch, with a host on each cable.
pub fn star_of(cables: &[Cable]) -> Setup {
    let mut builder = Builder::new(&Settings::default());
    let switch = builder.add_switch("leaf0");
    for (index, &cable) in cables.iter().enumerate() {
        let host = builder.add_host(format!("host{index}"), 1, 1);
        builder.connect(builder.nic(host, 0), switch, cable);
    }
    ideal(builder.build().unwrap())
}

pub fn flow(src: u32, dst: u32, bytes: u64) -> Flow {
    Flow::new(src, dst, Bytes::new(bytes), Start::At(Time::ZERO))
}

/// A job whose rank `i` is on GPU `i`.
pub fn job(setup: &Setup, flows: impl IntoIterator<Item = Flow>) -> Job {
    let gpus = setup.topology.gpu_count();
    let flows = FlowList::new(gpus, flows.into_iter().collect(), Vec::new()).unwrap();
    let mut job = Job::new("flows", (0..gpus).map(GpuId).collect(), Arc::new(flows));
    job.records_flows = true;
    job
}

pub fn simulation(setup: &Setup, flows: impl IntoIterator<Item = Flow>) -> Simulation {
    let mut setup = setup.clone();
    let job = job(&setup, flows);
    setup.jobs.push(job);
    setup.checked().unwrap()
}

pub fn on_threads(threads: usize) -> RunOptions {
    let mut options = RunOptions::default();
    options.threads = NonZeroUsize::new(threads);
    options
}

pub fn run(setup: &Setup, flows: impl IntoIterator<Item = Flow>) -> Outcome {
    simulation(setup, flows).run(&on_threads(1)).unwrap()
}

/// Runs flows that must all finish.
#[track_caller]
pub fn complete(setup: &Setup, flows: impl IntoIterator<Item = Flow>) -> Outcome {
    let outcome = run(setup, flows);
    assert_eq!(outcome.status, Status::Complete);
    outcome
}

pub fn finish(outcome: &Outcome) -> Time {
    outcome.jobs.iter().map(|job| job.finish.unwrap()).max().unwrap()
}

/// When `packets` full packets have crossed `links` idle links.
pub fn closed_form(packets: u64, links: u64) -> Time {
    PACKET * (packets + links - 1) + MICROSECOND * links
}

pub fn ratio(time: Time, base: Time) -> f64 {
    time.as_ps() as f64 / base.as_ps() as f64
}

#[track_caller]
pub fn cause_of_stuck(outcome: &Outcome) -> &str {
    match &outcome.status {
        Status::Stuck(cause) => cause,
        other => panic!("expected a stuck run, not {other:?}"),
    }
}
