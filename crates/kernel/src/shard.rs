//! A run of consecutive nodes, which one thread takes through each window.

use std::{mem, sync::Arc};

use packetloom_units::Time;

use crate::exchange::{Exchange, Parcel};
use crate::{Context, Message, Model, Plan, batch::Batch, visit::Slot, window::Window};

/// Aligned so that no two threads write to one cache line.
#[repr(align(128))]
pub(crate) struct Shard<M: Model> {
    number: usize,
    pub(crate) slots: Vec<Slot<M>>,
    pub(crate) context: Context<M>,
    pub(crate) batch: Batch<M>,
    pub(crate) agenda: Vec<u32>,
    /// Parcels just collected and, once emptied, kept to send in.
    parcels: Vec<Parcel<M>>,
    /// Events run in the last window.
    pub(crate) events: u64,
}

impl<M: Model> Shard<M> {
    /// Shard `number`, where `bounds` holds the first node of each shard and then the node count.
    pub(crate) fn new(number: usize, bounds: &[u32], plan: Arc<Plan>) -> Self {
        let nodes = bounds[number]..bounds[number + 1];
        let mut context = Context::new(plan, nodes.clone());
        context.post.cuts = bounds[1..bounds.len() - 1].to_vec();
        context.post.outboxes.resize_with(bounds.len() - 1, Parcel::default);
        let slots = nodes.map(|_| Slot::default()).collect();
        let (agenda, parcels) = (Vec::new(), Vec::new());
        Self { number, slots, context, batch: Batch::default(), agenda, parcels, events: 0 }
    }

    /// No event that this shard holds or has just sent is earlier than this.
    pub(crate) fn earliest(&self) -> Time {
        self.context.post.earliest()
    }

    pub(crate) fn run_window(&mut self, model: &M, window: Window, exchange: &Exchange<M>) {
        self.events = 0;
        self.context.post.open(window);
        self.receive_until(self.context.post.horizon, exchange);
        self.visit_all(model);
        self.send_parcels(exchange);
    }

    /// Brings in the calendar up to `end`, and then what other shards have sent, which is newer.
    pub(crate) fn receive_until(&mut self, end: Time, exchange: &Exchange<M>) {
        while let Some(mut page) = self.context.post.calendar.pop_before(end) {
            let post = &mut self.context.post;
            page.parcel.drain_arrivals(|to, time, message| post.receive(to, time, message));
            for (node, time) in page.alarms {
                post.activate((node.0 - post.first) as usize, time);
            }
            self.unpack(&mut page.parcel);
        }
        let mut parcels = mem::take(&mut self.parcels);
        parcels.truncate(self.context.post.outboxes.len());
        exchange.collect(self.number, &mut parcels);
        parcels.iter_mut().for_each(|parcel| self.unpack(parcel));
        self.parcels = parcels;
    }

    fn unpack(&mut self, parcel: &mut Parcel<M>) {
        self.context.post.receive_all(parcel);
        parcel.notices.drain(..).for_each(|(to, notice)| self.receive_notice(to, notice));
    }

    fn send_parcels(&mut self, exchange: &Exchange<M>) {
        let outboxes = self.context.post.outboxes.iter_mut().enumerate();
        for (to, outbox) in outboxes.filter(|(_, outbox)| !outbox.is_empty()) {
            exchange.post(to, mem::replace(outbox, self.parcels.pop().unwrap_or_default()));
        }
    }

    /// Hands the model every node and every message in flight.
    pub(crate) fn retire(&mut self, model: &M, now: Time, exchange: &Exchange<M>) {
        self.receive_until(Time::ZERO, exchange);
        let Context { post, tally, .. } = &mut self.context;
        post.drain_arrivals(|to, _, message| model.retire_message(to, message.take(), tally));
        for node in self.slots.drain(..).filter_map(|slot| slot.node) {
            model.retire(node, now, tally);
        }
    }
}
