//! Works out the small integer tensors that give shapes, where they depend on constants alone.

use braze_ir::{
    BinaryOp, Direction, Elementwise, Graph, Literal, Node, Op, TensorType, UnaryOp, Value, row_major_strides,
};
use std::collections::BTreeMap;

/// These bound the work for one operand.
const MAX_ELEMENTS: usize = 256;
const MAX_NODES: usize = 256;

/// The value, if it is a small tensor of integers or bools that a few simple ops make from constants.
pub(super) fn evaluate(graph: &Graph, root: Value) -> Option<Literal> {
    let mut known: BTreeMap<Value, Option<Literal>> = BTreeMap::new();
    let mut pending = vec![root];
    while let Some(value) = pending.pop() {
        let ty = graph.ty(value);
        if ty.dtype.is_float() || ty.dtype.is_complex() || ty.elements() > MAX_ELEMENTS || known.len() > MAX_NODES {
            return None;
        }
        if known.insert(value, None).is_none() {
            pending.extend_from_slice(sources(graph, value));
        }
    }
    // Values ascend in the order of their definitions.
    for value in known.keys().copied().collect::<Vec<_>>() {
        let (node, ty) = (graph.definition(value), graph.ty(value));
        let operands =
            sources(graph, value).iter().map(|operand| known[operand].as_ref()).collect::<Option<Vec<_>>>()?;
        let elements = (0..ty.elements()).map(|position| element(node, ty, &operands, position));
        let elements = elements.collect::<Option<Vec<_>>>()?;
        known.insert(value, Some(Literal::from_fn(ty.clone(), |position| elements[position] as u64)));
    }
    known.remove(&root)?
}

/// The operands that a value is made from.
fn sources(graph: &Graph, value: Value) -> &[Value] {
    let node = graph.definition(value);
    match node.op {
        Op::Materialize => &node.operands[value.index() - node.result(0).index()..][..1],
        _ => &node.operands,
    }
}

fn element(node: &Node, ty: &TensorType, operands: &[&Literal], position: usize) -> Option<i128> {
    let strides = row_major_strides(&ty.shape);
    let index = |axis: usize| position / strides[axis] % ty.shape[axis];
    let read = |operand: &Literal, index: &dyn Fn(usize) -> usize| {
        let strides = row_major_strides(&operand.ty().shape);
        operand.get(strides.iter().enumerate().map(|(axis, stride)| index(axis) * stride).sum()).to_i128()
    };
    match (&node.op, operands) {
        (Op::Constant(literal), _) => Some(literal.get(position).to_i128()),
        (&Op::Iota { axis, .. }, _) => Some(index(axis) as i128),
        (Op::Materialize | Op::Reshape(_), [operand]) => Some(operand.get(position).to_i128()),
        (Op::Broadcast { axes, .. }, [operand]) => {
            Some(read(operand, &|axis| index(axes[axis]) % operand.ty().shape[axis]))
        }
        (Op::Slice(axes), [operand]) => Some(read(operand, &|axis| axes[axis].start + index(axis) * axes[axis].stride)),
        (&Op::Concatenate(joined), _) => {
            let mut rest = index(joined);
            for operand in operands {
                match rest.checked_sub(operand.ty().shape[joined]) {
                    Some(beyond) => rest = beyond,
                    None => return Some(read(operand, &|axis| if axis == joined { rest } else { index(axis) })),
                }
            }
            None
        }
        (&Op::Elementwise(op), _) => {
            let numbers: Vec<_> = operands.iter().map(|operand| operand.get(position).to_i128()).collect();
            let number = arithmetic(op, &numbers)?;
            Some(if ty.dtype.is_integer() { number } else { (number != 0).into() })
        }
        _ => None,
    }
}

/// The caller wraps the result to its dtype.
fn arithmetic(op: Elementwise, operands: &[i128]) -> Option<i128> {
    Some(match (op, operands) {
        (Elementwise::Convert(_), &[x]) => x,
        (Elementwise::Unary(UnaryOp::Abs), &[x]) => x.abs(),
        (Elementwise::Unary(UnaryOp::Negate), &[x]) => -x,
        (Elementwise::Unary(UnaryOp::Sign), &[x]) => x.signum(),
        (Elementwise::Select, &[condition, x, y]) => [y, x][usize::from(condition != 0)],
        (Elementwise::Compare { direction, .. }, &[x, y]) => i128::from(match direction {
            Direction::Eq => x == y,
            Direction::Ne => x != y,
            Direction::Lt => x < y,
            Direction::Le => x <= y,
            Direction::Gt => x > y,
            Direction::Ge => x >= y,
        }),
        (Elementwise::Binary(op), &[x, y]) => match op {
            BinaryOp::Add => x + y,
            BinaryOp::Subtract => x - y,
            BinaryOp::Multiply => x.wrapping_mul(y),
            BinaryOp::Divide => x.checked_div(y)?,
            BinaryOp::Remainder => x.checked_rem(y)?,
            BinaryOp::Max => x.max(y),
            BinaryOp::Min => x.min(y),
            BinaryOp::And => x & y,
            BinaryOp::Or => x | y,
            BinaryOp::Xor => x ^ y,
            _ => return None,
        },
        _ => return None,
    })
}
