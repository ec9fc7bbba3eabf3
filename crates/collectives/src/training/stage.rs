//! The script of one pipeline stage, which all of the stage's ranks share.
//!
//! What is sent, and what the GPU waits for, is as in Megatron-LM's `tensor_parallel/layers.py`,
//! `pipeline_parallel/schedules.py` and `distributed/`.

use packetloom_units::{Bytes, Time};

use super::Training;
use super::buckets::{self, Bucket};
use super::transformer::{Block, BlockKind, Transformer};
use crate::Operation::{Allgather, Allreduce, Alltoall, ReduceScatter};
use crate::plan::fraction;
use crate::{
    Activity, Call, CommunicatorId, Op, OpId, Operation, Rank, ReplicaGroups, ScheduleBuilder,
    ScheduleError, Script,
};

/// Of a weight or an activation.
const BYTES_PER_VALUE: f64 = 2.0;
/// The loss takes each token's largest logit, its target's logit and its sum of exponentials.
const LOSS_ALLREDUCES: usize = 3;
const BYTES_PER_LOGIT: f64 = 4.0;

/// Adds every stage to `builder`, on the one-forward-one-backward (1F1B) schedule.
pub(super) fn add_all(
    builder: &mut ScheduleBuilder,
    training: &Training,
    transformer: &Transformer,
    dp: u32,
) -> Result<(), ScheduleError> {
    let (width, last) = (training.tp * dp, training.pp - 1);
    let ends = || (0..width).map(|rank| vec![rank, last * width + rank]).collect();
    let is_shared = transformer.tied && last > 0;
    let embedding = is_shared.then(|| builder.communicator("embedding", ends())).transpose()?;
    (0..=last).try_for_each(|number| {
        let embedding = embedding.filter(|_| number == 0 || number == last);
        add(builder, training, transformer, dp, number, embedding)
    })
}

/// `embedding` joins the stage to the other one that holds a copy of the tied embedding.
fn add(
    builder: &mut ScheduleBuilder,
    training: &Training,
    transformer: &Transformer,
    dp: u32,
    number: u32,
    embedding: Option<CommunicatorId>,
) -> Result<(), ScheduleError> {
    let width = training.tp * dp;
    let ranks: Vec<Rank> = (number * width..(number + 1) * width).collect();
    let first_layer = |stage| fraction(transformer.layers.into(), stage, training.pp) as u32;
    let blocks = transformer.blocks(first_layer(number)..first_layer(number + 1));
    let tokens = f64::from(transformer.sequence) * f64::from(training.microbatch_size);
    let mut stage = Stage {
        training,
        groups: ReplicaGroups::new(builder, &ranks, training.tp, training.ep)?,
        previous: ranks[0].checked_sub(width),
        next: (number + 1 < training.pp).then(|| ranks[0] + width),
        activation: bytes(tokens * f64::from(transformer.hidden), BYTES_PER_VALUE),
        logits: bytes(tokens, BYTES_PER_LOGIT),
        top_k: transformer.top_k.into(),
        times: compute_times(&blocks, tokens, training),
        buckets: buckets::of_stage(&blocks, training, dp, number),
        blocks,
        script: Script::default(),
        awaited: Vec::new(),
        sending: None,
        reducing: Vec::new(),
    };

    let microbatches = training.microbatch_count();
    let warm_up = (training.pp - 1 - number).min(microbatches);
    (0..warm_up).for_each(|microbatch| stage.forward(microbatch));
    for microbatch in 0..microbatches {
        if microbatch + warm_up < microbatches {
            stage.forward(microbatch + warm_up);
        }
        stage.backward(microbatch);
    }
    if let Some(communicator) = embedding {
        let shards = training.tp * if training.zero >= 2 { dp } else { 1 };
        stage.sum_embedding(communicator, transformer.embedding().weights / f64::from(shards));
    }
    builder.assign(&ranks, stage.script)
}

struct Stage<'a> {
    training: &'a Training,
    groups: ReplicaGroups,
    previous: Option<Rank>,
    next: Option<Rank>,
    /// What one microbatch carries from layer to layer.
    activation: Bytes,
    /// One logit for each token of a microbatch.
    logits: Bytes,
    top_k: u64,
    blocks: Vec<Block>,
    /// Of each block, by [`Pass`].
    times: [Vec<Time>; 2],
    buckets: Vec<Bucket>,
    script: Script,
    /// What the GPU's next operation waits for.
    awaited: Vec<OpId>,
    /// The last pass's send, which runs beside the next pass's receive and before its compute.
    sending: Option<OpId>,
    /// The last pass's reductions that run in the background.
    reducing: Vec<OpId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Forward,
    Backward,
}

impl Stage<'_> {
    fn forward(&mut self, microbatch: u32) {
        let gathers = self.training.zero == 3 || (self.training.zero > 0 && microbatch == 0);
        self.pass(Pass::Forward, microbatch, gathers, None);
    }

    fn backward(&mut self, microbatch: u32) {
        let is_last = microbatch + 1 == self.training.microbatch_count();
        let reduction = match self.training.zero {
            0 => is_last.then_some(Allreduce),
            1 => is_last.then_some(ReduceScatter),
            _ => Some(ReduceScatter),
        };
        self.pass(Pass::Backward, microbatch, self.training.zero == 3, reduction);
    }

    fn pass(&mut self, pass: Pass, microbatch: u32, gathers: bool, reduction: Option<Operation>) {
        let (mut buckets, mut peers) = (self.buckets.clone(), [self.previous, self.next]);
        if pass == Pass::Backward {
            buckets.reverse();
            peers.reverse();
        }
        let gather = |stage: &mut Self, index: usize| match buckets.get(index) {
            Some(bucket) if gathers => stage.among_replicas(Allgather, bucket),
            _ => Vec::new(),
        };
        let tag = 2 * u64::from(microbatch) + pass as u64;

        self.reducing.clear();
        let mut weights = gather(self, 0);
        self.receive(peers[0], tag);
        for (index, bucket) in buckets.iter().enumerate() {
            self.awaited.append(&mut weights);
            weights = gather(self, index + 1);
            match pass {
                Pass::Forward => bucket.blocks.clone().for_each(|block| self.block_forward(block)),
                Pass::Backward => {
                    bucket.blocks.clone().rev().for_each(|block| self.block_backward(block))
                }
            }
            if index + 1 == buckets.len() {
                self.send(peers[1], tag);
            }
            if let Some(operation) = reduction {
                let started = self.among_replicas(operation, bucket);
                self.reducing.extend(started);
            }
        }
    }

    fn block_forward(&mut self, index: usize) {
        let time = self.times[Pass::Forward as usize][index];
        let part = self.blocks[index].part;
        if part == BlockKind::Experts {
            return self.experts(time);
        }
        if part != BlockKind::Embedding {
            self.then(self.gathering(self.activation));
        }
        self.then([compute(time)]);
        if part == BlockKind::Output {
            for _ in 0..LOSS_ALLREDUCES {
                self.then(self.groups.tensor(Call::new(Allreduce, self.logits)));
            }
        } else {
            self.then(self.summing(self.activation));
        }
    }

    /// The block's first matrix needs its whole input again for its weight gradient. That is
    /// gathered behind its input gradient, which is then summed behind the weight gradient.
    fn block_backward(&mut self, index: usize) {
        let time = self.times[Pass::Backward as usize][index];
        let Block { part, first_share, .. } = self.blocks[index];
        if part == BlockKind::Experts {
            return self.experts(time);
        }
        if part != BlockKind::Output {
            self.then(self.gathering(self.activation));
        }
        if part == BlockKind::Embedding || self.training.tp == 1 {
            return self.then([compute(time)]);
        }
        let first_matrix = time.scaled(first_share).min(time);
        let weight_gradient = first_matrix / 2;
        self.then([compute(time - first_matrix)]);
        let input_gradient = compute(first_matrix - weight_gradient);
        self.then(self.gathering(self.activation).into_iter().chain([input_gradient]));
        self.then(self.summing(self.activation).into_iter().chain([compute(weight_gradient)]));
    }

    /// The two passes send alike, since experts keep the input that was gathered for them.
    fn experts(&mut self, time: Time) {
        let size = self.activation.saturating_mul(self.top_k);
        let call = Call::new(Alltoall, self.share_of(size));
        let call = Call { skew: self.training.expert_skew, ..call };
        self.then(self.groups.expert(call));
        self.then(self.gathering(size));
        self.then([compute(time)]);
        self.then(self.summing(size));
        self.then(self.groups.expert(Call { returning: true, ..call }));
    }

    /// What one tensor-parallel rank holds of an activation between two blocks.
    fn share_of(&self, activation: Bytes) -> Bytes {
        activation / if self.training.sequence_parallel { self.training.tp.into() } else { 1 }
    }

    fn gathering(&self, size: Bytes) -> Option<Op> {
        self.groups.tensor(Call::new(Allgather, size)).filter(|_| self.training.sequence_parallel)
    }

    fn summing(&self, size: Bytes) -> Option<Op> {
        let operation = if self.training.sequence_parallel { ReduceScatter } else { Allreduce };
        self.groups.tensor(Call::new(operation, size))
    }

    fn send(&mut self, peer: Option<Rank>, tag: u64) {
        let send = peer.map(|peer| Op::send(peer, self.share_of(self.activation), tag));
        self.sending = send.map(|send| self.start(send.counted_as(Activity::Pipeline)));
    }

    fn receive(&mut self, peer: Option<Rank>, tag: u64) {
        let receive = Op::receive(peer, self.share_of(self.activation), Some(tag));
        self.then(peer.map(|_| receive.counted_as(Activity::Pipeline)));
        self.awaited.extend(self.sending.take());
    }

    /// Starts a bucket's collectives, and returns those that the GPU has not waited for.
    fn among_replicas(&mut self, operation: Operation, bucket: &Bucket) -> Vec<OpId> {
        let is_gradient = operation != Allgather;
        let each = if is_gradient { self.training.gradient_bytes() } else { BYTES_PER_VALUE };
        let call = |weights| (weights > 0.0).then(|| Call::new(operation, bytes(weights, each)));
        let dense = call(bucket.dense).and_then(|call| self.groups.data(call));
        let experts = call(bucket.experts).and_then(|call| self.groups.expert_data(call));
        let ops = dense.into_iter().chain(experts);
        if self.training.overlap {
            return ops.map(|op| self.start(op)).collect();
        }
        self.then(ops);
        Vec::new()
    }

    /// The last stage spends this waiting for the first to end, so it counts as the pipeline's.
    fn sum_embedding(&mut self, communicator: CommunicatorId, weights: f64) {
        let call = Call::new(Allreduce, bytes(weights, self.training.gradient_bytes()));
        self.awaited.extend(self.reducing.drain(..).chain(self.sending.take()));
        self.then([Op::collective(communicator, call).counted_as(Activity::Pipeline)]);
    }

    /// Starts `op` in the background.
    fn start(&mut self, op: Op) -> OpId {
        self.script.add_after(self.awaited.iter().copied(), op)
    }

    /// Starts `ops` together. The GPU waits for them all.
    fn then(&mut self, ops: impl IntoIterator<Item = Op>) {
        let started: Vec<OpId> = ops.into_iter().map(|op| self.start(op)).collect();
        if !started.is_empty() {
            self.awaited = started;
        }
    }
}

fn compute(time: Time) -> Op {
    Op::compute(time).counted_as(Activity::Compute)
}

fn bytes(values: f64, each: f64) -> Bytes {
    Bytes::new((values * each) as u64)
}

/// Shares out each pass's time among the blocks by their arithmetic, without losing a picosecond.
fn compute_times(blocks: &[Block], tokens: f64, training: &Training) -> [Vec<Time>; 2] {
    let operations: f64 = blocks.iter().map(|block| block.operations).sum();
    let estimate = training.gpu_flops.time_for(operations * tokens / f64::from(training.tp));
    let forward = training.forward.unwrap_or(estimate);
    [forward, training.backward.unwrap_or(forward.saturating_mul(2))].map(|whole| {
        let (mut done, mut elapsed) = (0.0, Time::ZERO);
        let share = |block: &Block| {
            done += block.operations;
            let before = std::mem::replace(&mut elapsed, whole.scaled(done / operations));
            elapsed.saturating_sub(before)
        };
        blocks.iter().map(share).collect()
    })
}
