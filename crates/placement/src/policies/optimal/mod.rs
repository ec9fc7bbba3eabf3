//! Joint placement of all jobs for the lowest highest link load in the flow-level model.

mod bound;
mod exhaustive;
mod local_search;
mod problem;

use packetloom_topology::{GpuId, HostId};
use packetloom_units::{Purpose, Random};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::problem::Problem;
use super::{FirstFit, SlurmTree, Spread, TorBinPack};
use crate::{
    Allocation, Cluster, Decision, JointPlacement, PlacementModel, Placer, Policy, Request,
};

/// Loads that differ by less than this are equal.
const EPSILON: f64 = 1e-7;
/// A small problem is searched out long before its work is used up.
const SWAPS_PER_PAIR: u64 = 20;

/// Places all jobs together so that the most loaded link is as lightly loaded as can be.
///
/// The result is exact where a search of every placement ends within the effort allowed, and
/// otherwise the best found. Jobs that arrive one at a time are placed as by `torbinpack`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Optimal {
    /// The work allowed to each of the local and the exhaustive search, in millions of changes
    /// to a link's load.
    pub effort: u32,
}

impl Default for Optimal {
    fn default() -> Self {
        Self { effort: 50 }
    }
}

impl PlacementModel for Optimal {
    fn policy(&self, cluster: &Cluster, seed: u64) -> Box<dyn Policy> {
        let online = TorBinPack::default().policy(cluster, seed);
        Box::new(OptimalPolicy { work: u64::from(self.effort) * 1_000_000, seed, online })
    }

    fn minimizes_load(&self) -> bool {
        true
    }
}

#[derive(Clone)]
struct OptimalPolicy {
    work: u64,
    seed: u64,
    online: Box<dyn Policy>,
}

impl Policy for OptimalPolicy {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        self.online.place(request, cluster)
    }

    fn reserve(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        self.online.reserve(request, cluster)
    }

    fn on_started(&mut self, job: &Allocation, cluster: &Cluster) {
        self.online.on_started(job, cluster);
    }

    fn on_finished(&mut self, job: &Allocation, cluster: &Cluster) {
        self.online.on_finished(job, cluster);
    }

    fn place_jointly(&mut self, requests: &[Request], cluster: &Cluster) -> Option<JointPlacement> {
        let (spanning, small): (Vec<_>, Vec<_>) =
            requests.iter().partition(|request| request.gpus > cluster.server_gpus());
        let problem = Problem::new(cluster, &spanning)?;
        let (hosts, lower_bound) = self.solve(&problem, &spanning, cluster)?;

        // Jobs that fit a server load no link, and fill what is left.
        let mut placer = Placer::new(cluster.clone(), &SlurmTree::default(), self.seed);
        let mut jobs = Vec::new();
        for (request, gpus) in spanning.into_iter().zip(problem.gpus(&hosts)) {
            jobs.push(placer.start(request.clone(), gpus).ok()?);
        }
        jobs.extend(placer.place_all(small.into_iter().cloned().collect()).ok()?);
        jobs.sort_by_key(|job| job.request.id);
        let gpus_of = |request: &Request| {
            jobs[jobs.partition_point(|job| job.request.id < request.id)].gpus.clone()
        };
        Some(JointPlacement { gpus: requests.iter().map(gpus_of).collect(), lower_bound })
    }
}

impl OptimalPolicy {
    /// A host for each slot, and a lower bound if the problem covers every possible placement.
    fn solve(
        &self,
        problem: &Problem,
        requests: &[&Request],
        cluster: &Cluster,
    ) -> Option<(Vec<HostId>, Option<f64>)> {
        let bound = bound::lower_bound(problem);
        let mut best: Option<(Vec<HostId>, f64)> = None;
        for start in self.starts(problem, requests, cluster) {
            keep_better(&mut best, problem, start);
        }
        let (start, load) = best.clone()?;
        if load > bound + EPSILON {
            let mut random = Random::new(self.seed, Purpose::Placement, u64::MAX);
            let sizes = [problem.slots.len() as u64, problem.hosts.len() as u64];
            let draw = |_| sizes.map(|size| random.below(size) as usize).into();
            let swaps = (0..SWAPS_PER_PAIR * sizes[0] * sizes[1]).map(draw);
            let improved = local_search::improve(problem, start, self.work, swaps);
            keep_better(&mut best, problem, improved);
        }
        let mut best = best?;
        let is_exact = exhaustive::search(problem, &mut best, bound, self.work);
        let bound = if is_exact { best.1 } else { bound };
        Some((best.0, problem.is_complete.then_some(bound)))
    }

    /// What the online policies would do, so that the result is never worse than any of them.
    fn starts(
        &self,
        problem: &Problem,
        requests: &[&Request],
        cluster: &Cluster,
    ) -> Vec<Vec<HostId>> {
        let models: [&dyn PlacementModel; 4] = [
            &TorBinPack::default(),
            &SlurmTree::default(),
            &FirstFit::default(),
            &Spread::default(),
        ];
        let placed = models.into_iter().filter_map(|model| {
            let mut placer = Placer::new(cluster.clone(), model, self.seed);
            let jobs = placer.place_all(requests.iter().copied().cloned().collect()).ok()?;
            let gpus: Vec<&[GpuId]> = jobs.iter().map(|job| &job.gpus[..]).collect();
            problem.hosts_of(&gpus)
        });
        placed.chain([problem.hosts[..problem.slots.len()].to_vec()]).collect()
    }
}

/// `gpus` with the servers of each rack reordered so that fewer connections hash onto one link.
/// Only the first and last server of a rack are tried, since those carry a ring in and out.
pub(super) fn reorder_for_hash(
    cluster: &Cluster,
    request: &Request,
    gpus: &[GpuId],
) -> Option<Vec<GpuId>> {
    const PASSES: usize = 3;
    const WORK: u64 = 5_000_000;
    let problem = Problem::new(cluster, &[request])?;
    let start = problem.hosts_of(&[gpus])?;
    let level = &cluster.domains().levels()[usize::from(cluster.topology().scale_up().hosts == 1)];
    let (mut swaps, mut first) = (Vec::new(), 0);
    for rack in start.chunk_by(|&a, &b| level.domain_of(a) == level.domain_of(b)) {
        let last = first + rack.len() - 1;
        swaps.extend((first + 1..=last).map(|other| (first, other)));
        swaps.extend((first + 1..last).map(|other| (last, other)));
        first = last + 1;
    }
    let hosts = local_search::improve(&problem, start, WORK, swaps.repeat(PASSES).into_iter());
    problem.gpus(&hosts).pop()
}

fn keep_better(best: &mut Option<(Vec<HostId>, f64)>, problem: &Problem, hosts: Vec<HostId>) {
    let load = problem.max_load(&hosts);
    if load < best.as_ref().map_or(f64::INFINITY, |best| best.1 - EPSILON) {
        *best = Some((hosts, load));
    }
}
