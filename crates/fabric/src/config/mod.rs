//! What a run is given: a scenario's tables, as types.

mod compute;
mod fault;
mod nic;
mod routing;
mod setup;
mod switch;
mod watch;

pub use compute::{ComputeDelays, Slowdown};
pub(crate) use fault::Condition;
pub use fault::Fault;
pub use nic::{NicConfig, Recovery};
pub use routing::{Paths, RoutingConfig, UgalConfig};
pub use setup::{Job, Scratch, Setup, SetupError};
pub(crate) use setup::{LONGEST_LATENCY, SLOWEST_RATE};
pub use switch::{
    CreditConfig, EcnConfig, EcnCurve, FlowControl, PfcConfig, QueueLimit, SwitchConfig,
};
pub use watch::Watch;
