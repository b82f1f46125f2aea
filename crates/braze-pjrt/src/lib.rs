//! Braze as a PJRT plugin: one device, and calls that have finished when they return.
//!
//! Each PJRT function is an ordinary Rust function whose signature mirrors its C argument struct. `abi` turns the one
//! into the other, and `api` lists them. The other modules hold one kind of PJRT object each.
//!
//! Creating a client reads no setting and starts no thread, because JAX creates one in every process where the
//! plugin is installed. The `BRAZE_*` variables are read at each compile.

mod abi;
mod analysis;
mod api;
mod buffer;
mod client;
mod device;
mod element_type;
mod error;
mod event;
mod executable;
mod execute;
mod extensions;
mod handover;
mod layout;
mod layouts_extension;
mod memory;
mod named_value;
mod order;
mod profiler;
mod protobuf;
mod serialization;
mod targets;
mod transfer;
mod traps;
mod view;
mod xspace;

pub use analysis::plan_text;
pub use braze::Interrupt;
pub use execute::{Interruption, set_host_handler, set_interruption};
pub use handover::Handover;
pub use targets::{Platform, register_target};
pub use traps::{TrapHooks, set_trap_hooks};

/// The symbol by which a host finds the plugin. A library that links this crate exports it too.
#[unsafe(export_name = "GetPjrtApi")]
pub extern "C" fn get_pjrt_api() -> &'static api::Api {
    &api::API
}
