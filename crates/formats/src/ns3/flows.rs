//! Flow lists: a count, then `src dst priority port bytes start` for each flow.

use packetloom_collectives::{Flow, Start};
use packetloom_topology::{Device, GpuId, Topology};
use packetloom_units::{Bytes, Time};

use crate::flows::FlowLines;
use crate::input::Line;
use crate::{Format, Parsed, Result, Source, Trace, TraceOptions, limits};

/// The destination port by convention, for ConWeave's lists, which have none.
const USUAL_PORT: u16 = 100;

pub(crate) fn read(source: &Source, options: &TraceOptions) -> Result<Parsed<Trace>> {
    let mut lines = source.lines_without_comments('#');
    let header = lines.next().ok_or_else(|| source.error("the file is empty"))?;
    let count = header.count(header.text, "the number of flows", limits::RECORDS)? as usize;
    let columns = lines.clone().next().map_or(6, |line| line.words().count());
    let numbered = options.topology.as_deref().filter(|topology| node_id(topology, 0).is_some());
    let (mut flows, mut ports) = (FlowLines::default(), Vec::new());
    for line in lines.by_ref().take(count) {
        let (mut flow, port) = read_flow(line, columns != 5)?;
        if let Some(topology) = numbered {
            (flow.src, flow.dst) = (gpu(topology, flow.src, line)?, gpu(topology, flow.dst, line)?);
        }
        flows.push(line.number, flow);
        ports.push(port);
    }
    if flows.len() < count {
        return Err(
            header.error(format!("expected {count} flows as declared here, found {}", flows.len()))
        );
    }
    let surplus = lines.next().filter(|line| read_flow(*line, columns != 5).is_ok());
    let surplus = surplus.map(|line| {
        line.warning(format!("the file declares {count} flows, so those from here on are ignored"))
    });
    number_classes(&mut flows.flows);
    let lead_in = cut_lead_in(&mut flows.flows);
    let ranks = flows.ranks();
    let mut trace = flows.into_trace(source, Format::Ns3Flows, ranks, Vec::new(), options)?;
    (trace.ports, trace.lead_in) = (ports, lead_in);
    if let Some(topology) = numbered {
        trace.node_ids = (0..ranks).map(|gpu| node_id(topology, gpu).unwrap_or(gpu)).collect();
    }
    Ok(Parsed::new(trace, surplus.into_iter().collect()))
}

/// A flow, with its priority in place of its class, and its destination port.
fn read_flow(line: Line, has_port: bool) -> Result<(Flow, u16)> {
    let mut words = line.words();
    let src = words.at_most("the sender's id", limits::NODES - 1)?;
    let dst = words.at_most("the receiver's id", limits::NODES - 1)?;
    let priority = words.at_most("a priority", 7)? as u8;
    if has_port && words.clone().nth(1).is_some_and(|size| size.contains('.')) {
        return Err(line.error(
            "expected \"src dst priority port bytes start\"; this looks like the older ns3-rdma \
             list, which has a packet count, a start and a stop time",
        ));
    }
    let port = if has_port { words.integer("a destination port")? } else { USUAL_PORT };
    let bytes = Bytes::new(words.integer("a size in bytes")?);
    let what = "a start time in seconds";
    let start = line.scaled(words.word(what)?, Time::from_secs(1).as_ps(), what)?;
    words.end()?;
    let mut flow = Flow::new(src, dst, bytes, Start::At(Time::from_ps(start)));
    flow.class = priority;
    Ok((flow, port))
}

fn node_id(topology: &Topology, gpu: u32) -> Option<u32> {
    topology.name(topology.nic_of(GpuId(gpu)).into()).parse().ok()
}

/// The GPU at node `id`.
fn gpu(topology: &Topology, id: u32, line: Line) -> Result<u32> {
    match topology.find(&id.to_string()) {
        Some(Device::Nic(nic)) => Ok(topology.gpu_of(nic).0),
        Some(_) => Err(line.error(format!("expected a host, but node {id} is a switch"))),
        None => Err(line.error(format!("the topology has no node {id}"))),
    }
}

/// Moves the flows so that the first starts at once, and returns by how much.
fn cut_lead_in(flows: &mut [Flow]) -> Time {
    let Some(Start::At(first)) = flows.iter().map(|flow| flow.start).min() else {
        return Time::ZERO;
    };
    for flow in flows {
        if let Start::At(time) = &mut flow.start {
            *time -= first;
        }
    }
    first
}

/// The priorities in use become classes 0, 1 and so on, so that the usual file needs only one.
fn number_classes(flows: &mut [Flow]) {
    let in_use = flows.iter().fold(0u8, |set, flow| set | 1 << flow.class);
    for flow in flows {
        flow.class = (in_use & ((1 << flow.class) - 1)).count_ones() as u8;
    }
}
