//! The load on any run of nodes, found by binary search in what the shards have noted.

use crate::NodeId;

/// A node, and the load of a list up to and including it.
pub(crate) type RunningTotal = (NodeId, u64);

pub(crate) fn running_totals(loads: impl Iterator<Item = (NodeId, u64)>) -> Vec<RunningTotal> {
    let mut total = 0;
    let add = |(node, load)| {
        total += load;
        (node, total)
    };
    loads.map(add).collect()
}

/// Several shards' lists as one. Nodes ascend, except within a group, where no cut may fall.
pub(crate) struct Loads<'a> {
    /// Each list that is not empty, and the load before it.
    lists: Vec<(u64, &'a [RunningTotal])>,
    total: u64,
}

impl<'a> Loads<'a> {
    pub(crate) fn new(lists: impl IntoIterator<Item = &'a [RunningTotal]>) -> Self {
        let mut loads = Self { lists: Vec::new(), total: 0 };
        for list in lists {
            if let Some((_, load)) = list.last() {
                loads.lists.push((loads.total, list));
                loads.total += load;
            }
        }
        loads
    }

    pub(crate) fn total(&self) -> u64 {
        self.total
    }

    /// How many nodes are listed.
    pub(crate) fn nodes(&self) -> u64 {
        self.lists.iter().map(|(_, list)| list.len() as u64).sum()
    }

    /// The load of all the nodes below `cut`.
    pub(crate) fn before(&self, cut: u32) -> u64 {
        let is_below = |entry: &RunningTotal| entry.0.0 < cut;
        let begun = self.lists.partition_point(|(_, list)| is_below(&list[0]));
        let last = self.lists[..begun].last();
        last.map_or(0, |(before, list)| before + list[list.partition_point(is_below) - 1].1)
    }

    /// The node that takes the running total past `load`.
    pub(crate) fn first_beyond(&self, load: u64) -> Option<NodeId> {
        let begun = self.lists.partition_point(|&(before, _)| before <= load);
        let (before, list) = self.lists[..begun].last()?;
        list.get(list.partition_point(|entry| before + entry.1 <= load)).map(|entry| entry.0)
    }

    /// The load between each two neighbours in `bounds`.
    pub(crate) fn between(&self, bounds: &[u32]) -> impl Iterator<Item = u64> {
        let mut so_far = self.before(bounds[0]);
        bounds[1..].iter().map(move |&cut| {
            let before = std::mem::replace(&mut so_far, self.before(cut));
            so_far - before
        })
    }
}
