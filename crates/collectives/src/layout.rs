//! Where a job's ranks sit, as far as a collective algorithm needs to know.

use packetloom_units::{Rate, Time};
use rustc_hash::FxHashMap;

use crate::Rank;

/// The ranks of a job, or of one of its communicators, with their places in the cluster.
///
/// A rank's position here is its *member* number. Rings visit the members in this order.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    seats: Vec<Seat>,
    speeds: Speeds,
}

/// Where one rank sits. The numbers are only compared, so any consistent numbering will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Seat {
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
    /// The given seats, on hardware of the default [`Speeds`].
    pub fn new(seats: Vec<Seat>) -> Self {
        Self { seats, speeds: Speeds::default() }
    }

    /// `ranks` servers of one GPU in one rack.
    pub fn one_per_host(ranks: u32) -> Self {
        Self::packed(ranks, 1)
    }

    /// `ranks` GPUs that fill servers of `gpus_per_host`, with a NIC each, in one rack.
    pub fn packed(ranks: u32, gpus_per_host: u16) -> Self {
        let gpus = u32::from(gpus_per_host.max(1));
        let seat = |rank| Seat::new(rank, rank / gpus).on_rail((rank % gpus) as u16);
        Self::new((0..ranks).map(seat).collect())
    }

    /// The same seats on other hardware.
    pub fn with_speeds(self, speeds: Speeds) -> Self {
        Self { speeds, ..self }
    }

    /// Each member's seat.
    pub fn seats(&self) -> &[Seat] {
        &self.seats
    }

    /// How many members there are.
    pub fn members(&self) -> u32 {
        self.seats.len() as u32
    }

    /// The hardware's nominal speeds.
    pub fn speeds(&self) -> Speeds {
        self.speeds
    }

    /// The layout of some of the members, in the order given.
    pub fn select(&self, members: impl IntoIterator<Item = u32>) -> Self {
        let seats = members.into_iter().map(|member| self.seats[member as usize]).collect();
        Self { seats, speeds: self.speeds }
    }

    /// The members, gathered by `key`, in order of first appearance.
    pub fn gather(&self, key: impl Fn(&Seat) -> u32) -> Vec<Vec<u32>> {
        let mut index_of = FxHashMap::default();
        let mut sets: Vec<Vec<u32>> = Vec::new();
        for (member, seat) in (0..).zip(&self.seats) {
            let index = *index_of.entry(key(seat)).or_insert(sets.len());
            if index == sets.len() {
                sets.push(Vec::new());
            }
            sets[index].push(member);
        }
        sets
    }

    /// The cables of the member that has fewest.
    pub(crate) fn links_per_member(&self) -> u32 {
        self.seats
            .iter()
            .map(|seat| u32::from(seat.nics) * u32::from(seat.ports))
            .min()
            .unwrap_or(1)
    }

    pub(crate) fn ranks(&self) -> Vec<Rank> {
        self.seats.iter().map(|seat| seat.rank).collect()
    }
}

impl Seat {
    /// On NIC 0 of a server that is its own scale-up domain, in rack 0.
    pub fn new(rank: Rank, host: u32) -> Self {
        Self { rank, host, domain: host, rail: 0, nics: 1, ports: 1, rack: 0 }
    }

    /// The same seat in another scale-up domain.
    pub fn in_domain(self, domain: u32) -> Self {
        Self { domain, ..self }
    }

    /// The same seat on another NIC.
    pub fn on_rail(self, rail: u16) -> Self {
        Self { rail, ..self }
    }

    /// The same seat with so many NICs of so many ports, and at least one of each.
    pub fn with_links(self, nics: u16, ports: u16) -> Self {
        Self { nics: nics.max(1), ports: ports.max(1), ..self }
    }

    /// The same seat in another rack.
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
