//! Small fabrics and jobs that sum in them.

use std::ops::Range;
use std::{num::NonZeroUsize, sync::Arc};

use packetloom_aggregation::{Aggregation, Style, Usage};
use packetloom_collectives::algorithms::InNetwork;
use packetloom_collectives::{
    Algorithm, Call, CollectiveJob, Layout, Library, Operation, RankLocation, Schedule, Tuning,
};
use packetloom_fabric::config::{Fault, FlowControl};
use packetloom_fabric::{Job, Outcome, RunOptions, Status};
use packetloom_topology::kinds::LeafSpine;
use packetloom_topology::{GpuId, Settings, TopologyModel};
use packetloom_units::{Bytes, Time};

pub use crate::setup::Setup;

pub const STYLES: [Style; 3] = [Style::Sharp, Style::Switchml, Style::Atp];
pub const MIB: u64 = 1 << 20;

/// 400 Gb/s and 1 µs a link, under credit flow control.
pub fn fabric(kind: &dyn TopologyModel, gpus_per_server: u32) -> Setup {
    let mut settings = Settings::default();
    settings.server.gpus = gpus_per_server.into();
    let mut setup = Setup::new(Arc::new(kind.build(&settings).unwrap()));
    setup.switch.flow_control = FlowControl::Credit;
    setup
}

pub fn leaf_spine(leaves: u32, spines: u32, hosts_per_leaf: u32) -> Setup {
    fabric(&LeafSpine::new(leaves, spines, hosts_per_leaf), 1)
}

pub fn units(style: Style) -> Aggregation {
    let mut units = Aggregation::default();
    units.style = style;
    units
}

pub fn add_job(
    setup: &mut Setup,
    gpus: Vec<u32>,
    schedule: &Schedule,
    algorithm: Arc<dyn Algorithm>,
) {
    add_tuned_job(setup, gpus, schedule, algorithm, Tuning::default().chunk);
}

pub fn add_tuned_job(
    setup: &mut Setup,
    gpus: Vec<u32>,
    schedule: &Schedule,
    algorithm: Arc<dyn Algorithm>,
    chunk: Bytes,
) {
    let (gpus, topology) = (Vec::from_iter(gpus.into_iter().map(GpuId)), &setup.topology);
    let location = |(rank, &gpu)| {
        let host = topology.host_of_gpu(gpu);
        RankLocation::new(rank, host.0)
            .on_rail((topology.nic_of(gpu).0 - topology.nics_of(host).start) as u16)
    };
    let layout = Layout::new((0..).zip(&gpus).map(location).collect());
    let mut tuning = Tuning::default();
    (tuning.step_latency, tuning.chunk) = (Some(Time::ZERO), chunk);
    let workload = schedule.workload(&layout, &Library::new(algorithm, tuning)).unwrap();
    let name = format!("job{}", setup.jobs.len());
    setup.jobs.push(Job::new(name, gpus, workload));
}

pub fn collective(operation: Operation, ranks: usize, bytes: u64) -> Schedule {
    repeated(operation, ranks as u32, bytes, 1)
}

/// The same call so many times.
pub fn repeated(operation: Operation, ranks: u32, bytes: u64, iterations: u32) -> Schedule {
    let mut job = CollectiveJob::new(Call::new(operation, Bytes::new(bytes)));
    job.iterations = iterations;
    job.schedule(ranks).unwrap()
}

pub fn in_network() -> Arc<dyn Algorithm> {
    Arc::new(InNetwork::default())
}

pub fn add_allreduce(setup: &mut Setup, gpus: impl IntoIterator<Item = u32>, bytes: u64) {
    let gpus = Vec::from_iter(gpus);
    let schedule = collective(Operation::Allreduce, gpus.len(), bytes);
    add_job(setup, gpus, &schedule, in_network());
}

pub fn outage(from: &str, to: &str, microseconds: Range<u64>) -> Fault {
    let mut fault = Fault::default();
    (fault.link, fault.down) = (Some([from.into(), to.into()]), true);
    (fault.at, fault.until) =
        (Time::from_us(microseconds.start), Some(Time::from_us(microseconds.end)));
    fault
}

pub fn switch_outage(name: &str, microseconds: Range<u64>) -> Fault {
    let mut fault = outage(name, name, microseconds);
    (fault.link, fault.switch) = (None, Some(name.into()));
    fault
}

pub fn installed(setup: &Setup, units: &Aggregation) -> Setup {
    let mut setup = setup.clone();
    units.install(&setup.settings, &mut setup.models).unwrap();
    setup
}

pub fn run_on(threads: usize, setup: Setup) -> Outcome {
    let mut options = RunOptions::default();
    options.threads = NonZeroUsize::new(threads);
    setup.checked().unwrap().run(&options).unwrap()
}

/// Runs jobs that must all finish.
#[track_caller]
pub fn complete(setup: &Setup, units: &Aggregation) -> (Outcome, Usage) {
    let outcome = run_on(1, installed(setup, units));
    assert_eq!(outcome.status, Status::Complete);
    let usage = Usage::of(&outcome);
    (outcome, usage)
}

/// Microseconds for so many MiB at 400 Gb/s, with a header for each 4 KiB.
pub fn wire_time(mib: u64) -> f64 {
    (mib * 256 * (4096 + 64)) as f64 * 8.0 / 400e3
}

/// In microseconds from time 0.
pub fn finish(outcome: &Outcome, job: usize) -> f64 {
    outcome.jobs[job].finish.unwrap().as_us_f64()
}

#[track_caller]
pub fn assert_near(found: f64, wanted: f64, share: f64) {
    assert!((found / wanted - 1.0).abs() <= share, "{found} is not within {share} of {wanted}");
}
