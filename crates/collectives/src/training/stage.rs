//! The script of one pipeline stage, which all of the stage's ranks share.

use std::ops::Range;

use packetloom_units::{Bytes, Time};

use super::Training;
use super::transformer::{Block, Transformer};
use crate::Operation::{Allgather, Allreduce, Alltoall, ReduceScatter};
use crate::plan::fraction;
use crate::{
    Activity, Call, Op, OpId, Operation, Rank, ReplicaGroups, ScheduleBuilder, ScheduleError,
    Script,
};

/// Of a weight, a gradient or an activation.
const BYTES_PER_VALUE: f64 = 2.0;

/// Adds stage `number` to `builder`, on the one-forward-one-backward (1F1B) schedule.
pub(super) fn add(
    builder: &mut ScheduleBuilder,
    training: &Training,
    transformer: &Transformer,
    dp: u32,
    number: u32,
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
        activation: bytes_of(tokens * f64::from(transformer.hidden)),
        top_k: transformer.top_k.into(),
        times: compute_times(&blocks, tokens, training),
        buckets: buckets(&blocks, training),
        blocks,
        script: Script::default(),
        latest: None,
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
    builder.assign(&ranks, stage.script)
}

struct Stage<'a> {
    training: &'a Training,
    groups: ReplicaGroups,
    previous: Option<Rank>,
    next: Option<Rank>,
    /// What one microbatch carries from layer to layer.
    activation: Bytes,
    top_k: u64,
    blocks: Vec<Block>,
    /// Of each block, by [`Pass`].
    times: [Vec<Time>; 2],
    buckets: Vec<Bucket>,
    script: Script,
    /// The end of the chain of operations that the GPU waits for.
    latest: Option<OpId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Forward,
    Backward,
}

/// Consecutive blocks whose weights are gathered, and whose gradients are reduced, together.
#[derive(Clone, Default)]
struct Bucket {
    blocks: Range<usize>,
    /// One GPU's weights that every replica has.
    dense: Bytes,
    /// One GPU's experts, which only every `ep`-th replica has.
    experts: Bytes,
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

        let mut weights = gather(self, 0);
        self.receive(peers[0], tag);
        for (index, bucket) in buckets.iter().enumerate() {
            self.wait_for(weights);
            weights = gather(self, index + 1);
            match pass {
                Pass::Forward => bucket.blocks.clone().for_each(|block| self.block(block, pass)),
                Pass::Backward => {
                    bucket.blocks.clone().rev().for_each(|block| self.block(block, pass))
                }
            }
            if index + 1 == buckets.len() {
                self.send(peers[1], tag);
            }
            if let Some(operation) = reduction {
                self.among_replicas(operation, bucket);
            }
        }
    }

    fn block(&mut self, index: usize, pass: Pass) {
        let is_routed = self.blocks[index].is_routed;
        let size = self.activation.saturating_mul(if is_routed { self.top_k } else { 1 });
        let is_split = self.training.sequence_parallel;
        if is_routed {
            self.among_experts(size, false);
        }
        if is_split {
            self.among_tensor_ranks(Allgather, size);
        }
        self.then(Op::compute(self.times[pass as usize][index]).counted_as(Activity::Compute));
        self.among_tensor_ranks(if is_split { ReduceScatter } else { Allreduce }, size);
        if is_routed {
            self.among_experts(size, true);
        }
    }

    /// Each tensor-parallel rank sends its share of the activation to the next stage.
    fn send(&mut self, peer: Option<Rank>, tag: u64) {
        if let Some(peer) = peer {
            let send = Op::send(peer, self.activation / self.training.tp.into(), tag);
            self.script.add_after(self.latest, send.counted_as(Activity::Pipeline));
        }
    }

    fn receive(&mut self, peer: Option<Rank>, tag: u64) {
        if peer.is_some() {
            let receive = Op::receive(peer, self.activation / self.training.tp.into(), Some(tag));
            self.then(receive.counted_as(Activity::Pipeline));
            if !self.training.sequence_parallel {
                self.among_tensor_ranks(Allgather, self.activation);
            }
        }
    }

    fn among_tensor_ranks(&mut self, operation: Operation, size: Bytes) {
        if let Some(op) = self.groups.tensor(Call::new(operation, size)) {
            self.then(op);
        }
    }

    fn among_experts(&mut self, size: Bytes, returning: bool) {
        let shares = if self.training.sequence_parallel { self.training.tp } else { 1 };
        let call = Call::new(Alltoall, size / shares.into());
        if let Some(op) =
            self.groups.expert(Call { skew: self.training.expert_skew, returning, ..call })
        {
            self.then(op);
        }
    }

    /// Starts a bucket's collectives, and returns those that the GPU has not waited for.
    fn among_replicas(&mut self, operation: Operation, bucket: &Bucket) -> Vec<OpId> {
        let call = |size| (size > Bytes::ZERO).then_some(Call::new(operation, size));
        let dense = call(bucket.dense).and_then(|call| self.groups.data(call));
        let experts = call(bucket.experts).and_then(|call| self.groups.expert_data(call));
        let start = |op| self.script.add_after(self.latest, op);
        let mut started: Vec<_> = dense.into_iter().chain(experts).map(start).collect();
        if !self.training.overlap {
            self.wait_for(std::mem::take(&mut started));
        }
        started
    }

    fn wait_for(&mut self, background: Vec<OpId>) {
        if !background.is_empty() {
            let earlier = background.into_iter().chain(self.latest);
            self.latest = Some(self.script.add_after(earlier, Op::compute(Time::ZERO)));
        }
    }

    fn then(&mut self, op: Op) {
        self.latest = Some(self.script.add_after(self.latest, op));
    }
}

fn bytes_of(values: f64) -> Bytes {
    Bytes::new((values * BYTES_PER_VALUE) as u64)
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

fn buckets(blocks: &[Block], training: &Training) -> Vec<Bucket> {
    let (mut buckets, mut open) = (Vec::new(), Bucket::default());
    for (end, block) in (1..).zip(blocks) {
        let (total, ep) =
            if block.is_routed { (&mut open.experts, training.ep) } else { (&mut open.dense, 1) };
        *total =
            total.saturating_add(bytes_of(block.weights / f64::from(training.tp) / f64::from(ep)));
        open.blocks.end = end;
        if open.dense.saturating_add(open.experts) >= training.bucket || end == blocks.len() {
            buckets.push(std::mem::replace(
                &mut open,
                Bucket { blocks: end..end, ..Bucket::default() },
            ));
        }
    }
    buckets
}
