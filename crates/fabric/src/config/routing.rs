//! Which routes packets may take, and how routes follow faults.

use packetloom_units::{Bytes, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which routes there are, and how they are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RoutingConfig {
    /// Which routes packets may take. The balancer chooses among the equal ones.
    pub paths: Paths,
    /// How long after a link goes down, or comes back, all routes have changed to match.
    pub convergence: Time,
    /// If false, routes are static, and senders must leave a dead path by themselves. The flow and
    /// hybrid levels then take `convergence` as the time that they need.
    pub reroute: bool,
    /// How `ugal` decides.
    pub ugal: UgalConfig,
}

impl Default for RoutingConfig {
    fn default() -> Self {
        Self {
            paths: Paths::Minimal,
            convergence: Time::from_us(100),
            reroute: true,
            ugal: UgalConfig::default(),
        }
    }
}

/// Which routes packets may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Paths {
    /// The shortest.
    Minimal,
    /// Always a detour through a random third region, group or switch.
    Valiant,
    /// For each packet the minimal route or a random detour, whichever has less queued on it.
    Ugal,
}

/// How the first switch chooses between a minimal route and a detour.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct UgalConfig {
    /// What a byte queued on a detour counts for, against one on the minimal route.
    pub weight: f64,
    /// A packet detours only if its minimal route has this much more queued than that.
    pub bias: Bytes,
    /// How often a switch with queues tells the neighbouring leaves how long they are.
    pub report_interval: Time,
}

impl Default for UgalConfig {
    fn default() -> Self {
        Self { weight: 2.0, bias: Bytes::from_kib(32), report_interval: Time::from_us(1) }
    }
}
