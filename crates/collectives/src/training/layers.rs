//! One microbatch's way through a block: its compute, and what the GPUs of one stage exchange.
//!
//! What is sent, and what the GPU waits for, is as in Megatron-LM's `tensor_parallel/layers.py`
//! and Transformer Engine's `context_parallel.py`.

use packetloom_units::Bytes;

use super::chain::{Chain, bytes};
use super::compute::Cost;
use super::dispatch::DeepEp;
use super::split::{BYTES_PER_VALUE, Split};
use super::transformer::{Block, BlockKind};
use crate::Operation::{Allgather, Allreduce, Alltoall, ReduceScatter, Sendrecv};
use crate::replica_groups::strided;
use crate::{
    Activity, Call, CommunicatorId, Op, Rank, ReplicaGroups, ScheduleBuilder, ScheduleError,
};

/// The loss takes each token's largest logit, its target's logit and its sum of exponentials.
const LOSS_ALLREDUCES: usize = 3;
const BYTES_PER_LOGIT: f64 = 4.0;
/// DeepEP sends a 32-bit scale with every 128 values in FP8.
const BYTES_PER_SCALED_VALUE: f64 = 1.0 + 4.0 / 128.0;

/// The communicators of one pipeline rank.
#[derive(Clone, Copy)]
pub(super) struct Layers<'a> {
    split: &'a Split<'a>,
    pub dense: ReplicaGroups,
    pub experts: ReplicaGroups,
    context: Option<CommunicatorId>,
    deepep: Option<DeepEp>,
}

/// The groups of the dense weights, and those of the experts.
pub(super) fn replica_groups(
    builder: &mut ScheduleBuilder,
    split: &Split<'_>,
    ranks: &[Rank],
) -> Result<[ReplicaGroups; 2], ScheduleError> {
    let experts = ReplicaGroups::new(builder, ranks, split.etp, split.training.ep)?;
    let tp = split.training.tp;
    Ok([
        if split.etp == tp { experts } else { ReplicaGroups::new(builder, ranks, tp, 1)? },
        experts,
    ])
}

impl<'a> Layers<'a> {
    pub fn new(
        builder: &mut ScheduleBuilder,
        split: &'a Split<'a>,
        ranks: &[Rank],
        domains: &[u32],
    ) -> Result<Self, ScheduleError> {
        let [dense, experts] = replica_groups(builder, split, ranks)?;
        let (tp, cp) = (split.training.tp as usize, split.training.cp as usize);
        let rings = ranks.chunks(tp * cp).flat_map(|replica| strided(replica, tp));
        let context = (cp > 1).then(|| builder.communicator("cp", rings.collect())).transpose()?;
        let deepep = split.uses_deepep() && split.training.ep > 1;
        let deepep = deepep.then(|| DeepEp::new(builder, split, ranks, domains)).transpose()?;
        Ok(Self { split, dense, experts, context, deepep })
    }

    pub fn forward(&self, chain: &mut Chain, block: &Block, cost: Cost) {
        let [first, second] = cost.matrices;
        match block.part {
            BlockKind::Experts => self.through_experts(chain, block, cost.forward_seconds()),
            BlockKind::Embedding => {
                chain.work(cost.rest);
                chain.then(self.summing());
            }
            BlockKind::Output => {
                chain.then(self.gathering(block));
                chain.work(cost.forward_seconds());
                let logits = bytes(self.split.tokens(), BYTES_PER_LOGIT);
                for _ in 0..LOSS_ALLREDUCES {
                    chain.then(self.dense.tensor(Call::new(Allreduce, logits)));
                }
            }
            BlockKind::Attention | BlockKind::FeedForward => {
                self.gather_for(chain, block, first);
                self.attend(chain, block, cost.attention, false);
                chain.work(cost.rest);
                if self.split.overlaps(block) {
                    chain.beside(self.summing(), second);
                } else {
                    chain.work(second);
                    chain.then(self.summing());
                }
            }
        }
    }

    /// The block's first matrix needs its whole input again for its weight gradient. That is
    /// gathered behind its input gradient, which is then summed behind the weight gradient.
    /// With `defers`, the weight gradients take no time here.
    pub fn backward(&self, chain: &mut Chain, block: &Block, cost: Cost, defers: bool) {
        let [first, second] = cost.matrices;
        let weights = if defers { 0.0 } else { 1.0 };
        if block.part == BlockKind::Experts {
            let seconds = cost.forward_seconds() + weights * cost.weight_gradients();
            return self.through_experts(chain, block, seconds);
        }
        if block.part != BlockKind::Output {
            self.gather_for(chain, block, second);
        }
        chain.work(weights * second + cost.rest);
        self.attend(chain, block, cost.attention, true);
        if block.part != BlockKind::Embedding {
            chain.beside(self.gathering(block), first);
            chain.beside(self.summing(), weights * first);
        }
    }

    /// Gathers the input of a matrix that takes `seconds`.
    fn gather_for(&self, chain: &mut Chain, block: &Block, seconds: f64) {
        if self.split.overlaps(block) {
            chain.beside(self.gathering(block), seconds);
        } else {
            chain.then(self.gathering(block));
            chain.work(seconds);
        }
    }

    /// Keys and values go round the context-parallel ranks while attention runs, and going backward
    /// so do their gradients. The steps that compute can hide are sent as one.
    fn attend(&self, chain: &mut Chain, block: &Block, seconds: f64, is_backward: bool) {
        let Some(ring) = self.context.filter(|_| block.part == BlockKind::Attention) else {
            return chain.work(seconds);
        };
        let (training, tokens) = (self.split.training, self.split.tokens());
        let (held, cp) =
            (self.split.transformer.keys_and_values(training.tp), f64::from(training.cp));
        let pass_on = |times: f64| {
            let call = Call::new(Sendrecv, bytes(times * tokens * held, BYTES_PER_VALUE));
            Some(Op::collective(ring, call).counted_as(Activity::Context))
        };
        if is_backward {
            chain.beside(pass_on(2.0 * cp - 3.0), seconds);
            chain.then(pass_on(1.0));
        } else {
            chain.beside(pass_on(cp - 1.0), seconds * (cp - 1.0) / cp);
            chain.work(seconds / cp);
        }
    }

    /// The two passes send alike, since experts keep the input that was gathered for them.
    fn through_experts(&self, chain: &mut Chain, block: &Block, seconds: f64) {
        let Split { training, transformer, etp, .. } = self.split;
        let values = self.split.own_tokens() * f64::from(transformer.hidden);
        let copies = bytes(values * f64::from(transformer.top_k), BYTES_PER_VALUE);
        let exchange = |chain: &mut Chain, returning: bool| match &self.deepep {
            Some(deepep) => {
                let is_narrow = self.split.is_fp8(block) && !returning;
                let each = if is_narrow { BYTES_PER_SCALED_VALUE } else { BYTES_PER_VALUE };
                deepep.exchange(chain, values * each, returning);
            }
            None => {
                let call = Call { skew: training.expert_skew, ..Call::new(Alltoall, copies) };
                chain.then(self.experts.expert(Call { returning, ..call }));
            }
        };
        let among_parts = |operation, size| self.experts.tensor(Call::new(operation, size));
        exchange(chain, false);
        if training.sequence_parallel {
            let gathered = copies.saturating_mul((*etp).into());
            chain.then(among_parts(Allgather, gathered));
            chain.work(seconds);
            chain.then(among_parts(ReduceScatter, gathered));
        } else {
            chain.work(seconds);
            chain.then(among_parts(Allreduce, copies));
        }
        exchange(chain, true);
    }

    fn gathering(&self, block: &Block) -> Option<Op> {
        let size = self.activation(self.split.input_bytes(block));
        let op = self.dense.tensor(Call::new(Allgather, size));
        op.filter(|_| self.split.training.sequence_parallel)
    }

    fn summing(&self) -> Option<Op> {
        let operation =
            if self.split.training.sequence_parallel { ReduceScatter } else { Allreduce };
        self.dense.tensor(Call::new(operation, self.activation(BYTES_PER_VALUE)))
    }

    /// What one microbatch carries from block to block.
    fn activation(&self, each: f64) -> Bytes {
        bytes(self.split.tokens() * f64::from(self.split.transformer.hidden), each)
    }
}
