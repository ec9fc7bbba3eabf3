//! Batcher's bitonic sorting network on AVX2. It takes the same steps whatever the keys, so it has
//! no branch to guess.
//!
//! A key is cut to 32 bits: its leading ones and its index. These fill a table with rows of eight,
//! which is sorted down each column and then from column to column, so that most steps compare
//! whole rows.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_mut, cast_ref};

use super::{MOST_KEYS, Sorted};
use crate::key::{Key, OFFSET_SHIFT};

pub(super) const LANES: usize = 8;

type Row = __m256i;
/// Whole keys, of which a row takes two vectors.
type Keys = [[[Key; LANES / 2]; 2]; MOST_KEYS / LANES];

/// See [`super::sort`].
#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn sort(
    keys: &mut [Key; MOST_KEYS],
    count: usize,
    offset_bits: u32,
    spare: &mut [Key; MOST_KEYS],
) -> Sorted {
    // With fewer, the leading bits would reach past the precedence into the index.
    let offset_bits = offset_bits.max(u32::BITS - u16::BITS);
    match count {
        ..=16 => sort_in_rows::<2>(keys, count, offset_bits, spare),
        17..=32 => sort_in_rows::<4>(keys, count, offset_bits, spare),
        33..=64 => sort_in_rows::<8>(keys, count, offset_bits, spare),
        65..=128 => sort_in_rows::<16>(keys, count, offset_bits, spare),
        _ => sort_in_rows::<32>(keys, count, offset_bits, spare),
    }
}

#[target_feature(enable = "avx2")]
#[inline(never)]
fn sort_in_rows<const ROWS: usize>(
    keys: &mut [Key; MOST_KEYS],
    count: usize,
    offset_bits: u32,
    spare: &mut [Key; MOST_KEYS],
) -> Sorted {
    let (mut rows, due) = shorten::<ROWS>(cast_ref(keys), count, offset_bits);
    sort_table(&mut rows);
    let has_ties = has_ties(&rows);
    lengthen(unzip(unzip(unzip(rows))), offset_bits, cast_mut(if has_ties { spare } else { keys }));
    Sorted { due, has_ties }
}

/// The bits of a short key that hold its index.
#[target_feature(enable = "avx2")]
#[inline]
fn index_mask<const ROWS: usize>() -> Row {
    _mm256_set1_epi32((ROWS * LANES - 1) as i32)
}

/// The short keys, and how many are due. The table is filled up with keys that are not.
#[target_feature(enable = "avx2")]
#[inline]
fn shorten<const ROWS: usize>(keys: &Keys, count: usize, offset_bits: u32) -> ([Row; ROWS], usize) {
    let shift = _mm_cvtsi32_si128((OFFSET_SHIFT + offset_bits - u32::BITS) as i32);
    let (ones, last) = (_mm256_set1_epi32(-1), _mm256_set1_epi32(count as i32 - 1));
    let (mut rows, mut due) = ([ones; ROWS], _mm256_set1_epi32(ROWS as i32));
    // In the order in which the shuffle leaves the keys.
    let mut indexes = _mm256_setr_epi32(0, 1, 4, 5, 2, 3, 6, 7);
    for (row, &[left, right]) in rows.iter_mut().zip(keys) {
        let (left, right) =
            (_mm256_srl_epi64(cast(left), shift), _mm256_srl_epi64(cast(right), shift));
        let leads = cast(_mm256_shuffle_ps::<EVEN>(cast(left), cast(right)));
        let leads = _mm256_or_si256(leads, _mm256_cmpgt_epi32(indexes, last));
        due = _mm256_add_epi32(due, _mm256_cmpeq_epi32(leads, ones));
        *row = _mm256_or_si256(_mm256_andnot_si256(index_mask::<ROWS>(), leads), indexes);
        indexes = _mm256_add_epi32(indexes, _mm256_set1_epi32(LANES as i32));
    }
    (rows, cast::<_, [u32; LANES]>(due).iter().sum::<u32>() as usize)
}

#[target_feature(enable = "avx2")]
#[inline]
fn lengthen<const ROWS: usize>(rows: [Row; ROWS], offset_bits: u32, keys: &mut Keys) {
    let shift = _mm_cvtsi32_si128((u32::BITS - offset_bits) as i32);
    for (&row, keys) in rows.iter().zip(keys) {
        let row = _mm256_permute4x64_epi64::<SWAP_MIDDLE>(row);
        let low = _mm256_and_si256(row, index_mask::<ROWS>());
        let high = _mm256_slli_epi32::<{ OFFSET_SHIFT as i32 - 32 }>(_mm256_srl_epi32(row, shift));
        *keys = [cast(_mm256_unpacklo_epi32(low, high)), cast(_mm256_unpackhi_epi32(low, high))];
    }
}

/// Whether two neighbours in a sorted table are due, and differ only in their indexes.
#[target_feature(enable = "avx2")]
#[inline]
fn has_ties<const ROWS: usize>(rows: &[Row; ROWS]) -> bool {
    let bottom = _mm256_or_si256(rows[ROWS - 1], index_mask::<ROWS>());
    let mut before = _mm256_permutevar8x32_epi32(bottom, _mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6));
    let mut ties = _mm256_setzero_si256();
    for &row in rows {
        let leads = _mm256_or_si256(row, index_mask::<ROWS>());
        ties = _mm256_or_si256(ties, _mm256_andnot_si256(leads, _mm256_cmpeq_epi32(leads, before)));
        before = leads;
    }
    _mm256_testz_si256(ties, ties) == 0
}

// What the shuffles pick.
const EVEN: i32 = 0b10_00_10_00;
const ODD: i32 = 0b11_01_11_01;
const SWAP_MIDDLE: i32 = 0b11_01_10_00;

/// Moves the keys in even places ahead of those in odd ones. Three of these turn columns into rows.
#[target_feature(enable = "avx2")]
#[inline]
fn unzip<const ROWS: usize>(rows: [Row; ROWS]) -> [Row; ROWS] {
    let mut halves = rows;
    for pair in 0..ROWS / 2 {
        let (a, b) = (cast(rows[2 * pair]), cast(rows[2 * pair + 1]));
        let (even, odd) = (_mm256_shuffle_ps::<EVEN>(a, b), _mm256_shuffle_ps::<ODD>(a, b));
        halves[pair] = _mm256_permute4x64_epi64::<SWAP_MIDDLE>(cast(even));
        halves[ROWS / 2 + pair] = _mm256_permute4x64_epi64::<SWAP_MIDDLE>(cast(odd));
    }
    halves
}

/// Merges sorted runs into ones twice as long. Each merge folds a run's second half back over its
/// first, and then orders keys that are a quarter of the run apart, an eighth, and so on.
#[target_feature(enable = "avx2")]
#[inline]
fn sort_table<const ROWS: usize>(rows: &mut [Row; ROWS]) {
    merge_in_columns::<ROWS, 2>(rows);
    merge_in_columns::<ROWS, 4>(rows);
    merge_in_columns::<ROWS, 8>(rows);
    merge_in_columns::<ROWS, 16>(rows);
    merge_in_columns::<ROWS, 32>(rows);

    fold_columns::<ROWS, 1, 0b1010_1010>(rows);
    order_rows_from(rows, ROWS / 2);

    fold_columns::<ROWS, 3, 0b1100_1100>(rows);
    order_columns::<ROWS, 1, 0b1010_1010>(rows);
    order_rows_from(rows, ROWS / 2);

    fold_columns::<ROWS, 7, 0b1111_0000>(rows);
    order_columns::<ROWS, 2, 0b1100_1100>(rows);
    order_columns::<ROWS, 1, 0b1010_1010>(rows);
    order_rows_from(rows, ROWS / 2);
}

#[target_feature(enable = "avx2")]
#[inline]
fn merge_in_columns<const ROWS: usize, const RUN: usize>(rows: &mut [Row; ROWS]) {
    if RUN <= ROWS {
        order_rows(rows, RUN - 1);
        order_rows_from(rows, RUN / 4);
    }
}

/// Orders rows that are `distance` apart, then half that, and so on.
#[target_feature(enable = "avx2")]
#[inline]
fn order_rows_from<const ROWS: usize>(rows: &mut [Row; ROWS], distance: usize) {
    for apart in [16, 8, 4, 2, 1] {
        if apart <= distance {
            order_rows(rows, apart);
        }
    }
}

/// Orders each two rows whose numbers differ in the bits of `partner`.
#[target_feature(enable = "avx2")]
#[inline]
fn order_rows<const ROWS: usize>(rows: &mut [Row; ROWS], partner: usize) {
    for pair in 0..ROWS / 2 {
        let upper = (pair + (pair >> partner.ilog2() << partner.ilog2())) % ROWS;
        let lower = (upper ^ partner) % ROWS;
        (rows[upper], rows[lower]) = order(rows[upper], rows[lower]);
    }
}

/// The same for columns. `RIGHT` has a bit for each column that gets the larger keys.
#[target_feature(enable = "avx2")]
#[inline]
fn order_columns<const ROWS: usize, const PARTNER: i32, const RIGHT: i32>(rows: &mut [Row; ROWS]) {
    for row in rows {
        let (least, most) = order(*row, exchange::<PARTNER>(*row));
        *row = _mm256_blend_epi32::<RIGHT>(least, most);
    }
}

/// The same, with one of each two columns read from the bottom up.
#[target_feature(enable = "avx2")]
#[inline]
fn fold_columns<const ROWS: usize, const PARTNER: i32, const RIGHT: i32>(rows: &mut [Row; ROWS]) {
    for upper in 0..ROWS / 2 {
        let lower = ROWS - 1 - upper;
        let (least, most) = order(rows[upper], exchange::<PARTNER>(rows[lower]));
        rows[upper] = _mm256_blend_epi32::<RIGHT>(least, most);
        rows[lower] = exchange::<PARTNER>(_mm256_blend_epi32::<RIGHT>(most, least));
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn order(a: Row, b: Row) -> (Row, Row) {
    (_mm256_min_epu32(a, b), _mm256_max_epu32(a, b))
}

/// Swaps the lanes whose numbers differ in the bits of `PARTNER`.
#[target_feature(enable = "avx2")]
#[inline]
fn exchange<const PARTNER: i32>(row: Row) -> Row {
    let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    _mm256_permutevar8x32_epi32(row, _mm256_xor_si256(lanes, _mm256_set1_epi32(PARTNER)))
}
