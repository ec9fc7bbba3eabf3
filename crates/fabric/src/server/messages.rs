//! A message's way from one GPU to another: over the scale-up domain, over the fabric, or both.

use packetloom_collectives::{Message, Rank};
use packetloom_topology::{GpuId, NicId};
use packetloom_units::Bytes;
use rustc_hash::FxHashMap;

use super::Server;
use crate::context::Context;
use crate::envelope::{Envelope, SendHandle};
use crate::nic::NicContext;
use crate::tasks::Task;

#[derive(Default)]
pub(super) struct Messages {
    /// By handle.
    unacked: Vec<Unacked>,
    free_handles: Vec<SendHandle>,
    /// Of messages in several parts, how many have arrived.
    parts_arrived: FxHashMap<(u32, Rank, u64), u16>,
}

struct Unacked {
    envelope: Envelope,
    local_rank: usize,
    token: u64,
    parts_left: u16,
}

impl Messages {
    /// `unacked` is made where it will stay, as it is slow to copy.
    #[inline(always)]
    fn issue(&mut self, unacked: impl Fn() -> Unacked) -> SendHandle {
        let Some(handle) = self.free_handles.pop() else {
            // Many a server only ever has one.
            self.unacked.reserve_exact(usize::from(self.unacked.is_empty()));
            self.unacked.push(unacked());
            return SendHandle(self.unacked.len() as u32 - 1);
        };
        let place = &mut self.unacked[handle.0 as usize];
        *place = unacked();
        handle
    }

    fn envelope(&self, handle: SendHandle) -> &Envelope {
        &self.unacked[handle.0 as usize].envelope
    }

    #[inline]
    pub(super) fn warm_up(&self, handle: SendHandle) {
        packetloom_kernel::prefetch(&self.unacked[handle.0 as usize]);
    }

    fn is_last_part(&mut self, envelope: &Envelope) -> bool {
        envelope.parts == 1 || {
            let arrived = self.parts_arrived.entry(envelope.key()).or_default();
            *arrived += 1;
            *arrived == envelope.parts && self.parts_arrived.remove(&envelope.key()).is_some()
        }
    }
}

impl Server {
    pub(super) fn send(
        &mut self,
        local_rank: usize,
        message: &Message,
        token: u64,
        context: &mut Context,
    ) {
        let sender = &mut self.ranks.local[local_rank];
        let (job, ordinal) = (sender.job, sender.messages_sent);
        sender.messages_sent += 1;
        let (src, dst) = self.network.setup.jobs[job as usize].ends_of(message);
        let is_local = self.scale_up.holds(dst) && self.network.topology.share_scale_up(src, dst);
        let parts = if is_local { 1 } else { self.network.transport.queue_pairs };
        let started = context.now();
        let handle = self.messages.issue(|| {
            let envelope = Envelope { job, message: *message, ordinal, started, parts };
            Unacked { envelope, local_rank, token, parts_left: parts }
        });
        context.stats().note_sent(self.messages.envelope(handle), &self.network.setup);
        if is_local {
            return self.carry(src, dst, message.bytes, Task::DeliverLocal(handle), context);
        }
        match self.network.nics_between(src, dst, message.rail) {
            None => self.on_failed(handle, "no route joins them", context),
            Some(nics) => match self.network.topology.relay_for(src, nics.0) {
                Some(relay) => {
                    self.carry(src, relay, message.bytes, Task::Post(handle, nics), context)
                }
                None => self.post(handle, nics, context),
            },
        }
    }

    /// Moves a message over the scale-up domain, and then does `next`.
    #[inline(always)]
    fn carry(&mut self, from: GpuId, to: GpuId, bytes: Bytes, next: Task, context: &mut Context) {
        if from == to {
            return self.tasks.add_now(next, context);
        }
        if self.scale_up.enqueue(from, to, bytes, next) {
            self.tasks.add_now(Task::NextChunk(from), context);
        }
    }

    pub(super) fn post(&mut self, handle: SendHandle, nics: (NicId, NicId), context: &mut Context) {
        let index = self.index_of(nics.0);
        let (network, links, tasks) = (&*self.network, &mut self.links, &mut self.tasks);
        let mut io = NicContext { network, links, tasks, context };
        self.nics[index].post(self.messages.envelope(handle), nics.1, handle, &mut io);
    }

    pub(super) fn on_arrived(
        &mut self,
        envelope: Box<Envelope>,
        nic: NicId,
        context: &mut Context,
    ) {
        if !self.messages.is_last_part(&envelope) {
            return;
        }
        let dst =
            self.network.setup.jobs[envelope.job as usize].gpus[envelope.message.dst as usize];
        match self.network.topology.relay_for(dst, nic) {
            Some(relay) => {
                self.carry(relay, dst, envelope.message.bytes, Task::Deliver(envelope), context)
            }
            None => self.deliver_boxed(envelope, context),
        }
    }

    pub(super) fn deliver_boxed(&mut self, envelope: Box<Envelope>, context: &mut Context) {
        self.deliver(&envelope, context);
        context.stats().spare_envelopes.keep(envelope);
    }

    fn deliver(&mut self, envelope: &Envelope, context: &mut Context) {
        let now = context.now();
        context.stats().note_delivered(envelope, now, &self.network.setup);
        let local_rank = self.ranks.find(envelope.job, envelope.message.dst);
        if envelope.message.sum.is_some() {
            self.offload(context, |it, host| it.on_received(envelope.job, &envelope.message, host));
        } else {
            self.call(local_rank, context, |program, to| {
                program.on_received(&envelope.message, to)
            });
        }
    }

    pub(super) fn deliver_local(&mut self, handle: SendHandle, context: &mut Context) {
        let envelope = *self.messages.envelope(handle);
        self.deliver(&envelope, context);
        context.stats().totals.payload_bytes_delivered += envelope.message.bytes.get();
        self.on_acked(handle, context);
    }

    pub(super) fn on_acked(&mut self, handle: SendHandle, context: &mut Context) {
        let unacked = &mut self.messages.unacked[handle.0 as usize];
        unacked.parts_left -= 1;
        let Unacked { ref envelope, local_rank, token, parts_left: 0 } = *unacked else { return };
        let (now, is_sum) = (context.now(), envelope.message.sum.is_some());
        context.stats().note_acked(envelope, now, &self.network.setup);
        self.messages.free_handles.push(handle);
        self.ranks.local[local_rank].messages_acked += 1;
        if is_sum {
            self.offload(context, |offload, host| offload.on_acked(token, host));
        } else {
            self.call(local_rank, context, |program, transport| program.on_acked(token, transport));
        }
    }

    pub(super) fn on_failed(&mut self, handle: SendHandle, cause: &str, context: &mut Context) {
        let now = context.now();
        context.stats().note_failed(self.messages.envelope(handle), now, cause);
    }
}
