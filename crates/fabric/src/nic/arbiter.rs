//! Who sends next: queue pairs take turns at a port, a packet each, as their pacing allows.

use std::{cmp::Reverse, collections::BinaryHeap};

use packetloom_kernel::Message;
use packetloom_topology::NicId;
use packetloom_units::Time;
use smallvec::SmallVec;

use super::queue_pair::{QueuePair, Turn};
use super::{Nic, NicContext, in_slot};
use crate::collections::ShortQueue;
use crate::link::{Links, Shape};
use crate::network::Network;
use crate::packet::Packet;
use crate::router::Router;
use crate::timer::{LazyTimer, Timer};

/// Takes turns like a queue pair, for the packets that a NIC relays.
const TRANSIT: u32 = u32::MAX;
/// Added to the number of an offload's stream, which takes turns likewise.
const FIRST_STREAM: u32 = 1 << 31;

/// The ports of one NIC, and what waits for them.
pub(super) struct Arbiter {
    /// The NIC's place among its server's NICs, and that of its first port among their ports.
    index: usize,
    pub(super) first_port: usize,
    /// For each of its ports and lanes, the queue pairs that wait to send.
    lines: SmallVec<[ShortQueue<u32>; 1]>,
    last_lane: u8,
    /// Only where there is a choice of ports.
    router: Option<Box<Router>>,
    paced: BinaryHeap<Reverse<(Time, u32)>>,
    pacing: LazyTimer,
    pub(super) timeouts: LazyTimer,
}

impl Arbiter {
    pub(super) fn new(network: &Network, id: NicId, index: usize, first_port: usize) -> Self {
        let ports = network.topology.port_count(id.into());
        Self {
            index,
            first_port,
            lines: (0..ports << network.sizing.lane_bits).map(|_| ShortQueue::default()).collect(),
            last_lane: 0,
            router: (ports > 1).then(|| Box::new(Router::new(network, id.into()))),
            paced: BinaryHeap::new(),
            pacing: LazyTimer::default(),
            timeouts: LazyTimer::default(),
        }
    }

    /// Puts a queue pair where its state calls for: in line, asleep until its pace allows, or idle.
    /// Returns true if it is spent, and must be closed.
    #[inline(always)]
    #[must_use]
    pub(super) fn schedule(
        &mut self,
        shape: Shape,
        (slot, queue_pair): (u32, &mut QueuePair),
        io: &mut NicContext<'_>,
    ) -> bool {
        if !queue_pair.is_timed {
            self.arm_timeout(queue_pair, io);
        }
        if queue_pair.turn == Turn::InLine {
            return false;
        }
        if !queue_pair.may_send() {
            return queue_pair.is_spent();
        }
        let port = self.router.as_mut().map_or(0, |router| queue_pair.next_port(router, io));
        let ready_at = queue_pair.pacer.ready_at;
        if ready_at <= io.context.now() || ready_at <= io.links.data_end(self.first_port + port) {
            queue_pair.turn = Turn::InLine;
            self.join_line(shape, slot, port, queue_pair.lane, io);
        } else if !matches!(queue_pair.turn, Turn::AsleepUntil(time) if time <= ready_at) {
            queue_pair.turn = Turn::AsleepUntil(ready_at);
            self.put_to_sleep(slot, ready_at, io);
        }
        false
    }

    #[cold]
    #[inline(never)]
    fn arm_timeout(&mut self, queue_pair: &mut QueuePair, io: &mut NicContext<'_>) {
        if let Some(deadline) = queue_pair.deadline(&io.network.transport) {
            queue_pair.is_timed = true;
            self.timeouts.fire_by(deadline, Timer::Timeout(self.index), io.context);
        }
    }

    #[inline(never)]
    fn put_to_sleep(&mut self, slot: u32, until: Time, io: &mut NicContext<'_>) {
        self.paced.push(Reverse((until, slot)));
        self.pacing.fire_by(until, Timer::Pacing(self.index), io.context);
    }

    #[inline(always)]
    fn join_line(
        &mut self,
        shape: Shape,
        slot: u32,
        own_port: usize,
        lane: u8,
        io: &mut NicContext<'_>,
    ) {
        self.lines[shape.index(own_port, lane)].push_back(slot);
        io.links.set_backlog(shape, self.first_port + own_port, lane, true);
        io.links.wake(self.first_port + own_port, io.context);
    }

    pub(super) fn first_line(&self) -> impl Iterator<Item = u32> {
        self.lines.iter().take(1).flat_map(ShortQueue::iter).copied()
    }

    /// The next of the port's ready lanes.
    #[inline(always)]
    fn next_lane(&mut self, shape: Shape, port: usize, links: &Links) -> u8 {
        if shape.lane_count() > 1 {
            let after_last = u32::from(self.last_lane) + 1;
            let skipped = links.ready_lanes(port).rotate_right(after_last).trailing_zeros();
            self.last_lane = ((after_last + skipped) % u16::BITS) as u8;
        }
        shape.lane(self.last_lane)
    }

    #[inline(always)]
    pub(super) fn send_reply(&mut self, shape: Shape, reply: Packet, io: &mut NicContext<'_>) {
        let port =
            self.router.is_some().then(|| self.port_to(reply.destination(), reply.entropy(), io));
        let port = self.first_port + port.flatten().unwrap_or(0);
        io.links.send_express(shape, port, reply, io.context);
    }

    #[inline(never)]
    fn port_to(&mut self, dst: NicId, entropy: u16, io: &NicContext<'_>) -> Option<usize> {
        let router = self.router.as_mut()?;
        router.update(io.network, io.context.now());
        router.hashed(dst, entropy).map(|port| port.index())
    }
}

impl Nic {
    /// See [`Arbiter::schedule`].
    pub(super) fn schedule(&mut self, slot: u32, io: &mut NicContext<'_>) {
        if self.arbiter.schedule(io.links.shape, (slot, &mut self.queue_pairs[slot as usize]), io) {
            self.close(slot, io);
        }
    }

    pub(crate) fn line_up_stream(
        &mut self,
        stream: u32,
        port: usize,
        lane: u8,
        io: &mut NicContext<'_>,
    ) {
        assert!(stream < 1 << 30, "a stream's number must be below 2^30");
        self.arbiter.join_line(io.links.shape, FIRST_STREAM + stream, port, lane, io);
    }

    /// Handles [`Timer::Pacing`].
    pub(crate) fn on_pacing(&mut self, io: &mut NicContext<'_>) {
        self.arbiter.pacing.on_fired();
        while let Some(&Reverse((time, slot))) = self.arbiter.paced.peek() {
            let Arbiter { paced, pacing, index, .. } = &mut self.arbiter;
            if time > io.context.now() {
                return pacing.fire_by(time, Timer::Pacing(*index), io.context);
            }
            paced.pop();
            let turn = &mut self.queue_pairs[slot as usize].turn;
            if *turn == Turn::AsleepUntil(time) {
                *turn = Turn::Idle;
                self.schedule(slot, io);
            }
        }
    }

    /// Gives the first in line its turn. If that has lost the right to send, the port wakes again.
    /// Returns the stream and the lane if the turn is the offload's.
    #[inline(always)]
    pub(crate) fn on_port_ready(
        &mut self,
        shape: Shape,
        port: usize,
        io: &mut NicContext<'_>,
    ) -> Option<(u32, u8)> {
        let (lane, has_choice) =
            (self.arbiter.next_lane(shape, port, io.links), self.arbiter.router.is_some());
        let line = &mut self.arbiter.lines[shape.index(port - self.arbiter.first_port, lane)];
        let slot = *line.front().expect("a lane with a backlog to have a line");
        if let Some(queue_pair) = in_slot(&mut self.queue_pairs, slot) {
            if queue_pair.is_ready(io.context.now()) {
                let mut packet = queue_pair.next_packet(io);
                if io.network.transport.feedback.telemetry {
                    std::hint::cold_path();
                    packet.extend().collects_telemetry = true;
                }
                io.context.stats().conservation.made += u64::from(packet.size());
                io.links.send(shape, port, packet, io.context);
            }
            // The usual case, in which `schedule` would only put it back in this line.
            let stays = queue_pair.is_timed && !has_choice;
            if stays && queue_pair.is_ready(io.links.data_end(port).max(io.context.now())) {
                if let Some(next) =
                    line.rotate().and_then(|&next| self.queue_pairs.get(next as usize))
                {
                    packetloom_kernel::prefetch(next);
                }
                io.links.wake(port, io.context);
                return None;
            }
            queue_pair.turn = Turn::Idle;
        }
        line.pop_front();
        io.links.set_backlog(shape, port, lane, !line.is_empty());
        match slot {
            ..FIRST_STREAM => self.schedule(slot, io),
            TRANSIT => self.send_relayed(port, lane, io),
            _ => return Some((slot - FIRST_STREAM, lane)),
        }
        io.links.wake(port, io.context);
        None
    }

    /// Passes on a packet for another NIC, as the hosts of a fabric with no switches must.
    #[cold]
    pub(super) fn relay(&mut self, packet: &mut Packet, io: &mut NicContext<'_>) {
        let (shape, packet) = (io.links.shape, packet.take());
        if !packet.is_data() {
            return self.arbiter.send_reply(shape, packet, io);
        }
        let own_port = self.arbiter.port_to(packet.destination(), packet.entropy(), io);
        let (Some(own_port), Some(transit)) = (own_port, &mut self.transit) else {
            io.links.pass(shape, &packet, io.context);
            return Links::drop_packet(packet, io.context);
        };
        let (port, lane) = (self.arbiter.first_port + own_port, packet.lane());
        let Some(packet) = io.links.admit(shape, port, packet, io.context) else { return };
        let queue = shape.index(own_port, lane);
        let was_empty = transit.front(queue).is_none();
        transit.push(queue, packet);
        if was_empty {
            self.arbiter.join_line(shape, TRANSIT, own_port, lane, io);
        }
    }

    #[cold]
    fn send_relayed(&mut self, port: usize, lane: u8, io: &mut NicContext<'_>) {
        let shape = io.links.shape;
        let queue = shape.index(port - self.arbiter.first_port, lane);
        let transit = self.transit.as_mut().expect("a relaying NIC to have its queues");
        let mut packet = transit.pop(queue).expect("a relayed packet for each turn");
        io.links.dequeue(shape, port, &mut packet, io.context);
        io.links.send(shape, port, packet, io.context);
        let line = &mut self.arbiter.lines[queue];
        if transit.front(queue).is_some() {
            line.push_back(TRANSIT);
        }
        io.links.set_backlog(shape, port, lane, !line.is_empty());
    }
}
