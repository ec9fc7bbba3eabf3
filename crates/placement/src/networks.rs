//! The parts of a fabric that no cable joins.

use packetloom_topology::{Device, HostId, NicId, SwitchId, Topology};

/// For each host, the network of its first cable, numbered from 0. `None` if all have the same.
pub(crate) fn of_hosts(topology: &Topology) -> Option<Vec<u32>> {
    let switches_at = |device: Device| {
        topology.ports(device).filter_map(|port| match port.peer {
            Device::Switch(switch) => Some(switch),
            _ => None,
        })
    };
    let (mut of_switch, mut count) = (vec![None; topology.switch_count() as usize], 0);
    let mut of_hosts = Vec::new();
    for host in (0..topology.host_count()).map(HostId) {
        let mut leaves = topology.nics_of(host).flat_map(|nic| switches_at(NicId(nic).into()));
        let leaf: SwitchId = leaves.next()?;
        if of_switch[leaf.index()].is_none() {
            of_switch[leaf.index()] = Some(count);
            let mut open = vec![leaf];
            while let Some(switch) = open.pop() {
                let peers = switches_at(switch.into());
                open.extend(peers.filter(|peer| of_switch[peer.index()].replace(count).is_none()));
            }
            count += 1;
        }
        of_hosts.extend(of_switch[leaf.index()]);
    }
    (count > 1).then_some(of_hosts)
}
