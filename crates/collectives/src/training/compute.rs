//! How long a GPU computes: arithmetic at a share of its peak, plus the bytes that it moves.

use packetloom_units::Time;

use super::split::{BYTES_PER_VALUE, Split};
use super::transformer::{Block, BlockKind};
use super::{Recompute, Training};
use crate::{Generation, Gpu};

/// What kernels reach of a GPU's data sheet. These are all the fitted constants of its compute.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Efficiency {
    /// A matrix product's share of the bf16 peak.
    pub matrix: f64,
    /// The same in FP8, of the FP8 peak.
    pub fp8: f64,
    /// Attention's share of the bf16 peak, for the half that is not masked.
    pub attention: f64,
    /// The share of the memory's bandwidth that the work between matrices reaches.
    pub memory: f64,
    /// A tensor-parallel collective that runs behind compute delays it by as much as reading its
    /// bytes at this share of that bandwidth would.
    pub overlap: f64,
}

impl Efficiency {
    /// As fitted to published steps by the validation suite `all-steps`.
    pub fn of(gpu: Gpu) -> Self {
        let [matrix, fp8, attention] = match gpu.generation() {
            Generation::Ampere => [0.75, 0.75, 0.33],
            Generation::Hopper => [0.64, 0.64, 0.33],
            Generation::Blackwell => [0.53, 0.48, 0.30],
        };
        Self { matrix, fp8, attention, memory: 0.47, overlap: 0.20 }
    }
}

/// Of a norm's input and output, and of a residual sum's two inputs and output.
const RESIDUAL_BYTES: f64 = 5.0 * BYTES_PER_VALUE;
/// A logit is read, and then written and read in 32 bits.
const LOGIT_BYTES: f64 = BYTES_PER_VALUE + 8.0;
/// A matrix's input is read in 16 bits, and written in 8 both as it is and transposed.
const CASTING_BYTES: f64 = BYTES_PER_VALUE + 2.0;
/// Adam reads and writes a 32-bit weight and two moments, and writes the 16-bit weight.
const ADAM_BYTES: f64 = 2.0 * 12.0 + BYTES_PER_VALUE;
/// FlashAttention's backward pass has five matrix products for the forward pass's two.
const ATTENTION_BACKWARD: f64 = 2.5;
/// DeepSeek gives 20 of 132 multiprocessors to the all-to-alls that run beside compute.
const LEFT_BY_ALLTOALLS: f64 = 112.0 / 132.0;

/// The seconds of one pass of a microbatch through a block, on one GPU.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    /// Of the first and the second matrix. Going backward, of each of their two gradients.
    pub matrices: [f64; 2],
    pub attention: f64,
    /// Of the work between them.
    pub rest: f64,
}

/// A block's passes.
#[derive(Clone, Copy)]
pub(super) struct Costs {
    pub forward: Cost,
    /// The forward pass as the backward pass repeats it, under full recomputation.
    pub again: Option<Cost>,
    pub backward: Cost,
}

impl Cost {
    pub fn forward_seconds(&self) -> f64 {
        self.matrices[0] + self.matrices[1] + self.attention + self.rest
    }

    /// The part of a backward pass that no other stage waits for.
    pub fn weight_gradients(&self) -> f64 {
        self.matrices[0] + self.matrices[1]
    }

    fn times(self, factor: f64) -> Self {
        let Self { matrices, attention, rest } = self;
        let matrices = matrices.map(|matrix| matrix * factor);
        Self { matrices, attention: attention * factor, rest: rest * factor }
    }
}

impl Costs {
    fn backward_seconds(&self) -> f64 {
        let again = self.again.map_or(0.0, |cost| cost.forward_seconds());
        again + self.backward.forward_seconds() + self.backward.weight_gradients()
    }
}

/// The costs of a stage's blocks.
pub(super) fn of_stage(split: &Split<'_>, blocks: &[Block]) -> Vec<Costs> {
    let Training { forward, backward, .. } = *split.training;
    let mut all = Vec::from_iter(blocks.iter().map(|block| of_block(split, block)));
    if all.iter().all(|costs| costs.forward.forward_seconds() == 0.0) && forward.is_some() {
        // A stage that is only the embedding has no arithmetic to share its stated time by.
        (all[0].forward.rest, all[0].backward.rest) = (1.0, 2.0);
    }
    let factor = |stated: Option<Time>, seconds: f64| {
        let stated = stated.filter(|_| seconds > 0.0)?;
        Some(stated.as_secs_f64() / f64::from(split.vpp) / seconds)
    };
    let ahead = factor(forward, all.iter().map(|costs| costs.forward.forward_seconds()).sum());
    let back = factor(backward, all.iter().map(Costs::backward_seconds).sum()).or(ahead);
    let (ahead, back) = (ahead.unwrap_or(1.0), back.unwrap_or(1.0));
    for costs in &mut all {
        costs.forward = costs.forward.times(ahead);
        costs.again = costs.again.map(|cost| cost.times(back));
        costs.backward = costs.backward.times(back);
    }
    all
}

/// The seconds of the optimiser's step for `block`. Stated speeds and times are taken to include it.
pub(super) fn optimiser(split: &Split<'_>, block: &Block) -> f64 {
    let training = split.training;
    if !is_modelled(training) {
        return 0.0;
    }
    // A gradient is read for the norm, and again for the update.
    let bytes = split.shard(block, 1) * (ADAM_BYTES + 2.0 * training.gradient_bytes());
    time_to_move(training, bytes)
}

fn is_modelled(training: &Training) -> bool {
    training.gpu_flops.is_none() && training.forward.is_none()
}

fn efficiency(training: &Training) -> Efficiency {
    training.efficiency.unwrap_or(Efficiency::of(training.gpu))
}

fn of_block(split: &Split<'_>, block: &Block) -> Costs {
    let training = split.training;
    let crowding = if split.is_dual() && training.ep > 1 { 1.0 / LEFT_BY_ALLTOALLS } else { 1.0 };
    let (mut forward, attention_backward) = if is_modelled(training) {
        (modelled(split, block).times(crowding), ATTENTION_BACKWARD)
    } else {
        let flops = training.gpu_flops.map_or(1.0, |flops| flops.per_second());
        let each = split.tokens() / f64::from(training.tp) / flops;
        let matrices = block.met.map(|weights| 2.0 * weights * each);
        (Cost { matrices, attention: block.scores * each, rest: 0.0 }, 2.0)
    };
    let recompute = if block.is_in_a_layer() { training.recompute } else { Recompute::None };
    let repeats = if recompute == Recompute::Selective { 1.0 } else { 0.0 };
    let extra = |overlapping: f64| (copying(split, block) + overlapping) * crowding;
    let [ahead, back] =
        if is_modelled(training) { overlapping(split, block).map(extra) } else { [0.0; 2] };
    let backward = Cost {
        attention: forward.attention * (attention_backward + repeats),
        rest: forward.rest * (2.0 + repeats) + back,
        ..forward
    };
    forward.rest += ahead;
    Costs { forward, again: (recompute == Recompute::Full).then_some(forward), backward }
}

/// What each pass loses to the tensor-parallel collectives that run behind it, which take
/// multiprocessors and memory bandwidth.
fn overlapping(split: &Split<'_>, block: &Block) -> [f64; 2] {
    if matches!(block.part, BlockKind::Embedding | BlockKind::Experts) {
        return [0.0; 2];
    }
    let (training, gathered) = (split.training, split.input_bytes(block));
    let values = split.tokens() * f64::from(split.transformer.hidden);
    let rate = efficiency(training).overlap * training.gpu.data_sheet().memory_bandwidth;
    let each = values * (1.0 - 1.0 / f64::from(training.tp)) / rate;
    let pair = gathered + BYTES_PER_VALUE;
    if split.overlaps(block) { [pair, pair + gathered] } else { [0.0, pair] }
        .map(|bytes| bytes * each)
}

fn modelled(split: &Split<'_>, block: &Block) -> Cost {
    let training = split.training;
    let (sheet, efficiency) = (training.gpu.data_sheet(), efficiency(training));
    let (hidden, top_k) = (f64::from(split.transformer.hidden), f64::from(split.transformer.top_k));
    // A GPU's part of the inner values and of the arithmetic, counted in whole tokens.
    let part = split.tokens() / f64::from(training.tp);
    let is_routed = block.part == BlockKind::Experts;
    let rows = if is_routed { part * top_k * f64::from(split.etp) } else { split.tokens() };
    let fp8 = sheet.fp8_flops.filter(|_| split.is_fp8(block));
    let flops = fp8.map_or(efficiency.matrix * sheet.bf16_flops, |peak| efficiency.fp8 * peak);
    let matrices = [0, 1].map(|index| {
        let met = block.met[index];
        if met == 0.0 {
            return 0.0;
        }
        let weights = split.weights(block) * met / (block.met[0] + block.met[1]);
        let operands = weights + rows * hidden + part * block.inner[index];
        2.0 * met * part / flops + BYTES_PER_VALUE * operands / sheet.memory_bandwidth
    });

    let each_inner = if block.part == BlockKind::Output { LOGIT_BYTES } else { BYTES_PER_VALUE };
    let bytes = hidden * split.own_tokens() * RESIDUAL_BYTES
        + part * (block.inner[0] + block.inner[1]) * each_inner;
    Cost {
        matrices,
        attention: part * block.scores / 2.0 / (efficiency.attention * sheet.bf16_flops),
        rest: time_to_move(training, bytes),
    }
}

/// What each pass spends casting to FP8, and sorting tokens by expert and back.
fn copying(split: &Split<'_>, block: &Block) -> f64 {
    let own = split.own_tokens() * f64::from(split.transformer.hidden);
    let routed = if block.part == BlockKind::Experts {
        own * f64::from(split.transformer.top_k)
    } else {
        0.0
    };
    // DeepEP casts a token before it is copied for its experts.
    let (inputs, each_input) = match split.uses_deepep() {
        true => (own, split.input_bytes(block)),
        false => (own.max(routed), BYTES_PER_VALUE),
    };
    let inner = split.tokens() / f64::from(split.training.tp) * block.inner[1];
    let cast = if split.is_fp8(block) { (inputs + inner) * CASTING_BYTES } else { 0.0 };
    time_to_move(split.training, cast + 2.0 * routed * (each_input + BYTES_PER_VALUE))
}

fn time_to_move(training: &Training, bytes: f64) -> f64 {
    bytes / (efficiency(training).memory * training.gpu.data_sheet().memory_bandwidth)
}
