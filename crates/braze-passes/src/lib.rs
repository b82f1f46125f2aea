//! Braze's graph passes. None of them knows a machine.
//!
//! No pass changes a value, except by the order and the precision in which a fold or a dot combines its terms.

#![forbid(unsafe_code)]

pub mod affine;
mod blocks;
mod choosers;
mod complex;
mod constants;
pub mod counterparts;
mod dead_code;
pub mod decompose;
mod effects;
mod hoist;
pub mod induction;
mod memo;
pub mod modes;
pub mod prepare;
pub mod rewrite;
mod selection;
pub mod simplify;
pub mod traps;
mod trips;
mod union_find;
mod verify;

pub use hoist::hoist_invariants;
pub use verify::verify_core;

use braze_ir::{Graph, Result};
use prepare::Weights;
use std::borrow::Cow;
use std::fmt::Display;

/// A sum of more than twice this many terms runs in strips of this many, each of which starts from zero. Those of a
/// dot are longer.
pub const STRIP: usize = 64;

/// A name, and a function that gives nothing if it has nothing to change.
pub type Pass<'a> = (&'static str, &'a dyn Fn(&Graph) -> Result<Option<Graph>>);

/// Hears the name and the output of each pass or phase as it ends.
pub type Observer<'a> = &'a mut dyn FnMut(&'static str, &dyn Display);

pub const DEAD_CODE: Pass = ("dead code", &|graph| dead_code::eliminate_dead_code(graph).map(Some));

/// Gives the [core form](verify_core) of a graph whose modes are [explicit](modes::make_explicit). Its parameters
/// and result types stay the same. If it has effects, one more result follows those, which only keeps the effects alive.
pub fn to_core<'a>(graph: &'a Graph, weights: &Weights, observe: Observer<'_>) -> Result<Cow<'a, Graph>> {
    let passes: &[Pass] = &[
        ("effects", &effects::thread_token),
        ("complex", &complex::split_complex_values),
        ("decompose", &|graph| decompose::decompose(graph).map(Some)),
        ("hoist", &|graph| hoist_invariants(graph, weights)),
        DEAD_CODE,
        ("batch trips", &trips::batch_trips),
        ("reuse across trips", &trips::reuse_across_trips),
        ("selection", &selection::select_in_place_of_sorts),
        ("blocks", &blocks::compute_by_blocks),
    ];
    run(passes, Cow::Borrowed(graph), observe)
}

/// The observer hears of those passes that change the graph.
pub fn run<'a>(passes: &[Pass], mut graph: Cow<'a, Graph>, observe: Observer<'_>) -> Result<Cow<'a, Graph>> {
    for (name, pass) in passes {
        if let Some(changed) = pass(&graph)? {
            observe(name, &changed);
            graph = Cow::Owned(changed);
        }
    }
    Ok(graph)
}
