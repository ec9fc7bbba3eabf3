//! What a job sends: between its ranks, and between NICs once it has GPUs.

use std::sync::Arc;

use packetloom_collectives::{ComputeBound, Message, Rank, RankProgram, Workload};
use packetloom_topology::{GpuId, NicId, ecmp};
use packetloom_units::Bytes;
use rustc_hash::FxHashMap;

use super::{Conditions, FlowModel, bytes_per_second};

/// A workload with the bytes of each of its connections worked out once.
pub struct Demand {
    workload: Arc<dyn Workload>,
    /// In order of source.
    connections: Vec<Message>,
}

impl Demand {
    /// Asks `workload` what each of its ranks sends.
    pub fn of(workload: Arc<dyn Workload>) -> Self {
        let key = |message: &Message| {
            (message.dst, message.connection, message.rail, message.sum.is_some())
        };
        let (mut connections, mut sent) = (Vec::new(), Vec::new());
        for src in 0..workload.ranks() {
            workload.demands(src, &mut |message| sent.push(*message));
            sent.sort_by_key(key);
            for messages in sent.chunk_by(|a, b| key(a) == key(b)) {
                let mut merged = messages[0];
                merged.bytes = messages.iter().map(|message| message.bytes).sum();
                connections.extend(Some(merged).filter(|m| m.bytes > Bytes::ZERO && m.dst != src));
            }
            sent.clear();
        }
        Self { workload, connections }
    }

    /// One message for each connection, with all of that connection's bytes.
    pub fn connections(&self) -> &[Message] {
        &self.connections
    }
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

    /// The NICs that the packet engine would use, unless the GPUs share a scale-up domain. Where
    /// their own have no route, as across the rails of a rail-only fabric, others stand in.
    pub fn nics(
        &self,
        message: &Message,
        from: GpuId,
        to: GpuId,
    ) -> Result<Option<(NicId, NicId)>, Unreachable> {
        let topology = &self.topology;
        let (from_host, to_host) = (topology.host_of_gpu(from), topology.host_of_gpu(to));
        if topology.share_scale_up(from, to) {
            return Ok(None);
        }
        let choices = |gpu| {
            let others = topology.nics_in_reach(gpu).map(NicId);
            std::iter::once(topology.nic_on_rail(gpu, message.rail)).chain(others)
        };
        let mut pairs = choices(to).flat_map(|dst| choices(from).map(move |src| (src, dst)));
        pairs.find(|&(src, dst)| self.routes().reaches(src, dst)).map(Some).ok_or_else(|| {
            Unreachable { src: topology.host_name(from_host), dst: topology.host_name(to_host) }
        })
    }
}
