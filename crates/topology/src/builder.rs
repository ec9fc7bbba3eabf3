//! Making a topology out of any hosts, switches and cables.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use packetloom_units::{Bytes, Rate, Time};
use rustc_hash::FxHashMap;

use crate::graph::{Connection, Graph};
use crate::topology::Parts;
use crate::{
    Cable, Device, Domains, HostId, NicId, RoutingScheme, Settings, SwitchId, Topology,
    TopologyError,
};

/// Collects hosts, switches and cables. Ids and ports are numbered in the order of adding.
///
/// Any graph routes, by shortest paths, and has its placement domains inferred.
///
/// ```
/// use packetloom_topology::{Builder, Settings};
///
/// let settings = Settings::default();
/// let mut builder = Builder::new(&settings);
/// let switch = builder.add_switch("rack");
/// for name in ["left", "right"] {
///     let host = builder.add_host(name, 1, 1);
///     builder.connect(builder.nic(host, 0), switch, settings.host_cable());
/// }
/// assert_eq!(builder.build()?.diameter(), 2);
/// # Ok::<(), packetloom_topology::TopologyError>(())
/// ```
#[derive(Debug)]
pub struct Builder {
    settings: Settings,
    parts: Parts,
    connections: Vec<Connection>,
    cables: Vec<Cable>,
    cable_index: FxHashMap<(Rate, Time, u64), u32>,
}

impl Builder {
    /// The most GPUs, NICs or switches in a topology.
    pub(crate) const MAX_DEVICES: u64 = 1 << 24;
    /// The most cables in a topology.
    pub(crate) const MAX_CABLES: u64 = 1 << 26;

    /// An empty topology with the scale-up domains of `settings`.
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            parts: Parts { scale_up: settings.scale_up, ..Parts::default() },
            connections: Vec::new(),
            cables: Vec::new(),
            cable_index: FxHashMap::default(),
        }
    }

    /// Starts with so many unconnected `copies` of `original`, which are the domains of a level
    /// with this `name`. Its routing scheme is not kept.
    pub(crate) fn with_copies(
        settings: &Settings,
        original: &Topology,
        copies: u32,
        name: &str,
    ) -> Self {
        let (mut builder, from) = (Self::new(settings), &original.parts);
        for copy in 0..copies {
            builder.add_copy(original, name, copy);
        }
        let hosts = original.host_count();
        let levels = original.domains().levels();
        for level in &levels[Domains::RACK_LEVEL..levels.len() - 1] {
            let label =
                |host: HostId| host.0 / hosts * hosts + level.domain_of(HostId(host.0 % hosts));
            builder.add_level(level.name(), label);
        }
        builder.add_level(name, |host| host.0 / hosts);
        builder.parts.assumptions.clone_from(&from.assumptions);
        builder
    }

    fn add_copy(&mut self, original: &Topology, name: &str, copy: u32) {
        let (parts, from) = (&mut self.parts, &original.parts);
        let moved = |switch: SwitchId| SwitchId(copy * original.switch_count() + switch.0);
        for host in (0..original.host_count()).map(HostId) {
            parts.gpus.push_host(original.gpus_of(host).len() as u32);
            parts.nics.push_host(original.nics_of(host).len() as u32);
        }
        parts.host_names.push_copy(&from.host_names, name, copy);
        parts.switch_names.push_copy(&from.switch_names, name, copy);
        parts.switch_latency.extend(from.switch_latency.iter().map(|(&id, &it)| (moved(id), it)));
        parts.switch_buffer.extend(from.switch_buffer.iter().map(|(&id, &it)| (moved(id), it)));
        let moved = |device| match device {
            Device::Nic(nic) => Device::Nic(NicId(copy * original.nic_count() + nic.0)),
            Device::Switch(switch) => Device::Switch(moved(switch)),
        };
        for device in original.devices() {
            for port in original.ports(device).filter(|port| device < port.peer) {
                let cable = Cable { rate: port.rate, latency: port.latency, loss: port.loss };
                self.connect(moved(device), moved(port.peer), cable);
            }
        }
    }

    /// Refuses a topology that would be too large, or cannot fit in memory. Call it before adding
    /// what a user asked for.
    pub fn check_size(endpoints: u64, switches: u64, cables: u64) -> Result<(), TopologyError> {
        Self::check_limits(endpoints, switches, cables)?;
        // Less than building any kind has been seen to take.
        let need = Bytes::new(48 * endpoints + 52 * cables);
        let what = "the devices and cables of this topology";
        packetloom_memory::require_for_lists(need, what).map_err(TopologyError::new)
    }

    fn check_limits(endpoints: u64, switches: u64, cables: u64) -> Result<(), TopologyError> {
        let limits = [
            (endpoints, Self::MAX_DEVICES, "GPUs or NICs"),
            (switches, Self::MAX_DEVICES, "switches"),
            (cables, Self::MAX_CABLES, "cables"),
        ];
        match limits.iter().find(|(count, limit, _)| count > limit) {
            Some((count, limit, what)) => Err(TopologyError::new(format!(
                "this topology would have {count} {what}; the limit is {limit}"
            ))),
            None => Ok(()),
        }
    }

    /// Adds a server with its GPUs and NICs.
    pub fn add_host(&mut self, name: impl Into<String>, gpus: u32, nics: u32) -> HostId {
        self.parts.gpus.push_host(gpus);
        self.parts.nics.push_host(nics);
        HostId(self.parts.host_names.push(name.into()))
    }

    /// Adds servers as the settings describe them, named `host0` and so on. Returns their numbers.
    pub fn add_hosts(&mut self, count: u32) -> Range<u32> {
        for _ in 0..count {
            self.parts.gpus.push_host(self.settings.server.gpu_count());
            self.parts.nics.push_host(self.settings.server.nic_count());
        }
        let first = self.parts.host_names.push_numbered("host", count);
        first..first + count
    }

    /// The `index`-th NIC of a host that has been added.
    pub fn nic(&self, host: HostId, index: u32) -> NicId {
        NicId(self.parts.nics.of(host).start + index)
    }

    /// Gives a NIC a name of its own, in place of one made from its host's.
    pub fn name_nic(&mut self, nic: NicId, name: impl Into<String>) {
        self.parts.name_nic(nic, name.into());
    }

    /// Adds a switch.
    pub fn add_switch(&mut self, name: impl Into<String>) -> SwitchId {
        SwitchId(self.parts.switch_names.push(name.into()))
    }

    /// Adds switches named by `prefix` and a number, such as `leaf0`. Returns their numbers.
    pub fn add_switches(&mut self, prefix: &str, count: u32) -> Range<u32> {
        let first = self.parts.switch_names.push_numbered(prefix, count);
        first..first + count
    }

    /// States a switch's latency.
    pub fn set_switch_latency(&mut self, switch: SwitchId, latency: Time) {
        self.parts.switch_latency.insert(switch, latency);
    }

    /// States a switch's whole buffer.
    pub fn set_switch_buffer(&mut self, switch: SwitchId, buffer: Bytes) {
        self.parts.switch_buffer.insert(switch, buffer);
    }

    /// Joins the next free ports of two devices. Cables may run in parallel.
    pub fn connect(&mut self, a: impl Into<Device>, b: impl Into<Device>, cable: Cable) {
        let key = (cable.rate, cable.latency, cable.loss.to_bits());
        let index = match self.connections.last() {
            Some(&(_, _, last)) if self.cables[last as usize] == cable => last,
            _ => *self.cable_index.entry(key).or_insert_with(|| {
                self.cables.push(cable);
                self.cables.len() as u32 - 1
            }),
        };
        self.connections.push((a.into(), b.into(), index));
    }

    /// Adds a level of placement domains above those added before, starting with the racks.
    /// Hosts with equal labels share a domain. Add all hosts first.
    pub fn add_level(&mut self, name: impl Into<String>, label: impl FnMut(HostId) -> u32) {
        let labels = (0..self.parts.host_names.count()).map(HostId).map(label).collect();
        self.parts.levels.push((name.into(), labels));
    }

    /// Routes by coordinates, in place of shortest-path tables.
    pub fn route_by(&mut self, scheme: impl RoutingScheme + 'static) {
        self.parts.scheme = Some(Arc::new(scheme));
    }

    /// Records, as a sentence, something that the source does not say and that was assumed.
    pub fn assume(&mut self, assumption: impl Into<String>) {
        self.parts.assumptions.push(assumption.into());
    }

    /// Checks what was added and freezes it.
    pub fn build(self) -> Result<Topology, TopologyError> {
        self.settings.check()?;
        self.check_hosts()?;
        self.check_cables()?;
        let Self { parts, connections, cables, .. } = self;
        let (nics, switches) = (parts.nics.count(), parts.switch_names.count());
        let endpoints = nics.max(parts.gpus.count());
        Self::check_limits(endpoints.into(), switches.into(), connections.len() as u64)?;
        let graph = Graph::new(nics, switches, &connections, cables).map_err(|device| {
            let name = match device {
                Device::Switch(switch) => parts.switch_names.name(switch.0),
                Device::Nic(nic) => format!("NIC {}", nic.0),
            };
            TopologyError::new(format!("{name} has more than {} ports", Graph::MAX_PORTS))
        })?;
        let (domains, tiers, diameter) = (OnceLock::new(), OnceLock::new(), OnceLock::new());
        Ok(Topology { graph, parts, domains, tiers, diameter })
    }

    fn check_hosts(&self) -> Result<(), TopologyError> {
        let Parts { host_names, gpus, nics, levels, .. } = &self.parts;
        let lacks_parts = |&host: &HostId| gpus.of(host).is_empty() || nics.of(host).is_empty();
        let problem = if host_names.count() == 0 {
            "the topology has no host".to_owned()
        } else if let Some(host) = (0..host_names.count()).map(HostId).find(lacks_parts) {
            format!("host {} needs at least one GPU and one NIC", host_names.name(host.0))
        } else if levels.iter().any(|(_, labels)| labels.len() != host_names.count() as usize) {
            "a level of domains was added before the last host".to_owned()
        } else {
            return Ok(());
        };
        Err(TopologyError::new(problem))
    }

    fn check_cables(&self) -> Result<(), TopologyError> {
        let exists = |device| match device {
            Device::Nic(nic) => nic.0 < self.parts.nics.count(),
            Device::Switch(switch) => switch.0 < self.parts.switch_names.count(),
        };
        let problem = if self.cables.iter().any(|cable| cable.rate == Rate::ZERO) {
            "a cable's rate must be above zero"
        } else if self.cables.iter().any(|cable| !(0.0..=1.0).contains(&cable.loss)) {
            "a cable's loss must be between 0 and 1"
        } else if self.connections.iter().any(|&(a, b, _)| !exists(a) || !exists(b)) {
            "a cable ends at a device that was never added"
        } else if self.connections.iter().any(|(a, b, _)| a == b) {
            "a cable joins a device to itself"
        } else {
            return Ok(());
        };
        Err(TopologyError::new(problem))
    }
}
