//! Sorting one node's arrivals for one window.

use packetloom_units::Time;

use crate::key::{Key, OFFSET_BITS, OFFSET_SHIFT, offset_bits};
use crate::wide::{self, MOST_KEYS, Sorted};

/// Insertion would be slow in a bucket of this many. A power of two.
const CROWDED_BUCKET: u64 = 16;

/// Buffers that are kept from one sort to the next.
pub(crate) struct Sorter {
    /// Long enough for any `u16`, which spares a check.
    spare: Box<[Key; 1 << 16]>,
    buckets: Box<BucketSorter>,
}

impl Default for Sorter {
    fn default() -> Self {
        let spare = vec![0; 1 << 16].into_iter().map(Key).collect::<Box<[Key]>>().try_into();
        Self {
            spare: spare.expect("the length to be right"),
            buckets: Box::new(BucketSorter([[Key(0); MOST_KEYS]; 2])),
        }
    }
}

impl Sorter {
    /// Sorts the first `count` keys in `room`, each of which has its place as its index, and says
    /// how many are due. Their precedence may be lost, and so may the rest of `room`.
    #[inline]
    pub(crate) fn sort(&mut self, room: &mut [Key], count: usize, window: Time) -> usize {
        let bits = offset_bits(window);
        if (5..=MOST_KEYS).contains(&count)
            && let (Some(keys), Some(spare)) =
                (room.first_chunk_mut(), self.spare.first_chunk_mut())
            && let Some(Sorted { due, has_ties }) = wide::sort(keys, count, bits, spare)
        {
            if has_ties {
                let nearly_sorted = &mut spare[..count];
                nearly_sorted.iter_mut().for_each(|key| *key = keys[key.index() % MOST_KEYS]);
                finish(nearly_sorted, &mut keys[..count]);
            }
            return due;
        }
        self.sort_one_by_one(&mut room[..count], bits)
    }

    #[inline]
    fn sort_one_by_one(&mut self, keys: &mut [Key], bits: u32) -> usize {
        match keys.len() {
            0 | 1 => {}
            2..=4 => sort_few::<4>(keys),
            5..32 => return self.sort_by_buckets::<64>(keys, bits),
            32..96 => return self.sort_by_buckets::<128>(keys, bits),
            96..384 => return self.sort_by_buckets::<512>(keys, bits),
            384..1536 => return self.sort_by_buckets::<2048>(keys, bits),
            1536..=0xffff => return self.sort_by_buckets::<8192>(keys, bits),
            _ => keys.sort_unstable(),
        }
        keys.iter().filter(|key| key.is_due()).count()
    }

    /// Arrivals spread over the window, so one counting pass leaves little to compare. With a fixed
    /// number of buckets, the loops over those have no branch to guess.
    #[inline(never)]
    fn sort_by_buckets<const BUCKETS: usize>(&mut self, keys: &mut [Key], bits: u32) -> usize {
        let shift = OFFSET_SHIFT + bits - BUCKETS.ilog2();
        let bucket_of = |key: Key| (key.0 >> shift) as usize % BUCKETS;
        // For each bucket, its count and then where its next key goes.
        let (mut places, spare) = ([0u16; BUCKETS], &mut *self.spare);
        keys.iter().for_each(|&key| places[bucket_of(key)] += 1);
        // The last bucket has just those that are not due, and they are in order however many.
        places[BUCKETS - 1] = 0;
        let is_crowded = count_before(&mut places);
        let due = usize::from(places[BUCKETS - 1]);
        for &key in &*keys {
            let place = &mut places[bucket_of(key)];
            spare[usize::from(*place)] = key;
            *place += 1;
        }
        let spare = &mut spare[..keys.len()];
        if !is_crowded {
            finish(spare, keys);
            return due;
        }
        let mut start = 0;
        while start < due {
            let end = usize::from(places[bucket_of(spare[start])]);
            self.buckets.sort(&spare[start..end], shift, &mut keys[start..end]);
            start = end;
        }
        keys[due..].copy_from_slice(&spare[due..]);
        due
    }
}

/// Room to sort a crowded bucket. Ranks in lockstep send at the same instants, which makes many.
struct BucketSorter([[Key; MOST_KEYS]; 2]);

impl BucketSorter {
    /// Sorts keys that differ only in their lowest `bits`.
    #[inline]
    fn sort(&mut self, bucket: &[Key], bits: u32, sorted: &mut [Key]) {
        let [rests, spare] = &mut self.0;
        if (5..=MOST_KEYS).contains(&bucket.len()) {
            // With a leading zero, so that all count as due.
            let rest = |key: &Key| Key(key.0 << (u64::BITS - bits) >> 1);
            rests.iter_mut().zip(bucket).for_each(|(place, key)| *place = rest(key));
            if let Some(Sorted { has_ties, .. }) =
                wide::sort(rests, bucket.len(), OFFSET_BITS, spare)
            {
                let order = if has_ties { spare } else { rests };
                sorted.iter_mut().zip(order).for_each(|(place, key)| *place = bucket[key.index()]);
                if has_ties {
                    insertion_sort(sorted);
                }
                return;
            }
        }
        sorted.copy_from_slice(bucket);
        sorted.sort_unstable();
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

#[inline]
fn finish(nearly_sorted: &[Key], sorted: &mut [Key]) {
    if !bubble(nearly_sorted, sorted) {
        insertion_sort(sorted);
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

#[cfg(test)]
mod tests {
    use packetloom_units::mix;

    use super::*;
    use crate::key::LONGEST_WINDOW;

    /// Keys at so many `instants`, which lie at the very end of the window and just beyond it.
    fn keys(count: usize, window: u64, instants: u64, seed: u64) -> Vec<Key> {
        let key = |index: usize| {
            let draw = mix(seed ^ (index as u64) << 32);
            let offset = (window + instants / 8).saturating_sub(draw % instants);
            let precedence = if seed.is_multiple_of(2) { draw >> 48 } else { 0xffff - draw % 3 };
            Key::new(Time::from_ps(offset), precedence as u16, index)
                .reschedule_unless(offset < window)
        };
        (0..count).map(key).collect()
    }

    /// What a node is run by: the offset of each that is due, and every index.
    fn schedule(keys: &[Key], due: usize) -> Vec<(Option<Time>, usize)> {
        (0..).zip(keys).map(|(at, key)| ((at < due).then(|| key.offset()), key.index())).collect()
    }

    #[test]
    fn both_ways_sort_as_the_library_does() {
        let (mut sorter, mut seed) = (Sorter::default(), 0);
        for count in (0..=MOST_KEYS + 1).chain([400, 2000]) {
            for window in [1, 63, 64, 2_000_000, (1 << 21) - 1, LONGEST_WINDOW.as_ps()] {
                for instants in [1, 3, 200, window] {
                    seed = mix(seed + 1);
                    let mut keys = keys(count, window, instants, seed);
                    let (mut expected, mut room) = (keys.clone(), keys.clone());
                    expected.sort();
                    let expected = schedule(&expected, expected.partition_point(|it| it.is_due()));

                    let window = Time::from_ps(window);
                    room.extend((0..MOST_KEYS as u64).map(|junk| Key(mix(junk) >> (junk % 64))));
                    let due = sorter.sort(&mut room, count, window);
                    assert_eq!(schedule(&room[..count], due), expected);
                    let due = sorter.sort_one_by_one(&mut keys, offset_bits(window));
                    assert_eq!(schedule(&keys, due), expected);
                }
            }
        }
    }
}
