//! The engine's errors and panics, as exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use packetloom::Error;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    packetloom,
    InputError,
    PyValueError,
    "Bad input. Its message is the command's."
);
pyo3::create_exception!(
    packetloom,
    InternalError,
    PyRuntimeError,
    "A bug in Packetloom. Only the call that raised it is lost."
);

/// Does `work` without the GIL. A panic whose payload is an exception raises that.
pub(crate) fn guarded<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> PyResult<T> {
    let panic = match py.detach(|| catch_unwind(AssertUnwindSafe(work))) {
        Ok(result) => return result.map_err(exception),
        Err(panic) => panic,
    };
    Err(panic.downcast::<PyErr>().map_or_else(
        |panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
            InternalError::new_err(format!("the engine panicked: {text}"))
        },
        |error| *error,
    ))
}

pub(crate) fn exception(error: Error) -> PyErr {
    let text = error.to_string();
    let text = text.strip_prefix("error: ").unwrap_or(&text).to_owned();
    if error.exit_status() == 2 { InputError::new_err(text) } else { PyOSError::new_err(text) }
}
