//! A run of consecutive nodes, which one thread takes through each window.

use std::{mem, ops::Range, sync::Arc};

use packetloom_units::Time;

use crate::{Context, Message, Model, Plan, batch::Batch, visit::Slot};
use crate::{exchange::Exchange, meter::Meter, parcel::Parcel, window::Window};

/// A shard keeps so many parcels for the next window, besides its outboxes.
const SPARE_PARCELS: usize = 2;

/// Aligned so that no two threads write to one cache line.
#[repr(align(128))]
pub(crate) struct Shard<M: Model> {
    /// Among this process's shards.
    pub(crate) index: usize,
    pub(crate) slots: Vec<Slot<M>>,
    pub(crate) context: Context<M>,
    pub(crate) batch: Batch<M>,
    pub(crate) agenda: Vec<u32>,
    /// Parcels just collected and, once emptied, kept to send in.
    parcels: Vec<Parcel<M>>,
    pub(crate) meter: Meter,
}

impl<M: Model> Shard<M> {
    pub(crate) fn new(index: usize, nodes: Range<u32>, plan: Arc<Plan>) -> Self {
        Self {
            index,
            slots: nodes.clone().map(|_| Slot::default()).collect(),
            context: Context::new(plan, nodes),
            batch: Batch::default(),
            agenda: Vec::new(),
            parcels: Vec::new(),
            meter: Meter::default(),
        }
    }

    pub(crate) fn nodes(&self) -> Range<u32> {
        self.context.post.first..self.context.post.first + self.slots.len() as u32
    }

    /// No event that this shard holds or has just sent is earlier than this.
    pub(crate) fn earliest(&self) -> Time {
        self.context.post.earliest()
    }

    /// Starts a window, and brings in what the calendar has for it. That must come
    /// before the mail, which is newer.
    pub(crate) fn open(&mut self, window: Window) {
        self.context.post.open(window);
        let end = self.context.post.horizon;
        while let Some(mut page) = self.context.post.calendar.pop_before(end) {
            let post = &mut self.context.post;
            page.parcel.drain_arrivals(|to, time, message| post.receive(to, time, message));
            for (node, token, time) in page.timers {
                let index = (node.0 - post.first) as usize;
                self.slots[index].timers.set(time, token);
                post.activate(index, time);
            }
            for (node, time) in page.alarms {
                post.activate((node.0 - post.first) as usize, time);
            }
            page.parcel
                .notices
                .into_iter()
                .for_each(|(to, notice)| self.receive_notice(to, notice));
        }
    }

    /// Brings in what other shards have sent, and says whether there was any.
    pub(crate) fn receive_mail(&mut self, exchange: &Exchange<M>) -> bool {
        if !exchange.has_mail(self.index) {
            return false;
        }
        let mut parcels = mem::take(&mut self.parcels);
        let spares = parcels.len();
        exchange.collect(self.index, &mut parcels, |batch| self.unpack_batch(batch));
        for parcel in &mut parcels[spares..] {
            let is_oversized = parcel.is_oversized();
            self.unpack(parcel);
            if is_oversized {
                *parcel = Parcel::default();
            }
        }
        self.parcels = parcels;
        true
    }

    #[inline(never)]
    pub(crate) fn unpack(&mut self, parcel: &mut Parcel<M>) {
        let post = &mut self.context.post;
        parcel.drain_arrivals(|to, time, message| post.receive_sent(to, time, message));
        parcel.notices.drain(..).for_each(|(to, notice)| self.receive_notice(to, notice));
    }

    #[inline(never)]
    fn unpack_batch(&mut self, mut batch: &[u8]) {
        while !batch.is_empty() {
            let post = &mut self.context.post;
            let notices = Parcel::<M>::decode(&mut batch, |to, time, message| {
                post.receive_sent(to, time, message)
            });
            notices.into_iter().for_each(|(to, notice)| self.receive_notice(to, notice));
        }
    }

    pub(crate) fn send_mail(&mut self, exchange: &Exchange<M>) {
        let outboxes = &mut self.context.post.outboxes;
        // Each shard starts at its own place, so that they do not all queue at one mailbox.
        let own = exchange.number_of(self.index);
        for to in (own + 1..outboxes.len()).chain(0..own) {
            if !outboxes[to].is_empty() {
                exchange.post(to, &mut outboxes[to], &mut self.parcels);
            }
        }
        self.parcels.truncate(SPARE_PARCELS);
    }

    /// Takes the load that each node has had since the last time.
    pub(crate) fn weigh(&mut self) {
        let first = self.context.post.first;
        self.meter.weigh(|node| mem::take(&mut self.slots[(node.0 - first) as usize].load));
    }

    /// Hands the model every node and every message in flight.
    pub(crate) fn retire(&mut self, model: &M) {
        let Context { post, tally, .. } = &mut self.context;
        post.drain_arrivals(|to, _, message| model.retire_message(to, message.take(), tally));
        for node in self.slots.drain(..).filter_map(|slot| slot.node) {
            model.retire(node, tally);
        }
    }
}
