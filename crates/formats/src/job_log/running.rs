//! The jobs that are running now: the output of `squeue`, or a CSV with `name` and `hosts`.

use packetloom_replay::log::{JobLog, LoggedJob, Resource};

use super::traffic::TrafficColumns;
use super::{HostLists, is_unset};
use crate::input::{Table, is_total, quoted};
use crate::{Parsed, Result, Source};

const HOSTS: &[&str] = &["hosts", "nodelist", "hostlist"];

/// Jobs on their hosts. A job's size is 0 if the file does not give it, and so are all times.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunningJobs {
    /// The jobs, in the order of the file.
    pub log: JobLog,
    /// The line of each.
    pub lines: Vec<usize>,
}

/// Reads `squeue -o '%i %N'`, or a CSV. Jobs that have no hosts yet are left out.
pub fn read_running(source: &Source) -> Result<Parsed<RunningJobs>> {
    let table =
        Table::find(source, |header| header.names.len() > 1 && header.column(HOSTS).is_some());
    let mut running =
        RunningJobs { log: JobLog::new(Vec::new(), Resource::Gpu), lines: Vec::new() };
    match &table {
        Some(table) => read_table(table, &mut running)?,
        None => read_squeue(source, &mut running)?,
    }
    Ok(Parsed::new(running, Vec::from_iter(table.and_then(|table| table.unused_columns(&[])))))
}

fn read_table(table: &Table, running: &mut RunningJobs) -> Result<()> {
    let (header, hosts, host_lists) = (&table.header, table.require(HOSTS)?, HostLists::default());
    let (name, gpus) = (header.column(&["name", "job_id"]), header.column(&["gpus"]));
    let mut traffic = TrafficColumns::of(header);
    for row in table.rows() {
        let row = row?;
        let name = name.map(|name| row.text(name)).filter(|name| !name.is_empty());
        let is_a_sum = name.is_some_and(is_total) && row.text(hosts).parse::<f64>().is_ok();
        if is_unset(row.text(hosts)) || is_a_sum {
            continue;
        }
        let mut job = LoggedJob::new(
            name.map_or_else(|| format!("line{}", row.line), String::from),
            0.0,
            0,
            0.0,
        );
        if let Some(gpus) = gpus.filter(|&gpus| !is_unset(row.text(gpus))) {
            job.size = row.integer(gpus, "a number of GPUs")?;
            if job.size == 0 {
                continue;
            }
        }
        job.hosts = host_lists.expand(row.text(hosts)).map_err(|why| row.error(why))?;
        traffic.read(&row, &mut job)?;
        running.log.jobs.push(job);
        running.lines.push(row.line);
    }
    running.log.traffic = traffic.kinds;
    Ok(())
}

fn read_squeue(source: &Source, running: &mut RunningJobs) -> Result<()> {
    let host_lists = HostLists::default();
    for (line, text) in (1..).zip(source.text().lines()) {
        match Vec::from_iter(text.split_whitespace())[..] {
            [] => {}
            [first, ..] if first.starts_with('#') => {}
            [_, heading] if heading.to_ascii_uppercase().starts_with("NODELIST") => {}
            // A pending job has no hosts, or its reason in their place.
            [id] if id.starts_with(|c: char| c.is_ascii_digit())
                && (!id.contains([',', ';', '|']) || id.contains("_[")) => {}
            [_, reason, ..] if reason.starts_with('(') => {}
            [id, hosts] => {
                let mut job = LoggedJob::new(id, 0.0, 0, 0.0);
                job.hosts = host_lists.expand(hosts).map_err(|why| source.error_at(line, why))?;
                running.log.jobs.push(job);
                running.lines.push(line);
            }
            _ => {
                let message = format!(
                    "expected a job and its hosts, as from squeue -o '%i %N', or a CSV with the \
                     columns name and hosts; found {}",
                    quoted(text.trim())
                );
                return Err(source.error_at(line, message));
            }
        }
    }
    Ok(())
}
