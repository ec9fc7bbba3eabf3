use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::packet::{Header, Note};

/// Models' own statistics, summed over the fabric by model and name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters(BTreeMap<String, BTreeMap<String, u64>>, BTreeMap<Note, usize>);

impl Counters {
    /// Adds `amount` to the counter `name` of `model`. Adding 0 makes the counter appear.
    pub fn add(&mut self, model: &str, name: &str, amount: u64) {
        match self.0.get_mut(model).and_then(|counters| counters.get_mut(name)) {
            Some(counter) => *counter += amount,
            None => drop(self.0.entry(model.into()).or_default().insert(name.into(), amount)),
        }
    }

    /// The counter `name` of `model`, or 0 if nothing was added to it.
    pub fn get(&self, model: &str, name: &str) -> u64 {
        self.0.get(model).and_then(|counters| counters.get(name)).copied().unwrap_or(0)
    }

    /// Every counter, by model and name.
    pub fn by_model(&self) -> &BTreeMap<String, BTreeMap<String, u64>> {
        &self.0
    }

    /// Keeps a finding that is more than a number, such as a row of a table.
    pub fn record(&mut self, finding: &impl Header) {
        *self.1.entry(Note::new(finding)).or_default() += 1;
    }

    /// Every finding of one type, in an order that does not depend on how the run was made.
    pub fn records<H: Header>(&self) -> impl Iterator<Item = H> {
        let notes = self.1.iter().flat_map(|(note, &count)| std::iter::repeat_n(note, count));
        notes.filter_map(Note::read)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.1.iter().for_each(|(note, count)| *self.1.entry(note.clone()).or_default() += count);
        for (model, counters) in &other.0 {
            counters.iter().for_each(|(name, &amount)| self.add(model, name, amount));
        }
    }
}
