//! Many short lists in one allocation.

/// A list of numbers for each key from 0.
#[derive(Debug)]
pub(super) struct Groups {
    /// Where each key's list starts in `items`, and where the last ends.
    bounds: Vec<usize>,
    items: Vec<u32>,
}

impl Groups {
    /// Groups `(key, item)` pairs, keeping the order of each key's items.
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut bounds = vec![0; keys + 1];
        pairs.clone().for_each(|(key, _)| bounds[key as usize + 1] += 1);
        (0..keys).for_each(|key| bounds[key + 1] += bounds[key]);
        let (mut items, mut next) = (vec![0; bounds[keys]], bounds.clone());
        for (key, item) in pairs {
            items[next[key as usize]] = item;
            next[key as usize] += 1;
        }
        Self { bounds, items }
    }

    pub fn get(&self, key: u32) -> &[u32] {
        &self.items[self.bounds[key as usize]..self.bounds[key as usize + 1]]
    }

    /// A stable sort within each list.
    pub fn sort_each_by_key<K: Ord>(&mut self, key: impl Fn(u32) -> K) {
        for bounds in self.bounds.windows(2) {
            self.items[bounds[0]..bounds[1]].sort_by_key(|&item| key(item));
        }
    }
}
