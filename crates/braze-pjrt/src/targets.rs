//! The targets of custom calls. PJRT gives them to the plugin and not to a client, so they belong to the process.

use braze::{Error, Result};
use braze_runtime::ffi::Handlers;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{PoisonError, RwLock};

/// Whom a target was registered for. Braze's own comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Platform {
    Braze,
    Cpu,
}

/// `None` stands for a function of XLA's untyped API.
type Targets = BTreeMap<(Platform, Vec<u8>), Option<Handlers>>;

static TARGETS: RwLock<Targets> = RwLock::new(BTreeMap::new());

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
        0 => None,
        // SAFETY: the caller's promise.
        1 => Some(unsafe { Handlers::new(stages) }?),
        _ => return Err(Error::unsupported(format!("a target's `api_version` must be 0 or 1, not {api_version}"))),
    };
    TARGETS.write().unwrap_or_else(PoisonError::into_inner).insert((platform, name.into()), handlers);
    Ok(())
}

pub fn find(name: &str) -> Result<Handlers> {
    let targets = TARGETS.read().unwrap_or_else(PoisonError::into_inner);
    match [Platform::Braze, Platform::Cpu].into_iter().find_map(|platform| targets.get(&(platform, name.into()))) {
        Some(&Some(handlers)) => Ok(handlers),
        Some(None) => Err(Error::unsupported(
            "its target has XLA's untyped API (`api_version=0`), and Braze supports only the typed FFI",
        )),
        None => Err(Error::unsupported(
            "no target has this name. Register one with `braze.load_ops`, with `jax.ffi.register_ffi_target` for the \
             platform \"braze\" or \"cpu\", or through PJRT's FFI extension",
        )),
    }
}
