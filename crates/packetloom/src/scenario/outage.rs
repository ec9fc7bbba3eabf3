//! A `[[fault]]` that takes hosts away from a replay's scheduler.

use packetloom_replay::Outage;
use packetloom_topology::Topology;
use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::HostList;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::Result;

#[derive(Serialize, Deserialize, JsonSchema)]
struct HostKeys {
    /// In place of a link or a switch, with `down`: hosts that fail in a replay, as a Slurm
    /// hostlist or a list of indices. Their jobs go back to the queue.
    host: HostList,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SpanKeys {
    at: Time,
    until: Option<Time>,
    down: bool,
}

pub(super) fn read(table: &mut Table, topology: &Topology) -> Result<Vec<Outage>> {
    let hosts = table.take::<HostKeys>()?.host.find_in(topology);
    let hosts = hosts.map_err(|problem| table.origin("host").error(problem))?;
    let SpanKeys { at, until, down } = table.take()?;
    if !down {
        return Err(table.origin("host").error("a fault of a host needs `down = true`"));
    } else if until.is_some_and(|until| until <= at) {
        return Err(table.origin("until").error("`until` must be after `at`"));
    }
    let (at_s, until_s) = (at.as_secs_f64(), until.map(Time::as_secs_f64));
    Ok(hosts.into_iter().map(|host| Outage::new(host, at_s, until_s)).collect())
}

pub(super) fn describe(catalog: &mut Catalog) {
    catalog.keys::<HostKeys>("fault");
}
