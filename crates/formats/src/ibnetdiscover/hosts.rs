//! Which adapters share a host, which a dump says only through their descriptions.

use std::collections::BTreeMap;

use crate::natural::natural_key;

/// An adapter that has a cable.
pub(super) struct Adapter<'a> {
    pub id: &'a str,
    pub description: &'a str,
    /// The position of the switch at the other end of its first cable, and the port there.
    pub plugged_into: (usize, u16),
    /// Whether the description is the operator's, from a host map.
    pub is_mapped: bool,
}

pub(super) struct Host<'a> {
    pub name: &'a str,
    pub adapters: Vec<Adapter<'a>>,
}

impl Host<'_> {
    /// Whether this is a lone adapter whose host is unknown.
    pub fn is_anonymous(&self) -> bool {
        self.name == self.adapters[0].id
    }
}

/// Groups adapters by the first word of their description, in the order of their first leaf.
///
/// An adapter stays alone, under its id, if it has its factory's text or if two adapters of that
/// "host" have the very same description, as a rack of machines all called `localhost` does.
pub(super) fn group(adapters: Vec<Adapter<'_>>) -> Vec<Host<'_>> {
    let mut by_name = BTreeMap::<&str, Vec<Adapter>>::new();
    for adapter in adapters {
        let is_named = adapter.is_mapped || !is_factory_text(adapter.description);
        let name = adapter.description.split_whitespace().next().filter(|_| is_named);
        by_name.entry(name.unwrap_or(adapter.id)).or_default().push(adapter);
    }
    let mut hosts = Vec::new();
    for (name, mut adapters) in by_name {
        adapters.sort_by_cached_key(|a| (natural_key(a.description), a.plugged_into));
        let alike =
            |[a, b]: &[Adapter; 2]| a.description == b.description && !a.is_mapped && !b.is_mapped;
        if adapters.array_windows().any(alike) {
            hosts
                .extend(adapters.into_iter().map(|one| Host { name: one.id, adapters: vec![one] }));
        } else {
            hosts.push(Host { name, adapters });
        }
    }
    hosts.sort_by_key(|host| host.adapters[0].plugged_into);
    hosts
}

/// Whether a description starts with a part number such as `MT4129`, a maker or a product.
pub(super) fn is_factory_text(description: &str) -> bool {
    let word = description.split_whitespace().next().unwrap_or_default();
    word.strip_prefix("MT").is_some_and(|number| number.len() >= 4 && number.parse::<u32>().is_ok())
        || ["Mellanox", "NVIDIA", "QLogic", "Intel", "Voltaire"].contains(&word)
        || ["ConnectX", "BlueField"].iter().any(|product| word.starts_with(product))
}
