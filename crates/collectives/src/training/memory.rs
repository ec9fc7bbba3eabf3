//! What a GPU must hold: weights, gradients, the optimiser's state and activations.

use packetloom_units::Bytes;

use super::Recompute;
use super::order::{self, Turn};
use super::split::{BYTES_PER_VALUE, Split};
use super::transformer::{Block, BlockKind};
use crate::ScheduleError;

/// A 32-bit weight and Adam's two moments.
const OPTIMISER_BYTES: f64 = 12.0;
/// The loss keeps its probabilities in 32 bits.
const LOGIT_BYTES: f64 = 4.0;
/// Several times what the largest preset needs on one GPU. Far more is a mistyped dimension, whose
/// messages would take minutes only to count.
const MOST_TIB: f64 = 64.0;

/// Of the GPU that needs most.
pub(super) fn needed(split: &Split<'_>) -> Result<Bytes, ScheduleError> {
    let most = (0..split.training.pp).map(|rank| of_rank(split, rank)).fold(0.0, f64::max);
    let tib = most / (1u64 << 40) as f64;
    if tib > MOST_TIB {
        return Err(ScheduleError::new(format!(
            "its dimensions put {tib:.0} TiB on one GPU, above the limit of {MOST_TIB} TiB"
        )));
    }
    Ok(Bytes::new(most as u64))
}

fn of_rank(split: &Split<'_>, rank: u32) -> f64 {
    let chunks = Vec::from_iter(split.stages_of(rank).into_iter().map(|it| split.blocks_of(it)));
    let blocks = || chunks.iter().flatten();
    let state = |block: &Block| {
        BYTES_PER_VALUE * split.shard(block, 3)
            + split.training.gradient_bytes() * split.shard(block, 2)
            + OPTIMISER_BYTES * split.shard(block, 1)
    };
    let kept = |blocks: &Vec<Block>| blocks.iter().map(|block| kept(split, block)).sum::<f64>();
    let kept = Vec::from_iter(chunks.iter().map(kept));
    let (mut held, mut peak) = (0.0, 0.0f64);
    for turn in order::of(split, rank) {
        held += turn.passes()[0].map_or(0.0, |unit| kept[unit.chunk]);
        peak = peak.max(held);
        if let Turn::Backward(unit) | Turn::Both(_, unit) | Turn::Weights(unit) = turn {
            held -= kept[unit.chunk];
        }
    }
    // The block at work has all its activations, and under FSDP its whole weights.
    let at_work = |block: &Block| {
        let gathered = BYTES_PER_VALUE * (split.weights(block) - split.shard(block, 3));
        gathered + activations(split, block, Recompute::None) - self::kept(split, block)
    };
    blocks().map(state).sum::<f64>() + peak + blocks().map(at_work).fold(0.0, f64::max)
}

/// What one microbatch leaves in `block` for its backward pass.
fn kept(split: &Split<'_>, block: &Block) -> f64 {
    activations(split, block, split.training.recompute)
}

/// Attention is FlashAttention, which keeps no scores.
fn activations(split: &Split<'_>, block: &Block, recompute: Recompute) -> f64 {
    let transformer = &split.transformer;
    let (part, [wide, narrow]) = (split.tokens() / f64::from(split.training.tp), block.inner);
    let each_input = split.input_bytes(block);
    let outer = split.own_tokens() * f64::from(transformer.hidden);
    let is_attention = block.part == BlockKind::Attention;
    let routed = if block.part == BlockKind::Experts { transformer.top_k.into() } else { 0.0 };
    match (block.part, recompute) {
        (BlockKind::Embedding, _) => 0.0,
        (BlockKind::Output, _) => 2.0 * BYTES_PER_VALUE * outer + LOGIT_BYTES * part * wide,
        (_, Recompute::Full) if is_attention => BYTES_PER_VALUE * outer,
        (_, Recompute::Full) => 0.0,
        // The outputs of norms, of activation functions and of latent attention's expansion are dropped.
        (_, Recompute::Selective) => {
            let latent = f64::from(transformer.kv_rank) + f64::from(transformer.query_rank);
            let inner = match transformer.kv_rank {
                _ if !is_attention => part * wide,
                0 => part * (wide + narrow),
                _ => split.own_tokens() * latent + part * narrow,
            };
            BYTES_PER_VALUE * (outer + inner) + each_input * routed * outer
        }
        (_, Recompute::None) => {
            BYTES_PER_VALUE * (outer + part * wide)
                + each_input * (routed.max(1.0) * outer + part * narrow)
        }
    }
}
