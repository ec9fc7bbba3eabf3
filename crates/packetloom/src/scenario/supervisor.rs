//! `[supervisor]`: the provider's service that steers running jobs.

use std::sync::Arc;

use packetloom_fabric::Setup;
use packetloom_fabric::supervisor::SupervisorModel;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::Table;
use crate::{Plan, Registry, Result};

/// Makes the supervisor of a packet-level run, once its jobs are placed.
pub trait SupervisorFactory: Send + Sync {
    /// The supervisor of `plan`, if it needs one. `setup` has its fabric, its seed and its jobs.
    fn for_run(&self, plan: &Plan<'_>, setup: &Setup) -> Result<Option<Arc<dyn SupervisorModel>>>;
}

/// MCCS, as `[mccs]` sets it. By default it steers nothing.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MccsFactory {}

impl SupervisorFactory for MccsFactory {
    fn for_run(&self, plan: &Plan<'_>, _: &Setup) -> Result<Option<Arc<dyn SupervisorModel>>> {
        crate::run::supervisor::of(plan)
    }
}

/// The default is not stored, so that a scenario without this table resolves without it.
pub(super) fn read(table: &mut Table, registry: &Registry) -> Result<Arc<dyn SupervisorFactory>> {
    let key = registry.supervisors.role.key;
    let is_stated = table.has(key);
    let chosen = registry.supervisors.choose(table, "mccs")?;
    if !is_stated {
        table.forget(key);
    }
    Ok(chosen.model)
}
