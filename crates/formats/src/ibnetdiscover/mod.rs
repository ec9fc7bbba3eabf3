//! An InfiniBand fabric as `ibnetdiscover` found it.

mod dump;
mod hosts;
mod ports;

use std::collections::{BTreeMap, BTreeSet};

use dump::{Dump, End, Kind};
use hosts::{Adapter, Host};
use packetloom_topology::{Builder, Device, Settings, Topology};
use packetloom_units::Rate;

use crate::natural::natural_key;
use crate::{HostMap, Parsed, Result, Source, Warning};

/// Reads a dump in either layout. Routers and SHARP's aggregation nodes are left out.
pub(crate) fn read(
    source: &Source,
    settings: &Settings,
    map: Option<&HostMap>,
) -> Result<Parsed<Topology>> {
    let mut dump = Dump::read(source)?;
    ports::join(&mut dump);
    let mapped = map.map(|map| apply(map, &mut dump)).unwrap_or_default();
    let cables = distinct_cables(&dump);
    let switches = switches(&dump);
    let hosts = hosts::group(adapters(&dump, &cables, &switches, &mapped));

    let mut builder = Builder::new(settings);
    let gpus = hosts.len() as u64 * u64::from(settings.server.gpu_count());
    Builder::check_size(gpus, 0, 0).map_err(|error| source.error(error.message))?;
    let mut devices = add_hosts(&mut builder, &hosts, settings);
    for (id, name) in switches {
        devices.insert(id, builder.add_switch(name).into());
    }
    for (&[(a, _), (b, _)], rate) in &cables {
        let ends = [devices[a], devices[b]];
        let is_uplink = ends.iter().all(|end| matches!(end, Device::Switch(_)));
        let mut cable = if is_uplink { settings.switch_cable() } else { settings.host_cable() };
        cable.rate = rate.unwrap_or(cable.rate);
        builder.connect(ends[0], ends[1], cable);
    }
    state_assumptions(&mut builder, settings, &hosts, &cables);
    dump.warnings.extend(left_out(&dump, source));
    let topology = builder.build().map_err(|error| source.error(error.message))?;
    Ok(Parsed::new(topology, dump.warnings))
}

/// Each cable's ends in order, and its rate if the dump has one.
type Cables<'a> = BTreeMap<[End<'a>; 2], Option<Rate>>;

/// Puts the map's names in place of descriptions. Returns the ids of the nodes that it names.
fn apply<'a>(map: &'a HostMap, dump: &mut Dump<'a>) -> BTreeSet<&'a str> {
    let mut mapped = BTreeSet::new();
    for (&id, node) in &mut dump.nodes {
        if let Some(name) = map.get(id).or_else(|| map.get(node.description)) {
            node.description = name;
            mapped.insert(id);
        }
    }
    let mut used = mapped.len();
    for (alias, &id) in &dump.aliases {
        if let Some((name, node)) = map.get(alias).zip(dump.nodes.get_mut(id)) {
            used += 1;
            if mapped.insert(id) {
                node.description = name;
            }
        }
    }
    dump.warnings.extend(map.unused(used));
    mapped
}

fn left_out(dump: &Dump, source: &Source) -> Option<Warning> {
    let routers = dump.nodes.values().filter(|node| node.kind == Kind::Router).count();
    let loops = dump.cables.iter().filter(|(end, cable)| end.0 == cable.peer.0).count().div_ceil(2);
    (routers + loops > 0).then(|| {
        source.warning(format!("{routers} router(s) and {loops} loopback cable(s) are left out"))
    })
}

fn distinct_cables<'a>(dump: &Dump<'a>) -> Cables<'a> {
    let carries_traffic = |(id, _): End| {
        let node = &dump.nodes[id];
        let is_sharp = ["Aggregation", "Node"].iter().all(|word| node.description.contains(word));
        node.kind != Kind::Router && !is_sharp
    };
    let mut cables = Cables::new();
    for (&end, cable) in &dump.cables {
        if carries_traffic(end) && carries_traffic(cable.peer) && end.0 != cable.peer.0 {
            let rate = cables.entry([end.min(cable.peer), end.max(cable.peer)]).or_default();
            *rate = rate.iter().chain(&cable.rate).min().copied();
        }
    }
    cables
}

/// The id and a unique name of each switch, in the order of the names.
fn switches<'a>(dump: &Dump<'a>) -> Vec<(&'a str, String)> {
    let switches = dump.nodes.iter().filter(|(_, node)| node.kind == Kind::Switch);
    let mut described: Vec<_> = switches.map(|(&id, node)| (id, node.description)).collect();
    described.sort_by_cached_key(|&(_, description)| natural_key(description));
    let namesakes = described.chunk_by(|a, b| a.1 == b.1);
    let name = |namesakes: usize, (id, description): (&'a str, &str)| match description {
        "" => (id, id.to_owned()),
        _ if namesakes > 1 => (id, format!("{description} {id}")),
        _ => (id, description.to_owned()),
    };
    namesakes.flat_map(|all| all.iter().map(move |&switch| name(all.len(), switch))).collect()
}

fn adapters<'a>(
    dump: &Dump<'a>,
    cables: &Cables<'a>,
    switches: &[(&'a str, String)],
    mapped: &BTreeSet<&str>,
) -> Vec<Adapter<'a>> {
    let position: BTreeMap<_, _> = switches.iter().map(|&(id, _)| id).zip(0..).collect();
    let both_ways = cables.keys().flat_map(|&[a, b]| [(a, b), (b, a)]);
    let mut ends: Vec<_> =
        both_ways.filter(|((id, _), _)| dump.nodes[id].kind == Kind::Adapter).collect();
    ends.sort_unstable();
    ends.dedup_by_key(|((id, _), _)| *id);
    let adapter = |((id, _), (peer, peer_port)): (End<'a>, End)| Adapter {
        id,
        description: dump.nodes[id].description,
        plugged_into: (position.get(peer).copied().unwrap_or(usize::MAX), peer_port),
        is_mapped: mapped.contains(id),
    };
    ends.into_iter().map(adapter).collect()
}

fn add_hosts<'a>(
    builder: &mut Builder,
    hosts: &[Host<'a>],
    settings: &Settings,
) -> BTreeMap<&'a str, Device> {
    let mut devices = BTreeMap::new();
    for host in hosts {
        let nics = host.adapters.len() as u32;
        let id = builder.add_host(host.name, settings.server.gpus.unwrap_or(nics), nics);
        for (index, adapter) in (0..).zip(&host.adapters) {
            let nic = builder.nic(id, index);
            let namesakes =
                host.adapters.iter().filter(|other| other.description == adapter.description);
            if nics > 1 && namesakes.count() == 1 {
                builder.name_nic(nic, adapter.description);
            }
            devices.insert(adapter.id, nic.into());
        }
    }
    devices
}

fn state_assumptions(builder: &mut Builder, settings: &Settings, hosts: &[Host], cables: &Cables) {
    let latency = settings.links.link_latency;
    builder
        .assume(format!("The file has no latencies; every link takes {latency} (`link_latency`)."));
    builder.assume(match settings.server.gpus {
        Some(gpus) => format!("The file has no GPUs; every host has {gpus} (`server.gpus`)."),
        None => "The file has no GPUs; a host has one per adapter (`server.gpus`).".to_owned(),
    });
    let unrated = cables.values().filter(|rate| rate.is_none()).count();
    if unrated > 0 {
        builder.assume(format!(
            "{unrated} cable(s) have no known speed and run at `link_rate`, or between switches at `uplink_rate`."
        ));
    }
    let anonymous = hosts.iter().filter(|host| host.is_anonymous()).count();
    if anonymous > 0 {
        builder.assume(format!(
            "{anonymous} adapter(s) do not name their host, so each is a host of its own (`host_map`)."
        ));
    }
}
