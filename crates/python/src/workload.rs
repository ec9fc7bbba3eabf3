//! Checks a workload's lines as they are written, so that a traceback ends at the mistake.

use packetloom::formats::{self, workload};
use pyo3::prelude::*;

use crate::errors::InputError;

#[pyclass(module = "packetloom._native")]
pub(crate) struct Operations(workload::Operations);

#[pymethods]
impl Operations {
    #[new]
    fn new(header: &str) -> PyResult<Self> {
        workload::Operations::new(header).map(Self).map_err(without_place)
    }

    fn add(&mut self, line: &str) -> PyResult<()> {
        self.0.add(line).map_err(without_place)
    }
}

fn without_place(error: formats::Error) -> PyErr {
    InputError::new_err(error.message)
}
