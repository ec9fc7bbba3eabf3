//! Every byte goes straight to the rank that needs it.

use packetloom_units::{Purpose, Random};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::USUAL_DEPTH;
use super::domains::Domains;
use crate::plan::fraction;
use crate::style::{Family, Style};
use crate::{Algorithm, Call, Layout, Operation, Piece, Pipeline, Plan, Step, Transfer, Tuning};

/// With so many connections for each port, no port has more than a quarter above its share.
const PEERS_FOR_EACH_PORT: u32 = 4;

/// Each rank sends to every other, starting with the next in rank order, so that no rank is
/// everybody's first. An allreduce is a reduce-scatter and then an allgather.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Direct {
    /// How many peers a rank sends to at once, up to 128. It bounds the open connections.
    pub window: u32,
    /// Whether a message first crosses the scale-up domain to the NIC on its receiver's rail,
    /// like NCCL's PXN.
    pub rail_aligned: bool,
}

impl Default for Direct {
    fn default() -> Self {
        Self { window: 32, rail_aligned: true }
    }
}

impl Algorithm for Direct {
    fn supports(&self, _: Operation) -> bool {
        true
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        let (members, domains) = (group.members(), Domains::new(group));
        // A connection keeps to one port, so too few of them would leave a NIC's other ports idle.
        let (ports, remote) = (u32::from(domains.location(0).ports), members - domains.largest());
        let has_few = call.operation == Operation::Sendrecv || remote < PEERS_FOR_EACH_PORT * ports;
        let channels = tuning.channels.unwrap_or(if remote > 0 && has_few { ports } else { 1 });
        let peers = Peers {
            domains,
            members,
            window: self.window.clamp(1, 128),
            rail_aligned: self.rail_aligned,
        };
        if call.operation == Operation::Sendrecv {
            return Box::new(ToNext {
                pipeline: as_sends(Pipeline::new(call.size, channels, 1, 2 * USUAL_DEPTH, tuning)),
                peers,
            });
        } else if call.operation == Operation::Alltoall {
            let edges = share_edges(call, members, tuning.seed);
            let pipeline = Pipeline::windowed(channels, members - 1, peers.window);
            let copies = Style::plain(channels, tuning).copies;
            let pipeline = as_sends(pipeline.styled(Style { copies, ..pipeline.style() }));
            return Box::new(Shifts { peers, pipeline, edges, returning: call.returning });
        }
        let is_whole = matches!(call.operation, Operation::Broadcast | Operation::Reduce);
        let blocks = if is_whole { 1 } else { members };
        let pipeline = as_sends(Pipeline::new(call.size, channels, blocks, USUAL_DEPTH, tuning));
        Box::new(Batches { call: *call, pipeline, peers })
    }
}

/// NCCL has no kernel of its own for these, but makes them of sends and receives.
fn as_sends(pipeline: Pipeline) -> Pipeline {
    pipeline.styled(Style { family: Family::Direct, ..pipeline.style() })
}

struct Peers {
    domains: Domains,
    members: u32,
    window: u32,
    rail_aligned: bool,
}

impl Peers {
    /// The members `shift` places after and before `member`.
    fn around(&self, member: u32, shift: u32) -> (u32, u32) {
        ((member + shift) % self.members, (member + self.members - shift) % self.members)
    }

    fn exceed_window(&self) -> bool {
        self.members - 1 > self.window
    }

    fn send(&self, src: u32, dst: u32, transfer: Transfer, step: &mut Step) {
        step.sends.push(Transfer {
            to: self.domains.location(dst).rank,
            rail: self.rail_aligned.then(|| self.domains.rail(src, dst, 0)).flatten(),
            closes_connection: self.exceed_window(),
            ..transfer
        });
        step.awaits_acks |= self.exceed_window();
    }

    fn receive(&self, src: u32, step: &mut Step) {
        step.receives.push(self.domains.location(src).rank);
    }
}

/// An all-to-all. Piece `k` is the exchange with the members `k + 1` places away.
struct Shifts {
    peers: Peers,
    pipeline: Pipeline,
    /// Where each member's share of a buffer starts, and where the last ends.
    edges: Vec<u64>,
    returning: bool,
}

impl Plan for Shifts {
    fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    fn steps(&self) -> u32 {
        1
    }

    fn step(&self, member: u32, piece: &Piece, _: u32, step: &mut Step) {
        let (dst, src) = self.peers.around(member, piece.index + 1);
        let owner = if self.returning { member } else { dst } as usize;
        let share = piece.narrowed(self.edges[owner]..self.edges[owner + 1]);
        let data = share.blocks(piece.channel..piece.channel + 1, self.pipeline.channels());
        self.peers.send(member, dst, Transfer::new(0, 0, data, false), step);
        self.peers.receive(src, step);
    }
}

/// Cuts a buffer into one share for each member: equal ones, or by Zipf's law in a seeded order.
fn share_edges(call: &Call, members: u32, seed: u64) -> Vec<u64> {
    if call.skew == 0.0 {
        return (0..=members).map(|member| fraction(call.size.get(), member, members)).collect();
    }
    let mut weights: Vec<_> = (1..=members).map(|k| libm::pow(k.into(), -call.skew)).collect();
    Random::new(seed, Purpose::Traffic, members.into()).shuffle(&mut weights);
    let total: f64 = weights.iter().sum();
    let mut before = 0.0;
    let ends = weights.iter().map(|weight| {
        before += weight;
        call.size.scaled(before / total).get()
    });
    std::iter::once(0).chain(ends).collect()
}

/// Each member sends its buffer to the next.
struct ToNext {
    pipeline: Pipeline,
    peers: Peers,
}

impl Plan for ToNext {
    fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    fn steps(&self) -> u32 {
        u32::from(self.peers.members > 1)
    }

    fn period(&self) -> Option<u32> {
        Some(1)
    }

    fn step(&self, member: u32, piece: &Piece, _: u32, step: &mut Step) {
        let (dst, src) = self.peers.around(member, 1);
        step.sends.push(Transfer::new(
            self.peers.domains.location(dst).rank,
            0,
            piece.data.clone(),
            false,
        ));
        self.peers.receive(src, step);
    }
}

/// Any other operation. A step is the exchange with one window of peers.
struct Batches {
    call: Call,
    pipeline: Pipeline,
    peers: Peers,
}

impl Plan for Batches {
    fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    fn steps(&self) -> u32 {
        self.batches() * if self.call.operation == Operation::Allreduce { 2 } else { 1 }
    }

    fn period(&self) -> Option<u32> {
        Some(1)
    }

    fn step(&self, member: u32, piece: &Piece, index: u32, step: &mut Step) {
        use Operation::*;
        let operation = match self.call.operation {
            Allreduce if index < self.batches() => ReduceScatter,
            Allreduce => Allgather,
            other => other,
        };
        let takes_part = |src, dst| match operation {
            Broadcast | Scatter => src == self.call.root,
            Reduce | Gather => dst == self.call.root,
            _ => true,
        };
        let first = index % self.batches() * self.peers.window + 1;
        for shift in first..self.peers.members.min(first + self.peers.window) {
            let (dst, src) = self.peers.around(member, shift);
            if takes_part(member, dst) {
                let data = match operation {
                    Broadcast | Reduce => piece.data.clone(),
                    ReduceScatter | Scatter => self.shard(dst, self.peers.members, piece),
                    _ => self.shard(member, self.peers.members, piece),
                };
                let reduces = matches!(operation, Reduce | ReduceScatter);
                self.peers.send(member, dst, Transfer::new(0, index, data, reduces), step);
            }
            if takes_part(src, member) {
                self.peers.receive(src, step);
            }
        }
        step.awaits_acks |= step.receives.is_empty();
    }
}

impl Batches {
    fn batches(&self) -> u32 {
        (self.peers.members - 1).div_ceil(self.peers.window)
    }
}
