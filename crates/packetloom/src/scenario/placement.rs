//! `[placement]`.

use std::sync::Arc;

use packetloom_placement::{Cluster, PlacementModel, Placer, policies};
use packetloom_topology::{HostId, Topology};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::HostList;
use crate::Registry;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::Result;
use crate::registry::Chosen;

/// How jobs that are not pinned get their GPUs.
#[derive(Clone)]
pub(crate) struct Placement {
    /// With none, jobs are placed first-fit, but a `--trace` job keeps its own GPU numbers.
    pub(crate) policy: Option<Chosen<dyn PlacementModel>>,
    pub(crate) occupied: Vec<HostId>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct PlacementKeys {
    /// Hosts that are not free: a list of indices, or a Slurm hostlist.
    occupied: HostList,
}

impl Placement {
    pub(super) fn read(
        table: &mut Table,
        registry: &Registry,
        topology: &Topology,
    ) -> Result<Self> {
        let policy = registry.placements.choose_if_named(table)?;
        let occupied = table.take::<PlacementKeys>()?.occupied.find_in(topology);
        Ok(Self {
            policy,
            occupied: occupied.map_err(|problem| table.origin("occupied").error(problem))?,
        })
    }

    /// The cluster before any job starts, under this policy.
    pub(crate) fn placer(&self, topology: &Arc<Topology>, seed: u64) -> Placer {
        let cluster = Cluster::new(Arc::clone(topology)).with_occupied(&self.occupied);
        match &self.policy {
            Some(policy) => Placer::new(cluster, &*policy.model, seed),
            None => Placer::new(cluster, &policies::FirstFit::default(), seed),
        }
    }
}

pub(super) fn describe(catalog: &mut Catalog, registry: &Registry) {
    catalog.keys::<PlacementKeys>("placement");
    catalog.family(&registry.placements);
}
