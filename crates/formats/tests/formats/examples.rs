//! The example files, and one summary of whatever a file holds.

use std::sync::Arc;

use packetloom_collectives::algorithms::Ring;
use packetloom_collectives::{Library, Message, PlannedSchedule, Protocol, Tuning};
use packetloom_formats::{
    Content, Format, Result, Source, TopologyOptions, Trace, TraceOptions, flow_sizes, job_log,
    nccl_tests, parse_topology,
};

pub const MATRIX: &str = include_str!("../../../../traces/gather-then-scatter.cm");
pub const GOAL: &str = include_str!("../../../../traces/pipeline.goal");
pub const WORKLOAD: &str = include_str!("../../../../traces/two-stages.workload");
pub const SIMAI: &str = include_str!("../../../../traces/two-stages.simai.txt");
pub const NS3_FLOWS: &str = include_str!("../../../../traces/dumbbell-flows.txt");
pub const CSV: &str = include_str!("../../../../traces/incast.csv");
pub const SIZES: &str = include_str!("../../../../traces/rpc-and-bulk-sizes.txt");
pub const NS3_CONFIG: &str = include_str!("../../../../scenarios/ns3-dumbbell.txt");
pub const EDGES: &str = include_str!("../../../../topologies/dumbbell.txt");
pub const FAT_TREE: &str = include_str!("../../../../topologies/tapered-64.topo");
pub const SIMAI_EDGES: &str = include_str!("../../../../topologies/simai-rails.txt");
pub const INFINIBAND: &str = include_str!("../../../../topologies/infiniband.txt");
pub const INFINIBAND_PORTS: &str = include_str!("../../../../topologies/infiniband-ports.txt");
pub const SLURM_TREE: &str = include_str!("../../../../topologies/two-pods.conf");
pub const LOCATIONS: &str = include_str!("../../../../topologies/host-locations.csv");
pub const JOB_CSV: &str = include_str!("../../../../traces/jobs.csv");
pub const SWF: &str = include_str!("../../../../traces/jobs.swf");
pub const SACCT: &str = include_str!("../../../../traces/jobs.sacct");

pub const ALL: [(Format, &str); 19] = [
    (Format::NcclTests, crate::nccl_tests::NEW),
    (Format::JobCsv, JOB_CSV),
    (Format::Swf, SWF),
    (Format::Sacct, SACCT),
    (Format::Ns3Config, NS3_CONFIG),
    (Format::HtsimMatrix, MATRIX),
    (Format::Goal, GOAL),
    (Format::Workload, WORKLOAD),
    (Format::SimaiWorkload, SIMAI),
    (Format::Ns3Flows, NS3_FLOWS),
    (Format::FlowCsv, CSV),
    (Format::FlowSizes, SIZES),
    (Format::Ns3Topology, EDGES),
    (Format::HtsimTopology, FAT_TREE),
    (Format::SimaiTopology, SIMAI_EDGES),
    (Format::Ibnetdiscover, INFINIBAND),
    (Format::Ibnetdiscover, INFINIBAND_PORTS),
    (Format::SlurmTopology, SLURM_TREE),
    (Format::HostLocations, LOCATIONS),
];

pub fn source(text: &str) -> Source {
    Source::from_text("f", text)
}

pub fn trace(text: &str) -> Trace {
    Trace::parse(&source(text), &TraceOptions::default()).unwrap().value
}

/// Everything that `trace` sends, by sender, in rings and with no protocol's flags.
pub fn messages(trace: &Trace) -> Vec<Message> {
    let mut library = Library::new(Arc::new(Ring::default()), Tuning::default());
    library.tuning.protocol = Protocol::Simple;
    let plain = |it: &PlannedSchedule| it.schedule().workload(it.layout(), &library).unwrap();
    let workload = trace.workload.as_planned().map_or(trace.workload.clone(), plain);
    let mut messages = Vec::new();
    for rank in 0..workload.ranks() {
        workload.demands(rank, &mut |message| messages.push(*message));
    }
    messages
}

/// What a file holds, in enough detail that a misreading shows.
pub fn summary(source: &Source) -> Result<String> {
    Ok(match Format::of(source)?.content() {
        Content::Topology => {
            let topology = parse_topology(source, &TopologyOptions::default())?.value;
            format!(
                "{:?}",
                topology.devices().flat_map(|at| topology.ports(at)).collect::<Vec<_>>()
            )
        }
        Content::Scenario => crate::ns3_configs::translate(source)?.value,
        Content::JobLog => format!("{:?}", job_log::read(source, None)?.value),
        Content::Measurements => {
            let runs = nccl_tests::read(source)?.value.into_iter();
            format!("{:?}", Vec::from_iter(runs.map(|run| (run.operation, run.ranks, run.rows))))
        }
        Content::FlowSizes => format!("{:?}", flow_sizes::read(source)?.value),
        _ => format!("{:?}", messages(&Trace::parse(source, &TraceOptions::default())?.value)),
    })
}

/// Checks that `text` with `old` changed to `new` is refused with a message that starts so.
#[track_caller]
pub fn check_refused(text: &str, old: &str, new: &str, expected: &str) {
    assert!(text.contains(old), "the example has no {old:?}");
    let error = summary(&source(&text.replacen(old, new, 1))).unwrap_err().to_string();
    assert!(error.starts_with(expected), "{error}");
}
