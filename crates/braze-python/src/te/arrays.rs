//! The memory of the arrays that a function is called on.

use braze::te::{Function, Tensor};
use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;

/// Keeps an array's memory where it is. PyO3's own buffer asks for a format, which NumPy cannot give for bfloat16.
pub struct Memory<'py> {
    /// An exporter may point into it, so it must not move.
    buffer: Box<ffi::Py_buffer>,
    _python: Python<'py>,
}

impl<'py> Memory<'py> {
    pub fn of(array: &Bound<'py, PyAny>) -> PyResult<Self> {
        let mut buffer = Box::new(ffi::Py_buffer::new());
        // SAFETY: the GIL is held, and both pointers are valid.
        match unsafe { ffi::PyObject_GetBuffer(array.as_ptr(), &raw mut *buffer, ffi::PyBUF_STRIDES) } {
            0 => Ok(Memory { buffer, _python: array.py() }),
            _ => Err(PyErr::fetch(array.py())),
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.buffer.buf.cast()
    }

    pub fn length(&self) -> usize {
        self.buffer.len.cast_unsigned()
    }

    fn is_contiguous(&self) -> bool {
        // SAFETY: the exporter has filled the buffer in.
        unsafe { ffi::PyBuffer_IsContiguous(&raw const *self.buffer, b'C' as _) != 0 }
    }

    /// Both must be contiguous.
    fn overlaps(&self, other: &Memory<'_>) -> bool {
        let (own_start, other_start) = (self.start().addr(), other.start().addr());
        own_start < other_start + other.length() && other_start < own_start + self.length()
    }

    /// Why a run cannot use this in place as the tensor, whatever the other arguments are.
    fn fault(&self, tensor: &Tensor) -> Option<&'static str> {
        if self.length() != tensor.ty().bytes() {
            Some("has the wrong size")
        } else if !self.is_contiguous() {
            Some("is not contiguous in row-major order: numpy.ascontiguousarray makes a copy that is")
        } else if !self.start().addr().is_multiple_of(tensor.dtype().bytes()) {
            Some("is not aligned to its elements")
        } else if self.buffer.readonly != 0 && !tensor.is_placeholder() {
            Some("is an output, but its array is read-only")
        } else {
            None
        }
    }
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        // SAFETY: the GIL is held for as long as `'py`, and the buffer is released once.
        unsafe { ffi::PyBuffer_Release(&raw mut *self.buffer) };
    }
}

/// Fails unless the function can run on these in place. Inputs may overlap one another.
pub fn check(function: &Function, memories: &[Memory<'_>]) -> PyResult<()> {
    let arguments = || function.arguments().iter().zip(memories).enumerate();
    let refusal = |number, tensor, fault: &str| {
        Err(PyValueError::new_err(format!("argument {number} of {} ({tensor}) {fault}", function.name())))
    };
    for (number, (tensor, memory)) in arguments() {
        if let Some(fault) = memory.fault(tensor) {
            return refusal(number, tensor, fault);
        }
    }
    for (number, (tensor, memory)) in arguments().filter(|(_, (tensor, _))| !tensor.is_placeholder()) {
        let shared = arguments().find(|&(other, (_, its_memory))| other != number && memory.overlaps(its_memory));
        if let Some((other, (its_tensor, _))) = shared {
            return refusal(number, tensor, &format!("is an output, but overlaps argument {other} ({its_tensor})"));
        }
    }
    Ok(())
}
