//! In-network aggregation: switches that add up an allreduce, packet by packet.
//!
//! [`Aggregation::install`] adds three kinds of part to a fabric, through its public API alone:
//!
//! | Part | Lives in | Does |
//! |---|---|---|
//! | the manager | one server | allocates a tree for each group of ranks, rebuilds it and frees it |
//! | an aggregator | each switch | adds packets up in its slots, and multicasts the results |
//! | a host | each server | sends within a window, recovers losses, or falls back to the hosts |
//!
//! They share nothing that changes, and communicate by signals. [`Usage`] reads what they counted.

mod config;
mod directory;
mod host;
mod manager;
mod partial;
mod sorted_map;
mod stride;
mod style;
mod switch;
mod tree_params;
mod usage;
mod wire;

use std::sync::Arc;

use packetloom_fabric::offload::{Offload, OffloadModel};
use packetloom_fabric::switch::{Frame, Stage, StageModel};
use packetloom_fabric::{Models, Setup};
use packetloom_units::Time;

use directory::Directory;

pub use config::{Aggregation, ConfigError, Style};
pub use style::{AggregationModel, Atp, Sharp, Switchml};
pub use usage::{FallbackPeriod, JobUsage, SwitchUsage, Usage};

impl Aggregation {
    /// Adds to `models` what carries the sums of the jobs in `setup`. If no job has any,
    /// this changes nothing, and the run pays nothing.
    pub fn install(&self, setup: &Setup, models: &mut Models) -> Result<(), ConfigError> {
        if setup.jobs.iter().any(|job| job.workload.has_sums()) {
            let model = Arc::new(Model(Arc::new(Directory::new(self, setup)?)));
            models.stage = Some(model.clone());
            models.offload = Some(model);
        }
        Ok(())
    }
}

struct Model(Arc<Directory>);

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.config.fmt(f)
    }
}

impl StageModel for Model {
    fn at_switch(&self, frame: &Frame) -> Option<Box<dyn Stage>> {
        Some(Box::new(switch::Aggregator::new(self.0.clone(), frame.id())))
    }
}

impl OffloadModel for Model {
    fn at_domain(&self, domain: u32) -> Box<dyn Offload> {
        Box::new(host::Host::new(self.0.clone(), domain == self.0.manager_domain()))
    }

    fn alarms(&self) -> Vec<(u32, Time)> {
        let mut starts: Vec<Time> = self.0.groups.iter().map(|group| group.start).collect();
        starts.dedup();
        starts.into_iter().map(|start| (self.0.manager_domain(), start)).collect()
    }
}
