//! One layer: its compute and its collective in each of three passes.

use packetloom_collectives::{Call, Op, Operation, ReplicaGroups};
use packetloom_units::{Bytes, Time};

use crate::Result;
use crate::input::{Line, Words};

/// Forward, input gradient and weight gradient.
pub(super) const PASSES: [&str; 3] = ["fwd", "ig", "wg"];

/// SimAI rounds a forward collective up to this.
const SMALLEST_FORWARD: Bytes = Bytes::new(4096);

pub(super) struct Row<'a> {
    pub name: &'a str,
    pub cells: [Cell<'a>; 3],
    /// Applying the weight gradient, once it has been reduced.
    pub update: Time,
}

pub(super) struct Cell<'a> {
    pub compute: Time,
    /// The collective as it is written.
    pub name: &'a str,
    pub collective: Option<(Operation, Group)>,
    pub size: Bytes,
    is_forward: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Group {
    Tensor,
    Data,
    Expert,
    ExpertData,
}

impl<'a> Row<'a> {
    pub fn parse(line: Line<'a>) -> Result<Self> {
        let mut words = line.words();
        let name = words.word("a layer's name")?;
        line.float(words.word("a dependency, such as -1")?, "a dependency, such as -1")?;
        let forward = Cell { is_forward: true, ..Cell::parse(line, &mut words, Group::Tensor)? };
        let input = Cell::parse(line, &mut words, Group::Tensor)?;
        let weights = Cell::parse(line, &mut words, Group::Data)?;
        let update = nanoseconds(line, &mut words, "an update time in nanoseconds")?;
        words.end()?;
        Ok(Self { name, cells: [forward, input, weights], update })
    }
}

impl<'a> Cell<'a> {
    fn parse(line: Line<'a>, words: &mut Words<'a>, usual: Group) -> Result<Self> {
        const COLLECTIVE: &str = "NONE or a collective such as ALLREDUCE or ALLTOALL_EP";
        const SIZE: &str = "a size in bytes";
        let compute = nanoseconds(line, words, "a compute time in nanoseconds")?;
        let name = words.word(COLLECTIVE)?;
        let collective = match name.eq_ignore_ascii_case("NONE") {
            true => None,
            false => Some(collective(name, usual).ok_or_else(|| line.expected(COLLECTIVE, name))?),
        };
        let size = Bytes::new(line.scaled(words.word(SIZE)?, 1, SIZE)?);
        Ok(Self { compute, name, collective, size, is_forward: false })
    }

    /// Its collective, unless that is empty or has a single rank.
    pub fn op(&self, groups: &ReplicaGroups) -> Option<Op> {
        let (operation, group) = self.collective.filter(|_| self.size > Bytes::ZERO)?;
        let size = if self.is_forward { self.size.max(SMALLEST_FORWARD) } else { self.size };
        let call = Call::new(operation, size);
        match group {
            Group::Tensor => groups.tensor(call),
            Group::Data => groups.data(call),
            Group::Expert => groups.expert(call),
            Group::ExpertData => groups.expert_data(call),
        }
    }
}

fn collective(name: &str, usual: Group) -> Option<(Operation, Group)> {
    let name = name.to_ascii_uppercase();
    let (operation, suffix) = name.split_once('_').unwrap_or((&name, ""));
    let operation = match operation {
        "ALLREDUCE" => Operation::Allreduce,
        "ALLGATHER" => Operation::Allgather,
        "REDUCESCATTER" => Operation::ReduceScatter,
        "ALLTOALL" => Operation::Alltoall,
        "BROADCAST" => Operation::Broadcast,
        "REDUCE" => Operation::Reduce,
        _ => return None,
    };
    let group = match suffix {
        "" => usual,
        "EP" => Group::Expert,
        "DP_EP" => Group::ExpertData,
        _ => return None,
    };
    Some((operation, group))
}

fn nanoseconds(line: Line, words: &mut Words, what: &str) -> Result<Time> {
    line.scaled(words.word(what)?, 1000, what).map(Time::from_ps)
}
