//! Sorting one node's arrivals for one window.

use packetloom_units::Time;

const OFFSET_BITS: u32 = 24;
const INDEX_BITS: u32 = 24;
const OFFSET_SHIFT: u32 = u64::BITS - OFFSET_BITS;

/// Insertion would be slow in a bucket of this many. A power of two.
const CROWDED_BUCKET: u32 = 32;

/// A longer lookahead is used in windows of this length, so that a [`Key`] fits a word.
pub(crate) const LONGEST_WINDOW: Time = Time::from_ps(1 << OFFSET_BITS);
/// The most arrivals that may wait for one node.
pub(crate) const LARGEST_INBOX: usize = 1 << INDEX_BITS;

/// An arrival's time within the window, its precedence and its place in the inbox, in that order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64);

impl Key {
    #[inline]
    pub(crate) fn new(offset: Time, precedence: u16, index: usize) -> Self {
        Self(offset.as_ps() << OFFSET_SHIFT | u64::from(precedence) << INDEX_BITS | index as u64)
    }

    #[inline]
    pub(crate) fn offset(self) -> Time {
        Time::from_ps(self.0 >> OFFSET_SHIFT)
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
    pub(crate) fn sort(&mut self, keys: &mut Vec<Key>, window: Time) {
        match keys.len() {
            0 | 1 => {}
            2..=4 => sort_few::<4>(keys),
            5..=8 => sort_few::<8>(keys),
            _ => self.sort_by_buckets(keys, window),
        }
    }

    /// Arrivals spread over the window, so one counting pass leaves little to compare.
    fn sort_by_buckets(&mut self, keys: &mut Vec<Key>, window: Time) {
        let window_bits = window.as_ps().next_power_of_two().ilog2();
        let bucket_bits = (keys.len().ilog2() + 1).min(window_bits);
        let shift = (OFFSET_SHIFT + window_bits - bucket_bits).min(u64::BITS - 1);
        self.starts.clear();
        self.starts.resize(1 << bucket_bits, 0);
        let (starts, last) = (&mut self.starts[..], (1 << bucket_bits) - 1);
        let bucket_of = |key: Key| (key.0 >> shift) as usize & last;
        let mut counts = 0;
        for &key in &*keys {
            starts[bucket_of(key)] += 1;
        }
        let mut total = 0;
        for start in &mut *starts {
            counts |= *start;
            total += std::mem::replace(start, total);
        }
        if counts >= CROWDED_BUCKET {
            return keys.sort_unstable();
        }
        self.spare.resize(keys.len(), Key::default());
        for &key in &*keys {
            let start = &mut starts[bucket_of(key)];
            self.spare[*start as usize] = key;
            *start += 1;
        }
        std::mem::swap(keys, &mut self.spare);
        bubble(keys);
        insertion_sort(keys);
    }
}

/// Sorts up to `N` keys with the same steps whatever they are, since the order of a few arrivals
/// is a coin toss to the branch predictor.
#[inline]
fn sort_few<const N: usize>(keys: &mut [Key]) {
    let last = keys.len() - 1;
    let padded: [Key; N] = std::array::from_fn(|at| {
        std::hint::select_unpredictable(at <= last, keys[at.min(last)], Key(u64::MAX))
    });
    for at in 0..N {
        let key = padded[at.min(last)];
        keys[padded.iter().filter(|&&other| other < key).count()] = key;
    }
}

/// One pass without a branch, which puts right every bucket of two.
#[inline]
fn bubble(keys: &mut [Key]) {
    let mut largest = keys[0].0;
    for at in 1..keys.len() {
        let next = keys[at].0;
        keys[at - 1] = Key(largest.min(next));
        largest = largest.max(next);
    }
    keys[keys.len() - 1] = Key(largest);
}

#[inline]
fn insertion_sort(keys: &mut [Key]) {
    for sorted in 1..keys.len() {
        if keys[sorted - 1] < keys[sorted] {
            continue;
        }
        let (key, mut place) = (keys[sorted], sorted);
        while place > 0 && keys[place - 1] > key {
            keys[place] = keys[place - 1];
            place -= 1;
        }
        keys[place] = key;
    }
}
