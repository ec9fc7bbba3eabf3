//! A set of small numbers that finds its next member quickly, however sparse it is.

#[derive(Clone, Debug)]
pub(crate) struct BitSet {
    words: Vec<u64>,
    /// A bit for each word that is not zero.
    summary: Vec<u64>,
}

impl BitSet {
    /// With every number below `len`.
    pub fn full(len: u32) -> Self {
        let words = len.div_ceil(64) as usize;
        let mut set = Self { words: vec![0; words], summary: vec![0; words.div_ceil(64)] };
        (0..len).for_each(|number| set.set(number, true));
        set
    }

    pub fn set(&mut self, number: u32, is_member: bool) {
        let assign = |word: &mut u64, bit: usize, is_set: bool| {
            *word = *word & !(1 << bit) | u64::from(is_set) << bit;
        };
        let index = number as usize / 64;
        assign(&mut self.words[index], number as usize % 64, is_member);
        assign(&mut self.summary[index / 64], index % 64, self.words[index] != 0);
    }

    /// The members from `first` on, in ascending order.
    pub fn iter_from(&self, first: u32) -> impl Iterator<Item = u32> {
        let mut from = first as usize;
        std::iter::from_fn(move || {
            let found = self.next(from)?;
            from = found + 1;
            Some(found as u32)
        })
    }

    fn next(&self, from: usize) -> Option<usize> {
        let in_word = |words: &[u64], from: usize| {
            let rest = words.get(from / 64)? >> (from % 64);
            (rest != 0).then(|| from + rest.trailing_zeros() as usize)
        };
        in_word(&self.words, from).or_else(|| {
            let next_word = from / 64 + 1;
            let later = (next_word / 64 + 1..self.summary.len()).map(|index| index * 64);
            let word =
                [next_word].into_iter().chain(later).find_map(|at| in_word(&self.summary, at));
            in_word(&self.words, word? * 64)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_found_across_empty_words() {
        let (mut set, kept) = (BitSet::full(20_000), [0, 63, 64, 4095, 4096, 12_345, 19_999]);
        (0..20_000).for_each(|number| set.set(number, kept.contains(&number)));
        for first in [0, 1, 64, 65, 4096, 4097, 19_999, 20_000] {
            assert!(set.iter_from(first).eq(kept.into_iter().filter(|&number| number >= first)));
        }
    }
}
