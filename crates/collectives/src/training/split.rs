//! How a job's model and batch are split over its GPUs, with every default settled and checked.

use super::transformer::{Block, BlockKind, Transformer};
use super::{Dispatch, PipelineSchedule, Precision, Training};
use crate::Call;
use crate::plan::fraction;

const MAX_RANKS: u64 = 1 << 22;
/// Each pass of a microbatch through a layer is some twenty operations of a script.
const MAX_LAYER_PASSES: u64 = 1 << 19;
const MAX_TOP_K: u32 = 1024;

/// Of a weight or an activation.
pub(super) const BYTES_PER_VALUE: f64 = 2.0;

/// A *stage* is a run of layers, and a *pipeline rank* the GPUs that hold some stages, its *chunks*.
pub(super) struct Split<'a> {
    pub training: &'a Training,
    /// With its vocabulary padded.
    pub transformer: Transformer,
    /// The GPUs of one pipeline rank.
    pub width: u32,
    pub dp: u32,
    pub etp: u32,
    pub vpp: u32,
    pub microbatches: u32,
}

impl<'a> Split<'a> {
    /// `gpus` is the size of the job, if that is stated apart from `dp`.
    pub fn new(training: &'a Training, gpus: Option<u32>) -> Result<Self, String> {
        let Training { tp, pp, cp, .. } = *training;
        let transformer = Transformer::new(training)?;
        check_model(training, &transformer)?;
        let dp = replicas(training, gpus)?;
        let split = Self {
            training,
            transformer: transformer.padded(tp),
            width: tp * cp * dp,
            dp,
            etp: expert_tp(training, dp)?,
            vpp: if pp > 1 { training.vpp } else { 1 },
            microbatches: microbatches(training, dp)?,
        };
        split.check_pipeline()?;
        Ok(split)
    }

    pub fn ranks(&self) -> u32 {
        self.width * self.training.pp
    }

    pub fn stages(&self) -> u32 {
        self.training.pp * self.vpp
    }

    pub fn is_dual(&self) -> bool {
        self.training.schedule == PipelineSchedule::Dualpipe
    }

    pub fn uses_deepep(&self) -> bool {
        let is_limited = self.transformer.node_limit > 0;
        self.training.dispatch.map_or(is_limited, |dispatch| dispatch == Dispatch::Deepep)
    }

    /// The stage of each chunk of pipeline rank `rank`.
    pub fn stages_of(&self, rank: u32) -> Vec<u32> {
        let pp = self.training.pp;
        if self.is_dual() {
            return vec![rank, pp - 1 - rank];
        }
        (0..self.vpp).map(|chunk| chunk * pp + rank).collect()
    }

    /// The pipeline rank at which the microbatches of someone's `chunk` pass through `stage`.
    pub fn rank_of(&self, stage: u32, chunk: usize) -> u32 {
        let pp = self.training.pp;
        if self.is_dual() && chunk == 1 { pp - 1 - stage } else { stage % pp }
    }

    /// Layers that do not divide evenly are dealt out with the embedding and the output layer
    /// counted as one each, which is how Llama 3's 126 make 128 stages.
    pub fn blocks_of(&self, stage: u32) -> Vec<Block> {
        let (layers, stages) = (self.transformer.layers, self.stages());
        let extra = u32::from(!layers.is_multiple_of(stages));
        let edge = |stage| {
            let place = fraction((layers + 2 * extra).into(), stage, stages) as u32;
            place.saturating_sub(extra).min(layers)
        };
        self.transformer.blocks(edge(stage)..edge(stage + 1), [stage == 0, stage + 1 == stages])
    }

    /// Of one microbatch, on one context-parallel rank.
    pub fn tokens(&self) -> f64 {
        let Training { microbatch_size, cp, .. } = *self.training;
        f64::from(self.transformer.sequence) * f64::from(microbatch_size) / f64::from(cp)
    }

    /// Those of them that one GPU holds between two blocks.
    pub fn own_tokens(&self) -> f64 {
        let Training { sequence_parallel, tp, .. } = *self.training;
        self.tokens() / if sequence_parallel { tp.into() } else { 1.0 }
    }

    /// One GPU's part of the weights of `block`.
    pub fn weights(&self, block: &Block) -> f64 {
        block.weights / f64::from(self.holders(block))
    }

    /// How many GPUs have the same part.
    pub fn copies(&self, block: &Block) -> f64 {
        f64::from(self.width / self.holders(block)) * if self.is_dual() { 2.0 } else { 1.0 }
    }

    /// The weights of `block` that one GPU holds if they are sharded from this `zero` on.
    pub fn shard(&self, block: &Block, zero: u8) -> f64 {
        self.weights(block) / if self.training.zero >= zero { self.copies(block) } else { 1.0 }
    }

    /// Whether the matrices of `block` multiply in FP8.
    pub fn is_fp8(&self, block: &Block) -> bool {
        self.training.precision == Precision::Fp8 && block.is_in_a_layer()
    }

    /// Of each value that goes into them. It is cast before it is gathered or kept.
    pub fn input_bytes(&self, block: &Block) -> f64 {
        if self.is_fp8(block) { 1.0 } else { BYTES_PER_VALUE }
    }

    /// Whether all the tensor-parallel collectives of `block` run behind its matrices.
    pub fn overlaps(&self, block: &Block) -> bool {
        self.training.tp_overlap && self.training.sequence_parallel && block.is_in_a_layer()
    }

    fn holders(&self, block: &Block) -> u32 {
        match block.part {
            BlockKind::Experts => self.etp * self.training.ep,
            _ => self.training.tp,
        }
    }

    fn check_pipeline(&self) -> Result<(), String> {
        let Self { vpp, microbatches, .. } = *self;
        let (pp, layers) = (self.training.pp, self.transformer.layers);
        let passes = u64::from(layers) * u64::from(microbatches);
        first_broken([
            (pp <= layers, format!("pp ({pp}) cannot exceed the {layers} layers")),
            (
                u64::from(pp) * u64::from(vpp) <= u64::from(layers) + 2,
                format!(
                    "pp × vpp ({pp} × {vpp}) cannot exceed the {layers} layers, the embedding and \
                     the output layer"
                ),
            ),
            (
                passes <= MAX_LAYER_PASSES,
                format!("layers × microbatches is {passes}, above the limit of {MAX_LAYER_PASSES}"),
            ),
        ])?;
        if !self.is_dual() {
            return Ok(());
        }
        first_broken([
            (pp.is_multiple_of(2), format!("dualpipe needs an even pp, not {pp}")),
            (vpp == 1, format!("dualpipe is not interleaved, so vpp must be 1, not {vpp}")),
            (self.training.zero <= 1, "dualpipe needs a zero of 0 or 1".into()),
            (
                microbatches.is_multiple_of(2) && microbatches >= 2 * pp,
                format!(
                    "dualpipe needs an even number of microbatches and at least 2 × pp ({}), not \
                     {microbatches}",
                    2 * pp
                ),
            ),
        ])
    }
}

fn check_model(training: &Training, transformer: &Transformer) -> Result<(), String> {
    let Training { tp, cp, ep, zero, expert_skew, gpu, .. } = *training;
    let Transformer { heads, experts, top_k, sequence, .. } = *transformer;
    let counts = [
        ("tp", tp),
        ("pp", training.pp),
        ("vpp", training.vpp),
        ("cp", cp),
        ("dp", training.dp.unwrap_or(1)),
        ("ep", ep),
        ("etp", training.etp.unwrap_or(1)),
        ("microbatches", training.microbatches.unwrap_or(1)),
        ("global_batch", training.global_batch.unwrap_or(1)),
        ("microbatch_size", training.microbatch_size),
    ];
    let mut counts = counts.into_iter().chain(transformer.dimensions());
    if let Some((key, _)) = counts.find(|&(_, count)| count == 0) {
        return Err(format!("{key} must be at least 1"));
    }
    first_broken([
        (heads.is_multiple_of(tp), format!("tp ({tp}) must divide the {heads} heads")),
        (sequence.is_multiple_of(cp), format!("cp ({cp}) must divide sequence ({sequence})")),
        (experts.is_multiple_of(ep), format!("ep ({ep}) must divide experts ({experts})")),
        (top_k <= experts, format!("top_k ({top_k}) cannot exceed experts ({experts})")),
        (top_k <= MAX_TOP_K, format!("top_k is {top_k}, above the limit of {MAX_TOP_K}")),
        (zero <= 3, format!("zero must be 0, 1, 2 or 3, not {zero}")),
        (
            (0.0..=Call::MAX_SKEW).contains(&expert_skew),
            format!("expert_skew must be from 0 to {}", Call::MAX_SKEW),
        ),
        (
            training.precision != Precision::Fp8 || gpu.data_sheet().fp8_flops.is_some(),
            format!("the {gpu:?} has no FP8, so precision must be bf16"),
        ),
    ])
}

fn replicas(training: &Training, gpus: Option<u32>) -> Result<u32, String> {
    let Training { tp, pp, cp, ep, .. } = *training;
    let replica = (u64::from(tp) * u64::from(cp)).saturating_mul(pp.into());
    let filling = gpus.map(|gpus| (u64::from(gpus) / replica).max(1) as u32);
    let expert_set = ep.saturating_mul(training.etp.unwrap_or(tp));
    let fewest = expert_set / gcd(expert_set, tp.saturating_mul(cp));
    let dp = training.dp.or(filling).unwrap_or(fewest);
    let ranks = replica.saturating_mul(dp.into());
    let (keys, values) = match cp {
        1 => ("tp × pp", format!("{tp} × {pp}")),
        _ => ("tp × cp × pp", format!("{tp} × {cp} × {pp}")),
    };
    let product = format!("{keys} × dp is {values} × {dp} = {ranks}");
    match gpus {
        Some(gpus) if ranks != u64::from(gpus) && training.dp.is_none() => {
            Err(format!("the job has {gpus} GPUs, which is no multiple of {keys} ({values})"))
        }
        Some(gpus) if ranks != u64::from(gpus) => {
            Err(format!("{product}, but the job has {gpus} GPUs"))
        }
        _ if ranks > MAX_RANKS => Err(format!("{product}, above the limit of {MAX_RANKS} GPUs")),
        _ => Ok(dp),
    }
}

fn expert_tp(training: &Training, dp: u32) -> Result<u32, String> {
    let Training { tp, cp, ep, .. } = *training;
    let width = tp * cp * dp;
    let etp = training.etp.unwrap_or(gcd(tp, width / ep));
    first_broken([
        (
            width.is_multiple_of(ep),
            format!("ep ({ep}) must divide tp × cp × dp ({tp} × {cp} × {dp})"),
        ),
        (
            (width / ep).is_multiple_of(etp),
            format!("ep × etp ({ep} × {etp}) must divide tp × cp × dp ({tp} × {cp} × {dp})"),
        ),
        (
            etp == tp || training.sequence_parallel,
            format!(
                "experts that are split over {etp} GPUs, not tp ({tp}), need sequence_parallel"
            ),
        ),
    ])?;
    Ok(etp)
}

fn microbatches(training: &Training, dp: u32) -> Result<u32, String> {
    let Training { pp, microbatch_size: size, .. } = *training;
    let Some(batch) = training.global_batch else {
        let fills = if training.schedule == PipelineSchedule::Dualpipe { 2 * pp } else { pp };
        return Ok(training.microbatches.unwrap_or(fills));
    };
    let at_once = u64::from(dp) * u64::from(size);
    if !u64::from(batch).is_multiple_of(at_once) {
        return Err(format!(
            "global_batch ({batch}) must be a multiple of dp × microbatch_size ({dp} × {size})"
        ));
    }
    let count = (u64::from(batch) / at_once) as u32;
    match training.microbatches {
        Some(stated) if stated != count => Err(format!(
            "global_batch ({batch}) makes {count} microbatches, not {stated}; give only one of the two"
        )),
        _ => Ok(count),
    }
}

fn first_broken<const N: usize>(rules: [(bool, String); N]) -> Result<(), String> {
    rules.into_iter().try_for_each(|(holds, problem)| holds.then_some(()).ok_or(problem))
}

pub(super) fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
