//! A run's time, cut wherever a fault acts or the routes change.

use std::collections::BTreeSet;

use packetloom_topology::LinkId;
use packetloom_units::{Rate, Time};

use super::faults::{edges, is_active};
use super::{Faults, RouteHistory};
use crate::config::{Fault, Setup, SetupError};

/// The state of the links from one change to the next. Each list is in the order of the links.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Period {
    /// When it begins.
    pub start: Time,
    /// The links that are slower than usual. Those that routes avoid have rate zero.
    pub link_rates: Vec<(LinkId, Rate)>,
    /// The links that a fault makes lossy, once for each such fault.
    pub losses: Vec<(LinkId, f64)>,
    /// The links that are down, and that routes have yet to avoid.
    pub black_holes: Vec<LinkId>,
}

impl Setup {
    /// Its periods in order, the first from time 0. Senders that leave dead paths by themselves
    /// count as routes that converge.
    pub fn periods(&self) -> Result<Vec<Period>, SetupError> {
        let faults = Faults::new(&self.topology, &self.faults)?;
        let routes = RouteHistory::new(&self.topology, &faults, self.routing.convergence, true);
        let starts: BTreeSet<Time> =
            self.faults.iter().flat_map(edges).chain(routes.changes()).collect();
        let period = |start| {
            let acts = |fault: &Fault| is_active(fault, start);
            let losses_of = |link| {
                let acting = faults.on(link).iter().filter(move |fault| acts(fault));
                acting.filter_map(move |fault| Some((link, fault.loss?)))
            };
            let mut black_holes = faults.links_down(acts);
            black_holes.retain(|link| routes.down_at(start).0.binary_search(link).is_err());
            let losses = faults.links().flat_map(losses_of).collect();
            Period { start, link_rates: faults.link_rates(&routes, start), losses, black_holes }
        };
        Ok(starts.into_iter().map(period).collect())
    }
}
