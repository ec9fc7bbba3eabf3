//! `atp`: the parameter server (PS), a host that finishes a sum and sends the result into the tree.

use std::collections::{BTreeMap, VecDeque};

use packetloom_units::Time;

use crate::partial::Partial;
use crate::wire::{Segment, SegmentKind, TreeParams};

#[derive(Default)]
pub(super) struct ParameterServer {
    partials: BTreeMap<u64, Partial>,
    /// Those that some member may still lack, and when each was first sent.
    results: BTreeMap<u64, (Segment, Time)>,
    /// Every member has the results before this number.
    settled: u64,
    pub outbox: VecDeque<Segment>,
}

impl ParameterServer {
    pub fn on_part(&mut self, part: &Segment, params: &TreeParams, now: Time) {
        if part.number < self.settled {
            return;
        }
        let (members, own) = (params.members, params.ps(part.number));
        if let Some((result, sent_at)) = self.results.get(&part.number) {
            let start = part.places.start % members;
            let end = start + part.places.len() as u32;
            let places = if end <= members { start..end } else { 0..members };
            let again = || Segment { places, ..result.clone() };
            return self.outbox.extend(params.is_due_again(*sent_at, now).then(again));
        }
        let partial = self.partials.entry(part.number).or_default();
        let Some(sum) = partial.add(part, &(own..own + members)) else { return };
        let (places, needed_host) = (0..members, partial.parts() > 1);
        let result = Segment { kind: SegmentKind::FromHost, places, needed_host, ..sum };
        self.partials.remove(&part.number);
        self.outbox.push_back(result.clone());
        self.results.insert(part.number, (result, now));
        // All have sent this packet, which none does before it has the results a window earlier.
        self.settled = self.settled.max((part.number + 1).saturating_sub(params.window.into()));
        while let Some(first) = self.results.first_entry().filter(|it| *it.key() < self.settled) {
            first.remove();
        }
    }
}
