//! `[watch]`: what `--out` stores besides the results.

use packetloom_fabric::watch::Watch;
use packetloom_report::Fidelity;
use packetloom_topology::{Device, LinkId, NicId, Topology};
use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::Result;

/// The most links, flows or hottest queues.
const MOST: usize = 1000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct WatchKeys {
    /// Links whose queue and load go into `series.csv`, each as its sender's and receiver's names.
    links: Vec<[String; 2]>,
    /// How many of the longest-standing switch queues go there too; at the packet level, 8 if no
    /// link is named.
    hottest: Option<u16>,
    /// Pairs of NICs whose progress goes into `series.csv`, and whose hops into `paths.csv`.
    flows: Vec<[String; 2]>,
    /// How many packets of each of those flows' connections are followed hop by hop.
    packets: u32,
    /// The time between samples; by default what gives a few hundred.
    interval: Option<Time>,
    /// How many of each job's first ranks go into `perfetto.json`.
    ranks: u32,
}

impl Default for WatchKeys {
    fn default() -> Self {
        Self { links: vec![], hottest: None, flows: vec![], packets: 1, interval: None, ranks: 0 }
    }
}

pub(super) fn read(table: &mut Table, topology: &Topology, fidelity: Fidelity) -> Result<Watch> {
    let keys: WatchKeys = table.take()?;
    let mut watch = Watch::default();
    let picks_links = keys.links.is_empty() && fidelity.is_exact();
    watch.hottest = keys.hottest.map_or(if picks_links { 8 } else { 0 }, usize::from);
    (watch.packets, watch.interval, watch.ranks) = (keys.packets, keys.interval, keys.ranks);
    watch.stages = true;
    let counts =
        [("links", keys.links.len()), ("flows", keys.flows.len()), ("hottest", watch.hottest)];
    if let Some((key, _)) = counts.iter().find(|(_, count)| *count > MOST) {
        return Err(table.origin(key).error(format!("at most {MOST} can be watched")));
    }
    if keys.interval == Some(Time::ZERO) {
        return Err(table.origin("interval").error("`interval` must be above zero"));
    }
    for (index, ends) in keys.links.iter().enumerate() {
        let links = links_between(topology, ends)
            .map_err(|problem| table.origin(&format!("links.{index}")).error(problem))?;
        links.into_iter().for_each(|link| add_once(&mut watch.links, link));
    }
    for (index, [src, dst]) in keys.flows.iter().enumerate() {
        let nic = |name| {
            nic(topology, name)
                .map_err(|problem| table.origin(&format!("flows.{index}")).error(problem))
        };
        add_once(&mut watch.flows, (nic(src)?, nic(dst)?));
    }
    Ok(watch)
}

fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

fn device(topology: &Topology, name: &str) -> Result<Device, String> {
    topology.find(name).ok_or_else(|| {
        let [nic, last] = [0, topology.nic_count() - 1].map(|id| topology.name(NicId(id).into()));
        format!("the topology has nothing named `{name}`: its NICs are `{nic}` to `{last}`")
    })
}

fn nic(topology: &Topology, name: &str) -> Result<NicId, String> {
    match device(topology, name)? {
        Device::Nic(nic) => Ok(nic),
        Device::Switch(_) => Err(format!("a flow is between NICs, and `{name}` is a switch")),
    }
}

/// One for each parallel cable.
fn links_between(topology: &Topology, [from, to]: &[String; 2]) -> Result<Vec<LinkId>, String> {
    let (sender, receiver) = (device(topology, from)?, device(topology, to)?);
    let links: Vec<_> =
        topology.ports(sender).filter(|port| port.peer == receiver).map(|port| port.link).collect();
    if links.is_empty() { Err(format!("no cable joins {from} and {to}")) } else { Ok(links) }
}

pub(super) fn describe(catalog: &mut Catalog) {
    catalog.keys::<WatchKeys>("watch");
}
