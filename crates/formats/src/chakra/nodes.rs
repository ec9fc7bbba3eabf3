//! What the nodes of one rank's file mean.

use std::path::Path;

use packetloom_collectives::training::Training;
use packetloom_collectives::{Activity, Call, Op, Operation, Rank, ScheduleBuilder};
use packetloom_units::{Bytes, Rate, Time};
use prost::Message;

use super::groups::{self, Groups};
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
    /// How it was read less than literally, as a phrase that follows "3 nodes".
    pub quirk: Option<&'static str>,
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
        to: Rank,
        bytes: Bytes,
        tag: u64,
    },
    Receive {
        from: Rank,
        bytes: Bytes,
        tag: u64,
    },
    Collective {
        operation: Operation,
        input: Bytes,
        group: Option<String>,
    },
}

const GPU_STREAM: u32 = 0;
const CPU_STREAM: u32 = 1;

/// For a node that states only the bytes it touches: the 3.35 TB/s of an H100.
const MEMORY_RATE: Rate = Rate::from_gbps(26_800);

const ESTIMATED: &str = "state no duration; theirs is estimated for 500 TFLOPS and 3.35 TB/s";
const ALL_DIMENSIONS: &str =
    "name some dimensions (involved_dim) but no group; they are taken to span all ranks";

impl RankFile {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut file = Self { name, nodes: Vec::new(), group_lists: Vec::new() };
        let bytes = read_bytes(path)?;
        if bytes.is_empty() {
            return Err(file.error("the file is empty"));
        }
        let (mut rest, mut is_headerless) = (&bytes[..], false);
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
                file.add(node, is_headerless)?;
            }
        }
        Ok(file)
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::in_file(&self.name, message)
    }

    pub fn error_at(&self, node: u64, problem: String) -> Error {
        self.error(format!("node {node}: {problem}"))
    }

    /// Control dependencies count only in the older variant, which has no others: in real
    /// captures they include self-references and absent nodes.
    fn add(&mut self, node: wire::Node, is_headerless: bool) -> Result<()> {
        let (kind, quirk) = interpret(&node).map_err(|problem| {
            let name = quoted(&String::from_utf8_lossy(&node.name));
            self.error_at(node.id, format!("{problem} (its name is {name})"))
        })?;
        if let (Kind::Other(_), Some(inputs)) = (&kind, &node.inputs) {
            let text = String::from_utf8_lossy(&inputs.values);
            self.group_lists.extend(text.contains("pg_name").then(|| text.into_owned()));
        }
        let uses_control = is_headerless && node.data_deps.is_empty();
        let dependencies = if uses_control { node.ctrl_deps } else { node.data_deps };
        self.nodes.push(Node { id: node.id, kind, dependencies, quirk });
        Ok(())
    }
}

impl Node {
    pub fn group(&self) -> Option<&str> {
        match &self.kind {
            Kind::Collective { group, .. } => group.as_deref(),
            _ => None,
        }
    }

    /// A rank runs one GPU compute and one host operation at a time, as in ASTRA-sim.
    pub fn op(&self, groups: &mut Groups, builder: &mut ScheduleBuilder) -> Result<Op, String> {
        let op = match self.kind {
            Kind::Compute { duration, on_cpu: true } | Kind::Launch(duration) => {
                Op::compute(duration).on_stream(CPU_STREAM).counted_as(Activity::Compute)
            }
            Kind::Compute { duration, .. } => {
                Op::compute(duration).on_stream(GPU_STREAM).counted_as(Activity::Compute)
            }
            Kind::Other(duration) => Op::compute(duration).counted_as(Activity::Compute),
            Kind::Send { to, bytes, tag } => Op::send(to, bytes, tag).counted_as(Activity::Other),
            Kind::Receive { from, bytes, tag } => {
                Op::receive(Some(from), bytes, Some(tag)).counted_as(Activity::Other)
            }
            Kind::Collective { operation, input, .. } => {
                let (communicator, members) = groups.communicator(self.group(), builder)?;
                let is_shard = matches!(operation, Operation::Allgather | Operation::Gather);
                let size = input.saturating_mul(if is_shard { members } else { 1 });
                Op::collective(communicator, Call::new(operation, size)).counted_as(Activity::Other)
            }
        };
        Ok(op.named(format!("node {}", self.id)))
    }
}

fn interpret(node: &wire::Node) -> Result<(Kind, Option<&'static str>), String> {
    let stated = Time::from_us(node.duration_us);
    let on_cpu = node.integer::<i128>("is_cpu_op")?.is_some_and(|flag| flag != 0);
    let size = || node.required("comm_size").map(Bytes::new);
    let tag = || node.integer::<i128>("comm_tag").map(|tag| tag.unwrap_or(0) as u64);
    let lacks = |name| on_cpu && node.attribute(name).is_none();
    let kind = match node.node_type {
        0..=3 => Kind::Other(stated),
        4 if stated == Time::ZERO => {
            let duration = roofline(node)?;
            let quirk = (duration > Time::ZERO).then_some(ESTIMATED);
            return Ok((Kind::Compute { duration, on_cpu }, quirk));
        }
        4 => Kind::Compute { duration: stated, on_cpu },
        5 if lacks("comm_dst") => Kind::Launch(stated),
        5 => Kind::Send { to: node.required("comm_dst")?, bytes: size()?, tag: tag()? },
        6 if lacks("comm_src") => Kind::Launch(stated),
        6 => Kind::Receive { from: node.required("comm_src")?, bytes: size()?, tag: tag()? },
        7 if lacks("comm_type") => Kind::Launch(stated),
        7 => return collective(node),
        other => return Err(format!("expected a node type from 0 to 7, found {other}")),
    };
    Ok((kind, None))
}

fn roofline(node: &wire::Node) -> Result<Time, String> {
    let operations: u64 = node.integer("num_ops")?.unwrap_or(0);
    let bytes = Bytes::new(node.integer("tensor_size")?.unwrap_or(0));
    let computing = Training::default().gpu_flops.time_for(operations as f64);
    Ok(computing.max(MEMORY_RATE.time_to_send(bytes)))
}

fn collective(node: &wire::Node) -> Result<(Kind, Option<&'static str>), String> {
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
    let group = match node.attribute("pg_name") {
        Some(Value::Text(name)) => groups::canonical(&String::from_utf8_lossy(name)),
        other => other.and_then(Value::integer).map(|number| number.to_string()),
    };
    let leaves_some_out = matches!(node.attribute("involved_dim"), Some(Value::Bools(dims)) if dims.values.contains(&false));
    let quirk = (leaves_some_out && group.is_none()).then_some(ALL_DIMENSIONS);
    Ok((Kind::Collective { operation, input, group }, quirk))
}
