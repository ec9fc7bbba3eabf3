//! A placement policy that is written in Python.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use packetloom::Error;
use packetloom::placement::{self, Allocation, Decision, PlacementModel, Policy};
use packetloom::topology::GpuId;
use packetloom::units::Time;
use pyo3::prelude::*;

use crate::call::locked;
use crate::cluster::{Cluster, Context};
use crate::errors::{InputError, exception};
use crate::jobs::{Job, Request};

const ANSWERS: &str = "place() returns the job's GPUs in rank order, None or Wait(seconds); \
                       cluster.take(hosts, request.gpus) gives the GPUs of some hosts";

/// A policy's answer that there is room, but better may come. It is asked again when a job ends,
/// or after so many `seconds`, which may be a timedelta.
#[pyclass(frozen, get_all, module = "packetloom")]
pub(crate) struct Wait {
    seconds: f64,
}

#[pymethods]
impl Wait {
    #[new]
    fn new(seconds: &Bound<'_, PyAny>) -> PyResult<Self> {
        let span = seconds.extract::<Duration>();
        let seconds = span.map(|span| span.as_secs_f64()).or_else(|_| seconds.extract())?;
        match seconds > 0.0 {
            true => Ok(Self { seconds }),
            false => Err(InputError::new_err(format!("a wait is above zero, not {seconds}"))),
        }
    }

    fn __repr__(&self) -> String {
        format!("Wait({})", self.seconds)
    }
}

#[derive(Debug)]
pub(crate) struct PythonModel {
    pub(crate) name: &'static str,
    /// Returns the policy for one run.
    make: Py<PyAny>,
    cancel: Arc<AtomicBool>,
    /// Its code and its state may have changed since any other call.
    revision: String,
}

impl PythonModel {
    pub(crate) fn new(name: &str, make: Py<PyAny>, cancel: Arc<AtomicBool>) -> Self {
        let revision = RandomState::new().hash_one(std::process::id()).to_string();
        Self { name: interned(name), make, cancel, revision }
    }
}

/// A registry's names last for ever, so each is kept once.
fn interned(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = locked(&NAMES);
    let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(name);
    name
}

impl PlacementModel for PythonModel {
    fn policy(&self, _cluster: &placement::Cluster, seed: u64) -> Box<dyn Policy> {
        let methods = in_python(&self.cancel, |py| {
            let policy = self.make.bind(py).call0()?;
            let method = |name| policy.getattr_opt(name).map(|found| found.map(Bound::unbind));
            let function = policy.is_callable().then(|| policy.clone().unbind());
            let lacks_place = || {
                let name = self.name;
                InputError::new_err(format!("policy {name} has no method place(request, cluster)"))
            };
            Ok(Methods {
                place: method("place")?.or(function).ok_or_else(lacks_place)?,
                reserve: method("reserve")?,
                on_started: method("on_started")?,
                on_finished: method("on_finished")?,
            })
        });
        Box::new(PythonPolicy {
            methods: Arc::new(methods),
            context: Arc::new(Context::new(seed)),
            cancel: Arc::clone(&self.cancel),
        })
    }

    fn revision(&self) -> &str {
        &self.revision
    }
}

struct Methods {
    place: Py<PyAny>,
    reserve: Option<Py<PyAny>>,
    on_started: Option<Py<PyAny>>,
    on_finished: Option<Py<PyAny>>,
}

#[derive(Clone)]
struct PythonPolicy {
    methods: Arc<Methods>,
    context: Arc<Context>,
    cancel: Arc<AtomicBool>,
}

impl Policy for PythonPolicy {
    fn place(&mut self, request: &placement::Request, cluster: &placement::Cluster) -> Decision {
        self.ask(&self.methods.place, request, cluster)
    }

    fn reserve(&mut self, request: &placement::Request, cluster: &placement::Cluster) -> Decision {
        self.ask(self.methods.reserve.as_ref().unwrap_or(&self.methods.place), request, cluster)
    }

    fn on_started(&mut self, job: &Allocation, cluster: &placement::Cluster) {
        self.tell(self.methods.on_started.as_ref(), job, cluster);
    }

    fn on_finished(&mut self, job: &Allocation, cluster: &placement::Cluster) {
        self.context.tenants.forget(job.request.id);
        self.tell(self.methods.on_finished.as_ref(), job, cluster);
    }
}

impl PythonPolicy {
    fn ask(
        &self,
        method: &Py<PyAny>,
        request: &placement::Request,
        cluster: &placement::Cluster,
    ) -> Decision {
        let arguments = (Request(request.clone()), Cluster::new(cluster, &self.context));
        in_python(&self.cancel, |py| {
            let answer = method.bind(py).call1(arguments)?;
            if answer.is_none() {
                return Ok(Decision::NoRoom);
            } else if let Ok(wait) = answer.cast::<Wait>() {
                return Ok(Decision::Wait(Time::from_secs_f64(wait.get().seconds)));
            }
            checked_gpus(&answer, request, cluster).map(Decision::Place)
        })
    }

    fn tell(&self, method: Option<&Py<PyAny>>, job: &Allocation, cluster: &placement::Cluster) {
        let Some(method) = method else { return };
        let arguments = (Job::new(job, cluster), Cluster::new(cluster, &self.context));
        in_python(&self.cancel, |py| method.call1(py, arguments).map(drop));
    }
}

/// Backfill would take a wrong answer for a lack of room, so every answer is checked here.
fn checked_gpus(
    answer: &Bound<'_, PyAny>,
    request: &placement::Request,
    cluster: &placement::Cluster,
) -> PyResult<Vec<GpuId>> {
    let refuse = |problem: String| exception(Error::input(problem).help(ANSWERS));
    let gpus = match answer.try_iter() {
        Ok(items) => items.collect::<PyResult<Vec<_>>>()?,
        Err(_) => vec![],
    };
    let gpus = gpus.iter().map(|gpu| gpu.extract().map(GpuId)).collect::<PyResult<Vec<_>>>();
    let Some(gpus) = gpus.ok().filter(|gpus| !gpus.is_empty()) else {
        return Err(refuse(format!("job \"{}\" was given {answer:?}", request.name)));
    };
    cluster.check(request, &gpus).map_err(|error| refuse(error.to_string()))?;
    Ok(gpus)
}

/// The engine has no way for a policy to fail. So an exception unwinds to the call, which stores
/// nothing, and the command's other runs are cancelled.
fn in_python<T>(cancel: &AtomicBool, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> T {
    Python::attach(work).unwrap_or_else(|error| {
        cancel.store(true, Relaxed);
        resume_unwind(Box::new(error))
    })
}
