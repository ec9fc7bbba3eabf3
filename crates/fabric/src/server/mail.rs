//! A message's way from one GPU to another: over the scale-up domain, over the fabric, or both.

use packetloom_collectives::{Message, Rank};
use packetloom_topology::{GpuId, NicId};
use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Server, Task};
use crate::{nic::Io, node::Context};

/// A message, and what the receiver must know of it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Letter {
    pub(crate) job: u32,
    pub(crate) message: Message,
    /// How many messages its rank had sent before it.
    pub(crate) ordinal: u64,
    pub(crate) started: Time,
    /// How many queue pairs share it.
    pub(crate) parts: u16,
}

impl Letter {
    /// Tells it from every other message of the run.
    pub(crate) fn key(&self) -> (u32, Rank, u64) {
        (self.job, self.message.src, self.ordinal)
    }
}

/// The sender's hold on a message that is not yet acknowledged.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(u32);

#[derive(Default)]
pub(super) struct Mail {
    /// By ticket.
    unacked: Vec<Unacked>,
    free_tickets: Vec<Ticket>,
    /// Of messages in several parts, how many have arrived.
    parts_arrived: FxHashMap<(u32, Rank, u64), u16>,
}

struct Unacked {
    letter: Letter,
    resident: usize,
    token: u64,
    parts_left: u16,
}

impl Mail {
    /// `unacked` is made where it will stay, as it is slow to copy.
    #[inline(always)]
    fn issue(&mut self, unacked: impl Fn() -> Unacked) -> Ticket {
        let Some(ticket) = self.free_tickets.pop() else {
            // Many a server only ever has one.
            self.unacked.reserve_exact(usize::from(self.unacked.is_empty()));
            self.unacked.push(unacked());
            return Ticket(self.unacked.len() as u32 - 1);
        };
        let place = &mut self.unacked[ticket.0 as usize];
        *place = unacked();
        ticket
    }

    fn letter(&self, ticket: Ticket) -> &Letter {
        &self.unacked[ticket.0 as usize].letter
    }

    #[inline]
    pub(super) fn warm_up(&self, ticket: Ticket) {
        packetloom_kernel::prefetch(&self.unacked[ticket.0 as usize]);
    }

    fn is_last_part(&mut self, letter: &Letter) -> bool {
        letter.parts == 1 || {
            let arrived = self.parts_arrived.entry(letter.key()).or_default();
            *arrived += 1;
            *arrived == letter.parts && self.parts_arrived.remove(&letter.key()).is_some()
        }
    }
}

impl Server {
    pub(super) fn send(
        &mut self,
        resident: usize,
        message: &Message,
        token: u64,
        context: &mut Context,
    ) {
        let sender = &mut self.ranks.residents[resident];
        let (job, ordinal) = (sender.job, sender.messages_sent);
        sender.messages_sent += 1;
        let (src, dst) = self.world.jobs[job as usize].ends_of(message);
        let is_local = self.scale_up.holds(dst) && self.world.topology.share_scale_up(src, dst);
        let parts = if is_local { 1 } else { self.world.nic.queue_pairs };
        let started = context.now();
        let ticket = self.mail.issue(|| {
            let letter = Letter { job, message: *message, ordinal, started, parts };
            Unacked { letter, resident, token, parts_left: parts }
        });
        context.tally().note_sent(self.mail.letter(ticket), &self.world);
        if is_local {
            return self.carry(src, dst, message.bytes, Task::DeliverLocal(ticket), context);
        }
        match self.world.nics_between(src, dst, message.rail) {
            None => self.on_failed(ticket, "no route joins them", context),
            Some(nics) => match self.world.relay_for(src, nics.0) {
                Some(relay) => {
                    self.carry(src, relay, message.bytes, Task::Post(ticket, nics), context)
                }
                None => self.post(ticket, nics, context),
            },
        }
    }

    /// Moves a message over the scale-up domain, and then does `next`.
    #[inline(always)]
    fn carry(&mut self, from: GpuId, to: GpuId, bytes: Bytes, next: Task, context: &mut Context) {
        if from == to {
            return self.agenda.add_now(next, context);
        }
        if self.scale_up.enqueue(from, to, bytes, next) {
            self.agenda.add_now(Task::NextChunk(from), context);
        }
    }

    pub(super) fn post(&mut self, ticket: Ticket, nics: (NicId, NicId), context: &mut Context) {
        let index = self.index_of(nics.0);
        let (world, links, agenda) = (&*self.world, &mut self.links, &mut self.agenda);
        let mut io = Io { world, links, agenda, context };
        self.nics[index].post(self.mail.letter(ticket), nics.1, ticket, &mut io);
    }

    pub(super) fn on_arrived(&mut self, letter: Box<Letter>, nic: NicId, context: &mut Context) {
        if !self.mail.is_last_part(&letter) {
            return;
        }
        let dst = self.world.jobs[letter.job as usize].gpus[letter.message.dst as usize];
        match self.world.relay_for(dst, nic) {
            Some(relay) => {
                self.carry(relay, dst, letter.message.bytes, Task::Deliver(letter), context)
            }
            None => self.deliver_boxed(letter, context),
        }
    }

    pub(super) fn deliver_boxed(&mut self, letter: Box<Letter>, context: &mut Context) {
        self.deliver(&letter, context);
        context.tally().spare_letters.keep(letter);
    }

    fn deliver(&mut self, letter: &Letter, context: &mut Context) {
        let now = context.now();
        context.tally().note_delivered(letter, now, &self.world);
        let resident = self.ranks.find(letter.job, letter.message.dst);
        if letter.message.sum.is_some() {
            self.offload(context, |it, host| it.on_received(letter.job, &letter.message, host));
        } else {
            self.call(resident, context, |program, to| program.on_received(&letter.message, to));
        }
    }

    pub(super) fn deliver_local(&mut self, ticket: Ticket, context: &mut Context) {
        let letter = *self.mail.letter(ticket);
        self.deliver(&letter, context);
        context.tally().totals.payload_bytes_delivered += letter.message.bytes.get();
        self.on_acked(ticket, context);
    }

    pub(super) fn on_acked(&mut self, ticket: Ticket, context: &mut Context) {
        let unacked = &mut self.mail.unacked[ticket.0 as usize];
        unacked.parts_left -= 1;
        let Unacked { ref letter, resident, token, parts_left: 0 } = *unacked else { return };
        let (now, is_sum) = (context.now(), letter.message.sum.is_some());
        context.tally().note_acked(letter, now, &self.world);
        self.mail.free_tickets.push(ticket);
        self.ranks.residents[resident].messages_acked += 1;
        if is_sum {
            self.offload(context, |offload, host| offload.on_acked(token, host));
        } else {
            self.call(resident, context, |program, transport| program.on_acked(token, transport));
        }
    }

    pub(super) fn on_failed(&mut self, ticket: Ticket, cause: &str, context: &mut Context) {
        let now = context.now();
        context.tally().note_failed(self.mail.letter(ticket), now, cause);
    }
}
