//! The output of NVIDIA's nccl-tests, or of AMD's rccl-tests: any number of runs, among other text.

mod header;
mod inference;
mod row;

use packetloom_collectives::{Gpu, Operation, Protocol};
use packetloom_units::{Bytes, Time};

use crate::input::Line;
use crate::{Parsed, Result, Source, Warning, limits};
use header::Header;
use row::{Head, Timing};

pub use header::operation_named;

/// One program's table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// The line of its first row.
    pub line: usize,
    /// The collective, unless the log leaves it open.
    pub operation: Option<Operation>,
    /// Its ranks, if the log lists them or its columns show how many there are.
    pub ranks: Option<u32>,
    /// Its hosts and the most ranks on one, if it lists them all.
    pub hosts: Option<(u32, u32)>,
    /// What it calls its first GPU.
    pub device: Option<String>,
    /// The algorithm to which `NCCL_ALGO` held it, by our name for that.
    pub algorithm: Option<&'static str>,
    /// The protocol to which `NCCL_PROTO` held it.
    pub protocol: Option<Protocol>,
    /// Each size above zero with its time out of place, in the order of the log.
    pub rows: Vec<(Bytes, Time)>,
}

impl Run {
    /// Its GPU, if that is a known one.
    pub fn gpu(&self) -> Option<Gpu> {
        use Gpu::*;
        let name = self.device.as_ref()?.to_ascii_uppercase();
        let known = [
            ("GB200", Gb200),
            ("GH200", H100),
            ("B200", B200),
            ("H200", H200),
            ("H100", H100),
            ("H800", H800),
            ("A100", A100),
        ];
        known.into_iter().find(|(part, _)| name.contains(part)).map(|(_, gpu)| gpu)
    }

    /// Its GPU's memory, if that is less than the data sheet's. Other names have sizes too, but a
    /// GH200's is its host's.
    pub fn gpu_memory(&self) -> Option<Bytes> {
        let is_small = self.gpu()? == Gpu::A100 && self.device.as_ref()?.contains("40GB");
        is_small.then_some(Bytes::from_mib(40 << 10))
    }
}

/// Whether `source` has a row of results.
pub(crate) fn is_in(source: &Source) -> bool {
    // NCCL's own log may come first, with many lines for each rank.
    let start = &source.text()[..source.text().floor_char_boundary(64 << 20)];
    let most = if start.contains("busbw") { usize::MAX } else { limits::TITLE_LINES };
    source.lines().take(most).any(|line| row::read(line.text).is_some_and(|row| row.1.is_some()))
}

/// Reads every run that has a row with a size above zero. There is at least one.
pub fn read(source: &Source) -> Result<Parsed<Vec<Run>>> {
    let mut reader = Reader { named: name_of(source), ..Reader::default() };
    for line in source.lines() {
        reader.take(line)?;
    }
    reader.end_run();
    match reader.first_unread {
        _ if !reader.runs.is_empty() => Ok(Parsed::new(reader.runs, reader.warnings)),
        Some(line) => Err(line.expected("a time in µs, and algbw and busbw in GB/s", line.text)),
        None => Err(source.error("expected the rows of nccl-tests: size, count, type, time, …")),
    }
}

/// The collective in the file's own name.
fn name_of(source: &Source) -> Option<Operation> {
    operation_named(source.name().rsplit(['/', '\\']).next()?)
}

#[derive(Default)]
struct Reader<'a> {
    named: Option<Operation>,
    header: Header<'a>,
    /// Whether `header` is that of a run that has ended.
    is_inherited: bool,
    rows: Vec<(Line<'a>, Head, Timing)>,
    /// A row that other output has cut short.
    open: Option<(Line<'a>, Head)>,
    first_unread: Option<Line<'a>>,
    runs: Vec<Run>,
    warnings: Vec<Warning>,
}

impl<'a> Reader<'a> {
    fn take(&mut self, line: Line<'a>) -> Result<()> {
        if let Some((head, timing)) = row::read(line.text) {
            self.drop_open_row();
            match timing {
                Some(timing) => self.add(line, head, timing)?,
                None => self.open = Some((line, head)),
            }
        } else if let Some((first, head)) = self.open
            && let Some(timing) = row::rest(head.size, line.text)
        {
            self.open = None;
            self.add(first, head, timing)?;
        } else if let Some(entry) = header::read(line)? {
            if !self.rows.is_empty() && entry.opens_a_run() {
                self.end_run();
            }
            if self.is_inherited && entry.describes_a_run() {
                (self.header, self.is_inherited) = (Header::default(), false);
            }
            if self.rows.is_empty() {
                self.header.add(entry);
            }
        }
        Ok(())
    }

    fn add(&mut self, line: Line<'a>, head: Head, timing: Timing) -> Result<()> {
        if head.size > limits::MESSAGE_BYTES || timing.microseconds > LONGEST_MICROSECONDS {
            let most = Bytes::new(limits::MESSAGE_BYTES);
            return Err(line.error(format!("a row has at most {most}, and takes at most an hour")));
        }
        if timing.is_wrong {
            self.warnings.push(line.warning("this size gave wrong results, and is left out"));
        } else if head.size > 0 {
            // Tables that were pasted together without their headers.
            if self.rows.last().is_some_and(|(_, last, _)| head.size < last.size) {
                self.end_run();
            }
            self.rows.push((line, head, timing));
        }
        Ok(())
    }

    fn drop_open_row(&mut self) {
        if let Some((line, _)) = self.open.take() {
            self.first_unread.get_or_insert(line);
            let text = "this row has no time that agrees with its size and algbw, and is left out";
            self.warnings.push(line.warning(text));
        }
    }

    fn end_run(&mut self) {
        self.drop_open_row();
        let rows = std::mem::take(&mut self.rows);
        let Some(&(first, ..)) = rows.first() else { return };
        let columns = Vec::from_iter(rows.iter().map(|&(_, head, timing)| (head, timing)));
        let (header, listed) = (&self.header, self.header.ranks());
        let operation = inference::operation(&columns, [header.operation, self.named], listed);
        let ranks = inference::ranks(&columns, operation, listed);
        if let Some(listed) = listed.filter(|&listed| ranks != Some(listed)) {
            let text = format!("the {listed} ranks that are listed do not fit these rows' busbw");
            self.warnings.push(first.warning(text));
        }
        let timed = |(head, timing): &(Head, Timing)| {
            (Bytes::new(head.size), Time::from_secs_f64(timing.microseconds / 1e6))
        };
        self.runs.push(Run {
            line: first.number,
            operation,
            ranks,
            hosts: header.hosts().filter(|_| ranks == listed),
            device: header.device.clone(),
            algorithm: header.algorithm,
            protocol: header.protocol,
            rows: columns.iter().map(timed).collect(),
        });
        self.is_inherited = true;
    }
}

const LONGEST_MICROSECONDS: f64 = 3.6e9;
