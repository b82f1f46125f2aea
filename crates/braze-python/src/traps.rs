//! Raises a trap as a `JaxRuntimeError`. Once a function has run before, jaxlib would make a `ValueError` of it.

use crate::interpreter;
use pyo3::ffi;
use pyo3::prelude::*;

/// Has this thread raise the trap at its next bytecode, which is before it uses the result of the call into JAX.
/// Gives whether it will.
pub fn raise_on_return(report: &str) -> bool {
    let schedule = |python: Python<'_>| {
        let class = python.import("braze._trap_error")?.call_method1("class_that_makes", (report,))?;
        // SAFETY: the GIL is held, any thread may ask for its own identifier, and Python takes a reference of its own.
        Ok(unsafe { ffi::PyThreadState_SetAsyncExc(libc::pthread_self() as _, class.as_ptr()) } == 1)
    };
    matches!(interpreter::attach(schedule), Some(PyResult::Ok(true)))
}
