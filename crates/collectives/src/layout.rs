//! Where a job's ranks sit, as far as a collective algorithm needs to know.

use packetloom_units::{Rate, Time};
use rustc_hash::FxHashMap;

use crate::Rank;

/// The ranks of a job, or of one of its communicators, with their places in the cluster.
///
/// A rank's position here is its *member* number. Rings visit the members in this order.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    locations: Vec<RankLocation>,
    speeds: Speeds,
}

/// Where one rank sits. The numbers are only compared, so any consistent numbering will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RankLocation {
    /// The rank.
    pub rank: Rank,
    /// Its server.
    pub host: u32,
    /// Its scale-up domain: a server, or several that share NVLink.
    pub domain: u32,
    /// Its NIC's number within the server.
    pub rail: u16,
    /// How many NICs it has to itself or shares, from that one on.
    pub nics: u16,
    /// The ports of each.
    pub ports: u16,
    /// The servers that share its first switches.
    pub rack: u32,
}

/// Nominal speeds. They steer the choice of an algorithm and a protocol, and how fast a GPU copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Speeds {
    /// Of one NIC.
    pub nic: Rate,
    /// Of one GPU into its scale-up domain.
    pub scale_up: Rate,
    /// From one NIC to another.
    pub latency: Time,
}

impl Layout {
    /// The given locations, on hardware of the default [`Speeds`].
    pub fn new(locations: Vec<RankLocation>) -> Self {
        Self { locations, speeds: Speeds::default() }
    }

    /// `ranks` servers of one GPU in one rack.
    pub fn one_per_host(ranks: u32) -> Self {
        Self::packed(ranks, 1)
    }

    /// `ranks` GPUs that fill servers of `gpus_per_host`, with a NIC each, in one rack.
    pub fn packed(ranks: u32, gpus_per_host: u16) -> Self {
        let gpus = u32::from(gpus_per_host.max(1));
        let location = |rank| RankLocation::new(rank, rank / gpus).on_rail((rank % gpus) as u16);
        Self::new((0..ranks).map(location).collect())
    }

    /// The same locations on other hardware.
    pub fn with_speeds(self, speeds: Speeds) -> Self {
        Self { speeds, ..self }
    }

    /// Each member's location.
    pub fn locations(&self) -> &[RankLocation] {
        &self.locations
    }

    /// How many members there are.
    pub fn members(&self) -> u32 {
        self.locations.len() as u32
    }

    /// The hardware's nominal speeds.
    pub fn speeds(&self) -> Speeds {
        self.speeds
    }

    /// The layout of some of the members, in the order given.
    pub fn select(&self, members: impl IntoIterator<Item = u32>) -> Self {
        let locations = members.into_iter().map(|member| self.locations[member as usize]).collect();
        Self { locations, speeds: self.speeds }
    }

    /// The members, gathered by `key`, in order of first appearance.
    pub fn gather(&self, key: impl Fn(&RankLocation) -> u32) -> Vec<Vec<u32>> {
        let mut index_of = FxHashMap::default();
        let mut sets: Vec<Vec<u32>> = Vec::new();
        for (member, location) in (0..).zip(&self.locations) {
            let index = *index_of.entry(key(location)).or_insert(sets.len());
            if index == sets.len() {
                sets.push(Vec::new());
            }
            sets[index].push(member);
        }
        sets
    }

    /// The cables of the member that has fewest.
    pub(crate) fn links_per_member(&self) -> u32 {
        self.locations
            .iter()
            .map(|location| u32::from(location.nics) * u32::from(location.ports))
            .min()
            .unwrap_or(1)
    }

    pub(crate) fn ranks(&self) -> Vec<Rank> {
        self.locations.iter().map(|location| location.rank).collect()
    }
}

impl RankLocation {
    /// On NIC 0 of a server that is its own scale-up domain, in rack 0.
    pub fn new(rank: Rank, host: u32) -> Self {
        Self { rank, host, domain: host, rail: 0, nics: 1, ports: 1, rack: 0 }
    }

    /// The same location in another scale-up domain.
    pub fn in_domain(self, domain: u32) -> Self {
        Self { domain, ..self }
    }

    /// The same location on another NIC.
    pub fn on_rail(self, rail: u16) -> Self {
        Self { rail, ..self }
    }

    /// The same location with so many NICs of so many ports, and at least one of each.
    pub fn with_links(self, nics: u16, ports: u16) -> Self {
        Self { nics: nics.max(1), ports: ports.max(1), ..self }
    }

    /// The same location in another rack.
    pub fn in_rack(self, rack: u32) -> Self {
        Self { rack, ..self }
    }
}

impl Speeds {
    /// From a NIC's rate, a GPU's scale-up rate and the latency between two NICs.
    pub fn new(nic: Rate, scale_up: Rate, latency: Time) -> Self {
        Self { nic, scale_up, latency }
    }
}

impl Default for Speeds {
    fn default() -> Self {
        Self::new(Rate::from_gbps(400), Rate::from_gbps(3600), Time::from_us(2))
    }
}
