//! Job logs in CSV: our own, Acme's, Helios's and the Tiresias family's, told apart by column name.

use std::cell::OnceCell;

use packetloom_replay::log::{JobLog, LoggedJob, Resource};

use super::instant::{self, DateOrder};
use super::traffic::TrafficColumns;
use super::{HostLists, LONGEST_S, Rows, UNFINISHED, is_unfinished, is_unset};
use crate::input::{Column, Row, Table, is_total};
use crate::{Parsed, Result, Source};

const NAME: &[&str] = &["name", "job_id", "job_name"];
const ARRIVAL: &[&str] = &["arrival_s", "submit_time", "submission_time", "arrival_time"];
const GPUS: &[&str] = &["gpus", "num_gpu", "gpu_num", "num_gpus"];
const DURATION: &[&str] = &["duration_s", "duration"];
const START: &[&str] = &["start_s", "start_time"];
const END: &[&str] = &["end_time"];
const TIME_LIMIT: &[&str] = &["time_limit_s", "time_limit"];
const HOSTS: &[&str] = &["hosts"];
const NODES: &[&str] = &["nodes", "node_num", "num_nodes"];
const STATE: &[&str] = &["state"];
/// What a replay adds to the log that it stores, and what public logs have that says nothing of
/// when or where a job can run.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "finish_s", "wait_s", "jct_s", "network_slowdown", "racks", "shared_racks", "restarts",
    "restart_s", "requeued_s",
    "duration", "queue", "interval", "gpu_time", "fail_time", "stop_time", "type", "job_type",
    "model_name", "iteration", "iterations", "batch_size", "cpu_num", "mem_per_pod_gb",
    "shared_mem_per_pod",
];

pub(super) fn read(source: &Source) -> Result<Parsed<JobLog>> {
    let known = [ARRIVAL, GPUS, DURATION].concat();
    let table =
        Table::find(source, |header| header.names.len() > 1 && header.column(&known).is_some());
    let table = table.ok_or_else(|| {
        source.error("expected a header with the columns name, arrival_s, gpus and duration_s")
    })?;
    let columns = Columns::of(&table)?;
    // The Tiresias family lists no CPU jobs, so a row with no GPUs is still one of its jobs.
    let keeps_empty_jobs = table.header.column(&["num_gpu"]).is_some();
    let (mut rows, mut traffic) = (Rows::default(), TrafficColumns::of(&table.header));
    for row in table.rows() {
        let row = row?;
        if columns.is_total(&row) {
            rows.skip("a row of totals");
            continue;
        }
        let mut job = columns.job(&row)?;
        job.iter_mut().try_for_each(|job| traffic.read(&row, job))?;
        match job {
            Some(job) if keeps_empty_jobs && job.duration_s > 0.0 => rows.jobs.push(job),
            Some(job) => _ = rows.add(job, Resource::Gpu),
            None => rows.skip(UNFINISHED),
        }
    }
    let mut log = rows.into_log(Resource::Gpu);
    log.traffic = traffic.kinds;
    Ok(Parsed::new(log, Vec::from_iter(table.unused_columns(HARMLESS))))
}

struct Columns<'t> {
    table: &'t Table<'t>,
    name: Option<Column>,
    arrival: Column,
    gpus: Column,
    start: Option<Column>,
    run_time: RunTime,
    time_limit: Option<Column>,
    hosts: Option<Column>,
    nodes: Option<Column>,
    state: Option<Column>,
    priority: Option<Column>,
    host_lists: HostLists,
    date_order: OnceCell<Option<DateOrder>>,
}

enum RunTime {
    Stated(Column),
    /// Preferred where a file has both, because Kalos's `duration` includes the wait.
    Between(Column, Column),
}

impl<'t> Columns<'t> {
    fn of(table: &'t Table<'t>) -> Result<Self> {
        let header = &table.header;
        let (arrival, gpus) = (table.require(ARRIVAL)?, table.require(GPUS)?);
        let start = header.column(START);
        let run_time = match (start, header.column(END)) {
            (Some(start), Some(end)) => RunTime::Between(start, end),
            _ => RunTime::Stated(table.require(DURATION)?),
        };
        Ok(Self {
            table,
            name: header.column(NAME),
            arrival,
            gpus,
            start,
            run_time,
            time_limit: header.column(TIME_LIMIT),
            hosts: header.column(HOSTS),
            nodes: header.column(NODES),
            state: header.column(STATE),
            priority: header.column(&["priority"]),
            host_lists: HostLists::default(),
            date_order: OnceCell::new(),
        })
    }

    /// Whether the row is the sum that a spreadsheet puts below a table.
    fn is_total(&self, row: &Row) -> bool {
        is_total(row.text(self.name.unwrap_or(self.arrival)))
    }

    /// The row's job, or `None` if it has no run time yet.
    fn job(&self, row: &Row) -> Result<Option<LoggedJob>> {
        let is_set = |column: &Column| !is_unset(row.text(*column));
        let duration_s = match self.run_time {
            _ if self.state.is_some_and(|state| is_unfinished(row.text(state))) => return Ok(None),
            RunTime::Stated(duration) if is_set(&duration) => span(row, duration)?,
            RunTime::Between(start, end) if is_set(&start) && is_set(&end) => {
                self.instant(row, end)? - self.instant(row, start)?
            }
            _ => return Ok(None),
        };
        let name = self.name.map(|name| row.text(name)).filter(|name| !name.is_empty());
        let name = name.map_or_else(|| format!("line{}", row.line), String::from);
        let gpus = row.integer(self.gpus, "a number of GPUs")?;
        let mut job = LoggedJob::new(name, self.instant(row, self.arrival)?, gpus, duration_s);
        if let Some(start) = self.start.filter(is_set) {
            job.wait_s = Some((self.instant(row, start)? - job.arrival_s).max(0.0));
        }
        if let Some(limit) = self.time_limit.filter(is_set) {
            job.time_limit_s = Some(span(row, limit)?).filter(|&limit| limit > 0.0);
        }
        if let Some(hosts) = self.hosts.filter(is_set) {
            job.hosts = self.host_lists.expand(row.text(hosts)).map_err(|why| row.error(why))?;
        }
        if let Some(nodes) = self.nodes.filter(is_set) {
            job.host_count =
                Some(row.integer(nodes, "a number of nodes")?).filter(|&nodes| nodes > 0);
        }
        if let Some(column) = self.priority.filter(is_set) {
            const WHOLE: &str = "a whole number of at most 15 digits";
            let priority =
                Some(row.float(column, WHOLE)?).filter(|&it| it.fract() == 0.0 && it.abs() < 1e15);
            job.priority = priority.ok_or_else(|| row.expected(column, WHOLE))? as i64;
        }
        Ok(Some(job))
    }

    /// A date and time, or seconds from any origin.
    fn instant(&self, row: &Row, column: Column) -> Result<f64> {
        let cell = row.text(column);
        if !cell.contains(':') {
            return seconds(row, column);
        }
        let order = *self.date_order.get_or_init(|| {
            let mut rows = self.table.rows().flatten();
            rows.find_map(|row| DateOrder::evident(row.text(self.arrival)))
        });
        instant::seconds(cell, order).map_err(|what| row.expected(column, what))
    }
}

/// A length of time, in seconds or as on a clock.
fn span(row: &Row, column: Column) -> Result<f64> {
    let cell = row.text(column);
    let on_clock = (cell.matches(':').count() == 2).then(|| instant::duration(cell));
    on_clock.flatten().map_or_else(|| seconds(row, column), Ok)
}

fn seconds(row: &Row, column: Column) -> Result<f64> {
    match row.float(column, "a time in seconds")? {
        seconds if seconds.abs() <= LONGEST_S => Ok(seconds),
        _ => Err(row.expected(column, "a time in seconds, of at most 1e11")),
    }
}
