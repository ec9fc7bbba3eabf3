//! Hosts that fail and return.

use std::collections::BTreeMap;

use packetloom_topology::HostId;

/// A time for which one host can run nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outage {
    /// The host.
    pub host: HostId,
    /// When it fails, counted from the first arrival.
    pub at_s: f64,
    /// When it returns, if ever.
    pub until_s: Option<f64>,
}

impl Outage {
    /// From its parts.
    pub fn new(host: HostId, at_s: f64, until_s: Option<f64>) -> Self {
        Self { host, at_s, until_s }
    }
}

/// A host's failure or return.
#[derive(Clone, Copy)]
pub(crate) struct HostChange {
    pub time_s: f64,
    pub host: HostId,
    pub is_failure: bool,
}

/// What `outages` do, in order of time. Those of one host that overlap or touch are one.
pub(crate) fn changes(outages: &[Outage]) -> Vec<HostChange> {
    let edges = outages.iter().flat_map(|&Outage { host, at_s, until_s }| {
        let edge = move |time_s, is_failure| HostChange { time_s, host, is_failure };
        [edge(at_s, true)].into_iter().chain(until_s.map(|until_s| edge(until_s, false)))
    });
    let (mut changes, mut open) = (Vec::from_iter(edges), BTreeMap::<HostId, i64>::new());
    changes.sort_by(|a, b| a.time_s.total_cmp(&b.time_s).then(b.is_failure.cmp(&a.is_failure)));
    changes.retain(|change| {
        let open = open.entry(change.host).or_default();
        *open += if change.is_failure { 1 } else { -1 };
        *open == i64::from(change.is_failure)
    });
    changes
}
