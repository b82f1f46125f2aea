//! Compiling, and what the host may ask about the result: `PJRT_Executable` and `PJRT_LoadedExecutable`.

use crate::abi::{Header, Ignored, RawSlice};
use crate::analysis::Analysis;
use crate::device::{UNOWNED, Unowned};
use crate::element_type;
use crate::error::{Error, Result};
use crate::memory::{self, Memory};
use braze::{Options, TensorType};
use braze_runtime::fork::Lock;
use std::sync::Arc;

/// `PJRT_Program`.
#[repr(C)]
pub struct Program {
    header: Ignored<Header>,
    code: RawSlice<u8>,
    format: RawSlice<u8>,
}

/// A compiled program that can be run and deleted. Deleting it does not disturb a run on another thread.
pub struct LoadedExecutable {
    compiled: Lock<Option<Arc<braze::Executable>>>,
    pub result_memories: Vec<&'static Memory>,
}

impl LoadedExecutable {
    pub fn compile(code: &[u8]) -> Result<Box<Self>> {
        let options = Options::from_env()?.with_handler_finder(Arc::new(crate::targets::find));
        let program = braze::Program::from_bytecode(code)?;
        let kinds = program.result_memory_kinds().iter().map(Option::as_deref);
        let result_memories =
            kinds.map(|kind| kind.map_or(Ok(&memory::DEFAULT), Memory::of_kind)).collect::<Result<_>>()?;
        let compiled = Lock::new(Some(Arc::new(program.compile(&options)?)));
        Ok(Box::new(Self { compiled, result_memories }))
    }

    pub fn compiled(&self) -> Result<Arc<braze::Executable>> {
        self.compiled.lock().clone().ok_or_else(|| Error::invalid("the executable has been deleted"))
    }
}

/// A compiled program, with its results' types in the arrays that the host borrows.
pub struct Executable {
    pub analysis: Analysis,
    element_types: Vec<i32>,
    ranks: Vec<usize>,
    /// All of the shapes, end to end.
    extents: Vec<usize>,
    /// The addresses of static names.
    memory_kinds: Vec<usize>,
    memory_kind_lengths: Vec<usize>,
}

/// The host's compile options are XLA's, and mean nothing to Braze.
pub fn compile(_client: Ignored, program: &Program, _options: Ignored<RawSlice<u8>>) -> Result<Box<LoadedExecutable>> {
    // SAFETY: both arrays are valid for the call.
    let (code, format) = unsafe { (program.code.get()?, program.format.get()?) };
    if format != b"mlir" {
        let format = format.escape_ascii();
        return Err(Error::unimplemented(format!("Braze compiles the format \"mlir\", not \"{format}\"")));
    }
    LoadedExecutable::compile(code)
}

/// Refuses both to serialize and to deserialize.
pub fn serialization<T>() -> Result<T> {
    Err(Error::unimplemented(
        "Braze does not serialize executables, since it compiles in milliseconds. Save the program with jax.export.",
    ))
}

pub fn executable(loaded: &LoadedExecutable) -> Result<Box<Executable>> {
    let compiled = loaded.compiled()?;
    let results = compiled.results();
    let kinds = loaded.result_memories.iter().map(|memory| memory.kind());
    Ok(Box::new(Executable {
        element_types: results.iter().map(|ty| element_type::encode(ty.dtype)).collect(),
        ranks: results.iter().map(TensorType::rank).collect(),
        extents: results.iter().flat_map(|ty| ty.shape.iter().copied()).collect(),
        memory_kinds: kinds.clone().map(|kind| kind.as_ptr().expose_provenance()).collect(),
        memory_kind_lengths: kinds.map(str::len).collect(),
        analysis: Analysis::new(compiled),
    }))
}

pub fn delete(loaded: &LoadedExecutable) -> Result<()> {
    let _dropped_unlocked = loaded.compiled.lock().take();
    Ok(())
}

pub fn is_deleted(loaded: &LoadedExecutable) -> Result<bool> {
    Ok(loaded.compiled.lock().is_none())
}

/// The replica and the partition of each device.
pub fn logical_device_ids(_loaded: Ignored) -> Result<&'static [[i32; 2]]> {
    Ok(&[[0, 0]])
}

/// An empty assignment leaves the host with the default.
pub fn device_assignment(_loaded: Ignored) -> Result<(&'static [u8], Unowned)> {
    Ok((&[], UNOWNED))
}

pub fn name(executable: &Executable) -> Result<&str> {
    Ok(executable.analysis.compiled.name())
}

/// The number of replicas, or of partitions.
pub fn copies(_executable: Ignored) -> Result<usize> {
    Ok(1)
}

pub fn output_count(executable: &Executable) -> Result<usize> {
    Ok(executable.ranks.len())
}

pub fn output_element_types(executable: &Executable) -> Result<&[i32]> {
    Ok(&executable.element_types)
}

pub fn output_dimensions(executable: &Executable) -> Result<(usize, (*const usize, *const usize))> {
    Ok((executable.ranks.len(), (executable.extents.as_ptr(), executable.ranks.as_ptr())))
}

pub fn output_memory_kinds(executable: &Executable) -> Result<(usize, (*const usize, *const usize))> {
    let Executable { memory_kinds, memory_kind_lengths, .. } = executable;
    Ok((memory_kinds.len(), (memory_kinds.as_ptr(), memory_kind_lengths.as_ptr())))
}
