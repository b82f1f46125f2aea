//! For a binding to another language, which knows operations by name and has source locations of its own.

use super::location::for_caller;
use super::{Axis, Expr, Tensor, Value, functions, location, operations, whole};
use crate::{Error, Options, Result};
use braze_ir::Location;

pub use braze_ir::Frame;

/// The names that [`apply`] takes with one operand, and with two. With three it takes `select`.
pub const UNARY: &[&str] = functions::UNARY;
/// See [`UNARY`].
pub const BINARY: &[&str] = functions::BINARY;

/// Places all that `work` makes, errors included, at this call stack, which is given innermost first.
pub fn located<T>(frames: impl IntoIterator<Item = Frame>, work: impl FnOnce() -> T) -> T {
    let stack = frames.into_iter().fold(Location::UNKNOWN, |stack, frame| stack.called_from(&Location::new(frame)));
    location::at(stack, work)
}

/// An operation, on whole tensors if any operand is one. An element that it gives holds no error.
#[track_caller]
pub fn apply(name: &str, operands: &[Value]) -> Result<Value> {
    for_caller(|| {
        if !UNARY.iter().chain(BINARY).chain(&["select"]).any(|&known| known == name) {
            return Err(Error::invalid(format!("there is no operation `{name}`")));
        }
        let element =
            |operand: &Value| if let Value::Element(element) = operand { Some(element.clone()) } else { None };
        match operands.iter().map(element).collect::<Option<Vec<Expr>>>() {
            Some(elements) => operations::apply(name, &elements).map(Value::Element),
            None => whole::broadcast(name, operands, &|elements| operations::apply(name, elements)).map(Value::Tensor),
        }
    })
}

/// The reduction `sum`, `prod`, `max`, `min`, `all` or `any` of an element.
#[track_caller]
pub fn reduce_element(name: &str, element: &Expr, axes: &[Axis]) -> Result<Expr> {
    for_caller(|| operations::reduce(name, element, axes))
}

/// The same of a tensor. With `keeps_axes`, each reduced axis stays, with an extent of 1.
#[track_caller]
pub fn reduce_tensor(name: &str, tensor: &Tensor, axes: &[usize], keeps_axes: bool) -> Result<Tensor> {
    for_caller(|| whole::reduce(name, tensor, axes, keeps_axes))
}

/// The options with the generator that a target of [`build`](super::build) names.
pub fn with_target(options: Options, target: &str) -> Result<Options> {
    options.for_target(target)
}
