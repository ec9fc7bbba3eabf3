//! What the flow level expects of a place.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use packetloom::flow::Demand;
use packetloom::placement::interference::Tenant;
use packetloom::placement::{Allocation, Cluster, JobId, Request};
use packetloom::topology::GpuId;
use pyo3::prelude::*;

use crate::call::locked;
use crate::jobs::Job;

/// What the flow level expects if a job starts on some GPUs. It is approximate.
#[pyclass(frozen, get_all, module = "packetloom")]
pub(crate) struct Prediction {
    /// The job's iteration over its ideal one. Infinite if its ranks cannot reach each other.
    slowdown: f64,
    /// The GPU-hours lost in each hour: its own, and what it adds to its neighbours'.
    gpus_lost: f64,
    /// The running jobs that it would share a link with.
    neighbours: Vec<Neighbour>,
}

/// A running job that would share a link with a new one.
#[pyclass(frozen, get_all, module = "packetloom")]
#[derive(Clone)]
pub(crate) struct Neighbour {
    /// The job.
    job: Job,
    /// Its slowdown among the other neighbours.
    slowdown_before: f64,
    /// The same with the new job.
    slowdown_after: f64,
}

#[pymethods]
impl Prediction {
    fn __repr__(&self) -> String {
        let Self { slowdown, gpus_lost, neighbours } = self;
        let count = neighbours.len();
        format!(
            "<Prediction slowdown={slowdown:.3} gpus_lost={gpus_lost:.3} with {count} neighbours>"
        )
    }
}

#[pymethods]
impl Neighbour {
    fn __repr__(&self) -> String {
        let Self { job, slowdown_before: before, slowdown_after: after } = self;
        format!("<Neighbour {} from {before:.3} to {after:.3}>", job.__repr__())
    }
}

/// The running jobs' loads, each worked out when a prediction first needs it.
#[derive(Default)]
pub(crate) struct Tenants(Mutex<BTreeMap<JobId, Known>>);

/// A job that is requeued keeps its number, so the loads are kept with their allocation.
type Known = (Arc<Allocation>, Option<Arc<Tenant>>);

impl Tenants {
    pub(crate) fn forget(&self, id: JobId) {
        locked(&self.0).remove(&id);
    }

    pub(crate) fn predict(
        &self,
        request: &Request,
        gpus: &[GpuId],
        cluster: &Cluster,
    ) -> Prediction {
        let alone =
            |slowdown, gpus_lost| Prediction { slowdown, gpus_lost, neighbours: Vec::new() };
        let new = match tenant(request, gpus, cluster) {
            Some(new) if new.uses_fabric() => new,
            None if request.workload.is_some() => return alone(f64::INFINITY, f64::INFINITY),
            _ => return alone(1.0, 0.0),
        };
        let meets = new.meets();
        let met = |job| Some((job, self.of(job, cluster).filter(|other| meets(other))?));
        let met = Vec::from_iter(cluster.jobs().filter_map(met));
        let all = Vec::from_iter(met.iter().map(|(_, tenant)| &**tenant).chain([&new]));
        let others = &all[..met.len()];
        let [before, after] =
            [others, &all].map(|jobs| Tenant::slowdowns(jobs, cluster.flow_model()));
        let neighbours = met.iter().enumerate().map(|(index, (job, _))| Neighbour {
            job: Job::new(job, cluster),
            slowdown_before: before[index],
            slowdown_after: after[index],
        });
        Prediction {
            slowdown: after[met.len()],
            gpus_lost: Tenant::gpus_lost(&all, &after) - Tenant::gpus_lost(others, &before),
            neighbours: neighbours.collect(),
        }
    }

    fn of(&self, job: &Arc<Allocation>, cluster: &Cluster) -> Option<Arc<Tenant>> {
        let mut known = locked(&self.0);
        if let Some((_, tenant)) = known.get(&job.request.id).filter(|it| Arc::ptr_eq(&it.0, job)) {
            return tenant.clone();
        }
        let tenant = tenant(&job.request, &job.gpus, cluster).map(Arc::new);
        known.insert(job.request.id, (Arc::clone(job), tenant.clone()));
        tenant
    }
}

fn tenant(request: &Request, gpus: &[GpuId], cluster: &Cluster) -> Option<Tenant> {
    Tenant::of(request, &Demand::of(request.workload.clone()?), gpus, cluster.flow_model())
}
