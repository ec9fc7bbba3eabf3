//! Follows every byte through real runs, and counts whose contributions it holds.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use packetloom_collectives::algorithms::{Direct, HalvingDoubling, Hierarchical, Nvls, Ring, Tree};
use packetloom_collectives::{
    Algorithm, Call, CollectiveJob, Layout, Library, Operation, Piece, Plan, RankLocation, Step,
    Transfer, Tuning,
};
use packetloom_units::{Bytes, Time};

use crate::network::{Network, Record};

const OPERATIONS: [Operation; 7] = {
    use Operation::*;
    [Allreduce, Allgather, ReduceScatter, Broadcast, Reduce, Gather, Scatter]
};

#[test]
fn every_algorithm_gives_each_rank_each_contribution_once() {
    for algorithm in algorithms() {
        for operation in OPERATIONS.into_iter().filter(|&operation| algorithm.supports(operation)) {
            for ranks in [1, 2, 3, 5, 6, 8, 12] {
                for size in [0, 1, 4097, 1 << 20] {
                    let mut call = Call::new(operation, Bytes::new(size));
                    call.root = ranks / 2;
                    let library = Library::new(algorithm.clone(), Tuning::default());
                    for layout in layouts(ranks) {
                        check(&call, &layout, &library, size);
                    }
                }
            }
        }
    }
}

#[test]
fn several_channels_and_rounds_of_small_chunks_keep_the_sums() {
    let mut tuning = Tuning::default();
    (tuning.channels, tuning.chunk) = (Some(3), Bytes::new(100));
    for algorithm in algorithms() {
        let call = Call::new(Operation::Allreduce, Bytes::new(30_011));
        check(&call, &Layout::packed(12, 4), &Library::new(algorithm, tuning), 1);
    }
}

#[test]
fn hierarchical_allreduce_moves_the_same_bytes_under_any_delays() {
    let library = Library::new(Arc::new(Hierarchical::default()), Tuning::default());
    let call = Call::new(Operation::Allreduce, Bytes::new(1_000_003));
    let totals: BTreeSet<_> =
        (0..200).map(|seed| check(&call, &Layout::packed(12, 4), &library, seed)).collect();
    assert_eq!(Vec::from_iter(totals), [2 * 11 * 1_000_003]);
}

/// PAT's messages name no bytes of the buffer, so it has a test of its own.
fn algorithms() -> [Arc<dyn Algorithm>; 8] {
    let mut narrow = Direct::default();
    narrow.window = 2;
    [
        Arc::new(Nvls::default()),
        Arc::new(Ring::default()),
        Arc::new(Tree::default()),
        Arc::new(HalvingDoubling::default()),
        Arc::new(Direct::default()),
        Arc::new(narrow),
        Arc::new(Hierarchical::default()),
        Arc::new(Hierarchical::across(Arc::new(Tree::default()))),
    ]
}

/// Lone GPUs in alternating racks, full and part-filled servers, and servers that interleave.
fn layouts(ranks: u32) -> [Layout; 3] {
    let layout =
        |location: fn(u32) -> RankLocation| Layout::new((0..ranks).map(location).collect());
    [
        layout(|rank| RankLocation::new(rank, rank).in_rack(rank % 2)),
        Layout::packed(ranks, 4),
        layout(|rank| RankLocation::new(rank, rank % 3).on_rail((rank / 6) as u16)),
    ]
}

/// Runs `call` under random delays, checks every rank's result, and returns the bytes sent.
fn check(call: &Call, layout: &Layout, library: &Library, seed: u64) -> u64 {
    let ranks = layout.members();
    let workload =
        CollectiveJob::new(*call).schedule(ranks).unwrap().workload(layout, library).unwrap();
    let network = Network { jitter: Time::from_us(50), seed, ..Network::USUAL };
    let outcome = network.run(&*workload);
    outcome.completed();

    let plan = library.algorithm.plan(call, layout, &library.tuning);
    let transfers = transfers(&*plan, ranks);
    let mut buffers = Buffers::new(call, &*plan, ranks, transfers.values());
    let mut in_flight = HashMap::new();
    for (_, record) in &outcome.log {
        let (Record::Sent(message) | Record::Delivered(message)) = record else { continue };
        let slot = message.slot.unwrap();
        let key = (message.src, message.dst, slot.piece, slot.step);
        let transfer = &transfers[&key];
        assert_eq!(message.data(), transfer.bytes());
        if let Record::Sent(_) = record {
            in_flight.insert(key, buffers.part(message.src, &transfer.data).to_vec());
        } else {
            let values = in_flight.remove(&key).unwrap();
            for (own, value) in buffers.part(message.dst, &transfer.data).iter_mut().zip(values) {
                *own = if transfer.reduces { *own + value } else { value };
            }
        }
    }
    assert!(buffers.hold_the_result(call), "{call:?} with {library:?} on {layout:?}");
    for rank in 0..ranks {
        let mut demand = 0;
        workload.demands(rank, &mut |message| demand += message.bytes.get());
        assert_eq!(demand, outcome.bytes_from(rank), "{call:?} with {library:?}");
    }
    (0..ranks).map(|rank| outcome.bytes_from(rank)).sum()
}

fn pieces(plan: &dyn Plan) -> impl Iterator<Item = (u32, Piece)> {
    let pipeline = plan.pipeline();
    (0..pipeline.pieces()).map(move |number| (number, pipeline.piece(number)))
}

/// By sender, receiver, piece and the receiver's step.
fn transfers(plan: &dyn Plan, ranks: u32) -> HashMap<(u32, u32, u32, u32), Transfer> {
    let mut all = HashMap::new();
    for (number, piece) in pieces(plan) {
        for (rank, index) in (0..ranks).flat_map(|rank| (0..plan.steps()).map(move |i| (rank, i))) {
            let mut step = Step::default();
            plan.step(rank, &piece, index, &mut step);
            all.extend(
                step.sends.into_iter().map(|send| ((rank, send.to, number, send.step), send)),
            );
        }
    }
    all
}

/// Each rank's buffer, as runs of bytes that always travel together. A value has one hexadecimal
/// digit for each rank, which counts that rank's contributions.
struct Buffers {
    edges: Vec<u64>,
    /// Whose shard each run belongs to.
    owners: Vec<u32>,
    values: Vec<Vec<u64>>,
}

fn contribution(rank: u32) -> u64 {
    1 << (4 * rank)
}

impl Buffers {
    fn new<'a>(
        call: &Call,
        plan: &dyn Plan,
        ranks: u32,
        transfers: impl Iterator<Item = &'a Transfer>,
    ) -> Self {
        let shards: Vec<_> = pieces(plan)
            .flat_map(|(_, piece)| {
                (0..ranks).map(move |rank| (rank, plan.shard(rank, ranks, &piece)))
            })
            .collect();
        let ranges = transfers.map(|send| &send.data).chain(shards.iter().map(|(_, shard)| shard));
        let edges = ranges.flat_map(|range| [range.start, range.end]).chain([0, call.size.get()]);
        let edges = Vec::from_iter(edges.collect::<BTreeSet<_>>());
        let owner = |byte| shards.iter().find(|(_, shard)| shard.contains(byte)).unwrap().0;
        let owners: Vec<_> = edges[..edges.len() - 1].iter().map(owner).collect();
        let values = (0..ranks).map(|rank| vec![contribution(rank); owners.len()]).collect();
        Self { edges, owners, values }
    }

    fn part(&mut self, rank: u32, data: &Range<u64>) -> &mut [u64] {
        let run = |edge| self.edges.binary_search(edge).unwrap();
        &mut self.values[rank as usize][run(&data.start)..run(&data.end)]
    }

    fn hold_the_result(&self, call: &Call) -> bool {
        let sum = (0..self.values.len() as u32).map(contribution).sum();
        let expected = |rank, owner| match call.operation {
            Operation::Allreduce => Some(sum),
            Operation::Allgather => Some(contribution(owner)),
            Operation::ReduceScatter => (rank == owner).then_some(sum),
            Operation::Broadcast => Some(contribution(call.root)),
            Operation::Reduce => (rank == call.root).then_some(sum),
            Operation::Gather => (rank == call.root).then_some(contribution(owner)),
            _ => (rank == owner).then_some(contribution(call.root)),
        };
        (0..).zip(&self.values).all(|(rank, values)| {
            let mut runs = values.iter().zip(&self.owners);
            runs.all(|(&value, &owner)| expected(rank, owner).is_none_or(|right| value == right))
        })
    }
}
