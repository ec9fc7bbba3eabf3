//! One call of a command. One Python thread runs it, while another follows it and may cancel it.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use packetloom::Registry;
use packetloom::command::{Environment, Monitor};
use pyo3::prelude::*;

use crate::commands::{self, Scenario};
use crate::errors::guarded;
use crate::policy::PythonModel;

#[pyclass(frozen, module = "packetloom._native")]
#[derive(Default)]
pub(crate) struct Call {
    cancel: Arc<AtomicBool>,
    news: Arc<News>,
}

/// What the command has said. It never waits for the GIL to say it.
#[derive(Default)]
struct News {
    progress: Mutex<Option<(f64, String)>>,
    warnings: Mutex<Vec<String>>,
}

#[pymethods]
impl Call {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Returns the command's JSON and its table.
    fn run(
        &self,
        py: Python<'_>,
        words: Vec<String>,
        scenarios: Vec<Scenario>,
        policies: Vec<(String, Py<PyAny>)>,
        cache: Option<PathBuf>,
    ) -> PyResult<(String, String)> {
        let mut registry = Registry::default();
        for (name, make) in policies {
            let model = PythonModel::new(&name, make, Arc::clone(&self.cancel));
            registry = registry.with_placement_instance(model.name, Arc::new(model));
        }
        let mut env = Environment::default();
        (env.registry, env.cache) = (Arc::new(registry), cache);
        env.cancel = Arc::clone(&self.cancel);
        env.monitor = Some(self.news.clone());
        guarded(py, || {
            let output = commands::execute(words, &scenarios, env)?;
            Ok((output.to_json()?, output.to_string()))
        })
    }

    fn cancel(&self) {
        self.cancel.store(true, Relaxed);
    }

    fn progress(&self) -> Option<(f64, String)> {
        locked(&self.news.progress).clone()
    }

    fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.news.warnings))
    }
}

impl Monitor for News {
    fn progress(&self, share: f64, detail: &dyn Display) {
        let share = if share.is_nan() { 0.0 } else { share.min(1.0) };
        *locked(&self.progress) = Some((share, detail.to_string()));
    }

    fn warning(&self, text: &str) {
        locked(&self.warnings).push(text.to_owned());
    }

    fn unfinished(&self, text: &str) {
        self.warning(text);
    }
}

/// No panic leaves what these locks guard half changed.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
