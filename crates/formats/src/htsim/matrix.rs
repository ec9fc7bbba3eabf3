//! Connection matrices (`.cm`, `.tm`): flows, the triggers between them, and failed links.

use packetloom_collectives::{Flow, Start, Trigger};
use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use super::FailedUplink;
use crate::flows::FlowLines;
use crate::input::{Line, Words, lower_case};
use crate::{Format, Parsed, Result, Source, Trace, TraceOptions, Warning, limits};

/// Reads a connection matrix.
pub(crate) fn read(source: &Source, options: &TraceOptions) -> Result<Parsed<Trace>> {
    let mut matrix = Matrix { start_unit: options.start_unit, ..Matrix::default() };
    for line in source.lines_without_comments('#') {
        matrix.read_line(line)?;
    }
    let nodes = matrix.check_counts(source)?;
    let triggers = matrix.triggers.defined()?;
    let priorities = matrix.first_priority.map(|line| {
        line.warning("prio is ignored: it orders a receiver's pulls, and no transport here pulls")
    });
    let warnings = matrix.doubt_start_unit(source).into_iter().chain(priorities).collect();
    let mut trace =
        matrix.flows.into_trace(source, Format::HtsimMatrix, nodes, triggers, options)?;
    trace.failed_uplinks = matrix.failures;
    Ok(Parsed::new(trace, warnings))
}

/// The unit of a connection matrix's start times, which differs between builds of htsim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartUnit {
    /// As the Ultra Ethernet build and most files have it.
    Microseconds,
    /// As the older NDP build has it.
    Picoseconds,
}

impl std::str::FromStr for StartUnit {
    type Err = String;

    fn from_str(unit: &str) -> Result<Self, String> {
        match unit {
            "us" | "µs" => Ok(Self::Microseconds),
            "ps" => Ok(Self::Picoseconds),
            _ => Err("expected us or ps".into()),
        }
    }
}

const HEADER: [&str; 4] = ["Nodes", "Connections", "Triggers", "Failures"];

#[derive(Default)]
struct Matrix<'a> {
    start_unit: Option<StartUnit>,
    /// The count stated for each word of [`HEADER`].
    declared: [Option<(u32, Line<'a>)>; 4],
    flows: FlowLines,
    triggers: Triggers<'a>,
    failures: Vec<FailedUplink>,
    latest_start: Time,
    first_priority: Option<Line<'a>>,
}

impl<'a> Matrix<'a> {
    fn read_line(&mut self, line: Line<'a>) -> Result<()> {
        if line.text.starts_with(|c: char| c.is_ascii_digit()) {
            return self.read_connection(line);
        }
        let mut words = line.words();
        let first = words.word("a keyword")?;
        if let Some(key) = HEADER.iter().position(|key| key.eq_ignore_ascii_case(first)) {
            let limit = if key == 0 { limits::NODES } else { limits::RECORDS };
            let count = words.at_most("a count", limit)?;
            if self.declared[key].replace((count, line)).is_some() {
                return Err(line.error(format!("expected one {} line, found two", HEADER[key])));
            }
            return words.end();
        }
        match &*lower_case(first) {
            "trigger" => self.triggers.define(line, words),
            "failure" => FailedUplink::read(line, words).map(|link| self.failures.push(link)),
            _ => {
                Err(line
                    .expected("a count, a connection such as 0->1, a trigger or a failure", first))
            }
        }
    }

    fn read_connection(&mut self, line: Line<'a>) -> Result<()> {
        let ends = line.text.split_once("->");
        let (src, rest) =
            ends.ok_or_else(|| line.expected("a connection such as 0->1", line.text))?;
        let src = line.integer(src.trim_ascii_end(), "the sender's number")?;
        let mut words = line.part(rest).words();
        let dst = words.integer("the receiver's number")?;
        let mut flow = Flow::new(src, dst, Bytes::ZERO, Start::At(Time::ZERO));
        let (mut id, mut size, mut start, mut trigger, mut is_message) =
            (None, None, None, None, false);
        while let Some(key) = words.next() {
            match &*lower_case(key) {
                "id" => id = Some(words.integer("a flow id")?),
                "size" => size = Some(read_size(line, &mut words)?),
                "start" => start = Some(self.read_start(line, &mut words)?),
                "trigger" => trigger = Some(self.triggers.mention(line, &mut words)?),
                "send_done_trigger" => {
                    flow.when_acked = Some(self.triggers.mention(line, &mut words)?)
                }
                "recv_done_trigger" => {
                    flow.when_received = Some(self.triggers.mention(line, &mut words)?)
                }
                "msg" => {
                    is_message = true;
                    if words.peek().is_some_and(|word| word.parse::<u64>().is_ok()) {
                        words.next();
                    }
                }
                "prio" => {
                    line.float(words.word("a priority")?, "a priority")?;
                    self.first_priority.get_or_insert(line);
                }
                "addon" => {}
                _ => return Err(line.expected(CONNECTION_KEYS, key)),
            }
        }
        flow.bytes = size.ok_or_else(|| line.error("expected a size, such as \"size 4096\""))?;
        let start = trigger.map(Start::Triggered).or(start.map(Start::At));
        flow.start = start.ok_or_else(|| line.error("expected a start time or a trigger"))?;
        flow.shared_connection = id.filter(|_| is_message);
        self.flows.push(line.number, flow);
        Ok(())
    }

    fn read_start(&mut self, line: Line, words: &mut Words) -> Result<Time> {
        let (picoseconds, what) = match self.start_unit {
            Some(StartUnit::Picoseconds) => (1, "a start time in picoseconds"),
            _ => (1_000_000, "a start time in microseconds, within 213 days"),
        };
        let start = Time::from_ps(line.scaled(words.word(what)?, picoseconds, what)?);
        self.latest_start = self.latest_start.max(start);
        Ok(start)
    }

    /// The number of nodes, if the header agrees with the records.
    fn check_counts(&self, source: &Source) -> Result<u32> {
        let missing = |key: usize| source.error(format!("expected a line \"{} N\"", HEADER[key]));
        let (nodes, _) = self.declared[0].ok_or_else(|| missing(0))?;
        for (key, held) in
            [(1, self.flows.len()), (2, self.triggers.count), (3, self.failures.len())]
        {
            match self.declared[key] {
                None if held > 0 => return Err(missing(key)),
                Some((declared, line)) if declared as usize != held => {
                    let what = HEADER[key].to_lowercase();
                    return Err(line.error(format!(
                        "expected {declared} {what} as declared here, found {held}"
                    )));
                }
                _ => {}
            }
        }
        Ok(nodes)
    }

    /// htsim's runs last milliseconds, so starts far from that scale suggest the other unit.
    fn doubt_start_unit(&self, source: &Source) -> Option<Warning> {
        let latest = self.latest_start;
        let other = match self.start_unit {
            None if latest >= Time::from_ms(500) => "picoseconds, set the start unit to ps",
            Some(StartUnit::Picoseconds) if latest > Time::ZERO && latest < Time::from_ns(10) => {
                "microseconds, set the start unit to us"
            }
            _ => return None,
        };
        Some(
            source.warning(format!("the last flow starts at {latest}; if the file counts {other}")),
        )
    }
}

const CONNECTION_KEYS: &str =
    "id, size, start, trigger, send_done_trigger, recv_done_trigger, msg, prio or addon";

fn read_size(line: Line, words: &mut Words) -> Result<Bytes> {
    let word = words.word("a size in bytes")?;
    let size = line.integer(word.strip_prefix('-').unwrap_or(word), "a size in bytes")?;
    Ok(if size == 0 || word.starts_with('-') { Flow::ENDLESS } else { Bytes::new(size) })
}

/// Triggers by their ids, which flows may use before the file defines them.
#[derive(Default)]
struct Triggers<'a> {
    index: FxHashMap<u64, u32>,
    /// Each one's id, the line that first names it, and its definition.
    entries: Vec<(u64, Line<'a>, Option<Trigger>)>,
    /// How many are defined.
    count: usize,
}

impl<'a> Triggers<'a> {
    /// The index of the trigger whose id is the next word.
    fn mention(&mut self, line: Line<'a>, words: &mut Words) -> Result<u32> {
        let id = words.integer("a trigger id")?;
        Ok(*self.index.entry(id).or_insert_with(|| {
            self.entries.push((id, line, None));
            self.entries.len() as u32 - 1
        }))
    }

    fn define(&mut self, line: Line<'a>, mut words: Words) -> Result<()> {
        let (mut index, mut kind, mut count) = (None, None, 0);
        while let Some(word) = words.next() {
            let key = lower_case(word);
            match &*key {
                "id" => index = Some(self.mention(line, &mut words)?),
                "count" => count = words.integer("a number of activations")?,
                "oneshot" | "multishot" | "barrier" if kind.is_none() => kind = Some(key),
                _ => {
                    return Err(
                        line.expected("id, count, or one of oneshot, multishot and barrier", word)
                    );
                }
            }
        }
        let index = index.ok_or_else(|| line.error("expected the trigger's id"))?;
        let (id, _, definition) = &mut self.entries[index as usize];
        let trigger = match kind.as_deref() {
            None => return Err(line.error("expected oneshot, multishot or barrier")),
            Some("oneshot") => Trigger::Barrier { id: *id, count: 1 },
            Some("multishot") => Trigger::Multishot { id: *id },
            Some(_) if count == 0 => {
                return Err(line.error("expected a barrier's count of 1 or more"));
            }
            Some(_) => Trigger::Barrier { id: *id, count },
        };
        if definition.replace(trigger).is_some() {
            return Err(line.error(format!("trigger {id} is defined twice")));
        }
        self.count += 1;
        Ok(())
    }

    fn defined(&self) -> Result<Vec<Trigger>> {
        let definitions = self.entries.iter().map(|(id, line, definition)| {
            definition.ok_or_else(|| {
                line.error(format!("trigger {id} is not defined; expected a line such as \"trigger id {id} oneshot\""))
            })
        });
        definitions.collect()
    }
}
