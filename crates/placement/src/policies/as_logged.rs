//! The placements that a job log records, as a baseline.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::placer::deal;
use crate::{Cluster, Decision, PlacementModel, Policy, Request};

/// Gives each job of a replay the hosts that it had in the log, as soon as they are free.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AsLogged {}

impl PlacementModel for AsLogged {
    fn policy(&self, _cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        Box::new(self.clone())
    }
}

impl Policy for AsLogged {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        deal(cluster, &request.logged_hosts, request.gpus).ok().into()
    }

    fn keeps_logged_hosts(&self) -> bool {
        true
    }
}
