//! The event loop: arrivals, starts, finishes and failures. It is told how slow each job runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::admission::Job;
use crate::contention::{Contention, JobSet};
use crate::outages::HostChange;
use crate::queue::{Decisions, Queue};
use crate::traffic::{RoutedJob, TrafficModel};
use crate::{ReplaySettings, Result};
use packetloom_placement::{Allocation, Cluster, JobId, Placer};

#[derive(Clone)]
pub(crate) struct Engine<'a> {
    jobs: &'a [Job],
    traffic_model: &'a TrafficModel<'a>,
    queue: Queue<'a>,
    contention: Contention,
    /// The jobs that follow no other and have yet to arrive, in the order that they will.
    coming: &'a [JobId],
    /// The jobs whose predecessors have ended, by the bits of their arrival.
    followers: BTreeSet<(u64, JobId)>,
    /// Those that are yet to come.
    host_changes: &'a [HostChange],
    running: BTreeMap<JobId, Progress>,
    /// The work that is left of each job that has been requeued, as of its last checkpoint.
    unsaved_s: BTreeMap<JobId, f64>,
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
    /// These may be among those that start.
    pub requeued: Vec<Requeued>,
    pub started: Vec<Arc<Allocation>>,
    pub dropped: Vec<JobId>,
    /// The jobs that have begun to send, or moved to other paths.
    pub routed: Vec<Arc<RoutedJob>>,
    /// The sets whose slowdowns must be set before the next step.
    pub changed: Vec<JobSet>,
}

/// A job that has gone back to the queue.
pub(crate) struct Requeued {
    pub job: Arc<Allocation>,
    /// Whether a host of its failed. Otherwise it was preempted.
    pub has_failed: bool,
    /// The work that this adds: what it must repeat, and the cost of its checkpoint.
    pub added_s: f64,
}

impl<'a> Engine<'a> {
    pub fn new(
        jobs: &'a [Job],
        coming: &'a [JobId],
        host_changes: &'a [HostChange],
        traffic_model: &'a TrafficModel<'a>,
        placer: Placer,
        settings: &'a ReplaySettings,
    ) -> Self {
        Self {
            jobs,
            traffic_model,
            contention: Contention::new(placer.cluster().topology().link_count()),
            queue: Queue::new(jobs, placer, settings),
            coming,
            followers: BTreeSet::new(),
            host_changes,
            running: BTreeMap::new(),
            unsaved_s: BTreeMap::new(),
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

    pub fn held_s(&self) -> f64 {
        self.queue.held_s
    }

    pub fn down_gpus(&self) -> u32 {
        self.queue.down_gpus
    }

    /// Goes to the next instant at which something happens. `None` once every job has finished.
    pub fn advance(&mut self) -> Result<Option<Step>> {
        let arrival = self.next_arrival().map(|(bits, _)| f64::from_bits(bits));
        let finish = self.finishes.first().map(|&(bits, _)| f64::from_bits(bits));
        let next = [arrival, finish, self.queue.retry_s()].into_iter().flatten().reduce(f64::min);
        let has_work = next.is_some() || self.waiting() > 0;
        let change = self.host_changes.first().filter(|_| has_work).map(|change| change.time_s);
        let Some(now_s) = next.into_iter().chain(change).reduce(f64::min) else { return Ok(None) };
        self.now_s = now_s;
        let finished = self.finish_due_jobs();
        let arrived = self.admit_due_jobs()?;
        self.change_due_hosts()?;
        let may_recover = self.host_changes.iter().any(|change| !change.is_failure);
        let Decisions { requeued, started, dropped } = self.queue.start_jobs(now_s, may_recover)?;
        let requeued =
            requeued.into_iter().map(|(job, has_failed)| self.stop(job, has_failed)).collect();
        dropped.iter().for_each(|&id| self.release_followers(id));
        for job in &started {
            let (id, logged) = (job.request.id, &self.jobs[job.request.id.0 as usize]);
            let route = self.traffic_model.route(&job.request, logged, &job.gpus, now_s)?;
            let restart_s = self.unsaved_s.get(&id).map(|left_s| left_s + self.checkpoint_cost_s());
            self.plan(id, restart_s.unwrap_or(logged.ideal_s), 1.0);
            route.into_iter().for_each(|route| self.contention.add(route));
        }
        let routed = self.contention.settle(self.traffic_model);
        Ok(Some(Step {
            now_s,
            arrived,
            finished,
            requeued,
            started,
            dropped,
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

    fn checkpoint_cost_s(&self) -> f64 {
        self.queue.settings.checkpoint_cost.as_secs_f64()
    }

    /// A job that is preempted saves its work, and one that fails has only its last checkpoint.
    fn stop(&mut self, job: Arc<Allocation>, has_failed: bool) -> Requeued {
        let id = job.request.id;
        let Progress { finish_s, slowdown } = self.running[&id];
        self.running.remove(&id);
        self.finishes.remove(&(finish_s.to_bits(), id));
        self.contention.remove(id);
        let (left_s, cost_s) = ((finish_s - self.now_s) / slowdown, self.checkpoint_cost_s());
        let unsaved_s = self.unsaved_s.entry(id).or_insert(self.jobs[id.0 as usize].ideal_s);
        let done_s = (*unsaved_s - left_s).max(0.0);
        let interval_s = self.queue.settings.checkpoint_interval.as_secs_f64();
        *unsaved_s -= if has_failed { done_s - done_s % interval_s } else { done_s };
        Requeued { job, has_failed, added_s: *unsaved_s + cost_s - left_s }
    }

    fn change_due_hosts(&mut self) -> Result<()> {
        while let [change, later @ ..] = self.host_changes
            && change.time_s <= self.now_s
        {
            match change.is_failure {
                true => self.queue.take_down(change.host)?,
                false => self.queue.bring_up(change.host),
            }
            self.host_changes = later;
        }
        Ok(())
    }

    fn next_arrival(&self) -> Option<(u64, JobId)> {
        let free =
            self.coming.first().map(|&id| (self.jobs[id.0 as usize].arrival_s.to_bits(), id));
        free.into_iter().chain(self.followers.first().copied()).min()
    }

    fn admit_due_jobs(&mut self) -> Result<Vec<JobId>> {
        let mut arrived = Vec::new();
        while let Some((bits, id)) = self.next_arrival()
            && f64::from_bits(bits) <= self.now_s
        {
            if !self.followers.remove(&(bits, id)) {
                self.coming = &self.coming[1..];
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
            self.unsaved_s.remove(&id);
            self.release_followers(id);
        }
        finished
    }

    fn release_followers(&mut self, id: JobId) {
        for &(follower, delay_s) in &self.jobs[id.0 as usize].followers {
            let arrival_s = self.jobs[follower.0 as usize].arrival_s.max(self.now_s + delay_s);
            self.followers.insert((arrival_s.to_bits(), follower));
        }
    }
}
