//! `[[job]]`: the keys that every job has, whatever its traffic.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::sync::Arc;

use packetloom_topology::{HostId, Topology};
use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::HostList;
use crate::Registry;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::{Origin, Result};
use crate::traffic::{self, Context, Traffic};

/// The most jobs in a scenario, copies included.
const MOST_JOBS: u64 = 1 << 20;

/// One job, not yet placed.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) start: Time,
    pub(crate) priority: i32,
    pub(crate) class: u8,
    /// Whether `flows.csv` has its messages.
    pub(crate) lists_flows: bool,
    pub(crate) gpus: u32,
    /// The hosts that it is pinned to, in rank order.
    pub(crate) hosts: Option<Vec<HostId>>,
    pub(crate) traffic: Arc<dyn Traffic>,
    /// Where its size is written.
    pub(crate) origin: Origin,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct JobKeys {
    /// What results and `--set` call it; `job0`, `job1` and so on by default.
    name: Option<String>,
    /// Makes so many copies, named `NAME-0`, `NAME-1` and so on.
    count: Option<NonZeroU32>,
    /// When it starts.
    start: Time,
    /// Its importance, for policies that ask; higher wins.
    priority: i32,
    /// Its traffic class, which has lanes of its own in every switch.
    class: u8,
    /// Whether `flows.csv` lists its messages; by default, unless it has collectives.
    flows: Option<bool>,
    /// Its ranks. By default what its traffic needs, or every GPU of its `hosts`, or else all.
    gpus: Option<NonZeroU32>,
    /// Pins it to these hosts, in rank order: a list of indices, or a Slurm hostlist.
    hosts: Option<HostList>,
}

/// One `[[job]]`, which may stand for several jobs.
pub(super) struct JobTable {
    keys: JobKeys,
    traffic: Arc<dyn Traffic>,
    name_origin: Origin,
    size_origin: Origin,
}

impl JobTable {
    pub(super) fn read(table: &mut Table, index: usize, context: &mut Context<'_>) -> Result<Self> {
        table.default_to("name", &format!("job{index}"));
        let keys: JobKeys = table.take()?;
        let (name_origin, gpus) = (table.origin("name"), keys.gpus.map(NonZeroU32::get));
        let size_origin = table.origin(if keys.hosts.is_some() { "hosts" } else { "gpus" });
        if keys.name.as_ref().is_some_and(|name| name.is_empty() || name.contains(char::is_control))
        {
            return Err(name_origin.error("a job's name is one line of text"));
        }
        if keys.hosts.as_ref().is_some_and(HostList::is_empty) {
            return Err(size_origin.error("a job needs at least one host"));
        }
        if keys.hosts.is_some() && keys.count.is_some_and(|count| count.get() > 1) {
            let error =
                table.origin("count").error("copies of a job cannot all be pinned to its `hosts`");
            return Err(error.help("give `gpus` in place of `hosts`, or write a [[job]] for each"));
        }
        let traffic = traffic::read(table, gpus, context)?;
        if let Some(ranks) = traffic.ranks().filter(|&ranks| gpus.is_some_and(|gpus| gpus != ranks))
        {
            return Err(table
                .origin("gpus")
                .error(format!("this job's traffic has {ranks} ranks")));
        }
        Ok(Self { keys, traffic, name_origin, size_origin })
    }

    fn stated_gpus(&self) -> Option<u32> {
        self.keys.gpus.map(NonZeroU32::get).or(self.traffic.ranks())
    }

    fn copies(&self) -> u32 {
        self.keys.count.map_or(1, NonZeroU32::get)
    }

    /// How many hosts a generated topology needs for it.
    pub(super) fn hosts_needed(&self, gpus_per_host: u32) -> u64 {
        let each = self.stated_gpus().unwrap_or(1).div_ceil(gpus_per_host);
        self.keys
            .hosts
            .as_ref()
            .map_or(u64::from(each) * u64::from(self.copies()), HostList::extent)
    }

    fn first_copy(&self, topology: &Topology) -> Result<Job> {
        let hosts = self.keys.hosts.as_ref().map(|hosts| hosts.find_in(topology)).transpose();
        let hosts = hosts.map_err(|message| self.size_origin.error(message))?;
        let mut listings: HashMap<HostId, usize> = HashMap::new();
        for &host in hosts.iter().flatten() {
            let times = *listings.entry(host).and_modify(|times| *times += 1).or_insert(1);
            if times > topology.gpus_of(host).len() {
                let name = topology.host_name(host);
                return Err(self.size_origin.error(format!(
                    "{name} is listed {times} times, which is more than it has GPUs"
                )));
            }
        }
        let gpus = self.stated_gpus().unwrap_or_else(|| match &hosts {
            Some(_) => listings.keys().map(|&host| topology.gpus_of(host).len() as u32).sum(),
            None => (topology.gpu_count() / self.copies()).max(1),
        });
        Ok(Job {
            name: self.keys.name.clone().unwrap_or_default(),
            start: self
                .keys
                .start
                .saturating_add(self.traffic.trace().map_or(Time::ZERO, |trace| trace.lead_in)),
            priority: self.keys.priority,
            class: self.keys.class,
            lists_flows: self.keys.flows.unwrap_or(self.traffic.is_point_to_point()),
            gpus,
            hosts,
            traffic: Arc::clone(&self.traffic),
            origin: self.size_origin.clone(),
        })
    }
}

/// The jobs that `tables` stand for, each with a name of its own.
pub(super) fn expand(tables: &[JobTable], topology: &Topology) -> Result<Vec<Job>> {
    let (mut jobs, mut names) = (Vec::new(), HashSet::new());
    for table in tables {
        if jobs.len() as u64 + u64::from(table.copies()) > MOST_JOBS {
            return Err(table
                .name_origin
                .error(format!("a scenario holds at most {MOST_JOBS} jobs")));
        }
        let job = table.first_copy(topology)?;
        for copy in 0..table.copies() {
            let name = if table.keys.count.is_some() {
                format!("{}-{copy}", job.name)
            } else {
                job.name.clone()
            };
            if !names.insert(name.clone()) {
                return Err(table.name_origin.error(format!("two jobs are named `{name}`")));
            }
            jobs.push(Job { name, ..job.clone() });
        }
    }
    Ok(jobs)
}

pub(super) fn describe(catalog: &mut Catalog, registry: &Registry) {
    catalog.keys::<JobKeys>("job");
    traffic::describe(catalog, registry);
}
