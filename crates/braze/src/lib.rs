//! A tensor compiler from StableHLO to SIMD machine code.
//!
//! Read a [`Program`], compile it into an [`Executable`], and run that on [`Tensor`]s:
//!
//! ```no_run
//! use braze::{DType, Options, Program, Tensor, TensorType};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let program = Program::load("square.mlir", None)?;
//! let executable = program.compile(&Options::from_env()?)?;
//! let argument = Tensor::from_bytes(TensorType::scalar(DType::F32), &3f32.to_le_bytes())?;
//! let results = executable.run(vec![argument])?;
//! assert_eq!(results[0].bytes(), 9f32.to_le_bytes());
//! # Ok(())
//! # }
//! ```
//!
//! A panic in reading, compiling or running comes back as an error of the kind [`ErrorKind::Internal`].

#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(feature = "ndarray")]
mod arrays;
mod borrowed;
mod dump;
mod element;
mod executable;
mod options;
mod program;
mod strided;
mod tensor;

pub use borrowed::{Input, Output, TensorView, TensorViewMut};
pub use braze_codegen::Generator;
#[doc(hidden)]
pub use braze_codegen::Interrupt;
pub use braze_ir::{DType, Error, ErrorKind, Result, TensorType};
#[doc(hidden)]
pub use braze_runtime::HostHandler;
pub use element::Element;
pub use executable::Executable;
pub use options::Options;
pub use program::Program;
pub use tensor::Tensor;

use std::ops::RangeInclusive;

/// The versions of StableHLO bytecode that Braze reads, each as major, minor and patch.
pub const STABLEHLO_VERSIONS: RangeInclusive<[u32; 3]> =
    braze_stablehlo::OLDEST_VERSION..=braze_stablehlo::NEWEST_VERSION;
