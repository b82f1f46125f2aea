//! Takes handlers and types from the capsules that `jax.ffi` is given, and finds the handlers in a shared library.
//!
//! Whoever registers a capsule promises that it holds what the FFI asks for, as they do to XLA.

use braze_pjrt::Platform;
use braze_runtime::ffi::{Handlers, TypeInfo};
use object::{BinaryFormat, Object, ObjectSymbol, SymbolKind};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use std::ffi::c_void;
use std::ptr::NonNull;

pub type Capsule<'py> = Bound<'py, PyCapsule>;

fn pointer(capsule: &Capsule) -> PyResult<NonNull<c_void>> {
    // SAFETY: this is a capsule, and its name is its own.
    let pointer =
        unsafe { pyo3::ffi::PyCapsule_GetPointer(capsule.as_ptr(), pyo3::ffi::PyCapsule_GetName(capsule.as_ptr())) };
    NonNull::new(pointer).ok_or_else(|| PyErr::fetch(capsule.py()))
}

fn refusal(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

pub fn register_target(name: &[u8], stages: [Option<Capsule>; 4], api_version: i32, for_cpu: bool) -> PyResult<()> {
    let mut addresses = [None; 4];
    for (address, capsule) in addresses.iter_mut().zip(&stages) {
        *address = capsule.as_ref().map(pointer).transpose()?;
    }
    let platform = if for_cpu { Platform::Cpu } else { Platform::Braze };
    // SAFETY: the registrant's promise.
    unsafe { braze_pjrt::register_target(platform, name, api_version, addresses) }.map_err(refusal)
}

pub fn register_type(name: &str, id: &Capsule, info: Option<&Capsule>) -> PyResult<()> {
    let (id, info) = (pointer(id)?.cast::<i64>(), info.map(pointer).transpose()?);
    // SAFETY: the registrant's promise.
    unsafe {
        let deleter = info.and_then(|info| info.cast::<TypeInfo>().as_ref().deleter);
        id.write(braze_runtime::ffi::register_type(name, id.read(), deleter).map_err(refusal)?);
    }
    Ok(())
}

pub fn makes_state(handler: &Capsule) -> PyResult<bool> {
    // SAFETY: the registrant's promise.
    Ok(unsafe { Handlers::new([None, None, None, Some(pointer(handler)?)]) }.map_err(refusal)?.make_state())
}

/// The C functions that a shared library exports: those that are known to be handlers, and those that may be.
///
/// `XLA_FFI_DEFINE_HANDLER_SYMBOL` defines a function with a lambda in it, which takes a call frame and has a static
/// variable. That variable's mangled name tells a handler from any other function, unless the library is stripped.
pub fn exported_handlers<'a>(library: &'a [u8]) -> PyResult<(Vec<&'a str>, Vec<&'a str>)> {
    let file = object::File::parse(library).map_err(refusal)?;
    let is_mach_o = file.format() == BinaryFormat::MachO;
    let name_of = |symbol: object::Symbol<'a, '_>| symbol.name().ok()?.get(usize::from(is_mach_o)..);
    let variables = file.symbols().filter_map(name_of).filter_map(|name| name.strip_prefix("_ZZZ"));
    let variables: Vec<&str> = variables.filter(|name| name.contains("XLA_FFI_CallFrame")).collect();
    let is_handler = |function: &&str| {
        let mangled = format!("{}{function}E", function.len());
        variables.iter().any(|variable| variable.starts_with(&mangled))
    };
    let exported = if is_mach_o { file.symbols() } else { file.dynamic_symbols() };
    let functions = exported.filter(|symbol| symbol.is_definition() && symbol.is_global());
    let functions = functions.filter(|symbol| symbol.kind() == SymbolKind::Text).filter_map(name_of);
    let mut functions: Vec<&str> = functions.filter(|name| !name.starts_with('_')).collect();
    functions.sort_unstable();
    let is_stripped = !file.symbols().any(|symbol| symbol.is_local() && symbol.kind() == SymbolKind::Data);
    Ok(if is_stripped {
        (Vec::new(), functions)
    } else {
        (functions.into_iter().filter(is_handler).collect(), Vec::new())
    })
}
