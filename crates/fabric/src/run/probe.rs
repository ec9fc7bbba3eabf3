//! Stands in front of a node, and looks at it between events.

use std::sync::Arc;

use packetloom_kernel::{EventLoop, Node, NodeId, Waiting, Work};
use packetloom_topology::Device;
use packetloom_units::Time;

use crate::config::Setup;
use crate::context::{Context, Fabric, Signal};
use crate::link::Links;
use crate::network::{Network, NodeKind};
use crate::node::FabricNode;
use crate::packet::{Kind, Packet};
use crate::stats::Stats;
use crate::watch::{Gauge, Grid, Hop, Track};

/// `node`, behind a probe if it has anything to watch.
pub(crate) fn attach(
    network: &Arc<Network>,
    id: NodeId,
    node: Box<dyn FabricNode>,
) -> Box<dyn FabricNode> {
    let (watch, nodes, links) = (&network.setup.watch, &network.nodes, node.links());
    let is_switch = matches!(nodes.kind(id), NodeKind::Switch(_));
    let mut meters = Vec::new();
    for (port, link) in (0..).map_while(|port| links.link(port)).enumerate() {
        let is_chosen = watch.links.contains(&link);
        let queue = (is_chosen || is_switch && watch.hottest > 0).then_some(Gauge::Queued(link));
        let gauges = queue.into_iter().chain(is_chosen.then_some(Gauge::Sent(link)));
        meters.extend(gauges.map(|gauge| Meter { gauge, source: port, track: Track::default() }));
    }
    let received =
        watch.flows.iter().enumerate().filter(|(_, flow)| nodes.node_of(flow.1.into()) == id);
    meters.extend(received.map(|(flow, _)| Meter {
        gauge: Gauge::Arrived(flow),
        source: flow,
        track: Track::default(),
    }));
    if meters.is_empty() && watch.flows.is_empty() {
        return node;
    }
    let (grid, arrived) = (Grid::finest(&network.setup), vec![0; watch.flows.len()]);
    Box::new(Probe {
        node,
        network: network.clone(),
        meters,
        arrived,
        grid,
        due: grid.instant(0),
        samples: 0,
    })
}

struct Probe {
    node: Box<dyn FabricNode>,
    network: Arc<Network>,
    meters: Vec<Meter>,
    /// By watched flow.
    arrived: Vec<u64>,
    grid: Grid,
    /// The first instant that has not been sampled since the last event.
    due: Time,
    /// An upper bound on the changes in any one track.
    samples: u64,
}

struct Meter {
    gauge: Gauge,
    /// The port, or the flow.
    source: usize,
    track: Track,
}

impl Probe {
    /// A node changes only in its events, so just before one it still is as it was at `due`.
    #[inline]
    fn before_event(&mut self, now: Time) {
        if now > self.due {
            self.sample_until(now);
            self.due = self.grid.at_or_after(now);
        }
    }

    #[cold]
    fn sample_until(&mut self, now: Time) {
        // Only the bytes sent go on changing, until the frames on the wire have left.
        while self.due < now && self.sample() {
            self.due = self.grid.at_or_after(self.due + Time::from_ps(1));
        }
    }

    /// Returns whether a watched link is in the middle of a frame.
    fn sample(&mut self) -> bool {
        if self.samples > self.grid.most_samples {
            (self.grid, self.samples) = (self.grid.coarser(), self.samples / 2);
            self.meters.iter_mut().for_each(|meter| meter.track.thin(self.grid));
        }
        self.samples += 1;
        let (links, mut is_sending) = (self.node.links(), false);
        let instant = self.grid.at_or_after(self.due);
        for Meter { gauge, source, track } in &mut self.meters {
            let value = match gauge {
                Gauge::Arrived(_) => self.arrived[*source],
                Gauge::Queued(_) => links.queued_at(*source),
                Gauge::Sent(_) => {
                    let port = links.hop_record(*source, self.due);
                    is_sending |= port.time > self.due;
                    port.sent.saturating_sub(port.rate.bytes_in(port.time - self.due)).get()
                }
            };
            track.record(instant, value);
        }
        is_sending
    }

    fn follow(&mut self, packet: &Packet, context: &mut Context) {
        let Network { setup: Setup { watch, .. }, topology, transport, sizing, .. } =
            &*self.network;
        let ends = (transport.sender_of(packet.connection()), packet.destination());
        let Some(flow) = watch.flows.iter().position(|&watched| watched == ends) else { return };
        let Some(back) = self.node.links().link(packet.ingress().index()) else { return };
        let link = topology.reverse(back);
        if topology.link(link).peer == Device::Nic(packet.destination()) {
            self.arrived[flow] += u64::from(packet.short_size().saturating_sub(sizing.header));
        }
        if packet.sequence() < watch.packets {
            let (connection, arrived, is_marked) =
                (packet.connection(), context.now(), packet.is_marked());
            let hop = Hop { flow, connection, packet: packet.sequence(), arrived, link, is_marked };
            context.stats().watched.hops.push(hop);
        }
    }
}

impl Node<Fabric> for Probe {
    fn on_arrival(&mut self, packet: &mut Packet, context: &mut Context) {
        self.before_event(context.now());
        if !self.arrived.is_empty() && packet.kind() == Kind::Data {
            self.follow(packet, context);
        }
        self.node.on_arrival(packet, context);
    }

    fn on_timer(&mut self, token: u32, context: &mut Context) {
        self.before_event(context.now());
        self.node.on_timer(token, context);
    }

    fn on_signal(&mut self, signal: Signal, context: &mut Context) {
        self.before_event(context.now());
        self.node.on_signal(signal, context);
    }

    fn warm_up(&self, waiting: Waiting<'_, Fabric>) {
        self.node.prefetch_self();
        self.node.warm_up(waiting);
    }

    fn begin(&mut self, waiting: Waiting<'_, Fabric>, context: &Context) {
        self.node.begin(waiting, context);
    }

    fn previews(&self, end: Time) -> bool {
        self.arrived.is_empty() && self.node.previews(end)
    }

    fn preview(&self, waiting: Waiting<'_, Fabric>, hints: &mut [u16]) {
        self.node.preview(waiting, hints);
    }

    fn on_previewed(&mut self, packet: &mut Packet, hint: u16, context: &mut Context) {
        self.before_event(context.now());
        self.node.on_previewed(packet, hint, context);
    }

    /// Between two samples the node runs its own loop, with no call through the probe for each event.
    fn run_events(
        &mut self,
        event_loop: &mut EventLoop<Fabric>,
        work: Work<'_, Fabric>,
        context: &mut Context,
    ) -> (u64, Time) {
        match self.arrived.is_empty() && work.end() <= self.due {
            true => self.node.run_events(event_loop, work, context),
            false => event_loop.run(self, work, context),
        }
    }
}

impl FabricNode for Probe {
    fn links(&self) -> &Links {
        self.node.links()
    }

    fn retire(mut self: Box<Self>, stats: &mut Stats) {
        self.sample_until(Time::MAX);
        let tracks = self.meters.into_iter().map(|meter| (meter.gauge, meter.track));
        stats.watched.add_tracks(tracks, self.grid, &self.network.setup.watch);
        self.node.retire(stats);
    }
}
