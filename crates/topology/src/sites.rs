//! Copies of one fabric at several sites, joined by long links.

use std::collections::BTreeMap;

use packetloom_units::{Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::graph::Node;
use crate::structure::DisjointSets;
use crate::{Builder, Cable, Device, NicId, Settings, SwitchId, Topology, TopologyError};

const MOST_SITES: u32 = 64;
/// What a site's NICs can send, over the default `site_rate`.
const USUAL_OVERSUBSCRIPTION: f64 = 8.0;

/// The sites of a generated fabric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Sites {
    /// Sites, each with its own copy of the whole fabric. Long links join every two.
    pub sites: u32,
    /// The propagation delay between two sites. The default is that of 100 km of fibre.
    pub site_latency: Time,
    /// The rate between two sites, in all and per direction. By default an eighth of what one
    /// site's NICs can send.
    pub site_rate: Option<Rate>,
}

impl Default for Sites {
    fn default() -> Self {
        Self { sites: 1, site_latency: Time::from_us(500), site_rate: None }
    }
}

impl Sites {
    /// The fabric of all sites, each a copy of `site`, which was built with `settings`.
    pub fn join(&self, site: Topology, settings: &Settings) -> Result<Topology, TopologyError> {
        self.check(&site)?;
        if self.sites == 1 {
            return Ok(site);
        }
        let nic_ports = (0..site.nic_count()).flat_map(|nic| site.ports(NicId(nic).into()));
        let usual = nic_ports.map(|port| port.rate).sum::<Rate>();
        let rate = self.site_rate.unwrap_or(usual.scaled(1.0 / USUAL_OVERSUBSCRIPTION));
        let exits = exits(&site, rate.as_bps().div_ceil(settings.switch_cable().rate.as_bps()));
        let long_cables = exits.iter().map(|&(_, cables)| cables).fold(0, u64::saturating_add);
        let (sites, switches) = (u64::from(self.sites), site.switch_count());
        Builder::check_size(
            sites * u64::from(site.nic_count().max(site.gpu_count())),
            sites * u64::from(switches),
            (sites * (sites - 1) / 2)
                .saturating_mul(long_cables)
                .saturating_add(sites * u64::from(site.link_count() / 2)),
        )?;
        let mut builder = Builder::with_copies(settings, &site, self.sites, "site");
        let cable = Cable::new(rate.scaled(1.0 / long_cables as f64), self.site_latency);
        for (near, far) in (0..self.sites).flat_map(|far| (0..far).map(move |near| (near, far))) {
            for &(exit, cables) in &exits {
                let [a, b] = [near, far].map(|site| SwitchId(site * switches + exit.0));
                (0..cables).for_each(|_| builder.connect(a, b, cable));
            }
        }
        builder.build()
    }

    fn check(&self, site: &Topology) -> Result<(), TopologyError> {
        let (hosts, domain) = (site.host_count(), site.scale_up().hosts);
        let (key, message) = if !(1..=MOST_SITES).contains(&self.sites) {
            ("sites", format!("`sites` is {}, but must be from 1 to {MOST_SITES}", self.sites))
        } else if self.site_rate == Some(Rate::ZERO) {
            ("site_rate", "`site_rate` must be above zero".to_owned())
        } else if self.sites > 1 && site.nics_forward() {
            ("sites", "a fabric without switches cannot be joined to another site".to_owned())
        } else if self.sites > 1 && !hosts.is_multiple_of(domain) {
            (
                "sites",
                format!("a site's {hosts} servers are not whole scale-up domains of {domain}"),
            )
        } else {
            return Ok(());
        };
        Err(TopologyError::at(format!("topology.{key}"), message))
    }
}

/// The switches of the top tier that lead to another site, each with its count of cables: `least`
/// in all, or as many more as it takes for an even split at every switch to load them equally.
fn exits(site: &Topology, least: u64) -> Vec<(SwitchId, u64)> {
    let networks = top_switches(site);
    let per_network = least.div_ceil(networks.len() as u64);
    let mut exits = Vec::new();
    for sets in &networks {
        for (set, wanted) in dealt(sets, per_network) {
            exits.extend(dealt(set, wanted).map(|(&switch, cables)| (switch, cables)));
        }
    }
    exits
}

/// An equal share of `count` for each of `items`, rounded up, or one each for so many of them.
fn dealt<T>(items: &[T], count: u64) -> impl Iterator<Item = (&T, u64)> {
    let used = count.min(items.len() as u64);
    let nth = move |index: u64| &items[(index * items.len() as u64 / used) as usize];
    (0..used).map(move |index| (nth(index), count.div_ceil(used)))
}

/// For each plane or separate rail, its top switches, in sets that have the same neighbours.
fn top_switches(site: &Topology) -> Vec<Vec<Vec<SwitchId>>> {
    let (graph, tiers) = (&site.graph, site.tiers());
    let switches_at = |switch: Node| graph.peers(switch).filter(|&peer| peer >= graph.nics);
    let mut joined = DisjointSets::new(graph.node_count());
    for switch in graph.switches() {
        switches_at(switch).for_each(|peer| joined.join(switch, peer));
    }
    let top = tiers.iter().copied().max().unwrap_or_default();
    let mut networks = BTreeMap::<Node, BTreeMap<Vec<Node>, Vec<SwitchId>>>::new();
    for switch in graph.switches().filter(|&switch| tiers[switch as usize] == top) {
        let Device::Switch(id) = graph.device(switch) else { continue };
        let sets = networks.entry(joined.root(switch)).or_default();
        sets.entry(switches_at(switch).collect()).or_default().push(id);
    }
    networks.into_values().map(|sets| sets.into_values().collect()).collect()
}
