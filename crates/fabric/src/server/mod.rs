//! The servers of one scale-up domain, as one kernel node: their GPUs' programs, their NICs and
//! the interconnect between them, which are all too close together to be nodes of their own.

mod messages;
mod offloading;
mod ranks;
mod scale_up;
mod supervision;
mod warm_up;

use std::sync::Arc;

use packetloom_kernel::{Node, Waiting};
use packetloom_topology::{Device, NicId};
use packetloom_units::Time;
use smallvec::SmallVec;

use self::{messages::Messages, offloading::Offloading, ranks::Ranks, scale_up::ScaleUp};
use crate::context::{Context, Fabric, Signal};
use crate::link::{Links, Shape};
use crate::models::Models;
use crate::network::Network;
use crate::nic::{Nic, NicContext};
use crate::node::FabricNode;
use crate::packet::Packet;
use crate::stats::Stats;
use crate::supervisor::SupervisorModel;
use crate::tasks::{Task, TaskQueue};
use crate::timer::Timer;

pub(crate) use supervision::reviews;

/// A server as the kernel runs it. `SHAPE` is the [kind](Shape::kind) of its links.
struct ServerNode<const SHAPE: usize>(Server);

pub(crate) struct Server {
    network: Arc<Network>,
    /// When a packet last arrived or a task last ran. Timers that find nothing to do do not count.
    last_active: Time,
    /// Empty if each NIC has one port.
    nic_of_port: Box<[u16]>,
    links: Links,
    nics: SmallVec<[Nic; 1]>,
    first_nic: u32,
    tasks: TaskQueue,
    ranks: Ranks,
    messages: Messages,
    scale_up: ScaleUp,
    supervisor_model: Option<Arc<dyn SupervisorModel>>,
    /// Only in the server that hosts a supervisor.
    supervisor: Option<Box<supervision::SupervisorState>>,
    offloading: Option<Box<Offloading>>,
}

impl Server {
    pub(crate) fn build(
        network: Arc<Network>,
        models: &Models,
        domain: u32,
    ) -> Box<dyn FabricNode> {
        let server = Self::new(network, models, domain);
        match server.links.shape.kind() {
            0 => Box::new(ServerNode::<0>(server)),
            1 => Box::new(ServerNode::<1>(server)),
            2 => Box::new(ServerNode::<2>(server)),
            _ => Box::new(ServerNode::<{ Shape::OTHER }>(server)),
        }
    }

    fn new(network: Arc<Network>, models: &Models, domain: u32) -> Self {
        let ids = network.nics_in(domain);
        let (mut nics, mut nic_of_port) = (SmallVec::with_capacity(ids.len()), Vec::new());
        for (index, id) in ids.clone().map(NicId).enumerate() {
            nics.push(Nic::new(&network, &models.balancer, id, index, nic_of_port.len()));
            nic_of_port.extend((0..network.topology.port_count(id.into())).map(|_| index as u16));
        }
        if nic_of_port.iter().copied().eq(0..nics.len() as u16) {
            nic_of_port.clear();
        }
        Self {
            last_active: Time::ZERO,
            nic_of_port: nic_of_port.into(),
            links: Links::new(&network, ids.clone().map(|id| Device::Nic(NicId(id)))),
            nics,
            first_nic: ids.start,
            tasks: TaskQueue::default(),
            ranks: Ranks::new(&network, domain),
            messages: Messages::default(),
            scale_up: ScaleUp::new(network.gpus_in(domain)),
            supervisor_model: models.supervisor.clone(),
            supervisor: None,
            offloading: Offloading::of(models, domain),
            network,
        }
    }

    #[inline(always)]
    fn nic<'a>(
        &'a mut self,
        index: usize,
        context: &'a mut Context,
    ) -> (&'a mut Nic, NicContext<'a>) {
        let (network, links, tasks) = (&*self.network, &mut self.links, &mut self.tasks);
        (&mut self.nics[index], NicContext { network, links, tasks, context })
    }

    #[inline(always)]
    fn nic_of(&self, port: usize) -> usize {
        self.nic_of_port.get(port).map_or(port, |&index| index.into())
    }

    fn index_of(&self, nic: NicId) -> usize {
        (nic.0 - self.first_nic) as usize
    }

    #[inline(never)]
    fn on_rare_timer(&mut self, timer: Timer, context: &mut Context) {
        match timer {
            Timer::CreditFlush(lane) => self.links.on_credit_timer(lane, context),
            Timer::Headers(port) => self.links.on_header_turn(port, context),
            Timer::Pacing(index) => {
                let (nic, mut io) = self.nic(index, context);
                nic.on_pacing(&mut io);
            }
            Timer::Timeout(index) => {
                let (nic, mut io) = self.nic(index, context);
                nic.on_timeout(&mut io);
            }
            Timer::Offload => self.on_offload_timer(context),
            _ => unreachable!("a server set {timer:?}"),
        }
    }

    #[inline(never)]
    fn on_tasks(&mut self, context: &mut Context) {
        self.last_active = context.now();
        while let Some(task) = self.tasks.pop_due(context) {
            self.perform(task, context);
        }
    }

    fn perform(&mut self, task: Task, context: &mut Context) {
        match task {
            Task::Wake { local_rank, token } => {
                self.call(local_rank, context, |program, to| program.on_wake(token, to));
            }
            Task::Notify { local_rank, token } => {
                self.call(local_rank, context, |program, to| program.on_notified(token, to));
            }
            Task::Handshake { local_rank, handshake } => {
                self.call(local_rank, context, |program, to| program.on_handshake(*handshake, to));
            }
            Task::NextChunk(gpu) => {
                self.scale_up.send_chunk(gpu, &self.network, &mut self.tasks, context)
            }
            Task::Post(handle, nics) => self.post(handle, nics, context),
            Task::Arrived(envelope, nic) => self.on_arrived(envelope, nic, context),
            Task::Deliver(envelope) => self.deliver_boxed(envelope, context),
            Task::DeliverLocal(handle) => self.deliver_local(handle, context),
            Task::Summed(posted, delivered) => self.on_summed(&posted, delivered, context),
            Task::SendForOffload(posted) => {
                let local_rank = self.ranks.find(posted.job, posted.message.src);
                self.send(local_rank, &posted.message, posted.token, context);
            }
            Task::Acked(handle) => self.on_acked(handle, context),
            Task::Failed(handle, cause) => self.on_failed(handle, &cause, context),
        }
    }

    fn on_signal(&mut self, signal: Signal, context: &mut Context) {
        match signal {
            Signal::Queues(..) => unreachable!("a server was sent a switch's signal"),
            Signal::StartJob(job) => self.start_job(job, context),
            Signal::Link { port, condition } => self.links.set_condition(port, condition),
            Signal::Announce(nic, announcement) => {
                let index = self.index_of(nic);
                self.nics[index].on_announcement(announcement);
            }
            Signal::Close(nic, queue_pair) => {
                let index = self.index_of(nic);
                self.nics[index].on_close(queue_pair);
            }
            Signal::Supervision(message) => self.on_supervisor_message(*message, context),
            Signal::Note(note) => _ = self.offload(context, |it, host| it.on_note(&note, host)),
            Signal::WakeOffload => _ = self.offload(context, |it, host| it.on_wake(host)),
            Signal::Handshake { job, due, handshake } => {
                self.await_handshake(job, handshake, due, context)
            }
            Signal::Notify { job, rank, token } => {
                let local_rank = self.ranks.find(job, rank);
                self.tasks.add_now(Task::Notify { local_rank, token }, context);
            }
        }
    }
}

impl<const SHAPE: usize> ServerNode<SHAPE> {
    #[inline(always)]
    fn parts(&mut self) -> (Shape, &mut Server) {
        (self.0.links.shape.of_kind::<SHAPE>(), &mut self.0)
    }
}

impl<const SHAPE: usize> Node<Fabric> for ServerNode<SHAPE> {
    #[inline(always)]
    fn on_arrival(&mut self, packet: &mut Packet, context: &mut Context) {
        let (shape, server) = self.parts();
        if packet.is_frame() {
            return server.links.on_frame(packet, context);
        }
        server.last_active = context.now();
        if packet.is_datagram() {
            return server.on_datagram(packet, context);
        }
        let (nic, mut io) = server.nic(server.nic_of(packet.ingress().index()), context);
        nic.on_packet(shape, packet, &mut io);
    }

    #[inline(always)]
    fn on_timer(&mut self, token: u32, context: &mut Context) {
        let (shape, server) = self.parts();
        let Some(port) = Timer::port_of(token) else {
            return match token {
                Timer::TASKS_TOKEN => server.on_tasks(context),
                _ => server.on_rare_timer(Timer::from_token(token), context),
            };
        };
        if server.links.on_wake(port) {
            let (nic, mut io) = server.nic(server.nic_of(port), context);
            if let Some(turn) = nic.on_port_ready(shape, port, &mut io) {
                server.give_turn(turn, port, context);
            }
        }
    }

    fn on_signal(&mut self, signal: Signal, context: &mut Context) {
        self.0.on_signal(signal, context);
    }

    fn warm_up(&self, waiting: Waiting<'_, Fabric>) {
        self.0.warm_up_early(waiting);
    }

    #[inline(always)]
    fn begin(&mut self, waiting: Waiting<'_, Fabric>, _: &Context) {
        self.0.warm_up_late(waiting);
    }
}

impl<const SHAPE: usize> FabricNode for ServerNode<SHAPE> {
    fn links(&self) -> &Links {
        &self.0.links
    }

    fn retire(mut self: Box<Self>, stats: &mut Stats) {
        let Server { network, last_active, links, nics, ranks, offloading, .. } = &mut self.0;
        stats.last_active = stats.last_active.max(*last_active);
        links.retire(network, stats);
        nics.iter_mut().for_each(|nic| nic.retire(links, stats));
        ranks.retire(stats);
        offloading.iter().for_each(|offloading| offloading.report(&mut stats.counters));
    }
}
