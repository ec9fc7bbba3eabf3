//! Packetloom's own workload: computes, sends and collectives on sets of ranks, one to a line.
//!
//! An operation can wait only for those above it, so a workload that is read cannot deadlock.

use std::sync::Arc;

use packetloom_collectives::{
    Call, Op, OpId, Operation, Rank, Schedule, ScheduleBuilder, ScheduleError, Script,
};
use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::value::StrDeserializer;

use crate::input::{Line, Words, lower_case, quoted};
use crate::{Parsed, Result, Source, limits};

/// The word that a workload starts with.
pub(crate) const KEYWORD: &str = "workload";
const HEADER: &str = "\"workload of N ranks\"";
/// Less memory than one rank's part in an operation takes.
const LEAST_PER_PART: Bytes = Bytes::new(96);

pub(crate) fn read(source: &Source) -> Result<Parsed<Schedule>> {
    let mut lines = source.lines_without_comments('#');
    let header = lines.next().ok_or_else(|| source.error("the file is empty"))?;
    let mut operations = Operations::from_header(header)?;
    lines.try_for_each(|line| operations.read(line))?;
    let Operations { parts, .. } = operations;
    if parts == 0 {
        return Err(source.error("the workload has no operation"));
    }
    packetloom_memory::require(LEAST_PER_PART * parts, format_args!("its {parts} operations"))
        .map_err(|message| source.error(message))?;
    let schedule = operations.schedule().map_err(|error| source.error(error.to_string()))?;
    Ok(Parsed::new(schedule, Vec::new()))
}

/// The lines of a workload so far. A program that writes one can check each line as it goes.
pub struct Operations {
    ranks: u32,
    entries: Vec<Entry>,
    labels: FxHashMap<String, usize>,
    /// By their text, so that a list which is repeated is held once.
    groups: FxHashMap<String, Arc<Group>>,
    /// The operations, summed over their ranks.
    parts: u64,
}

struct Entry {
    action: Action,
    /// For a send, the sender and then the receiver.
    group: Arc<Group>,
    stream: u32,
    /// Indexes the entries.
    after: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Action {
    Compute(Time),
    Send(Bytes),
    Collective(Call),
}

struct Group {
    ranks: Vec<Rank>,
    place_of: FxHashMap<Rank, u32>,
}

impl Operations {
    /// Starts from a workload's first line.
    pub fn new(header: &str) -> Result<Self> {
        on_line(header, Self::from_header)
    }

    /// Adds one more line. One that is refused changes nothing.
    pub fn add(&mut self, line: &str) -> Result<()> {
        on_line(line, |line| self.read(line))
    }

    fn from_header(line: Line) -> Result<Self> {
        let text = line.text.to_ascii_lowercase();
        let [KEYWORD, "of", count, "ranks" | "rank"] = Vec::from_iter(text.split_whitespace())[..]
        else {
            return Err(line.expected(HEADER, line.text));
        };
        let ranks = line.count(count, "a number of ranks", limits::NODES)?;
        if ranks == 0 {
            return Err(line.error("expected at least one rank"));
        }
        let (entries, labels, groups) = Default::default();
        Ok(Self { ranks, entries, labels, groups, parts: 0 })
    }

    fn read(&mut self, line: Line) -> Result<()> {
        let (label, text) = line.text.split_once(':').unwrap_or(("", line.text));
        let label = label.trim_ascii();
        if label.contains([' ', '\t', ',']) {
            return Err(line.expected("a label of one word", label));
        } else if self.labels.contains_key(label) {
            return Err(line.error(format!("the label {} is used twice", quoted(label))));
        }
        let text = Vec::from_iter(text.split(',').map(str::trim_ascii)).join(",");
        let entry = self.entry(line.part(&text))?;
        let parts = self.parts + entry.group.ranks.len() as u64;
        if parts > limits::RECORDS {
            let most = limits::RECORDS;
            return Err(line.error(format!("a workload's ranks have at most {most} operations")));
        }
        if !label.is_empty() {
            self.labels.insert(label.to_owned(), self.entries.len());
        }
        self.entries.push(entry);
        self.parts = parts;
        Ok(())
    }

    fn entry(&mut self, line: Line) -> Result<Entry> {
        let mut words = line.words();
        let mut action = Action::read(line, &mut words)?;
        let (keys, mut values) = (action.keys(), FxHashMap::default());
        while let Some(word) = words.next() {
            let key = keys.iter().find(|key| key.eq_ignore_ascii_case(word));
            let key = key.ok_or_else(|| line.expected(&keys.join(" or "), word))?;
            if values.insert(*key, words.word(&format!("a value after {key}"))?).is_some() {
                return Err(line.error(format!("{key} is given twice")));
            }
        }
        let group = match (action, values.get("from").zip(values.get("to"))) {
            (Action::Send(_), Some((from, to))) => {
                Group::of(line, vec![self.rank(line, from)?, self.rank(line, to)?])?
            }
            (Action::Send(_), None) => return Err(line.error("a send needs from and to")),
            _ => self.group(line, values.get("on").copied())?,
        };
        if let (Action::Collective(call), Some(root)) = (&mut action, values.get("root")) {
            let place = group.place_of.get(&self.rank(line, root)?);
            call.root = *place.ok_or_else(|| line.expected("a root among its ranks", root))?;
        }
        let stream = values.get("stream").map(|word| line.integer(word, "a stream's number"));
        let earlier = values.get("after").into_iter().flat_map(|labels| labels.split(','));
        let after =
            earlier.map(|label| self.earlier(line, label, &group)).collect::<Result<_>>()?;
        Ok(Entry { action, group, stream: stream.unwrap_or(Ok(0))?, after })
    }

    fn rank(&self, line: Line, word: &str) -> Result<Rank> {
        let rank = word.parse().ok().filter(|&rank| rank < self.ranks);
        rank.ok_or_else(|| line.expected(&format!("a rank from 0 to {}", self.ranks - 1), word))
    }

    /// The ranks of a `list` such as `0-3,8`, or all of them.
    fn group(&mut self, line: Line, list: Option<&str>) -> Result<Arc<Group>> {
        let list = list.map_or_else(|| format!("0-{}", self.ranks - 1), str::to_owned);
        if let Some(group) = self.groups.get(&list) {
            return Ok(Arc::clone(group));
        }
        let mut ranks = Vec::new();
        for part in list.split(',') {
            let ends = part.split_once('-').filter(|(first, _)| !first.is_empty());
            let (first, last) = ends.unwrap_or((part, part));
            let run = self.rank(line, first)?..=self.rank(line, last)?;
            if run.is_empty() {
                return Err(line.expected("a range that ascends", part));
            } else if ranks.len() <= self.ranks as usize {
                // A longer list has a rank twice already.
                ranks.extend(run);
            }
        }
        let group = Group::of(line, ranks)?;
        self.groups.insert(list, Arc::clone(&group));
        Ok(group)
    }

    /// The entry that has this `label`, if a rank of `group` can wait for it.
    fn earlier(&self, line: Line, label: &str, group: &Group) -> Result<usize> {
        let index = self.labels.get(label);
        let index = *index.ok_or_else(|| line.expected("the label of an earlier line", label))?;
        let theirs = &self.entries[index].group;
        if group.ranks.iter().any(|rank| theirs.place_of.contains_key(rank)) {
            return Ok(index);
        }
        let (ours, theirs) = (group.ranks[0], theirs.ranks[0]);
        Err(line.error(format!(
            "it shares no rank with {}, so nothing tells it when that ends; \
             put a send between them, such as from {theirs} to {ours}",
            quoted(label)
        )))
    }

    fn schedule(&self) -> Result<Schedule, ScheduleError> {
        let mut builder = ScheduleBuilder::new(self.ranks);
        let mut scripts = vec![Script::default(); self.ranks as usize];
        let mut communicators = FxHashMap::default();
        let mut ids: Vec<Vec<OpId>> = Vec::new();
        for (tag, Entry { action, group, stream, after }) in (0..).zip(&self.entries) {
            let ranks = &group.ranks;
            let ops = match *action {
                Action::Compute(time) => vec![Op::compute(time).on_stream(*stream)],
                Action::Send(size) => {
                    vec![
                        Op::send(ranks[1], size, tag),
                        Op::receive(Some(ranks[0]), size, Some(tag)),
                    ]
                }
                Action::Collective(call) => {
                    let key = (ranks, stream);
                    if !communicators.contains_key(&key) {
                        let name = format!("group {}", communicators.len());
                        communicators.insert(key, builder.communicator(name, vec![ranks.clone()])?);
                    }
                    vec![Op::collective(communicators[&key], call)]
                }
            };
            let add = |(&rank, op): (&Rank, &Op)| {
                let own_part = |&earlier: &usize| {
                    Some(ids[earlier][*self.entries[earlier].group.place_of.get(&rank)? as usize])
                };
                scripts[rank as usize].add_after(after.iter().filter_map(own_part), op.clone())
            };
            let added = ranks.iter().zip(ops.iter().cycle()).map(add).collect();
            ids.push(added);
        }
        (0..).zip(scripts).try_for_each(|(rank, script)| builder.assign(&[rank], script))?;
        builder.build()
    }
}

impl Action {
    fn read(line: Line, words: &mut Words) -> Result<Self> {
        const VERBS: &str = "compute, send or a collective such as allreduce";
        let verb = words.word(VERBS)?;
        let name = lower_case(verb);
        if name == "compute" {
            return Ok(Self::Compute(line.quantity(words.word("a duration")?)?));
        }
        let operation =
            Operation::deserialize(StrDeserializer::<serde::de::value::Error>::new(&name));
        if operation.is_err() && name != "send" {
            return Err(line.expected(VERBS, verb));
        }
        let word = words.word("a size")?;
        let (size, most) = (line.quantity(word)?, Bytes::new(limits::MESSAGE_BYTES));
        if size > most {
            return Err(line.expected(&format!("a size of at most {most}"), word));
        }
        Ok(operation.map_or(Self::Send(size), |it| Self::Collective(Call::new(it, size))))
    }

    /// What may follow it on its line.
    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Send(_) => &["from", "to", "after"],
            Self::Collective(call) if call.operation.has_root() => {
                &["on", "root", "stream", "after"]
            }
            _ => &["on", "stream", "after"],
        }
    }
}

impl Group {
    fn of(line: Line, ranks: Vec<Rank>) -> Result<Arc<Self>> {
        let mut place_of = FxHashMap::default();
        match (0..).zip(&ranks).find(|&(place, &rank)| place_of.insert(rank, place).is_some()) {
            Some((_, rank)) => Err(line.error(format!("rank {rank} is named twice"))),
            None => Ok(Arc::new(Self { ranks, place_of })),
        }
    }
}

fn on_line<T>(text: &str, read: impl FnOnce(Line) -> Result<T>) -> Result<T> {
    let source = Source::from_text(KEYWORD, text);
    let mut lines = source.lines();
    match (lines.next(), lines.next()) {
        (Some(line), None) => read(line),
        _ => Err(source.error("expected one line")),
    }
}
