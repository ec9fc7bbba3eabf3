//! Which way the parts of a sum go through one switch.
//!
//! With reserved pools they climb to the root. Under `atp` they head for the host that finishes
//! their number, and meet in the last switch on the way that sums. So a link between switches
//! carries each packet once each way: as a sum toward that host, and as a result away from it.

use std::ops::Range;

use packetloom_topology::PortId;
use packetloom_topology::reduction::{Branch, TreeSwitch};

use crate::wire::counted_from;

pub(super) struct NextHop {
    /// The places whose parts pass here, [counted from](counted_from) the parameter server's.
    pub places: Range<u32>,
    /// Where they leave.
    pub port: PortId,
    /// Whether all parts meet here.
    pub is_last: bool,
}

impl NextHop {
    pub fn toward(ps: u32, members: u32, tree_switch: &TreeSwitch) -> Self {
        let own = &tree_switch.places;
        let rising = |port| {
            let start = counted_from(ps, own.start, members);
            Self { places: start..start + own.len() as u32, port, is_last: false }
        };
        let summed = &tree_switch.summed_below;
        let next = summed.get(summed.partition_point(|places| places.end <= ps));
        let is_summed_below = next.is_some_and(|places| places.contains(&ps));
        match tree_switch.up {
            Some(up) if !own.contains(&ps) || !(tree_switch.sums || is_summed_below) => rising(up),
            _ => {
                let Branch { port, places, .. } = branch_to(ps, tree_switch);
                let places = if is_summed_below {
                    places.end..places.start + members
                } else {
                    ps..ps + members
                };
                Self { places, port: *port, is_last: !is_summed_below }
            }
        }
    }
}

/// `place` must be below `tree_switch`.
pub(super) fn branch_to(place: u32, tree_switch: &TreeSwitch) -> &Branch {
    &tree_switch.branches[tree_switch.branches.partition_point(|branch| branch.places.end <= place)]
}
