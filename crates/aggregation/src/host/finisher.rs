//! `atp`: the end host that finishes a sum, and sends its result back into the tree.

use std::collections::{BTreeMap, VecDeque};

use packetloom_units::Time;

use crate::partial::Partial;
use crate::wire::{Charter, Leg, Segment};

#[derive(Default)]
pub(super) struct Finisher {
    partials: BTreeMap<u64, Partial>,
    /// Those that some member may still lack, and when each was first sent.
    results: BTreeMap<u64, (Segment, Time)>,
    /// Every member has the results before this number.
    settled: u64,
    pub outbox: VecDeque<Segment>,
}

impl Finisher {
    pub fn on_part(&mut self, part: &Segment, charter: &Charter, now: Time) {
        if part.number < self.settled {
            return;
        }
        let (members, own) = (charter.members, charter.finisher(part.number));
        if let Some((result, sent_at)) = self.results.get(&part.number) {
            let start = part.places.start % members;
            let end = start + part.places.len() as u32;
            let places = if end <= members { start..end } else { 0..members };
            let again = || Segment { places, ..result.clone() };
            return self.outbox.extend(charter.is_due_again(*sent_at, now).then(again));
        }
        let partial = self.partials.entry(part.number).or_default();
        let Some(sum) = partial.add(part, &(own..own + members)) else { return };
        let (places, needed_host) = (0..members, partial.parts() > 1);
        let result = Segment { leg: Leg::FromHost, places, needed_host, ..sum };
        self.partials.remove(&part.number);
        self.outbox.push_back(result.clone());
        self.results.insert(part.number, (result, now));
        // All have sent this packet, which none does before it has the results a window earlier.
        self.settled = self.settled.max((part.number + 1).saturating_sub(charter.window.into()));
        while let Some(first) = self.results.first_entry().filter(|it| *it.key() < self.settled) {
            first.remove();
        }
    }
}
