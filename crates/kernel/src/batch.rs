//! Events on their way to several nodes, and their form between processes.

use packetloom_units::Time;

use crate::event::{Arrival, PendingSignal};
use crate::{Message, Model, NodeId, encoding, prefetch_line, prefetch_lines};

/// A batch was last in another core's cache, so it is fetched this many arrivals ahead.
const FETCH_AHEAD: usize = 8;

/// Events for several nodes, in the order sent.
pub(crate) struct EventBatch<M: Model> {
    /// One for each arrival.
    destinations: Vec<NodeId>,
    arrivals: Vec<Arrival<M::Message>>,
    pub(crate) signals: Vec<(NodeId, PendingSignal<M::Signal>)>,
}

impl<M: Model> Default for EventBatch<M> {
    fn default() -> Self {
        Self { destinations: Vec::new(), arrivals: Vec::new(), signals: Vec::new() }
    }
}

impl<M: Model> EventBatch<M> {
    pub(crate) fn is_empty(&self) -> bool {
        self.arrivals.is_empty() && self.signals.is_empty()
    }

    /// Whether it is mostly room. They are used again, so each would grow to the largest.
    pub(crate) fn is_oversized(&self) -> bool {
        self.arrivals.capacity() > 4 * self.arrivals.len() + 64
    }

    /// The list on which the caller must push one arrival for `to`.
    #[inline]
    pub(crate) fn list_for(&mut self, to: NodeId) -> &mut Vec<Arrival<M::Message>> {
        prefetch_lines::<1, _>(self.arrivals.as_ptr_range().end.wrapping_add(FETCH_AHEAD));
        self.destinations.push(to);
        &mut self.arrivals
    }

    /// Empties it of its arrivals, in order. `visit` must [take](crate::Message::take) each.
    #[inline(always)]
    pub(crate) fn drain_arrivals(&mut self, mut visit: impl FnMut(NodeId, Time, &mut M::Message)) {
        for (&to, arrival) in self.destinations.iter().zip(&mut self.arrivals) {
            prefetch_line(std::ptr::from_ref(arrival).wrapping_add(2 * FETCH_AHEAD));
            visit(to, arrival.time, &mut arrival.message);
        }
        self.destinations.clear();
        self.arrivals.drain(..).for_each(std::mem::forget);
    }

    /// Empties it onto the end of a buffer for another process.
    #[inline(never)]
    pub(crate) fn encode(&mut self, buffer: &mut Vec<u8>) {
        encoding::push(&self.destinations.len(), buffer);
        self.drain_arrivals(|to, time, message| {
            encoding::push(&(to, time, message.take()), buffer)
        });
        encoding::push(&self.signals, buffer);
        self.signals.clear();
    }

    /// Takes the first batch off a buffer. Shows `visit` its arrivals, and returns its signals.
    #[inline(always)]
    pub(crate) fn decode(
        buffer: &mut &[u8],
        mut visit: impl FnMut(NodeId, Time, &mut M::Message),
    ) -> Vec<(NodeId, PendingSignal<M::Signal>)> {
        for _ in 0..encoding::pop::<usize>(buffer) {
            let (to, time, mut message) = encoding::pop(buffer);
            visit(to, time, &mut message);
        }
        encoding::pop(buffer)
    }
}
