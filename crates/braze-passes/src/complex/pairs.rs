//! Keeps the parts of complex elements together where they are only moved.
//!
//! Memory holds *pairs*: a real tensor with a last axis of 2. Taking those apart, moving each part and putting them
//! together again costs several times a copy. So an op that only moves elements is also applied to the pairs of its
//! operands, where those are at hand. Each reader takes the form that it needs, and the other is left as dead code.

use super::Parts;
use crate::simplify::Simplifier;
use braze_ir::formula::Emit;
use braze_ir::{Graph, Node, Op, Padding, Result, SliceAxis, Value, Values};
use rustc_hash::FxHashMap;

/// Fewer elements are a few vectors, whose lanes move by shuffles in any case.
const MIN_ELEMENTS: usize = 32;
/// JAX wraps each indexing of a scan, and each transform, in a function of a few ops.
const MAX_WRAPPER_NODES: usize = 32;

/// Which form of a value is computed from the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// The parts are read from the pairs.
    Pairs,
    /// Each is computed on its own.
    Both,
}

/// The pairs that are at hand in one graph, by their parts.
#[derive(Default)]
pub(super) struct KnownPairs(FxHashMap<Parts, (Value, Origin)>);

impl KnownPairs {
    pub fn insert(&mut self, parts: &[Value], pairs: Value, origin: Origin) {
        self.0.entry(Parts::from_slice(parts)).or_insert((pairs, origin));
    }

    fn get(&self, parts: &Parts) -> Option<(Value, Origin)> {
        self.0.get(parts).copied()
    }

    pub fn lie_as_pairs(&self, parts: &Parts) -> bool {
        matches!(self.get(parts), Some((_, Origin::Pairs)))
    }

    /// Those at hand, or else new ones.
    pub fn pairs(&self, cx: &mut Simplifier, parts: &Parts) -> Result<Value> {
        match self.get(parts) {
            Some((pairs, _)) => Ok(pairs),
            None => cx.stack(parts, cx.rank(parts[0])),
        }
    }

    pub fn split(&mut self, cx: &mut Simplifier, pairs: Value) -> Result<Parts> {
        let axis = cx.rank(pairs) - 1;
        let parts: Parts = (0..2).map(|part| cx.pick(pairs, &[axis], &[part])).collect::<Result<_>>()?;
        if cx.elements(parts[0]) >= MIN_ELEMENTS {
            self.insert(&parts, pairs, Origin::Pairs);
        }
        Ok(parts)
    }

    /// The parts that an op gives which only moves elements.
    pub fn moved(&mut self, cx: &mut Simplifier, op: &Op, operands: &[Parts]) -> Result<Values> {
        let pairs = self.moved_pairs(cx, op, operands)?;
        // This spares a scan from taking all its inputs apart before it starts.
        if let (Op::DynamicSlice(_), Some(pairs), Some((_, Origin::Pairs))) = (op, pairs, self.get(&operands[0])) {
            return Ok(self.split(cx, pairs)?.into_iter().collect());
        }
        let parts = super::ops::each_part(cx, op, operands)?;
        pairs.into_iter().for_each(|pairs| self.insert(&parts, pairs, Origin::Both));
        Ok(parts)
    }

    fn moved_pairs(&self, cx: &mut Simplifier, op: &Op, operands: &[Parts]) -> Result<Option<Value>> {
        let is_uniform = |parts: &Parts| parts[0] == parts[1] && cx.splat_element(parts[0]).is_some();
        let is_known = |parts: &Parts| self.get(parts).is_some();
        let is_at_hand = match op {
            Op::Concatenate(_) => {
                operands.iter().any(is_known) && operands.iter().all(|piece| is_known(piece) || is_uniform(piece))
            }
            Op::Pad(_) => is_known(&operands[0]) && is_uniform(&operands[1]),
            _ => is_known(&operands[0]),
        };
        let is_empty = operands.iter().any(|parts| cx.is_empty(parts[0]));
        let Some(op) = (is_at_hand && !is_empty).then(|| on_pairs(cx, op, operands)).flatten() else { return Ok(None) };
        let mut inputs = Values::new();
        for (number, parts) in operands.iter().enumerate() {
            let is_filler = number == 1 && matches!(op, Op::Pad(_));
            inputs.push(if parts.len() == 1 || is_filler { parts[0] } else { self.pairs(cx, parts)? });
        }
        if let Op::DynamicSlice(_) | Op::DynamicUpdateSlice = op {
            inputs.push(cx.full_like(inputs[inputs.len() - 1], 0.0)?);
        }
        cx.emit(&op, &inputs).map(Some)
    }

    /// By operand of a loop: whether its pairs go in beside its parts. They do for what a scan reads and fills.
    pub fn for_loop(&self, body: &Graph, operands: &[Parts]) -> Vec<Option<Origin>> {
        let origin = |(position, parts): (usize, &Parts)| {
            let (parameter, known) = (body.parameters()[position], self.get(parts).map(|(_, origin)| origin));
            let ty = body.ty(parameter);
            match body.results().get(position).filter(|&&result| result != parameter) {
                _ if !ty.dtype.is_complex() || ty.elements() < MIN_ELEMENTS => None,
                None => known,
                Some(&result) => (updated_base(body, result) == parameter).then_some(Origin::Both),
            }
        };
        operands.iter().enumerate().map(origin).collect()
    }
}

/// Whether a callee is small enough to be inlined at once, which lets pairs through.
pub(super) fn is_wrapper(callee: &Graph) -> bool {
    callee.nodes().len() <= MAX_WRAPPER_NODES && callee.nodes().iter().all(|node| node.op.regions().next().is_none())
}

/// What `value` is an update of, or itself.
fn updated_base(graph: &Graph, value: Value) -> Value {
    match graph.definition(value) {
        Node { op: Op::DynamicUpdateSlice, operands, .. } => operands[0],
        node @ Node { op: Op::Call(callee), operands, .. } if is_wrapper(callee) => {
            let base = updated_base(callee, callee.results()[value.index() - node.result(0).index()]);
            callee.parameters().iter().position(|&parameter| parameter == base).map_or(value, |at| operands[at])
        }
        _ => value,
    }
}

/// The op with one more axis at the end, which it leaves whole.
fn on_pairs(cx: &Simplifier, op: &Op, operands: &[Parts]) -> Option<Op> {
    let (mut op, rank) = (op.clone(), cx.rank(operands[0][0]));
    match &mut op {
        Op::Reverse(_) | Op::Concatenate(_) => {}
        // The new start takes the dtype of the others.
        Op::DynamicUpdateSlice if rank > 0 => {}
        Op::DynamicSlice(sizes) if rank > 0 => sizes.push(2),
        Op::Reshape(shape) => shape.push(2),
        Op::Transpose(permutation) => permutation.push(rank),
        Op::Slice(axes) => axes.push(SliceAxis { start: 0, count: 2, stride: 1 }),
        Op::Pad(padding) => padding.push(Padding::default()),
        Op::Broadcast { shape, axes } => {
            axes.push(shape.len());
            shape.push(2);
        }
        Op::Gather(dims) => {
            let indices_rank = cx.rank(operands[1][0]);
            let batch_rank = indices_rank - usize::from(dims.index_vector_dim < indices_rank);
            dims.offset_dims.push(batch_rank + dims.offset_dims.len());
            dims.slice_sizes.push(2);
        }
        _ => return None,
    }
    Some(op)
}
