//! Which way the parts of a sum go through one switch.
//!
//! With reserved pools they climb to the root. Under `atp` they head for the host that finishes
//! their number, and meet in the last switch on the way that sums. So a link between switches
//! carries each packet once each way: as a sum toward that host, and as a result away from it.

use std::ops::Range;

use packetloom_topology::PortId;
use packetloom_topology::reduction::{Branch, Junction};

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
    pub fn toward(ps: u32, members: u32, junction: &Junction) -> Self {
        let own = &junction.places;
        let rising = |port| {
            let start = counted_from(ps, own.start, members);
            Self { places: start..start + own.len() as u32, port, is_last: false }
        };
        let summed = &junction.summed_below;
        let next = summed.get(summed.partition_point(|places| places.end <= ps));
        let is_summed_below = next.is_some_and(|places| places.contains(&ps));
        match junction.up {
            Some(up) if !own.contains(&ps) || !(junction.sums || is_summed_below) => rising(up),
            _ => {
                let Branch { port, places, .. } = branch_to(ps, junction);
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

/// `place` must be below `junction`.
pub(super) fn branch_to(place: u32, junction: &Junction) -> &Branch {
    &junction.branches[junction.branches.partition_point(|branch| branch.places.end <= place)]
}
