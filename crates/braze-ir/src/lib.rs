//! Braze's graph IR: dtypes, shapes, literals, ops and source locations, and the builder that infers and checks types.

#![forbid(unsafe_code)]

/// Returns the message as an error unless the condition holds. It is formatted only on failure.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}

mod builder;
mod custom_call;
mod dims;
mod dtype;
mod elementwise;
mod error;
mod evaluate;
mod float_format;
pub mod formula;
mod graph;
mod interval;
mod literal;
mod location;
mod map;
mod mode;
mod notes;
mod print;
mod tensor_type;
mod traps;

pub use builder::Builder;
pub use custom_call::{Attribute, Attributes, CallForm, CustomCall, Port};
pub use dims::Dims;
pub use dtype::{DType, Kind};
pub use elementwise::{Accuracy, BinaryOp, Dialect, Direction, Elementwise, Facts, FloatFaults, Pole, UnaryOp, Word};
pub use error::{Error, ErrorKind, Result};
pub use float_format::{FloatFormat, Specials};
pub use graph::{Graph, MAX_NESTING, Metadata, Node, Region, Value, Values, op::*, pipeline};
pub use interval::Interval;
pub use literal::{Literal, Scalar};
pub use location::{Frame, Line, Location, is_installed};
pub use mode::{HalfOverflow, Mode, Rounding};
pub use notes::{Evidence, FaultKind, Inquiry, Note, Verdict};
pub use tensor_type::{
    TensorType, extents_at, inverse_permutation, row_major_strides, saturating_elements, unravel, without_axes,
};
pub use traps::{Action, Origin, TrapAttributes, Traps};
