//! What a training job is asked to be.

use packetloom_units::{Bytes, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Efficiency, Flops, Model, Preset, Transformer};
use crate::Gpu;

/// One optimiser step of a transformer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Training {
    /// The model whose dimensions apply where none is given: the path of a Hugging Face
    /// `config.json`, or a preset.
    pub model: Model,
    /// Transformer layers.
    pub layers: Option<u32>,
    /// The width of the residual stream.
    pub hidden: Option<u32>,
    /// The inner width of the feed-forward block.
    pub ffn: Option<u32>,
    /// Whether the feed-forward block is gated, with three matrices rather than two.
    pub gated: Option<bool>,
    /// Attention heads.
    pub heads: Option<u32>,
    /// Key and value heads.
    pub kv_heads: Option<u32>,
    /// The width of a head. By default the model's own, or else `hidden` / `heads`.
    pub head_dim: Option<u32>,
    /// For latent attention: the width to which keys and values are compressed; 0 is none.
    pub kv_rank: Option<u32>,
    /// The same for queries.
    pub query_rank: Option<u32>,
    /// For latent attention: the rotary part that a query and a key have beyond `head_dim`.
    pub rope_dim: Option<u32>,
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
    /// The inner width of one expert. By default the model's own, or else `ffn`.
    pub expert_ffn: Option<u32>,
    /// Further experts that every token visits, and every replica has.
    pub shared_experts: Option<u32>,
    /// How many of the first layers have no experts.
    pub dense_layers: Option<u32>,
    /// Only every so many layers have experts.
    pub experts_every: Option<u32>,
    /// Under `deepep`: the most servers that hold one token's experts; 0 is no limit.
    pub node_limit: Option<u32>,
    /// How tokens reach their experts. By default `deepep` with a `node_limit`, or else `alltoall`.
    pub dispatch: Option<Dispatch>,
    /// The Zipf exponent of the experts' popularity; 0 routes evenly.
    pub expert_skew: f64,
    /// GPUs that share each layer (tensor parallelism).
    pub tp: u32,
    /// Pipeline ranks.
    pub pp: u32,
    /// The stages that each of them holds; more than one interleaves the pipeline.
    pub vpp: u32,
    /// The order of the pipeline's passes.
    pub schedule: PipelineSchedule,
    /// GPUs that share each sequence (context parallelism).
    pub cp: u32,
    /// Replicas (data parallelism). By default as many as the job's GPUs hold.
    pub dp: Option<u32>,
    /// Replicas that share the experts between them (expert parallelism).
    pub ep: u32,
    /// GPUs that share each expert. By default `tp`, or fewer if `ep` leaves no room for that.
    pub etp: Option<u32>,
    /// Microbatches in an iteration, for each replica. By default `pp`, or twice that under
    /// `dualpipe`.
    pub microbatches: Option<u32>,
    /// Sequences in an iteration, over all replicas, in place of `microbatches`.
    pub global_batch: Option<u32>,
    /// Sequences in a microbatch.
    pub microbatch_size: u32,
    /// Whether a tensor-parallel allreduce is split into an allgather and a reduce-scatter.
    pub sequence_parallel: bool,
    /// Whether those run behind the matrices that they feed or follow, as with Megatron's
    /// `--tp-comm-overlap`.
    pub tp_overlap: bool,
    /// What the backward pass computes again, to save memory.
    pub recompute: Recompute,
    /// What the layers' matrices multiply in.
    pub precision: Precision,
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
    /// What one GPU sustains while it computes, in place of the model of `server.gpu`.
    pub gpu_flops: Option<Flops>,
    /// A pipeline rank's compute for one microbatch's forward pass, in place of the estimate.
    pub forward: Option<Time>,
    /// The same for the backward pass. By default twice `forward`, and what is recomputed.
    pub backward: Option<Time>,
    /// What the host needs to launch both passes of a microbatch through a layer. The GPU cannot
    /// be quicker.
    pub host_time: Option<Time>,
    /// The GPU that it runs on.
    #[serde(skip)]
    pub gpu: Gpu,
    /// Replaces that GPU's own.
    #[serde(skip)]
    pub efficiency: Option<Efficiency>,
    /// So does this.
    #[serde(skip)]
    pub gpu_memory: Option<Bytes>,
    /// What the file that `model` names holds.
    #[serde(skip)]
    pub read: Option<Transformer>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            model: Preset::Llama3_8b.into(),
            layers: None,
            hidden: None,
            ffn: None,
            gated: None,
            heads: None,
            kv_heads: None,
            head_dim: None,
            kv_rank: None,
            query_rank: None,
            rope_dim: None,
            vocabulary: None,
            tied: None,
            sequence: None,
            experts: None,
            top_k: None,
            expert_ffn: None,
            shared_experts: None,
            dense_layers: None,
            experts_every: None,
            node_limit: None,
            dispatch: None,
            expert_skew: 0.0,
            tp: 1,
            pp: 1,
            vpp: 1,
            schedule: PipelineSchedule::OneForwardOneBackward,
            cp: 1,
            dp: None,
            ep: 1,
            etp: None,
            microbatches: None,
            global_batch: None,
            microbatch_size: 1,
            sequence_parallel: true,
            tp_overlap: false,
            recompute: Recompute::None,
            precision: Precision::Bf16,
            zero: 0,
            fp32_gradients: true,
            bucket: None,
            overlap: true,
            gpu_flops: None,
            forward: None,
            backward: None,
            host_time: None,
            gpu: Gpu::default(),
            efficiency: None,
            gpu_memory: None,
            read: None,
        }
    }
}

/// The order of a pipeline's passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PipelineSchedule {
    /// One forward pass and one backward pass in turn.
    #[serde(rename = "1f1b", alias = "1F1B")]
    OneForwardOneBackward,
    /// DeepSeek's: microbatches enter at both ends, and a forward and a backward pass overlap.
    #[serde(alias = "DualPipe")]
    Dualpipe,
}

/// What the backward pass computes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Recompute {
    /// Nothing.
    None,
    /// Attention's core, norms and activation functions.
    Selective,
    /// Each layer's forward pass, with its collectives.
    Full,
}

/// What matrices multiply in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// 16 bits.
    Bf16,
    /// 8 bits, but for attention's core and the output layer.
    Fp8,
}

/// How tokens reach their experts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dispatch {
    /// An all-to-all, with a copy of a token for each of its experts.
    Alltoall,
    /// DeepEP's: across the fabric once for each server, and then once for each GPU.
    Deepep,
}
