//! One layer: its compute and its collective in each of three passes.

use packetloom_collectives::{Call, Op, Operation, ReplicaGroups};
use packetloom_units::{Bytes, Time};

use super::header::Header;
use super::policy::Policy;
use crate::Result;
use crate::input::{Line, Words};

/// Forward, input gradient and weight gradient.
pub(super) const PASSES: [&str; 3] = ["fwd", "ig", "wg"];

/// SimAI rounds a forward collective up to this, under AICB's policy.
const SMALLEST_FORWARD: Bytes = Bytes::new(4096);

pub(super) struct Row<'a> {
    pub name: &'a str,
    pub cells: [Cell<'a>; 3],
    /// What follows each of its collectives, before that counts as finished.
    pub update: Time,
    /// Whether it names a row that it depends on, which SimAI reads and never uses.
    pub has_dependency: bool,
}

pub(super) struct Cell<'a> {
    pub compute: Time,
    /// The collective as it is written.
    pub name: &'a str,
    pub collective: Option<(Operation, Group)>,
    pub size: Bytes,
}

#[derive(Clone, Copy)]
pub(super) enum Group {
    Tensor,
    Data,
    Expert,
    ExpertData,
}

impl Group {
    fn size(self, &Header { gpus, tp, ep, pp, .. }: &Header) -> u32 {
        match self {
            Self::Tensor => tp,
            Self::Data => gpus / (tp * pp),
            Self::Expert => ep,
            Self::ExpertData => gpus / (tp * pp * ep),
        }
    }
}

impl<'a> Row<'a> {
    pub fn parse(line: Line<'a>) -> Result<Self> {
        let mut words = line.words();
        let name = words.word("a layer's name")?;
        let what = "a dependency, such as -1";
        let has_dependency = line.float(words.word(what)?, what)? >= 0.0;
        let forward = Cell::parse(line, &mut words, Group::Tensor)?;
        let input = Cell::parse(line, &mut words, Group::Tensor)?;
        let weights = Cell::parse(line, &mut words, Group::Data)?;
        let update = nanoseconds(line, &mut words, "an update time in nanoseconds")?;
        words.end()?;
        Ok(Self { name, cells: [forward, input, weights], update, has_dependency })
    }

    /// Makes it what `header` has SimAI run. Returns how many collectives that leaves out.
    pub fn apply(&mut self, header: &Header, is_first: bool) -> usize {
        let [forward, ..] = &mut self.cells;
        if header.policy == Policy::TransformerWithCheckpoints && forward.size > Bytes::ZERO {
            forward.size = forward.size.max(SMALLEST_FORWARD);
        }
        let sent = match header.policy {
            _ if header.is_inference => [true, false, false],
            Policy::Data | Policy::Micro => [false, false, true],
            Policy::Model => [true, !is_first, false],
            _ => [true; 3],
        };
        let mut left_out = 0;
        for (cell, is_sent) in self.cells.iter_mut().zip(sent) {
            let Some((_, group)) = cell.collective.filter(|_| cell.size > Bytes::ZERO) else {
                continue;
            };
            if !is_sent || group.size(header) == 1 {
                (cell.collective, left_out) = (None, left_out + 1);
            }
        }
        left_out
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
        Ok(Self { compute, name, collective, size })
    }

    /// Its collective, unless that is empty or has a single rank.
    pub fn op(&self, groups: &ReplicaGroups) -> Option<Op> {
        let (operation, group) = self.collective.filter(|_| self.size > Bytes::ZERO)?;
        let call = Call::new(operation, self.size);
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
