//! The hosts that links at fault leave with less than the others, or with nothing.

use std::collections::BTreeSet;

use packetloom_topology::{Device, GpuId, HostId};

use crate::Cluster;

impl Cluster {
    /// Those with a link that is down or slow, at a NIC of theirs or at its switch's uplinks.
    pub fn impaired_hosts(&self) -> Vec<HostId> {
        let topology = self.topology();
        let host_of = |device| match device {
            Device::Nic(nic) => Some(topology.host_of_nic(nic)),
            _ => None,
        };
        let mut hosts = BTreeSet::new();
        for &(link, _) in &self.flow_model().conditions().link_rates {
            let ends = [topology.link_source(link).0, topology.link(link).peer];
            match ends.into_iter().find_map(host_of) {
                Some(host) => _ = hosts.insert(host),
                None => {
                    let peers = ends.into_iter().flat_map(|end| topology.ports(end));
                    hosts.extend(peers.filter_map(|port| host_of(port.peer)));
                }
            }
        }
        Vec::from_iter(hosts)
    }

    /// Those of them that can reach no other rack, or in a cluster of one rack no other host. If
    /// that is all hosts, each is as good as another, and none is listed.
    pub fn cut_off_hosts(&self) -> Vec<HostId> {
        let (topology, racks) = (self.topology(), self.domains().racks());
        let gpu = |host| GpuId(topology.gpus_of(host).start);
        let reaches = |from: HostId, to: HostId| {
            let is_apart = racks.domain_of(from) != racks.domain_of(to) || racks.count() == 1;
            from != to
                && is_apart
                && self.flow_model().routes().nics_between(gpu(from), gpu(to), None).is_some()
        };
        let mut hosts = self.impaired_hosts();
        hosts.retain(|&host| !self.hosts().any(|other| reaches(host, other)));
        if hosts.len() == self.sizes().len() { Vec::new() } else { hosts }
    }
}
