//! The event loop: arrivals, starts and finishes. It is told how slow each job runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::admission::Job;
use crate::contention::{Contention, JobSet};
use crate::queue::Queue;
use crate::traffic::{RoutedJob, TrafficModel};
use crate::{ReplaySettings, Result};
use packetloom_placement::{Allocation, Cluster, JobId, Placer};

#[derive(Clone)]
pub(crate) struct Engine<'a> {
    jobs: &'a [Job],
    traffic_model: &'a TrafficModel<'a>,
    queue: Queue<'a>,
    contention: Contention,
    /// The next job of the log that follows no other.
    next_free: usize,
    /// The jobs whose predecessors have ended, by the bits of their arrival.
    followers: BTreeSet<(u64, JobId)>,
    running: BTreeMap<JobId, Progress>,
    /// By the bits of the time, which sort as times that are not negative do.
    finishes: BTreeSet<(u64, JobId)>,
    now_s: f64,
}

#[derive(Clone, Copy)]
struct Progress {
    finish_s: f64,
    slowdown: f64,
}

/// What happened at one instant.
pub(crate) struct Step {
    pub now_s: f64,
    pub arrived: Vec<JobId>,
    pub finished: Vec<Arc<Allocation>>,
    pub started: Vec<Arc<Allocation>>,
    /// The jobs that have begun to send, or moved to other paths.
    pub routed: Vec<Arc<RoutedJob>>,
    /// The sets whose slowdowns must be set before the next step.
    pub changed: Vec<JobSet>,
}

impl<'a> Engine<'a> {
    pub fn new(
        jobs: &'a [Job],
        traffic_model: &'a TrafficModel<'a>,
        placer: Placer,
        settings: &'a ReplaySettings,
    ) -> Self {
        Self {
            jobs,
            traffic_model,
            contention: Contention::new(placer.cluster().topology().link_count()),
            queue: Queue::new(jobs, placer, settings),
            next_free: next_free(jobs, 0),
            followers: BTreeSet::new(),
            running: BTreeMap::new(),
            finishes: BTreeSet::new(),
            now_s: 0.0,
        }
    }

    pub fn cluster(&self) -> &Cluster {
        self.queue.cluster()
    }

    pub fn waiting(&self) -> usize {
        self.queue.len()
    }

    /// Goes to the next instant at which something happens. `None` once every job has finished.
    pub fn advance(&mut self) -> Result<Option<Step>> {
        let arrival = self.next_arrival().map(|(bits, _)| f64::from_bits(bits));
        let finish = self.finishes.first().map(|&(bits, _)| f64::from_bits(bits));
        let next = [arrival, finish, self.queue.retry_s()].into_iter().flatten().reduce(f64::min);
        let Some(now_s) = next else { return Ok(None) };
        self.now_s = now_s;
        let finished = self.finish_due_jobs();
        let arrived = self.admit_due_jobs()?;
        let started = self.queue.start_jobs(now_s)?;
        for job in &started {
            let (id, route) = (job.request.id, self.traffic_model.route(&job.request, &job.gpus)?);
            self.plan(id, self.jobs[id.0 as usize].ideal_s, 1.0);
            route.into_iter().for_each(|route| self.contention.add(route));
        }
        let routed = self.contention.settle(self.traffic_model);
        Ok(Some(Step {
            now_s,
            arrived,
            finished,
            started,
            routed,
            changed: self.contention.take_changed(),
        }))
    }

    /// From now on each job of `set` takes so many times as long as it ideally would.
    pub fn set_slowdowns(&mut self, set: &JobSet, slowdowns: &[f64]) {
        for (job, &slowdown) in set.iter().zip(slowdowns) {
            let before = self.running[&job.id];
            if slowdown != before.slowdown {
                self.finishes.remove(&(before.finish_s.to_bits(), job.id));
                self.plan(job.id, (before.finish_s - self.now_s) / before.slowdown, slowdown);
            }
        }
    }

    fn plan(&mut self, id: JobId, ideal_left_s: f64, slowdown: f64) {
        let finish_s = self.now_s + ideal_left_s * slowdown;
        self.running.insert(id, Progress { finish_s, slowdown });
        self.finishes.insert((finish_s.to_bits(), id));
    }

    fn next_arrival(&self) -> Option<(u64, JobId)> {
        let free = self.jobs.get(self.next_free);
        let free = free.map(|job| (job.arrival_s.to_bits(), JobId(self.next_free as u32)));
        free.into_iter().chain(self.followers.first().copied()).min()
    }

    fn admit_due_jobs(&mut self) -> Result<Vec<JobId>> {
        let mut arrived = Vec::new();
        while let Some((bits, id)) = self.next_arrival()
            && f64::from_bits(bits) <= self.now_s
        {
            if !self.followers.remove(&(bits, id)) {
                self.next_free = next_free(self.jobs, self.next_free + 1);
            }
            self.queue.push(self.traffic_model.request(id, &self.jobs[id.0 as usize])?, self.now_s);
            arrived.push(id);
        }
        Ok(arrived)
    }

    fn finish_due_jobs(&mut self) -> Vec<Arc<Allocation>> {
        let mut finished = Vec::new();
        while let Some(&(bits, id)) = self.finishes.first()
            && f64::from_bits(bits) <= self.now_s
        {
            self.finishes.pop_first();
            self.running.remove(&id);
            self.contention.remove(id);
            finished.extend(self.queue.release(id));
            for &(follower, delay_s) in &self.jobs[id.0 as usize].followers {
                let arrival_s = self.jobs[follower.0 as usize].arrival_s.max(self.now_s + delay_s);
                self.followers.insert((arrival_s.to_bits(), follower));
            }
        }
        finished
    }
}

fn next_free(jobs: &[Job], from: usize) -> usize {
    from + jobs[from..].iter().take_while(|job| job.has_predecessor).count()
}
