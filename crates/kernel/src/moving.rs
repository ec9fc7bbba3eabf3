//! Moving nodes between the shards of one process: all shards pack, and then all settle in.

use std::{mem, ops::Range, sync::Arc};

use packetloom_units::Time;

use crate::{Message, Model, NodeId, balance::shard_of, event::Arrival};
use crate::{directory::Directory, parcel::Parcel, shard::Shard, visit::Slot};

/// Nodes that go from one shard to one shard, and all that waits for them.
pub(crate) struct Consignment<M: Model> {
    first: u32,
    slots: Vec<Slot<M>>,
    pub(crate) parcel: Parcel<M>,
    timers: Vec<(NodeId, u32, Time)>,
    /// Nodes to visit, and by when.
    alarms: Vec<(NodeId, Time)>,
}

impl<M: Model> Default for Consignment<M> {
    fn default() -> Self {
        Self {
            first: 0,
            slots: Vec::new(),
            parcel: Parcel::default(),
            timers: Vec::new(),
            alarms: Vec::new(),
        }
    }
}

impl<M: Model> Shard<M> {
    /// Empties this shard into a consignment for each run of nodes in `bounds`.
    pub(crate) fn pack(&mut self, bounds: &[u32]) -> Vec<Consignment<M>> {
        let nodes = self.nodes();
        let mut slots = mem::take(&mut self.slots).into_iter();
        let for_run = |run: &[u32]| {
            let (first, end) = (run[0].max(nodes.start), run[1].min(nodes.end));
            let slots = slots.by_ref().take((first..end).len()).collect();
            Consignment { first, slots, ..Consignment::default() }
        };
        let mut packed: Vec<Consignment<M>> = bounds.windows(2).map(for_run).collect();
        let post = &mut self.context.post;
        for (index, time) in post.roster.appointments() {
            let node = NodeId(nodes.start + index as u32);
            packed[shard_of(bounds, node)].alarms.push((node, time));
        }
        post.drain_arrivals(|node, time, message| {
            let list = packed[shard_of(bounds, node)].parcel.list_for(node);
            list.push(Arrival { time, message: message.take() });
        });
        while let Some(page) = post.calendar.pop_before(Time::MAX) {
            for (node, notice) in page.parcel.notices {
                packed[shard_of(bounds, node)].parcel.notices.push((node, notice));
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
    pub(crate) fn settle(&mut self, nodes: Range<u32>, consignments: Vec<Consignment<M>>) {
        let mut fresh = Self::new(self.index, nodes.clone(), self.context.post.plan.clone());
        fresh.context.tally = mem::take(&mut self.context.tally);
        fresh.meter = mem::take(&mut self.meter);
        *self = fresh;
        for Consignment { first, slots, mut parcel, timers, alarms } in consignments {
            for (node, slot) in (first..).zip(slots) {
                self.slots[(node - nodes.start) as usize] = slot;
            }
            self.unpack(&mut parcel);
            for timer @ (.., time) in timers {
                self.context.post.calendar.page_for(time).timers.push(timer);
            }
            for (node, time) in alarms {
                self.context.post.calendar.page_for(time).alarms.push((node, time));
            }
        }
    }

    /// Sets where its mail goes.
    pub(crate) fn address_by(&mut self, directory: &Arc<Directory>) {
        self.context.post.directory = directory.clone();
        self.context.post.outboxes.resize_with(directory.shards(), Parcel::default);
    }
}

impl<M: Model> Consignment<M> {
    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }
}
