//! The script of one pipeline rank, which all of its GPUs share: its passes, what it hands to its
//! neighbours, and what it exchanges with its replicas.
//!
//! What is sent, and what the GPU waits for, is as in Megatron-LM's
//! `pipeline_parallel/schedules.py` and `distributed/`.

use std::collections::VecDeque;

use packetloom_units::Bytes;

use super::buckets::{self, Bucket};
use super::chain::{Chain, bytes};
use super::compute::{self, Costs};
use super::layers::{self, Layers};
use super::order::{self, Turn, Unit};
use super::split::{BYTES_PER_VALUE, Split};
use super::transformer::{Block, BlockKind};
use crate::Operation::{Allgather, Allreduce, ReduceScatter};
use crate::{
    Activity, Call, CommunicatorId, Op, OpId, Operation, Pass, Rank, ReplicaGroups,
    ScheduleBuilder, ScheduleError, Script,
};

/// Adds every pipeline rank to `builder`. `domains` has each rank's scale-up domain.
pub(super) fn add_all(
    builder: &mut ScheduleBuilder,
    split: &Split<'_>,
    domains: &[u32],
) -> Result<(), ScheduleError> {
    let (width, last) = (split.width, split.training.pp - 1);
    let ranks_of = |number: u32| number * width..(number + 1) * width;
    // Under DualPipe each end holds both the first stage and the last.
    let is_shared = split.transformer.tied && last > 0 && !split.is_dual();
    let ends = || (0..width).map(|rank| vec![rank, last * width + rank]).collect();
    let embedding = is_shared.then(|| builder.communicator("embedding", ends())).transpose()?;
    // There, two pipeline ranks hold the same stages, and are each other's replicas.
    let mut mirrors = Vec::new();
    for number in (0..last.div_ceil(2)).filter(|_| split.is_dual()) {
        let both = Vec::from_iter(ranks_of(number).chain(ranks_of(last - number)));
        mirrors.push(layers::replica_groups(builder, split, &both)?);
    }
    for number in 0..=last {
        let ranks = Vec::from_iter(ranks_of(number));
        let forward = Layers::new(builder, split, &ranks, domains)?;
        // A communicator makes one call at a time, so passes that overlap each need their own.
        let backward =
            if split.is_dual() { Layers::new(builder, split, &ranks, domains)? } else { forward };
        let replicas = mirrors.get(number.min(last - number) as usize).copied();
        let stages = split.stages_of(number).into_iter();
        let chunks = Vec::from_iter(stages.map(|stage| Chunk::new(split, stage)));
        let writer = Writer {
            split,
            chunks: &chunks,
            layers: [forward, backward],
            replicas: replicas.unwrap_or([forward.dense, forward.experts]),
            chain: Chain::default(),
            ungathered: VecDeque::new(),
            gathering: None,
            reducing: Vec::new(),
            blocking: Vec::new(),
            sending: None,
        };
        let embedding = embedding.filter(|_| number == 0 || number == last);
        builder.assign(&ranks, writer.write(number, &order::of(split, number), embedding))?;
    }
    Ok(())
}

struct Chunk {
    stage: u32,
    blocks: Vec<Block>,
    costs: Vec<Costs>,
    buckets: Vec<Bucket>,
}

impl Chunk {
    fn new(split: &Split<'_>, stage: u32) -> Self {
        let blocks = split.blocks_of(stage);
        let (costs, buckets) =
            (compute::of_stage(split, &blocks), buckets::of_stage(split, &blocks, stage));
        Self { stage, blocks, costs, buckets }
    }

    /// In the order in which `pass` meets them.
    fn buckets(&self, pass: Pass) -> impl Iterator<Item = &Bucket> {
        let last = self.buckets.len() - 1;
        (0..=last).map(move |at| &self.buckets[if pass == Pass::Forward { at } else { last - at }])
    }
}

struct Writer<'a> {
    split: &'a Split<'a>,
    chunks: &'a [Chunk],
    /// By [`Pass`].
    layers: [Layers<'a>; 2],
    /// Of the dense weights, and of the experts.
    replicas: [ReplicaGroups; 2],
    chain: Chain,
    /// The buckets whose weights the passes will gather, in turn.
    ungathered: VecDeque<&'a Bucket>,
    /// The gathers of the next bucket, if they have started.
    gathering: Option<Vec<OpId>>,
    /// The reductions that run in the background.
    reducing: Vec<OpId>,
    /// Those that the GPU's next compute waits for, though a send does not.
    blocking: Vec<OpId>,
    /// The last pass's send, if the next pass must wait for it.
    sending: Option<OpId>,
}

const PASSES: [Pass; 2] = [Pass::Forward, Pass::Backward];

impl Writer<'_> {
    fn write(mut self, number: u32, turns: &[Turn], embedding: Option<CommunicatorId>) -> Script {
        let (split, chunks) = (self.split, self.chunks);
        for (pass, unit) in turns.iter().flat_map(|turn| PASSES.into_iter().zip(turn.passes())) {
            if let Some(unit) = unit.filter(|&unit| self.gathers(pass, unit)) {
                self.ungathered.extend(chunks[unit.chunk].buckets(pass));
            }
        }
        if self.waits_for_the_ends() && split.training.zero > 0 {
            self.all_at_once(Allgather);
        }
        self.prefetch();

        // A rank with several chunks receives one turn ahead, and never waits for its sends.
        let mut posted = VecDeque::new();
        for (index, &turn) in turns.iter().enumerate() {
            let due = turns[index..].iter().take(chunks.len().min(2)).skip(posted.len());
            posted.extend(Vec::from_iter(due.map(|&turn| self.receive(turn))));
            self.take(turn, posted.pop_front().unwrap_or_default());
        }

        if self.waits_for_the_ends() {
            self.all_at_once(self.reduction());
        }
        self.chain.wait_for(self.reducing.drain(..).chain(self.sending));
        embedding.into_iter().for_each(|communicator| self.sum_embedding(communicator));
        self.chain.begin(None);
        let blocks = chunks.iter().flat_map(|chunk| &chunk.blocks);
        self.chain.work(blocks.map(|block| compute::optimiser(split, block)).sum());
        self.chain.finish(number)
    }

    /// A turn waits for all its `inputs`, and sends once all its passes have computed.
    fn take(&mut self, turn: Turn, inputs: [Option<OpId>; 2]) {
        self.chain.wait_for(inputs.into_iter().flatten().chain(self.sending.take()));
        match turn {
            Turn::Forward(unit) => self.pass(Pass::Forward, unit, false),
            Turn::Backward(unit) => self.pass(Pass::Backward, unit, false),
            Turn::Inputs(unit) => self.pass(Pass::Backward, unit, true),
            Turn::Weights(unit) => {
                self.chain.begin(Some(Pass::Backward));
                let costs = self.chunks[unit.chunk].costs.iter();
                self.chain.work(costs.map(|costs| costs.backward.weight_gradients()).sum());
            }
            Turn::Both(forward, backward) => {
                let start = self.chain.fork();
                self.pass(Pass::Forward, forward, false);
                let end = self.chain.branch(start);
                self.pass(Pass::Backward, backward, false);
                self.chain.join(end);
            }
        }
        for (pass, unit) in PASSES.into_iter().zip(turn.passes()) {
            unit.into_iter().for_each(|unit| self.send(pass, unit));
        }
        self.chain.wait_for(self.blocking.drain(..));
    }

    fn pass(&mut self, pass: Pass, unit: Unit, defers: bool) {
        let (chunk, layers) = (&self.chunks[unit.chunk], self.layers[pass as usize]);
        self.chain.begin(Some(pass));
        let launching = self.launch(chunk);
        for bucket in chunk.buckets(pass) {
            self.chain.wait_for(self.blocking.drain(..));
            if self.gathers(pass, unit) {
                self.await_weights();
            }
            if pass == Pass::Forward {
                for at in bucket.blocks.clone() {
                    layers.forward(&mut self.chain, &chunk.blocks[at], chunk.costs[at].forward);
                }
                continue;
            }
            for at in bucket.blocks.clone().rev() {
                self.recompute_layer_ending_at(chunk, at);
                layers.backward(
                    &mut self.chain,
                    &chunk.blocks[at],
                    chunk.costs[at].backward,
                    defers,
                );
            }
            if self.reduces(unit) {
                let ops = self.among_replicas(self.reduction(), bucket).into_iter();
                let started = ops.map(|op| self.chain.start(op));
                if self.split.training.overlap { &mut self.reducing } else { &mut self.blocking }
                    .extend(started);
            }
        }
        self.chain.wait_for(launching);
    }

    fn recompute_layer_ending_at(&mut self, chunk: &Chunk, last: usize) {
        let goes_on =
            |next: &Block| matches!(next.part, BlockKind::FeedForward | BlockKind::Experts);
        if chunk.costs[last].again.is_none() || chunk.blocks.get(last + 1).is_some_and(goes_on) {
            return;
        }
        let first = chunk.blocks[..last].iter().rposition(|it| it.part == BlockKind::Attention);
        for at in first.unwrap_or(last)..=last {
            let cost = chunk.costs[at].again.unwrap_or_default();
            self.layers[Pass::Backward as usize].forward(&mut self.chain, &chunk.blocks[at], cost);
        }
    }

    /// The host's part of one pass. It runs ahead of the GPU, which waits for it only at the end.
    fn launch(&mut self, chunk: &Chunk) -> Option<OpId> {
        let layers = chunk.blocks.iter().filter(|block| block.part == BlockKind::Attention).count();
        let time = self.split.training.host_time?.saturating_mul(layers as u64) / 2;
        Some(self.chain.start(Op::compute(time).counted_as(Activity::Other)))
    }

    /// The rank that has `unit` in the stage before or after its own, and the tag of their `pass`.
    fn neighbour(&self, unit: Unit, is_later: bool, pass: Pass) -> Option<(Rank, u64)> {
        let (split, own) = (self.split, self.chunks[unit.chunk].stage);
        let stage = if is_later { own + 1 } else { own.checked_sub(1)? };
        let lap = u64::from(stage.min(own) / split.training.pp);
        let number = lap * u64::from(split.microbatches) + u64::from(unit.microbatch);
        let peer = || split.rank_of(stage, unit.chunk) * split.width;
        (stage < split.stages()).then(|| (peer(), 2 * number + pass as u64))
    }

    fn boundary(&self) -> Bytes {
        bytes(self.split.own_tokens() * f64::from(self.split.transformer.hidden), BYTES_PER_VALUE)
    }

    fn send(&mut self, pass: Pass, unit: Unit) {
        if let Some((peer, tag)) = self.neighbour(unit, pass == Pass::Forward, pass) {
            let send = Op::send(peer, self.boundary(), tag).counted_as(Activity::Pipeline);
            self.sending = Some(self.chain.start(send)).filter(|_| self.chunks.len() == 1);
        }
    }

    fn receive(&mut self, turn: Turn) -> [Option<OpId>; 2] {
        PASSES.map(|pass| {
            let unit = turn.passes()[pass as usize]?;
            let (peer, tag) = self.neighbour(unit, pass == Pass::Backward, pass)?;
            let receive = Op::receive(Some(peer), self.boundary(), Some(tag));
            Some(self.chain.start(receive.counted_as(Activity::Pipeline)))
        })
    }

    /// Whether all weights are gathered before the first pass, and all gradients reduced after the last.
    fn waits_for_the_ends(&self) -> bool {
        let training = self.split.training;
        self.split.is_dual() || (!training.overlap && training.zero < 2)
    }

    fn gathers(&self, pass: Pass, unit: Unit) -> bool {
        match self.split.training.zero {
            0 => false,
            3 => unit.opens,
            _ => pass == Pass::Forward && unit.microbatch == 0 && !self.waits_for_the_ends(),
        }
    }

    fn reduces(&self, unit: Unit) -> bool {
        match self.split.training.zero {
            2.. => unit.closes,
            _ => unit.microbatch + 1 == self.split.microbatches && !self.waits_for_the_ends(),
        }
    }

    fn reduction(&self) -> Operation {
        if self.split.training.zero == 0 { Allreduce } else { ReduceScatter }
    }

    fn await_weights(&mut self) {
        let gathers = self.gathering.take().unwrap_or_else(|| self.gather_next());
        self.chain.wait_for(gathers);
        self.prefetch();
    }

    fn prefetch(&mut self) {
        self.gathering = self.split.training.overlap.then(|| self.gather_next());
    }

    fn gather_next(&mut self) -> Vec<OpId> {
        let ops = self.ungathered.pop_front().map(|bucket| self.among_replicas(Allgather, bucket));
        ops.into_iter().flatten().map(|op| self.chain.start(op)).collect()
    }

    /// By stage, so that ranks that hold the same ones make the same calls.
    fn all_at_once(&mut self, operation: Operation) {
        let mut chunks = Vec::from_iter(self.chunks);
        chunks.sort_by_key(|chunk| chunk.stage);
        let buckets = chunks.into_iter().flat_map(|chunk| &chunk.buckets);
        let ops = Vec::from_iter(buckets.flat_map(|it| self.among_replicas(operation, it)));
        self.chain.then(ops);
    }

    fn among_replicas(&self, operation: Operation, bucket: &Bucket) -> Vec<Op> {
        let is_gradient = operation != Allgather;
        let each = if is_gradient { self.split.training.gradient_bytes() } else { BYTES_PER_VALUE };
        let call = |weights| (weights > 0.0).then(|| Call::new(operation, bytes(weights, each)));
        let dense = call(bucket.dense).and_then(|call| self.replicas[0].data(call));
        let experts = call(bucket.experts).and_then(|call| self.replicas[1].expert_data(call));
        dense.into_iter().chain(experts).collect()
    }

    /// The last stage spends this waiting for the first to end, so it counts as the pipeline's.
    fn sum_embedding(&mut self, communicator: CommunicatorId) {
        let weights = self.split.shard(&self.split.transformer.embedding(), 2);
        let call = Call::new(Allreduce, bytes(weights, self.split.training.gradient_bytes()));
        self.chain.then([Op::collective(communicator, call).counted_as(Activity::Pipeline)]);
    }
}
