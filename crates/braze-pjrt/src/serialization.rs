//! A serialized executable is its program, since compiling that again takes about as long as loading code would.

use crate::abi::Lent;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::executable::{Compiled, Executable, LoadedExecutable};
use crate::handover;
use std::sync::Arc;

const MAGIC: &[u8] = b"Braze program\n";

pub fn serialize(executable: &Executable) -> Result<Lent> {
    Ok(Lent([MAGIC, (*executable.signature.source).as_ref()].concat()))
}

/// `PJRT_Executable_DeserializeAndLoad`, which also takes the ticket of a handover.
pub fn load(client: &Device, serialized: &[u8]) -> Result<Box<LoadedExecutable>> {
    let compiled = match serialized.strip_prefix(MAGIC) {
        Some(code) => Compiled::new(Arc::new(code.to_vec()))?,
        None => handover::redeem(serialized).ok_or_else(|| {
            Error::invalid("this executable was not serialized by Braze. Use jax.export to move between back ends.")
        })?,
    };
    Ok(compiled.load(client))
}
