//! Tensors that stand for values to come: inputs, and what is computed from them.

use super::axis::fresh_id;
use super::definition::Definition;
use super::location::for_caller;
use super::{Axis, Expr, axis, bounds};
use crate::{DType, Error, Result, TensorType};
use braze_ir::Location;
use braze_ir::pipeline::Formula;
use rustc_hash::FxHashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// An input of a function, or a formula over other tensors. It holds no elements, and equals only its own clones.
#[derive(Clone)]
pub struct Tensor(Arc<Parts>);

struct Parts {
    /// Greater than those of the tensors that it reads.
    id: u64,
    name: String,
    ty: TensorType,
    location: Location,
    definition: Option<Definition>,
}

/// A long chain of tensors would otherwise be dropped by recursion.
impl Drop for Parts {
    fn drop(&mut self) {
        let take_inputs = |parts: &mut Parts| parts.definition.take().map_or(Vec::new(), |own| own.inputs);
        let mut pending = take_inputs(self);
        while let Some(Tensor(parts)) = pending.pop() {
            pending.extend(Arc::into_inner(parts).as_mut().map(take_inputs).unwrap_or_default());
        }
    }
}

/// An input.
#[track_caller]
pub fn placeholder(name: &str, shape: &[usize], dtype: DType) -> Result<Tensor> {
    for_caller(|| {
        let ty = TensorType::new(dtype, shape);
        Formula::verify_type(&ty).map_err(|reason| Error::invalid(format!("{name}: {reason}")))?;
        Ok(Tensor::new(name, ty, None))
    })
}

/// The tensor whose element at each position is what `element` makes of the axes.
///
/// Fails if the expression holds an error, or has an index that [may leave its tensor](super#indices).
#[track_caller]
pub fn compute<const RANK: usize, E: Into<Expr>>(
    name: &str,
    shape: [usize; RANK],
    element: impl FnOnce([Axis; RANK]) -> E,
) -> Result<Tensor> {
    let axes = for_caller(|| default_axes(&shape))?;
    compute_over(name, &axes, element(std::array::from_fn(|number| axes[number])))
}

/// As [`compute`], over any number of axes that [`axis`] has made.
#[track_caller]
pub fn compute_over(name: &str, axes: &[Axis], element: impl Into<Expr>) -> Result<Tensor> {
    for_caller(|| {
        let definition = Definition::new(name, axes, &element.into())?;
        bounds::prove(&definition)?;
        Ok(Tensor::defined(name, definition))
    })
}

pub(super) fn default_axes(shape: &[usize]) -> Result<Vec<Axis>> {
    let name = |number: usize| if shape.len() <= 2 { ["i", "j"][number].to_owned() } else { format!("i{number}") };
    shape.iter().enumerate().map(|(number, &extent)| axis(&name(number), extent)).collect()
}

impl Tensor {
    fn new(name: &str, ty: TensorType, definition: Option<Definition>) -> Self {
        let location = super::location::here();
        Tensor(Arc::new(Parts { id: fresh_id(), name: name.to_owned(), ty, location, definition }))
    }

    pub(super) fn defined(name: &str, definition: Definition) -> Self {
        Self::new(name, definition.formula.ty(), Some(definition))
    }

    /// What listings and errors call it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The dtype and the shape.
    pub fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.0.ty.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.ty.shape
    }

    /// Whether it is an input.
    pub fn is_placeholder(&self) -> bool {
        self.0.definition.is_none()
    }

    /// The axes of its formula, one for each extent of its shape. A placeholder has none.
    pub fn axes(&self) -> &[Axis] {
        self.definition().map_or(&[], Definition::kept_axes)
    }

    /// The axes that its formula reduces over.
    pub fn reduce_axes(&self) -> &[Axis] {
        self.definition().map_or(&[], Definition::reduced_axes)
    }

    pub(super) fn definition(&self) -> Option<&Definition> {
        self.0.definition.as_ref()
    }

    pub(super) fn location(&self) -> &Location {
        &self.0.location
    }

    /// These tensors and all that they need, each after those that it reads.
    pub(super) fn with_inputs(tensors: &[&Tensor]) -> Vec<Tensor> {
        let (mut seen, mut pending) = (FxHashSet::default(), tensors.to_vec());
        while let Some(tensor) = pending.pop() {
            if seen.insert(tensor) {
                pending.extend(tensor.definition().iter().flat_map(|definition| &definition.inputs));
            }
        }
        let mut all: Vec<Tensor> = seen.into_iter().cloned().collect();
        all.sort_unstable_by_key(|tensor| tensor.0.id);
        all
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Tensor {}

impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.id.hash(state);
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({self}: {})", self.ty())
    }
}
