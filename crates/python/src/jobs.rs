//! Jobs as a policy sees them: one that waits, and those that run.

use packetloom::placement::{self, Allocation};
use pyo3::prelude::*;

/// A job that wants GPUs.
#[pyclass(frozen, module = "packetloom")]
pub(crate) struct Request(pub(crate) placement::Request);

#[pymethods]
impl Request {
    /// Its number within the run or the replay.
    #[getter]
    fn id(&self) -> u32 {
        self.0.id.0
    }

    /// Its name in the scenario or the log.
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    /// How many GPUs it needs.
    #[getter]
    fn gpus(&self) -> u32 {
        self.0.gpus
    }

    /// The seconds that it has been in the queue, or None if it must start now or never.
    #[getter]
    fn waited_s(&self) -> Option<f64> {
        self.0.waited.map(|time| time.as_secs_f64())
    }

    /// Whether it is known to send anything. If not, no slowdown is predicted for it.
    #[getter]
    fn has_traffic(&self) -> bool {
        self.0.workload.is_some()
    }

    /// The hosts that it had in the job log, if that records them.
    #[getter]
    fn logged_hosts(&self) -> Vec<u32> {
        self.0.logged_hosts.iter().map(|host| host.0).collect()
    }

    fn __repr__(&self) -> String {
        format!("<Request {:?} for {} GPUs>", self.0.name, self.0.gpus)
    }
}

/// A job that has its GPUs.
#[pyclass(frozen, get_all, module = "packetloom")]
#[derive(Clone)]
pub(crate) struct Job {
    /// The number of its request.
    id: u32,
    /// Its name in the scenario or the log.
    name: String,
    /// Its GPUs, in rank order.
    gpus: Vec<u32>,
    /// Their hosts, each once.
    hosts: Vec<u32>,
}

impl Job {
    pub(crate) fn new(job: &Allocation, cluster: &placement::Cluster) -> Self {
        Self {
            id: job.request.id.0,
            name: job.request.name.clone(),
            gpus: job.gpus.iter().map(|gpu| gpu.0).collect(),
            hosts: cluster.hosts_of(&job.gpus).iter().map(|host| host.0).collect(),
        }
    }
}

#[pymethods]
impl Job {
    pub(crate) fn __repr__(&self) -> String {
        format!("<Job {:?} on {} GPUs>", self.name, self.gpus.len())
    }
}
