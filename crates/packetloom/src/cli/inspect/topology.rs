//! Facts about a topology.

use packetloom_topology::facts::Facts;
use serde_json::Value;

use super::{Args, ScenarioOptions, terminal};
use crate::error::{Error, Result};
use crate::{Registry, Scenario};

pub(super) fn facts(args: &Args, registry: &Registry) -> Result<Value> {
    let options = ScenarioOptions { topology: Some(args.input.clone()), ..args.options() };
    let scenario = Scenario::resolve(&options.document(None)?, registry)?;
    terminal::warn(scenario.warnings());
    serde_json::to_value(Facts::of(scenario.topology())).map_err(Error::failure)
}
