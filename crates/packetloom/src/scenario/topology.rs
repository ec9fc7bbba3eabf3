//! `[topology]`, and the `[server]` and `[scale_up]` that it is built with.

use std::path::PathBuf;
use std::sync::Arc;

use packetloom_collectives::Gpu;
use packetloom_formats::{Cabling, HostMap, TopologyOptions, read_domains, read_topology};
use packetloom_report::human;
use packetloom_topology::{Links, ScaleUp, Server, Settings, Sites, Topology, TopologyError};
use packetloom_units::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job::JobTable;
use crate::Registry;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::{Error, Result};

const DEFAULT_KIND: &str = "fat-tree";

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct FileKeys {
    /// A file that holds the fabric, in place of a `kind`.
    file: Option<PathBuf>,
    /// That file's format, if its content does not tell.
    format: Option<String>,
}

/// What a file may leave open.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct ImportKeys {
    /// A file that gives the host of each adapter: `adapter,host` rows, or a node name map.
    host_map: Option<PathBuf>,
    /// For a file without cables: how many join a switch to each switch above it; 1 by default.
    uplinks: Option<u32>,
    /// For a file without cables, in place of `uplinks`: the ratio to cable its leaves for.
    oversubscription: Option<f64>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct DomainKeys {
    /// A Slurm topology.conf, joined by host name, in place of the topology's own hierarchy.
    domains: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct GpuKeys {
    /// The model of GPU, which sets compute, `scale_up.rate` and the collective library's figures.
    gpu: Gpu,
    /// Its memory, where that is not the data sheet's, as on an A100 of 40 GiB.
    gpu_memory: Option<Bytes>,
    /// Each compute operation takes longer by a random share, exponentially distributed with this
    /// mean, such as 0.02.
    compute_jitter: f64,
}

/// What every host of the topology is like.
pub(super) struct Servers {
    pub(super) gpu: Gpu,
    pub(super) gpu_memory: Option<Bytes>,
    pub(super) compute_jitter: f64,
    server: Server,
    scale_up: ScaleUp,
}

impl Servers {
    pub(super) fn read(root: &mut Table) -> Result<Self> {
        let (server, GpuKeys { gpu, gpu_memory, compute_jitter }) =
            root.section("server", |table| Ok((table.take()?, table.take()?)))?;
        if !(0.0..=1.0).contains(&compute_jitter) {
            let origin = root.origin("server.compute_jitter");
            return Err(origin
                .error("`compute_jitter` must be from 0 to 1")
                .help("write 0.02 for 2%"));
        }
        let scale_up = root.section("scale_up", |table| {
            table.default_to("rate", &gpu.data_sheet().nvlink.to_string());
            table.take()
        })?;
        Ok(Self { gpu, gpu_memory, compute_jitter, server, scale_up })
    }

    /// The topology, if the scenario gives a file, a kind or a size.
    pub(super) fn stated_topology(
        &self,
        root: &mut Table,
        registry: &Registry,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Arc<Topology>>> {
        let is_stated =
            ["file", "kind", "radix"].iter().any(|key| root.has(&format!("topology.{key}")));
        is_stated.then(|| self.topology(root, registry, None, warnings)).transpose()
    }

    /// For a scenario that does not say: the smallest fat tree that holds its jobs.
    pub(super) fn fitted_topology(
        &self,
        root: &mut Table,
        registry: &Registry,
        jobs: &[JobTable],
        warnings: &mut Vec<String>,
    ) -> Result<Arc<Topology>> {
        let hosts = jobs.iter().map(|job| job.hosts_needed(self.server.gpu_count().max(1)));
        let nics = u64::from(self.server.nic_count().max(1));
        let endpoints = hosts.fold(0, u64::saturating_add).saturating_mul(nics);
        // A leaf holds whole servers.
        let mut radixes = (1..).map(|servers| 2 * servers * nics).filter(|&radix| radix >= 4);
        let radix = radixes.find(|radix| radix.saturating_pow(3) / 4 >= endpoints.min(1 << 32));
        let topology = self.topology(root, registry, radix, warnings)?;
        if let Some(radix) = radix.filter(|_| !jobs.is_empty()) {
            let hosts = human::counted(topology.host_count().into(), "host");
            warnings.push(format!(
                "no topology was given, so this is {DEFAULT_KIND}:radix={radix}, with {hosts}"
            ));
        }
        Ok(topology)
    }

    fn topology(
        &self,
        root: &mut Table,
        registry: &Registry,
        radix: Option<u64>,
        warnings: &mut Vec<String>,
    ) -> Result<Arc<Topology>> {
        let (links, source) = root.section("topology", |table| {
            radix.iter().for_each(|radix| table.default_to("radix", &radix.to_string()));
            let source = Source::read(table, registry)?;
            Ok((table.take::<Links>()?, source))
        })?;
        let settings = Settings::new(links, self.server.clone(), self.scale_up);
        let located = |error: TopologyError| {
            root.origin(error.key.as_deref().unwrap_or("topology")).error(error.message)
        };
        settings.check().map_err(located)?;
        let topology = match source {
            Source::Kind(kind, sites) => {
                let site = kind.build(&settings).map_err(located)?;
                sites.join(site, &settings).map_err(located)?
            }
            Source::File(path, mut options) => {
                options.settings = settings.clone();
                let parsed = read_topology(&path, &options).map_err(Error::input)?;
                warnings.extend(parsed.warnings.iter().map(ToString::to_string));
                parsed.value
            }
        };
        warnings.extend_from_slice(topology.assumptions());
        warnings.extend(idle_latencies(&settings.links, &topology));
        Ok(Arc::new(topology))
    }
}

/// A warning for each tier's latency that no link has.
fn idle_latencies(links: &Links, topology: &Topology) -> Vec<String> {
    let is_idle = |latency| topology.cable_kinds().iter().all(|cable| cable.latency != latency);
    let keys = [("uplink_latency", links.uplink_latency), ("core_latency", links.core_latency)];
    let idle = keys.into_iter().filter(|(_, latency)| latency.is_some_and(is_idle));
    idle.map(|(key, _)| format!("`topology.{key}` has no effect on this fabric")).collect()
}

enum Source {
    Kind(Arc<dyn packetloom_topology::TopologyModel>, Sites),
    File(PathBuf, Box<TopologyOptions>),
}

impl Source {
    fn read(table: &mut Table, registry: &Registry) -> Result<Self> {
        if table.has("file") && table.has("kind") {
            return Err(table
                .origin("kind")
                .error("a topology has a `file` or a `kind`, not both"));
        }
        table.anchor_path("file")?;
        let Some(path) = table.take::<FileKeys>()?.file else {
            let kind = registry.topologies.choose(table, DEFAULT_KIND)?.model;
            return Ok(Self::Kind(kind, table.take()?));
        };
        if table.has("sites") {
            let error = table.origin("sites").error("`sites` copies a `kind`, and not a file");
            return Err(error.help("write every site and its long links into the file"));
        }
        let mut options = TopologyOptions::default();
        options.format = table.parse_key("format")?;
        table.anchor_path("host_map")?;
        let keys = table.take::<ImportKeys>()?;
        options.cabling = keys.cabling(table)?;
        let read = |path| HostMap::read(&packetloom_formats::Source::open(path)?);
        options.host_map = keys.host_map.map(read).transpose().map_err(Error::input)?;
        Ok(Self::File(path, Box::new(options)))
    }
}

impl ImportKeys {
    fn cabling(&self, table: &Table) -> Result<Option<Cabling>> {
        let (key, problem) = match (self.uplinks, self.oversubscription) {
            (None, None) => return Ok(None),
            (Some(count @ 1..), None) => return Ok(Some(Cabling::Uplinks(count))),
            (None, Some(ratio @ 1.0..)) => return Ok(Some(Cabling::Oversubscription(ratio))),
            (Some(_), None) => ("uplinks", "`uplinks` must be at least 1"),
            (None, Some(_)) => ("oversubscription", "`oversubscription` must be at least 1"),
            (Some(_), Some(_)) => ("uplinks", "give `uplinks` or `oversubscription`, not both"),
        };
        Err(table.origin(key).error(problem))
    }
}

/// Reads `domains` of the `[placement]` table into `topology`.
pub(super) fn replace_domains(
    placement: &mut Table,
    topology: &mut Arc<Topology>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    placement.anchor_path("domains")?;
    if let Some(path) = placement.take::<DomainKeys>()?.domains {
        let parsed = read_domains(&path, topology).map_err(Error::input)?;
        warnings.extend(parsed.warnings.iter().map(ToString::to_string));
        *topology = Arc::new(Topology::clone(topology).with_domains(parsed.value));
    }
    Ok(())
}

pub(super) fn describe(catalog: &mut Catalog, registry: &Registry) {
    catalog.keys::<FileKeys>("topology");
    catalog.keys::<ImportKeys>("topology");
    catalog.keys::<DomainKeys>("placement");
    catalog.keys::<Links>("topology");
    catalog.keys::<Sites>("topology");
    catalog.family(&registry.topologies);
    catalog.keys::<Server>("server");
    catalog.keys::<GpuKeys>("server");
    catalog.keys::<ScaleUp>("scale_up");
}
