//! What a job sends: between its ranks, and between NICs once it has GPUs.

use std::sync::Arc;

use packetloom_collectives::{ComputeBound, Message, Rank, RankProgram, Workload};
use packetloom_topology::{GpuId, NicId, ecmp};
use packetloom_units::Bytes;
use rustc_hash::FxHashMap;

use super::{Conditions, FlowModel, bytes_per_second};

/// A workload with the bytes of each of its connections worked out once.
pub struct Demand {
    pub(crate) workload: Arc<dyn Workload>,
    /// In order of source.
    pub(crate) connections: Vec<Message>,
}

impl Demand {
    /// Asks `workload` what each of its ranks sends.
    pub fn of(workload: Arc<dyn Workload>) -> Self {
        let key = |message: &Message| {
            (message.dst, message.connection, message.rail, message.sum.is_some())
        };
        let sums = (0..workload.ranks()).flat_map(|src| sum_demands(&*workload, src, key));
        let connections =
            sums.filter(|sum| sum.bytes > Bytes::ZERO && sum.dst != sum.src).collect();
        Self { workload, connections }
    }

    /// One message for each connection, with all of that connection's bytes.
    pub fn connections(&self) -> &[Message] {
        &self.connections
    }
}

/// What rank `src` sends, as one message for each `key`, in the order of the keys.
pub fn sum_demands<K: Ord>(
    workload: &dyn Workload,
    src: Rank,
    key: impl Fn(&Message) -> K,
) -> Vec<Message> {
    let mut sent = Vec::new();
    workload.demands(src, &mut |message| sent.push(*message));
    sent.sort_by_key(&key);
    let sum = |messages: &[Message]| {
        let mut sum = messages[0];
        sum.bytes = messages.iter().map(|message| message.bytes).sum();
        sum
    };
    sent.chunk_by(|a, b| key(a) == key(b)).map(sum).collect()
}

impl Workload for Demand {
    fn ranks(&self) -> u32 {
        self.workload.ranks()
    }

    fn program(&self, rank: Rank) -> Box<dyn RankProgram> {
        self.workload.program(rank)
    }

    fn demands(&self, src: Rank, visit: &mut dyn FnMut(&Message)) {
        let from = &self.connections[self.connections.partition_point(|m| m.src < src)..];
        from.iter().take_while(|message| message.src == src).for_each(visit);
    }

    fn listed_flows(&self, visit: &mut dyn FnMut(&Message)) {
        self.workload.listed_flows(visit);
    }

    fn has_sums(&self) -> bool {
        self.workload.has_sums()
    }

    fn compute_bound(&self, rank: Rank) -> ComputeBound {
        self.workload.compute_bound(rank)
    }
}

/// What a placed job sends.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Traffic {
    /// Its connections that cross the fabric.
    pub flows: Vec<Flow>,
    /// The time that its busiest GPU needs for the rest, which stays in a scale-up domain.
    pub scale_up_s: f64,
}

/// One connection across the fabric.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Flow {
    /// The NIC that sends.
    pub src: NicId,
    /// The NIC that receives.
    pub dst: NicId,
    /// What the ECMP hash reads.
    pub entropy: u16,
    /// The payload.
    pub bytes: f64,
    /// Its index in [`Demand::connections`].
    pub connection: usize,
}

impl Flow {
    /// A flow that is part of no job.
    pub fn new(src: NicId, dst: NicId, bytes: f64) -> Self {
        Self { src, dst, entropy: 0, bytes, connection: 0 }
    }

    /// The same flow with another payload.
    pub fn with_bytes(self, bytes: f64) -> Self {
        Self { bytes, ..self }
    }
}

/// Two hosts that must talk have no route.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no route from {src} to {dst}")]
#[non_exhaustive]
pub struct Unreachable {
    /// The name of the host that sends.
    pub src: String,
    /// The name of the host that receives.
    pub dst: String,
}

impl FlowModel {
    /// The traffic of `demand` with its ranks on `gpus`.
    ///
    /// # Panics
    /// If there are fewer GPUs than ranks.
    pub fn traffic(&self, demand: &Demand, gpus: &[GpuId]) -> Result<Traffic, Unreachable> {
        let mut flows = Vec::new();
        let (mut sent, mut received) = (vec![0.0; gpus.len()], vec![0.0; gpus.len()]);
        for (connection, message) in demand.connections.iter().enumerate() {
            let (src, dst) = (message.src as usize, message.dst as usize);
            if let Some(nics) = self.nics(message, gpus[src], gpus[dst])? {
                flows.extend(self.flows(message, nics).map(|flow| Flow { connection, ..flow }));
            } else {
                sent[src] += message.bytes.get() as f64;
                received[dst] += message.bytes.get() as f64;
            }
        }
        let busiest = sent.into_iter().chain(received).fold(0.0, f64::max);
        Ok(Traffic { flows, scale_up_s: busiest / bytes_per_second(self.topology.scale_up().rate) })
    }

    /// The time that the busiest NIC needs to send its part of `flows` at line rate.
    pub fn sending_seconds(&self, flows: &[Flow]) -> f64 {
        let mut sent: FxHashMap<NicId, f64> = FxHashMap::default();
        flows.iter().for_each(|flow| *sent.entry(flow.src).or_default() += flow.bytes);
        sent.into_iter().map(|(nic, bytes)| bytes / self.nic_capacity(nic)).fold(0.0, f64::max)
    }

    /// The flows that carry `message` from one NIC to another: one for each queue pair.
    pub fn flows(
        &self,
        message: &Message,
        (src, dst): (NicId, NicId),
    ) -> impl Iterator<Item = Flow> + use<'_> {
        let Conditions { seed, queue_pairs, .. } = self.conditions;
        let index = ecmp::connection_index(message.src, message.dst, message.connection);
        let (path, bytes) = (message.path, message.bytes.get() as f64 / f64::from(queue_pairs));
        (0..queue_pairs).map(move |part| Flow {
            entropy: self.routes().queue_pair_entropy(seed, (src, dst), (index, part), path),
            ..Flow::new(src, dst, bytes)
        })
    }

    /// The NICs that carry `message`, or `None` if the GPUs share a scale-up domain.
    pub fn nics(
        &self,
        message: &Message,
        from: GpuId,
        to: GpuId,
    ) -> Result<Option<(NicId, NicId)>, Unreachable> {
        let topology = &self.topology;
        if topology.share_scale_up(from, to) {
            return Ok(None);
        }
        let host = |gpu| topology.host_name(topology.host_of_gpu(gpu));
        let nics = self.routes().nics_between(from, to, message.rail);
        nics.map(Some).ok_or_else(|| Unreachable { src: host(from), dst: host(to) })
    }
}
