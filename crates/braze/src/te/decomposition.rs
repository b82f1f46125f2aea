//! The decomposition of tensors: an ordinary graph that computes them.
//!
//! A term becomes a value that has an axis for each axis of the formula that the term depends on. A load is a view
//! where it can be, and otherwise a gather, whose indices the compiler folds back into strides.

use super::Tensor;
use super::definition::Definition;
use crate::{DType, Result};
use braze_fusion::func::indices_of;
use braze_fusion::index::{Atom, Index};
use braze_ir::formula::Emit;
use braze_ir::pipeline::{Reduction, Term};
use braze_ir::{Builder, Dims, DotDims, GatherDims, Graph, Interval, Op, SliceAxis, Value, Values};
use rustc_hash::FxHashMap;

/// The graph that takes `inputs`, which are all the placeholders that `outputs` need, and gives `outputs`.
pub(super) fn graph(inputs: &[&Tensor], outputs: &[&Tensor]) -> Result<Graph> {
    let (mut builder, mut values) = (Builder::new(), FxHashMap::<&Tensor, Value>::default());
    for &input in inputs {
        builder.set_location(input.location().clone());
        values.insert(input, builder.parameter(input.ty().clone())?);
    }
    let tensors = Tensor::with_inputs(outputs);
    for (tensor, definition) in tensors.iter().filter_map(|tensor| Some((tensor, tensor.definition()?))) {
        let inputs = definition.inputs.iter().map(|input| values[input]).collect();
        let indices = indices_of(&definition.formula);
        let translator = Translator { builder: &mut builder, definition, inputs, indices, terms: Vec::new() };
        values.insert(tensor, translator.tensor()?);
    }
    Ok(builder.finish(&outputs.iter().map(|output| values[output]).collect::<Values>()))
}

/// A term at all its points.
#[derive(Clone)]
struct Spread {
    value: Value,
    /// The axis of the formula that each of the value's axes is, in ascending order.
    axes: Dims,
}

fn union<'a>(lists: impl IntoIterator<Item = &'a [usize]>) -> Dims {
    let mut axes: Dims = lists.into_iter().flatten().copied().collect();
    axes.sort_unstable();
    axes.dedup();
    axes
}

/// Where each of `some` stands in `all`, which ascend.
fn positions(some: &[usize], all: &[usize]) -> Dims {
    some.iter().map(|axis| all.partition_point(|other| other < axis)).collect()
}

/// How a load walks one axis of its tensor, if that is along one axis of the formula or not at all.
#[derive(Clone, Copy)]
struct Stride {
    slice: SliceAxis,
    axis: Option<usize>,
    is_reversed: bool,
}

struct Translator<'a> {
    builder: &'a mut Builder,
    definition: &'a Definition,
    inputs: Vec<Value>,
    /// By term.
    indices: Vec<Option<Index>>,
    /// By term, unless nothing needs its values.
    terms: Vec<Option<Spread>>,
}

impl Translator<'_> {
    fn tensor(mut self) -> Result<Value> {
        let Definition { formula, locations, .. } = self.definition;
        let roots = match formula.reduction {
            Some(Reduction::Products) => formula.terms[formula.value].0.operands(),
            _ => std::slice::from_ref(&formula.value),
        };
        for (((term, _), location), is_needed) in formula.terms.iter().zip(&**locations).zip(self.needed(roots)) {
            self.builder.set_location(location.clone());
            let spread = is_needed.then(|| self.term(term)).transpose()?;
            self.terms.push(spread);
        }
        self.builder.set_location(locations[formula.terms.len()].clone());
        let (roots, reduced) = (self.spreads(roots), Dims::from_iter(formula.rank..formula.extents.len()));
        let element = match formula.reduction {
            None => roots[0].clone(),
            Some(Reduction::Products) => self.dot(&roots, &reduced)?,
            Some(reduction) => self.reduce(reduction, &roots[0], &reduced)?,
        };
        self.broadcast(&element, &Dims::from_iter(0..formula.rank))
    }

    /// By term. A view needs no indices.
    fn needed(&self, roots: &[usize]) -> Vec<bool> {
        let terms = &self.definition.formula.terms;
        let mut is_needed = vec![false; terms.len()];
        roots.iter().for_each(|&root| is_needed[root] = true);
        for (number, (term, _)) in terms.iter().enumerate().rev() {
            if is_needed[number] && self.strides(term).is_none() {
                term.operands().iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        is_needed
    }

    fn spreads(&self, terms: &[usize]) -> Vec<Spread> {
        terms.iter().map(|&term| self.terms[term].clone().expect("the operands of what is needed are")).collect()
    }

    fn shape(&self, axes: &[usize]) -> Dims {
        axes.iter().map(|&axis| self.definition.formula.extents[axis]).collect()
    }

    fn broadcast(&mut self, spread: &Spread, axes: &[usize]) -> Result<Value> {
        self.builder.broadcast(spread.value, &self.shape(axes), &positions(&spread.axes, axes))
    }

    /// The values of these terms over all the axes that any has.
    fn aligned(&mut self, terms: &[usize]) -> Result<(Values, Dims)> {
        let spreads = self.spreads(terms);
        let axes = union(spreads.iter().map(|spread| &spread.axes[..]));
        Ok((spreads.iter().map(|spread| self.broadcast(spread, &axes)).collect::<Result<_>>()?, axes))
    }

    /// Sorts the axes of a value.
    fn sorted(&mut self, value: Value, axes: &[usize]) -> Result<Spread> {
        let mut order = Dims::from_iter(0..axes.len());
        order.sort_unstable_by_key(|&position| axes[position]);
        Ok(Spread { value: self.builder.transpose(value, &order)?, axes: union([axes]) })
    }

    fn term(&mut self, term: &Term) -> Result<Spread> {
        let (value, axes) = match *term {
            Term::Constant(scalar) => (self.builder.scalar(scalar)?, Dims::new()),
            Term::Axis(axis) => (self.builder.iota(DType::I32, &self.shape(&[axis]), 0)?, Dims::from_elem(axis, 1)),
            Term::Apply(op, ref operands) => {
                let (operands, axes) = self.aligned(operands)?;
                (self.builder.add(op, &operands)?, axes)
            }
            Term::Load(input, ref indices) => {
                return match self.strides(term) {
                    Some(strides) => self.view(self.inputs[input], &strides),
                    None => self.gather(self.inputs[input], indices),
                };
            }
        };
        Ok(Spread { value, axes })
    }

    /// Those of a load that stays within its tensor, and that walks no two of its axes at once.
    fn strides(&self, term: &Term) -> Option<Vec<Stride>> {
        let Term::Load(input, indices) = term else { return None };
        let mut strides: Vec<Stride> = Vec::new();
        for (&index, &extent) in indices.iter().zip(self.definition.inputs[*input].shape()) {
            let index = self.indices[index].as_ref()?;
            let Interval { least: start, greatest: last } = index.bounds();
            let (axis, count, step) = match *index.terms() {
                [] => (None, 1, 1),
                [(Atom::Var { id, extent }, step)] => (Some(id as usize), extent as usize, step),
                _ => return None,
            };
            if start < 0 || last >= extent as i64 || strides.iter().any(|other| axis.is_some() && other.axis == axis) {
                return None;
            }
            let slice = SliceAxis { start: start as usize, count, stride: step.unsigned_abs() as usize };
            strides.push(Stride { slice, axis, is_reversed: step < 0 });
        }
        Some(strides)
    }

    fn view(&mut self, mut value: Value, strides: &[Stride]) -> Result<Spread> {
        let axes: Dims = strides.iter().filter_map(|stride| stride.axis).collect();
        let reversed: Dims = (0..strides.len()).filter(|&axis| strides[axis].is_reversed).collect();
        value = self.builder.slice(value, strides.iter().map(|stride| stride.slice).enumerate())?;
        value = self.builder.reverse(value, &reversed)?;
        value = self.builder.reshape(value, &self.shape(&axes))?;
        self.sorted(value, &axes)
    }

    fn gather(&mut self, tensor: Value, indices: &[usize]) -> Result<Spread> {
        let (mut components, axes) = self.aligned(indices)?;
        if components.len() > 1 {
            components[0] = self.builder.stack(&components, axes.len())?;
        }
        let dims = GatherDims::of_elements(indices.len(), axes.len());
        Ok(Spread { value: self.builder.add(Op::Gather(Box::new(dims)), &[tensor, components[0]])?, axes })
    }

    fn reduce(&mut self, reduction: Reduction, term: &Spread, reduced: &[usize]) -> Result<Spread> {
        let (dtype, mut axes) = (self.definition.formula.value_dtype(), union([&term.axes[..], reduced]));
        let initial = reduction.initial(dtype).expect("no reduction is made without one");
        let terms = self.broadcast(term, &axes)?;
        let mut value = self.builder.reduce_by(reduction.op(), terms, initial, &positions(reduced, &axes))?;
        axes.truncate(axes.len() - reduced.len());
        if let Reduction::Narrowing(_, narrow) = reduction {
            value = self.builder.convert(value, narrow)?;
        }
        Ok(Spread { value, axes })
    }

    /// The axes that both operands keep are a batch.
    fn dot(&mut self, sides: &[Spread], reduced: &[usize]) -> Result<Spread> {
        let kept = |side: &Spread| side.axes.iter().copied().filter(|axis| !reduced.contains(axis)).collect::<Dims>();
        // The one with the last axis goes on the right, so that the product needs no transposing if it can do without.
        let mut sides = [&sides[0], &sides[1]];
        sides.sort_by_key(|side| kept(side).last().copied());
        let kept = sides.map(kept);
        let batch: Dims = kept[0].iter().copied().filter(|axis| kept[1].contains(axis)).collect();
        let axes = kept.each_ref().map(|own| union([&own[..], reduced]));
        let operands = [self.broadcast(sides[0], &axes[0])?, self.broadcast(sides[1], &axes[1])?];
        let [batch_positions, contracting] =
            [&batch[..], reduced].map(|some| axes.each_ref().map(|all| positions(some, all)));
        let product = self.builder.add(
            Op::Dot(Box::new(DotDims { batch: batch_positions, contracting, accumulator: None, word: None })),
            &operands,
        )?;
        let free = kept.iter().flatten().filter(|axis| !batch.contains(axis));
        self.sorted(product, &batch.iter().chain(free).copied().collect::<Dims>())
    }
}
