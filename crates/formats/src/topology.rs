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
    source.check_memory(format)?;
    let mut parsed = match format {
        Format::SlurmTopology | Format::HostLocations => {
            Hierarchy::read(source, format)?.fabric(source, settings, *cabling)
        }
        _ if cabling.is_some() => Err(source
            .error("this file lists its cables, so `uplinks` and `oversubscription` do not apply")),
        Format::Ibnetdiscover => ibnetdiscover::read(source, settings, host_map.as_ref()),
        Format::Ns3Topology => ns3::edges::read(source, settings),
        Format::SimaiTopology => simai_topology::read(source, settings),
        Format::HtsimTopology => htsim::fat_tree::read(source, settings),
        other => Err(source.error(format!("expected a topology, found a file of format {other}"))),
    }?;
    let overridden = overridden_keys(format, settings, &parsed.value);
    if !overridden.is_empty() {
        let message = format!("what the file states wins over {}", overridden.join(", "));
        parsed.warnings.push(source.warning(message));
    }
    match host_map {
        // A dump's reader has used the map already, to group adapters into hosts.
        Some(map) if format != Format::Ibnetdiscover => map.rename(parsed),
        _ => Ok(parsed),
    }
}

/// The keys that the scenario has changed in vain, because files of `format` state them.
fn overridden_keys(format: Format, settings: &Settings, topology: &Topology) -> Vec<&'static str> {
    let (Settings { links, server, scale_up, .. }, usual) = (settings, Settings::default());
    let has_cables = !matches!(format, Format::SlurmTopology | Format::HostLocations);
    let is_dump = format == Format::Ibnetdiscover;
    let keys = [
        ("`link_rate`", has_cables && links.link_rate != usual.links.link_rate),
        ("`uplink_rate`", has_cables && links.uplink_rate.is_some()),
        (
            "`link_latency`",
            has_cables && !is_dump && links.link_latency != usual.links.link_latency,
        ),
        ("`attach`", has_cables && links.attach.is_some()),
        ("`server.nics`", is_dump && server.nics.is_some()),
        ("[scale_up]", ![usual.scale_up, topology.scale_up()].contains(scale_up)),
    ];
    keys.into_iter().filter_map(|(key, is_overridden)| is_overridden.then_some(key)).collect()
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
