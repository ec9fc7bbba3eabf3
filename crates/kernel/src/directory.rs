//! Which shard holds a node. It is asked for every message that leaves a shard.

use std::ops::Range;

use crate::NodeId;

/// The nodes are indexed in at most two to this power of blocks.
const BLOCK_BITS: u32 = 10;

/// The bounds of all shards of all processes.
pub(crate) struct Directory {
    bounds: Vec<u32>,
    shift: u32,
    /// The shard of each block's first node. Few blocks have a cut in them.
    blocks: Vec<u32>,
}

impl Directory {
    /// From the bounds of each process's shards.
    pub(crate) fn new(parts: &[Vec<u32>]) -> Self {
        let ends = parts.iter().flat_map(|bounds| &bounds[1..]).copied();
        let bounds: Vec<u32> = [0].into_iter().chain(ends).collect();
        let (cuts, nodes) = (&bounds[1..bounds.len() - 1], bounds[bounds.len() - 1]);
        let shift = (u32::BITS - nodes.leading_zeros()).saturating_sub(BLOCK_BITS);
        let shard_of =
            |block: u64| cuts.partition_point(|&cut| u64::from(cut) <= block << shift) as u32;
        let blocks = (0..u64::from(nodes >> shift) + 2).map(shard_of).collect();
        Self { bounds, shift, blocks }
    }

    pub(crate) fn shards(&self) -> usize {
        self.bounds.len() - 1
    }

    pub(crate) fn bounds_of(&self, shards: Range<usize>) -> &[u32] {
        &self.bounds[shards.start..=shards.end]
    }

    #[inline(always)]
    pub(crate) fn shard_of(&self, node: NodeId) -> usize {
        let block = (node.0 >> self.shift) as usize;
        let (first, last) = (self.blocks[block] as usize, self.blocks[block + 1] as usize);
        if first == last {
            return first;
        }
        first + self.bounds[first + 1..=last].partition_point(|&cut| cut <= node.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_node_is_found_where_a_plain_search_finds_it() {
        let parts = [vec![0, 0, 3, 4, 8], vec![8, 9, 4097, 5000, 5000]];
        let directory = Directory::new(&parts);
        for node in (0..5000).map(NodeId) {
            assert_eq!(directory.shard_of(node), crate::balance::shard_of(&directory.bounds, node));
        }
    }
}
