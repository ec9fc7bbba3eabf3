//! An RDMA NIC: reliable connections, served in turn and paced.

mod arbiter;
mod pacer;
mod queue_pair;
mod receiver;
mod receivers;
mod scoreboard;
mod send_queue;
mod slots;
mod spraying;
mod warm_up;

use std::sync::Arc;

use packetloom_collectives::Rank;
use packetloom_topology::{NicId, ecmp};
use packetloom_units::Bytes;
use smallvec::SmallVec;

use self::{arbiter::Arbiter, queue_pair::QueuePair, receivers::Receivers, slots::Slots};
use crate::balance::BalancerModel;
use crate::context::{Context, Signal};
use crate::envelope::{Announcement, Envelope, SendHandle};
use crate::link::{Links, Shape};
use crate::network::Network;
use crate::packet::{Kind, Packet, Queues};
use crate::stats::Stats;
use crate::tasks::{Task, TaskQueue};

pub(crate) struct Nic {
    id: NicId,
    arbiter: Arbiter,
    receivers: Receivers,
    /// By slot. A slot outlives its connection, so that packet numbers go on rising.
    queue_pairs: SmallVec<[QueuePair; 1]>,
    /// Other NICs' packets, in a fabric with no switches.
    transit: Option<Box<Queues>>,
    free_slots: SmallVec<[u32; 4]>,
    slots: Slots,
    /// Set only if the balancer reorders; others do nothing at the sender.
    balancer: Option<Arc<dyn BalancerModel>>,
}

/// What a NIC works with.
pub(crate) struct NicContext<'a> {
    pub(crate) network: &'a Network,
    pub(crate) links: &'a mut Links,
    pub(crate) tasks: &'a mut TaskQueue,
    pub(crate) context: &'a mut Context,
}

/// What tells one queue pair from the others of its NIC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Connection {
    job: u32,
    ranks: (Rank, Rank),
    number: u32,
    part: u16,
    class: u8,
    dst: NicId,
    /// An entropy in place of the hash's, which pins the path.
    path: Option<u16>,
}

impl Connection {
    fn entropy(&self, src: NicId, network: &Network) -> u16 {
        let index = ecmp::connection_index(self.ranks.0, self.ranks.1, self.number);
        let routes = network.routes.lasting();
        routes.queue_pair_entropy(network.seed, (src, self.dst), (index, self.part), self.path)
    }
}

impl Nic {
    pub(crate) fn new(
        network: &Network,
        balancer: &Arc<dyn BalancerModel>,
        id: NicId,
        index: usize,
        first_port: usize,
    ) -> Self {
        let lanes = network.topology.port_count(id.into()) << network.sizing.lane_bits;
        Self {
            id,
            arbiter: Arbiter::new(network, id, index, first_port),
            receivers: Receivers::default(),
            queue_pairs: SmallVec::new(),
            transit: network.topology.nics_forward().then(|| Box::new(Queues::new(lanes))),
            free_slots: SmallVec::new(),
            slots: Slots::default(),
            balancer: network.transport.reorders.then(|| balancer.clone()),
        }
    }

    /// Starts sending a message to `dst`, in `envelope.parts` parts on as many queue pairs.
    pub(crate) fn post(
        &mut self,
        envelope: &Envelope,
        dst: NicId,
        handle: SendHandle,
        io: &mut NicContext<'_>,
    ) {
        let (message, parts) = (&envelope.message, u64::from(envelope.parts));
        let class =
            io.network.setup.jobs[envelope.job as usize].class.saturating_add(message.class);
        let room = message.window.map_or(u64::MAX, |bytes| u64::from(bytes.get()).div_ceil(parts));
        let window = io.network.transport.window.min(Bytes::new(room));
        for part in 0..envelope.parts {
            let connection = Connection {
                job: envelope.job,
                ranks: (message.src, message.dst),
                number: message.connection,
                part,
                class: class.min(io.network.sizing.classes - 1),
                dst,
                path: message.path,
            };
            let Some(slot) = self.slot_for(connection, io) else {
                let cause = format!("its NIC has all {} queue pairs open", self.queue_pairs.len());
                return io.tasks.add_now(Task::Failed(handle, cause.into()), io.context);
            };
            let share = (message.bytes.get() + u64::from(part)) / parts;
            let queue_pair = &mut self.queue_pairs[slot as usize];
            queue_pair.pacer.cap(window, io.context.now());
            let packets = queue_pair.post(Bytes::new(share), handle, message.closes_connection);
            let (job, envelope) =
                (envelope.job, io.context.stats().spare_envelopes.holding(*envelope));
            let announcement = Announcement { queue_pair: queue_pair.id, job, packets, envelope };
            let node = io.network.nodes.node_of(dst.into());
            io.context.send_ahead(node, Signal::Announce(dst, announcement));
            self.schedule(slot, io);
        }
    }

    fn slot_for(&mut self, connection: Connection, io: &mut NicContext<'_>) -> Option<u32> {
        if let Some(slot) = self.slots.find(&connection, &self.queue_pairs) {
            return Some(slot);
        }
        let slot = self.free_slots.pop().or_else(|| {
            let slot = self.queue_pairs.len() as u32;
            self.queue_pairs
                .push(QueuePair::new(io.network.transport.queue_pair_id(self.id, slot)?));
            Some(slot)
        })?;
        let (balancer, now) = (self.balancer.as_deref(), io.context.now());
        self.queue_pairs[slot as usize].open(self.id, connection, balancer, io.network, now);
        self.slots.insert(connection, slot);
        Some(slot)
    }

    fn close(&mut self, slot: u32, io: &mut NicContext<'_>) {
        let queue_pair = &mut self.queue_pairs[slot as usize];
        let dst = queue_pair.connection.dst;
        queue_pair.close(io.context.stats());
        io.context
            .send_ahead(io.network.nodes.node_of(dst.into()), Signal::Close(dst, queue_pair.id));
        self.slots.remove(&queue_pair.connection, slot);
        self.free_slots.push(slot);
    }

    pub(crate) fn on_announcement(&mut self, announcement: Announcement) {
        self.receivers.expect(announcement);
    }

    pub(crate) fn on_close(&mut self, queue_pair: u32) {
        self.receivers.remove(queue_pair);
    }

    #[inline(always)]
    pub(crate) fn on_packet(&mut self, shape: Shape, packet: &mut Packet, io: &mut NicContext<'_>) {
        if packet.destination() != self.id {
            self.relay(packet, io);
        } else if packet.is_data() {
            io.links.pass(shape, packet, io.context);
            io.context.stats().conservation.ended += u64::from(packet.size());
            self.on_data(shape, packet, io);
        } else if packet.kind() == Kind::Trimmed {
            self.on_trimmed(packet, io);
        } else {
            self.on_reply(shape, packet, io);
        }
    }

    #[inline(never)]
    fn on_trimmed(&mut self, packet: &mut Packet, io: &mut NicContext<'_>) {
        self.on_data(io.links.shape, packet, io);
    }

    #[inline(always)]
    fn on_data(&mut self, shape: Shape, packet: &mut Packet, io: &mut NicContext<'_>) {
        // With no receiver, this is a stray copy from a connection that has ended.
        let Some(receiver) = self.receivers.find(packet.connection()) else { return };
        if packet.is_marked()
            && let Some(notification) = receiver.notify(packet, io)
        {
            self.arbiter.send_reply(shape, notification, io);
        }
        if !receiver.expects(packet) {
            if let Some(reply) = receiver.on_unusual_packet(packet, io) {
                self.arbiter.send_reply(shape, reply.spill(), io);
            }
        } else if let Some(ack) = receiver.on_expected_packet(packet, io) {
            self.arbiter.send_reply(shape, ack, io);
        }
    }

    #[inline(always)]
    fn on_reply(&mut self, shape: Shape, packet: &mut Packet, io: &mut NicContext<'_>) {
        let slot = io.network.transport.slot_of(packet.connection());
        let queue_pair = in_slot(&mut self.queue_pairs, slot).expect("a reply to have a sender");
        if queue_pair.is_open() {
            queue_pair.on_reply(packet, io);
            if self.arbiter.schedule(shape, (slot, queue_pair), io) {
                self.close(slot, io);
            }
        }
    }

    /// Handles the timeout timer. One timer serves all queue pairs, as it seldom finds any late.
    pub(crate) fn on_timeout(&mut self, io: &mut NicContext<'_>) {
        self.arbiter.timeouts.on_fired();
        for slot in 0..self.queue_pairs.len() {
            let queue_pair = &mut self.queue_pairs[slot];
            queue_pair.is_timed = false;
            let Some(deadline) = queue_pair.deadline(&io.network.transport) else { continue };
            if deadline <= io.context.now() {
                queue_pair.on_timeout(io);
            }
            self.schedule(slot as u32, io);
        }
    }

    pub(crate) fn retire(&mut self, links: &Links, stats: &mut Stats) {
        stats.had_connections |= !self.queue_pairs.is_empty();
        self.queue_pairs.iter_mut().for_each(|queue_pair| queue_pair.close(stats));
        for (lane, packet) in self.transit.iter().flat_map(|queues| queues.iter()) {
            links.retire_packet(
                self.arbiter.first_port + lane / links.shape.lane_count(),
                packet,
                stats,
            );
        }
    }
}

/// Where there is only one, the processor need not wait for `slot` to know its address.
#[inline(always)]
fn in_slot(queue_pairs: &mut SmallVec<[QueuePair; 1]>, slot: u32) -> Option<&mut QueuePair> {
    match queue_pairs.spilled() {
        true => queue_pairs.get_mut(slot as usize),
        false => queue_pairs.first_mut().filter(|_| slot == 0),
    }
}
