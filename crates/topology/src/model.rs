//! What a topology kind implements, and the settings that all kinds share.

use std::fmt::Debug;

use packetloom_units::{Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cable, Topology};

/// A kind of topology. The implementing type holds the kind's parameters.
pub trait TopologyModel: Debug + Send + Sync {
    /// Builds the graph, or says which parameter is impossible and what would work.
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError>;
}

/// Why a topology cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct TopologyError {
    /// The scenario key at fault, such as `topology.radix`, if there is one.
    pub key: Option<String>,
    /// What is wrong, and what would work.
    pub message: String,
}

impl TopologyError {
    /// An error that no single key causes.
    pub fn new(message: impl Into<String>) -> Self {
        Self { key: None, message: message.into() }
    }

    /// An error in the value of a dotted scenario key.
    pub fn at(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: Some(key.into()), message: message.into() }
    }
}

/// What a scenario says about links and servers, whatever the kind. What a file states wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The keys of `[topology]` that every kind has.
    pub links: Links,
    /// The `[server]` table.
    pub server: Server,
    /// The `[scale_up]` table.
    pub scale_up: ScaleUp,
}

impl Settings {
    /// From the three tables of a scenario.
    pub fn new(links: Links, server: Server, scale_up: ScaleUp) -> Self {
        Self { links, server, scale_up }
    }

    /// The cable between a NIC and a switch.
    pub fn host_cable(&self) -> Cable {
        Cable::new(self.links.link_rate, self.links.link_latency)
    }

    /// The cable between two switches.
    pub fn switch_cable(&self) -> Cable {
        let Links { link_rate, link_latency, uplink_rate, uplink_latency, .. } = self.links;
        Cable::new(uplink_rate.unwrap_or(link_rate), uplink_latency.unwrap_or(link_latency))
    }

    /// The cable that leaves a pod or a group.
    pub fn core_cable(&self) -> Cable {
        let cable = self.switch_cable();
        Cable::new(cable.rate, self.links.core_latency.unwrap_or(cable.latency))
    }

    /// Refuses values that no topology can have.
    pub fn check(&self) -> Result<(), TopologyError> {
        let ScaleUp { enabled, rate, hosts, .. } = self.scale_up;
        if rate == Rate::ZERO {
            let message = "`scale_up.rate` must be above zero; for servers with no NVLink, set \
                `scale_up.enabled = false`";
            return Err(TopologyError::at("scale_up.rate", message));
        } else if !enabled && hosts > 1 {
            let message = format!("`scale_up.hosts` joins {hosts} servers, but `enabled` is false");
            return Err(TopologyError::at("scale_up.hosts", message));
        }
        let rates = [
            ("topology.link_rate", self.links.link_rate),
            ("topology.uplink_rate", self.switch_cable().rate),
        ];
        if let Some((key, _)) = rates.iter().find(|(_, rate)| *rate == Rate::ZERO) {
            return Err(TopologyError::at(*key, format!("`{key}` must be above zero")));
        }
        let counts = [
            ("server.gpus", self.server.gpu_count()),
            ("server.nics", self.server.nic_count()),
            ("scale_up.hosts", self.scale_up.hosts),
        ];
        match counts.iter().find(|(_, count)| !(1..=1024).contains(count)) {
            Some((key, count)) => {
                Err(TopologyError::at(*key, format!("`{key}` is {count}; expected 1 to 1024")))
            }
            None => Ok(()),
        }
    }
}

/// The cables of a fabric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Links {
    /// The rate of a link, per direction.
    pub link_rate: Rate,
    /// The propagation delay of a link.
    pub link_latency: Time,
    /// The rate of a link between two switches; `link_rate` by default.
    pub uplink_rate: Option<Rate>,
    /// The delay of a link between two switches; `link_latency` by default.
    pub uplink_latency: Option<Time>,
    /// The delay of a link to a core, or between two groups of a dragonfly; `uplink_latency` by
    /// default.
    pub core_latency: Option<Time>,
    /// Where a server's NICs plug in; `rail` for the `rail` kind and `tor` otherwise by default.
    pub attach: Option<Attach>,
}

impl Default for Links {
    fn default() -> Self {
        Self {
            link_rate: Rate::from_gbps(400),
            link_latency: Time::from_us(1),
            uplink_rate: None,
            uplink_latency: None,
            core_latency: None,
            attach: None,
        }
    }
}

/// Where a server's NICs plug in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Attach {
    /// Side by side, on the server's top-of-rack switch.
    Tor,
    /// Each on another leaf, which it shares with the same NIC of the neighbouring servers.
    Rail,
}

/// What is in a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Server {
    /// GPUs in a server; by default 1, or one per adapter where a file lists the adapters.
    pub gpus: Option<u32>,
    /// NICs in a server; one per GPU by default.
    pub nics: Option<u32>,
}

impl Server {
    /// A server with both counts stated.
    pub fn new(gpus: u32, nics: u32) -> Self {
        Self { gpus: Some(gpus), nics: Some(nics) }
    }

    /// GPUs in a generated server.
    pub fn gpu_count(&self) -> u32 {
        self.gpus.unwrap_or(1)
    }

    /// NICs in a generated server.
    pub fn nic_count(&self) -> u32 {
        self.nics.unwrap_or(self.gpu_count())
    }
}

/// The interconnect that joins GPUs without the fabric, such as NVLink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ScaleUp {
    /// False for servers with only PCIe: their GPUs then meet through the fabric.
    pub enabled: bool,
    /// The rate of one GPU, per direction.
    pub rate: Rate,
    /// The delay from one GPU to another.
    pub latency: Time,
    /// Servers in one domain: 1, or 18 for an NVL72 rack.
    pub hosts: u32,
}

impl Default for ScaleUp {
    fn default() -> Self {
        Self { enabled: true, rate: Rate::from_gbps(3600), latency: Time::from_ns(50), hosts: 1 }
    }
}
