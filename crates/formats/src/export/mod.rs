//! A topology, written for other tools.

mod drawing;
mod slurm;

use std::io::{self, Write};

pub use drawing::svg;
use packetloom_topology::{Device, Port, Topology};
pub use slurm::slurm;

/// Writes a Graphviz graph with a node per NIC and switch, and an edge per cable.
pub fn dot(topology: &Topology, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "graph fabric {{\n  rankdir=BT;")?;
    for device in topology.devices() {
        let shape = if matches!(device, Device::Nic(_)) { "ellipse" } else { "box" };
        // DOT has its own quoting, and also expands HTML entities in labels.
        let label = label(topology, device);
        let label = label.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        writeln!(out, "  n{} [label=\"{label}\", shape={shape}];", number(topology, device))?;
    }
    for (device, port) in cables(topology) {
        let mut ends = [device, port.peer];
        ends.sort_by_key(|&end| topology.tier(end));
        let [lower, upper] = ends.map(|end| number(topology, end));
        writeln!(out, "  n{lower} -- n{upper} [tooltip=\"{}, {}\"];", port.rate, port.latency)?;
    }
    writeln!(out, "}}")
}

/// Writes the edge list of the ns-3 RDMA model. Every NIC is a host there; switches follow them.
pub fn ns3(topology: &Topology, out: &mut dyn Write) -> io::Result<()> {
    let nodes = topology.nic_count() + topology.switch_count();
    writeln!(out, "{nodes} {} {}", topology.switch_count(), topology.link_count() / 2)?;
    let switches: Vec<_> = (topology.nic_count()..nodes).map(|id| id.to_string()).collect();
    writeln!(out, "{}", switches.join(" "))?;
    for (device, port) in cables(topology) {
        let [a, b] = [device, port.peer].map(|end| number(topology, end));
        // ns-3 has no unit above Gbps.
        let (gbps, ns) = (port.rate.as_gbps_f64(), port.latency.as_ns_f64());
        writeln!(out, "{a} {b} {gbps}Gbps {ns}ns {}", port.loss)?;
    }
    Ok(())
}

/// Each cable once, from its lesser end.
fn cables(topology: &Topology) -> impl Iterator<Item = (Device, Port)> {
    topology.devices().flat_map(move |device| {
        topology
            .ports(device)
            .filter(move |port| device < port.peer)
            .map(move |port| (device, port))
    })
}

/// A device's name without control characters, which XML forbids.
fn label(topology: &Topology, device: Device) -> String {
    topology.name(device).replace(char::is_control, " ")
}

/// A device's place in [`Topology::devices`].
fn number(topology: &Topology, device: Device) -> usize {
    match device {
        Device::Nic(nic) => nic.index(),
        Device::Switch(switch) => topology.nic_count() as usize + switch.index(),
    }
}
