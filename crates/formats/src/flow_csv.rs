//! Packetloom's own flow list: a table with `src`, `dst`, `bytes` and perhaps a start time.

use packetloom_collectives::{Flow, Start};
use packetloom_units::{Bytes, Time};

use crate::flows::FlowLines;
use crate::input::{Column, Row, Table};
use crate::{Format, Parsed, Result, Source, Trace, TraceOptions, limits};

const SRC: &[&str] = &["src", "source"];
const DST: &[&str] = &["dst", "destination"];
const BYTES: &[&str] = &["bytes", "size_bytes"];
const STARTS: [(&str, Time); 4] = [
    ("start_ns", Time::from_ns(1)),
    ("start_us", Time::from_us(1)),
    ("start_ms", Time::from_ms(1)),
    ("start_s", Time::from_secs(1)),
];

pub(crate) fn read(source: &Source, options: &TraceOptions) -> Result<Parsed<Trace>> {
    let table = Table::find(source, |header| header.column(SRC).and(header.column(DST)).is_some())
        .ok_or_else(|| source.error("expected a header with the columns src, dst and bytes"))?;
    let (src, dst, bytes) = (table.require(SRC)?, table.require(DST)?, table.require(BYTES)?);
    let start = start_column(source, &table)?;
    let mut flows = FlowLines::default();
    for row in table.rows() {
        let row = row?;
        let size = Bytes::new(row.integer(bytes, "a whole number of bytes")?);
        let time =
            start.map_or(Ok(0), |(column, unit)| row.scaled(column, unit.as_ps(), "a time"))?;
        let start = Start::At(Time::from_ps(time));
        flows.push(row.line, Flow::new(rank(&row, src)?, rank(&row, dst)?, size, start));
    }
    let ranks = flows.ranks();
    Ok(Parsed::new(
        flows.into_trace(source, Format::FlowCsv, ranks, Vec::new(), options)?,
        Vec::new(),
    ))
}

/// The column of start times and its unit. One that only looks like it is an error, since
/// ignoring it would start every flow at once.
fn start_column(source: &Source, table: &Table) -> Result<Option<(Column, Time)>> {
    let error = |found: &str| {
        let expected = "expected one column named start_ns, start_us, start_ms or start_s";
        Err(source.error_at(table.header_line, format!("{expected}, found {found}")))
    };
    let mut known = STARTS.iter().filter(|(name, _)| table.header.has_all(&[name]));
    let is_timing =
        |name: &&String| ["start", "time", "arriv"].iter().any(|word| name.contains(word));
    match (known.next(), known.next(), table.header.names.iter().find(is_timing)) {
        (Some((first, _)), Some((second, _)), _) => error(&format!("{first} and {second}")),
        (Some(&(name, unit)), None, _) => Ok(Some((table.require(&[name])?, unit))),
        (None, _, Some(lookalike)) => error(lookalike),
        (None, _, None) => Ok(None),
    }
}

fn rank(row: &Row, column: Column) -> Result<u32> {
    match row.integer(column, "a rank's number")? {
        rank if u64::from(rank) < limits::NODES => Ok(rank),
        _ => Err(row.expected(column, &format!("a rank below the limit of {}", limits::NODES))),
    }
}
