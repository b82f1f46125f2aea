//! Braze's graph passes, fusion and memory plan.

#![forbid(unsafe_code)]

mod fusion;
pub mod modes;
pub mod passes;
pub mod plan;
mod pointwise;
mod schedule;
mod task;
pub mod traps;

pub use schedule::pipeline::{extents_of, indices_of};

use braze_ir::{Graph, Result};
use braze_kernel::kernel::NARROW_VECTOR_BYTES;
use braze_kernel::loops::verify;
use braze_kernel::lower::lower;
use plan::Plan;
use std::fmt::{self, Display};
use traps::WatchedKernel;

/// A parameter whose buffer the caller gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Donation {
    pub parameter: usize,
    /// The result that the producer of the program wants in that buffer.
    pub result: Option<usize>,
}

/// What the compiler knows of the code generator.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The size of its widest vectors.
    pub vector_bytes: usize,
    /// Whether the library multiplies large matrices faster than generated code does.
    pub library_products: bool,
}

impl Default for Target {
    fn default() -> Self {
        Self { vector_bytes: NARROW_VECTOR_BYTES, library_products: false }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub target: Target,
    /// Whether to check each stage's contract, at some cost in time.
    pub verify: bool,
}

/// Hears the name and the output of each stage as it ends.
pub type Observer<'a> = &'a mut dyn FnMut(&'static str, &dyn Display);

/// The graph's modes must have been [made explicit](modes::make_explicit). The plan does not depend on the number of threads that will run it.
pub fn compile(graph: &Graph, donations: &[Donation], settings: Settings, observe: Observer<'_>) -> Result<Plan> {
    let Settings { target, .. } = settings;
    let core = passes::to_core(graph, target)?;
    if settings.verify {
        passes::verify_core(&core)?;
    }
    observe("simplify", &core);

    let donors = fusion::choose_donors(graph, donations)?;
    let stages = fusion::fuse(&core, &donors, target)?;
    let assembly = plan::assemble(schedule::schedule(stages, target.vector_bytes))?;
    observe("plan", &assembly);

    let watched: Vec<_> = assembly.kernels.iter().map(WatchedKernel::new).collect();
    let lower = |(kernel, watched): (_, &Option<WatchedKernel>)| match watched {
        Some(watched) => watched.lower(watched.first_scrutiny(), target.vector_bytes),
        None => lower(kernel, target.vector_bytes),
    };
    let kernels: Vec<_> = assembly.kernels.iter().zip(&watched).map(lower).collect();
    if settings.verify {
        kernels.iter().try_for_each(verify)?;
    }
    let listing = |f: &mut fmt::Formatter<'_>| {
        kernels.iter().enumerate().try_for_each(|(number, kernel)| writeln!(f, "kernel {number}:\n{kernel}"))
    };
    observe("loops", &fmt::from_fn(listing));

    let types = |values: &[braze_ir::Value]| values.iter().map(|&value| graph.ty(value).clone()).collect();
    let (parameters, results) = (types(graph.parameters()), types(graph.results()));
    Ok(Plan { parameters, results, donors, kernels, watched, ..assembly.plan })
}
