//! The routing problem as a graph: what is left to decide once forced links are taken out.

use std::collections::BTreeMap;

use packetloom_topology::{Device, LinkId, NicId, PortId, SwitchId};

use crate::{Flow, FlowModel};

/// A multi-commodity flow problem. A NIC with one port is folded into its switch.
pub(super) struct Graph {
    pub edges: Vec<Edge>,
    /// The edges that leave each node.
    pub leaving: Vec<Vec<usize>>,
    /// Nodes from this one on are NICs, which forward nothing unless the fabric has no switch.
    first_endpoint: usize,
    /// For each source node, its destination nodes with their demands.
    pub demands: BTreeMap<usize, BTreeMap<usize, f64>>,
    /// The traffic of the folded NICs' links.
    pub forced: BTreeMap<LinkId, f64>,
}

pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    pub link: LinkId,
    pub capacity: f64,
}

impl Graph {
    pub fn new(model: &FlowModel, flows: &[Flow]) -> Self {
        let topology = model.topology();
        let switches = topology.switch_count() as usize;
        let mut devices: Vec<Device> =
            (0..topology.switch_count()).map(|id| Device::Switch(SwitchId(id))).collect();
        let nics = (0..topology.nic_count()).map(NicId);
        devices.extend(nics.filter(|&nic| model.only_switch(nic).is_none()).map(Device::Nic));
        let node_of = |device| match device {
            Device::Switch(switch) => Some(switch.index()),
            Device::Nic(nic) => {
                let is_before =
                    |other: &Device| matches!(other, Device::Nic(other) if *other < nic);
                let at = switches + devices[switches..].partition_point(is_before);
                (devices.get(at) == Some(&device)).then_some(at)
            }
        };
        let mut graph = Self {
            edges: Vec::new(),
            leaving: vec![Vec::new(); devices.len()],
            first_endpoint: if topology.nics_forward() { devices.len() } else { switches },
            demands: BTreeMap::new(),
            forced: BTreeMap::new(),
        };
        for (from, &device) in devices.iter().enumerate() {
            for port in topology.ports(device) {
                let (link, capacity) = (port.link, model.capacity(port.link));
                if let Some(to) = node_of(port.peer).filter(|_| capacity > 0.0) {
                    graph.leaving[from].push(graph.edges.len());
                    graph.edges.push(Edge { from, to, link, capacity });
                }
            }
        }
        for flow in flows {
            let [from, to] = [(flow.src, true), (flow.dst, false)].map(|(nic, is_source)| {
                node_of(Device::Nic(nic)).or_else(|| {
                    let up = topology.port(Device::Nic(nic), PortId(0));
                    let port = if is_source { up } else { topology.port(up.peer, up.peer_port) };
                    *graph.forced.entry(port.link).or_default() += flow.bytes;
                    node_of(up.peer)
                })
            });
            if let Some((from, to)) = from.zip(to).filter(|(from, to)| from != to) {
                *graph.demands.entry(from).or_default().entry(to).or_default() += flow.bytes;
            }
        }
        graph
    }

    /// Whether traffic from `source` may leave `node`.
    pub fn forwards(&self, node: usize, source: usize) -> bool {
        node < self.first_endpoint || node == source
    }

    /// The highest traffic / capacity, given the traffic on each edge.
    pub fn max_load(&self, traffic: &[f64]) -> f64 {
        let loads = self.edges.iter().zip(traffic).map(|(edge, bytes)| bytes / edge.capacity);
        loads.fold(0.0, f64::max)
    }

    /// A lower bound on the highest load: what starts or ends at a node must use that node's links.
    pub fn cut_bound(&self) -> f64 {
        let mut nodes = vec![[(0.0, 0.0); 2]; self.leaving.len()];
        for edge in &self.edges {
            nodes[edge.from][0].1 += edge.capacity;
            nodes[edge.to][1].1 += edge.capacity;
        }
        for (&from, demands) in &self.demands {
            for (&to, bytes) in demands {
                nodes[from][0].0 += bytes;
                nodes[to][1].0 += bytes;
            }
        }
        let used = nodes.iter().flatten().filter(|(bytes, _)| *bytes > 0.0);
        used.map(|(bytes, capacity)| bytes / capacity).fold(0.0, f64::max)
    }
}
