//! The delays on which the kernel may rely.

use std::ops::Range;

use packetloom_units::Time;

use crate::NodeId;

/// How many nodes there are, and how soon one can affect another.
#[derive(Clone, Debug)]
pub struct Delays {
    pub(crate) nodes: u32,
    pub(crate) lookahead: Time,
    pub(crate) signal_delay: Time,
    groups: Vec<Range<u32>>,
    pub(crate) group_lookahead: Time,
    /// By node, or empty.
    sides: Vec<bool>,
}

impl Delays {
    /// `nodes` nodes whose messages take at least `lookahead`, as their signals do exactly.
    ///
    /// # Panics
    /// If `lookahead` is zero.
    pub fn new(nodes: u32, lookahead: Time) -> Self {
        assert!(lookahead > Time::ZERO, "the lookahead must be positive");
        Self {
            nodes,
            lookahead,
            signal_delay: lookahead,
            groups: Vec::new(),
            group_lookahead: lookahead,
            sides: Vec::new(),
        }
    }

    /// Makes signals take `delay`.
    ///
    /// # Panics
    /// If that is less than the lookahead.
    pub fn with_signal_delay(mut self, delay: Time) -> Self {
        assert!(delay >= self.lookahead, "a signal takes at least the lookahead");
        self.signal_delay = delay;
        self
    }

    /// Lets the nodes within each of `groups` reach each other in as little as `lookahead`.
    ///
    /// A group runs from a queue of its own inside each window, so that a few very short links do
    /// not shorten everybody's windows.
    ///
    /// # Panics
    /// If the groups overlap or are out of order, or `lookahead` is zero or above the usual one.
    pub fn with_groups(mut self, groups: Vec<Range<u32>>, lookahead: Time) -> Self {
        assert!(groups.windows(2).all(|pair| pair[0].end <= pair[1].start), "groups overlap");
        assert!(Time::ZERO < lookahead && lookahead <= self.lookahead, "bad group lookahead");
        assert!(
            groups.is_empty() || !self.has_sides(),
            "nodes are in groups or on sides, not both"
        );
        (self.groups, self.group_lookahead) = (groups, lookahead);
        self
    }

    /// Puts each node on one of two sides, and promises that every message crosses to the other.
    /// One node then needs twice the lookahead to affect another of its side, by a signal too, and
    /// so windows are twice as long.
    ///
    /// # Panics
    /// If there is not one side for each node, or there are groups.
    pub fn with_sides(mut self, sides: Vec<bool>) -> Self {
        assert_eq!(sides.len(), self.nodes as usize, "each node has a side");
        assert!(self.groups.is_empty(), "nodes are in groups or on sides, not both");
        self.sides = sides;
        self
    }

    /// How many nodes there are.
    pub fn nodes(&self) -> u32 {
        self.nodes
    }

    /// The time that a signal takes.
    pub fn signal_delay(&self) -> Time {
        self.signal_delay
    }

    #[inline]
    pub(crate) fn group_of(&self, node: NodeId) -> Option<Range<u32>> {
        let after = self.groups.partition_point(|group| group.end <= node.0);
        self.groups.get(after).filter(|group| group.start <= node.0).cloned()
    }

    /// The nodes that must stay on one thread with `node`, itself included.
    pub(crate) fn unit_of(&self, node: NodeId) -> Range<u32> {
        self.group_of(node).unwrap_or(node.0..node.0 + 1)
    }

    pub(crate) fn has_sides(&self) -> bool {
        !self.sides.is_empty()
    }

    /// 0 or 1.
    #[inline]
    pub(crate) fn side_of(&self, node: NodeId) -> usize {
        self.sides.get(node.0 as usize).map_or(0, |&side| side.into())
    }

    /// Whether a message may go straight from one to the other.
    pub(crate) fn may_send(&self, from: NodeId, to: NodeId) -> bool {
        !self.has_sides() || self.side_of(from) != self.side_of(to)
    }

    /// The least time in which `from` can reach `to`, by any path.
    pub(crate) fn least_delay(&self, from: NodeId, to: NodeId) -> Time {
        if !self.may_send(from, to) {
            return self.lookahead * 2;
        }
        let is_together = self.group_of(from).is_some_and(|group| group.contains(&to.0));
        if is_together { self.group_lookahead } else { self.lookahead }
    }
}
