//! What the nodes of one rank's file mean.

use std::path::Path;

use packetloom_collectives::training::Flops;
use packetloom_collectives::{Activity, Call, Op, Operation, Rank};
use packetloom_units::{Bytes, Rate, Time};
use prost::Message;

use super::calls::Calls;
use super::groups::{self, RankGroups};
use super::wire::{self, Value};
use crate::input::quoted;
use crate::input::read_bytes;
use crate::{Error, Result};

pub(super) struct RankFile {
    name: String,
    pub nodes: Vec<Node>,
    /// The text of each metadata node that lists process groups.
    pub group_lists: Vec<String>,
}

pub(super) struct Node {
    pub id: u64,
    pub kind: Kind,
    pub dependencies: Vec<u64>,
    pub control: Vec<u64>,
    /// The GPU's stream that it runs on.
    pub stream: Option<i128>,
    /// The name of its process group.
    pub group: Option<String>,
    /// The place in that group of its peer or root, if the call that launched it says.
    pub named_member: Option<u32>,
    /// How it was read less than literally, as phrases that follow "3 nodes".
    pub quirks: Vec<&'static str>,
}

pub(super) enum Kind {
    Compute {
        duration: Time,
        on_cpu: bool,
    },
    /// The host's call that starts a collective, which has a node of its own.
    Launch(Time),
    /// Metadata, and memory accesses.
    Other(Time),
    Send {
        ends: Ends,
        bytes: Bytes,
        tag: u64,
    },
    Receive {
        ends: Ends,
        bytes: Bytes,
        tag: u64,
    },
    Collective {
        operation: Operation,
        input: Bytes,
    },
}

/// The ranks that a send or a receive states.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    own: Option<Rank>,
    peer: Option<Rank>,
}

const GPU_STREAM: u32 = 0;
const CPU_STREAM: u32 = 1;

/// For a node that states only its arithmetic: about what an H100 sustains.
const GPU_SPEED: Flops = Flops::from_tera(500);
/// For a node that states only the bytes it touches: the 3.35 TB/s of an H100.
const MEMORY_RATE: Rate = Rate::from_gbps(26_800);

const ESTIMATED: &str = "state no duration; theirs is estimated for 500 TFLOPS and 3.35 TB/s";
const ALL_DIMENSIONS: &str =
    "name some dimensions (involved_dim) but no group; they are taken to span all ranks";
const PRIORITY: &str =
    "state a comm_priority, which is ignored: a group's collectives keep their order";

impl RankFile {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut file = Self { name, nodes: Vec::new(), group_lists: Vec::new() };
        let bytes = read_bytes(path)?;
        if bytes.is_empty() {
            return Err(file.error("the file is empty"));
        }
        let (mut rest, mut is_headerless) = (&bytes[..], false);
        let mut calls = Calls::default();
        while !rest.is_empty() {
            let offset = bytes.len() - rest.len();
            let damaged = |how: String| {
                file.error(format!("expected a Chakra record at byte {offset}, but {how}"))
            };
            let record = wire::next_record(&mut rest);
            let record = record.ok_or_else(|| damaged("the file ends too soon".into()))?;
            if offset == 0 {
                let probe =
                    wire::Probe::decode(record).map_err(|error| damaged(error.to_string()))?;
                is_headerless = probe.node_type.is_some();
            }
            if offset > 0 || is_headerless {
                let node =
                    wire::Node::decode(record).map_err(|error| damaged(error.to_string()))?;
                calls.note(&node);
                file.add(node, is_headerless)?;
            }
        }
        calls.apply(&mut file.nodes);
        Ok(file)
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::in_file(&self.name, message)
    }

    pub fn error_at(&self, node: u64, problem: String) -> Error {
        self.error(format!("node {node}: {problem}"))
    }

    /// The older variant keeps its data dependencies in the field for control dependencies.
    fn add(&mut self, mut node: wire::Node, is_headerless: bool) -> Result<()> {
        if is_headerless && node.data_deps.is_empty() {
            std::mem::swap(&mut node.data_deps, &mut node.ctrl_deps);
        }
        let read = Node::read(&node).map_err(|problem| {
            let name = quoted(&String::from_utf8_lossy(&node.name));
            self.error_at(node.id, format!("{problem} (its name is {name})"))
        })?;
        if let (Kind::Other(_), Some(inputs)) = (&read.kind, &node.inputs) {
            let text = String::from_utf8_lossy(&inputs.values);
            self.group_lists.extend(text.contains("pg_name").then(|| text.into_owned()));
        }
        self.nodes.push(read);
        Ok(())
    }
}

impl Node {
    fn read(node: &wire::Node) -> Result<Self, String> {
        let on_cpu = node.integer::<i128>("is_cpu_op")?.is_some_and(|flag| flag != 0);
        let mut quirks = Vec::new();
        let kind = kind_of(node, on_cpu, &mut quirks)?;
        let group = match node.attribute("pg_name") {
            Some(Value::Text(name)) => groups::canonical(&String::from_utf8_lossy(name)),
            other => other.and_then(Value::integer).map(|number| number.to_string()),
        };
        let needs_group = match kind {
            Kind::Send { ends, .. } | Kind::Receive { ends, .. } => ends.peer.is_none(),
            Kind::Collective { .. } => {
                let leaves_some_out = matches!(node.attribute("involved_dim"), Some(Value::Bools(dims)) if dims.values.contains(&false));
                quirks.extend((leaves_some_out && group.is_none()).then_some(ALL_DIMENSIONS));
                let priority = node.attribute("comm_priority").and_then(Value::integer);
                quirks.extend(priority.filter(|&priority| priority != 0).map(|_| PRIORITY));
                true
            }
            _ => false,
        };
        Ok(Self {
            id: node.id,
            kind,
            dependencies: node.data_deps.clone(),
            control: node.ctrl_deps.clone(),
            // The converter gives the host's operations stream 0.
            stream: if on_cpu { None } else { node.integer("stream")? },
            group: group.filter(|_| needs_group),
            named_member: None,
            quirks,
        })
    }

    pub fn communicates(&self) -> bool {
        matches!(self.kind, Kind::Send { .. } | Kind::Receive { .. } | Kind::Collective { .. })
    }

    pub fn host_time(&self) -> Time {
        match self.kind {
            Kind::Compute { duration, on_cpu: true } | Kind::Launch(duration) => duration,
            _ => Time::ZERO,
        }
    }

    /// A rank runs one host operation at a time, and one of the kernels that name no stream, as in
    /// ASTRA-sim. Dependencies order those that do name one.
    pub fn op(&self, rank: Rank, groups: &RankGroups) -> Result<Op, String> {
        let group = || &groups[&self.group.as_deref()];
        let op = match self.kind {
            Kind::Compute { duration, on_cpu: true } | Kind::Launch(duration) => {
                Op::compute(duration).on_stream(CPU_STREAM)
            }
            Kind::Compute { duration, .. } if self.stream.is_none() => {
                Op::compute(duration).on_stream(GPU_STREAM)
            }
            Kind::Compute { duration, .. } | Kind::Other(duration) => Op::compute(duration),
            Kind::Send { ends, bytes, tag } => {
                Op::send(self.peer(ends, rank, &group().members)?, bytes, tag)
            }
            Kind::Receive { ends, bytes, tag } => {
                Op::receive(Some(self.peer(ends, rank, &group().members)?), bytes, Some(tag))
            }
            Kind::Collective { operation, input } => {
                let is_shard = matches!(operation, Operation::Allgather | Operation::Gather);
                let shards = if is_shard { group().members.len() as u64 } else { 1 };
                let mut call = Call::new(operation, input.saturating_mul(shards));
                call.root = self.named_member.unwrap_or(0);
                Op::collective(
                    group().communicator.expect("one for each group that is called"),
                    call,
                )
            }
        };
        let activity = if self.communicates() { Activity::Other } else { Activity::Compute };
        Ok(op.counted_as(activity).named(format!("node {}", self.id)))
    }

    fn peer(&self, ends: Ends, rank: Rank, members: &[Rank]) -> Result<Rank, String> {
        if let Some(own) = ends.own.filter(|&own| own != rank) {
            return Err(format!("it names rank {own} as its own end, in the file of rank {rank}"));
        }
        let in_group = match (self.named_member, members) {
            (Some(place), _) => members.get(place as usize).copied(),
            (None, &[one, other] | &[other, one]) if one == rank => Some(other),
            _ => None,
        };
        ends.peer.or(in_group).ok_or_else(|| {
            format!(
                "expected its peer, as comm_dst or comm_src or in the c10d call that launched it, \
                 since its group has {} ranks",
                members.len()
            )
        })
    }
}

fn kind_of(
    node: &wire::Node,
    on_cpu: bool,
    quirks: &mut Vec<&'static str>,
) -> Result<Kind, String> {
    let stated = Time::from_us(node.duration_us);
    let size = || node.required("comm_size").map(Bytes::new);
    let tag = || node.integer::<i128>("comm_tag").map(|tag| tag.unwrap_or(0) as u64);
    let ends =
        |own, peer| Ok::<_, String>(Ends { own: node.integer(own)?, peer: node.integer(peer)? });
    let lacks = |name| on_cpu && node.attribute(name).is_none();
    let mut duration = || {
        if stated > Time::ZERO {
            return Ok(stated);
        }
        roofline(node).inspect(|&time| quirks.extend((time > Time::ZERO).then_some(ESTIMATED)))
    };
    Ok(match node.node_type {
        0 | 1 => Kind::Other(stated),
        2 | 3 => Kind::Other(duration()?),
        4 => Kind::Compute { duration: duration()?, on_cpu },
        5 if lacks("comm_dst") => Kind::Launch(stated),
        5 => Kind::Send { ends: ends("comm_src", "comm_dst")?, bytes: size()?, tag: tag()? },
        6 if lacks("comm_src") => Kind::Launch(stated),
        6 => Kind::Receive { ends: ends("comm_dst", "comm_src")?, bytes: size()?, tag: tag()? },
        7 if lacks("comm_type") => Kind::Launch(stated),
        7 => collective(node)?,
        other => return Err(format!("expected a node type from 0 to 7, found {other}")),
    })
}

fn roofline(node: &wire::Node) -> Result<Time, String> {
    let operations: u64 = node.integer("num_ops")?.unwrap_or(0);
    let bytes = Bytes::new(node.integer("tensor_size")?.unwrap_or(0));
    let computing = GPU_SPEED.time_for(operations as f64);
    Ok(computing.max(MEMORY_RATE.time_to_send(bytes)))
}

fn collective(node: &wire::Node) -> Result<Kind, String> {
    const BARRIER: u64 = 9;
    let comm_type = node.required("comm_type")?;
    let operation = match comm_type {
        0 | BARRIER => Operation::Allreduce,
        1 => Operation::Reduce,
        2 => Operation::Allgather,
        3 => Operation::Gather,
        4 => Operation::Scatter,
        5 => Operation::Broadcast,
        6 => Operation::Alltoall,
        7 | 8 => Operation::ReduceScatter,
        other => return Err(format!("expected a comm_type from 0 to 9, found {other}")),
    };
    let input = Bytes::new(if comm_type == BARRIER { 0 } else { node.required("comm_size")? });
    Ok(Kind::Collective { operation, input })
}
