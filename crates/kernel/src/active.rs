//! The set of nodes that may have work soon.

/// A bitmap with a bitmap above it, so that idle nodes cost a 4,096th of a word each to pass over.
pub(crate) struct ActiveSet {
    words: Vec<u64>,
    summary: Vec<u64>,
}

impl ActiveSet {
    pub(crate) fn new(len: usize) -> Self {
        Self { words: vec![0; len.div_ceil(64)], summary: vec![0; len.div_ceil(64 * 64)] }
    }

    #[inline]
    pub(crate) fn insert(&mut self, index: usize) {
        self.words[index / 64] |= 1 << (index % 64);
        self.summary[index / (64 * 64)] |= 1 << (index / 64 % 64);
    }

    /// Empties the set into `members`, in ascending order.
    pub(crate) fn drain_into(&mut self, members: &mut Vec<u32>) {
        for (block, summary) in self.summary.iter_mut().enumerate() {
            for word in set_bits(std::mem::take(summary)).map(|bit| block * 64 + bit) {
                let bits = set_bits(std::mem::take(&mut self.words[word]));
                members.extend(bits.map(|bit| (word * 64 + bit) as u32));
            }
        }
    }
}

fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    (0..word.count_ones()).map(move |_| {
        let bit = word.trailing_zeros();
        word &= word - 1;
        bit as usize
    })
}
