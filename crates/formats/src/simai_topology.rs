//! SimAI's edge lists, whose hosts are GPUs and whose first switches are NVSwitches.

use packetloom_topology::{Builder, Cable, Device, ScaleUp, Settings, Topology};
use packetloom_units::{Rate, Time};

use crate::ns3::edges::EdgeList;
use crate::{Parsed, Result, Source, Warning, limits};

/// Reads an edge list. NVSwitches and NVLinks become the scale-up domains, and each GPU that has
/// other links gets a NIC, which is named by the GPU's id. With no NVLink, a server's GPUs meet
/// through the fabric.
pub(crate) fn read(source: &Source, settings: &Settings) -> Result<Parsed<Topology>> {
    let mut file = File::read(source)?;
    let mut settings = settings.clone();
    if settings.server.gpus.is_some_and(|gpus| gpus != file.per_server)
        || settings.server.nics.is_some()
    {
        let message =
            format!("[server] is ignored: this file has servers of {} GPUs", file.per_server);
        file.list.warnings.push(source.warning(message));
    }
    let stated = file.scale_up(source);
    settings.scale_up = stated.as_ref().map_or(settings.scale_up, |stated| stated.value);
    settings.scale_up.enabled &= stated.is_some() || file.per_server == 1;
    if !settings.scale_up.enabled {
        settings.scale_up.hosts = 1;
    }
    let mut builder = Builder::new(&settings);
    let devices = file.add_devices(&mut builder);
    for &(a, b, cable) in file.fabric_edges() {
        if let (Some(a), Some(b)) = (devices[a as usize], devices[b as usize]) {
            builder.connect(a, b, cable);
        }
    }
    let topology = builder.build().map_err(|error| source.error(error.message))?;
    let warnings =
        file.list.warnings.into_iter().chain(stated.into_iter().flat_map(|stated| stated.warnings));
    Ok(Parsed::new(topology, warnings.collect()))
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Gpu { server: u32 },
    NvSwitch,
    Switch,
}

struct File {
    list: EdgeList,
    per_server: u32,
    /// By node id.
    roles: Vec<Role>,
    /// The node id of each GPU.
    gpus: Vec<u32>,
}

impl File {
    fn read(source: &Source) -> Result<Self> {
        let mut lines = source.lines_without_comments('#');
        let header = lines.next().ok_or_else(|| source.error("the file is empty"))?;
        let mut counts = header.words();
        let nodes = counts.at_most("the number of nodes", limits::NODES)?;
        let per_server = counts.at_most("the GPUs per server", 1024)?;
        let nv_switches = counts.at_most("the number of NVSwitches", nodes.into())?;
        let switches =
            counts.at_most("the number of other switches", (nodes - nv_switches).into())?;
        let cables = counts.at_most("the number of links", limits::CABLES)?;
        let gpu_count = nodes - nv_switches - switches;
        if gpu_count == 0 || !gpu_count.is_multiple_of(per_server) {
            let message =
                format!("expected whole servers of {per_server} GPUs, found {gpu_count} GPUs");
            return Err(header.error(message));
        }
        let list = EdgeList::read(header, lines, nodes, nv_switches + switches, cables)?;
        let gpus: Vec<u32> = (0..nodes).filter(|&id| !list.is_switch[id as usize]).collect();
        let mut roles = vec![Role::Switch; nodes as usize];
        for (index, &id) in (0..).zip(&gpus) {
            roles[id as usize] = Role::Gpu { server: index / per_server };
        }
        for &id in &list.switches[..nv_switches as usize] {
            roles[id as usize] = Role::NvSwitch;
        }
        Ok(Self { list, per_server, roles, gpus })
    }

    /// Whether an edge ends at an NVSwitch, or joins two GPUs of one server.
    fn is_nvlink(&self, &(a, b, _): &(u32, u32, Cable)) -> bool {
        let [a, b] = [a, b].map(|id| self.roles[id as usize]);
        a == Role::NvSwitch || b == Role::NvSwitch || (a == b && a != Role::Switch)
    }

    fn fabric_edges(&self) -> impl Iterator<Item = &(u32, u32, Cable)> {
        self.list.edges.iter().filter(|edge| !self.is_nvlink(edge))
    }

    /// One rate, latency and size for all domains, unless the file has no NVLink.
    fn scale_up(&self, source: &Source) -> Option<Parsed<ScaleUp>> {
        let mut rates = vec![Rate::ZERO; self.roles.len()];
        // The first and the last server on each NVSwitch.
        let mut spans = vec![None; self.roles.len()];
        let (mut latency, mut is_regular) = (Time::ZERO, true);
        for &(a, b, cable) in self.list.edges.iter().filter(|edge| self.is_nvlink(edge)) {
            for (end, other) in [(a as usize, b as usize), (b as usize, a as usize)] {
                is_regular &= self.roles[end] != Role::Switch;
                let Role::Gpu { server } = self.roles[end] else { continue };
                rates[end] = rates[end].saturating_add(cable.rate);
                let links = if self.roles[other] == Role::NvSwitch { 2 } else { 1 };
                latency = latency.max(cable.latency.saturating_mul(links));
                let (first, last) = spans[other].unwrap_or((server, server));
                spans[other] = Some((first.min(server), last.max(server)));
            }
        }
        let gpu_rates = || self.gpus.iter().map(|&id| rates[id as usize]);
        let spans = || spans.iter().flatten();
        let mut scale_up = ScaleUp::default();
        scale_up.rate = gpu_rates().filter(|&rate| rate > Rate::ZERO).min()?;
        scale_up.latency = latency;
        scale_up.hosts = spans().map(|(first, last)| last - first + 1).max()?;
        is_regular &= gpu_rates().all(|rate| rate == scale_up.rate)
            && spans().all(|(first, last)| first / scale_up.hosts == last / scale_up.hosts);
        let warning = (!is_regular).then(|| irregular(source, scale_up));
        Some(Parsed::new(scale_up, Vec::from_iter(warning)))
    }

    /// The device of each node id; none for an NVSwitch, or for a GPU without a NIC.
    fn add_devices(&self, builder: &mut Builder) -> Vec<Option<Device>> {
        let mut is_cabled = vec![false; self.roles.len()];
        for &(a, b, _) in self.fabric_edges() {
            (is_cabled[a as usize], is_cabled[b as usize]) = (true, true);
        }
        let mut devices = vec![None; self.roles.len()];
        for (server, gpus) in self.gpus.chunks(self.per_server as usize).enumerate() {
            let cabled: Vec<_> = gpus.iter().filter(|&&id| is_cabled[id as usize]).collect();
            let nics = (cabled.len() as u32).max(1);
            let host = builder.add_host(format!("host{server}"), self.per_server, nics);
            for (index, &id) in (0..).zip(cabled) {
                let nic = builder.nic(host, index);
                builder.name_nic(nic, id.to_string());
                devices[id as usize] = Some(nic.into());
            }
        }
        for id in (0..self.roles.len()).filter(|&id| self.roles[id] == Role::Switch) {
            devices[id] = Some(builder.add_switch(id.to_string()).into());
        }
        devices
    }
}

fn irregular(source: &Source, ScaleUp { rate, hosts, .. }: ScaleUp) -> Warning {
    source.warning(format!(
        "the NVLinks are not alike everywhere; every run of {hosts} server(s) is modelled as one \
         domain at {rate} a GPU"
    ))
}
