//! Events on their way to several nodes, and their form between processes.

use packetloom_units::Time;

use crate::event::{Arrival, Notice};
use crate::{Message, Model, NodeId, encoding, prefetch_line, prefetch_lines};

/// A parcel was last in another core's cache, so it is fetched this many arrivals ahead.
const FETCH_AHEAD: usize = 8;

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

    /// Whether it is mostly room. Parcels go from hand to hand, so each would grow to the largest.
    pub(crate) fn is_oversized(&self) -> bool {
        self.arrivals.capacity() > 4 * self.arrivals.len() + 64
    }

    /// The list on which the caller must push one arrival for `to`.
    #[inline]
    pub(crate) fn list_for(&mut self, to: NodeId) -> &mut Vec<Arrival<M::Message>> {
        prefetch_lines::<1, _>(self.arrivals.as_ptr_range().end.wrapping_add(FETCH_AHEAD));
        self.addressees.push(to);
        &mut self.arrivals
    }

    /// Empties it of its arrivals, in order. `visit` must [take](crate::Message::take) each.
    #[inline(always)]
    pub(crate) fn drain_arrivals(&mut self, mut visit: impl FnMut(NodeId, Time, &mut M::Message)) {
        for (&to, arrival) in self.addressees.iter().zip(&mut self.arrivals) {
            prefetch_line(std::ptr::from_ref(arrival).wrapping_add(2 * FETCH_AHEAD));
            visit(to, arrival.time, &mut arrival.message);
        }
        self.addressees.clear();
        self.arrivals.drain(..).for_each(std::mem::forget);
    }

    /// Empties it onto the end of a batch for another process.
    #[inline(never)]
    pub(crate) fn encode(&mut self, batch: &mut Vec<u8>) {
        encoding::push(&self.addressees.len(), batch);
        self.drain_arrivals(|to, time, message| encoding::push(&(to, time, message.take()), batch));
        encoding::push(&self.notices, batch);
        self.notices.clear();
    }

    /// Takes the first parcel off a batch. Shows `visit` its arrivals, and returns its notices.
    #[inline(always)]
    pub(crate) fn decode(
        batch: &mut &[u8],
        mut visit: impl FnMut(NodeId, Time, &mut M::Message),
    ) -> Vec<(NodeId, Notice<M::Signal>)> {
        for _ in 0..encoding::pop::<usize>(batch) {
            let (to, time, mut message) = encoding::pop(batch);
            visit(to, time, &mut message);
        }
        encoding::pop(batch)
    }
}
