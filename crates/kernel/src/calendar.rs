//! Events that are many windows away.

use std::collections::BTreeMap;

use packetloom_units::Time;

use crate::{Model, NodeId, batch::EventBatch};

/// Keeps distant events out of inboxes, where every window would look at them again, and out of
/// nodes' timers, where every nearer one would have to be put before them.
pub(crate) struct Calendar<M: Model> {
    pages: BTreeMap<u64, Page<M>>,
    page_bits: u32,
}

pub(crate) struct Page<M: Model> {
    earliest: Time,
    pub(crate) batch: EventBatch<M>,
    /// In the order set.
    pub(crate) timers: Vec<(NodeId, u32, Time)>,
    /// Nodes that have moved here from another shard, and by when to visit them.
    pub(crate) alarms: Vec<(NodeId, Time)>,
}

impl<M: Model> Calendar<M> {
    /// A calendar whose pages are about one window long.
    pub(crate) fn new(window: Time) -> Self {
        Self { pages: BTreeMap::new(), page_bits: window.as_ps().ilog2() }
    }

    /// The page on which to enter an event for `time`.
    pub(crate) fn page_for(&mut self, time: Time) -> &mut Page<M> {
        let blank = || Page {
            earliest: time,
            batch: EventBatch::default(),
            timers: Vec::new(),
            alarms: Vec::new(),
        };
        let page = self.pages.entry(time.as_ps() >> self.page_bits).or_insert_with(blank);
        page.earliest = page.earliest.min(time);
        page
    }

    pub(crate) fn earliest(&self) -> Time {
        self.pages.first_key_value().map_or(Time::MAX, |(_, page)| page.earliest)
    }

    /// The start of the page that holds `time`.
    pub(crate) fn page_start(&self, time: Time) -> Time {
        Time::from_ps(time.as_ps() >> self.page_bits << self.page_bits)
    }

    pub(crate) fn batches(&mut self) -> impl Iterator<Item = &mut EventBatch<M>> {
        self.pages.values_mut().map(|page| &mut page.batch)
    }

    /// Removes the first page if it starts before `end`.
    pub(crate) fn pop_before(&mut self, end: Time) -> Option<Page<M>> {
        let page = self.pages.first_entry()?;
        (*page.key() << self.page_bits < end.as_ps()).then(|| page.remove())
    }
}
