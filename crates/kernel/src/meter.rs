//! What a shard notes of its own load and time.

use std::{mem, time::Duration};

use crate::NodeId;
use crate::loads::{RunningTotal, running_totals};

#[derive(Default)]
pub(crate) struct LoadMeter {
    /// The number of the last window that the shard took part in.
    window: u64,
    /// Events run in that window.
    pub(crate) events: u64,
    /// What that count was after each visit.
    visits: Vec<RunningTotal>,
    /// The nodes that have run since the load was last measured.
    busy: Vec<NodeId>,
    /// What the last measurement found.
    pub(crate) measured: Vec<RunningTotal>,
    /// In the tasks that were timed.
    pub(crate) work: Duration,
    pub(crate) exchange: Duration,
}

impl LoadMeter {
    pub(crate) fn open(&mut self, window: u64) {
        (self.window, self.events) = (window, 0);
        self.visits.clear();
    }

    /// Notes a visit that ran `events`, and adds them to the node's `load`.
    #[inline(always)]
    pub(crate) fn count(&mut self, node: NodeId, load: &mut u64, events: u64) {
        if *load == 0 {
            self.busy.push(node);
        }
        *load += events;
        self.events += events;
        self.visits.push((node, self.events));
    }

    /// The visits of the window with this number.
    pub(crate) fn visits_in(&self, window: u64) -> &[RunningTotal] {
        if self.window == window { &self.visits } else { &[] }
    }

    /// Takes the load of each busy node. Idle nodes cost nothing.
    pub(crate) fn measure_load(&mut self, mut take_load: impl FnMut(NodeId) -> u64) {
        let mut busy = mem::take(&mut self.busy);
        // It is a few runs that are each in order, which the stable sort only has to merge.
        busy.sort();
        self.measured = running_totals(busy.drain(..).map(|node| (node, take_load(node))));
        self.busy = busy;
    }
}
