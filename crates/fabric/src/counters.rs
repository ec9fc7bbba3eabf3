use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Models' own statistics, summed over the fabric by model and name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters(BTreeMap<String, BTreeMap<String, u64>>);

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

    pub(crate) fn merge(&mut self, other: &Self) {
        for (model, counters) in &other.0 {
            counters.iter().for_each(|(name, &amount)| self.add(model, name, amount));
        }
    }
}
