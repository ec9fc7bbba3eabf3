//! A transformer's dimensions, and the weights, arithmetic and activations that follow from them.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Training;

/// A published model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Preset {
    /// GPT-3 with 175 billion weights.
    #[serde(rename = "gpt3-175b", alias = "gpt-3-175b", alias = "gpt3")]
    Gpt3_175b,
    /// Llama 3 with 8 billion weights.
    #[serde(rename = "llama3-8b", alias = "llama-3-8b")]
    Llama3_8b,
    /// Llama 3 with 70 billion weights.
    #[serde(rename = "llama3-70b", alias = "llama-3-70b")]
    Llama3_70b,
    /// Mixtral 8x7B, a mixture of eight experts of which each token visits two.
    #[serde(rename = "mixtral-8x7b", alias = "moe")]
    Mixtral8x7b,
}

#[derive(Clone, Copy)]
pub(super) struct Transformer {
    pub layers: u32,
    pub hidden: u32,
    pub ffn: u32,
    pub gated: bool,
    pub heads: u32,
    pub kv_heads: u32,
    pub vocabulary: u32,
    pub tied: bool,
    pub sequence: u32,
    pub experts: u32,
    pub top_k: u32,
}

/// The part of a model between two tensor-parallel collectives. Counts are for all its GPUs.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub weights: f64,
    /// Arithmetic for one token, going forward.
    pub operations: f64,
    /// The share of that in its first matrix, which the GPUs split by columns.
    pub first_share: f64,
    pub part: BlockKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BlockKind {
    Embedding,
    /// Attention, or a feed-forward block that every token passes.
    Dense,
    /// A set of experts, to `top_k` of which each token is sent.
    Experts,
    /// The output layer and the loss.
    Output,
}

/// Megatron pads the vocabulary until each tensor-parallel rank has a multiple of this.
const VOCABULARY_STEP: u32 = 128;

impl Preset {
    fn transformer(self) -> Transformer {
        let llama = Transformer {
            layers: 32,
            hidden: 4096,
            ffn: 14_336,
            gated: true,
            heads: 32,
            kv_heads: 8,
            vocabulary: 128_256,
            tied: false,
            sequence: 8192,
            experts: 1,
            top_k: 1,
        };
        match self {
            Self::Llama3_8b => llama,
            Self::Llama3_70b => {
                Transformer { layers: 80, hidden: 8192, ffn: 28_672, heads: 64, ..llama }
            }
            Self::Mixtral8x7b => {
                Transformer { vocabulary: 32_000, sequence: 4096, experts: 8, top_k: 2, ..llama }
            }
            Self::Gpt3_175b => Transformer {
                layers: 96,
                hidden: 12_288,
                ffn: 49_152,
                gated: false,
                heads: 96,
                kv_heads: 96,
                vocabulary: 50_257,
                tied: true,
                sequence: 2048,
                ..llama
            },
        }
    }
}

impl Transformer {
    pub fn new(training: &Training) -> Self {
        let preset = training.model.transformer();
        let heads = training.heads.unwrap_or(preset.heads);
        let is_grouped = preset.kv_heads < preset.heads;
        let kv_heads = if is_grouped { preset.kv_heads.min(heads) } else { heads };
        let experts = training.experts.unwrap_or(preset.experts);
        Self {
            layers: training.layers.unwrap_or(preset.layers),
            hidden: training.hidden.unwrap_or(preset.hidden),
            ffn: training.ffn.unwrap_or(preset.ffn),
            gated: training.gated.unwrap_or(preset.gated),
            heads,
            kv_heads: training.kv_heads.unwrap_or(kv_heads),
            vocabulary: training.vocabulary.unwrap_or(preset.vocabulary),
            tied: training.tied.unwrap_or(preset.tied),
            sequence: training.sequence.unwrap_or(preset.sequence),
            experts,
            top_k: training.top_k.unwrap_or(preset.top_k.min(experts)),
        }
    }

    /// Every count, by its key.
    pub fn dimensions(&self) -> [(&'static str, u32); 9] {
        [
            ("layers", self.layers),
            ("hidden", self.hidden),
            ("ffn", self.ffn),
            ("heads", self.heads),
            ("kv_heads", self.kv_heads),
            ("vocabulary", self.vocabulary),
            ("sequence", self.sequence),
            ("experts", self.experts),
            ("top_k", self.top_k),
        ]
    }

    pub fn parameters(&self) -> u64 {
        let layer = self.attention().weights + self.feed_forward().weights;
        let embeddings = if self.tied { 1.0 } else { 2.0 };
        (layer * f64::from(self.layers) + embeddings * self.embedding().weights) as u64
    }

    /// As `tp` GPUs hold it.
    pub fn padded(self, tp: u32) -> Self {
        let padded = self.vocabulary.checked_next_multiple_of(VOCABULARY_STEP.saturating_mul(tp));
        Self { vocabulary: padded.unwrap_or(self.vocabulary), ..self }
    }

    /// The blocks of some layers, with the embedding before the first layer and the output
    /// layer after the last.
    pub fn blocks(&self, layers: Range<u32>) -> Vec<Block> {
        let embedding = self.embedding();
        let first = (layers.start == 0).then_some(embedding);
        let last = (layers.end == self.layers).then_some(Block {
            weights: if self.tied && first.is_some() { 0.0 } else { embedding.weights },
            operations: 2.0 * embedding.weights,
            first_share: 1.0,
            part: BlockKind::Output,
        });
        let inner = layers.flat_map(|_| [self.attention(), self.feed_forward()]);
        first.into_iter().chain(inner).chain(last).collect()
    }

    pub fn embedding(&self) -> Block {
        let weights = f64::from(self.vocabulary) * f64::from(self.hidden);
        Block { weights, operations: 0.0, first_share: 0.0, part: BlockKind::Embedding }
    }

    fn attention(&self) -> Block {
        let hidden = f64::from(self.hidden);
        let kv_width = hidden * f64::from(self.kv_heads) / f64::from(self.heads);
        let queries_keys_values = hidden * (hidden + 2.0 * kv_width);
        let weights = queries_keys_values + hidden * hidden;
        let scores_and_values = 4.0 * f64::from(self.sequence) * hidden;
        let operations = 2.0 * weights + scores_and_values;
        let first_share = 2.0 * queries_keys_values / operations;
        Block { weights, operations, first_share, part: BlockKind::Dense }
    }

    /// A gate is computed as one matrix with the first.
    fn feed_forward(&self) -> Block {
        let matrices = if self.gated { 3.0 } else { 2.0 };
        let expert = matrices * f64::from(self.hidden) * f64::from(self.ffn);
        Block {
            weights: expert * f64::from(self.experts),
            operations: 2.0 * expert * f64::from(self.top_k),
            first_share: (matrices - 1.0) / matrices,
            part: if self.experts > 1 { BlockKind::Experts } else { BlockKind::Dense },
        }
    }
}
