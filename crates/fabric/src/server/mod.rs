//! The servers of one scale-up domain, as one kernel node: their GPUs' programs, their NICs and
//! the interconnect between them, which are all too close together to be nodes of their own.

mod agenda;
mod mail;
mod offloading;
mod ranks;
mod scale_up;
mod supervision;
mod timetable;
mod warm_up;

use std::sync::Arc;

use packetloom_kernel::{Node, Waiting};
use packetloom_topology::{Device, NicId};
use packetloom_units::Time;
use smallvec::SmallVec;

use self::{mail::Mail, offloading::Offloading, ranks::Ranks, scale_up::ScaleUp};
use crate::nic::{Io, Nic};
use crate::node::{Context, Fabric, FabricNode, Signal};
use crate::{Packet, link::Links, link::Shape, run::Tally, timer::Timer, world::World};

pub(crate) use agenda::{Agenda, Task};
pub(crate) use mail::{Letter, Ticket};
pub(crate) use supervision::{Memo, reviews};

/// A server as the kernel runs it. `IS_PLAIN` says that its links have [`Shape::PLAIN`], and
/// `IS_LONE` that it also has only one.
struct ServerNode<const IS_PLAIN: bool, const IS_LONE: bool>(Server);

pub(crate) struct Server {
    world: Arc<World>,
    /// When a packet last arrived or a task last ran. Timers that find nothing to do do not count.
    last_active: Time,
    /// Empty if each NIC has one port.
    nic_of_port: Box<[u16]>,
    links: Links,
    nics: SmallVec<[Nic; 1]>,
    first_nic: u32,
    agenda: Agenda,
    ranks: Ranks,
    mail: Mail,
    scale_up: ScaleUp,
    /// Only in the server that hosts a supervisor.
    office: Option<Box<supervision::Office>>,
    offloading: Option<Box<Offloading>>,
}

impl Server {
    pub(crate) fn build(world: Arc<World>, domain: u32) -> Box<dyn FabricNode> {
        match Self::new(world, domain) {
            server if server.links.shape != Shape::PLAIN => {
                Box::new(ServerNode::<false, false>(server))
            }
            server if server.links.has_port(1) => Box::new(ServerNode::<true, false>(server)),
            server => Box::new(ServerNode::<true, true>(server)),
        }
    }

    fn new(world: Arc<World>, domain: u32) -> Self {
        let ids = world.nics_in(domain);
        let (mut nics, mut nic_of_port) = (SmallVec::with_capacity(ids.len()), Vec::new());
        for (index, id) in ids.clone().map(NicId).enumerate() {
            nics.push(Nic::new(&world, id, index, nic_of_port.len()));
            nic_of_port.extend((0..world.topology.port_count(id.into())).map(|_| index as u16));
        }
        if nic_of_port.iter().copied().eq(0..nics.len() as u16) {
            nic_of_port.clear();
        }
        Self {
            last_active: Time::ZERO,
            nic_of_port: nic_of_port.into(),
            links: Links::new(&world, ids.clone().map(|id| Device::Nic(NicId(id)))),
            nics,
            first_nic: ids.start,
            agenda: Agenda::default(),
            ranks: Ranks::new(&world, domain),
            mail: Mail::default(),
            scale_up: ScaleUp::new(world.gpus_in(domain)),
            office: None,
            offloading: Offloading::of(&world, domain),
            world,
        }
    }

    #[inline]
    fn nic<'a>(&'a mut self, index: usize, context: &'a mut Context) -> (&'a mut Nic, Io<'a>) {
        let (world, links, agenda) = (&*self.world, &mut self.links, &mut self.agenda);
        (&mut self.nics[index], Io { world, links, agenda, context })
    }

    #[inline(always)]
    fn nic_at<'a>(
        &'a mut self,
        shape: Shape,
        port: usize,
        context: &'a mut Context,
    ) -> (&'a mut Nic, Io<'a>) {
        self.nic(if shape.has_one_port { 0 } else { self.nic_of(port) }, context)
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
    fn on_agenda(&mut self, context: &mut Context) {
        self.last_active = context.now();
        while let Some(task) = self.agenda.pop_due(context) {
            self.perform(task, context);
        }
    }

    fn perform(&mut self, task: Task, context: &mut Context) {
        match task {
            Task::Wake { resident, token } => {
                self.call(resident, context, |program, to| program.on_wake(token, to));
            }
            Task::Notify { resident, token } => {
                self.call(resident, context, |program, to| program.on_notified(token, to));
            }
            Task::Handshake { resident, handshake } => {
                self.call(resident, context, |program, to| program.on_handshake(*handshake, to));
            }
            Task::NextChunk(gpu) => {
                self.scale_up.send_chunk(gpu, &self.world, &mut self.agenda, context)
            }
            Task::Post(ticket, nics) => self.post(ticket, nics, context),
            Task::Arrived(letter, nic) => self.on_arrived(letter, nic, context),
            Task::Deliver(letter) => self.deliver_boxed(letter, context),
            Task::DeliverLocal(ticket) => self.deliver_local(ticket, context),
            Task::Summed(posted, delivered) => self.on_summed(&posted, delivered, context),
            Task::SendForOffload(posted) => {
                let resident = self.ranks.find(posted.job, posted.message.src);
                self.send(resident, &posted.message, posted.token, context);
            }
            Task::Acked(ticket) => self.on_acked(ticket, context),
            Task::Failed(ticket, cause) => self.on_failed(ticket, &cause, context),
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
            Signal::Supervision(memo) => self.on_memo(*memo, context),
            Signal::Note(note) => _ = self.offload(context, |it, host| it.on_note(&note, host)),
            Signal::WakeOffload => _ = self.offload(context, |it, host| it.on_wake(host)),
            Signal::Handshake { job, due, handshake } => {
                self.await_handshake(job, handshake, due, context)
            }
            Signal::Notify { job, rank, token } => {
                let resident = self.ranks.find(job, rank);
                self.agenda.add_now(Task::Notify { resident, token }, context);
            }
        }
    }
}

impl<const IS_PLAIN: bool, const IS_LONE: bool> ServerNode<IS_PLAIN, IS_LONE> {
    #[inline(always)]
    fn parts(&mut self) -> (Shape, &mut Server) {
        let shape = match (IS_PLAIN, IS_LONE) {
            (true, true) => Shape::LONE,
            (true, false) => Shape::PLAIN,
            (false, _) => self.0.links.shape,
        };
        (shape, &mut self.0)
    }
}

impl<const IS_PLAIN: bool, const IS_LONE: bool> Node<Fabric> for ServerNode<IS_PLAIN, IS_LONE> {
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
        let (nic, mut io) = server.nic_at(shape, packet.ingress().index(), context);
        nic.on_packet(shape, packet, &mut io);
    }

    #[inline(always)]
    fn on_timer(&mut self, token: u32, context: &mut Context) {
        let (shape, server) = self.parts();
        let Some(port) = Timer::port_of(token).map(|port| shape.port(port)) else {
            return match token {
                Timer::AGENDA_TOKEN => server.on_agenda(context),
                _ => server.on_rare_timer(Timer::from_token(token), context),
            };
        };
        if server.links.on_wake(port) {
            let (nic, mut io) = server.nic_at(shape, port, context);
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

impl<const IS_PLAIN: bool, const IS_LONE: bool> FabricNode for ServerNode<IS_PLAIN, IS_LONE> {
    fn links(&self) -> &Links {
        &self.0.links
    }

    fn retire(mut self: Box<Self>, tally: &mut Tally) {
        let Server { world, last_active, links, nics, ranks, offloading, .. } = &mut self.0;
        tally.last_active = tally.last_active.max(*last_active);
        links.retire(world, tally);
        nics.iter_mut().for_each(|nic| nic.retire(links, tally));
        ranks.retire(tally);
        offloading.iter().for_each(|offloading| offloading.report(&mut tally.counters));
    }
}
