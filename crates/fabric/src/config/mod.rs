//! The settings that every switch and NIC model shares: a scenario's tables, as types.

mod fault;
mod nic;
mod routing;
mod switch;

pub use fault::Fault;
pub use nic::{NicConfig, Recovery};
pub use routing::{Paths, RoutingConfig, UgalConfig};
pub use switch::{
    CreditConfig, EcnConfig, EcnCurve, FlowControl, PfcConfig, QueueLimit, SwitchConfig,
};
