//! Where to cut the nodes, by the load that they have shown.
//!
//! *Bounds* are the first node of each run of nodes, and then the end of the last.

use std::ops::Range;

use crate::{Delays, NodeId, loads::Loads};

/// A better cut that takes less than one part in this many off the busiest shard is noise.
const NOISE: u64 = 50;

/// The cuts between the threads of one process, and the rule by which they move.
pub(crate) struct Balancer {
    pub(crate) bounds: Vec<u32>,
    /// The events that better cuts would have spared the busiest shard, since these were good.
    regret: u64,
}

impl Balancer {
    /// Starts with even cuts, as no load is known yet.
    pub(crate) fn new(delays: &Delays, nodes: Range<u32>, shards: usize) -> Self {
        Self { bounds: cut_evenly(delays, nodes, shards), regret: 0 }
    }

    /// Takes better cuts once keeping the old ones has cost as much as moving would, and says
    /// whether it did. `loads` are those since the last call, and a window has `window_events`.
    pub(crate) fn review(
        &mut self,
        delays: &Delays,
        loads: &Loads<'_>,
        window_events: u64,
    ) -> bool {
        let shards = self.bounds.len() - 1;
        let better = cut(delays, self.bounds[0]..self.bounds[shards], loads, shards);
        let heaviest = |bounds| loads.between(bounds).max().unwrap_or(0);
        let present = heaviest(&self.bounds);
        let gain = present.saturating_sub(heaviest(&better));
        self.regret = if gain > present / NOISE { self.regret + gain } else { 0 };
        // A shard packs and unpacks each of its nodes and messages, at about an event's cost.
        let widest = better.windows(2).map(|run| run[1] - run[0]).max().unwrap_or(0);
        let is_worthwhile = self.regret > 2 * (u64::from(widest) + window_events / shards as u64);
        if is_worthwhile {
            (self.bounds, self.regret) = (better, 0);
        }
        is_worthwhile
    }
}

/// The bounds of `runs` runs of about equal load, with each group whole. A node that has a whole
/// run's share gets a run to itself.
pub(crate) fn cut(delays: &Delays, nodes: Range<u32>, loads: &Loads<'_>, runs: usize) -> Vec<u32> {
    let (mut bounds, mut done) = (vec![nodes.start], 0);
    for runs_left in (2..=runs as u64).rev() {
        let share = (loads.total() - done) / runs_left;
        let Some(node) = loads.first_beyond(done + share) else { break };
        let unit = delays.unit_of(node);
        let (without, with) = (loads.before(unit.start) - done, loads.before(unit.end) - done);
        let is_taken = without == 0 || (with - without < share && with - share < share - without);
        bounds.push(if is_taken { unit.end } else { unit.start });
        done += if is_taken { with } else { without };
    }
    bounds.resize(runs + 1, nodes.end);
    bounds
}

/// The bounds of `runs` runs of about as many nodes, with each group whole.
pub(crate) fn cut_evenly(delays: &Delays, nodes: Range<u32>, runs: usize) -> Vec<u32> {
    let first_of = |run| nodes.start + (nodes.len() as u64 * run as u64 / runs as u64) as u32;
    (0..=runs).map(|run| delays.unit_of(NodeId(first_of(run))).start).collect()
}

/// The run that holds `node`.
pub(crate) fn shard_of(bounds: &[u32], node: NodeId) -> usize {
    bounds.partition_point(|&first| first <= node.0) - 1
}

#[cfg(test)]
mod tests {
    use packetloom_units::Time;

    use super::*;
    use crate::loads::running_totals;

    fn cut_of(delays: &Delays, loads: &[u64], runs: usize) -> Vec<u32> {
        let totals = running_totals((0..).map(NodeId).zip(loads.iter().copied()));
        cut(delays, 0..delays.nodes, &Loads::new([&totals[..]]), runs)
    }

    #[test]
    fn a_hot_node_stands_alone_and_the_rest_share_what_is_left() {
        let delays = Delays::new(9, Time::from_us(1));
        assert_eq!(cut_of(&delays, &[1, 1, 100, 1, 1, 1, 1, 1, 1], 5), [0, 2, 3, 5, 7, 9]);
    }

    #[test]
    fn no_cut_falls_inside_a_group() {
        let delays =
            Delays::new(8, Time::from_us(1)).with_groups(vec![1..3, 3..6], Time::from_ns(1));
        assert_eq!(cut_of(&delays, &[1; 8], 2), [0, 3, 8]);
        assert_eq!(cut_evenly(&delays, 0..8, 4), [0, 1, 3, 6, 8]);
    }
}
