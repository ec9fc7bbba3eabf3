//! Devices and cables as compressed adjacency lists.

use std::ops::Range;

use packetloom_units::{Rate, Time};

use crate::{Device, LinkId, NicId, PortId, SwitchId};

/// A port, as the link that leaves it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// The outgoing direction of the cable.
    pub link: LinkId,
    /// The device at the other end.
    pub peer: Device,
    /// The port at the other end.
    pub peer_port: PortId,
    /// The rate, per direction.
    pub rate: Rate,
    /// The propagation delay.
    pub latency: Time,
    /// The probability that a packet is lost.
    pub loss: f64,
}

/// The properties of a cable, which are the same in both directions.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cable {
    /// The rate, per direction.
    pub rate: Rate,
    /// The propagation delay.
    pub latency: Time,
    /// The probability that a packet is lost.
    pub loss: f64,
}

impl Cable {
    /// A cable that loses nothing.
    pub fn new(rate: Rate, latency: Time) -> Self {
        Self { rate, latency, loss: 0.0 }
    }
}

/// A device's number in one sequence: NICs first, then switches.
pub(crate) type Node = u32;

/// A cable before it has ports: its ends, and an index into the distinct [`Cable`]s.
pub(crate) type Connection = (Device, Device, u32);

#[derive(Clone, Debug)]
pub(crate) struct Graph {
    pub nics: u32,
    /// One entry per node, and one for the end.
    first_link: Vec<u32>,
    links: Vec<Link>,
    pub cables: Vec<Cable>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Link {
    pub peer: Node,
    pub peer_port: PortId,
    cable: u32,
}

impl Graph {
    pub const MAX_PORTS: u32 = u16::MAX as u32;

    /// Numbers each device's ports in the order of `connections`. Fails with a device that has
    /// too many.
    pub fn new(
        nics: u32,
        switches: u32,
        connections: &[Connection],
        cables: Vec<Cable>,
    ) -> Result<Self, Device> {
        let mut graph = Self { nics, first_link: vec![0], links: Vec::new(), cables };
        let mut ports = vec![0; (nics + switches) as usize];
        for &(a, b, _) in connections {
            ports[graph.node(a) as usize] += 1;
            ports[graph.node(b) as usize] += 1;
        }
        if let Some(node) = ports.iter().position(|&count| count > Self::MAX_PORTS) {
            return Err(graph.device(node as Node));
        }
        graph.first_link.extend(ports.iter().scan(0, |total, count| {
            *total += count;
            Some(*total)
        }));
        graph.links = vec![Link::default(); 2 * connections.len()];
        ports.fill(0);
        for &(a, b, cable) in connections {
            let [a, b] = [a, b].map(|device| {
                let node = graph.node(device);
                ports[node as usize] += 1;
                (node, PortId(ports[node as usize] as u16 - 1))
            });
            for ((node, port), (peer, peer_port)) in [(a, b), (b, a)] {
                let link = graph.link(node, port);
                graph.links[link.index()] = Link { peer, peer_port, cable };
            }
        }
        Ok(graph)
    }

    pub fn change_cables(&mut self, change: impl Fn(LinkId, &mut Cable)) {
        for link in (0..self.link_count()).map(LinkId) {
            let (reverse, before) = (self.reverse(link), self.links[link.index()].cable);
            let mut cable = self.cables[before as usize];
            if link < reverse {
                change(link, &mut cable);
            }
            if cable != self.cables[before as usize] {
                if self.cables.last() != Some(&cable) {
                    self.cables.push(cable);
                }
                for link in [link, reverse] {
                    self.links[link.index()].cable = self.cables.len() as u32 - 1;
                }
            }
        }
    }

    pub fn node_count(&self) -> u32 {
        self.first_link.len() as u32 - 1
    }

    pub fn link_count(&self) -> u32 {
        self.links.len() as u32
    }

    pub fn switches(&self) -> Range<Node> {
        self.nics..self.node_count()
    }

    /// The nodes that pass packets on: the switches, or every NIC if there is none.
    pub fn forwarders(&self) -> Range<Node> {
        if self.switches().is_empty() { 0..self.nics } else { self.switches() }
    }

    #[inline]
    pub fn node(&self, device: Device) -> Node {
        match device {
            Device::Nic(nic) => nic.0,
            Device::Switch(switch) => self.nics + switch.0,
        }
    }

    #[inline]
    pub fn device(&self, node: Node) -> Device {
        match node.checked_sub(self.nics) {
            Some(switch) => Device::Switch(SwitchId(switch)),
            None => Device::Nic(NicId(node)),
        }
    }

    #[inline]
    pub fn link(&self, node: Node, port: PortId) -> LinkId {
        LinkId(self.first_link[node as usize] + u32::from(port.0))
    }

    pub fn source(&self, link: LinkId) -> (Node, PortId) {
        let node = self.first_link.partition_point(|&first| first <= link.0) - 1;
        (node as Node, PortId((link.0 - self.first_link[node]) as u16))
    }

    #[inline]
    pub fn far_end(&self, link: LinkId) -> Node {
        self.links[link.index()].peer
    }

    pub fn reverse(&self, link: LinkId) -> LinkId {
        let Link { peer, peer_port, .. } = self.links[link.index()];
        self.link(peer, peer_port)
    }

    #[inline]
    pub fn link_range(&self, node: Node) -> Range<u32> {
        self.first_link[node as usize]..self.first_link[node as usize + 1]
    }

    #[inline]
    pub fn links_of(&self, node: Node) -> &[Link] {
        let range = self.link_range(node);
        &self.links[range.start as usize..range.end as usize]
    }

    pub fn peers(&self, node: Node) -> impl Iterator<Item = Node> {
        self.links_of(node).iter().map(|link| link.peer)
    }

    #[inline]
    pub fn port(&self, link: LinkId) -> Port {
        let Link { peer, peer_port, cable } = self.links[link.index()];
        let Cable { rate, latency, loss } = self.cables[cable as usize];
        Port { link, peer: self.device(peer), peer_port, rate, latency, loss }
    }
}
