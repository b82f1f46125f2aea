//! Rewrites a graph into the core form that fusion takes.
//!
//! One sweep (`convert`) inlines calls and hands each op to a `Rewriter`, a builder that simplifies and lowers what it
//! is given. A second (`prune`) drops what no result needs. A loop's own nodes are copied once more, to hoist its
//! invariant work; the regions inside it are shared, not copied, so nesting costs nothing extra. A program that has
//! complex values is first rewritten in terms of their parts (`complex`), and one that has effects is given a
//! token that orders them (`effects`).
//!
//! No rewrite changes a value, except by the order and the precision in which a fold or a product combines its terms.
//! [`verify_core`] says what the core form is.

mod accumulators;
mod collisions;
mod columns;
mod complex;
mod control;
mod convert;
mod counters;
mod cumulative;
mod custom_calls;
mod effects;
mod elementwise;
mod empty_matrices;
mod fold;
mod idioms;
mod indexing;
mod inlining;
mod linalg;
mod packing;
mod products;
mod prune;
mod random;
mod reductions;
mod regions;
mod repack;
mod rewriter;
mod separation;
mod slices;
mod sort;
mod sorting_network;
mod verify;
mod views;
mod windows;

pub(crate) use accumulators::widened_body;
pub use verify::verify_core;

use crate::Target;
use braze_ir::{Graph, Result};

/// The graph in core form, with the same parameters and result types. If it has effects, one more result follows
/// those, which only keeps the effects alive.
pub fn to_core(graph: &Graph, target: Target) -> Result<Graph> {
    let threaded = effects::thread_token(graph)?;
    let graph = threaded.as_ref().unwrap_or(graph);
    let split = complex::split_complex_values(graph)?;
    let graph = split.as_ref().unwrap_or(graph);
    convert::Converter::new(graph, target).convert_whole(graph)
}
