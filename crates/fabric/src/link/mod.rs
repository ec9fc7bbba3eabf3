//! The link layer that switches and NICs share: sending, buffer accounting and flow control.
//!
//! Data waits in its owner's queues and is chosen one packet at a time, as the one before leaves.
//! Control frames need no queue and no wake-up: they are first in line, are never paused and keep
//! their order, so each can be given its time of departure the moment that it arrives.

mod buffer;
mod credit;
mod port;
mod receipts;
mod shape;
mod trimmed;
mod warm_up;

use std::hint::select_unpredictable;

use packetloom_kernel::Message;
use packetloom_topology::{Device, LinkId};
use packetloom_units::{Bytes, Purpose, Random, Rate, Time};

use self::{buffer::Lane, buffer::SafeBounds, credit::Credits, port::Port, port::PortDetails};
use crate::config::{Condition, FlowControl};
use crate::context::Context;
use crate::network::{Limits, Network};
use crate::packet::{HopRecord, Kind, Packet};
use crate::stats::{LinkCount, Stats};

pub(crate) use shape::Shape;

/// All the ports of one node.
pub(crate) struct Links {
    ports: Vec<Port>,
    /// By port and then lane.
    lanes: Vec<Lane>,
    /// Like `lanes`, but empty without credit flow control.
    credits: Vec<Credits>,
    pub(crate) shape: Shape,
    header: u16,
    largest_packet: u32,
    /// Of the shared buffer. Each lane's reserve lets it go a little below zero.
    free: i64,
    safe: SafeBounds,
    data_packets: u64,
    records_pauses: bool,
    /// One for each kind of port that the node has.
    limits: Vec<Limits>,
    details: Vec<PortDetails>,
    marking: Random,
    losing: Random,
    /// By port, once any has had a trimmed header.
    trimmed: Vec<trimmed::HeaderQueue>,
}

impl Links {
    /// The ports of `devices`, one after another.
    pub(crate) fn new(network: &Network, devices: impl Iterator<Item = Device> + Clone) -> Self {
        let (topology, sizing) = (&network.topology, &network.sizing);
        let count = devices.clone().map(|device| topology.port_count(device)).sum();
        let node = devices.clone().next().map_or(0, |device| network.nodes.stream_of(device));
        let mut links = Self {
            ports: Vec::with_capacity(count),
            lanes: Vec::with_capacity(count << sizing.lane_bits),
            credits: Vec::new(),
            shape: Shape {
                lane_bits: sizing.lane_bits,
                flow_control: sizing.switch.flow_control,
                has_unusual_ports: false,
            },
            header: sizing.header,
            largest_packet: sizing.largest_packet(),
            free: 0,
            safe: SafeBounds::default(),
            data_packets: 0,
            records_pauses: network.setup.records_links,
            limits: Vec::with_capacity(1),
            details: Vec::with_capacity(count),
            marking: Random::new(network.seed, Purpose::Node, node),
            losing: Random::new(network.seed, Purpose::Faults, node),
            trimmed: Vec::new(),
        };
        for device in devices {
            let buffer = sizing.buffer_of(device);
            links.free += buffer.shared;
            for cable in topology.ports(device) {
                let kind = links.kind_of(sizing.limits(device, &cable, &buffer));
                links.lanes.extend((0..1 << sizing.lane_bits).map(|_| Lane::new(kind)));
                if links.shape.has_credits() {
                    let credits = Credits::new(sizing, device, &cable);
                    links.credits.extend(std::iter::repeat_n(credits, 1 << sizing.lane_bits));
                }
                let details = PortDetails::new(sizing, &cable);
                let port = Port::new(network, device, &cable, &details);
                links.shape.has_unusual_ports |=
                    !port.is_plain(links.shape, &details, network.faults.on(cable.link));
                links.ports.push(port);
                links.details.push(details);
            }
        }
        links.safe = SafeBounds::new(&links.limits, links.free);
        links
    }

    fn kind_of(&mut self, limits: Limits) -> u16 {
        self.limits.iter().rposition(|known| *known == limits).unwrap_or_else(|| {
            self.limits.push(limits);
            self.limits.len() - 1
        }) as u16
    }

    #[inline(always)]
    pub(crate) fn has_port(&self, port: usize) -> bool {
        port < self.ports.len()
    }

    /// The link that leaves a port, if the node has that port.
    pub(crate) fn link(&self, port: usize) -> Option<LinkId> {
        self.details.get(port).map(|details| details.link)
    }

    /// The port's rate at present, which a fault can lower.
    pub(crate) fn rate(&self, port: usize) -> Rate {
        self.details[port].condition.rate
    }

    /// Whether a packet for `lane` could leave now without passing any other.
    #[inline]
    pub(crate) fn is_clear(&self, port: usize, lane: u8, now: Time) -> bool {
        self.ports[port].is_clear(lane, now)
    }

    /// A bit for each lane that has packets waiting and may send.
    #[inline]
    pub(crate) fn ready_lanes(&self, port: usize) -> u16 {
        self.ports[port].ready_lanes()
    }

    /// A bit for each lane that is paused or out of credit.
    #[inline]
    pub(crate) fn blocked_lanes(&self, port: usize) -> u16 {
        self.ports[port].blocked
    }

    /// When the last data packet that the port took will have left it.
    #[inline]
    pub(crate) fn data_end(&self, port: usize) -> Time {
        self.ports[port].data_end
    }

    #[inline]
    pub(crate) fn time_to_drain(&self, port: usize, now: Time) -> Time {
        let queued = self.ports[port].rough_time_for(self.queued_at(port));
        queued.saturating_add(self.data_end(port).saturating_sub(now))
    }

    /// Notes whether packets wait for one lane.
    #[inline]
    pub(crate) fn set_backlog(&mut self, shape: Shape, port: usize, lane: u8, is_waiting: bool) {
        self.ports[port].set_backlog(shape, lane, is_waiting);
    }

    /// Asks for [`Timer::Port`](crate::timer::Timer::Port) when the port can take a packet, if one is ready for it.
    #[inline(always)]
    pub(crate) fn wake(&mut self, index: usize, context: &mut Context) {
        self.ports[index].wake(index, context);
    }

    /// While this is set, [`Self::wake`] does nothing.
    pub(crate) fn set_waking(&mut self, port: usize, is_waking: bool) {
        self.ports[port].may_wake = u8::from(!is_waking);
    }

    /// Handles [`Timer::Port`](crate::timer::Timer::Port), and says whether the port should be given a packet.
    #[inline]
    pub(crate) fn on_wake(&mut self, port: usize) -> bool {
        let port = &mut self.ports[port];
        port.may_wake = 1;
        port.ready_lanes() != 0
    }

    /// Sends a packet that has waited its turn or found the port clear.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        shape: Shape,
        index: usize,
        mut packet: Packet,
        context: &mut Context,
    ) {
        let (port, size, lane) = (&mut self.ports[index], packet.short_size(), packet.lane());
        let start = port.occupy(shape, size, context.now());
        port.data_end = port.free_at;
        let mut sent_at = port.free_at;
        if shape.has_unusual_ports && port.is_unusual {
            if self.details[index].loses(&mut self.losing) {
                return Self::drop_packet(packet.spill(), context);
            }
            sent_at = self.details[index].forwardable_at(start, sent_at);
        } else if shape.has_credits() {
            // Here a port is unusual only if it cuts through, and then its bytes take whole picoseconds.
            let header_sent = start + port.rough_time_for(self.header.min(size).into());
            sent_at = select_unpredictable(port.is_unusual, header_sent, sent_at);
        }
        if packet.is_data() {
            self.data_packets += 1;
            port.payload_bytes += u64::from(size.wrapping_sub(self.header));
        }
        if shape.lane_bits > 0 {
            packet.cross_on(lane);
        }
        port.launch(shape, packet, sent_at, context);
        if shape.has_credits() {
            self.spend_credit(shape, index, lane, size);
        }
    }

    /// Sends an ACK, a trimmed header or the like, which waits in no data queue.
    #[inline(always)]
    pub(crate) fn send_express(
        &mut self,
        shape: Shape,
        index: usize,
        packet: Packet,
        context: &mut Context,
    ) {
        if shape.flow_control == FlowControl::Trim && packet.kind() == Kind::Trimmed {
            self.send_trimmed(index, packet.spill(), context);
        } else {
            self.send_first(shape, index, packet, context);
        }
    }

    /// Sends a packet ahead of all data that has not yet been chosen.
    #[inline(always)]
    fn send_first(&mut self, shape: Shape, index: usize, packet: Packet, context: &mut Context) {
        let port = &mut self.ports[index];
        if shape.has_unusual_ports && port.is_unusual && self.details[index].loses(&mut self.losing)
        {
            return Self::drop_packet(packet.spill(), context);
        }
        port.occupy(shape, packet.short_size(), context.now());
        port.launch(shape, packet, port.free_at, context);
    }

    /// Under a common [`Shape`] with no credits, sends an ACK, or data that finds its port clear, and says whether it
    /// did. ACKs and data share one path, as a branch between them would be mispredicted.
    #[inline(always)]
    pub(crate) fn try_send_at_once(
        &mut self,
        index: usize,
        packet: &mut Packet,
        context: &mut Context,
    ) -> bool {
        let (port, now, if_data) = (&mut self.ports[index], context.now(), packet.data_mask());
        if u64::from(port.blocked | port.backlog) & if_data != 0 {
            return false;
        }
        // A separate branch, so that the predictor learns that a wake-up follows. A port whose timer
        // is set is still busy, as timers run before arrivals.
        if port.data_end.as_ps() & if_data > now.as_ps() {
            std::hint::cold_path();
            return false;
        }
        port.occupy(Shape::PLAIN, packet.short_size(), now);
        port.data_end = port.data_end.max(Time::from_ps(port.free_at.as_ps() & if_data));
        port.payload_bytes += u64::from(packet.size()).wrapping_sub(self.header.into()) & if_data;
        self.data_packets = self.data_packets.wrapping_sub(if_data);
        port.launch(Shape::PLAIN, packet.take(), port.free_at, context);
        true
    }

    /// Sends a pause, a resume or `credits` for the lane at `index`. These overtake ACKs, of which
    /// any number could be in line, and are never lost, as real ones are repeated.
    #[inline(never)]
    fn send_to_peer(&mut self, index: usize, kind: Kind, credits: u32, context: &mut Context) {
        let (port, lane) = (index >> self.shape.lane_bits, index % self.shape.lane_count());
        let mut frame = Packet::new(kind, self.header, lane as u8);
        frame.number(credits, 0);
        let (port, details) = (&mut self.ports[port], &mut self.details[port]);
        // The details are seldom in the cache, and need not be read unless a frame may still be leaving.
        let mut start = port.data_end.max(context.now());
        if port.free_at > start {
            start = start.max(details.frame_end);
        }
        let turn = port.occupy(self.shape, frame.short_size(), context.now());
        details.frame_end = start + (port.free_at - turn);
        port.launch(self.shape, frame, details.frame_end, context);
    }

    /// Handles a pause, a resume or credits.
    #[inline(never)]
    pub(crate) fn on_frame(&mut self, frame: &Packet, context: &mut Context) {
        let (port, lane) = (frame.ingress().index(), frame.lane());
        match frame.kind() {
            Kind::Pause => self.block(port, lane, context.now()),
            Kind::Resume => self.unblock(port, lane, context),
            _ => self.on_credit(port, lane, frame.sequence(), context),
        }
    }

    fn block(&mut self, port: usize, lane: u8, since: Time) {
        if self.ports[port].blocked == 0 {
            self.details[port].blocked_since = since;
        }
        self.ports[port].blocked |= 1 << lane;
    }

    fn unblock(&mut self, port: usize, lane: u8, context: &mut Context) {
        self.ports[port].blocked &= !(1 << lane);
        if self.ports[port].blocked == 0 && self.records_pauses {
            let details = &mut self.details[port];
            details.blocked_for += context.now().saturating_sub(details.blocked_since);
        }
        self.wake(port, context);
    }

    #[cold]
    pub(crate) fn drop_packet(packet: Packet, context: &mut Context) {
        packet.report_departure(context);
        let stats = context.stats();
        stats.totals.drops += 1;
        if packet.is_data() {
            stats.conservation.ended += u64::from(packet.size());
        }
    }

    pub(crate) fn set_condition(&mut self, port: usize, condition: Condition) {
        self.details[port].condition = condition;
        self.ports[port].adopt(&self.details[port]);
    }

    pub(crate) fn hop_record(&self, port: usize, now: Time) -> HopRecord {
        let (sent, queued) = (self.ports[port].wire_bytes, self.queued_at(port));
        let start = self.ports[port].free_at.max(now);
        HopRecord::new(start, Bytes::new(sent), Bytes::new(queued), self.rate(port))
    }

    /// Reports each link's counts, and the buffer and credits that are in use.
    pub(crate) fn retire(&self, network: &Network, stats: &mut Stats) {
        stats.totals.data_packet_hops += self.data_packets;
        for (index, (port, details)) in self.ports.iter().zip(&self.details).enumerate() {
            if network.setup.records_links {
                stats.links.push(LinkCount {
                    link: details.link,
                    payload_bytes: port.payload_bytes,
                    wire_bytes: port.wire_bytes,
                    longest_queue: self.lanes[self.shape.index(index, 0)].longest_port_queue,
                    blocked_for: details.blocked_for,
                    blocked_since: (port.blocked != 0).then_some(details.blocked_since),
                });
            }
        }
        stats.conservation.buffer_charged += self.lanes.iter().map(Lane::occupied).sum::<u64>();
        self.credits.iter().for_each(|credits| credits.retire(&mut stats.conservation));
    }

    /// Reports a packet that is still queued for `egress` at the end of the run.
    pub(crate) fn retire_packet(&self, egress: usize, packet: &Packet, stats: &mut Stats) {
        let size = u64::from(packet.size());
        stats.conservation.queued += if packet.is_data() { size } else { 0 };
        let Some(ingress) = self.details.get(packet.ingress().index()) else { return };
        stats.conservation.buffer_found += size;
        if self.ports[egress].blocked >> packet.lane() & 1 != 0 {
            let buffer = (ingress.link, packet.ingress_lane());
            stats.waits.insert((buffer, (self.details[egress].link, packet.lane())));
        }
    }
}
