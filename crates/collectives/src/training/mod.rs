//! The traffic of training a transformer, from its dimensions and how it is split over GPUs.
//!
//! Ranks are numbered as in Megatron-LM: tensor-parallel neighbours first, then data-parallel
//! replicas, then pipeline stages.

mod buckets;
mod flops;
mod stage;
mod transformer;

use packetloom_units::{Bytes, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use flops::Flops;
pub use transformer::Preset;
use transformer::Transformer;

use crate::{Call, Schedule, ScheduleBuilder, ScheduleError};

/// One optimiser step of a transformer, with 16-bit weights and activations.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Training {
    /// The model whose dimensions apply where none is given.
    pub model: Preset,
    /// Transformer layers.
    pub layers: Option<u32>,
    /// The width of the residual stream.
    pub hidden: Option<u32>,
    /// The inner width of the feed-forward block, or of one expert.
    pub ffn: Option<u32>,
    /// Whether the feed-forward block is gated, with three matrices rather than two.
    pub gated: Option<bool>,
    /// Attention heads.
    pub heads: Option<u32>,
    /// Key and value heads.
    pub kv_heads: Option<u32>,
    /// Tokens in the vocabulary.
    pub vocabulary: Option<u32>,
    /// Whether the output layer shares the embedding's weights.
    pub tied: Option<bool>,
    /// Tokens in a sequence.
    pub sequence: Option<u32>,
    /// Experts in each layer; 1 is a dense model.
    pub experts: Option<u32>,
    /// Experts that each token visits.
    pub top_k: Option<u32>,
    /// The Zipf exponent of the experts' popularity; 0 routes evenly.
    pub expert_skew: f64,
    /// GPUs that share each layer (tensor parallelism).
    pub tp: u32,
    /// Pipeline stages.
    pub pp: u32,
    /// Replicas (data parallelism). By default as many as the job's GPUs hold.
    pub dp: Option<u32>,
    /// Replicas that share the experts between them (expert parallelism).
    pub ep: u32,
    /// Microbatches in an iteration, for each replica. By default one for each stage.
    pub microbatches: Option<u32>,
    /// Sequences in a microbatch.
    pub microbatch_size: u32,
    /// Whether a tensor-parallel allreduce is split into an allgather and a reduce-scatter.
    pub sequence_parallel: bool,
    /// What the replicas shard: 0 nothing, 1 optimiser state, 2 gradients too, 3 parameters too
    /// (FSDP).
    pub zero: u8,
    /// Whether gradients are reduced in 32 bits, as Megatron does for bf16 weights, or in 16.
    pub fp32_gradients: bool,
    /// Layers' gradients are gathered up to at least this size before they are sent. By default
    /// those of 40 million weights, or of a million for each replica if that is more.
    pub bucket: Option<Bytes>,
    /// Whether data-parallel collectives run in the background of compute.
    pub overlap: bool,
    /// What one GPU sustains while it computes.
    pub gpu_flops: Flops,
    /// A stage's compute for one microbatch's forward pass, in place of the estimate.
    pub forward: Option<Time>,
    /// The same for the backward pass. By default twice the forward pass.
    pub backward: Option<Time>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            model: Preset::Llama3_8b,
            layers: None,
            hidden: None,
            ffn: None,
            gated: None,
            heads: None,
            kv_heads: None,
            vocabulary: None,
            tied: None,
            sequence: None,
            experts: None,
            top_k: None,
            expert_skew: 0.0,
            tp: 1,
            pp: 1,
            dp: None,
            ep: 1,
            microbatches: None,
            microbatch_size: 1,
            sequence_parallel: true,
            zero: 0,
            fp32_gradients: true,
            bucket: None,
            overlap: true,
            gpu_flops: Flops::from_tera(500),
            forward: None,
            backward: None,
        }
    }
}

const MAX_RANKS: u64 = 1 << 22;
/// Each pass of a microbatch through a layer is up to twenty operations of a script.
const MAX_LAYER_PASSES: u64 = 1 << 19;

impl Training {
    /// One iteration. `gpus` is the size of the job, if that is stated apart from `dp`.
    pub fn schedule(&self, gpus: Option<u32>) -> Result<Schedule, ScheduleError> {
        let transformer = Transformer::new(self);
        self.check(&transformer).map_err(ScheduleError::new)?;
        let dp = self.replicas(gpus).map_err(ScheduleError::new)?;
        let mut builder = ScheduleBuilder::new(self.tp * self.pp * dp);
        stage::add_all(&mut builder, self, &transformer.padded(self.tp), dp)?;
        builder.build()
    }

    /// The model's weights, without norms, biases and routers.
    pub fn parameters(&self) -> u64 {
        Transformer::new(self).parameters()
    }

    fn gradient_bytes(&self) -> f64 {
        if self.fp32_gradients { 4.0 } else { 2.0 }
    }

    fn microbatch_count(&self) -> u32 {
        self.microbatches.unwrap_or(self.pp)
    }

    fn replicas(&self, gpus: Option<u32>) -> Result<u32, String> {
        let Self { tp, pp, ep, .. } = *self;
        let replica = u64::from(tp) * u64::from(pp);
        let filling = gpus.map(|gpus| (u64::from(gpus) / replica).max(1) as u32);
        let dp = self.dp.or(filling).unwrap_or(ep);
        let ranks = replica.saturating_mul(dp.into());
        let product = format!("tp × pp × dp is {tp} × {pp} × {dp} = {ranks}");
        match gpus {
            Some(gpus) if ranks != u64::from(gpus) => {
                Err(format!("{product}, but the job has {gpus} GPUs"))
            }
            _ if ranks > MAX_RANKS => {
                Err(format!("{product}, above the limit of {MAX_RANKS} GPUs"))
            }
            _ if !dp.is_multiple_of(ep) => Err(format!("ep ({ep}) must divide dp ({dp})")),
            _ => Ok(dp),
        }
    }

    fn check(&self, transformer: &Transformer) -> Result<(), String> {
        let Self { tp, pp, ep, zero, expert_skew, .. } = *self;
        let Transformer { layers, heads, experts, top_k, .. } = *transformer;
        let counts = [
            ("tp", tp),
            ("pp", pp),
            ("dp", self.dp.unwrap_or(1)),
            ("ep", ep),
            ("microbatches", self.microbatch_count()),
            ("microbatch_size", self.microbatch_size),
        ];
        let mut counts = counts.into_iter().chain(transformer.dimensions());
        if let Some((key, _)) = counts.find(|&(_, count)| count == 0) {
            return Err(format!("{key} must be at least 1"));
        }
        let passes = u64::from(layers) * u64::from(self.microbatch_count());
        let rules = [
            (pp <= layers, format!("pp ({pp}) cannot exceed the {layers} layers")),
            (heads.is_multiple_of(tp), format!("tp ({tp}) must divide the {heads} heads")),
            (experts.is_multiple_of(ep), format!("ep ({ep}) must divide experts ({experts})")),
            (top_k <= experts, format!("top_k ({top_k}) cannot exceed experts ({experts})")),
            (zero <= 3, format!("zero must be 0, 1, 2 or 3, not {zero}")),
            (
                (0.0..=Call::MAX_SKEW).contains(&expert_skew),
                format!("expert_skew must be from 0 to {}", Call::MAX_SKEW),
            ),
            (
                passes <= MAX_LAYER_PASSES,
                format!("layers × microbatches is {passes}, above the limit of {MAX_LAYER_PASSES}"),
            ),
        ];
        rules.into_iter().try_for_each(|(holds, problem)| holds.then_some(()).ok_or(problem))
    }
}
