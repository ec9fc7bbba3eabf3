//! What every kind has in common: servers plugged into a row of leaves.

use std::ops::Range;

use crate::{
    Attach, Builder, Device, NicId, Rules, Settings, Slots, SwitchId, Topology, TopologyError,
};

/// The leaves of a fabric and the servers on them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub slots: Slots,
    pub leaves: u32,
    /// Slots on one leaf.
    pub per_leaf: u32,
    pub hosts: u32,
    /// Ports on a NIC. Each leaf stands for this many switches, numbered consecutively.
    pub copies: u32,
}

impl Edge {
    /// Leaves filled with as many servers as fit.
    pub fn new(settings: &Settings, leaves: u64, per_leaf: u64) -> Result<Self, TopologyError> {
        settings.check()?;
        let (gpus, nics) = (settings.server.gpu_count(), settings.server.nic_count());
        let slots = leaves.saturating_mul(per_leaf);
        let hosts = slots / u64::from(nics);
        Builder::check_size(slots.max(hosts.saturating_mul(gpus.into())), leaves, 0)?;
        if hosts == 0 {
            let message = format!("a server has {nics} NICs, but the fabric has room for {slots}");
            return Err(TopologyError::at("server.nics", message));
        }
        let (leaves, per_leaf) = (leaves as u32, per_leaf as u32);
        let attach = settings.links.attach.unwrap_or(Attach::Tor);
        let slots = Slots::new(attach, nics, leaves, per_leaf);
        Ok(Self { slots, leaves, per_leaf, hosts: hosts as u32, copies: 1 })
    }

    /// Leaves that each have room for `hosts` whole servers.
    pub fn of_servers(settings: &Settings, leaves: u64, hosts: u32) -> Result<Self, TopologyError> {
        Self::new(settings, leaves, u64::from(hosts) * u64::from(settings.server.nic_count()))
    }

    /// Starts a topology with the servers, the leaves, the cables between them and the racks, if
    /// it is not too large with the `switches` and `cables` that are to follow.
    pub fn builder(
        &self,
        settings: &Settings,
        switches: u64,
        cables: u64,
    ) -> Result<Builder, TopologyError> {
        let nics = self.hosts * settings.server.nic_count();
        let copies = u64::from(self.copies);
        let all_cables = cables.saturating_add(u64::from(nics) * copies);
        Builder::check_size(
            nics.into(),
            switches.saturating_add(u64::from(self.leaves) * copies),
            all_cables,
        )?;
        let mut builder = Builder::new(settings);
        builder.add_hosts(self.hosts);
        builder.add_switches("leaf", self.leaves * self.copies);
        for nic in (0..nics).map(NicId) {
            let first = self.slots.of(nic) / self.per_leaf * self.copies;
            for leaf in first..first + self.copies {
                builder.connect(nic, SwitchId(leaf), settings.host_cable());
            }
        }
        let rails = settings.server.nic_count();
        if settings.links.attach == Some(Attach::Rail) && !self.leaves.is_multiple_of(rails) {
            builder.assume(format!(
                "Rails take leaves in blocks of {rails}, so the last {} of the {} leaves have their \
                 servers attached as for `tor`.",
                self.leaves % rails,
                self.leaves,
            ));
        }
        self.add_level(&mut builder, "rack", 1);
        Ok(builder)
    }

    /// Adds placement domains of so many consecutive `leaves` each.
    pub fn add_level(&self, builder: &mut Builder, name: &str, leaves: u32) {
        builder.add_level(name, |host| self.slots.of_host(host) / self.per_leaf / leaves);
    }

    /// A leaf's rule for its own slots, to which the rest are to be added.
    pub fn rules(&self, topology: &Topology, leaf: u32) -> Rules {
        let ports = topology.ports(SwitchId(leaf).into());
        let nics = ports.take_while(|port| matches!(port.peer, Device::Nic(_))).count() as u32;
        Rules::none().or(self.slots_of(leaf, 1), 1, |port| (port < nics).then_some(port))
    }

    pub fn all_slots(&self) -> Range<u32> {
        self.slots_of(0, self.leaves)
    }

    /// The slots of the `index`-th run of so many `leaves`.
    pub fn slots_of(&self, index: u32, leaves: u32) -> Range<u32> {
        let size = leaves * self.per_leaf;
        index * size..(index + 1) * size
    }
}
