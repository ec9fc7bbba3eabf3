//! A scenario's jobs, each on its GPUs and with its ranks' programs.

use std::sync::Arc;

use packetloom_collectives::{PlannedSchedule, Workload};
use packetloom_flow::FlowModel;
use packetloom_kernel::par_map;
use packetloom_placement::{JobId, PlacementError, Placer, Request};
use packetloom_topology::{GpuId, HostId, Topology};
use rustc_hash::FxBuildHasher;

use crate::error::Result;
use crate::scenario::Job;
use crate::traffic::JobSite;
use crate::{Document, Scenario};

/// A scenario that is ready to run.
#[derive(Clone)]
pub struct Plan<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) jobs: Vec<PlacedJob>,
    /// A highest link load that no placement of the jobs can go below, if the policy knows one.
    pub(crate) placement_bound: Option<f64>,
}

/// A job on its GPUs.
#[derive(Clone)]
pub(crate) struct PlacedJob {
    pub(crate) job: Job,
    /// In rank order.
    pub(crate) gpus: Vec<GpuId>,
    pub(crate) workload: Arc<dyn Workload>,
}

impl<'a> Plan<'a> {
    /// Places the jobs of `scenario`: those that are pinned, then the others by its policy.
    pub fn new(scenario: &'a Scenario) -> Result<Self> {
        Self::in_parallel(scenario, 1, 1)
    }

    /// The same, with `threads` to work out the jobs' programs, for a run on so many `processes`.
    pub(crate) fn in_parallel(
        scenario: &'a Scenario,
        threads: usize,
        processes: usize,
    ) -> Result<Self> {
        let mut placer =
            Placer::new(scenario.cluster()?, scenario.placement.model(), scenario.seed());
        if placer.keeps_logged_hosts() {
            let error = scenario
                .document
                .origin("placement.policy")
                .error("only a replay has logged hosts");
            return Err(error.help("pin a job with `hosts`"));
        }
        crate::memory::check_ranks(scenario, processes as u64)?;
        let places = place(scenario, &mut placer).map_err(|error| {
            scenario.jobs[error.id.0 as usize].origin.error(&error).help(
                "a job holds its GPUs for the whole run, and one with no `gpus` asks for all; \
                 `packetloom replay` hands GPUs from one job to the next",
            )
        })?;
        let jobs = (0..).zip(scenario.jobs.iter().zip(places));
        let jobs = par_map(threads, jobs, |(index, (job, gpus))| {
            PlacedJob::new(scenario, job, index, gpus)
        });
        Ok(Self {
            scenario,
            jobs: jobs.into_iter().collect::<Result<_>>()?,
            placement_bound: placer.lower_bound(),
        })
    }

    /// A plan of jobs that have their GPUs already.
    pub(crate) fn of(scenario: &'a Scenario, jobs: Vec<PlacedJob>) -> Self {
        Self { scenario, jobs, placement_bound: None }
    }
}

impl PlacedJob {
    /// Puts `job` on `gpus`. Its `index` picks its random stream.
    pub(crate) fn new(
        scenario: &Scenario,
        job: &Job,
        index: u64,
        gpus: Vec<GpuId>,
    ) -> Result<Self> {
        let site = JobSite::new(&scenario.topology, &gpus, scenario.seed(), index)
            .with_library(scenario.gpu, scenario.general.library);
        let workload = site.workload(&*job.traffic, &scenario.mccs);
        let workload = workload.map_err(|error| error.at(&job.origin))?;
        let dealt =
            workload.as_planned().and_then(|planned| dealt_over_ports(scenario, planned, &gpus));
        let workload = dealt.map_or(workload, |dealt| Arc::new(dealt));
        Ok(Self { job: job.clone(), gpus, workload })
    }

    /// Its hosts, in the order of their first ranks.
    pub(crate) fn hosts(&self, topology: &Topology) -> Vec<HostId> {
        let hosts = self.gpus.iter().map(|&gpu| topology.host_of_gpu(gpu));
        Vec::from_iter(hosts.collect::<indexmap::IndexSet<_, FxBuildHasher>>())
    }
}

/// Other balancers than ECMP use all of a NIC's ports by themselves.
fn dealt_over_ports(
    scenario: &Scenario,
    planned: &PlannedSchedule,
    gpus: &[GpuId],
) -> Option<PlannedSchedule> {
    let model = FlowModel::with_ecmp(Arc::clone(&scenario.topology), scenario.seed());
    scenario.balance.model.allows_pinning().then(|| model.dealt_over_ports(planned, gpus))?
}

/// The GPUs of each job.
fn place(scenario: &Scenario, placer: &mut Placer) -> Result<Vec<Vec<GpuId>>, PlacementError> {
    let (mut placed, mut waiting) = (Vec::new(), Vec::new());
    for (index, job) in (0..).zip(&scenario.jobs) {
        let request = request(scenario, job, index);
        match &job.hosts {
            Some(hosts) => placed.push(placer.pin(request, hosts)?),
            None if keeps_gpu_numbers(job, scenario) => {
                placed.push(placer.start(request, (0..job.gpus).map(GpuId).collect())?)
            }
            None => waiting.push(request),
        }
    }
    placed.extend(placer.place_all(waiting)?);
    placed.sort_by_key(|allocation| allocation.request.id);
    Ok(placed.iter().map(|allocation| allocation.gpus.clone()).collect())
}

/// A job's programs depend on its place, so the policy is shown those for the first GPUs.
fn request(scenario: &Scenario, job: &Job, index: u32) -> Request {
    let mut request = Request::new(JobId(index), &job.name, job.gpus);
    if scenario.placement.model().reads_traffic() && job.gpus <= scenario.topology.gpu_count() {
        let packed =
            PlacedJob::new(scenario, job, index.into(), (0..job.gpus).map(GpuId).collect());
        request.workload = packed.ok().map(|packed| packed.workload);
        request.in_network = request.workload.as_ref().is_some_and(|it| it.has_sums());
    }
    request
}

/// Whether rank `i` belongs on GPU `i`. A job that is too large is left for the policy to refuse.
fn keeps_gpu_numbers(job: &Job, scenario: &Scenario) -> bool {
    let Some(trace) = job.traffic.trace() else { return false };
    let is_unplaced = job.name == Document::TRACE_JOB && scenario.placement.policy.is_none();
    (is_unplaced || !trace.node_ids.is_empty()) && job.gpus <= scenario.topology.gpu_count()
}
