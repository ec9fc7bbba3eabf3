//! The models that a job can name: published ones, and files.

use std::borrow::Cow;
use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::IntoDeserializer;
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Deserializer, Serialize};

use super::Transformer;

/// Where a model's dimensions come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Model {
    /// A published model.
    Preset(Preset),
    /// A Hugging Face `config.json`, which whoever reads it puts in [`Training::read`](super::Training::read).
    File(PathBuf),
}

/// A published model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Preset {
    /// GPT-3 with 175 billion weights.
    #[serde(rename = "gpt3-175b", alias = "gpt-3-175b", alias = "gpt3")]
    Gpt3_175b,
    /// Llama 3 with 8 billion weights.
    #[serde(rename = "llama3-8b", alias = "llama-3-8b", alias = "llama3.1-8b")]
    Llama3_8b,
    /// Llama 3 with 70 billion weights.
    #[serde(rename = "llama3-70b", alias = "llama-3-70b", alias = "llama3.1-70b")]
    Llama3_70b,
    /// Llama 3.1 with 405 billion weights.
    #[serde(rename = "llama3-405b", alias = "llama-3-405b", alias = "llama-405b")]
    #[serde(alias = "llama3.1-405b", alias = "llama-3.1-405b")]
    Llama3_405b,
    /// Mixtral 8x7B, a mixture of eight experts of which each token visits two.
    #[serde(rename = "mixtral-8x7b", alias = "moe")]
    Mixtral8x7b,
    /// DeepSeek-V3, with latent attention and 256 experts of which each token visits eight.
    #[serde(rename = "deepseek-v3")]
    DeepseekV3,
}

impl Preset {
    /// Its dimensions.
    pub fn transformer(self) -> Transformer {
        let llama = Transformer {
            layers: 32,
            hidden: 4096,
            ffn: 14_336,
            gated: true,
            heads: 32,
            kv_heads: 8,
            head_dim: None,
            kv_rank: 0,
            query_rank: 0,
            rope_dim: 0,
            vocabulary: 128_256,
            tied: false,
            sequence: 8192,
            experts: 1,
            top_k: 1,
            expert_ffn: None,
            shared_experts: 0,
            dense_layers: 0,
            experts_every: 1,
            node_limit: 0,
        };
        match self {
            Self::Llama3_8b => llama,
            Self::Llama3_70b => {
                Transformer { layers: 80, hidden: 8192, ffn: 28_672, heads: 64, ..llama }
            }
            Self::Llama3_405b => {
                Transformer { layers: 126, hidden: 16_384, ffn: 53_248, heads: 128, ..llama }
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
            Self::DeepseekV3 => Transformer {
                layers: 61,
                hidden: 7168,
                ffn: 18_432,
                heads: 128,
                kv_heads: 128,
                head_dim: Some(128),
                kv_rank: 512,
                query_rank: 1536,
                rope_dim: 64,
                vocabulary: 129_280,
                sequence: 4096,
                experts: 256,
                top_k: 8,
                expert_ffn: Some(2048),
                shared_experts: 1,
                dense_layers: 3,
                node_limit: 4,
                ..llama
            },
        }
    }
}

impl From<Preset> for Model {
    fn from(preset: Preset) -> Self {
        Self::Preset(preset)
    }
}

impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let name = text.to_ascii_lowercase();
        if name.contains(['/', '\\']) || name.contains(".json") {
            return Ok(Self::File(text.into()));
        }
        let name: StrDeserializer<'_, D::Error> = name.as_str().into_deserializer();
        Preset::deserialize(name).map(Self::Preset)
    }
}

impl JsonSchema for Model {
    fn schema_name() -> Cow<'static, str> {
        "Model".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let file = json_schema!({ "type": "string", "pattern": r"[/\\]|\.json" });
        json_schema!({ "anyOf": [Preset::json_schema(generator), file] })
    }
}
