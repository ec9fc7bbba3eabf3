//! How far each cable must reach, which decides what it is made of.

use packetloom_units::Time;

use crate::{Device, HostId, Port, SwitchId, Topology};

/// The most GPUs in a rack, unless one scale-up domain has more: an NVL72's.
const RACK_GPUS: usize = 72;
/// Light takes this long over 2 km of fibre, where the optics of a data centre end.
const CAMPUS: Time = Time::from_us(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Rack,
    Pod,
    Campus,
    LongHaul,
}

pub(super) struct Reaches<'a> {
    topology: &'a Topology,
    /// For each switch, whether its servers fit in one rack with it.
    is_in_rack: Vec<bool>,
}

impl<'a> Reaches<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        let switches = (0..topology.switch_count()).map(SwitchId);
        Self { topology, is_in_rack: switches.map(|it| is_in_rack(topology, it)).collect() }
    }

    /// Of the cable at one port of `device`.
    pub fn of(&self, device: Device, port: &Port) -> Reach {
        let (lower, upper) = (device.min(port.peer), device.max(port.peer));
        match (lower, upper) {
            _ if port.latency > CAMPUS => Reach::LongHaul,
            (Device::Nic(_), Device::Switch(leaf)) if self.is_in_rack[leaf.index()] => Reach::Rack,
            (Device::Nic(_), _) => Reach::Pod,
            _ => match [lower, upper].map(|end| self.topology.tier(end)) {
                [1, 2] | [2, 1] => Reach::Pod,
                _ => Reach::Campus,
            },
        }
    }
}

/// A scale-up domain is never split between racks, so each one on the switch counts whole.
fn is_in_rack(topology: &Topology, switch: SwitchId) -> bool {
    let domain_at = |port: Port| match port.peer {
        Device::Nic(nic) => Some(topology.scale_up_of(topology.host_of_nic(nic))),
        Device::Switch(_) => None,
    };
    let mut domains: Vec<u32> = topology.ports(switch.into()).filter_map(domain_at).collect();
    domains.sort_unstable();
    domains.dedup();
    let hosts = domains.iter().flat_map(|&domain| topology.scale_up_hosts(domain));
    let gpus: usize = hosts.map(|host| topology.gpus_of(HostId(host)).len()).sum();
    domains.len() == 1 || gpus <= RACK_GPUS
}
