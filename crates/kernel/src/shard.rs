//! A run of consecutive nodes, which one thread takes through each window.

use std::{mem, ops::Range, sync::Arc};

use packetloom_units::Time;

use crate::{Context, Delays, Factory, Message, Model, event_loop::EventLoop, visit::Slot};
use crate::{batch::EventBatch, exchange::Exchange, meter::LoadMeter, window::Window};

/// A shard keeps so many batches for the next window, besides its outboxes.
const SPARE_BATCHES: usize = 2;

pub(crate) struct Shard<M: Model, F: Factory<M>> {
    /// Among this process's shards.
    pub(crate) index: usize,
    pub(crate) slots: Vec<Slot<M, F>>,
    pub(crate) context: Context<M>,
    pub(crate) event_loop: EventLoop<M>,
    pub(crate) visit_list: Vec<u32>,
    /// Batches just collected and, once emptied, kept to send in.
    batches: Vec<EventBatch<M>>,
    pub(crate) meter: LoadMeter,
}

impl<M: Model, F: Factory<M>> Shard<M, F> {
    pub(crate) fn new(index: usize, nodes: Range<u32>, delays: Arc<Delays>) -> Self {
        Self {
            index,
            slots: nodes.clone().map(|_| Slot::default()).collect(),
            context: Context::new(delays, nodes),
            event_loop: EventLoop::default(),
            visit_list: Vec::new(),
            batches: Vec::new(),
            meter: LoadMeter::default(),
        }
    }

    pub(crate) fn nodes(&self) -> Range<u32> {
        self.context.mailbox.first..self.context.mailbox.first + self.slots.len() as u32
    }

    /// No event that this shard holds or has just sent is earlier than this.
    pub(crate) fn earliest(&self) -> Time {
        self.context.mailbox.earliest()
    }

    /// Starts a window, and brings in what the calendar has for it. That must come
    /// before the mail, which is newer.
    pub(crate) fn open(&mut self, window: Window) {
        self.context.mailbox.open(window);
        let end = self.context.mailbox.horizon;
        while let Some(mut page) = self.context.mailbox.calendar.pop_before(end) {
            let mailbox = &mut self.context.mailbox;
            page.batch.drain_arrivals(|to, time, message| mailbox.receive(to, time, message));
            for (node, token, time) in page.timers {
                let index = (node.0 - mailbox.first) as usize;
                self.slots[index].timers.set(time, token);
                mailbox.activate(index, time);
            }
            for (node, time) in page.alarms {
                mailbox.activate((node.0 - mailbox.first) as usize, time);
            }
            page.batch
                .signals
                .into_iter()
                .for_each(|(to, pending)| self.receive_signal(to, pending));
        }
    }

    /// Brings in what other shards have sent, and says whether there was any.
    pub(crate) fn receive_mail(&mut self, exchange: &Exchange<M>) -> bool {
        if !exchange.has_mail(self.index) {
            return false;
        }
        let mut batches = mem::take(&mut self.batches);
        let spares = batches.len();
        exchange.collect(self.index, &mut batches, |buffer| self.unpack_buffer(buffer));
        for batch in &mut batches[spares..] {
            let is_oversized = batch.is_oversized();
            self.unpack(batch);
            if is_oversized {
                *batch = EventBatch::default();
            }
        }
        self.batches = batches;
        true
    }

    #[inline(never)]
    pub(crate) fn unpack(&mut self, batch: &mut EventBatch<M>) {
        let mailbox = &mut self.context.mailbox;
        batch.drain_arrivals(|to, time, message| mailbox.receive_sent(to, time, message));
        batch.signals.drain(..).for_each(|(to, pending)| self.receive_signal(to, pending));
    }

    #[inline(never)]
    fn unpack_buffer(&mut self, mut buffer: &[u8]) {
        while !buffer.is_empty() {
            let mailbox = &mut self.context.mailbox;
            let signals = EventBatch::<M>::decode(&mut buffer, |to, time, message| {
                mailbox.receive_sent(to, time, message)
            });
            signals.into_iter().for_each(|(to, pending)| self.receive_signal(to, pending));
        }
    }

    pub(crate) fn send_mail(&mut self, exchange: &Exchange<M>) {
        let outboxes = &mut self.context.mailbox.outboxes;
        // Each shard starts at its own place, so that they do not all wait for one lock.
        let own = exchange.number_of(self.index);
        for to in (own + 1..outboxes.len()).chain(0..own) {
            if !outboxes[to].is_empty() {
                exchange.send(to, &mut outboxes[to], &mut self.batches);
            }
        }
        self.batches.truncate(SPARE_BATCHES);
    }

    /// Takes the load that each node has had since the last time.
    pub(crate) fn measure_load(&mut self) {
        let first = self.context.mailbox.first;
        self.meter.measure_load(|node| mem::take(&mut self.slots[(node.0 - first) as usize].load));
    }

    /// Hands the factory every node and every message in flight.
    pub(crate) fn retire(&mut self, factory: &F) {
        let Context { mailbox, stats, .. } = &mut self.context;
        mailbox.drain_arrivals(|to, _, message| factory.retire_message(to, message.take(), stats));
        for node in self.slots.drain(..).filter_map(|slot| slot.node) {
            factory.retire(node, stats);
        }
    }
}
