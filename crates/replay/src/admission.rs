//! Turning a log's rows into jobs for one cluster.

use std::collections::BTreeMap;

use packetloom_topology::HostId;
use packetloom_units::{Purpose, Random, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::log::{JobLog, LoggedJob, Predecessor, Resource};
use crate::{Durations, Replay, ReplayError, Result};
use packetloom_placement::{Cluster, JobId, Placer};

/// The jobs that fit the cluster, in the order of the log. A job's index is its [`JobId`].
pub(crate) struct Admitted {
    pub jobs: Vec<Job>,
    pub skipped: BTreeMap<String, u64>,
    pub warnings: Vec<String>,
    /// The GPUs that are not occupied.
    pub usable_gpus: u32,
}

pub(crate) struct Job {
    pub name: String,
    /// Its place among the log's jobs.
    row: usize,
    /// The earliest, if it follows another job.
    pub arrival_s: f64,
    pub has_predecessor: bool,
    /// The jobs that follow it, each with its delay.
    pub followers: Vec<(JobId, f64)>,
    pub gpus: u32,
    /// As [`Request::hosts`](packetloom_placement::Request::hosts).
    pub hosts: Option<u32>,
    /// Its running time alone and ideally placed.
    pub ideal_s: f64,
    /// The running time that the scheduler expects.
    pub expected_s: f64,
    pub logged_start_s: Option<f64>,
    pub logged_hosts: Vec<HostId>,
    /// As [`LoggedJob::traffic`].
    pub traffic: Option<usize>,
    pub comm_fraction: Option<f64>,
    pub priority: i64,
}

impl Job {
    pub fn new(logged: &LoggedJob, gpus: u32, hosts: Option<u32>) -> Self {
        Self {
            name: logged.name.clone(),
            row: 0,
            arrival_s: logged.arrival_s,
            has_predecessor: false,
            followers: Vec::new(),
            gpus,
            hosts,
            ideal_s: logged.duration_s,
            expected_s: logged.time_limit_s.unwrap_or(logged.duration_s),
            logged_start_s: logged.wait_s.map(|wait| logged.arrival_s + wait),
            logged_hosts: Vec::new(),
            traffic: logged.traffic,
            comm_fraction: logged.comm_fraction,
            priority: logged.priority,
        }
    }
}

impl Admitted {
    pub fn new(log: &JobLog, replay: &Replay, placer: &Placer) -> Result<Self> {
        let (topology, usable_gpus) = (replay.cluster.topology(), replay.cluster.free_gpus());
        let needs_hosts =
            placer.keeps_logged_hosts() || replay.settings.durations == Durations::Observed;
        let hosts_by_name: FxHashMap<String, HostId> =
            replay.cluster.hosts().map(|host| (topology.host_name(host), host)).collect();
        let mut admitted = Self {
            jobs: Vec::new(),
            skipped: log.skipped.clone(),
            warnings: Vec::new(),
            usable_gpus,
        };
        let (largest_job, mut ids) = (placer.largest_job(), Vec::new());
        let mut hosts_with_room = FxHashMap::default();
        for (row, logged) in log.jobs.iter().enumerate() {
            let logged_hosts = match find_hosts(logged, &hosts_by_name) {
                Err(error) if needs_hosts => return Err(error),
                hosts => hosts.unwrap_or_default(),
            };
            let gpus = match log.resource {
                Resource::Node if logged_hosts.is_empty() => {
                    logged.size.saturating_mul(replay.cluster.server_gpus())
                }
                Resource::Node => {
                    logged_hosts.iter().map(|&host| topology.gpus_of(host).len() as u32).sum()
                }
                _ => logged.size,
            };
            let hosts = spread_over(logged, gpus, &replay.cluster)
                .filter(|_| log.resource == Resource::Gpu);
            let lacks_hosts = hosts.is_some_and(|hosts| {
                let count =
                    hosts_with_room.entry(gpus.div_ceil(hosts)).or_insert_with_key(|share| {
                        replay.cluster.free_on_hosts().iter().filter(|&free| free >= share).count()
                    });
                *count < hosts as usize
            });
            // Servers that differ need not have had even shares.
            let is_uneven = lacks_hosts && !logged_hosts.is_empty();
            let (hosts, lacks_hosts) = if is_uneven { (None, false) } else { (hosts, lacks_hosts) };
            let reason = match () {
                _ if gpus == 0 => Some("no GPUs"),
                _ if gpus > usable_gpus || lacks_hosts => Some("larger than the cluster"),
                _ if gpus > largest_job => Some("larger than any root switch"),
                _ => None,
            };
            ids.push(reason.is_none().then_some(JobId(admitted.jobs.len() as u32)));
            if let Some(reason) = reason {
                *admitted.skipped.entry(reason.into()).or_default() += 1;
                continue;
            }
            admitted.jobs.push(Job { row, logged_hosts, ..Job::new(logged, gpus, hosts) });
        }
        if admitted.jobs.is_empty() {
            let reasons =
                admitted.skipped.iter().map(|(reason, rows)| format!("; {rows} skipped: {reason}"));
            let reasons: String = reasons.collect();
            return Err(ReplayError::Input(format!(
                "the log has no job to run on {usable_gpus} GPUs{reasons}"
            )));
        }
        admitted.link(log, &ids);
        Ok(admitted)
    }

    /// Gives each job its followers. One that was skipped passes its own on to its predecessor.
    fn link(&mut self, log: &JobLog, ids: &[Option<JobId>]) {
        let earlier = |later: &Predecessor| {
            let after = log.jobs.get(later.index)?.after?;
            Some(Predecessor { delay_s: after.delay_s + later.delay_s, ..after })
        };
        for (logged, id) in log.jobs.iter().zip(ids).filter_map(|(job, id)| Some((job, (*id)?))) {
            let mut chain = std::iter::successors(logged.after, earlier).take(ids.len());
            if let Some((first, delay_s)) =
                chain.find_map(|it| Some(((*ids.get(it.index)?)?, it.delay_s)))
            {
                self.jobs[first.0 as usize].followers.push((id, delay_s));
                self.jobs[id.0 as usize].has_predecessor = true;
            }
        }
    }

    /// The GPU time that the jobs ask for, over the cluster's between the first and last arrival.
    pub fn offered_load(&self) -> Option<f64> {
        let span_s = self.jobs.last()?.arrival_s - self.jobs[0].arrival_s;
        let gpu_seconds: f64 = self.jobs.iter().map(|job| f64::from(job.gpus) * job.ideal_s).sum();
        (span_s > 0.0).then(|| gpu_seconds / (f64::from(self.usable_gpus) * span_s))
    }

    /// Moves the first arrival to time 0, and stretches the rest to offer `load`.
    pub fn rescale(&mut self, load: Option<f64>) {
        let stretch = self.offered_load().zip(load).map(|(offered, load)| offered / load);
        if load.is_some() && stretch.is_none() {
            self.warnings.push("all jobs arrive at once, so `load` has no effect".into());
        }
        let first_s = self.jobs[0].arrival_s;
        for job in &mut self.jobs {
            job.arrival_s = (job.arrival_s - first_s) * stretch.unwrap_or(1.0);
        }
    }

    /// The jobs that follow no other, in order of arrival.
    pub fn arrivals(&self) -> Vec<JobId> {
        let job = |id: &JobId| &self.jobs[id.0 as usize];
        let mut ids = Vec::from_iter(
            (0..self.jobs.len() as u32).map(JobId).filter(|id| !job(id).has_predecessor),
        );
        ids.sort_by(|a, b| job(a).arrival_s.total_cmp(&job(b).arrival_s));
        ids
    }

    /// Delays each arrival by up to `most`. Its row in the log picks a job's delay, so that it is
    /// the same whichever other jobs are skipped.
    pub fn jitter(&mut self, most: Time, seed: u64) {
        for job in &mut self.jobs {
            let share = Random::new(seed, Purpose::Traffic, u64::MAX / 2 + job.row as u64).unit();
            job.arrival_s += share * most.as_secs_f64().min(job.ideal_s / 10.0);
        }
    }
}

/// How many hosts the job had, if that is more than its GPUs fill.
fn spread_over(job: &LoggedJob, gpus: u32, cluster: &Cluster) -> Option<u32> {
    let named = || FxHashSet::from_iter(&job.hosts).len() as u32;
    let hosts = job.host_count.unwrap_or_else(named).min(gpus);
    (hosts > gpus.div_ceil(cluster.server_gpus())).then_some(hosts)
}

fn find_hosts(job: &LoggedJob, hosts_by_name: &FxHashMap<String, HostId>) -> Result<Vec<HostId>> {
    let error = |problem| ReplayError::Input(format!("job \"{}\" {problem}", job.name));
    if job.hosts.is_empty() {
        return Err(error("has no hosts in the log; `as-logged` and `durations = \"observed\"` need a NodeList or hosts column".into()));
    }
    let find = |name: &String| {
        let unknown = || error(format!("ran on \"{name}\", which is not a host of the topology"));
        hosts_by_name.get(name).copied().ok_or_else(unknown)
    };
    job.hosts.iter().map(find).collect()
}
