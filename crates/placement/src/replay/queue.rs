//! The waiting jobs, and which of them start: first come first served, with EASY backfill.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use packetloom_topology::{GpuId, HostId};
use packetloom_units::Time;
use rustc_hash::FxHashMap;

use super::admission::Job;
use super::{Result, Scheduler, Settings};
use crate::{Allocation, Cluster, Decision, JobId, Placer, Request};

/// A policy's wait is rounded up to this, so that asking again always moves the clock.
const SHORTEST_WAIT_S: f64 = 1e-3;

#[derive(Clone)]
pub(super) struct Queue<'a> {
    jobs: &'a [Job],
    settings: &'a Settings,
    placer: Placer,
    waiting: VecDeque<Request>,
    /// When each running job is expected to end, as the bits of the time.
    expected_ends: BTreeSet<(u64, JobId)>,
    running: BTreeMap<JobId, (u64, Arc<Allocation>)>,
    /// When the first job's policy wants to be asked again.
    retry_s: Option<f64>,
}

/// What is held for the first job.
struct Reservation {
    /// When enough hosts are expected to be idle.
    start_s: f64,
    /// The idle GPUs that it will not need then.
    spare_gpus: u32,
}

impl<'a> Queue<'a> {
    pub fn new(jobs: &'a [Job], placer: Placer, settings: &'a Settings) -> Self {
        let (waiting, expected_ends, running) = Default::default();
        Self { jobs, settings, placer, waiting, expected_ends, running, retry_s: None }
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

    pub fn push(&mut self, request: Request) {
        self.waiting.push_back(request);
    }

    pub fn release(&mut self, id: JobId) -> Option<Arc<Allocation>> {
        let (expected_end, _) = self.running.remove(&id)?;
        self.expected_ends.remove(&(expected_end, id));
        self.placer.release(id)
    }

    /// Starts every job that may start now.
    pub fn start_jobs(&mut self, now_s: f64) -> Result<Vec<Arc<Allocation>>> {
        let mut started = Vec::new();
        self.retry_s = None;
        while !self.waiting.is_empty() {
            match self.propose(0, now_s) {
                Decision::Place(gpus) => started.extend(self.start(0, gpus, now_s)?),
                _ if self.running.is_empty() => {
                    return Err(self.placer.no_room(&self.waiting[0]).into());
                }
                Decision::Wait(more) => {
                    self.retry_s = Some(
                        (now_s + more.as_secs_f64().max(SHORTEST_WAIT_S)).max(now_s.next_up()),
                    );
                    break;
                }
                Decision::NoRoom => break,
            }
        }
        if self.settings.scheduler == Scheduler::Backfill {
            self.backfill(now_s, &mut started)?;
        }
        Ok(started)
    }

    /// Starts later jobs that end before the first can start, or that fit beside it.
    fn backfill(&mut self, now_s: f64, started: &mut Vec<Arc<Allocation>>) -> Result<()> {
        let server_gpus = self.cluster().server_gpus();
        let (mut reservation, mut place) = (None, 1);
        for _ in 0..self.settings.backfill_depth {
            let Some(request) = self.waiting.get(place) else { break };
            if request.gpus <= self.cluster().free_gpus() {
                let held = reservation.get_or_insert_with(|| self.reserve(now_s));
                let ends_in_time = now_s + self.job(request).expected_s <= held.start_s;
                let takes =
                    if ends_in_time { 0 } else { request.gpus.next_multiple_of(server_gpus) };
                if takes <= held.spare_gpus
                    && let Decision::Place(gpus) = self.propose(place, now_s)
                {
                    held.spare_gpus -= takes;
                    started.extend(self.start(place, gpus, now_s)?);
                    continue;
                }
            }
            place += 1;
        }
        Ok(())
    }

    fn reserve(&self, now_s: f64) -> Reservation {
        let (cluster, wanted) = (self.cluster(), self.waiting[0].gpus);
        let (topology, mut idle_gpus) = (cluster.topology(), cluster.all_idle_gpus());
        if idle_gpus >= wanted {
            // The policy is holding out for a better place, and any job could take that away.
            return Reservation { start_s: self.retry_s.unwrap_or(now_s), spare_gpus: 0 };
        }
        let mut freed: FxHashMap<HostId, u32> = FxHashMap::default();
        for &(end, id) in &self.expected_ends {
            for host in self.running[&id].1.gpus.iter().map(|&gpu| topology.host_of_gpu(gpu)) {
                let free = freed.entry(host).or_insert(cluster.free_on(host));
                *free += 1;
                idle_gpus += if *free as usize == topology.gpus_of(host).len() { *free } else { 0 };
            }
            if let Some(spare_gpus) = idle_gpus.checked_sub(wanted) {
                return Reservation { start_s: f64::from_bits(end), spare_gpus };
            }
        }
        Reservation { start_s: now_s, spare_gpus: 0 }
    }

    /// On an empty cluster nothing better can come, so the job may not wait.
    fn propose(&mut self, place: usize, now_s: f64) -> Decision {
        let waited = Time::from_secs_f64(now_s - self.job(&self.waiting[place]).arrival_s);
        self.waiting[place].waited = Some(waited).filter(|_| !self.running.is_empty());
        self.placer.propose(&self.waiting[place])
    }

    fn start(
        &mut self,
        place: usize,
        gpus: Vec<GpuId>,
        now_s: f64,
    ) -> Result<Option<Arc<Allocation>>> {
        let Some(request) = self.waiting.remove(place) else { return Ok(None) };
        let (id, expected_end) = (request.id, (now_s + self.job(&request).expected_s).to_bits());
        let job = self.placer.start(request, gpus)?;
        self.expected_ends.insert((expected_end, id));
        self.running.insert(id, (expected_end, Arc::clone(&job)));
        Ok(Some(job))
    }

    fn job(&self, request: &Request) -> &'a Job {
        &self.jobs[request.id.0 as usize]
    }
}
