//! Which ports belong to one adapter. The layout of `-p` gives each its own GUID, and omits the
//! adapter's.

use std::collections::{BTreeMap, BTreeSet};

use super::dump::{Dump, End, Kind, guid};
use super::hosts::is_factory_text;

/// From the GUID of one port to that of the next: most adapters count up, and Connect-IB skips.
const GUID_STEPS: [u64; 2] = [1, 8];

/// Makes each adapter one node, under the GUID of its first port that has a cable.
pub(super) fn join(dump: &mut Dump) {
    let mut by_description = BTreeMap::<&str, BTreeSet<(u16, &str)>>::new();
    for (id, port) in dump.cables.iter().flat_map(|(&end, cable)| [end, cable.peer]) {
        let node = &dump.nodes[id];
        if node.kind == Kind::Adapter && guid(id).is_some() {
            by_description.entry(node.description).or_default().insert((port, id));
        }
    }
    let mut first_ports = BTreeMap::new();
    for (description, ports) in by_description {
        let ports = Vec::from_iter(ports.into_iter().map(|(port, id)| (id, port)));
        let is_unique = ports.array_windows().all(|[a, b]| a.1 != b.1);
        if is_unique && !description.is_empty() && !is_factory_text(description) {
            first_ports.extend(ports.iter().map(|port| (port.0, ports[0].0)));
        } else {
            first_ports.extend(by_guid(&ports));
        }
    }
    first_ports.retain(|id, first| id != first);
    dump.merge(&first_ports);
}

/// Each of `ports`, which are in the order of their numbers, with the first of its adapter.
fn by_guid<'a>(ports: &[End<'a>]) -> Vec<(&'a str, &'a str)> {
    // By the step, and the GUID that a port 0 would have.
    let mut adapters = BTreeMap::new();
    let mut taken = BTreeSet::new();
    let with_first = |&(id, port): &End<'a>| {
        let number = guid(id).unwrap_or_default();
        let keys = GUID_STEPS.map(|step| (step, number.wrapping_sub(step * u64::from(port))));
        let mut known = keys.iter().filter_map(|key| adapters.get(key).copied());
        let first = known.find(|&first| taken.insert((first, port))).unwrap_or(id);
        if first == id {
            adapters.extend(keys.map(|key| (key, id)));
        }
        (id, first)
    };
    ports.iter().map(with_first).collect()
}
