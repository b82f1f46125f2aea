//! Rust's operators on values.

use super::operand::IntoTerm;
use super::{Operand, Value};
use braze_ir::{BinaryOp, Kind, UnaryOp};
use std::ops;

/// Arithmetic where the dtype has a sign, as in Rust.
fn right_shift(value: Value<'_>) -> BinaryOp {
    let is_signed = value.dtype().is_ok_and(|dtype| dtype.kind() == Kind::Signed);
    if is_signed { BinaryOp::ShiftRightArithmetic } else { BinaryOp::ShiftRightLogical }
}

macro_rules! number_on_the_left {
    ($number:ty, $operator:ident $method:ident $op:expr) => {
        impl<'b> ops::$operator<Value<'b>> for $number {
            type Output = Value<'b>;

            #[track_caller]
            fn $method(self, other: Value<'b>) -> Value<'b> {
                other.builder.elementwise($op(other), &[self.into_term(), other.into_term()])
            }
        }
    };
}

macro_rules! operators {
    ($($operator:ident $method:ident $assignment:ident $assign:ident $op:expr;)*) => {$(
        impl<'b, T: Operand<'b>> ops::$operator<T> for Value<'b> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: T) -> Self {
                self.builder.elementwise($op(self), &[self.into_term(), other.into_term()])
            }
        }

        impl<'b, T: Operand<'b>> ops::$assignment<T> for Value<'b> {
            #[track_caller]
            fn $assign(&mut self, other: T) {
                *self = ops::$operator::$method(*self, other);
            }
        }

        number_on_the_left!(f64, $operator $method $op);
        number_on_the_left!(i32, $operator $method $op);
    )*};
}

operators! {
    Add add AddAssign add_assign |_| BinaryOp::Add;
    Sub sub SubAssign sub_assign |_| BinaryOp::Subtract;
    Mul mul MulAssign mul_assign |_| BinaryOp::Multiply;
    Div div DivAssign div_assign |_| BinaryOp::Divide;
    Rem rem RemAssign rem_assign |_| BinaryOp::Remainder;
    BitAnd bitand BitAndAssign bitand_assign |_| BinaryOp::And;
    BitOr bitor BitOrAssign bitor_assign |_| BinaryOp::Or;
    BitXor bitxor BitXorAssign bitxor_assign |_| BinaryOp::Xor;
    Shl shl ShlAssign shl_assign |_| BinaryOp::ShiftLeft;
    Shr shr ShrAssign shr_assign right_shift;
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.apply(UnaryOp::Negate)
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.apply(UnaryOp::Not)
    }
}
