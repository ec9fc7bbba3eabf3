//! The runs of blocks whose weights are gathered, and whose gradients are reduced, together.

use std::ops::Range;

use super::split::Split;
use super::transformer::{Block, BlockKind};

/// Megatron's bucket holds this many weights, or [`WEIGHTS_PER_REPLICA`] each if that is more.
const USUAL_WEIGHTS: f64 = 40e6;
const WEIGHTS_PER_REPLICA: f64 = 1e6;

#[derive(Clone, Default)]
pub(super) struct Bucket {
    pub blocks: Range<usize>,
    /// One GPU's weights that every replica has.
    pub dense: f64,
    /// One GPU's weights of experts, which only every `ep`-th replica has.
    pub experts: f64,
}

/// The buckets of stage `number`, in the order of its blocks. They fill from the last block, as
/// the gradients become ready.
pub(super) fn of_stage(split: &Split<'_>, blocks: &[Block], number: u32) -> Vec<Bucket> {
    let training = split.training;
    // A later stage reduces while the earlier ones still compute, so Megatron does not split it.
    let is_later = number > 0 && (training.zero < 2 || split.vpp > 1);
    let is_whole = is_later || (training.zero < 2 && (!training.overlap || split.is_dual()));
    let enough = match training.bucket {
        _ if is_whole => f64::INFINITY,
        Some(size) => size.get() as f64 / training.gradient_bytes(),
        None => USUAL_WEIGHTS.max(WEIGHTS_PER_REPLICA * f64::from(split.dp * training.cp)),
    };
    let ending_at = |end| Bucket { blocks: end..end, ..Bucket::default() };
    let (mut buckets, mut open) = (Vec::new(), ending_at(blocks.len()));
    for (index, block) in blocks.iter().enumerate().rev() {
        let weights = split.weights(block);
        match block.part {
            BlockKind::Experts => open.experts += weights,
            _ => open.dense += weights,
        }
        open.blocks.start = index;
        if open.dense + open.experts >= enough || index == 0 {
            buckets.push(std::mem::replace(&mut open, ending_at(index)));
        }
    }
    buckets.reverse();
    buckets
}
