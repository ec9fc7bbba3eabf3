//! Job logs: when each job arrived, how large it was and how long it ran.
//!
//! Times here are seconds, because logs span more than the 213 days that a packet-level clock has.

mod acme;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use acme::{Acme, AcmeCluster};

/// The jobs of a log, in order of arrival, the first at time 0.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct JobLog {
    /// The jobs that ran.
    pub jobs: Vec<LoggedJob>,
    /// What a job's `size` counts.
    pub resource: Resource,
    /// How many rows were left out, by reason.
    pub skipped: BTreeMap<String, u64>,
    /// Each kind of traffic that its jobs state.
    pub traffic: Vec<LoggedTraffic>,
}

/// One job of a log.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoggedJob {
    /// Its name or number, which need not be unique.
    pub name: String,
    /// When it was submitted, or was released if it was held.
    pub arrival_s: f64,
    /// How much of the log's [`Resource`] it held.
    pub size: u32,
    /// How long it ran.
    pub duration_s: f64,
    /// The limit that its owner asked for, which backfill plans with.
    pub time_limit_s: Option<f64>,
    /// How long it really waited.
    pub wait_s: Option<f64>,
    /// The names of the hosts that it really ran on, if the log has them.
    pub hosts: Vec<String>,
    /// How many hosts it ran on, if the log says so without naming them.
    pub host_count: Option<u32>,
    /// A job that must end before this one arrives.
    pub after: Option<Predecessor>,
    /// Its importance; higher goes first.
    pub priority: i64,
    /// What it sends, if the log says: a place in [`JobLog::traffic`].
    pub traffic: Option<usize>,
    /// The share of an ideal iteration that it waits for communication, if the log says.
    pub comm_fraction: Option<f64>,
}

/// What some jobs of a log send.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoggedTraffic {
    /// The first line that says so.
    pub line: usize,
    /// Traffic keys of a job, such as `collective` or `training.tp`, and their values as written.
    pub keys: Vec<(&'static str, String)>,
}

impl LoggedTraffic {
    /// From its parts.
    pub fn new(line: usize, keys: Vec<(&'static str, String)>) -> Self {
        Self { line, keys }
    }
}

/// A job that another one follows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Predecessor {
    /// Its place among the log's jobs. No job may follow itself, even by way of others.
    pub index: usize,
    /// The least time from its end to the other's arrival.
    pub delay_s: f64,
}

impl Predecessor {
    /// From its parts.
    pub fn new(index: usize, delay_s: f64) -> Self {
        Self { index, delay_s }
    }
}

/// What a log measures its jobs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Resource {
    /// GPUs.
    Gpu,
    /// Processors. Replay gives each one a GPU.
    Processor,
    /// Whole servers.
    Node,
}

impl JobLog {
    /// Sorts `jobs` by arrival, keeping the order of ties, and moves the first to time 0.
    pub fn new(jobs: Vec<LoggedJob>, resource: Resource) -> Self {
        let mut numbered = Vec::from_iter(jobs.into_iter().enumerate());
        numbered.sort_by(|a, b| a.1.arrival_s.total_cmp(&b.1.arrival_s));
        let mut places = vec![0; numbered.len()];
        numbered.iter().enumerate().for_each(|(place, (index, _))| places[*index] = place);
        let moved =
            |after: Predecessor| Some(Predecessor { index: *places.get(after.index)?, ..after });
        let jobs = numbered
            .into_iter()
            .map(|(_, job)| LoggedJob { after: job.after.and_then(moved), ..job });
        let mut jobs = Vec::from_iter(jobs);
        let origin = jobs.first().map_or(0.0, |job| job.arrival_s);
        jobs.iter_mut().for_each(|job| job.arrival_s -= origin);
        Self { jobs, resource, skipped: BTreeMap::new(), traffic: Vec::new() }
    }

    /// Size times duration, summed over the jobs.
    pub fn resource_seconds(&self) -> f64 {
        self.jobs.iter().map(|job| f64::from(job.size) * job.duration_s).sum()
    }

    /// The time from the first arrival to the last.
    pub fn arrival_span_s(&self) -> f64 {
        self.jobs.last().map_or(0.0, |job| job.arrival_s)
    }

    /// How many rows were left out.
    pub fn skipped_count(&self) -> u64 {
        self.skipped.values().sum()
    }
}

impl LoggedJob {
    /// A job of which nothing more is known.
    pub fn new(name: impl Into<String>, arrival_s: f64, size: u32, duration_s: f64) -> Self {
        Self {
            name: name.into(),
            arrival_s,
            size,
            duration_s,
            time_limit_s: None,
            wait_s: None,
            hosts: Vec::new(),
            host_count: None,
            after: None,
            priority: 0,
            traffic: None,
            comm_fraction: None,
        }
    }
}
