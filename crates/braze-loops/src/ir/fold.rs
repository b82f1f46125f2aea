//! Identities of integer and bit operations. Float arithmetic is never touched.

use super::{Binary, Condition, Element, Function, Op, Shift, Sign, Type, Unary, Value};

pub(super) enum Folded {
    Unchanged,
    Value(Value),
    Constant(u64),
    /// A simpler op of the same type.
    Op(Op),
}

pub(super) fn fold(function: &Function, op: Op, ty: Type) -> Folded {
    // Sign-extended, so that a mask of any width is -1.
    let known = |value: Value| match *function.op(value) {
        Op::Constant(bits) => Some(function.ty(value).element.signed(bits)),
        _ => None,
    };
    let constant = |value: Option<i64>| value.map_or(Folded::Unchanged, |value| Folded::Constant(value as u64));
    let is_integer = |value: Value| !function.ty(value).element.is_float();
    match op {
        // As between one unsigned maximum and the next.
        Op::Binary(Binary::Xor, a, b)
            if let Op::Binary(Binary::Xor, original, same) = *function.op(a)
                && same == b =>
        {
            Folded::Value(original)
        }
        Op::Binary(op, a, b) => fold_binary(op, ty.element, [a, b], [known(a), known(b)]),
        Op::Unary(Unary::FromF16, a) => match *function.op(a) {
            Op::Unary(Unary::ToF16, unrounded) => Folded::Op(Op::Unary(Unary::RoundToF16, unrounded)),
            _ => Folded::Unchanged,
        },
        Op::ShiftBy(_, a, 0) => Folded::Value(a),
        Op::ShiftBy(shift, a, amount) => constant(known(a).map(|a| match shift {
            Shift::Left => a << amount,
            Shift::RotateLeft if ty.element == Element::I32 => (a as i32).rotate_left(amount.into()).into(),
            Shift::RotateLeft => a.rotate_left(amount.into()),
            Shift::RightArithmetic => a >> amount,
            Shift::RightLogical => ((a as u64 & ty.element.all_ones()) >> amount) as i64,
        })),
        // A bool that was stored and loaded again.
        Op::Compare(Condition::Ne, a, b) if is_integer(a) && known(b) == Some(0) && known(a).is_none() => {
            match *function.op(a) {
                Op::Select(mask, set, clear) if (known(set), known(clear)) == (Some(1), Some(0)) => Folded::Value(mask),
                _ => Folded::Unchanged,
            }
        }
        Op::Compare(condition, a, b) if is_integer(a) => constant(known(a).zip(known(b)).map(|(a, b)| {
            -i64::from(match condition {
                Condition::Eq => a == b,
                Condition::Ne => a != b,
                Condition::Lt => a < b,
                Condition::Le => a <= b,
            })
        })),
        Op::Select(_, set, clear) | Op::Detour { usual: clear, rare: set, .. } if set == clear => Folded::Value(set),
        Op::Select(mask, set, clear) | Op::Detour { condition: mask, usual: clear, rare: set } => match known(mask) {
            Some(mask) => Folded::Value(if mask == 0 { clear } else { set }),
            None => Folded::Unchanged,
        },
        Op::Bitcast(a) | Op::Convert(a) if function.ty(a) == ty => Folded::Value(a),
        Op::Bitcast(a) => match *function.op(a) {
            Op::Bitcast(original) if function.ty(original) == ty => Folded::Value(original),
            Op::Constant(bits) => regrouped(bits, function.ty(a).element, ty.element),
            _ => Folded::Unchanged,
        },
        Op::Extend { value, sign: Sign::Signed, .. } => constant(known(value)),
        Op::Extend { value, sign: Sign::Unsigned, .. } => {
            constant(known(value).map(|bits| bits & function.ty(value).element.all_ones() as i64))
        }
        // What the range holds stays as it is.
        Op::Saturate(sign, a, b) if a == b => constant(known(a).filter(|&a| match sign {
            Sign::Signed => ty.element.signed(a as u64) == a,
            Sign::Unsigned => a as u64 <= ty.element.all_ones(),
        })),
        Op::Convert(a) | Op::Widen { value: a, .. } if is_integer(a) && !ty.element.is_float() => constant(known(a)),
        Op::Splat(a) => constant(known(a)),
        Op::Extract { vector, lane } => match *function.op(vector) {
            Op::Splat(scalar) => Folded::Value(scalar),
            Op::Insert { lane: inserted, scalar, .. } if inserted == lane => Folded::Value(scalar),
            Op::Insert { vector, .. } => Folded::Op(Op::Extract { vector, lane }),
            _ => constant(known(vector)),
        },
        Op::Shuffle { a, mask, .. } if (0..).zip(mask.iter()).all(|(at, from)| from.is_none_or(|from| from == at)) => {
            Folded::Value(a)
        }
        _ => Folded::Unchanged,
    }
}

/// The vector of `I32` that an op tests for lying between two constants, and those constants.
pub(super) fn range_test(function: &Function, op: Op) -> Option<(Value, [Value; 2])> {
    let Op::Binary(Binary::And, a, b) = op else { return None };
    let (&Op::Compare(Condition::Le, least, tested), &Op::Compare(Condition::Le, same, greatest)) =
        (function.op(a), function.op(b))
    else {
        return None;
    };
    let (&Op::Constant(low), &Op::Constant(high)) = (function.op(least), function.op(greatest)) else { return None };
    let ty = function.ty(tested);
    (same == tested && ty.is_vector && ty.element == Element::I32 && low as i32 <= high as i32)
        .then_some((tested, [least, greatest]))
}

/// A constant vector as one of another element, if its lanes are then still equal.
fn regrouped(bits: u64, from: Element, to: Element) -> Folded {
    let repeated = |bits: u64, element: Element| bits * (u64::MAX / element.all_ones());
    let word = repeated(bits, from);
    if repeated(word & to.all_ones(), to) == word { Folded::Constant(word) } else { Folded::Unchanged }
}

fn fold_binary(op: Binary, element: Element, [a, b]: [Value; 2], known: [Option<i64>; 2]) -> Folded {
    if element.is_float() && !matches!(op, Binary::And | Binary::Or | Binary::Xor | Binary::AndNot) {
        return Folded::Unchanged;
    }
    match (op, known) {
        (_, [Some(a), Some(b)]) => Folded::Constant(match op {
            Binary::Add => a.wrapping_add(b),
            Binary::Sub => a.wrapping_sub(b),
            Binary::Mul => a.wrapping_mul(b),
            Binary::Min => a.min(b),
            Binary::Max => a.max(b),
            Binary::And => a & b,
            Binary::Or => a | b,
            Binary::Xor => a ^ b,
            Binary::AndNot => !a & b,
            Binary::Div | Binary::DivUnsigned | Binary::Shift(_) => return Folded::Unchanged,
            Binary::MulHigh(_) | Binary::MulHalves(_) | Binary::MulPairs => return Folded::Unchanged,
        } as u64),
        (Binary::Add | Binary::Sub | Binary::Or | Binary::Xor, [_, Some(0)])
        | (Binary::Mul, [_, Some(1)])
        | (Binary::And, [_, Some(-1)])
        | (Binary::Mul | Binary::And, [Some(0), _])
        | (Binary::Or, [Some(-1), _]) => Folded::Value(a),
        (Binary::Add | Binary::Or | Binary::Xor | Binary::AndNot, [Some(0), _])
        | (Binary::Mul, [Some(1), _])
        | (Binary::And, [Some(-1), _])
        | (Binary::Mul | Binary::And | Binary::AndNot, [_, Some(0)])
        | (Binary::Or, [_, Some(-1)]) => Folded::Value(b),
        _ => Folded::Unchanged,
    }
}
