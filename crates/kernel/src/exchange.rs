//! How events pass between shards: once per window, a parcel for each shard that is sent any.

use packetloom_units::Time;
use parking_lot::Mutex;

use crate::event::{Arrival, Notice};
use crate::{Model, NodeId};

/// Events for several nodes, in the order sent.
pub(crate) struct Parcel<M: Model> {
    /// One for each arrival.
    addressees: Vec<NodeId>,
    arrivals: Vec<Arrival<M::Message>>,
    pub(crate) notices: Vec<(NodeId, Notice<M::Signal>)>,
}

impl<M: Model> Default for Parcel<M> {
    fn default() -> Self {
        Self { addressees: Vec::new(), arrivals: Vec::new(), notices: Vec::new() }
    }
}

impl<M: Model> Parcel<M> {
    pub(crate) fn is_empty(&self) -> bool {
        self.arrivals.is_empty() && self.notices.is_empty()
    }

    /// The list on which the caller must push one arrival for `to`.
    #[inline]
    pub(crate) fn list_for(&mut self, to: NodeId) -> &mut Vec<Arrival<M::Message>> {
        self.addressees.push(to);
        &mut self.arrivals
    }

    /// Empties it of its arrivals, in order. `visit` must [take](crate::Message::take) each.
    #[inline(always)]
    pub(crate) fn drain_arrivals(&mut self, mut visit: impl FnMut(NodeId, Time, &mut M::Message)) {
        for (&to, arrival) in self.addressees.iter().zip(&mut self.arrivals) {
            visit(to, arrival.time, &mut arrival.message);
        }
        self.addressees.clear();
        self.arrivals.drain(..).for_each(std::mem::forget);
    }
}

/// A mailbox for each shard. A parcel holds nothing for the window in which it was sent, so it
/// does no harm if a slow shard collects it a window early.
pub(crate) struct Exchange<M: Model> {
    mailboxes: Vec<Mutex<Vec<Parcel<M>>>>,
}

impl<M: Model> Exchange<M> {
    pub(crate) fn new(shards: usize) -> Self {
        Self { mailboxes: (0..shards).map(|_| Mutex::default()).collect() }
    }

    pub(crate) fn post(&self, to: usize, parcel: Parcel<M>) {
        self.mailboxes[to].lock().push(parcel);
    }

    /// Moves the parcels for `shard` to the end of `parcels`, oldest first.
    pub(crate) fn collect(&self, shard: usize, parcels: &mut Vec<Parcel<M>>) {
        parcels.append(&mut self.mailboxes[shard].lock());
    }
}
