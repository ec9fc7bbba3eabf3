//! Reduces a scenario to one collective, to be measured by itself.

use super::Document;
use super::node::{Entry, Node, Value};
use crate::error::Origin;

impl Document {
    /// Keeps only the first collective job, and of it only where it runs and how its library is
    /// set. A scenario with no such job gets an empty one.
    pub(crate) fn keep_one_collective(&mut self) {
        let jobs = match self.entries.shift_remove("job").map(|entry| entry.node.value) {
            Some(Value::List(jobs)) => jobs,
            _ => Vec::new(),
        };
        let keys_if_collective = |job: Node| match job.value {
            Value::Table(keys) if keys.contains_key("collective") => Some(keys),
            _ => None,
        };
        let mut keys = jobs.into_iter().find_map(keys_if_collective).unwrap_or_default();
        keys.retain(|key, _| !["count", "start", "compute", "iterations"].contains(&key.as_str()));
        let job = Node { value: Value::Table(keys), origin: Origin::default() };
        self.entries
            .insert("job".to_owned(), Entry::new(Value::List(vec![job]), &Origin::default()));
    }
}
