//! A Hugging Face `config.json`: the dimensions of a decoder-only transformer.

use std::path::Path;

use packetloom_collectives::training::{Preset, Transformer};
use serde_json::{Map, Value};

use crate::input::quoted;
use crate::{Error, Parsed, Result, Source};

const LAYERS: &[&str] = &["num_hidden_layers", "n_layer", "n_layers", "num_layers"];
const HIDDEN: &[&str] = &["hidden_size", "n_embd", "d_model", "n_embed"];
const HEADS: &[&str] = &["num_attention_heads", "n_head", "n_heads", "num_heads"];
const KV_HEADS: &[&str] = &["num_key_value_heads", "num_kv_heads", "multi_query_group_num"];
const FFN: &[&str] = &["intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size"];
const EXPERTS: &[&str] =
    &["n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"];
const TOP_K: &[&str] = &["num_experts_per_tok", "experts_per_token", "moe_topk", "moe_k"];
const EXPERTS_EVERY: &[&str] =
    &["moe_layer_freq", "decoder_sparse_step", "interleave_moe_layer_step"];
const POSITIONS: &[&str] = &["max_position_embeddings", "n_positions", "max_seq_len", "seq_length"];

/// The values of `model_type` whose feed-forward block has no gate. No key says so.
const UNGATED: &[&str] = &[
    "bloom",
    "codegen",
    "falcon",
    "gpt2",
    "gpt_bigcode",
    "gpt_neo",
    "gpt_neox",
    "gptj",
    "mpt",
    "nemotron",
    "opt",
    "persimmon",
    "phi",
    "starcoder2",
];
/// Keys of models whose layers are not all alike, or are not attention and a feed-forward block.
const FOREIGN: &[&str] = &[
    "attn_config",
    "block_configs",
    "ffn_config",
    "hybrid_override_pattern",
    "is_encoder_decoder",
    "linear_num_key_heads",
    "mamba_d_state",
    "ssm_cfg",
    "state_size",
];
/// A config states the longest context that a model serves. Most of its training is at this or less.
const USUAL_SEQUENCE: u32 = 8192;

/// Whether it is JSON that names a model's type or its vocabulary.
pub(crate) fn is_in(source: &Source) -> bool {
    let text = source.text().trim_start();
    text.starts_with('{')
        && ["\"model_type\"", "\"vocab_size\""].iter().any(|key| text.contains(key))
}

/// Reads the file at `path`, or the `config.json` of the folder there.
pub fn read(path: &Path) -> Result<Parsed<Transformer>> {
    parse(&Source::open(if path.is_dir() { path.join("config.json") } else { path.into() })?)
}

/// Reads a file that is already open.
pub fn parse(source: &Source) -> Result<Parsed<Transformer>> {
    let whole: Map<String, Value> = serde_json::from_str(source.text()).map_err(|error| {
        source.error_at(error.line().max(1), format!("expected a model's config.json: {error}"))
    })?;
    // A model that also takes images keeps its language model's keys apart.
    let keys = whole.get("text_config").and_then(Value::as_object).unwrap_or(&whole);
    let config = Config { source, keys };
    let is_set = |key: &&&str| config.get(&[key]).is_some_and(|(_, value)| *value != false);
    let kind = keys.get("model_type").and_then(Value::as_str).unwrap_or_default();
    // MPT's `attn_config` only picks kernels.
    if let Some(key) = FOREIGN.iter().find(is_set).filter(|_| kind != "mpt") {
        let advice = "only plain decoder-only transformers are read; give the dimensions as keys";
        return Err(config.error(key, format!("this model has `{key}`, but {advice}")));
    }

    let mut model = Preset::Llama3_8b.transformer();
    (model.layers, model.hidden) = (config.required(LAYERS)?, config.required(HIDDEN)?);
    (model.heads, model.vocabulary) = (config.required(HEADS)?, config.required(&["vocab_size"])?);
    model.gated = !UNGATED.contains(&kind);
    model.ffn = match config.count(FFN)? {
        None if !model.gated => model.hidden.saturating_mul(4),
        _ => config.required(FFN)?,
    };
    // The library leaves this key out where it is true.
    let outer = Config { source, keys: &whole };
    let tied = ["tie_word_embeddings"];
    model.tied = config.flag(&tied)?.or(outer.flag(&tied)?).unwrap_or(kind != "llama4_text");
    let scaling = keys.get("rope_scaling").and_then(Value::as_object).unwrap_or(keys);
    let original = Config { source, keys: scaling }.count(&["original_max_position_embeddings"])?;
    let longest = original.or(config.count(POSITIONS)?);
    model.sequence = longest.unwrap_or(USUAL_SEQUENCE).min(USUAL_SEQUENCE);
    config.attention(&mut model)?;
    config.experts(&mut model, kind)?;

    let is_windowed = config.flag(&["use_sliding_window"])? != Some(false);
    let window =
        config.count(&["sliding_window"])?.filter(|&it| is_windowed && it < model.sequence);
    let warning = window.map(|tokens| {
        let message = format!("its sliding window of {tokens} tokens is timed as full attention");
        config.error("sliding_window", message).into_warning()
    });
    Ok(Parsed::new(model, Vec::from_iter(warning)))
}

struct Config<'a> {
    source: &'a Source,
    keys: &'a Map<String, Value>,
}

impl Config<'_> {
    fn attention(&self, model: &mut Transformer) -> Result<()> {
        let has_one = self.flag(&["multi_query"])? == Some(true)
            && self.flag(&["new_decoder_architecture"])? != Some(true);
        model.kv_heads = if has_one { 1 } else { self.count(KV_HEADS)?.unwrap_or(model.heads) };
        model.head_dim = self.count(&["v_head_dim", "head_dim"])?;
        model.kv_rank = self.count(&["kv_lora_rank"])?.unwrap_or(0);
        model.query_rank = self.count(&["q_lora_rank"])?.unwrap_or(0);
        model.rope_dim = self.count(&["qk_rope_head_dim"])?.unwrap_or(0);
        Ok(())
    }

    fn experts(&self, model: &mut Transformer, kind: &str) -> Result<()> {
        let Some(experts) = self.count(EXPERTS)?.filter(|&experts| experts > 1) else {
            return Ok(());
        };
        (model.experts, model.top_k) = (experts, self.required(TOP_K)?);
        model.expert_ffn = self.count(&["moe_intermediate_size"])?;
        if let Some(dense) = self.count(&["intermediate_size_mlp"])? {
            (model.expert_ffn, model.ffn) = (Some(model.ffn), dense);
        }
        let width = model.expert_ffn.unwrap_or(model.ffn).max(1);
        let by_width =
            self.count(&["shared_expert_intermediate_size"])?.map(|it| it.div_ceil(width));
        let shared = self.count(&["n_shared_experts", "num_shared_experts"])?.or(by_width);
        model.shared_experts = shared.unwrap_or((kind == "llama4_text").into());
        model.dense_layers = self.count(&["first_k_dense_replace"])?.unwrap_or(0);
        model.experts_every = self.count(EXPERTS_EVERY)?.unwrap_or(1);
        // A group of experts is meant to be one server's.
        let groups = self.count(&["n_group"])?.unwrap_or(1);
        model.node_limit = self.count(&["topk_group"])?.filter(|&most| most < groups).unwrap_or(0);
        Ok(())
    }

    /// The first of `names` that has a value.
    fn get<'n>(&self, names: &[&'n str]) -> Option<(&'n str, &Value)> {
        names.iter().find_map(|&name| Some((name, self.keys.get(name).filter(|it| !it.is_null())?)))
    }

    fn count(&self, names: &[&str]) -> Result<Option<u32>> {
        let is_count = |it: &f64| it.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(it);
        self.typed(names, "a whole number", |value| Some(value.as_f64().filter(is_count)? as u32))
    }

    fn flag(&self, names: &[&str]) -> Result<Option<bool>> {
        self.typed(names, "true or false", Value::as_bool)
    }

    fn typed<T>(
        &self,
        names: &[&str],
        expected: &str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some((name, value)) = self.get(names) else { return Ok(None) };
        let found = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let refuse = || {
            self.error(name, format!("expected {expected} for `{name}`, found {}", quoted(&found)))
        };
        convert(value).ok_or_else(refuse).map(Some)
    }

    fn required(&self, names: &[&str]) -> Result<u32> {
        let missing =
            || self.source.error(format!("expected a model's config.json, with `{}`", names[0]));
        self.count(names)?.ok_or_else(missing)
    }

    /// At the first line that has `key`.
    fn error(&self, key: &str, message: String) -> Error {
        let line = self.source.text().lines().position(|line| line.contains(&format!("\"{key}\"")));
        self.source.error_at(line.unwrap_or(0) + 1, message)
    }
}
