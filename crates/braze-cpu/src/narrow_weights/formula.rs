//! Reads how an operand is computed from narrow weights, such as `convert(q) * broadcast(scale)`, through any views.

use crate::matmul::MAX_WIDENING_COST;
use braze_fusion::index::gcd;
use braze_ir::formula::Emit;
use braze_ir::{Dims, Elementwise, Graph, Interval, Metadata, Node, Op, Result, SliceAxis, Value, row_major_strides};
use braze_passes::prepare::Constants;
use braze_passes::simplify::Simplifier;

/// Bounds the search. Dequantizing by a scale and a zero point takes about ten.
const MAX_NODES: usize = 24;
/// How far beneath a leaf its runs and its range are looked for.
const MAX_DEPTH: usize = 6;
/// Of all the ops, which leaves room for taking nibbles out of their words.
const MAX_COST: u32 = MAX_WIDENING_COST - 6;

/// All its values have one shape.
pub struct Formula {
    /// Each comes after its operands, and the last is the result.
    pub terms: Vec<Term>,
}

pub enum Term {
    /// Holds the rank-0 value.
    Splat(Value),
    Leaf(Leaf),
    Apply(Elementwise, Vec<usize>, Metadata),
}

/// A value that is loaded.
pub struct Leaf {
    pub value: Value,
    /// By axis: a divisor of the extent, such that the elements of each aligned run of that length are equal.
    pub runs: Dims,
    /// If each element fits four bits: whether those are signed.
    pub nibble_is_signed: Option<bool>,
}

impl Formula {
    /// That of `operand` after `views`, unless it is too long.
    pub fn of(cx: &mut Simplifier, constants: &Constants, operand: Value, views: &[Op]) -> Result<Option<Self>> {
        let mut reader = Reader { cx, constants, terms: Vec::new(), nodes: 0, cost: 0 };
        reader.read(operand, views)?;
        Ok((reader.nodes <= MAX_NODES && reader.cost <= MAX_COST).then_some(Self { terms: reader.terms }))
    }

    pub fn leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.terms.iter().filter_map(|term| if let Term::Leaf(leaf) = term { Some(leaf) } else { None })
    }
}

struct Reader<'a> {
    cx: &'a mut Simplifier,
    constants: &'a Constants,
    terms: Vec<Term>,
    nodes: usize,
    cost: u32,
}

impl Reader<'_> {
    /// Adds the terms of `value` after `views`, and gives the position of the last.
    fn read(&mut self, value: Value, views: &[Op]) -> Result<usize> {
        self.nodes += 1;
        let (graph, node) = (self.cx.builder.graph(), self.cx.definition(value).clone());
        let nibble_is_signed = nibble_is_signed(graph, value);
        let is_widened = nibble_is_signed.is_none() && self.constants.is_widened(graph, value);
        let term = match (self.cx.splat_element(value), &node.op) {
            (Some(element), _) => Term::Splat(element),
            _ if self.nodes > MAX_NODES => return Ok(0),
            (_, Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_)) => {
                return self.read(node.operands[0], &[std::slice::from_ref(&node.op), views].concat());
            }
            (_, &Op::Elementwise(op)) if is_widened => {
                self.cost += op.cost();
                let operands = node.operands.iter().map(|&operand| self.read(operand, views));
                Term::Apply(op, operands.collect::<Result<_>>()?, node.metadata())
            }
            _ => {
                let (mut value, mut runs) = (value, runs_of(graph, value, MAX_DEPTH));
                for view in views {
                    runs = runs_after(view, &self.cx.shape(value), &runs);
                    value = self.cx.emit(view, &[value])?;
                }
                Term::Leaf(Leaf { value, runs, nibble_is_signed })
            }
        };
        self.terms.push(term);
        Ok(self.terms.len() - 1)
    }
}

/// The runs of a value, as far as `depth` views tell.
fn runs_of(graph: &Graph, value: Value, depth: usize) -> Dims {
    match graph.definition(value) {
        Node {
            op: op @ (Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_)), operands, ..
        } if depth > 0 => runs_after(op, &graph.ty(operands[0]).shape, &runs_of(graph, operands[0], depth - 1)),
        _ => Dims::from_elem(1, graph.ty(value).rank()),
    }
}

/// Those of a view's result, given the shape and the runs of its operand.
fn runs_after(view: &Op, shape: &[usize], runs: &[usize]) -> Dims {
    match view {
        Op::Broadcast { shape: new_shape, axes } => {
            let mut new_runs = new_shape.clone();
            (0..shape.len()).filter(|&old| shape[old] > 1).for_each(|old| new_runs[axes[old]] = runs[old]);
            new_runs
        }
        Op::Transpose(permutation) => permutation.iter().map(|&axis| runs[axis]).collect(),
        Op::Slice(axes) => {
            let run = |(axis, &SliceAxis { start, count, stride }): (usize, &SliceAxis)| match stride {
                _ if runs[axis] == shape[axis] => count,
                1 => gcd(gcd(runs[axis], start), count),
                _ => 1,
            };
            axes.iter().enumerate().map(run).collect()
        }
        // A run is a digit of the flat position that the element does not depend on. So is any part of that digit.
        Op::Reshape(new_shape) => {
            let digits = row_major_strides(shape).into_iter().zip(runs).map(|(step, run)| (step, step * run));
            let digits: Vec<_> = digits.collect();
            let run = |(step, &extent): (usize, &usize)| {
                let mut end = step;
                for &(low, high) in digits.iter().rev() {
                    if end.is_multiple_of(low) && high.is_multiple_of(end) {
                        end = high;
                    }
                }
                gcd(end / step, extent)
            };
            row_major_strides(new_shape).into_iter().zip(new_shape).map(run).collect()
        }
        _ => unreachable!("only those views are read through"),
    }
}

fn nibble_is_signed(graph: &Graph, value: Value) -> Option<bool> {
    let values = graph.ty(value).dtype.is_integer().then(|| interval(graph, value, MAX_DEPTH))?;
    let kinds = [(false, Interval::new(0, 15)), (true, Interval::new(-8, 7))];
    kinds.into_iter().find(|(_, nibbles)| nibbles.contains(values)).map(|(is_signed, _)| is_signed)
}

/// That of an integer, as far as `depth` ops tell.
fn interval(graph: &Graph, value: Value, depth: usize) -> Interval {
    let (node, dtype) = (graph.definition(value), graph.ty(value).dtype);
    let is_integer = |&operand: &Value| graph.ty(operand).dtype.is_integer();
    let operands = || node.operands.iter().map(|&operand| interval(graph, operand, depth - 1));
    match &node.op {
        Op::Constant(literal) if literal.ty().elements() == 1 => Interval::point(literal.get(0).to_i128()),
        _ if depth == 0 || node.operands.len() > 8 || !node.operands.iter().all(is_integer) => {
            Interval::of_dtype(dtype)
        }
        Op::Elementwise(op) => {
            let last = node.operands[node.operands.len() - 1];
            Interval::of_op(*op, graph.ty(last).dtype, &Vec::from_iter(operands()))
        }
        op if op.is_view() || matches!(op, Op::Concatenate(_)) => {
            operands().reduce(Interval::hull).expect("it has an operand")
        }
        _ => Interval::of_dtype(dtype),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use braze_ir::unravel;

    #[test]
    fn the_runs_of_a_reshaped_value_hold_equal_elements() {
        let shapes: [&[usize]; 7] = [&[72], &[6, 12], &[12, 6], &[8, 9], &[3, 4, 6], &[2, 1, 36], &[9, 2, 4]];
        let mut longest = 1;
        for (old, new) in shapes.into_iter().flat_map(|old| shapes.map(|new| (old, new))) {
            for divisor in [1, 2, 3, 4, 6, 72] {
                for still in 0..old.len() {
                    let run =
                        |(axis, &extent): (usize, &usize)| if axis == still { extent } else { gcd(divisor, extent) };
                    let runs: Dims = old.iter().enumerate().map(run).collect();
                    let cell = |flat, shape, runs: &[usize]| -> Vec<usize> {
                        unravel(flat, shape).iter().zip(runs).map(|(at, run)| at / run).collect()
                    };
                    let new_runs = runs_after(&Op::Reshape(new.into()), old, &runs);
                    longest = longest.max(new_runs.iter().product());
                    for (a, b) in (0..72).flat_map(|a| (0..a).map(move |b| (a, b))) {
                        let is_sound = cell(a, new, &new_runs) != cell(b, new, &new_runs)
                            || cell(a, old, &runs) == cell(b, old, &runs);
                        assert!(is_sound, "{old:?} in runs of {runs:?} gives {new:?} in runs of {new_runs:?}");
                    }
                }
            }
        }
        assert_eq!(
            (longest, &runs_after(&Op::Reshape([12, 6][..].into()), &[3, 4, 6], &[1, 4, 1])[..]),
            (72, &[4, 1][..])
        );
    }
}
