//! Exports from Slurm's `sacct -P`, with whichever columns the user chose.

use packetloom_replay::log::{JobLog, LoggedJob, Predecessor, Resource};
use rustc_hash::{FxHashMap, FxHashSet};

use super::instant::{self, DateOrder};
use super::sacct_rows::{self, Field, Record};
use super::{HostLists, LONGEST_S, Rows, UNFINISHED, is_unfinished, is_unset};
use crate::input::{Header, Table};
use crate::{Parsed, Result, Source};

/// Slurm's backfill plans a job that has no limit as lasting a year.
const UNLIMITED_S: f64 = 365.0 * 86_400.0;
/// Of the hundred columns that are not read, those by which Slurm would schedule otherwise.
const SCHEDULING: [&str; 6] =
    ["Cluster", "Partition", "Reservation", "Constraints", "QOS", "Priority"];

pub(super) fn read(source: &Source) -> Result<Parsed<JobLog>> {
    let is_header = |header: &Header| Field::ALL.iter().any(|field| field.is_in(header));
    let table = Table::find(source, |header| header.names.len() > 1 && is_header(header));
    let table = table.ok_or_else(|| source.error("expected the header row of `sacct -P`"))?;
    check_columns(source, &table)?;
    let mut rows = Rows::default();
    let mut warnings = Vec::new();
    let mut records = sacct_rows::records(source, &table, |line| {
        rows.skip("a free-text field holds the separator");
        let message = "skipped: cannot tell which field holds the extra \"|\"";
        warnings.push(source.error_at(line, message).into_warning());
    })?;
    warnings.truncate(10);
    if ![Field::Submit, Field::Eligible].iter().any(|field| field.is_in(&table.header)) {
        warnings.push(source.warning("there is no Submit column, so jobs arrive at their Start"));
    }
    let unused = SCHEDULING.iter().filter(|name| table.header.peek(&name.to_lowercase()).is_some());
    let unused = Vec::from_iter(unused.copied()).join(", ");
    if !unused.is_empty() {
        warnings.push(
            table.warning(format!("all jobs share one queue and all hosts; not used: {unused}")),
        );
    }
    records.retain(|record| {
        let is_step = record.text(Field::JobId).contains('.');
        if is_step {
            rows.skip("a step of a job");
        }
        !is_step
    });
    let resource = resource(&records, &table.header);
    let dates = [Field::Submit, Field::Eligible, Field::Start, Field::End];
    let order = dates
        .into_iter()
        .find_map(|field| records.iter().find_map(|record| DateOrder::evident(record.text(field))));
    let hosts = HostLists::default();
    let mut seen = FxHashSet::default();
    for record in &records {
        match job(record, resource, order, &hosts)? {
            Some(_) if !seen.insert((record.text(Field::JobId), record.digest)) => {
                rows.skip("listed twice")
            }
            Some(job) => _ = rows.add(job, resource),
            None => rows.skip(UNFINISHED),
        }
    }
    chain_runs(&mut rows.jobs);
    Ok(Parsed::new(rows.into_log(resource), warnings))
}

/// A job that was requeued or resized has a row for each run, and each follows the one before.
fn chain_runs(jobs: &mut [LoggedJob]) {
    jobs.sort_by(|a, b| a.arrival_s.total_cmp(&b.arrival_s));
    let mut last_run = FxHashMap::default();
    let earlier =
        jobs.iter().enumerate().map(|(place, job)| last_run.insert(job.name.as_str(), place));
    for (earlier, job) in Vec::from_iter(earlier).into_iter().zip(jobs) {
        job.after = earlier.map(|place| Predecessor::new(place, 0.0));
    }
}

fn check_columns(source: &Source, table: &Table) -> Result<()> {
    let has = |field: Field| field.is_in(&table.header);
    let has_run_time = has(Field::Elapsed) || has(Field::ElapsedRaw);
    let needs = [
        (has(Field::JobId), "JobID"),
        (has(Field::Submit) || has(Field::Eligible) || has(Field::Start), "Submit"),
        (has_run_time || has(Field::Start) && has(Field::End), "Elapsed (or Start and End)"),
        (has(Field::Tres) || has(Field::Nodes) || has(Field::Cpus), "AllocTRES (or NNodes)"),
    ];
    let missing: Vec<&str> = needs.iter().filter(|need| !need.0).map(|need| need.1).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let message = format!(
        "missing column: {}; export with `sacct -a -X -D -P -o \
         JobID,Submit,Eligible,Start,End,Elapsed,Timelimit,NNodes,AllocTRES,NodeList`",
        missing.join(", ")
    );
    Err(source.error_at(table.header_line, message))
}

/// GPUs if any job had one, or else the coarsest thing that the export counts.
fn resource(records: &[Record], header: &Header) -> Resource {
    let any = |resource| records.iter().any(|r| size(r, resource).is_ok_and(|size| size > 0));
    match [Resource::Gpu, Resource::Node].into_iter().find(|&resource| any(resource)) {
        Some(resource) => resource,
        None if Field::Nodes.is_in(header) => Resource::Node,
        None => Resource::Processor,
    }
}

/// The record's job, or `None` if it has not run to an end.
fn job(
    record: &Record,
    resource: Resource,
    order: Option<DateOrder>,
    hosts: &HostLists,
) -> Result<Option<LoggedJob>> {
    let instant = |field| {
        let cell = record.text(field);
        let since_1970 = cell.parse::<u32>().map(f64::from);
        let seconds = || since_1970.or_else(|_| instant::seconds(cell, order));
        (!is_unset(cell)).then(seconds).transpose().map_err(|what| record.expected(field, what))
    };
    let (submit, start, end) =
        (instant(Field::Submit)?, instant(Field::Start)?, instant(Field::End)?);
    let is_open = |field| record.has(field) && is_unset(record.text(field));
    let nodes = record.text(Field::NodeList);
    if is_open(Field::Start)
        || is_open(Field::End)
        || nodes.eq_ignore_ascii_case("None assigned")
        || is_unfinished(record.text(Field::State))
    {
        return Ok(None);
    }
    let span = |field| instant::duration(record.text(field));
    // Elapsed comes first, because Start and End are local times and jump with summer time.
    let between = end.zip(start).map(|(end, start)| end - start);
    let duration_s =
        elapsed(record)?.or(between.map(|all| all - span(Field::Suspended).unwrap_or(0.0)));
    // A job that was held, or waited for another or for its begin time, was not in the queue yet.
    let planned = start.zip(span(Field::Planned)).map(|(start, planned)| start - planned);
    let eligible = instant(Field::Eligible)?.or(planned).map(|at| at.min(start.unwrap_or(at)));
    let arrival_s = submit.into_iter().chain(eligible).reduce(f64::max).or(start);
    let (Some(arrival_s), Some(duration_s)) = (arrival_s, duration_s) else {
        return Ok(None);
    };
    let name = record.text(Field::JobId);
    let mut job = LoggedJob::new(name, arrival_s, size(record, resource)?, duration_s);
    job.wait_s = start.map(|start| (start - arrival_s).max(0.0));
    let limit_minutes = record.text(Field::LimitRaw).parse::<u32>().ok().map(f64::from);
    let limit = span(Field::Limit).or(limit_minutes.map(|m| m * 60.0));
    let is_unlimited =
        [Field::Limit, Field::LimitRaw].map(|it| record.text(it)).contains(&"UNLIMITED");
    job.time_limit_s = limit.filter(|&limit| limit > 0.0).or(is_unlimited.then_some(UNLIMITED_S));
    job.host_count = size(record, Resource::Node).ok().filter(|&nodes| nodes > 0);
    if !is_unset(nodes) {
        job.hosts = hosts.expand(nodes).map_err(|why| record.error(why))?;
    }
    Ok(Some(job))
}

fn elapsed(record: &Record) -> Result<Option<f64>> {
    let (raw, clock) = (record.text(Field::ElapsedRaw), record.text(Field::Elapsed));
    if !is_unset(raw) {
        let seconds = raw.parse().ok().filter(|seconds| (0.0..=LONGEST_S).contains(seconds));
        return seconds.map(Some).ok_or_else(|| record.expected(Field::ElapsedRaw, "seconds"));
    }
    if is_unset(clock) || clock == "INVALID" {
        return Ok(None);
    }
    let seconds = instant::duration(clock);
    seconds.map(Some).ok_or_else(|| record.expected(Field::Elapsed, "a time as [D-]HH:MM:SS"))
}

fn size(record: &Record, resource: Resource) -> Result<u32> {
    let (field, key) = match resource {
        Resource::Gpu => (Field::Tres, "gres/gpu"),
        Resource::Node => (Field::Nodes, "node"),
        _ => (Field::Cpus, "cpu"),
    };
    if field != Field::Tres && !is_unset(record.text(field)) {
        return count(record.text(field)).ok_or_else(|| record.expected(field, "a count"));
    }
    let mut total = tres(record.text(Field::Tres), key);
    if resource == Resource::Gpu && total == Some(0) {
        total = Some(gres_gpus(record.text(Field::Gres)));
    }
    total.ok_or_else(|| record.expected(Field::Tres, "counts such as gres/gpu=8"))
}

/// The total for `key`. Typed entries (`gres/gpu:a100=8`) count only if there is no plain one.
fn tres(list: &str, key: &str) -> Option<u32> {
    let mut typed = 0u32;
    for (name, value) in list.split(',').filter_map(|entry| entry.split_once('=')) {
        match name.trim().to_ascii_lowercase().strip_prefix(key) {
            Some("") => return count(value.trim()),
            Some(kind) if kind.starts_with(':') => {
                typed = typed.checked_add(count(value.trim())?)?
            }
            _ => {}
        }
    }
    Some(typed)
}

/// The GPUs of an older Slurm's `gpu:4` or `gpu:v100:4`.
fn gres_gpus(list: &str) -> u32 {
    let gpus = list.split(',').filter_map(|entry| entry.trim().strip_prefix("gpu:"));
    gpus.filter_map(|entry| count(entry.rsplit(':').next()?)).fold(0, u32::saturating_add)
}

/// Slurm shortens large counts: `2K` is 2,048.
pub(super) fn count(cell: &str) -> Option<u32> {
    let (number, factor) = cell.strip_suffix('K').map_or((cell, 1), |number| (number, 1024));
    packetloom_units::scale_decimal(number, factor)?.try_into().ok()
}
