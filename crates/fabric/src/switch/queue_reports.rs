//! How a leaf learns of its neighbours' queues, which is where a minimal route first congests.

use packetloom_kernel::NodeId;
use packetloom_topology::{Device, PortId};
use packetloom_units::Time;

use crate::context::{Context, Signal};
use crate::link::Links;
use crate::network::Network;
use crate::timer::Timer;

/// A switch falls silent while its queues stand still, or a deadlocked run would never end. Its
/// last report is believed for this many intervals.
const REPORT_LIFETIME: u64 = 16;

/// One switch's reports to the leaves around it, and those that it has received.
pub(crate) struct QueueReports {
    device: Device,
    interval: Time,
    /// The switches that the ports lead to, in order and each once.
    neighbours: Vec<Neighbour>,
    /// An index into those, unless the port leads to a NIC.
    neighbour_of_port: Vec<Option<usize>>,
    /// The neighbours that have NICs, and so make decisions.
    listeners: Vec<NodeId>,
    last_sent: Vec<u32>,
    is_armed: bool,
}

struct Neighbour {
    device: Device,
    /// Bytes by port.
    queues: Box<[u32]>,
    expires: Time,
}

impl QueueReports {
    pub(super) fn new(network: &Network, device: Device) -> Self {
        let topology = &network.topology;
        let peers = || topology.ports(device).map(|cable| cable.peer);
        let mut switches: Vec<_> =
            peers().filter(|peer| matches!(peer, Device::Switch(_))).collect();
        switches.sort_unstable();
        switches.dedup();
        let leaves = switches.iter().filter(|&&switch| topology.tier(switch) == 1);
        let silent = |&device| Neighbour { device, queues: Box::default(), expires: Time::ZERO };
        Self {
            device,
            interval: network.setup.routing.ugal.report_interval,
            neighbours: switches.iter().map(silent).collect(),
            neighbour_of_port: peers().map(|peer| switches.binary_search(&peer).ok()).collect(),
            listeners: leaves.map(|&leaf| network.nodes.node_of(leaf)).collect(),
            last_sent: vec![0; topology.port_count(device)],
            is_armed: false,
        }
    }

    /// Sees that the queues are looked at within an interval.
    pub(super) fn arm(&mut self, context: &mut Context) {
        if !self.is_armed && !self.listeners.is_empty() {
            self.is_armed = true;
            Timer::QueueReport.set(context.now().saturating_add(self.interval), context);
        }
    }

    /// Handles [`Timer::QueueReport`]. Queues toward NICs count as empty: no detour avoids them.
    pub(super) fn send(&mut self, links: &Links, context: &mut Context) {
        self.is_armed = false;
        let mut has_changed = false;
        for (port, last) in self.last_sent.iter_mut().enumerate() {
            let queued = self.neighbour_of_port[port].map_or(0, |_| links.queued_at(port));
            let queued = queued.try_into().unwrap_or(u32::MAX);
            has_changed |= std::mem::replace(last, queued) != queued;
        }
        if has_changed || self.last_sent.iter().any(|&queued| queued > 0) {
            for &leaf in &self.listeners {
                context.signal(leaf, Signal::Queues(self.device, self.last_sent[..].into()));
            }
        }
        if has_changed {
            self.arm(context);
        }
    }

    /// Handles [`Signal::Queues`].
    pub(super) fn receive(&mut self, from: Device, queues: Box<[u32]>, now: Time) {
        if let Ok(index) = self.neighbours.binary_search_by_key(&from, |neighbour| neighbour.device)
        {
            let expires = now.saturating_add(self.interval.saturating_mul(REPORT_LIFETIME));
            self.neighbours[index] = Neighbour { device: from, queues, expires };
        }
    }

    /// The switch that `port` leads to and its queues, if it has reported lately.
    pub(super) fn beyond(&self, port: PortId, now: Time) -> Option<(Device, &[u32])> {
        let neighbour = &self.neighbours[self.neighbour_of_port[port.index()]?];
        (now < neighbour.expires).then_some((neighbour.device, &neighbour.queues))
    }
}
