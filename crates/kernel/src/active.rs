//! The set of nodes that may have work soon.

const BLOCK: usize = 64;

/// A flag for each node and one for each block of nodes, so that idle blocks are passed over.
/// Flags are whole bytes because one is set for every message: that is then a plain store.
pub(crate) struct ActiveSet {
    blocks: Vec<[bool; BLOCK]>,
    has_members: Vec<bool>,
}

impl ActiveSet {
    pub(crate) fn new(len: usize) -> Self {
        let blocks = len.div_ceil(BLOCK);
        Self { blocks: vec![[false; BLOCK]; blocks], has_members: vec![false; blocks] }
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, index: usize) {
        self.blocks[index / BLOCK][index % BLOCK] = true;
        self.has_members[index / BLOCK] = true;
    }

    /// Empties the set into `members`, in ascending order.
    pub(crate) fn drain_into(&mut self, members: &mut Vec<u32>) {
        for (first, flags) in (0..).step_by(BLOCK).zip(self.has_members.chunks_mut(BLOCK)) {
            for block in set_bits(take_bits(flags)).map(|bit| first + bit) {
                let nodes = set_bits(take_bits(&mut self.blocks[block]));
                members.extend(nodes.map(|bit| (block * BLOCK + bit) as u32));
            }
        }
    }
}

/// Clears up to 64 flags, and returns them as the bits of a word.
#[inline]
fn take_bits(flags: &mut [bool]) -> u64 {
    let (eights, rest) = flags.as_chunks::<8>();
    let mut bits = rest.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag));
    for eight in eights.iter().rev() {
        // The product gathers the low bit of each byte in the top byte.
        bits = bits << 8
            | u64::from_le_bytes(eight.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    }
    if bits != 0 {
        flags.fill(false);
    }
    bits
}

fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    (0..word.count_ones()).map(move |_| {
        let bit = word.trailing_zeros();
        word &= word - 1;
        bit as usize
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_come_out_once_and_in_order() {
        let (mut set, mut members) = (ActiveSet::new(5000), Vec::new());
        let expected = [0, 7, 8, 63, 64, 4095, 4096, 4999];
        expected.iter().rev().chain(&expected).for_each(|&index| set.insert(index as usize));
        set.drain_into(&mut members);
        set.drain_into(&mut members);
        assert_eq!(members, expected);
    }
}
