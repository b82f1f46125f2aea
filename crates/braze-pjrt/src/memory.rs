//! `PJRT_Memory`. There are the three kinds that JAX's cpu back end has, so that programs which offload arrays run.
//! All are the process's own memory, and differ only in name.

use crate::abi::Ignored;
use crate::error::{Error, Result};

#[repr(C)]
pub struct Memory {
    /// Hosts read this word as the address of a `PJRT_Memory_FunctionTable`, and do without one if it is null.
    methods: usize,
    id: i32,
    kind: &'static str,
}

pub static DEFAULT: Memory = Memory { methods: 0, id: 0, kind: "device" };
static PINNED_HOST: Memory = Memory { methods: 0, id: 1, kind: "pinned_host" };
static UNPINNED_HOST: Memory = Memory { methods: 0, id: 2, kind: "unpinned_host" };
static ALL: [&Memory; 3] = [&DEFAULT, &PINNED_HOST, &UNPINNED_HOST];

impl Memory {
    pub fn of_kind(kind: &str) -> Result<&'static Memory> {
        let found = ALL.into_iter().find(|memory| memory.kind == kind);
        found.ok_or_else(|| Error::invalid(format!("Braze has no memory of the kind {kind:?}")))
    }

    pub fn kind(&self) -> &'static str {
        self.kind
    }
}

pub fn all(_object: Ignored) -> Result<&'static [&'static Memory]> {
    Ok(&ALL)
}

pub fn default(_device: Ignored) -> Result<&'static Memory> {
    Ok(&DEFAULT)
}

/// The number of the memory, or of its kind.
pub fn id(memory: &Memory) -> Result<i32> {
    Ok(memory.id)
}

/// This is also what Python's `str` and `repr` show.
pub fn kind(memory: &Memory) -> Result<&'static str> {
    Ok(memory.kind)
}
