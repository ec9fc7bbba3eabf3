//! Finds the keys that a type was offered and passed over.
//!
//! Serde drops an unknown key without a word unless a type denies it, which a plug-in may forget,
//! and cannot do beside `flatten`.

use serde_json::Value as Json;

use super::node::{Entries, Node, Value};

/// The way to a key, as a place in each table or list.
type Route = Vec<usize>;

/// A key that had no effect.
pub(super) struct Unused {
    route: Route,
    /// Its dotted name, from the table that was read.
    pub name: String,
    pub origin: crate::error::Origin,
    /// The keys that the type does have there.
    pub known: Vec<String>,
}

/// The keys, under those `offered`, that did not go into the `value` that `read` made of `entries`.
pub(super) fn find(
    entries: &Entries,
    offered: &[String],
    value: &Json,
    read: impl Fn(&Entries) -> Option<Json>,
) -> Vec<Unused> {
    let mut absent = Vec::new();
    in_table(entries, value, &|key| offered.iter().any(|own| own == key), &[], "", &mut absent);
    // A key may be absent because it is an alias, or is not written back. Then nonsense is refused.
    absent.retain(|key| {
        let mut spoiled = entries.clone();
        spoil(&mut spoiled[key.route[0]].node, &key.route[1..]);
        read(&spoiled).as_ref() == Some(value)
    });
    absent
}

fn in_table(
    entries: &Entries,
    value: &Json,
    is_offered: &dyn Fn(&str) -> bool,
    route: &[usize],
    prefix: &str,
    absent: &mut Vec<Unused>,
) {
    let Some(fields) = value.as_object() else { return };
    for (at, (key, entry)) in entries.iter().enumerate().filter(|(_, (key, _))| is_offered(key)) {
        let (route, name) = ([route, &[at]].concat(), format!("{prefix}{key}"));
        match fields.get(key) {
            Some(field) => in_node(&entry.node, field, &route, &name, absent),
            None => {
                let (origin, known) = (entry.key_origin.clone(), fields.keys().cloned().collect());
                absent.push(Unused { route, name, origin, known });
            }
        }
    }
}

fn in_node(node: &Node, value: &Json, route: &[usize], name: &str, absent: &mut Vec<Unused>) {
    match (&node.value, value) {
        (Value::Table(entries), _) => {
            in_table(entries, value, &|_| true, route, &format!("{name}."), absent)
        }
        (Value::List(items), Json::Array(values)) => {
            for (at, (item, value)) in items.iter().zip(values).enumerate() {
                if matches!(item.value, Value::Table(_) | Value::List(_)) {
                    in_node(item, value, &[route, &[at]].concat(), name, absent);
                }
            }
        }
        _ => {}
    }
}

/// Gives the key a value that no type takes: a list of a flag and a list.
fn spoil(node: &mut Node, route: &[usize]) {
    match (&mut node.value, route) {
        (Value::Table(entries), [at, rest @ ..]) => spoil(&mut entries[*at].node, rest),
        (Value::List(items), [at, rest @ ..]) => spoil(&mut items[*at], rest),
        _ => {
            let item = |value| Node { value, origin: node.origin.clone() };
            node.value = Value::List(vec![item(Value::Boolean(true)), item(Value::List(vec![]))]);
        }
    }
}
