//! Expands each elementwise op of the graph IR, in each dtype, into [`Arithmetic`].
//!
//! A bool is a mask. An integer narrower than 32 bits is an `I32`, extended according to its sign. A float narrower
//! than 32 bits is an `I32` that holds its bits, extended with zeros, so that moving it changes nothing.
//! The ops that [`narrowest_element`] names take such values in `I8` or `I16` too.

mod byte_float;
mod convert;
mod float;
mod format;
mod integer;
mod lane;
mod math;
mod words;

use crate::arithmetic::{Arithmetic, Lanes};
use crate::ir::{Condition, Element, Storage};
use braze_ir::{BinaryOp, DType, Direction, Elementwise, Kind, Scalar, UnaryOp};
use format::Format;
use lane::{Lane, Mask};
use std::cell::RefCell;

/// The register element that a dtype loads into, and its form in memory.
pub fn representation(dtype: DType) -> (Element, Storage) {
    match dtype {
        DType::I8 => (Element::I32, Storage::I8),
        DType::I16 => (Element::I32, Storage::I16),
        DType::U16 | DType::F16 | DType::BF16 => (Element::I32, Storage::U16),
        DType::I32 | DType::U32 => (Element::I32, Storage::Full),
        DType::I64 | DType::U64 => (Element::I64, Storage::Full),
        DType::F32 => (Element::F32, Storage::Full),
        DType::F64 => (Element::F64, Storage::Full),
        // Complex numbers are split into their parts before they reach a kernel.
        _ => (Element::I32, Storage::U8),
    }
}

/// The narrowest element that holds a dtype, or `I32` for one that is not narrow or that does not fill its bytes.
pub fn own_element(dtype: DType) -> Element {
    if dtype == DType::Bool || matches!(dtype.bits(), 8 | 16) {
        Element::integer_of(dtype.bytes())
    } else {
        Element::I32
    }
}

/// The narrowest element in which `op` can take and give narrow dtypes. Its last operand is of `dtype`, and may be
/// `known`.
pub fn narrowest_element(op: Elementwise, dtype: DType, known: Option<Scalar>) -> Element {
    let own = own_element(dtype);
    let has_narrow_form = match op {
        Elementwise::Convert(to) if dtype == to || dtype == DType::Bool || !(dtype.is_float() || to.is_float()) => {
            return std::cmp::max_by_key(own, own_element(to), |element| element.bytes());
        }
        Elementwise::Select => true,
        Elementwise::Bitcast(to) => to.bits() == dtype.bits(),
        Elementwise::Unary(UnaryOp::Abs | UnaryOp::Negate) => !dtype.is_float() || dtype.bits() == 16,
        _ if dtype.is_float() => false,
        Elementwise::Binary(BinaryOp::Divide | BinaryOp::Remainder) => known.is_some_and(|by| by.to_i128() > 0),
        Elementwise::Binary(op) => op != BinaryOp::MulHi,
        Elementwise::Unary(_) | Elementwise::Compare { .. } => true,
        Elementwise::Convert(_) | Elementwise::Fma | Elementwise::MultiplyAdd(_) => false,
        Elementwise::ReducePrecision { .. } | Elementwise::Threefry { .. } => false,
    };
    if has_narrow_form { own } else { Element::I32 }
}

pub fn constant(arithmetic: &mut dyn Arithmetic, scalar: Scalar) -> Lanes {
    let (element, _) = representation(scalar.dtype());
    match scalar.dtype().kind() {
        Kind::Bool => arithmetic.mask(scalar.bits() != 0),
        Kind::Signed => arithmetic.constant(element, scalar.to_i128() as u64),
        _ => arithmetic.constant(element, scalar.bits()),
    }
}

/// Applies `op` to well-typed operands, the last of which is of `dtype`.
pub fn apply(arithmetic: &mut dyn Arithmetic, op: Elementwise, dtype: DType, operands: &[Lanes]) -> Lanes {
    apply_in(arithmetic, Element::I32, op, dtype, operands)
}

/// The same, with narrow dtypes in lanes of `narrow`, which is the [`narrowest_element`] or `I32`. An op on bools alone
/// takes any.
pub fn apply_in(
    arithmetic: &mut dyn Arithmetic,
    narrow: Element,
    op: Elementwise,
    dtype: DType,
    operands: &[Lanes],
) -> Lanes {
    let builder = RefCell::new(arithmetic as &mut dyn Arithmetic);
    let lanes: [Lane; 4] = std::array::from_fn(|at| Lane { builder: &builder, value: operands[at % operands.len()] });
    expand(narrow, op, dtype, &lanes[..operands.len()]).value
}

fn expand<'a>(narrow: Element, op: Elementwise, dtype: DType, operands: &[Lane<'a>]) -> Lane<'a> {
    match (op, dtype.kind(), operands) {
        // `Not` is the only unary op on bools.
        (Elementwise::Unary(_), Kind::Bool, &[x]) => (!Mask(x)).0,
        (Elementwise::Unary(op), Kind::Float, &[x]) => float::unary(op, x, dtype),
        (Elementwise::Unary(op), _, &[x]) => integer::unary(op, x, dtype),
        (Elementwise::Binary(op), Kind::Bool, &[a, b]) => logic(op, Mask(a), Mask(b)).0,
        (Elementwise::Binary(op), Kind::Float, &[a, b]) => float::binary(op, a, b, dtype),
        (Elementwise::Binary(op), _, &[a, b]) => integer::binary(op, a, b, dtype),
        (Elementwise::Fma, _, &[a, b, c]) => {
            let [a, b, c] = [a, b, c].map(|x| convert::widen(x, dtype));
            convert::round_to(a.fma(b, c), dtype)
        }
        (Elementwise::MultiplyAdd(word), _, &[a, b, c]) => words::multiply_add(word, [a, b], c),
        (Elementwise::Compare { direction, total_order }, _, &[a, b]) => compare(direction, total_order, a, b, dtype).0,
        (Elementwise::Select, _, &[mask, set, clear]) => Mask(mask).select(set, clear),
        (Elementwise::Convert(to), _, &[x]) => convert::convert_in(narrow, x, dtype, to),
        (Elementwise::Bitcast(to), _, &[x]) => convert::bitcast(x, dtype, to),
        (Elementwise::ReducePrecision { exponent_bits, mantissa_bits }, _, &[x]) => {
            let reduced = Format { exponent_bits: exponent_bits.into(), mantissa_bits: mantissa_bits.into() };
            float::reduce_precision(x, dtype, reduced)
        }
        (Elementwise::Threefry { second_word }, _, &[key_0, key_1, counter_0, counter_1]) => {
            integer::threefry([key_0, key_1], [counter_0, counter_1])[usize::from(second_word)]
        }
        _ => unreachable!("{} does not take {} operands", op.name(), operands.len()),
    }
}

fn logic<'a>(op: BinaryOp, a: Mask<'a>, b: Mask<'a>) -> Mask<'a> {
    match op {
        BinaryOp::Or | BinaryOp::Add | BinaryOp::Max => a | b,
        BinaryOp::And | BinaryOp::Multiply | BinaryOp::Min => a & b,
        BinaryOp::Xor => a ^ b,
        _ => unreachable!("{} does not take bools", op.name()),
    }
}

fn compare<'a>(direction: Direction, total_order: bool, a: Lane<'a>, b: Lane<'a>, dtype: DType) -> Mask<'a> {
    let (condition, a, b) = match direction {
        Direction::Eq => (Condition::Eq, a, b),
        Direction::Ne => (Condition::Ne, a, b),
        Direction::Lt => (Condition::Lt, a, b),
        Direction::Le => (Condition::Le, a, b),
        Direction::Gt => (Condition::Lt, b, a),
        Direction::Ge => (Condition::Le, b, a),
    };
    match (dtype.kind(), condition) {
        (Kind::Bool, Condition::Eq) => !(Mask(a) ^ Mask(b)),
        (Kind::Bool, Condition::Ne) => Mask(a) ^ Mask(b),
        (Kind::Bool, Condition::Lt) => Mask(a).clear_and(Mask(b)),
        (Kind::Bool, Condition::Le) => !Mask(a) | Mask(b),
        (Kind::Float, _) => float::compare(condition, total_order, a, b, dtype),
        _ => integer::compare(condition, a, b, dtype),
    }
}
