//! Moving nodes between the shards of one process: all shards pack, and then all settle in.

use std::{mem, ops::Range, sync::Arc};

use packetloom_units::Time;

use crate::{Factory, Message, Model, NodeId, balance::shard_of, event::Arrival};
use crate::{batch::EventBatch, directory::Directory, shard::Shard, visit::Slot};

/// Nodes that go from one shard to one shard, and all that waits for them.
pub(crate) struct Migration<M: Model, F: Factory<M>> {
    first: u32,
    slots: Vec<Slot<M, F>>,
    pub(crate) batch: EventBatch<M>,
    timers: Vec<(NodeId, u32, Time)>,
    /// Nodes to visit, and by when.
    alarms: Vec<(NodeId, Time)>,
}

impl<M: Model, F: Factory<M>> Default for Migration<M, F> {
    fn default() -> Self {
        Self {
            first: 0,
            slots: Vec::new(),
            batch: EventBatch::default(),
            timers: Vec::new(),
            alarms: Vec::new(),
        }
    }
}

impl<M: Model, F: Factory<M>> Shard<M, F> {
    /// Empties this shard into a migration for each run of nodes in `bounds`.
    pub(crate) fn pack(&mut self, bounds: &[u32]) -> Vec<Migration<M, F>> {
        let nodes = self.nodes();
        let mut slots = mem::take(&mut self.slots).into_iter();
        let for_run = |run: &[u32]| {
            let (first, end) = (run[0].max(nodes.start), run[1].min(nodes.end));
            let slots = slots.by_ref().take((first..end).len()).collect();
            Migration { first, slots, ..Migration::default() }
        };
        let mut packed: Vec<Migration<M, F>> = bounds.windows(2).map(for_run).collect();
        let mailbox = &mut self.context.mailbox;
        for (index, time) in mailbox.active.due_times() {
            let node = NodeId(nodes.start + index as u32);
            packed[shard_of(bounds, node)].alarms.push((node, time));
        }
        mailbox.drain_arrivals(|node, time, message| {
            let list = packed[shard_of(bounds, node)].batch.list_for(node);
            list.push(Arrival { time, message: message.take() });
        });
        while let Some(page) = mailbox.calendar.pop_before(Time::MAX) {
            for (node, pending) in page.batch.signals {
                packed[shard_of(bounds, node)].batch.signals.push((node, pending));
            }
            for timer @ (node, ..) in page.timers {
                packed[shard_of(bounds, node)].timers.push(timer);
            }
            for (node, time) in page.alarms {
                packed[shard_of(bounds, node)].alarms.push((node, time));
            }
        }
        packed
    }

    /// Starts afresh with `nodes`. No window is open then, so all that waits goes to the calendar.
    pub(crate) fn settle(&mut self, nodes: Range<u32>, migrations: Vec<Migration<M, F>>) {
        let mut fresh = Self::new(self.index, nodes.clone(), self.context.mailbox.delays.clone());
        fresh.context.stats = mem::take(&mut self.context.stats);
        fresh.meter = mem::take(&mut self.meter);
        *self = fresh;
        for Migration { first, slots, mut batch, timers, alarms } in migrations {
            for (node, slot) in (first..).zip(slots) {
                self.slots[(node - nodes.start) as usize] = slot;
            }
            self.unpack(&mut batch);
            for timer @ (.., time) in timers {
                self.context.mailbox.calendar.page_for(time).timers.push(timer);
            }
            for (node, time) in alarms {
                self.context.mailbox.calendar.page_for(time).alarms.push((node, time));
            }
        }
    }

    /// Sets where its mail goes.
    pub(crate) fn set_directory(&mut self, directory: &Arc<Directory>) {
        self.context.mailbox.directory = directory.clone();
        self.context.mailbox.outboxes.resize_with(directory.shards(), EventBatch::default);
    }
}

impl<M: Model, F: Factory<M>> Migration<M, F> {
    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }
}
