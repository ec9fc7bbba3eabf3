//! What a transfer asks of each resource, and how long it then takes alone.

use std::hash::Hasher;

use packetloom_collectives::{IdleTiming, Message, Rank, Receivers};
use packetloom_flow::Flow;
use packetloom_topology::{GpuId, LinkId, NicId};
use packetloom_units::{Bytes, Time, mix};
use rustc_hash::FxHashMap;

use super::{Catalog, Key, LEAD_STEPS, Likeness, Load, Transfer, TransferId, Volume, Work};
use crate::fingerprint::{Fingerprint, fingerprint};
use crate::network::{LinkState, Network, Resource};

/// Sums the messages of one transfer into loads.
pub(crate) struct Footprint<'a> {
    network: &'a Network<'a>,
    state: &'a LinkState,
    gpus: &'a [GpuId],
    members: &'a [Rank],
    timing: IdleTiming,
    pub loads: Vec<Load>,
    places: FxHashMap<Resource, usize>,
    volume: Volume,
    heaviest: f64,
    /// The longest that a connection's window makes it take, or a host that posts its messages.
    windowed: f64,
    /// The fewest messages on a connection within a scale-up domain, and on one across the fabric.
    in_series: [Option<u64>; 2],
    is_cut: bool,
    shape: Fingerprint,
    address: Fingerprint,
}

/// All of one connection's messages.
#[derive(Clone, Copy)]
pub(crate) struct Connection {
    pub total: Message,
    pub messages: u64,
    /// Without their padding.
    data: Bytes,
    packets: f64,
}

pub(super) fn transfer(
    catalog: &Catalog<'_>,
    key: Key,
    leads: Box<[u8]>,
    base: TransferId,
) -> Transfer {
    let (network, members) = (catalog.network, catalog.members(key));
    let mut footprint = Footprint::new(catalog, key, &members);
    let mut senders = Vec::from_iter(0..members.len());
    senders.dedup_by_key(|member| members[*member]);
    senders.sort_by_key(|&member| std::cmp::Reverse(leads.get(member)));
    for (turn, &member) in senders.iter().enumerate() {
        footprint.add(member, &connections(catalog, key, members[member]));
        if let Some(&lead) = leads.get(member) {
            let next = senders.get(turn + 1).map_or(0, |&next| leads[next]);
            footprint.drain(f64::from(lead - next) / f64::from(LEAD_STEPS) * catalog[base].alone);
        }
    }

    footprint.volume.payload *= key.work.data_per_byte();
    let Footprint { state, gpus, timing, mut loads, volume, heaviest, windowed, .. } = footprint;
    loads.retain(|load| load.seconds > 0.0);
    let (mut fill, mut latency) = (timing.fill.as_secs_f64(), Time::ZERO);
    if let Some(message) = key.work.message() {
        let way = network.way(gpus, &message);
        let relays = way.nics.map_or(0, |_| network.scale_up_hops(way).count());
        fill = relays as f64
            * network.topology().scale_up().rate.time_to_send(message.bytes).as_secs_f64();
        latency = network.latency(way, message.bytes);
    }
    let least = timing.unloaded.as_secs_f64().max(fill + windowed);
    let time = |counts: &dyn Fn(&&Load) -> bool| {
        loads.iter().filter(counts).map(|load| fill + load.seconds).fold(least, f64::max)
    };
    let is_inner = |link: LinkId| state.model.is_between_switches(link);

    let (mut shape, mut route) = (footprint.shape, 0u64);
    let job = &network.setup.jobs[key.job as usize];
    let call = catalog.call(key).map(|(plan, call)| plan.call_of(call));
    let kind = (call.map(|call| call.operation), members.len(), job.class, timing.steps);
    let drains = catalog.call(key).is_some_and(|(plan, call)| plan.drains_after(call, members[0]));
    shape.add((
        kind,
        drains,
        catalog.libraries[key.job as usize],
        &leads,
        timing.unloaded,
        latency,
    ));
    for load in &loads {
        let link = network.link_of(load.resource).map(|link| {
            let (cable, losses) = (network.topology().link(link), state.losses.iter());
            let loss = losses.filter(|lossy| lossy.0 == link).map(|lossy| lossy.1).sum::<f64>();
            (state.model.capacity(link).to_bits(), cable.latency, (cable.loss + loss).to_bits())
        });
        shape.add(link);
        route = route.wrapping_add(fingerprint((load.resource, link)));
    }
    let mut address = footprint.address;
    if volume.summed_bytes > 0.0 {
        // Which tree a group gets, if any, depends on where it is and on who else has one.
        let gpus_of = |&job: &u32| &network.setup.jobs[job as usize].gpus;
        catalog.holders(key).iter().for_each(|job| address.add((job, gpus_of(job))));
        shape.add(address.finish());
    }
    let size = (volume.payload as u64).checked_ilog2().map(|log| log / 2);
    let base_shape = (!leads.is_empty()).then(|| catalog[base].likeness.shape);
    Transfer {
        key,
        leads,
        base,
        ranks: members.len() as u32,
        alone: time(&|_| true),
        uncongested: time(&|load| !network.link_of(load.resource).is_some_and(is_inner)),
        loads: loads.into(),
        heaviest,
        fill,
        latency,
        volume,
        messages_in_series: footprint.in_series[1].or(footprint.in_series[0]).unwrap_or(0),
        drains,
        is_ring: timing.is_ring,
        steps: timing.steps,
        channels: timing.channels,
        rounds: timing.rounds,
        is_cut: footprint.is_cut,
        likeness: Likeness {
            address: fingerprint((key.job, address.finish(), shape.finish(), route)),
            shape: shape.finish(),
            base_shape: base_shape.unwrap_or(shape.finish()),
            route: mix(route ^ u64::from(call.is_some())),
            class: fingerprint((kind, size, volume.packets > 0.0, volume.summed_bytes > 0.0)),
        },
    }
}

/// What `rank` sends in a transfer, in the order in which it first uses each connection.
pub(crate) fn connections(catalog: &Catalog<'_>, key: Key, rank: Rank) -> Vec<Connection> {
    let mtu = catalog.network.setup.nic.mtu.get().max(1);
    let (mut all, mut places) = (Vec::new(), FxHashMap::default());
    catalog.messages(key, rank, &mut |message, count| {
        let identity = (message.dst, message.connection, message.rail, message.sum.is_some());
        let place = *places.entry(identity).or_insert(all.len());
        if place == all.len() {
            all.push(Connection { total: message, messages: 0, data: Bytes::ZERO, packets: 0.0 });
            (all[place].total.bytes, all[place].total.padding) = (Bytes::ZERO, 0);
        }
        let Connection { total, messages, data, packets } = &mut all[place];
        *data = data.saturating_add(message.data().saturating_mul(count));
        total.bytes = total.bytes.saturating_add(message.bytes.saturating_mul(count));
        *messages += count;
        *packets += count as f64 * message.bytes.get().div_ceil(mtu).max(1) as f64;
    });
    all
}

impl<'a> Footprint<'a> {
    pub fn new(catalog: &'a Catalog<'a>, key: Key, members: &'a [Rank]) -> Self {
        let (network, job) = (catalog.network, &catalog.network.setup.jobs[key.job as usize]);
        let delay =
            |message: &Message| network.idle_time(network.way(&job.gpus, message), message.bytes);
        let timing = catalog.call(key).map(|(plan, call)| plan.idle_timing(call, &delay));
        let mut timing = timing.unwrap_or_default();
        if key.work == Work::Whole {
            let paths = members.iter().map(|&rank| job.workload.compute_bound(rank).critical_path);
            timing.unloaded = paths.max().unwrap_or_default();
        }
        let mut address = Fingerprint::default();
        members.iter().for_each(|&rank| address.add(job.gpus[rank as usize]));
        Self {
            network,
            state: &network.states[key.state as usize],
            gpus: &job.gpus,
            members,
            timing,
            loads: Vec::new(),
            places: FxHashMap::default(),
            volume: Volume::default(),
            heaviest: 0.0,
            windowed: 0.0,
            in_series: [None; 2],
            is_cut: false,
            shape: Fingerprint::default(),
            address,
        }
    }

    /// The connections of the member with this index, each with its own loads.
    pub fn of_each(
        &mut self,
        catalog: &Catalog<'_>,
        key: Key,
        member: usize,
    ) -> Vec<(Connection, Vec<Load>)> {
        let all = connections(catalog, key, self.members[member]);
        let with_loads = |connection| {
            self.places.clear();
            self.add(member, &[connection]);
            (connection, std::mem::take(&mut self.loads))
        };
        all.into_iter().map(with_loads).collect()
    }

    fn add(&mut self, member: usize, connections: &[Connection]) {
        let (network, model) = (self.network, &self.state.model);
        let mut flows: Vec<Flow> = Vec::new();
        let mut on_links: Vec<(LinkId, f64)> = Vec::new();
        let (mut remote_bytes, mut packets, mut byte_hops) = (0.0, 0.0, 0.0);
        let (mut posting, mut spared) = (0.0, 0.0);
        for connection in connections {
            let (message, way) = (&connection.total, network.way(self.gpus, &connection.total));
            let bytes = message.bytes.get() as f64;
            self.count(connection, way.nics.is_some());
            let copying =
                self.timing.copying(connection.data, connection.messages, way.nics.is_some());
            if copying > 0.0 {
                let own = network.topology().link_count() + 2 * way.gpus.0.0;
                let on_port = if way.nics.is_none() {
                    bytes / network.capacity(self.state, own)
                } else {
                    0.0
                };
                self.load(own, (copying - on_port).max(0.0));
            }
            for ports in network.scale_up_hops(way) {
                self.volume.scale_up_bytes += bytes;
                ports
                    .into_iter()
                    .for_each(|port| self.load(port, bytes / network.capacity(self.state, port)));
            }
            let Some(nics) = way.nics else { continue };
            (remote_bytes, packets) = (remote_bytes + bytes.max(1.0), packets + connection.packets);
            if message.sum.is_none() {
                let (more, of_the_last) = self.timing.posting(connection.data, connection.messages);
                (posting, spared) = (posting + more, of_the_last);
            }
            if let Some(window) = message.window.filter(|_| message.sum.is_none()) {
                let round_trip = 2.0 * network.idle_time(way, Bytes::ZERO).as_secs_f64();
                self.windowed =
                    self.windowed.max((bytes / f64::from(window.get()) - 1.0) * round_trip);
            }
            if !model.routes().reaches(nics.0, nics.1) {
                self.is_cut = true;
            } else if message.sum.is_some_and(|sum| sum.receivers != Receivers::All) {
                byte_hops += self.route_partial_sum(member, (message, nics), &mut on_links);
            } else {
                // An empty message still crosses its links, as one header.
                flows.extend(
                    model.flows(message, nics).map(|flow| flow.with_bytes(flow.bytes.max(1.0))),
                );
            }
        }
        self.windowed = self.windowed.max(posting - spared);
        if network.shares_by_sender {
            self.heaviest = self.heaviest.max(remote_bytes);
        }
        model.route(&flows, &mut |link, bytes| on_links.push((link, bytes)));
        byte_hops += on_links.iter().map(|&(_, bytes)| bytes).sum::<f64>();
        self.volume.packets += packets;
        self.volume.packet_hops +=
            if packets > 0.0 { packets * byte_hops / remote_bytes } else { 0.0 };
        for (link, bytes) in on_links {
            if self.state.bundles.stands_for(link) == link {
                self.load(link.0, bytes / model.capacity(link));
            }
        }
    }

    fn count(&mut self, connection: &Connection, is_remote: bool) {
        let (message, bytes) = (&connection.total, connection.total.bytes.get() as f64);
        self.volume.messages += connection.messages as f64;
        self.volume.payload += connection.data.get() as f64 * self.share_received(message);
        self.volume.summed_bytes += if message.sum.is_some() { bytes } else { 0.0 };
        self.heaviest = self.heaviest.max(bytes.max(1.0));
        let fewest = &mut self.in_series[usize::from(is_remote)];
        *fewest =
            Some(fewest.map_or(connection.messages, |fewest| fewest.min(connection.messages)));
        self.shape.add((message.bytes, connection.messages, message.window));
        self.address.add((
            message.src,
            message.dst,
            message.connection,
            message.rail,
            message.path,
        ));
    }

    /// A member's part of a sum climbs as far as it would to reach the next member. Its share of the
    /// result comes down as if from a far one, in as many packets. Returns the bytes that those lack,
    /// summed over their hops.
    fn route_partial_sum(
        &self,
        member: usize,
        (message, nics): (&Message, (NicId, NicId)),
        on_links: &mut Vec<(LinkId, f64)>,
    ) -> f64 {
        let (model, topology) = (&self.state.model, self.network.topology());
        let far = self.members[(member + self.members.len() / 2) % self.members.len()];
        let far = topology.nic_of(self.gpus[far as usize]);
        let far = if far != nics.0 && model.routes().reaches(far, nics.0) { far } else { nics.1 };
        let (up, bytes) = (Vec::from_iter(model.flows(message, nics)), message.bytes.get() as f64);
        let (climbs, share) = (|link| self.network.climbs(link), self.share_received(message));
        model.route(&up, &mut |link, bytes| on_links.extend(climbs(link).then_some((link, bytes))));
        let mut spared = 0.0;
        model.route(&[Flow::new(far, nics.0, bytes)], &mut |link, bytes| {
            if !climbs(link) {
                on_links.push((link, share * bytes));
                spared += (1.0 - share) * bytes;
            }
        });
        spared
    }

    /// What reaches a rank for each byte of `message`. A sum has one rank in each scale-up domain.
    fn share_received(&self, message: &Message) -> f64 {
        let domain_of =
            |rank: Rank| self.network.topology().scale_up_of_gpu(self.gpus[rank as usize]);
        let beside = self.members.iter().filter(|&&rank| domain_of(rank) == domain_of(message.src));
        match message.sum.map(|sum| sum.receivers) {
            Some(Receivers::Root(root)) => f64::from(u8::from(root == message.src)),
            Some(Receivers::Shards) => beside.count() as f64 / self.members.len() as f64,
            _ => 1.0,
        }
    }

    fn load(&mut self, resource: Resource, seconds: f64) {
        let place = *self.places.entry(resource).or_insert(self.loads.len());
        if place == self.loads.len() {
            self.loads.push(Load { resource, slot: 0, seconds: 0.0 });
        }
        self.loads[place].seconds += seconds;
        self.shape.add((place, (seconds as f32).to_bits()));
    }

    /// Takes off what each resource carries before the next members call.
    fn drain(&mut self, seconds: f64) {
        if seconds > 0.0 {
            self.loads.iter_mut().for_each(|load| load.seconds = (load.seconds - seconds).max(0.0));
        }
    }
}
