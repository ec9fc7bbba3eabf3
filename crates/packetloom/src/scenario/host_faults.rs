//! A `[[fault]]` that slows the GPUs of hosts, or takes the hosts away from a replay's scheduler.

use packetloom_fabric::config::{ComputeDelays, Slowdown};
use packetloom_replay::Outage;
use packetloom_topology::{GpuId, HostId, Topology};
use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::HostList;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::Result;

const MOST_SLOWDOWN: f64 = 1000.0;

#[derive(Serialize, Deserialize, JsonSchema)]
struct HostKeys {
    /// In place of a link or a switch: hosts, as a Slurm hostlist or by index. They take
    /// `compute_slowdown`, or else `down` to fail in a replay, which requeues their jobs.
    host: HostList,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct SlowKeys {
    /// With `host`: how many times as long compute takes on its GPUs, such as 1.2.
    compute_slowdown: Option<f64>,
    /// Which of the host's GPUs is slow, from 0. By default all of them.
    gpu: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SpanKeys {
    at: Time,
    until: Option<Time>,
    down: bool,
}

/// Whether a `[[fault]]` is of hosts, and not of the fabric.
pub(super) fn is_one(table: &Table) -> bool {
    table.has("host") || table.has("compute_slowdown")
}

/// Adds a slowdown to `compute`, or else returns outages.
pub(super) fn read(
    table: &mut Table,
    topology: &Topology,
    compute: &mut ComputeDelays,
) -> Result<Vec<Outage>> {
    let hosts = hosts(table, topology)?;
    let SpanKeys { at, until, down } = table.take()?;
    let SlowKeys { compute_slowdown, gpu } = table.take()?;
    let refuse = |key: &str, problem: &str| table.origin(key).error(problem);
    if until.is_some_and(|until| until <= at) {
        return Err(refuse("until", "`until` must be after `at`"));
    } else if down == compute_slowdown.is_some() {
        let problem = "a fault of a host needs `down = true` or `compute_slowdown`, and not both";
        return Err(table.missing(&["compute_slowdown"], problem));
    } else if down && gpu.is_some() {
        return Err(refuse("gpu", "a host goes down whole; `gpu` is for `compute_slowdown`"));
    }
    let Some(factor) = compute_slowdown else {
        let (at_s, until_s) = (at.as_secs_f64(), until.map(Time::as_secs_f64));
        return Ok(hosts.into_iter().map(|host| Outage::new(host, at_s, until_s)).collect());
    };
    if !(1.0..=MOST_SLOWDOWN).contains(&factor) {
        let problem = format!("`compute_slowdown` must be from 1 to {MOST_SLOWDOWN}");
        return Err(refuse("compute_slowdown", &problem).help("write 1.2 for 20% longer"));
    }
    for host in hosts {
        let gpus = topology.gpus_of(host);
        if gpu.is_some_and(|index| index as usize >= gpus.len()) {
            let (name, last) = (topology.host_name(host), gpus.len() - 1);
            return Err(refuse("gpu", &format!("{name} has GPUs 0 to {last}")));
        }
        for (_, slow) in (0..).zip(gpus).filter(|&(index, _)| gpu.is_none_or(|it| it == index)) {
            let slowdowns = compute.slowdowns.entry(GpuId(slow)).or_default();
            slowdowns.push(Slowdown::new(factor, at, until));
        }
    }
    Ok(Vec::new())
}

fn hosts(table: &mut Table, topology: &Topology) -> Result<Vec<HostId>> {
    if !table.has("host") {
        return Err(table.missing(&["host"], "`compute_slowdown` needs a `host`"));
    }
    let list = match table.take_key::<u64>("host") {
        Ok(Some(index)) => HostList::of_index(index),
        _ => table.take::<HostKeys>()?.host,
    };
    list.find_in(topology).map_err(|problem| table.origin("host").error(problem))
}

pub(super) fn describe(catalog: &mut Catalog) {
    catalog.keys::<HostKeys>("fault");
    catalog.keys::<SlowKeys>("fault");
}
