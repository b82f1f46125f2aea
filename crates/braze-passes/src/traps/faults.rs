//! What counts as a fault of an elementwise op, as formulas that a graph and a stage can both hold.

use braze_ir::formula::{Formula, Pointwise, Term};
use braze_ir::{
    BinaryOp, DType, Direction, Elementwise, FaultKind, FloatFaults, Kind, Pole, Scalar, Specials, Traps, UnaryOp,
};
use smallvec::SmallVec;

/// Where an op has a fault of each kind, or nothing for a kind that it cannot have or does not trap.
#[derive(Clone, Copy)]
pub struct Faults<Mask> {
    pub divide: Option<Mask>,
    pub over: Option<Mask>,
    pub invalid: Option<Mask>,
}

impl<Mask> Faults<Mask> {
    fn of(divide: Option<Term<Mask>>, over: Option<Term<Mask>>, invalid: Option<Term<Mask>>) -> Self {
        let value = |mask: Option<Term<Mask>>| mask.map(|mask| mask.value);
        Self { divide: value(divide), over: value(over), invalid: value(invalid) }
    }

    /// In the order of [`FaultKind::ALL`].
    pub fn by_kind(self) -> impl DoubleEndedIterator<Item = (FaultKind, Mask)> {
        let masks = [self.divide, self.over, self.invalid];
        FaultKind::ALL.into_iter().zip(masks).filter_map(|(kind, mask)| Some((kind, mask?)))
    }
}

/// What is known of the operands from which each element of a result is made.
#[derive(Clone, Copy)]
pub struct Sources<Mask> {
    pub are_finite: Mask,
    pub hold_nan: Mask,
    /// Whether an infinite result is exact.
    pub are_at_pole: Option<Mask>,
}

fn specials(dtype: DType) -> Option<Specials> {
    dtype.real().float_format().map(|format| format.specials)
}

pub fn is_inexact(dtype: DType) -> bool {
    specials(dtype).is_some()
}

pub fn has_infinity(dtype: DType) -> bool {
    specials(dtype) == Some(Specials::Ieee)
}

/// Whether a fault leaves no NaN or infinity behind in a result of this dtype.
pub fn hides_faults(dtype: DType) -> bool {
    specials(dtype).is_none_or(|specials| specials == Specials::Finite)
}

fn largest(dtype: DType) -> f64 {
    let dtype = dtype.real();
    dtype.float_format().map_or(Scalar::highest(dtype), |format| Scalar::from_bits(dtype, format.largest())).to_f64()
}

/// The traps that can fire for an op whose last operand is of `dtype`.
pub fn possible_traps(op: Elementwise, dtype: DType) -> Traps {
    use {BinaryOp::*, UnaryOp::*};
    let when = |holds: bool, traps: Traps| if holds { traps } else { Traps::NONE };
    let of_integers = when(dtype.kind() == Kind::Signed, Traps::INT_OVER);
    let of_floats = Traps::INVALID | Traps::DIVIDE | Traps::OVER;
    let float_faults = op.facts().map(|facts| facts.float_faults);
    let of_result = match op {
        Elementwise::Convert(to) if to.is_integer() => when(is_inexact(dtype), Traps::INVALID),
        Elementwise::Convert(to) if is_inexact(to) => {
            when(largest(to) < largest(dtype) || !has_infinity(to), Traps::INVALID | Traps::OVER)
        }
        _ if dtype.is_integer() => match op {
            Elementwise::Binary(Divide) => Traps::DIVIDE | of_integers,
            Elementwise::Binary(Remainder) => Traps::DIVIDE,
            Elementwise::Binary(Add | Subtract | Multiply | Power) | Elementwise::Unary(Negate | Abs) => of_integers,
            // These cannot leave the range of their type, or are defined on its bits.
            Elementwise::Binary(Max | Min | And | Or | Xor | MulHi)
            | Elementwise::Binary(ShiftLeft | ShiftRightLogical | ShiftRightArithmetic)
            | Elementwise::Unary(Sign | Not | Popcnt | CountLeadingZeros)
            | Elementwise::Compare { .. }
            | Elementwise::Select
            | Elementwise::Convert(_)
            | Elementwise::Bitcast(_)
            | Elementwise::MultiplyAdd(_)
            | Elementwise::Threefry { .. } => Traps::NONE,
            _ => unreachable!("{op:?} on integers has no rule for traps"),
        },
        Elementwise::Unary(Negate) if dtype == DType::F8E5M3FNU => of_floats,
        // This float has only positive values, so any other result is NaN.
        _ if dtype == DType::F8E8M0FNU && float_faults == Some(FloatFaults::NeedsZero) => of_floats,
        Elementwise::Unary(Real | Imag | Negate) | Elementwise::Binary(Max | Min | Complex) => Traps::NONE,
        Elementwise::Unary(_) | Elementwise::Binary(_) if dtype.is_complex() => of_floats,
        // The greatest value of f8E3M4, for one, is 15.5.
        Elementwise::Unary(Floor | Ceil | RoundNearestEven | RoundNearestAfz) if largest(dtype).fract() != 0.0 => {
            of_floats
        }
        Elementwise::Unary(_) | Elementwise::Binary(_) => {
            when(dtype.is_float() && float_faults == Some(FloatFaults::MayFault), of_floats)
        }
        Elementwise::Fma | Elementwise::ReducePrecision { .. } => of_floats,
        Elementwise::Compare { .. } | Elementwise::Select | Elementwise::Convert(_) => Traps::NONE,
        Elementwise::Bitcast(_) | Elementwise::MultiplyAdd(_) | Elementwise::Threefry { .. } => Traps::NONE,
    };
    let minds_nan = match op {
        Elementwise::Unary(Real | Imag | Negate | Abs | IsFinite) | Elementwise::Binary(Complex) => false,
        Elementwise::Select | Elementwise::Bitcast(_) => false,
        Elementwise::Compare { direction, total_order } => {
            !total_order && !matches!(direction, Direction::Eq | Direction::Ne)
        }
        _ => true,
    };
    of_result | when(minds_nan && is_inexact(dtype), Traps::NAN_OPERAND)
}

/// Whether the op can fault when it traps these.
pub fn can_fault(op: Elementwise, dtype: DType, traps: Traps) -> bool {
    traps.intersects(possible_traps(op, dtype) | Traps::EXACT_INFINITY_IS_INVALID)
}

/// Whether the op asks only whether its operands, which are of `dtype`, are NaN or infinite.
pub fn is_test<V: Copy + PartialEq>(
    op: Elementwise,
    dtype: DType,
    operands: &[V],
    known: impl Fn(V) -> Option<Scalar>,
) -> bool {
    let is_infinity = |&operand: &V| known(operand).is_some_and(|known| known.to_f64().is_infinite());
    match op {
        Elementwise::Unary(UnaryOp::IsFinite) => true,
        Elementwise::Compare { .. } => {
            is_inexact(dtype) && (operands[0] == operands[1] || operands.iter().any(is_infinity))
        }
        _ => false,
    }
}

/// The mask, but not where the exception holds.
pub fn and_not<'a, V: Copy>(mask: Term<'a, V>, exception: Option<Term<'a, V>>) -> Term<'a, V> {
    exception.map_or(mask, |exception| mask & !exception)
}

pub fn any<'a, V: Copy>(masks: impl IntoIterator<Item = Option<Term<'a, V>>>) -> Option<Term<'a, V>> {
    masks.into_iter().flatten().reduce(|a, b| a | b)
}

/// Whether `test` holds of some part of one of the terms that are floats.
fn any_part<'a, V: Copy>(terms: &[Term<'a, V>], test: fn(Term<'a, V>) -> Term<'a, V>) -> Term<'a, V> {
    let is_ordinary = |known: Scalar| known.dtype().is_float() && known.to_f64().is_finite();
    let doubtful = terms.iter().filter(|term| is_inexact(term.dtype()) && !term.known().is_some_and(is_ordinary));
    let masks: SmallVec<[_; 4]> = doubtful.flat_map(|term| term.parts()).map(|part| Some(test(part))).collect();
    any(masks).unwrap_or_else(|| terms[0].constant(Scalar::from_bits(DType::Bool, 0)))
}

pub fn any_nan<'a, V: Copy>(terms: &[Term<'a, V>]) -> Term<'a, V> {
    any_part(terms, Term::is_nan)
}

pub fn any_infinite<'a, V: Copy>(terms: &[Term<'a, V>]) -> Term<'a, V> {
    any_part(terms, Term::is_infinite)
}

/// By their bits, which sets no flag in the processor.
pub fn any_nonfinite<'a, V: Copy>(terms: &[Term<'a, V>]) -> Term<'a, V> {
    any_part(terms, |part| match part.dtype() {
        dtype if !has_infinity(dtype) => any_nan(&[part]),
        dtype => part.bits_in(f64::INFINITY).eq(Scalar::from_bits(dtype.unsigned(), Scalar::highest(dtype).bits())),
    })
}

/// Where an infinite result of the op would be exact.
pub fn at_pole<'a, V: Copy>(op: Elementwise, operands: &[Term<'a, V>]) -> Option<Term<'a, V>> {
    let (first, last) = (operands[0].widen(), operands[operands.len() - 1].widen());
    Some(match op.facts()?.pole? {
        Pole::Divisor => last.eq(0.0),
        Pole::At(pole) => first.eq(pole),
        Pole::Every => first.constant(Scalar::from_bits(DType::Bool, 1)),
        Pole::Gamma => {
            let (is_whole, is_low) = (last.eq(last.floor()), last.le(0.0));
            let diverges = (op == BinaryOp::Zeta.into()).then(|| first.eq(1.0));
            any([Some(is_whole & is_low), diverges])?
        }
    })
}

/// The faults of an op that [can have some](can_fault).
pub fn faults<V: Copy>(
    target: &mut dyn Pointwise<Value = V>,
    op: Elementwise,
    operands: &[V],
    result: V,
    traps: Traps,
) -> Faults<V> {
    let formula = Formula::new(target);
    let (operands, result) = (&formula.terms(operands)[..], formula.term(result));
    let (from, to) = (operands[operands.len() - 1].dtype(), result.dtype());
    if is_inexact(to) {
        let (nonfinite, hold_nan) = (any_nonfinite(operands), any_nan(operands));
        let sources = Sources { are_finite: !nonfinite, hold_nan, are_at_pole: at_pole(op, operands) };
        let too_large = if has_infinity(to) { any_infinite(&[result]) } else { too_large(op, operands, to) };
        let result = if hides_faults(to) { unrounded(op, operands) } else { result };
        return float_faults(result, too_large, sources, traps);
    }
    let traps_here = |kind: Traps| traps.intersects(kind) && possible_traps(op, from).intersects(kind);
    let may_divide = traps_here(Traps::DIVIDE) && operands[1].known().is_none_or(|divisor| divisor.bits() == 0);
    let divide = may_divide.then(|| operands[1].eq(0.0));
    let over = traps_here(Traps::INT_OVER).then(|| wraps(op, operands, result)).flatten();
    let unheld = traps_here(Traps::INVALID).then(|| is_beyond(operands[0], to));
    let nan_operand = traps_here(Traps::NAN_OPERAND).then(|| any_nan(operands));
    Faults::of(divide, over, any([unheld, nan_operand]))
}

/// `too_large` says where the result is infinite, or would be if its dtype had an infinity.
pub fn float_faults<'a, V: Copy>(
    result: Term<'a, V>,
    too_large: Term<'a, V>,
    sources: Sources<Term<'a, V>>,
    traps: Traps,
) -> Faults<V> {
    let blew_up = too_large & sources.are_finite;
    let divide = sources.are_at_pole.map(|at_pole| blew_up & at_pole);
    let over = and_not(blew_up, sources.are_at_pole);
    let invalid = [
        (Traps::INVALID, any_nan(&[result]) & !sources.hold_nan),
        (Traps::NAN_OPERAND, sources.hold_nan),
        (Traps::EXACT_INFINITY_IS_INVALID, too_large & !over),
        (Traps::OVERFLOW_IS_INVALID, over),
    ];
    Faults::of(
        divide.filter(|_| traps.intersects(Traps::DIVIDE)),
        traps.intersects(Traps::OVER).then_some(over),
        any(invalid.map(|(trap, mask)| traps.intersects(trap).then_some(mask))),
    )
}

/// The result of an op that gives a narrow float, before it is rounded to that.
pub fn unrounded<'a, V: Copy>(op: Elementwise, operands: &[Term<'a, V>]) -> Term<'a, V> {
    if let Elementwise::Convert(_) = op {
        let from = operands[0].dtype().real();
        return operands[0].convert(if from == DType::F32 || from.bits() < 32 { DType::F32 } else { DType::F64 });
    }
    let operands: SmallVec<[_; 4]> = operands.iter().map(|operand| operand.widen()).collect();
    operands[0].apply(op, &operands[1..])
}

/// Where the result of an op rounds past the greatest value of a float that has no infinity.
fn too_large<'a, V: Copy>(op: Elementwise, operands: &[Term<'a, V>], dtype: DType) -> Term<'a, V> {
    let format = dtype.float_format().expect("the dtype is a float");
    let half_step = (largest(dtype).log2().floor() - f64::from(format.mantissa_bits) - 1.0).exp2();
    let tie_rounds_up = format.largest() % 2 == 1 || format.specials == Specials::PowersOfTwo;
    let direction = if tie_rounds_up { Direction::Ge } else { Direction::Gt };
    unrounded(op, operands).abs().with(direction, largest(dtype) + half_step)
}

/// Where a float, once truncated, is not among the integers of `dtype`.
pub fn is_beyond<V: Copy>(float: Term<V>, dtype: DType) -> Term<V> {
    let float = float.parts()[0].widen();
    !(float.ceil().ge(Scalar::lowest(dtype).to_f64()) & float.lt((Scalar::highest(dtype).to_i128() + 1) as f64))
}

/// Where an op on signed integers has wrapped around.
fn wraps<'a, V: Copy>(op: Elementwise, operands: &[Term<'a, V>], result: Term<'a, V>) -> Option<Term<'a, V>> {
    let (dtype, a, b) = (result.dtype(), operands[0], operands[operands.len() - 1]);
    let least = a.constant(Scalar::lowest(dtype));
    let Elementwise::Binary(op) = op else { return Some(a.eq(least)) };
    let (a, b) = if op.identity(dtype).is_some() && a.known().is_some() { (b, a) } else { (a, b) };
    Some(match (op, b.known().map(Scalar::to_i128)) {
        (BinaryOp::Add | BinaryOp::Subtract, Some(step)) => {
            let rises = (step >= 0) == (op == BinaryOp::Add);
            if rises { result.lt(a) } else { result.gt(a) }
        }
        // The sign of one term differs from those of the other two.
        (BinaryOp::Add, None) => ((result ^ a) & (result ^ b)).lt(0.0),
        (BinaryOp::Subtract, None) => ((a ^ result) & (a ^ b)).lt(0.0),
        (BinaryOp::Multiply, Some(factor @ 1..)) => {
            let divided = |limit: Scalar| Scalar::from_i64(dtype, (limit.to_i128() / factor) as i64);
            a.lt(divided(Scalar::lowest(dtype))) | a.gt(divided(Scalar::highest(dtype)))
        }
        (BinaryOp::Multiply, _) => {
            a.with(BinaryOp::MulHi, b).ne(result.with(BinaryOp::ShiftRightArithmetic, f64::from(dtype.bits() - 1)))
        }
        (BinaryOp::Divide, Some(divisor)) if divisor != -1 => return None,
        (BinaryOp::Divide, _) => a.eq(least) & b.eq(-1.0),
        (BinaryOp::Power, _) => {
            let (estimate, grows) = (a.convert(DType::F64).with(op, b.convert(DType::F64)), b.gt(0.0));
            strays_from(result, estimate) & grows
        }
        _ => unreachable!("{op:?} may overflow, and has no test for it"),
    })
}

/// Where a signed integer is not what an f64 estimate of it says. Wrapping moves it by twice this margin at least.
pub fn strays_from<'a, V: Copy>(integer: Term<'a, V>, estimate: Term<'a, V>) -> Term<'a, V> {
    (estimate - integer.convert(DType::F64)).abs().gt(-Scalar::lowest(integer.dtype()).to_f64())
}
