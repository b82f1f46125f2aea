//! The targets of custom calls. PJRT gives them to the plugin and not to a client, so they belong to the process.

use braze::{Error, Result};
use braze_runtime::ffi::Handlers;
use braze_runtime::fork::Lock;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::NonNull;

/// Whom a target was registered for. Braze's own comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Platform {
    Braze,
    Cpu,
}

type Targets = BTreeMap<(Platform, Vec<u8>), Handlers>;

static TARGETS: Lock<Targets> = Lock::new(BTreeMap::new());

/// Later compilations find the target, in place of any earlier one of this platform and name. `api_version` is 1 for
/// the typed FFI. Version 0 is accepted, so that a package that also has such targets loads, and refused when called.
///
/// # Safety
/// For the typed FFI, as for [`Handlers::new`].
pub unsafe fn register_target(
    platform: Platform,
    name: &[u8],
    api_version: i32,
    stages: [Option<NonNull<c_void>>; 4],
) -> Result<()> {
    let handlers = match api_version {
        0 => Handlers::UNTYPED,
        // SAFETY: the caller's promise.
        1 => unsafe { Handlers::new(stages) }?,
        _ => return Err(Error::unsupported(format!("a target's `api_version` must be 0 or 1, not {api_version}"))),
    };
    TARGETS.lock().insert((platform, name.into()), handlers);
    Ok(())
}

pub fn find(name: &str) -> Result<Handlers> {
    let targets = TARGETS.lock();
    match [Platform::Braze, Platform::Cpu].into_iter().find_map(|platform| targets.get(&(platform, name.into()))) {
        Some(&handlers) => Ok(handlers),
        None => Err(Error::unsupported(
            "no target has this name. Register one with `braze.load_ops`, with `jax.ffi.register_ffi_target` for the \
             platform \"braze\" or \"cpu\", or through PJRT's FFI extension",
        )),
    }
}
