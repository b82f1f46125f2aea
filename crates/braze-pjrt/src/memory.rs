//! `PJRT_Memory`. There are the three kinds that JAX's cpu back end has, so that programs which offload arrays run.
//! All are the process's own memory, and differ only in name.

use crate::device::{self, Device};
use crate::error::{Error, Result};

/// The first is the default.
pub const KINDS: [&str; 3] = ["device", "pinned_host", "unpinned_host"];

#[repr(C)]
pub struct Memory {
    /// Hosts read this word as the address of a `PJRT_Memory_FunctionTable`, and do without one if it is null.
    methods: usize,
    index: usize,
    pub device: &'static Device,
}

pub static OF_BRAZE: [Memory; 3] = of_each_kind(&device::BRAZE);
pub static OF_CPU: [Memory; 3] = of_each_kind(&device::CPU);

const fn of_each_kind(device: &'static Device) -> [Memory; 3] {
    let first = Memory { methods: 0, index: 0, device };
    [Memory { ..first }, Memory { index: 1, ..first }, Memory { index: 2, ..first }]
}

impl Memory {
    /// Its place in [`KINDS`], and among its device's memories.
    pub fn index(&self) -> usize {
        self.index
    }
}

pub fn index_of(kind: &str) -> Result<usize> {
    let found = KINDS.iter().position(|&known| known == kind);
    found.ok_or_else(|| Error::invalid(format!("Braze has no memory of the kind {kind:?}")))
}

pub fn all(device: &Device) -> Result<&[&'static Memory]> {
    Ok(&device.memories)
}

pub fn default(device: &Device) -> Result<&'static Memory> {
    Ok(device.memory(None))
}

pub fn devices(memory: &Memory) -> Result<&'static [&'static Device]> {
    Ok(&memory.device.itself)
}

/// The number of the memory, or of its kind.
pub fn id(memory: &Memory) -> Result<i32> {
    Ok(memory.index as i32)
}

/// This is also what Python's `str` and `repr` show.
pub fn kind(memory: &Memory) -> Result<&'static str> {
    Ok(KINDS[memory.index])
}
