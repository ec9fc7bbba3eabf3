//! `packetloom._native`, on which the Python sources in `packetloom/` build. Its types are
//! described in `packetloom/_native.pyi`.

#![cfg(feature = "extension")]

#[cfg(panic = "abort")]
compile_error!(
    "a panic would end the interpreter: build with pip or maturin, which make it unwind"
);

mod call;
mod cluster;
mod commands;
mod errors;
mod jobs;
mod policy;
mod prediction;
mod workload;

#[pyo3::pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use packetloom::report::html;
    use packetloom::{Error, Registry};
    use pyo3::prelude::*;

    use crate::errors::guarded;

    #[pymodule_export]
    use crate::{
        call::Call,
        cluster::Cluster,
        errors::{InputError, InternalError},
        jobs::{Job, Request},
        policy::Wait,
        prediction::{Neighbour, Prediction},
        workload::Operations,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const SCHEMA_VERSION: u32 = packetloom::report::SCHEMA_VERSION;

    /// Runs the command line, and returns its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| packetloom::main_with_arguments(Registry::default(), arguments))
    }

    /// The report of the results in a folder.
    #[pyfunction]
    fn render(py: Python<'_>, folder: PathBuf) -> PyResult<String> {
        guarded(py, || html::render(&folder).map_err(Error::input))
    }

    /// What the command printed that stored them.
    #[pyfunction]
    fn table(py: Python<'_>, folder: PathBuf) -> PyResult<String> {
        guarded(py, || html::table(&folder).map_err(Error::input))
    }

    /// Writes that report into the folder, and returns its path.
    #[pyfunction]
    fn report(py: Python<'_>, folder: PathBuf) -> PyResult<PathBuf> {
        guarded(py, || packetloom::command::report(folder))
    }

    /// The name and the text of each built-in scenario.
    #[pyfunction]
    fn examples() -> Vec<(&'static str, &'static str)> {
        packetloom::command::examples().iter().map(|it| (it.name, it.text)).collect()
    }
}
