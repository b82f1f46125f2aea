//! Braze's buffers, threads and plan execution.

mod buffer;
mod custom;
mod executor;
pub mod ffi;
pub mod fork;
mod host;
mod isolate;
mod library;
mod linalg;
mod memory;
mod packing;
mod rounding;
mod run;
mod sentry;
mod target;
mod threads;
mod timeline;
mod verify;

pub use buffer::Buffer;
pub use custom::{CustomOps, HandlerFinder, Invocation};
pub use executor::{Executor, Settings};
pub use host::{HostHandler, normalize_elements};
pub use isolate::isolate;
pub use memory::make_room;
pub use rounding::restart_rounding;
pub use run::Watcher;
pub use sentry::{Audience, OncePerLine};
pub use target::Target;
pub use timeline::{Shift, Span, Timeline, thread_number};
