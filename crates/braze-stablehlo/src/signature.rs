//! What a function takes, which is known before it is imported.

use braze_ir::{DType, Dims, TensorType};
use std::fmt;

/// The type of a tensor, in which extents may be left open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SymbolicType {
    /// The type of the elements.
    pub dtype: DType,
    /// The extent of each axis, or `None` for a symbolic one.
    pub shape: Vec<Option<usize>>,
}

impl SymbolicType {
    /// Whether filling in the symbolic extents can give `ty`.
    pub fn admits(&self, ty: &TensorType) -> bool {
        let agrees = |(own, given): (&Option<usize>, &usize)| own.is_none_or(|own| own == *given);
        self.dtype == ty.dtype && self.shape.len() == ty.rank() && self.shape.iter().zip(&ty.shape).all(agrees)
    }

    /// The type itself, if no extent is symbolic.
    pub fn to_static(&self) -> Option<TensorType> {
        Some(TensorType { dtype: self.dtype, shape: self.shape.iter().copied().collect::<Option<Dims>>()? })
    }

    /// Only its dtype and its rank mean anything.
    pub(crate) fn stand_in(&self) -> TensorType {
        TensorType { dtype: self.dtype, shape: Dims::from_elem(0, self.shape.len()) }
    }
}

impl From<&TensorType> for SymbolicType {
    fn from(ty: &TensorType) -> Self {
        Self { dtype: ty.dtype, shape: ty.shape.iter().copied().map(Some).collect() }
    }
}

impl fmt::Display for SymbolicType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extent = |extent: &Option<usize>| extent.map_or("?x".into(), |extent| format!("{extent}x"));
        write!(f, "tensor<{}{}>", self.shape.iter().map(extent).collect::<String>(), self.dtype)
    }
}

/// One of the tensors that a program takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name, if the source has one. JAX's are such as `x` and `params['w']`.
    pub name: Option<String>,
    /// What an argument must be.
    pub ty: SymbolicType,
    /// Whether JAX has marked it `jax.const`: the function closed over an array, which the source does not hold.
    pub is_closed_over: bool,
    /// Whether JAX left it out of the exported module, since nothing reads it.
    pub is_dropped: bool,
}

/// What an import fills in where the source leaves something open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Specialization<'s> {
    /// The type of each parameter. It may be empty if none is symbolic.
    pub parameters: &'s [TensorType],
    pub elided: Elided,
}

/// What becomes of a constant whose elements were left out when the program was printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Elided {
    #[default]
    Refused,
    /// A custom call, which is an elided constant again when it is printed and read.
    Marked,
    /// Arbitrary elements, with which the program compiles as it would with its own.
    MadeUp,
}
