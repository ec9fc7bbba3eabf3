//! The flow-level model: link loads and job times in milliseconds of work, with no packets.
//!
//! A job's [`Demand`] comes from the rank programs that the packet engine runs. On its GPUs it
//! becomes [`Traffic`] between NICs, and once routed a [`Footprint`] of bytes on links. The model
//! knows no queues, so it sees neither latency nor congestion that spreads.

mod demand;
mod loads;
mod optimal;
mod paths;
mod ports;
mod sharing;

use std::fmt;
use std::sync::{Arc, OnceLock};

use packetloom_topology::{Device, LinkId, NicId, PortId, Routes, SwitchId, Topology};
use packetloom_units::Rate;

pub use demand::{Demand, Flow, Traffic, Unreachable, sum_demands};
pub use loads::Loads;
pub use optimal::{OptimalRouting, Solver};
pub use paths::Footprint;

/// One fabric under one way of routing.
#[derive(Debug)]
pub struct FlowModel {
    topology: Arc<Topology>,
    conditions: Conditions,
    /// Made on first use, so that a run whose policy never asks pays nothing.
    routes: OnceLock<Routes>,
    capacities: OnceLock<Vec<f64>>,
}

/// What decides a flow's links and their capacity, apart from the topology.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Conditions {
    /// The run's seed, on which the ECMP hash depends.
    pub seed: u64,
    /// How traffic is put on paths.
    pub routing: Routing,
    /// Into how many queue pairs, each hashed by itself, a connection is split.
    pub queue_pairs: u16,
    /// The share of a link's rate that is payload.
    pub efficiency: f64,
    /// Links at another rate than the topology's. At zero a link is down.
    pub link_rates: Vec<(LinkId, Rate)>,
}

/// How traffic is put on paths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Routing {
    /// One minimal path for each connection, by the packet engine's own hash.
    #[default]
    Ecmp,
    /// Equal shares over the minimal next hops of every switch.
    EvenSplit,
    /// One path through a waypoint for each connection, as the packet engine hashes it.
    ValiantEcmp,
    /// Shares over a large sample of waypoints.
    Valiant,
    /// The split over all paths with the least highest load. It exists only for all jobs
    /// together: the footprint of one job is that of an even split.
    Optimal,
}

impl Routing {
    /// Whether each flow keeps to one path, which a hash picks.
    pub fn is_hashed(self) -> bool {
        matches!(self, Self::Ecmp | Self::ValiantEcmp)
    }
}

impl fmt::Display for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ecmp => "hashed ECMP",
            Self::EvenSplit => "an even split",
            Self::ValiantEcmp => "hashed Valiant routing",
            Self::Valiant => "Valiant routing",
            Self::Optimal => "optimal routing",
        })
    }
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            seed: 1,
            routing: Routing::Ecmp,
            queue_pairs: 1,
            efficiency: 1.0,
            link_rates: Vec::new(),
        }
    }
}

impl FlowModel {
    /// The model of `topology` under `conditions`.
    pub fn new(topology: Arc<Topology>, conditions: Conditions) -> Self {
        Self { topology, conditions, routes: OnceLock::new(), capacities: OnceLock::new() }
    }

    /// The model of `topology` under plain ECMP with this `seed`, with every link up.
    pub fn with_ecmp(topology: Arc<Topology>, seed: u64) -> Self {
        Self::new(topology, Conditions { seed, ..Conditions::default() })
    }

    /// The network.
    pub fn topology(&self) -> &Arc<Topology> {
        &self.topology
    }

    /// What it was made with.
    pub fn conditions(&self) -> &Conditions {
        &self.conditions
    }

    /// The minimal routes, around the links that are down.
    pub fn routes(&self) -> &Routes {
        self.routes.get_or_init(|| {
            let down = self.conditions.link_rates.iter().filter(|(_, rate)| *rate == Rate::ZERO);
            Routes::new(&self.topology, &Vec::from_iter(down.map(|&(link, _)| link)))
        })
    }

    /// The payload that a link can carry, in bytes per second.
    pub fn capacity(&self, link: LinkId) -> f64 {
        let capacities = self.capacities.get_or_init(|| {
            let mut capacities = vec![0.0; self.topology.link_count() as usize];
            let ports = self.topology.devices().flat_map(|device| self.topology.ports(device));
            let rates = ports.map(|port| (port.link, port.rate));
            for (link, rate) in rates.chain(self.conditions.link_rates.iter().copied()) {
                capacities[link.index()] = bytes_per_second(rate) * self.conditions.efficiency;
            }
            capacities
        });
        capacities[link.index()]
    }

    /// Whether a link joins two switches.
    pub fn is_between_switches(&self, link: LinkId) -> bool {
        let ends = (self.topology.link_source(link).0, self.topology.link(link).peer);
        matches!(ends, (Device::Switch(_), Device::Switch(_)))
    }

    /// The payload that a NIC can send, in bytes per second.
    pub fn nic_capacity(&self, nic: NicId) -> f64 {
        self.topology.ports(Device::Nic(nic)).map(|port| self.capacity(port.link)).sum()
    }

    /// The switch of a NIC that has a single cable.
    fn only_switch(&self, nic: NicId) -> Option<SwitchId> {
        let nic = Device::Nic(nic);
        match (self.topology.port_count(nic) == 1).then(|| self.topology.port(nic, PortId(0)).peer)
        {
            Some(Device::Switch(switch)) => Some(switch),
            _ => None,
        }
    }
}

fn bytes_per_second(rate: Rate) -> f64 {
    rate.as_bps() as f64 / 8.0
}
