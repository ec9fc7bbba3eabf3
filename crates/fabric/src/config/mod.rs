//! The settings that every switch and NIC model shares: a scenario's tables, as types.

mod fault;
mod nic;
mod switch;

pub use fault::Fault;
pub use nic::{NicConfig, Recovery};
pub use switch::{
    CreditConfig, EcnConfig, EcnCurve, FlowControl, PfcConfig, QueueLimit, SwitchConfig,
};

use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How routes are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RoutingConfig {
    /// How long after a link goes down, or comes back, all routes have changed to match.
    pub convergence: Time,
}

impl Default for RoutingConfig {
    fn default() -> Self {
        Self { convergence: Time::from_us(100) }
    }
}
