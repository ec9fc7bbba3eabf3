//! The models that a scenario can name.

mod built_in;
mod family;

use std::sync::Arc;

use packetloom_aggregation::AggregationModel;
use packetloom_collectives::Algorithm;
use packetloom_fabric::{balance::BalancerModel, congestion::CongestionModel, switch::SwitchModel};
use packetloom_placement::PlacementModel;
use packetloom_topology::TopologyModel;

use crate::SupervisorFactory;

pub use family::Config;
pub(crate) use family::{Chosen, Family, Role};

/// Every model, by name. The default one holds the built-in models.
///
/// A model is a type that holds its own parameters and implements its family's trait. Adding one
/// under a name that is taken replaces the model of that name.
#[derive(Clone)]
pub struct Registry {
    pub(crate) topologies: Family<dyn TopologyModel>,
    pub(crate) switches: Family<dyn SwitchModel>,
    pub(crate) congestion_controls: Family<dyn CongestionModel>,
    pub(crate) balancers: Family<dyn BalancerModel>,
    pub(crate) algorithms: Family<dyn Algorithm>,
    pub(crate) placements: Family<dyn PlacementModel>,
    pub(crate) aggregations: Family<dyn AggregationModel>,
    pub(crate) supervisors: Family<dyn SupervisorFactory>,
    pub(crate) presets: Vec<(&'static str, &'static str)>,
}

impl Default for Registry {
    fn default() -> Self {
        built_in::add_to(Self {
            topologies: Family::new("topology", "kind", "kind of topology").inline(),
            switches: Family::new("switch", "model", "switch model"),
            congestion_controls: Family::new("nic", "congestion_control", "congestion control"),
            balancers: Family::new("routing", "balance", "load balancer"),
            algorithms: Family::new("job", "algorithm", "collective algorithm"),
            placements: Family::new("placement", "policy", "placement policy"),
            aggregations: Family::new("aggregation", "style", "aggregation style"),
            supervisors: Family::new("supervisor", "service", "supervisor"),
            presets: Vec::new(),
        })
    }
}

impl Registry {
    /// Adds a `topology.kind`. Its parameters are keys of `[topology]`.
    pub fn with_topology<M: TopologyModel + Config>(mut self, name: &'static str) -> Self {
        self.topologies.add::<M>(name, |table| Ok(Arc::new(table.take::<M>()?)));
        self
    }

    /// Adds a `switch.model`. Its parameters are in `[switch.NAME]`.
    pub fn with_switch<M: SwitchModel + Config>(mut self, name: &'static str) -> Self {
        self.switches.add::<M>(name, |table| Ok(Arc::new(table.take::<M>()?)));
        self
    }

    /// Adds a `nic.congestion_control`. Its parameters are in `[nic.NAME]`.
    pub fn with_congestion_control<M: CongestionModel + Config>(
        mut self,
        name: &'static str,
    ) -> Self {
        self.congestion_controls.add::<M>(name, |table| Ok(Arc::new(table.take::<M>()?)));
        self
    }

    /// Adds a `routing.balance`. Its parameters are in `[routing.NAME]`.
    pub fn with_balancer<M: BalancerModel + Config>(mut self, name: &'static str) -> Self {
        self.balancers.add::<M>(name, |table| Ok(Arc::new(table.take::<M>()?)));
        self
    }

    /// Adds a `job.algorithm`. Its parameters are in `[job.NAME]`.
    pub fn with_algorithm<M: Algorithm + Config>(mut self, name: &'static str) -> Self {
        self.algorithms.add::<M>(name, |table| Ok(Arc::new(table.take::<M>()?)));
        self
    }

    /// Adds a `placement.policy`. Its parameters are in `[placement.NAME]`.
    pub fn with_placement<M: PlacementModel + Config>(mut self, name: &'static str) -> Self {
        self.placements.add::<M>(name, |table| Ok(Arc::new(table.take::<M>()?)));
        self
    }

    /// Adds a `placement.policy` that is made already, and has no parameters.
    pub fn with_placement_instance(
        mut self,
        name: &'static str,
        model: Arc<dyn PlacementModel>,
    ) -> Self {
        /// A policy that the calling program supplies.
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        struct NoKeys {}

        self.placements.add::<NoKeys>(name, move |_| Ok(Arc::clone(&model)));
        self
    }

    /// Adds an `aggregation.style`. Its parameters are in `[aggregation.NAME]`.
    pub fn with_aggregation<M: AggregationModel + Config>(mut self, name: &'static str) -> Self {
        self.aggregations.add::<M>(name, |table| Ok(Arc::new(table.take::<M>()?)));
        self
    }

    /// Adds a `supervisor.service`. Its parameters are in `[supervisor.NAME]`.
    pub fn with_supervisor<M: SupervisorFactory + Config>(mut self, name: &'static str) -> Self {
        self.supervisors.add::<M>(name, |table| Ok(Arc::new(table.take::<M>()?)));
        self
    }

    /// Adds a `preset`: scenario text whose keys are defaults for a scenario that names it.
    pub fn with_preset(mut self, name: &'static str, toml: &'static str) -> Self {
        self.presets.retain(|preset| preset.0 != name);
        self.presets.push((name, toml));
        self
    }
}
