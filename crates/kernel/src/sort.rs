//! Sorting one node's arrivals for one window.

use packetloom_units::Time;

const OFFSET_BITS: u32 = 24;
const INDEX_BITS: u32 = 24;
const OFFSET_SHIFT: u32 = u64::BITS - OFFSET_BITS;

/// A longer lookahead is used in windows of this length, so that a [`Key`] fits a word.
pub(crate) const LONGEST_WINDOW: Time = Time::from_ps(1 << OFFSET_BITS);
/// The most arrivals that may wait for one node.
pub(crate) const LARGEST_INBOX: usize = 1 << INDEX_BITS;

/// An arrival's time within the window, its precedence and its place in the inbox, in that order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64);

impl Key {
    #[inline]
    pub(crate) fn new(offset_ps: u64, precedence: u16, index: usize) -> Self {
        Self(offset_ps << OFFSET_SHIFT | u64::from(precedence) << INDEX_BITS | index as u64)
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize % LARGEST_INBOX
    }
}

/// Buffers that are kept from one sort to the next.
#[derive(Default)]
pub(crate) struct Sorter {
    spare: Vec<Key>,
    starts: Vec<u32>,
}

impl Sorter {
    /// Sorts keys whose offsets are less than `window`.
    #[inline]
    pub(crate) fn sort(&mut self, keys: &mut [Key], window: Time) {
        if keys.len() <= 12 { insertion_sort(keys) } else { self.sort_by_buckets(keys, window) }
    }

    /// Arrivals spread over the window, so one counting pass leaves little to compare.
    fn sort_by_buckets(&mut self, keys: &mut [Key], window: Time) {
        let buckets = (keys.len() * 2).min(1 << 16);
        let scale = ((buckets as u64) << 32) / window.as_ps();
        let bucket_of = |key: Key| (((key.0 >> OFFSET_SHIFT) * scale) >> 32) as usize;
        self.starts.clear();
        self.starts.resize(buckets, 0);
        let mut fullest = 0;
        for &key in &*keys {
            let count = &mut self.starts[bucket_of(key)];
            *count += 1;
            fullest = fullest.max(*count);
        }
        if fullest > 48 {
            return keys.sort_unstable();
        }
        let mut total = 0;
        for start in &mut self.starts {
            total += std::mem::replace(start, total);
        }
        self.spare.clear();
        self.spare.extend_from_slice(keys);
        for &key in &self.spare {
            let start = &mut self.starts[bucket_of(key)];
            keys[*start as usize] = key;
            *start += 1;
        }
        insertion_sort(keys);
    }
}

#[inline]
fn insertion_sort(keys: &mut [Key]) {
    for sorted in 1..keys.len() {
        let (key, mut place) = (keys[sorted], sorted);
        while place > 0 && keys[place - 1] > key {
            keys[place] = keys[place - 1];
            place -= 1;
        }
        keys[place] = key;
    }
}
