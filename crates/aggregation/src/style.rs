//! The models that `aggregation.style` chooses among.

use packetloom_fabric::{Models, Setup};
use packetloom_topology::reduction::Resources;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Aggregation, ConfigError, Style};

/// A way to sum in switches. It is given the keys of `[aggregation]` that all styles share.
pub trait AggregationModel: std::fmt::Debug + Send + Sync {
    /// What each switch has, for a placement policy. `setup` has no jobs yet.
    fn resources(&self, units: &Aggregation, setup: &Setup) -> Result<Resources, ConfigError>;

    /// Adds to `models` the stage and the offload that carry the sums of the jobs in `setup`.
    fn install(
        &self,
        units: &Aggregation,
        setup: &Setup,
        models: &mut Models,
    ) -> Result<(), ConfigError>;
}

macro_rules! styles {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {}

        impl AggregationModel for $name {
            fn resources(
                &self,
                units: &Aggregation,
                setup: &Setup,
            ) -> Result<Resources, ConfigError> {
                let units = Aggregation { style: Style::$name, ..units.clone() };
                units.resources(&setup.topology, &setup.switch, &setup.nic)
            }

            fn install(
                &self,
                units: &Aggregation,
                setup: &Setup,
                models: &mut Models,
            ) -> Result<(), ConfigError> {
                Aggregation { style: Style::$name, ..units.clone() }.install(setup, models)
            }
        }
    )*};
}

styles! {
    /// A job reserves a tree with all the slots that it needs, or falls back to its hosts.
    Sharp
    /// A job reserves a pool of slots, or what is left, and that pool is its window.
    Switchml
    /// Packets take slots by hash. One that finds its slot taken is summed at an end host.
    Atp
}
