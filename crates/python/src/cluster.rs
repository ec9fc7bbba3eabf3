//! The cluster as a policy sees it.

use std::collections::BTreeSet;
use std::sync::Arc;

use packetloom::topology::{Domains, GpuId, HostId, Level};
use packetloom::{Error, placement};
use pyo3::exceptions::{PyIndexError, PyKeyError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

use crate::errors::guarded;
use crate::jobs::{Job, Request};
use crate::prediction::{Prediction, Tenants};

/// What lasts for one run of a policy.
pub(crate) struct Context {
    seed: u64,
    /// For each level, a tuple of each domain's hosts.
    levels: PyOnceLock<Vec<Py<PyTuple>>>,
    pub(crate) tenants: Tenants,
}

impl Context {
    pub(crate) fn new(seed: u64) -> Self {
        Self { seed, levels: PyOnceLock::new(), tenants: Tenants::default() }
    }
}

/// The cluster at the moment of one question to a policy. Hosts and GPUs are numbers from 0.
///
/// A host is idle when all its GPUs are free. Under backfill, only what the job may have is free.
#[pyclass(frozen, module = "packetloom")]
pub(crate) struct Cluster {
    /// A copy, because Python may keep it after the question.
    state: placement::Cluster,
    context: Arc<Context>,
}

#[pymethods]
impl Cluster {
    /// The run's seed, for a policy that draws at random.
    #[getter]
    fn seed(&self) -> u64 {
        self.context.seed
    }

    /// How many hosts there are.
    #[getter]
    fn host_count(&self) -> u32 {
        self.state.topology().host_count()
    }

    /// The GPUs of the largest server.
    #[getter]
    fn server_gpus(&self) -> u32 {
        self.state.server_gpus()
    }

    /// How many GPUs are free, those of partly used hosts included.
    #[getter]
    fn free_gpus(&self) -> u32 {
        self.state.free_gpus()
    }

    /// For each host, how many of its GPUs are free.
    #[getter]
    fn free_on_hosts(&self) -> &[u32] {
        self.state.free_on_hosts()
    }

    /// The hosts of each domain, by the name of its level, from "scale-up" up to "cluster".
    #[getter]
    fn domains<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let domains = PyDict::new(py);
        for (level, hosts) in self.state.domains().levels().iter().zip(self.levels(py)?) {
            domains.set_item(level.name(), hosts)?;
        }
        Ok(domains)
    }

    /// The hosts of each rack: those under one leaf or, on rails, under one set of leaves.
    #[getter]
    fn racks(&self, py: Python<'_>) -> PyResult<Py<PyTuple>> {
        Ok(self.levels(py)?[Domains::RACK_LEVEL].clone_ref(py))
    }

    /// The running jobs.
    #[getter]
    fn jobs(&self) -> Vec<Job> {
        self.state.jobs().map(|job| Job::new(job, &self.state)).collect()
    }

    /// For each domain of a level, the GPUs of its idle hosts. By default for each rack.
    #[pyo3(signature = (level = None))]
    fn idle_gpus(&self, level: Option<&str>) -> PyResult<&[u32]> {
        Ok(self.state.idle_gpus(self.level(level)?))
    }

    /// The number of a host's domain on a level. By default that of its rack.
    #[pyo3(signature = (host, level = None))]
    fn domain_of(&self, host: u32, level: Option<&str>) -> PyResult<u32> {
        Ok(self.state.domains().levels()[self.level(level)?].domain_of(self.host(host)?))
    }

    /// The idle hosts, in order.
    fn idle_hosts(&self) -> Vec<u32> {
        self.state.idle_hosts().map(|host| host.0).collect()
    }

    /// The partly used hosts that have at least `gpus` free, the tightest first.
    #[pyo3(signature = (gpus = 1))]
    fn used_hosts(&self, gpus: u32) -> Vec<u32> {
        self.state.used_hosts(gpus).map(|host| host.0).collect()
    }

    /// A host's name.
    fn host_name(&self, host: u32) -> PyResult<String> {
        Ok(self.state.topology().host_name(self.host(host)?))
    }

    /// A host's free GPUs, in order.
    fn free_gpus_of(&self, host: u32) -> PyResult<Vec<u32>> {
        Ok(self.state.free_gpus_of(self.host(host)?).map(|gpu| gpu.0).collect())
    }

    /// So many `gpus` from the idle ones of `hosts`, host by host, or None. If those run out, the
    /// tightest partly used host of the cluster may hold the rest.
    fn take(&self, hosts: &Bound<'_, PyAny>, gpus: u32) -> PyResult<Option<Vec<u32>>> {
        let (mut failure, mut seen) = (None, BTreeSet::new());
        let hosts = hosts.try_iter()?.map(|host| self.host(host?.extract()?));
        let hosts = hosts.map_while(|host| host.map_err(|error| failure = Some(error)).ok());
        let taken = self.state.take(hosts.filter(|&host| seen.insert(host)), gpus);
        failure.map_or(Ok(taken.map(numbers)), Err)
    }

    /// The first so many free `gpus` of one host, or None.
    fn take_from(&self, host: u32, gpus: u32) -> PyResult<Option<Vec<u32>>> {
        Ok(self.state.take_from(self.host(host)?, gpus).map(numbers))
    }

    /// What the flow level expects if the job starts on `gpus`, in rank order.
    fn predict(&self, py: Python<'_>, request: &Request, gpus: Vec<u32>) -> PyResult<Prediction> {
        let gpus = Vec::from_iter(gpus.into_iter().map(GpuId));
        guarded(py, || {
            self.state.check(&request.0, &gpus).map_err(Error::input)?;
            Ok(self.context.tenants.predict(&request.0, &gpus, &self.state))
        })
    }

    fn __repr__(&self) -> String {
        let (free, all) = (self.state.free_gpus(), self.state.topology().gpu_count());
        format!("<Cluster with {free} of {all} GPUs free>")
    }
}

impl Cluster {
    pub(crate) fn new(state: &placement::Cluster, context: &Arc<Context>) -> Self {
        Self { state: state.clone(), context: Arc::clone(context) }
    }

    fn host(&self, host: u32) -> PyResult<HostId> {
        let count = self.host_count();
        let missing = || PyIndexError::new_err(format!("there is no host {host} among {count}"));
        (host < count).then_some(HostId(host)).ok_or_else(missing)
    }

    fn level(&self, name: Option<&str>) -> PyResult<usize> {
        let Some(name) = name else { return Ok(Domains::RACK_LEVEL) };
        let names = self.state.domains().levels().iter().map(Level::name);
        names.clone().position(|own| own == name).ok_or_else(|| {
            let names = Vec::from_iter(names).join(", ");
            PyKeyError::new_err(format!("no level is named `{name}`; there are {names}"))
        })
    }

    fn levels(&self, py: Python<'_>) -> PyResult<&Vec<Py<PyTuple>>> {
        let tuples = |level: &Level| {
            let hosts = |domain| PyTuple::new(py, level.hosts(domain).iter().map(|host| host.0));
            let domains = (0..level.count()).map(hosts).collect::<PyResult<Vec<_>>>()?;
            PyTuple::new(py, domains).map(Bound::unbind)
        };
        let levels = self.state.domains().levels();
        self.context.levels.get_or_try_init(py, || levels.iter().map(tuples).collect())
    }
}

fn numbers(gpus: Vec<GpuId>) -> Vec<u32> {
    gpus.into_iter().map(|gpu| gpu.0).collect()
}
