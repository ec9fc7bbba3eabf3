//! `atp`: the end host that finishes a sum, and sends its result back to the root.

use std::collections::{BTreeMap, VecDeque};

use crate::partial::Partial;
use crate::wire::{Charter, Leg, Segment};

#[derive(Default)]
pub(super) struct Finisher {
    partials: BTreeMap<u64, Partial>,
    /// Those that some member may still lack.
    results: BTreeMap<u64, Segment>,
    /// Every member has the results before this number.
    settled: u64,
    pub outbox: VecDeque<Segment>,
}

impl Finisher {
    pub fn on_part(&mut self, part: &Segment, charter: &Charter) {
        if part.number < self.settled {
            return;
        }
        if let Some(result) = self.results.get(&part.number) {
            return self
                .outbox
                .push_back(Segment { places: part.places.clone(), ..result.clone() });
        }
        let partial = self.partials.entry(part.number).or_default();
        let Some(sum) = partial.add(part, &(0..charter.members)) else { return };
        let result = Segment { leg: Leg::FromHost, needed_host: partial.parts() > 1, ..sum };
        self.partials.remove(&part.number);
        self.outbox.push_back(result.clone());
        self.results.insert(part.number, result);
        // All have sent this packet, which none does before it has the results a window earlier.
        self.settled = self.settled.max((part.number + 1).saturating_sub(charter.window.into()));
        while let Some(first) = self.results.first_entry().filter(|it| *it.key() < self.settled) {
            first.remove();
        }
    }
}
