//! A server's dealings with its offload.

use packetloom_collectives::Message;
use packetloom_units::Bytes;

use super::Server;
use crate::context::Context;
use crate::envelope::Posted;
use crate::models::Models;
use crate::nic::NicContext;
use crate::offload::{Offload, OffloadContext};
use crate::packet::{Kind, Packet};
use crate::stats::Counters;
use crate::timer::LazyTimer;

pub(super) struct Offloading {
    offload: Box<dyn Offload>,
    alarm: LazyTimer,
}

impl Offloading {
    pub(super) fn of(models: &Models, domain: u32) -> Option<Box<Self>> {
        let offload = models.offload.as_ref()?.at_domain(domain);
        Some(Box::new(Self { offload, alarm: LazyTimer::default() }))
    }

    pub(super) fn report(&self, counters: &mut Counters) {
        self.offload.report(counters);
    }
}

impl Server {
    #[inline(always)]
    pub(super) fn offload<T>(
        &mut self,
        context: &mut Context,
        call: impl FnOnce(&mut dyn Offload, &mut OffloadContext<'_>) -> T,
    ) -> Option<T> {
        let Offloading { offload, alarm } = &mut **self.offloading.as_mut()?;
        let (network, links, tasks) = (&*self.network, &mut self.links, &mut self.tasks);
        let (io, first_nic) = (NicContext { network, links, tasks, context }, self.first_nic);
        let mut host = OffloadContext { io, nics: &mut self.nics, first_nic, alarm };
        Some(call(&mut **offload, &mut host))
    }

    pub(super) fn post_sum(
        &mut self,
        job: u32,
        message: Message,
        token: u64,
        context: &mut Context,
    ) {
        context.stats().note_posted(job);
        let posted = Posted { job, message, token, started: context.now() };
        self.offload(context, |offload, host| offload.on_posted(posted, host));
    }

    pub(super) fn on_summed(&mut self, posted: &Posted, delivered: Bytes, context: &mut Context) {
        let now = context.now();
        context.stats().note_summed(posted, delivered, now);
        let local_rank = self.ranks.find(posted.job, posted.message.src);
        self.call(local_rank, context, |program, to| program.on_received(&posted.message, to));
        self.call(local_rank, context, |program, to| program.on_acked(posted.token, to));
    }

    pub(super) fn on_offload_timer(&mut self, context: &mut Context) {
        self.offloading.iter_mut().for_each(|offloading| offloading.alarm.on_fired());
        self.offload(context, |offload, host| offload.on_wake(host));
    }

    #[inline(never)]
    pub(super) fn on_datagram(&mut self, packet: &mut Packet, context: &mut Context) {
        let packet = packetloom_kernel::Message::take(packet);
        if packet.kind() == Kind::Data {
            self.links.pass(self.links.shape, &packet, context);
            context.stats().conservation.ended += u64::from(packet.size());
            self.offload(context, |offload, host| offload.on_datagram(packet, host));
        }
    }

    #[inline(never)]
    pub(super) fn give_turn(&mut self, turn: (u32, u8), port: usize, context: &mut Context) {
        let (stream, lane) = turn;
        // The offload may ask for its next turn, which must not come before this packet has left.
        self.links.set_waking(port, true);
        let packet = self.offload(context, |offload, host| offload.on_turn(stream, host));
        self.links.set_waking(port, false);
        if let Some(mut packet) = packet.flatten() {
            packet.set_lane(lane);
            context.stats().conservation.made += u64::from(packet.size());
            self.links.send(self.links.shape, port, packet, context);
        }
        self.links.wake(port, context);
    }
}
