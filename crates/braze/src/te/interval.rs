//! The values that an integer may take.

use braze_ir::{BinaryOp, DType, Elementwise, Kind, Scalar, UnaryOp};

/// Both ends are included. That of a float means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interval {
    pub least: i128,
    pub greatest: i128,
}

impl Interval {
    pub fn new(least: impl Into<i128>, greatest: impl Into<i128>) -> Self {
        Interval { least: least.into(), greatest: greatest.into() }
    }

    pub fn of_dtype(dtype: DType) -> Self {
        Self::new(Scalar::lowest(dtype).to_i128(), Scalar::highest(dtype).to_i128())
    }

    pub fn of_scalar(scalar: Scalar) -> Self {
        Self::new(scalar.to_i128(), scalar.to_i128())
    }

    pub fn of_extent(extent: usize) -> Self {
        Self::new(0, extent as i128 - 1)
    }

    /// That of an op's result, given those of its operands and the dtype of the last.
    pub fn of_op(op: Elementwise, operand_dtype: DType, operands: &[Interval]) -> Self {
        let all = Self::of_dtype(op.result_dtype(operand_dtype));
        let exact = match (op, operands) {
            _ if operand_dtype.is_float() || op.result_dtype(operand_dtype).is_float() => None,
            (Elementwise::Convert(_), &[a]) => Some(a),
            _ if operand_dtype.kind() == Kind::Bool => None,
            (Elementwise::Select, &[_, a, b]) => Some(a.hull(b)),
            (Elementwise::Unary(UnaryOp::Negate), &[a]) => Some(Self::new(-a.greatest, -a.least)),
            (Elementwise::Unary(UnaryOp::Abs), &[a]) => {
                Some(Self::new(a.least.max(-a.greatest).max(0), a.greatest.max(-a.least)))
            }
            (Elementwise::Binary(op), &[a, b]) => Self::of_binary(op, a, b),
            _ => None,
        };
        // What would overflow wraps.
        exact.filter(|&exact| all.contains(exact)).unwrap_or(all)
    }

    fn of_binary(op: BinaryOp, a: Interval, b: Interval) -> Option<Self> {
        let corners = |op: fn(i128, i128) -> i128| {
            let [first, rest @ ..] =
                [[a.least, b.least], [a.least, b.greatest], [a.greatest, b.least], [a.greatest, b.greatest]]
                    .map(|[a, b]| Self::new(op(a, b), op(a, b)));
            Some(rest.into_iter().fold(first, Self::hull))
        };
        let is_shift = Self::new(0, 62).contains(b);
        match op {
            BinaryOp::Add => corners(|a, b| a + b),
            BinaryOp::Subtract => corners(|a, b| a - b),
            BinaryOp::Multiply => corners(i128::saturating_mul),
            BinaryOp::Min => corners(i128::min),
            BinaryOp::Max => corners(i128::max),
            BinaryOp::Divide if b.least > 0 => corners(|a, b| a / b),
            BinaryOp::Remainder if b.least > 0 => {
                Some(Self::new(a.least.clamp(1 - b.greatest, 0), a.greatest.clamp(0, b.greatest - 1)))
            }
            BinaryOp::And => [a, b]
                .iter()
                .filter(|mask| mask.least >= 0)
                .map(|mask| mask.greatest)
                .min()
                .map(|most| Self::new(0, most)),
            BinaryOp::Or | BinaryOp::Xor if a.least >= 0 && b.least >= 0 => {
                Some(Self::of_bits(a.greatest.max(b.greatest)))
            }
            BinaryOp::ShiftLeft if is_shift => corners(|a, b| a << b),
            BinaryOp::ShiftRightArithmetic if is_shift => corners(|a, b| a >> b),
            BinaryOp::ShiftRightLogical if is_shift && a.least >= 0 => corners(|a, b| a >> b),
            _ => None,
        }
    }

    /// All that takes no more bits than `value`.
    fn of_bits(value: i128) -> Self {
        Self::new(0, (1i128 << (i128::BITS - value.leading_zeros())) - 1)
    }

    pub fn contains(self, other: Interval) -> bool {
        self.least <= other.least && other.greatest <= self.greatest
    }

    pub fn hull(self, other: Interval) -> Self {
        Self::new(self.least.min(other.least), self.greatest.max(other.greatest))
    }

    /// Nothing, if they have no value in common.
    pub fn intersection(self, other: Interval) -> Option<Self> {
        Some(Self::new(self.least.max(other.least), self.greatest.min(other.greatest)))
            .filter(|common| common.least <= common.greatest)
    }
}
