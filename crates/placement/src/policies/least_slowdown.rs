//! `least-slowdown`: of the places that other policies propose, the one that costs the least.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_flow::{Demand, FlowModel};
use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FewestRacks, FirstFit, SlurmBlock, SlurmTree, TorBinPack};
use crate::interference::Tenant;
use crate::{Allocation, Cluster, Decision, JobId, PlacementModel, Policy, Request};

/// A later candidate that loses anything must save this share of the job's own GPUs. A smaller gain is within the
/// error of the estimate, and the earlier one leaves better room for jobs to come.
const LEAST_GAIN: f64 = 0.01;
/// What rounding leaves of none.
const NO_LOSS: f64 = 1e-6;
/// The place of `slurm-block` among the advisers.
const BLOCK: usize = 3;

/// Takes the place that loses the fewest GPU-hours to the network, those of the job's neighbours
/// included. The candidates come from `torbinpack`, the Slurm policies and `first-fit`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LeastSlowdown {
    /// Whether a candidate also has its servers ordered for the hash, as by `torbinpack`'s key.
    pub hash_aware: bool,
    /// For how long after its arrival a job that would lose time anywhere waits for racks
    /// of its own, and for a place that `slurm-block` would take.
    pub max_wait: Time,
}

impl Default for LeastSlowdown {
    fn default() -> Self {
        Self { hash_aware: false, max_wait: Time::from_secs(86_400) }
    }
}

impl PlacementModel for LeastSlowdown {
    fn policy(&self, cluster: &Cluster, seed: u64) -> Box<dyn Policy> {
        let Self { hash_aware, max_wait } = *self;
        let models: [&dyn PlacementModel; 6] = [
            &TorBinPack { hash_aware, max_wait, max_shared_tors: 0, fewest_shared: true },
            &TorBinPack { fewest_shared: false, ..TorBinPack::default() },
            &SlurmTree::default(),
            &SlurmBlock::default(),
            &FewestRacks,
            &FirstFit::default(),
        ];
        let advisers = models.iter().map(|model| model.policy(cluster, seed)).collect();
        Box::new(Chooser { advisers, senders: BTreeMap::new(), max_wait })
    }
}

#[derive(Clone)]
struct Chooser {
    /// The first decides where there is nothing to weigh.
    advisers: Vec<Box<dyn Policy>>,
    /// The running jobs that use the fabric.
    senders: BTreeMap<JobId, Arc<Tenant>>,
    max_wait: Time,
}

impl Policy for Chooser {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let first = self.advisers[0].place(request, cluster);
        let Some(workload) = request.workload.clone().filter(|_| first != Decision::NoRoom) else {
            return first;
        };
        let (model, demand) = (cluster.flow_model(), Demand::of(workload));
        let (least_gain, at_once) =
            (LEAST_GAIN * f64::from(request.gpus), Request { waited: None, ..request.clone() });
        let (mut tried, mut best) = (Vec::new(), None::<(f64, usize)>);
        for adviser in 0..self.advisers.len() {
            let decision = match first {
                Decision::Place(_) if adviser == 0 => first.clone(),
                _ => self.advisers[adviser].place(&at_once, cluster),
            };
            let Decision::Place(gpus) = decision else { continue };
            if tried.contains(&gpus) {
                continue;
            }
            let loss = Tenant::of(request, &demand, &gpus, model)
                .map_or(f64::INFINITY, |job| self.loss(&job, model));
            if best.is_none_or(|(least, _)| loss <= NO_LOSS || loss < least - least_gain) {
                best = Some((loss, tried.len()));
            }
            tried.push(gpus);
            if loss <= NO_LOSS {
                break;
            }
        }
        let Some((loss, index)) = best else { return first };
        match self.patience(request).filter(|_| loss > NO_LOSS) {
            Some(left) if self.advisers[BLOCK].place(request, cluster) == Decision::NoRoom => {
                Decision::Wait(left)
            }
            Some(left) if let Decision::Wait(more) = first => Decision::Wait(more.min(left)),
            _ => Decision::Place(tried.swap_remove(index)),
        }
    }

    fn reserve(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        match self.patience(request) {
            Some(_) => self.advisers[BLOCK].reserve(request, cluster),
            None => self.advisers[0].reserve(&Request { waited: None, ..request.clone() }, cluster),
        }
    }

    fn on_started(&mut self, job: &Allocation, cluster: &Cluster) {
        self.advisers.iter_mut().for_each(|adviser| adviser.on_started(job, cluster));
        let demand = job.request.workload.clone().map(Demand::of);
        let tenant =
            demand.and_then(|it| Tenant::of(&job.request, &it, &job.gpus, cluster.flow_model()));
        if let Some(tenant) = tenant.filter(Tenant::uses_fabric) {
            self.senders.insert(job.request.id, Arc::new(tenant));
        }
    }

    fn on_finished(&mut self, job: &Allocation, cluster: &Cluster) {
        self.advisers.iter_mut().for_each(|adviser| adviser.on_finished(job, cluster));
        self.senders.remove(&job.request.id);
    }
}

impl Chooser {
    /// How much longer a job that sends anything may wait, if at all.
    fn patience(&self, request: &Request) -> Option<Time> {
        let left = self.max_wait.saturating_sub(request.waited?);
        (left > Time::ZERO && request.workload.is_some()).then_some(left)
    }

    /// The GPU-hours that each hour of `job` would lose: its own, and what it adds to those of the
    /// jobs on its links.
    fn loss(&self, job: &Tenant, model: &FlowModel) -> f64 {
        if !job.uses_fabric() {
            return 0.0;
        }
        let meets = job.meets();
        let neighbours =
            Vec::from_iter(self.senders.values().map(Arc::as_ref).filter(|it| meets(it)));
        let lost_by = |jobs: &[&Tenant]| Tenant::gpus_lost(jobs, &Tenant::slowdowns(jobs, model));
        lost_by(&[&neighbours[..], &[job]].concat()) - lost_by(&neighbours)
    }
}
