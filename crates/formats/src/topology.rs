//! A fabric, from a file of any topology format.

use std::path::Path;

use packetloom_topology::{Builder, Settings, Topology};

use crate::hierarchy::Hierarchy;
use crate::{
    Cabling, Format, HostMap, Parsed, Result, Source, htsim, ibnetdiscover, ns3, simai_topology,
};

/// Reads the topology at `path`.
pub fn read_topology(path: &Path, options: &TopologyOptions) -> Result<Parsed<Topology>> {
    parse_topology(&Source::open(path)?, options)
}

/// Reads a topology in any of the formats.
pub fn parse_topology(source: &Source, options: &TopologyOptions) -> Result<Parsed<Topology>> {
    options.settings.check().map_err(|error| source.error(error.message))?;
    let TopologyOptions { format, settings, host_map, cabling } = options;
    let format = format.map_or_else(|| Format::of(source), Ok)?;
    let parsed = match format {
        Format::SlurmTopology | Format::HostLocations => {
            Hierarchy::read(source, format)?.fabric(source, settings, *cabling)
        }
        _ if cabling.is_some() => Err(source
            .error("this file lists its cables, so `uplinks` and `oversubscription` do not apply")),
        Format::Ibnetdiscover => return ibnetdiscover::read(source, settings, host_map.as_ref()),
        Format::Ns3Topology => ns3::edges::read(source, settings),
        Format::SimaiTopology => simai_topology::read(source, settings),
        Format::HtsimTopology => htsim::fat_tree::read(source, settings),
        other => Err(source.error(format!("expected a topology, found a file of format {other}"))),
    }?;
    match host_map {
        Some(map) => map.rename(parsed),
        None => Ok(parsed),
    }
}

/// How to read a topology.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TopologyOptions {
    /// Overrides recognition by content.
    pub format: Option<Format>,
    /// For whatever the file does not state.
    pub settings: Settings,
    /// Names for the file's adapters.
    pub host_map: Option<HostMap>,
    /// For a file that has no cables; by default one from a switch to each switch above it.
    pub cabling: Option<Cabling>,
}

/// How many servers a file's `endpoints` make, when each of a server's NICs takes one.
pub(crate) fn server_count(source: &Source, endpoints: u32, settings: &Settings) -> Result<u32> {
    let (gpus, nics) = (settings.server.gpu_count(), settings.server.nic_count());
    if !endpoints.is_multiple_of(nics) {
        return Err(source.error(format!(
            "its {endpoints} endpoints do not divide into servers of {nics} NICs"
        )));
    }
    let all_gpus = u64::from(endpoints / nics) * u64::from(gpus);
    Builder::check_size(all_gpus, 0, 0).map_err(|error| source.error(error.message))?;
    Ok(endpoints / nics)
}
