//! `[placement]`.

use std::sync::LazyLock;

use packetloom_placement::PlacementModel;
use packetloom_placement::policies::FirstFit;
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
        let policy = registry.placements.choose_if_named(table).map_err(|error| {
            match error.unknown_name().filter(|name| name.starts_with("python:")) {
                Some(_) => {
                    error.help("results do not store a Python policy; pass it again as `policy`")
                }
                None => error,
            }
        })?;
        let occupied = table.take::<PlacementKeys>()?.occupied.find_in(topology);
        Ok(Self {
            policy,
            occupied: occupied.map_err(|problem| table.origin("occupied").error(problem))?,
        })
    }

    /// The policy's name.
    pub(crate) fn name(&self) -> &'static str {
        self.policy.as_ref().map_or("first-fit", |policy| policy.name)
    }

    pub(crate) fn model(&self) -> &dyn PlacementModel {
        static FIRST_FIT: LazyLock<FirstFit> = LazyLock::new(FirstFit::default);
        self.policy.as_ref().map_or(&*FIRST_FIT, |policy| &*policy.model)
    }
}

pub(super) fn describe(catalog: &mut Catalog, registry: &Registry) {
    catalog.keys::<PlacementKeys>("placement");
    catalog.family(&registry.placements);
}
