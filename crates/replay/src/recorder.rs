//! Records a replay: each job's row, the cluster over time, and a sample of the sets of jobs.

use std::collections::BTreeMap;

use packetloom_report::{ReplayJob, ReplaySummary};
use packetloom_topology::{Domains, GpuId, LinkId};

use crate::admission::{Admitted, Job};
use crate::check::Sampler;
use crate::contention::JobSet;
use crate::engine::{Engine, Requeued, Step};
use crate::timeline::{Snapshot, Timeline};
use crate::traffic::RoutedJob;
use crate::{Replay, ReplayOutcome};
use packetloom_placement::{Allocation, Cluster, JobId};

pub(crate) struct Recorder<'a> {
    /// With no job running.
    empty: &'a Cluster,
    jobs: Vec<ReplayJob>,
    gpus: Vec<Vec<GpuId>>,
    finished: usize,
    dropped: u64,
    preemptions: u64,
    failures: u64,
    /// Since when each job that has been requeued is waiting.
    requeued_s: BTreeMap<JobId, f64>,
    /// For each rack, the running jobs there that span racks.
    crossing: Vec<u32>,
    uplinks: Uplinks,
    state: Snapshot,
    timeline: Timeline,
    sampler: Sampler<'a>,
}

impl<'a> Recorder<'a> {
    pub fn new(jobs: &[Job], replay: &'a Replay) -> Self {
        let record = |job: &Job| {
            let mut row = ReplayJob::default();
            row.name.clone_from(&job.name);
            (row.arrival_s, row.gpus, row.duration_s) = (job.arrival_s, job.gpus, job.ideal_s);
            row.priority = job.priority;
            row
        };
        let empty = &replay.cluster;
        Self {
            empty,
            jobs: jobs.iter().map(record).collect(),
            gpus: vec![Vec::new(); jobs.len()],
            finished: 0,
            dropped: 0,
            preemptions: 0,
            failures: 0,
            requeued_s: BTreeMap::new(),
            crossing: vec![0; empty.domains().racks().count() as usize],
            uplinks: Uplinks::new(empty),
            state: Snapshot::default(),
            timeline: Timeline::default(),
            sampler: Sampler::new(&replay.settings, empty.flow_model().conditions().seed),
        }
    }

    /// The share of the jobs that have finished.
    pub fn progress(&self) -> f64 {
        self.finished as f64 / self.jobs.len() as f64
    }

    /// The sets of the jobs that are running.
    pub fn sets(&self) -> Vec<JobSet> {
        self.sampler.sets()
    }

    pub fn record(&mut self, step: &Step, engine: &Engine) {
        self.timeline.extend_to(step.now_s, &self.state);
        step.arrived.iter().for_each(|id| self.jobs[id.0 as usize].arrival_s = step.now_s);
        step.finished.iter().for_each(|job| self.on_finished(job, step.now_s));
        step.requeued.iter().for_each(|requeued| self.on_requeued(requeued, step.now_s));
        self.dropped += step.dropped.len() as u64;
        step.started.iter().for_each(|job| self.on_started(job, step.now_s));
        step.routed.iter().for_each(|job| self.uplinks.add(job, self.empty));
        step.changed.iter().for_each(|set| self.sampler.begin(set, step.now_s));
        self.state = self.snapshot(engine);
    }

    pub fn into_outcome(mut self, mut admitted: Admitted) -> (ReplayOutcome, Sampler<'a>) {
        let topology = self.empty.topology();
        for (job, gpus) in self.jobs.iter_mut().zip(&self.gpus) {
            let mut hosts = Vec::from_iter(gpus.iter().map(|&gpu| topology.host_of_gpu(gpu)));
            hosts.dedup();
            job.hosts =
                Vec::from_iter(hosts.iter().map(|&host| topology.host_name(host))).join(",");
            job.network_slowdown = network_slowdown(job);
        }
        let mut summary = ReplaySummary::default();
        summary.gpus = admitted.usable_gpus;
        (summary.preemptions, summary.job_failures) = (self.preemptions, self.failures);
        if self.dropped > 0 {
            admitted.skipped.insert("needs hosts that never return".into(), self.dropped);
        }
        summary.skipped = admitted.skipped.values().sum();
        (summary.skipped_by_reason, summary.warnings) = (admitted.skipped, admitted.warnings);
        self.timeline.report(&mut summary);
        summary.set_jobs(self.jobs);
        (
            ReplayOutcome {
                summary,
                gpus: self.gpus,
                moment: Vec::new(),
                cost: Default::default(),
            },
            self.sampler,
        )
    }

    fn on_started(&mut self, job: &Allocation, now_s: f64) {
        let (index, racks) = (job.request.id.0 as usize, self.empty.racks_of(&job.gpus));
        self.gpus[index].clone_from(&job.gpus);
        let record = &mut self.jobs[index];
        record.start_s.get_or_insert(now_s);
        record.requeued_s +=
            self.requeued_s.remove(&job.request.id).map_or(0.0, |since_s| now_s - since_s);
        (record.racks, record.shared_racks) = (racks.len() as u32, 0);
        for &(rack, _) in racks.iter().filter(|_| racks.len() > 1) {
            record.shared_racks += u32::from(self.crossing[rack as usize] > 0);
            self.crossing[rack as usize] += 1;
        }
    }

    fn on_finished(&mut self, job: &Allocation, now_s: f64) {
        self.jobs[job.request.id.0 as usize].finish_s = Some(now_s);
        self.finished += 1;
        self.on_left(job, now_s);
    }

    fn on_requeued(&mut self, Requeued { job, has_failed, added_s }: &Requeued, now_s: f64) {
        *if *has_failed { &mut self.failures } else { &mut self.preemptions } += 1;
        let record = &mut self.jobs[job.request.id.0 as usize];
        (record.restarts, record.restart_s) = (record.restarts + 1, record.restart_s + added_s);
        self.requeued_s.insert(job.request.id, now_s);
        self.on_left(job, now_s);
    }

    fn on_left(&mut self, job: &Allocation, now_s: f64) {
        let (id, racks) = (job.request.id, self.empty.racks_of(&job.gpus));
        for &(rack, _) in racks.iter().filter(|_| racks.len() > 1) {
            self.crossing[rack as usize] -= 1;
        }
        self.uplinks.remove(id);
        self.sampler.end(id, now_s);
    }

    fn snapshot(&mut self, engine: &Engine) -> Snapshot {
        let (cluster, free) = (engine.cluster(), f64::from(engine.cluster().free_gpus()));
        let racks = cluster
            .idle_gpus(Domains::RACK_LEVEL)
            .iter()
            .zip(self.empty.idle_gpus(Domains::RACK_LEVEL));
        let in_idle_racks: u32 =
            racks.filter(|(idle, all)| idle == all).map(|(idle, _)| idle).sum();
        let (mean_uplink_load, peak_uplink_load) = self.uplinks.mean_and_peak();
        let gpu_utilization =
            1.0 - (free + f64::from(engine.down_gpus())) / f64::from(self.empty.free_gpus());
        let fragmentation = (free - f64::from(in_idle_racks)) / free.max(1.0);
        let shared_racks = self.crossing.iter().filter(|&&jobs| jobs > 1).count() as f64;
        let waiting = engine.waiting() as f64;
        [gpu_utilization, waiting, fragmentation, shared_racks, mean_uplink_load, peak_uplink_load]
    }
}

fn network_slowdown(job: &ReplayJob) -> Option<f64> {
    let slowdown =
        (job.finish_s? - job.start_s? - job.requeued_s) / (job.duration_s + job.restart_s);
    // The clock's rounding would otherwise show in jobs that the network never touched.
    Some(if slowdown < 1.0 + 1e-7 { 1.0 } else { slowdown })
}

/// The load that the running jobs offer to the links between switches.
struct Uplinks {
    is_uplink: Vec<bool>,
    loads: Vec<f64>,
    of_job: BTreeMap<JobId, Vec<(LinkId, f64)>>,
    count: usize,
    /// `None` after a change.
    mean_and_peak: Option<(f64, f64)>,
}

impl Uplinks {
    fn new(cluster: &Cluster) -> Self {
        let links = (0..cluster.topology().link_count()).map(LinkId);
        let is_uplink: Vec<bool> =
            links.map(|link| cluster.flow_model().is_between_switches(link)).collect();
        let count = is_uplink.iter().filter(|&&is_uplink| is_uplink).count();
        Self {
            loads: vec![0.0; is_uplink.len()],
            is_uplink,
            of_job: BTreeMap::new(),
            count,
            mean_and_peak: None,
        }
    }

    fn add(&mut self, job: &RoutedJob, cluster: &Cluster) {
        self.remove(job.id);
        let model = cluster.flow_model();
        let sending_s = model.sending_seconds(&job.traffic.flows);
        let used = job.footprint.links.iter().filter(|(link, _)| self.is_uplink[link.index()]);
        let loads: Vec<_> =
            used.map(|&(link, bytes)| (link, bytes / sending_s / model.capacity(link))).collect();
        loads.iter().for_each(|(link, load)| self.loads[link.index()] += load);
        self.of_job.insert(job.id, loads);
        self.mean_and_peak = None;
    }

    fn remove(&mut self, id: JobId) {
        for (link, load) in self.of_job.remove(&id).unwrap_or_default() {
            self.loads[link.index()] -= load;
            self.mean_and_peak = None;
        }
    }

    fn mean_and_peak(&mut self) -> (f64, f64) {
        *self.mean_and_peak.get_or_insert_with(|| {
            self.of_job.values().flatten().fold((0.0, 0.0), |(mean, peak), (link, load)| {
                (mean + load / self.count as f64, self.loads[link.index()].max(peak))
            })
        })
    }
}
