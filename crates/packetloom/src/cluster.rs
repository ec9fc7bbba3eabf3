//! A scenario's cluster, as placement and the flow-level model see it.

use std::sync::Arc;

use packetloom_fabric::Setup;
use packetloom_fabric::balance::BalancerModel;
use packetloom_fabric::config::Paths;
use packetloom_flow::{Conditions, Routing};
use packetloom_placement::Cluster;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::run::setup;
use crate::{Control, Plan, Scenario};

/// For `packetloom loads` only: the split over all paths that gives the least highest load.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct OptimalBalance {}

impl BalancerModel for OptimalBalance {
    fn reorders(&self) -> bool {
        true
    }

    fn is_optimal(&self) -> bool {
        true
    }

    fn check(&self, _: &Setup) -> Result<(), String> {
        Err("no switch can balance optimally; only `packetloom loads` takes this".into())
    }
}

impl Scenario {
    /// The cluster before any job starts.
    pub(crate) fn cluster(&self) -> Result<Cluster> {
        Ok(self.whole_cluster()?.with_occupied(&self.placement.occupied))
    }

    /// The same, with its occupied hosts free too.
    pub(crate) fn whole_cluster(&self) -> Result<Cluster> {
        let plan = Plan::of(self, Vec::new());
        let setup = setup::of(&plan, &Control::default())?;
        let mut conditions = self.flow_conditions();
        conditions.link_rates =
            setup.lasting_rates().map_err(|error| setup::locate(&plan, &error))?;
        let cluster = Cluster::new(Arc::clone(&self.topology)).with_conditions(conditions);
        let units = self.aggregation_style.resources(&self.aggregation, &setup);
        let units = units.map_err(|error| setup::locate_aggregation(self, &error))?;
        Ok(cluster.with_aggregation(units))
    }

    /// How its flows are routed, with no link at fault.
    pub(crate) fn flow_conditions(&self) -> Conditions {
        let [payload, header] = [self.nic.mtu, self.nic.header].map(|size| size.get() as f64);
        let mut conditions = Conditions::default();
        conditions.seed = self.seed();
        conditions.routing = self.flow_routing();
        conditions.queue_pairs = self.balance.model.queue_pairs().max(1);
        conditions.efficiency = payload.max(1.0) / (payload.max(1.0) + header);
        conditions
    }

    /// What the flow-level model leaves out of this scenario.
    pub(crate) fn flow_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.faults.iter().any(|fault| !fault.is_lasting()) {
            warnings.push(
                "faults that begin after time 0, or that end, are left out of the links' loads"
                    .into(),
            );
        }
        if self.faults.iter().any(|fault| fault.is_lasting() && fault.loss > Some(0.0)) {
            warnings.push(
                "the flow-level model loses no packets, and leaves out faults with a `loss`".into(),
            );
        }
        if self.nic.window.is_some() {
            warnings.push(
                "the flow-level model has no round trips, and leaves out `nic.window`".into(),
            );
        }
        if !self.compute.is_empty() && self.flow_routing() == Routing::Optimal {
            warnings.push(
                "optimal routing runs no programs, and leaves out slow GPUs and jitter".into(),
            );
        }
        if self.routing.paths == Paths::Ugal && self.flow_routing() != Routing::Optimal {
            warnings.push("the flow-level model has no queues, and routes `ugal` minimally".into());
        }
        warnings
    }

    /// A balancer that moves packets between paths is taken to spread them evenly.
    fn flow_routing(&self) -> Routing {
        match (self.balance.model.reorders(), self.routing.paths == Paths::Valiant) {
            _ if self.balance.model.is_optimal() => Routing::Optimal,
            (false, false) => Routing::Ecmp,
            (true, false) => Routing::EvenSplit,
            (false, true) => Routing::ValiantEcmp,
            (true, true) => Routing::Valiant,
        }
    }
}
