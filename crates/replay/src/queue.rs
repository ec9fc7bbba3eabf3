//! The waiting jobs, and which of them start: in order of priority and arrival until one cannot,
//! and then by backfill.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use packetloom_topology::{GpuId, HostId};
use packetloom_units::Time;
use rustc_hash::FxHashMap;

use crate::admission::Job;
use crate::{ReplaySettings, Result, Scheduler, backfill, easy, preemption};
use packetloom_placement::{Allocation, Cluster, Decision, JobId, Placer, Request};

/// A policy's wait is rounded up to this, so that asking again always moves the clock.
const SHORTEST_WAIT_S: f64 = 1e-3;

#[derive(Clone)]
pub(crate) struct Queue<'a> {
    jobs: &'a [Job],
    pub settings: &'a ReplaySettings,
    pub placer: Placer,
    pub waiting: VecDeque<Waiting>,
    /// What the running jobs are expected to free, in order of time and job.
    pub releases: Vec<Release>,
    pub running: FxHashMap<JobId, Running>,
    /// The GPUs of the hosts that have failed.
    pub down_gpus: u32,
    /// When the first job's policy wants to be asked again.
    retry_s: Option<f64>,
    /// For how long the first job has had room, and its policy has chosen to wait.
    pub held_s: f64,
    held_since_s: Option<f64>,
    /// At this instant.
    decisions: Decisions,
}

/// What has become of jobs at one instant.
#[derive(Clone, Default)]
pub(crate) struct Decisions {
    /// Sent back to the queue, each with whether that is because a host of its failed.
    pub requeued: Vec<(Arc<Allocation>, bool)>,
    pub started: Vec<Arc<Allocation>>,
    /// Given up, because hosts that they need will never return.
    pub dropped: Vec<JobId>,
}

#[derive(Clone, Copy)]
pub(crate) struct Running {
    pub start_s: f64,
    arrival_s: f64,
    expected_end_s: f64,
}

#[derive(Clone)]
pub(crate) struct Waiting {
    pub request: Request,
    /// The running time that the scheduler expects.
    pub expected_s: f64,
    arrival_s: f64,
}

impl Waiting {
    /// The request as it stands at `time_s`.
    pub fn at(&mut self, time_s: f64) -> &mut Request {
        self.request.waited = Some(Time::from_secs_f64(time_s - self.arrival_s));
        &mut self.request
    }
}

/// The GPUs that one job has on one host.
#[derive(Clone, Copy)]
pub(crate) struct Release {
    pub time_s: f64,
    pub job: JobId,
    pub host: HostId,
    pub gpus: u32,
}

impl<'a> Queue<'a> {
    pub fn new(jobs: &'a [Job], placer: Placer, settings: &'a ReplaySettings) -> Self {
        let (waiting, releases, running, decisions) = Default::default();
        Self {
            jobs,
            settings,
            placer,
            waiting,
            releases,
            running,
            down_gpus: 0,
            retry_s: None,
            held_s: 0.0,
            held_since_s: None,
            decisions,
        }
    }

    pub fn cluster(&self) -> &Cluster {
        self.placer.cluster()
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn retry_s(&self) -> Option<f64> {
        self.retry_s
    }

    pub fn push(&mut self, request: Request, arrival_s: f64) {
        let expected_s = self.jobs[request.id.0 as usize].expected_s;
        let order = |id, arrival_s| (Reverse(self.priority(id)), arrival_s);
        let is_ahead =
            |it: &Waiting| order(it.request.id, it.arrival_s) <= order(request.id, arrival_s);
        let place = self.waiting.partition_point(is_ahead);
        self.waiting.insert(place, Waiting { request, expected_s, arrival_s });
    }

    pub fn priority(&self, id: JobId) -> i64 {
        self.jobs[id.0 as usize].priority
    }

    /// Sends a running job back to its place in the queue.
    pub fn requeue(&mut self, id: JobId, has_failed: bool) {
        let Some(arrival_s) = self.running.get(&id).map(|it| it.arrival_s) else { return };
        let Some(job) = self.release(id) else { return };
        self.push(job.request.clone(), arrival_s);
        self.decisions.requeued.push((job, has_failed));
    }

    /// Requeues the jobs of `host`. It is then held as if by a job whose end nobody knows.
    pub fn take_down(&mut self, host: HostId) -> Result<()> {
        let is_there = |job: &&Arc<Allocation>| {
            job.gpus.iter().any(|&gpu| self.cluster().topology().host_of_gpu(gpu) == host)
        };
        for id in Vec::from_iter(self.cluster().jobs().filter(is_there).map(|job| job.request.id)) {
            self.requeue(id, true);
        }
        let gpus = Vec::from_iter(self.cluster().free_gpus_of(host));
        if !gpus.is_empty() {
            self.down_gpus += gpus.len() as u32;
            self.placer
                .start(Request::new(self.holder_of(host), "an outage", gpus.len() as u32), gpus)?;
        }
        Ok(())
    }

    pub fn bring_up(&mut self, host: HostId) {
        let held = self.placer.release(self.holder_of(host));
        self.down_gpus -= held.map_or(0, |held| held.gpus.len() as u32);
    }

    fn holder_of(&self, host: HostId) -> JobId {
        JobId(self.jobs.len() as u32 + host.0)
    }

    pub fn release(&mut self, id: JobId) -> Option<Arc<Allocation>> {
        let end_s = self.running.remove(&id)?.expected_end_s;
        let first = self.first_release(end_s, id);
        let count = self.releases[first..].iter().take_while(|release| release.job == id).count();
        self.releases.drain(first..first + count);
        self.placer.release(id)
    }

    /// Starts every job that may start now. `may_recover` tells whether a host has yet to return.
    pub fn start_jobs(&mut self, now_s: f64, may_recover: bool) -> Result<Decisions> {
        self.retry_s = None;
        self.held_s += self.held_since_s.take().map_or(0.0, |since_s| now_s - since_s);
        while !self.waiting.is_empty() {
            match self.propose(0, now_s) {
                Decision::Place(gpus) => self.start(0, gpus, now_s)?,
                _ if self.running.is_empty() && self.down_gpus == 0 => {
                    return Err(self.placer.no_room(&self.waiting[0].request).into());
                }
                _ if self.running.is_empty() && !may_recover => {
                    self.decisions.dropped.extend(self.waiting.pop_front().map(|it| it.request.id));
                }
                Decision::Wait(more) => {
                    (self.retry_s, self.held_since_s) =
                        (Some(after_wait(now_s, more)), Some(now_s));
                    break;
                }
                _ => match self.settings.preempt.then(|| preemption::make_room(self)).flatten() {
                    Some(gpus) => self.start(0, gpus, now_s)?,
                    None => break,
                },
            }
        }
        match self.settings.scheduler {
            Scheduler::Fifo => {}
            Scheduler::Backfill => backfill::start_jobs(self, now_s)?,
            Scheduler::Easy => easy::start_jobs(self, now_s)?,
        }
        Ok(std::mem::take(&mut self.decisions))
    }

    /// On an empty cluster nothing better can come, so the job may not wait. Nor may one that is
    /// urgent enough to preempt others.
    pub fn propose(&mut self, place: usize, now_s: f64) -> Decision {
        let priority = self.priority(self.waiting[place].request.id);
        let is_urgent =
            self.settings.preempt && self.running.keys().any(|&id| self.priority(id) < priority);
        let request = self.waiting[place].at(now_s);
        request.waited.take_if(|_| self.running.is_empty() || is_urgent);
        self.placer.propose(request)
    }

    pub fn start(&mut self, place: usize, gpus: Vec<GpuId>, now_s: f64) -> Result<()> {
        let Some(waiting) = self.waiting.remove(place) else { return Ok(()) };
        let (id, time_s) = (waiting.request.id, now_s + waiting.expected_s);
        let job = self.placer.start(waiting.request, gpus)?;
        self.running.insert(
            id,
            Running { start_s: now_s, arrival_s: waiting.arrival_s, expected_end_s: time_s },
        );
        if self.settings.scheduler != Scheduler::Fifo {
            let (at, topology) = (self.first_release(time_s, id), self.placer.cluster().topology());
            let hosts = Vec::from_iter(job.gpus.iter().map(|&gpu| topology.host_of_gpu(gpu)));
            let release =
                |on: &[HostId]| Release { time_s, job: id, host: on[0], gpus: on.len() as u32 };
            self.releases.splice(at..at, hosts.chunk_by(HostId::eq).map(release));
        }
        self.decisions.started.push(job);
        Ok(())
    }

    fn first_release(&self, time_s: f64, job: JobId) -> usize {
        self.releases.partition_point(|release| (release.time_s, release.job) < (time_s, job))
    }
}

/// When to ask again a policy that wants to wait for so much `more`.
pub(crate) fn after_wait(time_s: f64, more: Time) -> f64 {
    (time_s + more.as_secs_f64().max(SHORTEST_WAIT_S)).max(time_s.next_up())
}
