//! Sorting one node's arrivals for one window.

use packetloom_units::Time;

const OFFSET_BITS: u32 = 24;
const INDEX_BITS: u32 = 24;
const OFFSET_SHIFT: u32 = u64::BITS - OFFSET_BITS;

/// Insertion would be slow in a bucket of this many. A power of two.
const CROWDED_BUCKET: u64 = 16;

/// No window is longer, so that a [`Key`] fits a word.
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
pub(crate) struct Sorter {
    /// Long enough for any `u16`, which spares a check.
    spare: Box<[Key; 1 << 16]>,
}

impl Default for Sorter {
    fn default() -> Self {
        let spare = vec![0; 1 << 16].into_iter().map(Key).collect::<Box<[Key]>>().try_into();
        Self { spare: spare.ok().expect("the length to be right") }
    }
}

impl Sorter {
    /// Sorts keys whose offsets are less than `window`.
    #[inline]
    pub(crate) fn sort(&mut self, keys: &mut [Key], window: Time) {
        match keys.len() {
            0 | 1 => {}
            2..=4 => sort_few::<4>(keys),
            5..32 => self.sort_by_buckets::<64>(keys, window),
            32..96 => self.sort_by_buckets::<128>(keys, window),
            96..384 => self.sort_by_buckets::<512>(keys, window),
            384..1536 => self.sort_by_buckets::<2048>(keys, window),
            1536..=0xffff => self.sort_by_buckets::<8192>(keys, window),
            _ => keys.sort_unstable(),
        }
    }

    /// Arrivals spread over the window, so one counting pass leaves little to compare. With a fixed
    /// number of buckets, the loops over those have no branch to guess.
    #[inline(never)]
    fn sort_by_buckets<const BUCKETS: usize>(&mut self, keys: &mut [Key], window: Time) {
        let window_bits = window.as_ps().next_power_of_two().ilog2();
        let shift = OFFSET_SHIFT + window_bits - BUCKETS.ilog2();
        let bucket_of = |key: Key| (key.0 >> shift) as usize % BUCKETS;
        // For each bucket, its count and then where its next key goes.
        let (mut places, spare) = ([0u16; BUCKETS], &mut *self.spare);
        keys.iter().for_each(|&key| places[bucket_of(key)] += 1);
        let is_crowded = count_before(&mut places);
        for &key in &*keys {
            let place = &mut places[bucket_of(key)];
            spare[usize::from(*place)] = key;
            *place += 1;
        }
        let spare = &mut spare[..keys.len()];
        if is_crowded {
            spare
                .chunk_by_mut(|&a, &b| bucket_of(a) == bucket_of(b))
                .for_each(<[_]>::sort_unstable);
            keys.copy_from_slice(spare);
        } else if !bubble(spare, keys) {
            insertion_sort(keys);
        }
    }
}

/// Replaces each count by the sum of those before it, four at a time, and says whether any count
/// was that of a crowded bucket.
#[inline(always)]
fn count_before(counts: &mut [u16]) -> bool {
    const ONES: u64 = 0x0001_0001_0001_0001;
    let (mut before, mut any) = (0, 0);
    for four in counts.as_chunks_mut::<4>().0 {
        let word = four.iter().rev().fold(0, |word, &count| word << 16 | u64::from(count));
        let sums = word.wrapping_mul(ONES);
        let places = (before * ONES) + sums - word;
        *four = std::array::from_fn(|at| (places >> (16 * at)) as u16);
        (before, any) = (before + (sums >> 48), any | word);
    }
    any & !(ONES * (CROWDED_BUCKET - 1)) != 0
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

/// Copies keys in one pass without a branch, which puts right every bucket of two. Says whether
/// all are then in order.
#[inline]
fn bubble(from: &[Key], to: &mut [Key]) -> bool {
    let (mut largest, mut last, mut descents) = (from[0].0, 0, 0);
    for (&Key(next), place) in from[1..].iter().zip(&mut *to) {
        descents += usize::from(next < last);
        (last, largest) = (largest.min(next), largest.max(next));
        *place = Key(last);
    }
    to[from.len() - 1] = Key(largest);
    descents == 0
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
