//! Packetloom's own flow list: a table with `src`, `dst`, `bytes` and perhaps a start time.

mod jobs;

use packetloom_collectives::{Flow, Start};
use packetloom_units::{Bytes, Time};

use crate::flows::FlowLines;
use crate::input::{Column, Row, Table};
use crate::{Format, Parsed, Result, Source, Trace, TraceOptions, Warning, limits};
use jobs::Jobs;

const SRC: &[&str] = &["src", "source"];
const DST: &[&str] = &["dst", "destination"];
const BYTES: &[&str] = &["bytes", "size_bytes"];
const UNITS: [(&str, Time); 4] = [
    ("ns", Time::from_ns(1)),
    ("us", Time::from_us(1)),
    ("ms", Time::from_ms(1)),
    ("s", Time::from_secs(1)),
];
/// What else people call a start, before its unit. `time` is not here, as it may be a duration.
const OTHER_STARTS: [&str; 5] = ["start_time", "t", "timestamp", "arrival", "arrival_time"];
/// The columns of a run's `flows.csv` that say how it went.
const RESULTS: &[&str] = &["delivered_ns", "acked_ns", "ideal_ns"];

pub(crate) fn read(source: &Source, options: &TraceOptions) -> Result<Parsed<Trace>> {
    let table = Table::find(source, |header| header.column(SRC).and(header.column(DST)).is_some())
        .ok_or_else(|| source.error("expected a header with the columns src, dst and bytes"))?;
    let (src, dst, bytes) = (table.require(SRC)?, table.require(DST)?, table.require(BYTES)?);
    let mut warnings = Vec::new();
    let start = start_column(source, &table, &mut warnings)?;
    let is_of_a_run = table.header.has_all(RESULTS);
    let mut jobs = Jobs::of(&table);
    let (mut flows, mut never_started) = (FlowLines::default(), 0);
    for row in table.rows() {
        let row = row?;
        let size = Bytes::new(row.integer(bytes, "a whole number of bytes")?);
        let time = match start {
            Some((column, _)) if is_of_a_run && row.text(column).is_empty() => {
                never_started += 1;
                continue;
            }
            Some((column, unit)) => row.scaled(column, unit.as_ps(), "a time")?,
            None => 0,
        };
        let ends = [rank(&row, src)?, rank(&row, dst)?];
        jobs.iter_mut().try_for_each(|jobs| jobs.add(&row, ends))?;
        flows.push(row.line, Flow::new(ends[0], ends[1], size, Start::At(Time::from_ps(time))));
    }
    if never_started > 0 {
        let message = format!("{never_started} flows never started in that run, and are left out");
        warnings.push(source.warning(message));
    }
    if let Some(jobs) = jobs {
        warnings.extend(jobs.renumber(source, &mut flows, options)?);
    }
    warnings.extend(table.unused_columns(RESULTS));
    let ranks = flows.ranks();
    Ok(Parsed::new(
        flows.into_trace(source, Format::FlowCsv, ranks, Vec::new(), options)?,
        warnings,
    ))
}

/// The column of start times and its unit. One that only looks like it is an error, since
/// ignoring it would start every flow at once.
fn start_column(
    source: &Source,
    table: &Table,
    warnings: &mut Vec<Warning>,
) -> Result<Option<(Column, Time)>> {
    let error = |found: &str| {
        let expected = "expected one column named start_ns, start_us, start_ms or start_s";
        Err(source.error_at(table.header_line, format!("{expected}, found {found}")))
    };
    // `ts` is a timestamp with no unit, and not `t_s`.
    let is_present = |name: &str| match name {
        "t_s" => table.header.names.iter().any(|own| own == name),
        _ => table.header.has_all(&[name]),
    };
    let named = |stems: &[&str]| -> Vec<(String, Time)> {
        let names = stems
            .iter()
            .flat_map(|stem| UNITS.map(|(unit, time)| (format!("{stem}_{unit}"), time)));
        names.filter(|(name, _)| is_present(name)).collect()
    };
    let mut starts = named(&["start"]);
    if starts.is_empty() {
        starts = named(&OTHER_STARTS);
        let taken =
            |(name, _): &(String, _)| format!("the column {name} is taken as the start time");
        warnings.extend(starts.first().map(|start| table.warning(taken(start))));
    }
    let is_timing = |name: &&String| {
        ["t", "ts"].contains(&name.as_str())
            || ["start", "time", "arriv"].iter().any(|word| name.contains(word))
    };
    match (&starts[..], table.header.names.iter().find(is_timing)) {
        ([(first, _), (second, _), ..], _) => error(&format!("{first} and {second}")),
        ([(name, unit)], _) => Ok(Some((table.require(&[name])?, *unit))),
        ([], Some(lookalike)) => error(lookalike),
        ([], None) => Ok(None),
    }
}

fn rank(row: &Row, column: Column) -> Result<u32> {
    match row.integer(column, "a rank's number")? {
        rank if u64::from(rank) < limits::NODES => Ok(rank),
        _ => Err(row.expected(column, &format!("a rank below the limit of {}", limits::NODES))),
    }
}
