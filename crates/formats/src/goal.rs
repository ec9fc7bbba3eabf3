//! GOAL schedules in text: each rank's sends, receives and computes, and their dependencies.

use std::borrow::Cow;

use packetloom_collectives::{Op, Rank, Schedule, ScheduleBuilder, Script};
use packetloom_topology::{GpuId, Topology};
use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use crate::input::{Line, Words, lower_case, quoted};
use crate::trace::unmatched;
use crate::{Parsed, Result, Source, limits};

/// LogGOPSim's default for the largest send that does not wait for its receive.
const EAGER_LIMIT: Bytes = Bytes::new(65_535);

/// Reads a schedule.
pub fn read(source: &Source) -> Result<Parsed<Schedule>> {
    read_for(source, None)
}

/// The same, with a warning if it names more NICs than a GPU of `topology` has.
pub(crate) fn read_for(source: &Source, topology: Option<&Topology>) -> Result<Parsed<Schedule>> {
    let source = &*without_block_comments(source)?;
    let mut statements = statements(source);
    let header = statements.next().ok_or_else(|| source.error("the file is empty"))?;
    let ranks = keyword_and_count(header, "num_ranks", limits::NODES)?;
    if ranks == 0 {
        return Err(header.error("expected at least one rank"));
    }
    let mut builder = ScheduleBuilder::new(ranks);
    builder.rendezvous_above(EAGER_LIMIT);
    let (mut described, mut last_nic) = (0, 0);
    while let Some(opening) = statements.next() {
        let rank = keyword_and_count(opening, "rank", u64::from(ranks) - 1)?;
        let block = Block::read(opening, &mut statements)?;
        last_nic = last_nic.max(block.last_nic);
        block.assign(rank, opening, &mut builder)?;
        described += 1;
    }
    let schedule = builder.build().map_err(|error| source.error(error.to_string()))?;
    let cut_short = (described < ranks).then(|| {
        header.warning(format!(
            "only {described} of the {ranks} ranks have a block; the others do nothing"
        ))
    });
    let unmatched = unmatched(schedule.counts()).map(|message| source.warning(message));
    let nics = topology.map(|topology| topology.nics_of_gpu(GpuId(0)).len());
    let too_few = nics.filter(|&nics| nics <= last_nic.into()).map(|nics| {
        source.warning(format!(
            "it sends by nic {last_nic}, but a GPU has {nics} NIC(s), which the file's share; \
             `server.nics` gives more"
        ))
    });
    Ok(Parsed::new(schedule, cut_short.into_iter().chain(unmatched).chain(too_few).collect()))
}

/// The same text with each `/* */` comment cut out, and every line where it was.
fn without_block_comments(source: &Source) -> Result<Cow<'_, Source>> {
    if !source.text().contains("/*") {
        return Ok(Cow::Borrowed(source));
    }
    let (mut kept, mut rest) = (String::new(), source.text());
    while let Some((before, after)) = rest.split_once("/*") {
        kept += before;
        let line_start = before.rfind('\n').unwrap_or(0);
        if before[line_start..].contains("//") {
            rest = &after[after.find('\n').unwrap_or(after.len())..];
            continue;
        }
        let unclosed =
            || source.error_at(kept.split('\n').count(), "expected a */ to end this comment");
        let (comment, after) = after.split_once("*/").ok_or_else(unclosed)?;
        kept.push(' ');
        kept.extend(comment.matches('\n'));
        rest = after;
    }
    Ok(Cow::Owned(Source::from_text(source.name(), kept + rest)))
}

/// Lines without their comments, and cut so that each brace is a statement of its own.
fn statements(source: &Source) -> impl Iterator<Item = Line<'_>> {
    source.lines_without_comments('#').flat_map(|line| {
        let code = line.text.split_once("//").map_or(line.text, |(code, _)| code);
        let pieces = code.split_inclusive(['{', '}']).flat_map(|piece| {
            let (text, brace) = piece.split_at(piece.trim_end_matches(['{', '}']).len());
            [text.trim_ascii(), brace]
        });
        pieces.filter(|text| !text.is_empty()).map(move |text| line.part(text))
    })
}

fn keyword_and_count(line: Line, keyword: &str, limit: u64) -> Result<u32> {
    let mut words = line.words();
    if !words.word(keyword)?.eq_ignore_ascii_case(keyword) {
        return Err(line.expected(&format!("\"{keyword} N\""), line.text));
    }
    let count = words.at_most(&format!("a number after {keyword}"), limit)?;
    words.end()?;
    Ok(count)
}

/// In the order in which LogGOPSim starts operations that become ready together.
#[derive(Clone, Copy)]
enum Verb {
    Send,
    Receive,
    Calc,
}

/// One rank's statements.
#[derive(Default)]
struct Block<'a> {
    /// Each with its line, by [`Verb`].
    operations: [Vec<(Op, Line<'a>)>; 3],
    /// Indexes `operations`.
    labels: FxHashMap<&'a str, (Verb, usize)>,
    last_nic: u16,
    /// Kept to the end of the block, since they may name operations further down.
    dependencies: Vec<Line<'a>>,
}

impl<'a> Block<'a> {
    fn read(opening: Line, statements: &mut impl Iterator<Item = Line<'a>>) -> Result<Self> {
        if statements.next().is_none_or(|brace| brace.text != "{") {
            return Err(opening.error("expected a { after the rank's number"));
        }
        let mut block = Self::default();
        for line in statements {
            match (line.text, line.words().nth(1).map(lower_case).as_deref()) {
                ("}", _) => return Ok(block),
                (_, Some("requires" | "irequires")) => block.dependencies.push(line),
                _ => block.add_operation(line)?,
            }
        }
        Err(opening.error("expected a } to end this rank's block, found the end of the file"))
    }

    fn add_operation(&mut self, line: Line<'a>) -> Result<()> {
        let (label, text) = line.text.split_once(':').unwrap_or(("", line.text));
        let (label, (verb, op)) =
            (label.trim_ascii(), read_operation(line.part(text), &mut self.last_nic)?);
        if label.contains([' ', '\t']) {
            return Err(line.expected("a label of one word", label));
        }
        let alike = &mut self.operations[verb as usize];
        alike.push((if label.is_empty() { op } else { op.named(label) }, line));
        if !label.is_empty() && self.labels.insert(label, (verb, alike.len() - 1)).is_some() {
            return Err(
                line.error(format!("the label {} is used twice in this rank", quoted(label)))
            );
        }
        Ok(())
    }

    fn assign(self, rank: Rank, opening: Line, builder: &mut ScheduleBuilder) -> Result<()> {
        let (mut script, mut lines) = (Script::default(), Vec::new());
        let ids = self.operations.map(|alike| {
            lines.extend(alike.iter().map(|&(_, line)| line));
            Vec::from_iter(alike.into_iter().map(|(op, _)| script.add(op)))
        });
        for line in self.dependencies {
            let operation = |label: &str| {
                let id = self.labels.get(label).map(|&(verb, index)| ids[verb as usize][index]);
                id.ok_or_else(|| line.expected(&format!("a label of rank {rank}"), label))
            };
            let mut words = line.words();
            let later = operation(words.word("a label")?)?;
            let on_end = words.word("requires")?.eq_ignore_ascii_case("requires");
            let earlier = operation(words.word("a second label")?)?;
            words.end()?;
            if on_end {
                script.requires(later, earlier);
            } else {
                script.irequires(later, earlier);
            }
        }
        builder.assign(&[rank], script).map_err(|error| {
            error.op().map_or(opening, |op| lines[op.index()]).error(error.to_string())
        })
    }
}

/// Raises `last_nic` to the NIC of a send.
fn read_operation(line: Line, last_nic: &mut u16) -> Result<(Verb, Op)> {
    let mut words = line.words();
    let verb = words.word("send, recv or calc")?;
    match &*lower_case(verb) {
        "calc" => {
            let duration = line.scaled(words.word("nanoseconds")?, 1000, "a duration in nanoseconds")?;
            let options = Options::read(line, words)?;
            Ok((Verb::Calc, Op::compute(Time::from_ps(duration)).on_stream(options.cpu)))
        }
        "send" => {
            let (size, peer) = read_size_and_peer(line, &mut words, "to")?;
            let options = Options::read(line, words)?;
            let only_receives = || line.error("expected a rank and a tag; only a recv may have -1");
            let (to, tag) = peer.zip(options.tag).ok_or_else(only_receives)?;
            *last_nic = options.nic.max(*last_nic);
            Ok((Verb::Send, Op::send(to, size, tag).by_nic(options.nic).on_stream(options.cpu)))
        }
        "recv" => {
            let (size, from) = read_size_and_peer(line, &mut words, "from")?;
            let options = Options::read(line, words)?;
            Ok((Verb::Receive, Op::receive(from, size, options.tag).on_stream(options.cpu)))
        }
        "put" | "tput" | "get" | "tget" | "append" | "tappend" | "test" | "gem5" => Err(line.error(format!(
            "{verb} belongs to LogGOPSim2's Portals dialect, which is not supported; expected send, recv or calc"
        ))),
        _ => Err(line.expected("send, recv, calc, a dependency or a }", verb)),
    }
}

fn read_size_and_peer(
    line: Line,
    words: &mut Words,
    preposition: &str,
) -> Result<(Bytes, Option<Rank>)> {
    let what = "a size such as 4096b";
    let word = words.word(what)?;
    let digits = match word.strip_suffix(['b', 'B']) {
        Some(digits) => digits,
        None if words.next() == Some("b") => word,
        None => return Err(line.expected(what, word)),
    };
    let size = line.integer(digits, what).map_err(|_| line.expected(what, word))?;
    if size > limits::MESSAGE_BYTES {
        return Err(line
            .expected(&format!("a size of at most {}", Bytes::new(limits::MESSAGE_BYTES)), word));
    }
    let word = words.word(preposition)?;
    if !word.eq_ignore_ascii_case(preposition) {
        return Err(line.expected(&format!("\"{preposition}\""), word));
    }
    Ok((Bytes::new(size), number_or_any(line, words, "a rank")?))
}

fn number_or_any<T: TryFrom<u64>>(line: Line, words: &mut Words, what: &str) -> Result<Option<T>> {
    match words.word(what)? {
        "-1" => Ok(None),
        word => line.integer(word, what).map(Some),
    }
}

/// The pairs that may end an operation.
struct Options {
    /// `None` matches any.
    tag: Option<u64>,
    cpu: u32,
    nic: u16,
}

impl Options {
    fn read(line: Line, mut words: Words) -> Result<Self> {
        let mut options = Self { tag: Some(0), cpu: 0, nic: 0 };
        while let Some(key) = words.next() {
            match &*lower_case(key) {
                "tag" => options.tag = number_or_any(line, &mut words, "a tag")?,
                "cpu" => options.cpu = words.integer("a cpu's number")?,
                "nic" => options.nic = words.integer("a NIC's number")?,
                other if other.ends_with("_id") => {
                    return Err(line.error(format!(
                        "{} belongs to a fork of GOAL with extra attributes, which is not supported; expected tag, cpu or nic",
                        quoted(key)
                    )));
                }
                _ => return Err(line.expected("tag, cpu or nic", key)),
            }
        }
        Ok(options)
    }
}
