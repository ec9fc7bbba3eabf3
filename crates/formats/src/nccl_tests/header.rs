//! What a log says of a run before its rows: the program, the devices and NCCL's settings.

use std::collections::BTreeMap;

use packetloom_collectives::{Operation, Protocol};

use crate::input::Line;
use crate::{Result, limits};

#[derive(Default)]
pub(super) struct Header<'a> {
    pub operation: Option<Operation>,
    /// The host of each rank.
    devices: BTreeMap<u32, &'a str>,
    pub device: Option<String>,
    pub algorithm: Option<&'static str>,
    pub protocol: Option<Protocol>,
}

/// A line that is no row, and says something.
pub(super) enum Entry<'a> {
    /// The command, or the line with which newer versions start. Either may come with settings.
    Program {
        operation: Option<Operation>,
        text: String,
    },
    /// The line that starts with `nThread`.
    Arguments,
    Device {
        rank: u32,
        host: &'a str,
        name: String,
    },
    Columns,
}

impl Entry<'_> {
    /// Whether the rows before it are those of another run. NCCL may log a setting among the rows.
    pub fn opens_a_run(&self) -> bool {
        !matches!(self, Self::Program { operation: None, .. })
    }

    /// Whether the run that it opens is not just a further table of the last one's ranks.
    pub fn describes_a_run(&self) -> bool {
        !matches!(self, Self::Columns)
    }
}

pub(super) fn read<'a>(line: Line<'a>) -> Result<Option<Entry<'a>>> {
    let words = Vec::from_iter(line.text.split_ascii_whitespace());
    let after = |name: &str| words.iter().position(|word| *word == name).map(|at| &words[at + 1..]);
    if let (Some([rank, ..]), Some(_), Some([host, "device", rest @ ..])) =
        (after("Rank"), after("Pid"), after("on"))
    {
        let name = rest.iter().skip(1).filter(|word| !word.starts_with('[')).copied();
        let rank = line.count(rank, "a rank", limits::NODES)?;
        return Ok(Some(Entry::Device { rank, host, name: Vec::from_iter(name).join(" ") }));
    }
    let text = line.text.to_ascii_lowercase();
    let program = words.iter().find(|word| word.contains("_perf"));
    let operation = program.and_then(|word| operation_named(word.rsplit('/').next()?));
    Ok(if text.contains("test concluded") {
        None
    } else if operation.is_some() || text.contains("nccl_algo") || text.contains("nccl_proto") {
        Some(Entry::Program { operation, text })
    } else if text.contains("nthread ") && text.contains("ngpus") {
        Some(Entry::Arguments)
    } else {
        (text.contains("algbw") && text.contains("busbw")).then_some(Entry::Columns)
    })
}

/// The collective in a name such as `all_reduce_perf` or `8n-ReduceScatter.log`.
pub fn operation_named(name: &str) -> Option<Operation> {
    use Operation::*;
    let letters = name.to_ascii_lowercase().replace(['_', '-'], "");
    let names = [
        ("allreduce", Allreduce),
        ("allgather", Allgather),
        ("reducescatter", ReduceScatter),
        ("alltoall", Alltoall),
        ("all2all", Alltoall),
        ("broadcast", Broadcast),
        ("sendrecv", Sendrecv),
        ("reduce", Reduce),
        ("gather", Gather),
        ("scatter", Scatter),
    ];
    names.into_iter().find(|(name, _)| letters.contains(name)).map(|(_, operation)| operation)
}

impl<'a> Header<'a> {
    pub fn add(&mut self, entry: Entry<'a>) {
        match entry {
            Entry::Program { operation, text } => {
                self.operation = operation.or(self.operation);
                if let Some(value) = setting(&text, "nccl_algo") {
                    let names = [
                        ("ring", "ring"),
                        ("tree", "tree"),
                        ("nvls", "nvls"),
                        ("nvlstree", "nvls"),
                        ("pat", "pat"),
                    ];
                    self.algorithm = names.iter().find(|name| name.0 == value).map(|name| name.1);
                }
                if let Some(value) = setting(&text, "nccl_proto") {
                    let all = [Protocol::Simple, Protocol::Ll128, Protocol::Ll];
                    self.protocol = all.into_iter().find(|it| it.to_string() == value);
                }
            }
            Entry::Device { rank, host, name } => {
                self.devices.insert(rank, host);
                self.device = self.device.take().or(Some(name).filter(|name| !name.is_empty()));
            }
            Entry::Arguments | Entry::Columns => {}
        }
    }

    pub fn ranks(&self) -> Option<u32> {
        self.devices.last_key_value().map(|(last, _)| last + 1)
    }

    /// How many there are, and the most ranks on one, unless the list has been shortened.
    pub fn hosts(&self) -> Option<(u32, u32)> {
        let mut ranks = BTreeMap::<&str, u32>::new();
        self.devices.values().for_each(|host| *ranks.entry(host).or_default() += 1);
        let is_whole = self.ranks() == Some(self.devices.len() as u32);
        Some((ranks.len() as u32, ranks.into_values().max()?)).filter(|_| is_whole)
    }
}

/// The value of a variable, as a command sets it or as NCCL logs it.
fn setting<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = text.rsplit_once(name)?;
    let value = rest.strip_prefix('=').or_else(|| rest.strip_prefix(" set by environment to "))?;
    Some(value.split_ascii_whitespace().next()?.trim_matches(['"', '\'', '.']))
}
