//! The finished graph, and every question that can be asked of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use packetloom_units::{Bytes, Rate, Time};

use crate::graph::Graph;
use crate::names::Names;
use crate::{
    Cable, Device, Domains, GpuId, HostId, LinkId, NicId, Port, PortId, RoutingScheme, ScaleUp,
    SwitchId, structure,
};

/// Hosts with their GPUs and NICs, switches, and the cables between them.
///
/// Methods panic when given an id that the topology does not have.
#[derive(Clone, Debug)]
pub struct Topology {
    pub(crate) graph: Graph,
    pub(crate) parts: Parts,
    pub(crate) domains: OnceLock<Domains>,
    pub(crate) tiers: OnceLock<Vec<u32>>,
    pub(crate) diameter: OnceLock<u32>,
}

/// Everything that a builder collects besides the cables.
#[derive(Clone, Debug, Default)]
pub(crate) struct Parts {
    pub gpus: Owners,
    pub nics: Owners,
    pub host_names: Names,
    pub switch_names: Names,
    pub nic_names: BTreeMap<NicId, String>,
    pub named_nics: BTreeMap<String, NicId>,
    pub switch_latency: BTreeMap<SwitchId, Time>,
    pub switch_buffer: BTreeMap<SwitchId, Bytes>,
    pub scale_up: ScaleUp,
    pub scheme: Option<Arc<dyn RoutingScheme>>,
    /// The name of each level of domains, and a label for each host. Inferred if empty.
    pub levels: Vec<(String, Vec<u32>)>,
    pub assumptions: Vec<String>,
}

impl Parts {
    pub fn name_nic(&mut self, nic: NicId, name: String) {
        self.named_nics.entry(name.clone()).or_insert(nic);
        self.nic_names.insert(nic, name);
    }
}

/// Which host owns which GPUs, or which NICs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Owners {
    end_of_host: Vec<u32>,
    host: Vec<HostId>,
}

impl Owners {
    pub fn push_host(&mut self, count: u32) {
        let host = HostId(self.end_of_host.len() as u32);
        self.host.extend(std::iter::repeat_n(host, count as usize));
        self.end_of_host.push(self.count());
    }

    pub fn count(&self) -> u32 {
        self.host.len() as u32
    }

    #[inline]
    pub fn of(&self, host: HostId) -> Range<u32> {
        let start = host.index().checked_sub(1).map_or(0, |before| self.end_of_host[before]);
        start..self.end_of_host[host.index()]
    }
}

/// Hosts, GPUs and NICs.
impl Topology {
    /// The number of servers.
    pub fn host_count(&self) -> u32 {
        self.parts.host_names.count()
    }

    /// The number of GPUs.
    pub fn gpu_count(&self) -> u32 {
        self.parts.gpus.count()
    }

    /// The number of NICs.
    pub fn nic_count(&self) -> u32 {
        self.graph.nics
    }

    /// The numbers of a host's GPUs.
    #[inline]
    pub fn gpus_of(&self, host: HostId) -> Range<u32> {
        self.parts.gpus.of(host)
    }

    /// The numbers of a host's NICs.
    #[inline]
    pub fn nics_of(&self, host: HostId) -> Range<u32> {
        self.parts.nics.of(host)
    }

    /// The host that holds a GPU.
    #[inline]
    pub fn host_of_gpu(&self, gpu: GpuId) -> HostId {
        self.parts.gpus.host[gpu.index()]
    }

    /// The host that holds a NIC.
    #[inline]
    pub fn host_of_nic(&self, nic: NicId) -> HostId {
        self.parts.nics.host[nic.index()]
    }

    /// The NIC nearest to a GPU. A host's GPUs are dealt to its NICs in order.
    #[inline]
    pub fn nic_of(&self, gpu: GpuId) -> NicId {
        let host = self.host_of_gpu(gpu);
        NicId(counterpart(gpu.0, self.gpus_of(host), self.nics_of(host)))
    }

    /// The first of the GPUs nearest to a NIC.
    #[inline]
    pub fn gpu_of(&self, nic: NicId) -> GpuId {
        let host = self.host_of_nic(nic);
        GpuId(counterpart(nic.0, self.nics_of(host), self.gpus_of(host)))
    }

    /// The GPU through which `gpu` reaches `nic`, unless it is next to that NIC itself.
    #[inline]
    pub fn relay_for(&self, gpu: GpuId, nic: NicId) -> Option<GpuId> {
        let relay = self.gpu_of(nic);
        (relay != gpu && self.nic_of(gpu) != nic).then_some(relay)
    }

    /// The numbers of the NICs that a GPU has to itself, or of the one that it shares.
    pub fn nics_of_gpu(&self, gpu: GpuId) -> Range<u32> {
        let (host, first) = (self.host_of_gpu(gpu), self.nic_of(gpu).0);
        first..first + (self.nics_of(host).len() / self.gpus_of(host).len()).max(1) as u32
    }

    /// The numbers of the NICs that a GPU counts its rails over: its server's, or with no scale-up
    /// interconnect only its own.
    #[inline]
    pub fn rails_of(&self, gpu: GpuId) -> Range<u32> {
        match self.parts.scale_up.enabled {
            true => self.nics_of(self.host_of_gpu(gpu)),
            false => self.nics_of_gpu(gpu),
        }
    }

    /// The NIC on one of a GPU's [rails](Self::rails_of), or else its nearest.
    #[inline]
    pub(crate) fn nic_on_rail(&self, gpu: GpuId, rail: Option<u16>) -> NicId {
        let Some(rail) = rail else { return self.nic_of(gpu) };
        let nics = self.rails_of(gpu);
        NicId(nics.start + u32::from(rail) % nics.len() as u32)
    }

    /// The numbers of all NICs that a GPU reaches without the fabric.
    pub(crate) fn nics_in_reach(&self, gpu: GpuId) -> Range<u32> {
        if !self.parts.scale_up.enabled {
            return self.nics_of_gpu(gpu);
        }
        let hosts = self.scale_up_hosts(self.scale_up_of_gpu(gpu));
        self.nics_of(HostId(hosts.start)).start..self.nics_of(HostId(hosts.end - 1)).end
    }

    /// A number that GPUs share if they reach each other without the fabric: their scale-up
    /// domain's, or with no such interconnect each one's own.
    #[inline]
    pub fn scale_up_of_gpu(&self, gpu: GpuId) -> u32 {
        if self.parts.scale_up.enabled { self.scale_up_of(self.host_of_gpu(gpu)) } else { gpu.0 }
    }

    /// Whether two GPUs reach each other without the fabric.
    #[inline]
    pub fn share_scale_up(&self, a: GpuId, b: GpuId) -> bool {
        self.scale_up_of_gpu(a) == self.scale_up_of_gpu(b)
    }

    /// The interconnect inside a scale-up domain.
    pub fn scale_up(&self) -> ScaleUp {
        self.parts.scale_up
    }

    /// The same servers, with another rate inside their scale-up domains.
    pub fn with_scale_up_rate(mut self, rate: Rate) -> Self {
        self.parts.scale_up.rate = rate;
        self
    }

    /// The number of scale-up domains.
    pub fn scale_up_count(&self) -> u32 {
        self.host_count().div_ceil(self.parts.scale_up.hosts)
    }

    /// The scale-up domain of a host.
    pub fn scale_up_of(&self, host: HostId) -> u32 {
        host.0 / self.parts.scale_up.hosts
    }

    /// The numbers of the hosts in a scale-up domain. The last domain can be short.
    pub fn scale_up_hosts(&self, domain: u32) -> Range<u32> {
        let size = self.parts.scale_up.hosts;
        domain * size..((domain + 1) * size).min(self.host_count())
    }
}

/// The member of `others` that stands where `item` does in `own`. Rounding differs with the
/// direction, so that going from the smaller range to the larger and back changes nothing.
#[inline]
fn counterpart(item: u32, own: Range<u32>, others: Range<u32>) -> u32 {
    if own.len() == others.len() {
        return others.start + (item - own.start);
    }
    let scaled = u64::from(item - own.start) * others.len() as u64;
    let count = own.len() as u64;
    let offset = if others.len() > own.len() { scaled.div_ceil(count) } else { scaled / count };
    others.start + offset as u32
}

/// Switches, ports and links.
impl Topology {
    /// The number of switches.
    pub fn switch_count(&self) -> u32 {
        self.parts.switch_names.count()
    }

    /// The number of links, which is twice the number of cables.
    pub fn link_count(&self) -> u32 {
        self.graph.link_count()
    }

    /// Every NIC, then every switch.
    pub fn devices(&self) -> impl Iterator<Item = Device> {
        (0..self.graph.node_count()).map(|node| self.graph.device(node))
    }

    /// The number of a device's ports that have a cable.
    pub fn port_count(&self, device: Device) -> usize {
        self.graph.link_range(self.graph.node(device)).len()
    }

    /// One port of a device.
    #[inline]
    pub fn port(&self, device: Device, port: PortId) -> Port {
        self.graph.port(self.graph.link(self.graph.node(device), port))
    }

    /// A device's ports, in order.
    pub fn ports(&self, device: Device) -> impl Iterator<Item = Port> {
        self.graph.link_range(self.graph.node(device)).map(|link| self.graph.port(LinkId(link)))
    }

    /// The port that a link leaves.
    #[inline]
    pub fn link(&self, link: LinkId) -> Port {
        self.graph.port(link)
    }

    /// Where a link starts.
    pub fn link_source(&self, link: LinkId) -> (Device, PortId) {
        let (node, port) = self.graph.source(link);
        (self.graph.device(node), port)
    }

    /// Which of the parallel cables between its ends a link is on.
    pub fn cable_index(&self, link: LinkId) -> u32 {
        let ((from, port), to) = (self.link_source(link), self.link(link).peer);
        self.ports(from).take(port.index()).filter(|other| other.peer == to).count() as u32
    }

    /// The names of the devices at which a link starts and ends.
    pub fn link_names(&self, link: LinkId) -> [String; 2] {
        [self.link_source(link).0, self.link(link).peer].map(|end| self.name(end))
    }

    /// The other direction of the same cable.
    pub fn reverse(&self, link: LinkId) -> LinkId {
        self.graph.reverse(link)
    }

    /// Every kind of cable that it has, and perhaps some that it once had.
    pub fn cable_kinds(&self) -> &[Cable] {
        &self.graph.cables
    }

    /// The same graph, after each cable has been handed to `change` with one of its two links.
    pub fn with_cables(mut self, change: impl Fn(LinkId, &mut Cable)) -> Self {
        self.graph.change_cables(change);
        self
    }

    /// A switch's latency, where an imported file states it.
    pub fn switch_latency(&self, switch: SwitchId) -> Option<Time> {
        self.parts.switch_latency.get(&switch).copied()
    }

    /// A switch's buffer, where an imported file states it.
    pub fn switch_buffer(&self, switch: SwitchId) -> Option<Bytes> {
        self.parts.switch_buffer.get(&switch).copied()
    }

    /// Whether NICs pass on each other's packets, which they do only if there is no switch.
    pub fn nics_forward(&self) -> bool {
        self.switch_count() == 0
    }
}

/// Names.
impl Topology {
    /// A device's name. Unless a file names it, a host's only NIC goes by the host's name, and
    /// one of several is `host3/nic1`.
    pub fn name(&self, device: Device) -> String {
        let nic = match device {
            Device::Switch(switch) => return self.parts.switch_names.name(switch.0),
            Device::Nic(nic) => nic,
        };
        let host = self.host_of_nic(nic);
        let siblings = self.nics_of(host);
        match self.parts.nic_names.get(&nic) {
            Some(name) => name.clone(),
            None if siblings.len() == 1 => self.host_name(host),
            None => format!("{}/nic{}", self.host_name(host), nic.0 - siblings.start),
        }
    }

    /// A host's name.
    pub fn host_name(&self, host: HostId) -> String {
        self.parts.host_names.name(host.0)
    }

    /// The device with this name. A host's name gives its first NIC.
    pub fn find(&self, name: &str) -> Option<Device> {
        let switch = self.parts.switch_names.find(name).map(|n| Device::Switch(SwitchId(n)));
        switch.or_else(|| self.find_nic(name).map(Device::Nic))
    }

    fn find_nic(&self, name: &str) -> Option<NicId> {
        let nth = |host, index| self.nics_of(self.find_host(host)?).nth(index).map(NicId);
        self.parts.named_nics.get(name).copied().or_else(|| nth(name, 0)).or_else(|| {
            let (host, index) = name.rsplit_once("/nic")?;
            nth(host, index.parse().ok()?)
        })
    }

    /// The host with this name.
    pub fn find_host(&self, name: &str) -> Option<HostId> {
        self.parts.host_names.find(name).map(HostId)
    }

    /// The same fabric with other names for its hosts. Its NICs keep theirs.
    ///
    /// # Panics
    /// Unless there is one name for each host.
    pub fn with_host_names(mut self, names: Vec<String>) -> Self {
        assert_eq!(names.len(), self.host_count() as usize);
        for nic in (0..self.nic_count()).map(NicId) {
            let name = self.name(nic.into());
            self.parts.name_nic(nic, name);
        }
        self.parts.host_names = Names::default();
        names.into_iter().for_each(|name| _ = self.parts.host_names.push(name));
        self
    }

    /// What an importer had to assume because its file does not say, a sentence each.
    pub fn assumptions(&self) -> &[String] {
        &self.parts.assumptions
    }
}

/// Structure.
impl Topology {
    /// The most links on a shortest path between two NICs that have one.
    pub fn diameter(&self) -> u32 {
        let bound = self.parts.scheme.as_ref().map(|scheme| scheme.max_hops());
        *self.diameter.get_or_init(|| structure::diameter(&self.graph, bound))
    }

    /// An upper bound on the links of a minimal route, with no link down.
    pub fn max_hops(&self) -> u32 {
        self.parts.scheme.as_ref().map_or_else(|| self.diameter(), |scheme| scheme.max_hops())
    }

    /// 0 for a NIC, 1 for a leaf, 2 for a spine, and so on: the distance from the nearest NIC.
    /// A switch that no NIC reaches is in tier 1.
    pub fn tier(&self, device: Device) -> u32 {
        self.tiers()[self.graph.node(device) as usize]
    }

    pub(crate) fn tiers(&self) -> &[u32] {
        self.tiers.get_or_init(|| structure::tiers(&self.graph))
    }

    /// Every device once, so that cutting the list into equal runs cuts few cables and gives each
    /// run a like share of every tier. The NICs of a host are adjacent.
    pub fn locality_order(&self) -> Vec<Device> {
        structure::locality_order(self)
    }

    /// The hierarchy that placement packs jobs into.
    pub fn domains(&self) -> &Domains {
        self.domains.get_or_init(|| match self.parts.levels.as_slice() {
            [] => Domains::new(self, &structure::infer_levels(self)),
            levels => Domains::new(self, levels),
        })
    }

    /// The same fabric under another hierarchy, such as an operator's.
    ///
    /// # Panics
    /// If `domains` was made for another number of hosts.
    pub fn with_domains(self, domains: Domains) -> Self {
        assert_eq!(domains.cluster().hosts(0).len(), self.host_count() as usize);
        Self { domains: OnceLock::from(domains), ..self }
    }

    /// The total rate from the leaves of these hosts to all other switches.
    pub fn uplink_rate(&self, hosts: &[HostId]) -> Rate {
        let nics = hosts.iter().flat_map(|&host| self.nics_of(host));
        let mut leaves: Vec<_> = nics.flat_map(|nic| self.graph.peers(nic)).collect();
        leaves.sort_unstable();
        leaves.dedup();
        let ports = leaves.iter().flat_map(|&leaf| self.ports(self.graph.device(leaf)));
        let leaves_them = |port: &Port| {
            let peer = self.graph.node(port.peer);
            peer >= self.graph.nics && leaves.binary_search(&peer).is_err()
        };
        ports.filter(leaves_them).map(|port| port.rate).sum()
    }
}
