//! Work on eight arrivals at once where the processor has AVX2, in a build that runs on any.
//! It changes nothing but speed: 5 to 7% from routes and sort keys, and 4 to 5% from sorting.

#![cfg_attr(target_arch = "x86_64", expect(unsafe_code))]

#[cfg(target_arch = "x86_64")]
mod network;

use crate::key::Key;

/// The most keys that [`sort`] takes.
pub(crate) const MOST_KEYS: usize = 256;

/// What [`sort`] found.
pub(crate) struct Sorted {
    pub(crate) due: usize,
    /// Whether some keys that are due had the same leading bits, and so may be out of order.
    pub(crate) has_ties: bool,
}

/// Sorts the first `count` keys. Each is left with its offset, and its old place as its index.
/// If there are ties the result goes to `spare`, and `keys` are left as they were.
/// Returns `None`, with nothing done, on a processor that cannot.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn sort(
    keys: &mut [Key; MOST_KEYS],
    count: usize,
    offset_bits: u32,
    spare: &mut [Key; MOST_KEYS],
) -> Option<Sorted> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has just said that it has AVX2.
        return Some(unsafe { network::sort(keys, count, offset_bits, spare) });
    }
    None
}

/// Fills `to` with what `each` gives for an item and its index. It may be asked twice about one,
/// and is only vectorised if it is inlined and has no branch.
#[inline(always)]
pub(crate) fn map<T, U: Copy + Default>(from: &[T], to: &mut [U], each: impl Fn(u32, &T) -> U) {
    assert!(from.len() == to.len());
    #[cfg(target_arch = "x86_64")]
    if from.len() >= network::LANES && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has just said that it has AVX2.
        return unsafe { map_blocks(from, to, each) };
    }
    (0..).zip(from).zip(to).for_each(|((index, from), to)| *to = each(index, from));
}

/// The last block overlaps the one before. A loop over what is left would be a branch to guess.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline(never)]
fn map_blocks<T, U: Copy + Default>(from: &[T], to: &mut [U], each: impl Fn(u32, &T) -> U) {
    use network::LANES;
    let Some(last) = from.len().min(to.len()).checked_sub(LANES) else { return };
    // Hidden, or the compiler would see that one lane adds nothing, and treat it apart.
    let lanes = std::hint::black_box([0, 1, 2, 3, 4, 5, 6, 7]);
    for first in (0..=last.div_ceil(LANES)).map(|block| last.min(block * LANES)) {
        let (from, mut block) = (&from[first..][..LANES], [U::default(); LANES]);
        for lane in 0..LANES {
            block[lane] = each(first as u32 + lanes[lane], &from[lane]);
        }
        to[first..][..LANES].copy_from_slice(&block);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_every_item_of_a_list_of_any_length() {
        for length in 0..40 {
            let (from, mut to) = (Vec::from_iter(100..100 + length), vec![(0, 0); length]);
            map(&from, &mut to, |index, &item| (index, item));
            assert_eq!(to, (0..).zip(from).collect::<Vec<_>>());
        }
    }
}
