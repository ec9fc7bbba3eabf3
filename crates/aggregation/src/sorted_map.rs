//! A map that every packet looks in, and that seldom has more than one entry.

use smallvec::SmallVec;

/// Its first entry lies in the map itself.
pub(crate) struct SortedMap<K, V>(SmallVec<[(K, V); 1]>);

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<K: Ord, V> SortedMap<K, V> {
    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        Some(&self.0[self.place_of(key).ok()?].1)
    }

    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let place = self.place_of(key).ok()?;
        Some(&mut self.0[place].1)
    }

    pub fn insert(&mut self, key: K, value: V) {
        match self.place_of(&key) {
            Ok(place) => self.0[place].1 = value,
            Err(place) => self.0.insert(place, (key, value)),
        }
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        Some(self.0.remove(self.place_of(key).ok()?).1)
    }

    #[inline]
    fn place_of(&self, key: &K) -> Result<usize, usize> {
        self.0.binary_search_by(|entry| entry.0.cmp(key))
    }
}
