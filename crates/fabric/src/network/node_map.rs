//! How the fabric is laid out on the kernel: which node is which, and how far it may look ahead.

use std::ops::Range;

use packetloom_kernel::{Delays, NodeId};
use packetloom_topology::{Device, NicId, SwitchId, Topology};
use packetloom_units::Time;

use super::{CableSummary, ModelNeeds, Sizing};
use crate::config::{Paths, Setup, SetupError};

/// A link this many times shorter than the median one does not set the lookahead: the nodes that
/// it joins form a group instead.
const SHORT_LINK_RATIO: u64 = 8;
const NO_NODE: NodeId = NodeId(u32::MAX);

pub(crate) struct NodeMap {
    pub(crate) delays: Delays,
    kinds: Vec<NodeKind>,
    switches: Vec<NodeId>,
    domains: Vec<NodeId>,
    /// Each NIC's scale-up domain, and the number of its first port among that domain's.
    nics: Vec<(u32, u16)>,
}

/// What a kernel node is.
#[derive(Clone, Copy)]
pub(crate) enum NodeKind {
    Switch(SwitchId),
    /// Those of the scale-up domain with this number.
    Servers(u32),
}

impl NodeMap {
    pub(super) fn new(
        setup: &Setup,
        needs: ModelNeeds,
        sizing: &Sizing,
        cables: &CableSummary,
    ) -> Result<Self, SetupError> {
        let (topology, sends_signals) = (&*setup.topology, needs.signals || sends_signals(setup));
        let usual_delay = || sends_signals.then(|| shortest_delay_from_jobs(setup, sizing))?;
        let signal_delay = setup.signal_delay.or_else(usual_delay);
        let (shortest, lookahead) = lookaheads(cables);
        let lookahead = lookahead.min(signal_delay.unwrap_or(Time::MAX));
        let mut nodes = Self {
            delays: Delays::new(0, lookahead),
            kinds: Vec::new(),
            switches: vec![NO_NODE; topology.switch_count() as usize],
            domains: vec![NO_NODE; topology.scale_up_count() as usize],
            nics: number_ports(topology)?,
        };
        let mut groups = Vec::new();
        for device in topology.locality_order() {
            if shortest >= lookahead {
                nodes.place(device);
            } else {
                groups.extend(nodes.place_group(device, lookahead, topology, sizing));
            }
        }
        nodes.delays = Delays::new(nodes.kinds.len() as u32, lookahead)
            .with_signal_delay(signal_delay.unwrap_or(lookahead))
            .with_groups(groups, shortest.min(lookahead));
        let has_quick_signals = nodes.delays.signal_delay() < lookahead * 2 && sends_signals;
        if cables.is_bipartite && shortest >= lookahead && !has_quick_signals {
            let is_odd = |kind: &NodeKind| match *kind {
                NodeKind::Switch(id) => topology.tier(id.into()) % 2 == 1,
                NodeKind::Servers(_) => false,
            };
            nodes.delays = nodes.delays.with_sides(nodes.kinds.iter().map(is_odd).collect());
        }
        Ok(nodes)
    }

    /// Gives a switch, or a NIC's scale-up domain, the next node id, unless it has one.
    fn place(&mut self, device: Device) {
        let (kind, node) = match device {
            Device::Switch(id) => (NodeKind::Switch(id), &mut self.switches[id.index()]),
            Device::Nic(id) => {
                let domain = self.nics[id.index()].0;
                (NodeKind::Servers(domain), &mut self.domains[domain as usize])
            }
        };
        if *node == NO_NODE {
            *node = NodeId(self.kinds.len() as u32);
            self.kinds.push(kind);
        }
    }

    /// Places a device and all that links shorter than `lookahead` join to it.
    fn place_group(
        &mut self,
        first: Device,
        lookahead: Time,
        topology: &Topology,
        sizing: &Sizing,
    ) -> Option<Range<u32>> {
        let start = self.kinds.len();
        self.place(first);
        let mut next = start;
        while let Some(&kind) = self.kinds.get(next) {
            let devices: Vec<Device> = match kind {
                NodeKind::Switch(id) => vec![id.into()],
                NodeKind::Servers(domain) => {
                    let first_of = |domain| self.nics.partition_point(|nic| nic.0 < domain) as u32;
                    (first_of(domain)..first_of(domain + 1)).map(|id| NicId(id).into()).collect()
                }
            };
            for device in devices {
                for cable in topology.ports(device) {
                    let back = topology.port(cable.peer, cable.peer_port);
                    if sizing.delay(device, &cable).min(sizing.delay(cable.peer, &back)) < lookahead
                    {
                        self.place(cable.peer);
                    }
                }
            }
            next += 1;
        }
        Some(start as u32..next as u32).filter(|group| group.len() > 1)
    }

    pub(crate) fn kind(&self, node: NodeId) -> NodeKind {
        self.kinds[node.0 as usize]
    }

    pub(crate) fn node_of(&self, device: Device) -> NodeId {
        match device {
            Device::Switch(id) => self.switches[id.index()],
            Device::Nic(id) => self.node_of_domain(self.nics[id.index()].0),
        }
    }

    pub(crate) fn node_of_domain(&self, domain: u32) -> NodeId {
        self.domains[domain as usize]
    }

    /// The number of a device's first port among those of its node.
    pub(crate) fn first_port(&self, device: Device) -> u16 {
        match device {
            Device::Switch(_) => 0,
            Device::Nic(id) => self.nics[id.index()].1,
        }
    }

    /// The index of the random streams of a device's node. It does not depend on how nodes are numbered.
    pub(crate) fn stream_of(&self, device: Device) -> u64 {
        match device {
            Device::Switch(id) => id.0.into(),
            Device::Nic(id) => 1 << 32 | u64::from(self.nics[id.index()].0),
        }
    }
}

/// Whether routes or jobs have one node signal another, which takes no link and so may stay on one side.
fn sends_signals(Setup { routing, jobs, .. }: &Setup) -> bool {
    routing.paths == Paths::Ugal || jobs.iter().any(|job| job.workload.notifies())
}

/// Of the links that leave the jobs' NICs. The lookahead would do for a signal's delay too, but a
/// link that nothing uses can change that.
fn shortest_delay_from_jobs(Setup { topology, jobs, .. }: &Setup, sizing: &Sizing) -> Option<Time> {
    let nics = jobs.iter().flat_map(|job| &job.gpus).map(|&gpu| topology.nic_of(gpu).into());
    let delays = nics.flat_map(|nic| topology.ports(nic).map(move |it| sizing.delay(nic, &it)));
    Some(delays.min()?.max(Time::from_ps(1)))
}

/// The shortest delay of any link, and the shortest that is not far below the median.
fn lookaheads(cables: &CableSummary) -> (Time, Time) {
    let (links, mut counted) = (cables.delays.values().sum::<u64>(), 0);
    let median = cables.delays.iter().find(|&(_, count)| {
        counted += count;
        counted * 2 > links
    });
    let Some((&median, _)) = median else { return (Time::from_us(1), Time::from_us(1)) };
    let first_from =
        |least| cables.delays.range(least..).next().map_or(median, |(&delay, _)| delay);
    let at_least_an_instant = |delay: Time| delay.max(Time::from_ps(1));
    (
        at_least_an_instant(first_from(Time::ZERO)),
        at_least_an_instant(first_from(median / SHORT_LINK_RATIO)),
    )
}

fn number_ports(topology: &Topology) -> Result<Vec<(u32, u16)>, SetupError> {
    let mut next = (0, 0u16);
    let number = |nic: NicId| {
        let domain = topology.scale_up_of(topology.host_of_nic(nic));
        let first = if domain == next.0 { next.1 } else { 0 };
        let end = u16::try_from(usize::from(first) + topology.port_count(nic.into()));
        let too_many = "a scale-up domain can have at most 65,535 NIC ports";
        next = (domain, end.map_err(|_| SetupError::new("scale_up.hosts", too_many))?);
        Ok((domain, first))
    };
    (0..topology.nic_count()).map(NicId).map(number).collect()
}
