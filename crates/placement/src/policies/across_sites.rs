//! `across-sites`: a job that spans the sites on purpose.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cluster, Decision, PlacementModel, Policy, Request};

/// Divides a job evenly among the sites, or else among the largest domains. A site that is full
/// leaves the rest of its share to the next.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AcrossSites {
    /// The runs of consecutive ranks that are each divided. With 1 a training job's pipeline spans
    /// the sites, and with its `pp` its replicas do.
    pub parts: NonZeroU32,
}

impl Default for AcrossSites {
    fn default() -> Self {
        Self { parts: NonZeroU32::MIN }
    }
}

impl PlacementModel for AcrossSites {
    fn policy(&self, _cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        Box::new(self.clone())
    }

    fn reads_traffic(&self) -> bool {
        false
    }
}

impl Policy for AcrossSites {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let level = cluster.domains().levels().len() - 2;
        let sites = 0..cluster.domains().levels()[level].count();
        let mut idle = Vec::from_iter(sites.map(|site| cluster.idle_hosts_in(level, site)));
        let (sites, hosts) =
            (idle.len(), request.gpus.div_ceil(cluster.server_gpus()).max(1) as usize);
        let shares = (self.parts.get() as usize * sites).min(hosts);
        let in_order = (0..).map_while(|index: usize| {
            let first = index * shares / hosts;
            (first..first + sites).find_map(|site| idle[site % sites].next())
        });
        cluster.take(in_order, request.gpus).into()
    }
}
