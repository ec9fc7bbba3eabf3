//! MCCS: the provider, who sees the fabric and every tenant, decides how their collectives run.
//!
//! The policies are those of Wu et al. (SIGCOMM 2024). The demand estimate, the tie-breaks, the
//! share of paths that is reserved and the derivation of windows are our own.

mod assignment;
mod paths;
mod provider;
mod windows;

use packetloom_collectives::PlannedSchedule;
use packetloom_topology::{HostId, Topology};
use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use paths::PathFinder;
pub use provider::{Provider, Tenant};

/// What the provider takes charge of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Mccs {
    /// The order of the hosts in a ring.
    pub rings: Rings,
    /// How a collective's connections get their paths.
    pub flow_assignment: FlowAssignment,
    /// Under `priority`: the share of the paths that the jobs of the highest priority may take.
    pub reserved: f64,
    /// Whether a job sends only while the higher-priority jobs on its links compute.
    pub traffic_scheduling: bool,
    /// The time in which the windows come round. By default the higher job's iteration.
    pub period: Option<Time>,
    /// The higher job's part of each period. By default what its traffic needs, and a tenth more.
    pub window: Option<Time>,
    /// Whether running jobs are steered anew when a job arrives or leaves, or a link changes.
    pub reconfigure: bool,
}

/// The order of the hosts in a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rings {
    /// The order of the ranks.
    AsGiven,
    /// The hosts of each rack, and the racks of each pod, are adjacent.
    Locality,
}

/// How connections get their paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FlowAssignment {
    /// By the fabric's own balancer.
    None,
    /// Each is pinned to the path with the least excess demand, taking the jobs in turn.
    Fair,
    /// The jobs of the highest priority get paths of their own; the others share the rest fairly.
    Priority,
}

impl Default for Mccs {
    fn default() -> Self {
        Self {
            rings: Rings::AsGiven,
            flow_assignment: FlowAssignment::None,
            reserved: 0.5,
            traffic_scheduling: false,
            period: None,
            window: None,
            reconfigure: true,
        }
    }
}

impl Mccs {
    /// Whether it needs a [`Provider`]. Ordering rings does not.
    pub fn steers(&self) -> bool {
        self.flow_assignment != FlowAssignment::None || self.traffic_scheduling
    }

    /// Whether it does anything: steers collectives, or orders their rings.
    pub fn is_active(&self) -> bool {
        self.steers() || self.rings == Rings::Locality
    }

    /// `planned` with its rings reordered, if the provider orders them.
    pub fn ordered(
        &self,
        planned: &PlannedSchedule,
        topology: &Topology,
    ) -> Option<PlannedSchedule> {
        let levels = topology.domains().levels();
        let top_down =
            |host| Vec::from_iter(levels.iter().rev().map(|level| level.domain_of(host)));
        (self.rings == Rings::Locality)
            .then(|| planned.sorted_by(|location| top_down(HostId(location.host))))
    }
}
