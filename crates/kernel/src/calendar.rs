//! Events that are many windows away.

use std::collections::BTreeMap;

use packetloom_units::Time;

use crate::event::{Arrival, Notice};
use crate::{Model, NodeId};

/// Keeps distant events out of inboxes, where every window would look at them again.
pub(crate) struct Calendar<M: Model> {
    pages: BTreeMap<u64, Page<M>>,
    page_bits: u32,
}

struct Page<M: Model> {
    earliest: Time,
    entries: Vec<(NodeId, Entry<M>)>,
}

pub(crate) enum Entry<M: Model> {
    Arrival(Arrival<M::Message>),
    Notice(Box<Notice<M::Signal>>),
    /// The node has a timer at this time.
    Alarm(Time),
}

impl<M: Model> Entry<M> {
    pub(crate) fn time(&self) -> Time {
        match self {
            Self::Arrival(arrival) => arrival.time,
            Self::Notice(notice) => notice.place.time,
            Self::Alarm(time) => *time,
        }
    }
}

impl<M: Model> Calendar<M> {
    /// A calendar whose pages are about one window long.
    pub(crate) fn new(window: Time) -> Self {
        Self { pages: BTreeMap::new(), page_bits: window.as_ps().ilog2() }
    }

    pub(crate) fn add(&mut self, node: NodeId, entry: Entry<M>) {
        let time = entry.time();
        let page = self.pages.entry(time.as_ps() >> self.page_bits);
        let page = page.or_insert(Page { earliest: time, entries: Vec::new() });
        page.earliest = page.earliest.min(time);
        page.entries.push((node, entry));
    }

    pub(crate) fn earliest(&self) -> Time {
        self.pages.first_key_value().map_or(Time::MAX, |(_, page)| page.earliest)
    }

    /// The start of the page that holds `time`.
    pub(crate) fn page_start(&self, time: Time) -> Time {
        Time::from_ps(time.as_ps() >> self.page_bits << self.page_bits)
    }

    /// Tears off the first page if it starts before `end`. Entries keep the order of their adding.
    pub(crate) fn pop_before(&mut self, end: Time) -> Option<Vec<(NodeId, Entry<M>)>> {
        let page = self.pages.first_entry()?;
        (*page.key() << self.page_bits < end.as_ps()).then(|| page.remove().entries)
    }
}
