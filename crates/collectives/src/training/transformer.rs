//! A transformer's dimensions, and the weights and arithmetic that follow from them.

use std::ops::Range;

use super::{Model, Training};

/// A model's dimensions. Each is the key of [`Training`] with the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "`Training` describes each")]
pub struct Transformer {
    pub layers: u32,
    pub hidden: u32,
    pub ffn: u32,
    pub gated: bool,
    pub heads: u32,
    pub kv_heads: u32,
    pub head_dim: Option<u32>,
    pub kv_rank: u32,
    pub query_rank: u32,
    pub rope_dim: u32,
    pub vocabulary: u32,
    pub tied: bool,
    pub sequence: u32,
    pub experts: u32,
    pub top_k: u32,
    pub expert_ffn: Option<u32>,
    pub shared_experts: u32,
    pub dense_layers: u32,
    pub experts_every: u32,
    pub node_limit: u32,
}

/// The part of a model between two tensor-parallel collectives: a matrix that the GPUs split by
/// columns, and one that they split by rows. Counts are for all its GPUs.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub part: BlockKind,
    pub weights: f64,
    /// The weights of each of the two matrices that a token meets.
    pub met: [f64; 2],
    /// A token's values that come out of the first matrix, and that go into the second.
    pub inner: [f64; 2],
    /// Attention's own arithmetic for one token, going forward, as if none of it were masked.
    pub scores: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BlockKind {
    Embedding,
    /// The first block of a layer.
    Attention,
    /// A feed-forward block that every token passes, as shared experts are.
    FeedForward,
    /// A set of experts, to `top_k` of which each token is sent.
    Experts,
    /// The output layer and the loss.
    Output,
}

/// Megatron pads the vocabulary until each tensor-parallel rank has a multiple of this.
const VOCABULARY_STEP: u32 = 128;

impl Block {
    /// Arithmetic for one token, going forward.
    pub fn operations(&self) -> f64 {
        2.0 * (self.met[0] + self.met[1]) + self.scores
    }

    pub fn is_in_a_layer(&self) -> bool {
        !matches!(self.part, BlockKind::Embedding | BlockKind::Output)
    }
}

impl Transformer {
    pub(super) fn new(training: &Training) -> Result<Self, String> {
        let base = match &training.model {
            Model::Preset(preset) => preset.transformer(),
            Model::File(path) => {
                training.read.ok_or_else(|| format!("{} has not been read", path.display()))?
            }
        };
        let heads = training.heads.unwrap_or(base.heads);
        let is_grouped = base.kv_heads < base.heads;
        let kv_heads = if is_grouped { base.kv_heads.min(heads) } else { heads };
        let experts = training.experts.unwrap_or(base.experts);
        Ok(Self {
            layers: training.layers.unwrap_or(base.layers),
            hidden: training.hidden.unwrap_or(base.hidden),
            ffn: training.ffn.unwrap_or(base.ffn),
            gated: training.gated.unwrap_or(base.gated),
            heads,
            kv_heads: training.kv_heads.unwrap_or(kv_heads),
            head_dim: training.head_dim.or(base.head_dim),
            kv_rank: training.kv_rank.unwrap_or(base.kv_rank),
            query_rank: training.query_rank.unwrap_or(base.query_rank),
            rope_dim: training.rope_dim.unwrap_or(base.rope_dim),
            vocabulary: training.vocabulary.unwrap_or(base.vocabulary),
            tied: training.tied.unwrap_or(base.tied),
            sequence: training.sequence.unwrap_or(base.sequence),
            experts,
            top_k: training.top_k.unwrap_or(base.top_k.min(experts)),
            expert_ffn: training.expert_ffn.or(base.expert_ffn),
            shared_experts: training.shared_experts.unwrap_or(base.shared_experts),
            dense_layers: training.dense_layers.unwrap_or(base.dense_layers),
            experts_every: training.experts_every.unwrap_or(base.experts_every),
            node_limit: training.node_limit.unwrap_or(base.node_limit),
        })
    }

    /// Every count that cannot be zero, by its key.
    pub(super) fn dimensions(&self) -> [(&'static str, u32); 12] {
        [
            ("layers", self.layers),
            ("hidden", self.hidden),
            ("ffn", self.ffn),
            ("heads", self.heads),
            ("kv_heads", self.kv_heads),
            ("head_dim", self.head_dim.unwrap_or(1)),
            ("vocabulary", self.vocabulary),
            ("sequence", self.sequence),
            ("experts", self.experts),
            ("top_k", self.top_k),
            ("expert_ffn", self.expert_ffn.unwrap_or(1)),
            ("experts_every", self.experts_every),
        ]
    }

    /// Its weights, without norms, biases and routers.
    pub fn parameters(&self) -> u64 {
        self.whole().iter().map(|block| block.weights).sum::<f64>() as u64
    }

    /// Whether any layer has experts.
    pub fn has_experts(&self) -> bool {
        self.whole().iter().any(|block| block.part == BlockKind::Experts)
    }

    /// Arithmetic for one token, in both passes.
    pub(super) fn operations(&self) -> f64 {
        3.0 * self.whole().iter().map(Block::operations).sum::<f64>()
    }

    /// As `tp` GPUs hold it.
    pub(super) fn padded(self, tp: u32) -> Self {
        let padded = self.vocabulary.checked_next_multiple_of(VOCABULARY_STEP.saturating_mul(tp));
        Self { vocabulary: padded.unwrap_or(self.vocabulary), ..self }
    }

    fn whole(&self) -> Vec<Block> {
        self.blocks(0..self.layers, [true, true])
    }

    /// The blocks of some layers, with or without the embedding before and the output layer after.
    pub(super) fn blocks(&self, layers: Range<u32>, [is_first, is_last]: [bool; 2]) -> Vec<Block> {
        let embedding = self.embedding();
        let output = Block {
            part: BlockKind::Output,
            weights: if self.tied && is_first { 0.0 } else { embedding.weights },
            met: [embedding.weights, 0.0],
            inner: [self.vocabulary.into(), 0.0],
            scores: 0.0,
        };
        let inner = layers.flat_map(|layer| self.layer(layer)).flatten();
        is_first
            .then_some(embedding)
            .into_iter()
            .chain(inner)
            .chain(is_last.then_some(output))
            .collect()
    }

    pub(super) fn embedding(&self) -> Block {
        let weights = f64::from(self.vocabulary) * f64::from(self.hidden);
        Block { part: BlockKind::Embedding, weights, met: [0.0; 2], inner: [0.0; 2], scores: 0.0 }
    }

    /// A token's keys and values on one of `tp` GPUs, each of which has at least one head of them.
    pub(super) fn keys_and_values(&self, tp: u32) -> f64 {
        let [key, value] = self.head();
        f64::from(self.kv_heads.div_ceil(tp)) * (key + value)
    }

    fn layer(&self, number: u32) -> [Option<Block>; 3] {
        let is_due = (number + 1).is_multiple_of(self.experts_every);
        if self.experts == 1 || number < self.dense_layers || !is_due {
            return [Some(self.attention()), Some(self.feed_forward(self.ffn.into())), None];
        }
        let width = f64::from(self.expert_ffn.unwrap_or(self.ffn));
        let experts = Block {
            part: BlockKind::Experts,
            weights: self.feed_forward(width).weights * f64::from(self.experts),
            ..self.feed_forward(width * f64::from(self.top_k))
        };
        let shared = self.feed_forward(width * f64::from(self.shared_experts));
        [Some(self.attention()), (self.shared_experts > 0).then_some(shared), Some(experts)]
    }

    /// The widths of a head's query or key, and of its value.
    fn head(&self) -> [f64; 2] {
        let even = f64::from(self.hidden) / f64::from(self.heads);
        let value = self.head_dim.map_or(even, f64::from);
        [value + if self.kv_rank > 0 { self.rope_dim.into() } else { 0.0 }, value]
    }

    fn attention(&self) -> Block {
        let [hidden, heads, kv_rank, query_rank, rope] =
            [self.hidden, self.heads, self.kv_rank, self.query_rank, self.rope_dim].map(f64::from);
        let [key, value] = self.head();
        let (queries, keys_and_values) = (heads * key, self.keys_and_values(1));
        let to_queries =
            if query_rank > 0.0 { query_rank * (hidden + queries) } else { hidden * queries };
        // Latent attention's heads share the rotary part of their keys.
        let to_keys_and_values = match self.kv_rank {
            0 => hidden * keys_and_values,
            _ => hidden * (kv_rank + rope) + kv_rank * f64::from(self.kv_heads) * 2.0 * value,
        };
        let met = [to_queries + to_keys_and_values, heads * value * hidden];
        Block {
            part: BlockKind::Attention,
            weights: met[0] + met[1],
            met,
            inner: [queries + keys_and_values, heads * value],
            scores: 2.0 * f64::from(self.sequence) * heads * (key + value),
        }
    }

    /// A gate is computed as one matrix with the first.
    fn feed_forward(&self, width: f64) -> Block {
        let inner = [if self.gated { 2.0 * width } else { width }, width];
        let met = inner.map(|width| width * f64::from(self.hidden));
        Block { part: BlockKind::FeedForward, weights: met[0] + met[1], met, inner, scores: 0.0 }
    }
}
