//! Ops that compute each result element from the operand elements at the same index.
//!
//! Their meaning is that of the StableHLO or CHLO op of the same name. Where that is left open, it is XLA:CPU's:
//! `x / 0` has all bits set, `x % 0` is `x`, `MIN / -1` is `MIN`, a shift by the width or more (read as unsigned)
//! moves every bit out, and a float converts to the nearest integer that the dtype holds, or to 0 if it is NaN.
//! Narrow floats are computed in f32 and rounded after each op.

use crate::{DType, Kind, Scalar};

const FLOAT: &[Kind] = &[Kind::Float];
const INEXACT: &[Kind] = &[Kind::Float, Kind::Complex];
const SIGNED: &[Kind] = &[Kind::Signed, Kind::Float, Kind::Complex];
const INTEGER: &[Kind] = &[Kind::Signed, Kind::Unsigned];
const BITS: &[Kind] = &[Kind::Bool, Kind::Signed, Kind::Unsigned];
const NUMBER: &[Kind] = &[Kind::Signed, Kind::Unsigned, Kind::Float, Kind::Complex];
const REAL: &[Kind] = &[Kind::Signed, Kind::Unsigned, Kind::Float];
const ANY: &[Kind] = &[Kind::Bool, Kind::Signed, Kind::Unsigned, Kind::Float, Kind::Complex];

macro_rules! op_table {
    ($(#[$doc:meta])* $table:ident { $($variant:ident $name:literal $kinds:ident $cost:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $table { $($variant,)* }

        impl $table {
            pub const ALL: &[$table] = &[$($table::$variant,)*];

            /// The name in StableHLO or CHLO, without the dialect.
            pub const fn name(self) -> &'static str {
                match self { $($table::$variant => $name,)* }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some($table::$variant),)* _ => None }
            }

            pub fn accepts(self, dtype: DType) -> bool {
                match self { $($table::$variant => $kinds,)* }.contains(&dtype.kind())
            }

            const fn cost(self) -> u32 {
                match self { $($table::$variant => $cost,)* }
            }
        }
    };
}

op_table! {
    /// An op of one operand. The result has the operand's dtype, except that `IsFinite` gives a bool, and that `Abs`,
    /// `Real` and `Imag` of a complex number are real.
    UnaryOp {
        Abs "abs" SIGNED 1,
        Real "real" INEXACT 0,
        Imag "imag" INEXACT 0,
        Negate "negate" NUMBER 1,
        Sign "sign" SIGNED 3,
        Not "not" BITS 1,
        Popcnt "popcnt" INTEGER 12,
        CountLeadingZeros "count_leading_zeros" INTEGER 16,
        IsFinite "is_finite" FLOAT 2,
        Floor "floor" FLOAT 1,
        Ceil "ceil" FLOAT 1,
        RoundNearestEven "round_nearest_even" FLOAT 1,
        RoundNearestAfz "round_nearest_afz" FLOAT 4,
        Sqrt "sqrt" INEXACT 10,
        Rsqrt "rsqrt" INEXACT 16,
        Cbrt "cbrt" INEXACT 40,
        Exp "exponential" INEXACT 18,
        Exp2 "exp2" INEXACT 16,
        Expm1 "exponential_minus_one" INEXACT 24,
        Log "log" INEXACT 26,
        Log2 "log2" INEXACT 28,
        Log1p "log_plus_one" INEXACT 30,
        Logistic "logistic" INEXACT 28,
        Sin "sine" INEXACT 28,
        Cos "cosine" INEXACT 28,
        Tan "tan" INEXACT 40,
        Asin "asin" INEXACT 36,
        Acos "acos" INEXACT 36,
        Atan "atan" INEXACT 32,
        Sinh "sinh" INEXACT 40,
        Cosh "cosh" INEXACT 32,
        Tanh "tanh" INEXACT 26,
        Asinh "asinh" INEXACT 60,
        Acosh "acosh" INEXACT 56,
        Atanh "atanh" INEXACT 44,
        Erf "erf" FLOAT 36,
        Erfc "erfc" FLOAT 56,
        ErfInv "erf_inv" FLOAT 64,
        Lgamma "lgamma" FLOAT 160,
        Digamma "digamma" FLOAT 140,
        BesselI0e "bessel_i0e" FLOAT 70,
        BesselI1e "bessel_i1e" FLOAT 70,
    }
}

op_table! {
    /// An op of two operands of one dtype, which the result has too. On bools, `Add` and `Max` are or, and `Multiply`
    /// and `Min` are and. On floats, `Max` and `Min` propagate NaN and order -0 below +0. `MulHi` is the upper half
    /// of the full product. `Complex` makes a complex number of two f32 or f64 parts.
    BinaryOp {
        Add "add" ANY 1,
        Subtract "subtract" NUMBER 1,
        Multiply "multiply" ANY 1,
        Divide "divide" NUMBER 8,
        Remainder "remainder" REAL 20,
        Complex "complex" FLOAT 0,
        Max "maximum" ANY 2,
        Min "minimum" ANY 2,
        And "and" BITS 1,
        Or "or" BITS 1,
        Xor "xor" BITS 1,
        ShiftLeft "shift_left" INTEGER 1,
        ShiftRightLogical "shift_right_logical" INTEGER 1,
        ShiftRightArithmetic "shift_right_arithmetic" INTEGER 1,
        MulHi "mulhi" INTEGER 12,
        Power "power" NUMBER 80,
        Atan2 "atan2" INEXACT 48,
        NextAfter "next_after" FLOAT 12,
        Zeta "zeta" FLOAT 600,
        Polygamma "polygamma" FLOAT 800,
    }
}

impl BinaryOp {
    /// The value that leaves the other operand as it is, for the ops that a reduction may apply in any order.
    pub fn identity(self, dtype: DType) -> Option<Scalar> {
        match self {
            BinaryOp::Add if dtype.is_complex() => Some(Scalar::from_parts(dtype, [self.identity(dtype.real())?; 2])),
            _ if dtype.is_complex() => None,
            BinaryOp::Add => Some(Scalar::from_f64(dtype, -0.0)).filter(|zero| zero.to_f64() == 0.0),
            BinaryOp::Multiply => Some(Scalar::from_i64(dtype, 1)),
            BinaryOp::Max => Some(Scalar::lowest(dtype)),
            BinaryOp::Min => Some(Scalar::highest(dtype)),
            BinaryOp::And => Some(Scalar::from_bits(dtype, u64::MAX)),
            BinaryOp::Or | BinaryOp::Xor => Some(Scalar::from_bits(dtype, 0)),
            _ => None,
        }
    }
}

/// What a comparison asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// An elementwise op. All of its operands have the same shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elementwise {
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// `a * b + c` on floats, rounded once.
    Fma,
    /// With `total_order`, floats compare by IEEE 754's totalOrder. As in XLA, a NaN that has the bits of
    /// -0 comes first. Other dtypes ignore it, and complex numbers are ordered lexicographically.
    Compare {
        direction: Direction,
        total_order: bool,
    },
    /// Operands: the condition, the value where it holds, the value elsewhere.
    Select,
    /// Rounds once, to nearest even. Integers wrap, floats truncate towards zero, and anything non-zero is true.
    /// A complex number converts to any other kind of dtype as its real part does.
    Convert(DType),
    /// To a dtype that takes the same room in memory, less any bits that it has no place for. Bools and complex
    /// numbers cast only to their own dtype.
    Bitcast(DType),
    /// With no mantissa bits, NaN becomes infinity, as in StableHLO's own interpreter.
    /// As in XLA, a float of 8 bits or fewer goes through f16 and back, or through f32 if f16 cannot hold it.
    ReducePrecision {
        exponent_bits: u16,
        mantissa_bits: u16,
    },
    /// One word of Threefry-2x32 with 20 rounds. Operands, all u32: the two key words, then the two counter words.
    Threefry {
        second_word: bool,
    },
}

impl Elementwise {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Fma => "fma",
            Self::Compare { .. } => "compare",
            Self::Select => "select",
            Self::Convert(_) => "convert",
            Self::Bitcast(_) => "bitcast_convert",
            Self::ReducePrecision { .. } => "reduce_precision",
            Self::Threefry { .. } => "threefry2x32",
        }
    }

    /// The dtype of the result, given that of the last operand.
    pub const fn result_dtype(self, last_operand: DType) -> DType {
        match self {
            Self::Unary(UnaryOp::IsFinite) | Self::Compare { .. } => DType::Bool,
            Self::Convert(dtype) | Self::Bitcast(dtype) => dtype,
            Self::Unary(UnaryOp::Abs | UnaryOp::Real | UnaryOp::Imag) => last_operand.real(),
            Self::Binary(BinaryOp::Complex) => match last_operand.complex() {
                Some(complex) => complex,
                None => last_operand,
            },
            _ => last_operand,
        }
    }

    /// Whether the exact result may be a number that its dtype lacks, given the dtype of the last operand.
    pub fn may_round(self, last_operand: DType) -> bool {
        use {BinaryOp::*, UnaryOp::*};
        match self {
            Self::Unary(op) => {
                !matches!(op, Abs | Real | Imag | Negate | Sign | Floor | Ceil | RoundNearestEven | RoundNearestAfz)
            }
            Self::Binary(op) => !matches!(op, Max | Min | NextAfter),
            Self::Convert(to) => to != last_operand,
            op => op == Self::Fma,
        }
    }

    /// Roughly the time of one evaluation, where an addition takes 1.
    pub const fn cost(self) -> u32 {
        match self {
            Self::Unary(op) => op.cost(),
            Self::Binary(op) => op.cost(),
            Self::Bitcast(_) => 0,
            Self::Fma | Self::Compare { .. } | Self::Select | Self::Convert(_) => 1,
            Self::ReducePrecision { .. } => 10,
            Self::Threefry { .. } => 60,
        }
    }
}

impl From<UnaryOp> for Elementwise {
    fn from(op: UnaryOp) -> Self {
        Self::Unary(op)
    }
}

impl From<BinaryOp> for Elementwise {
    fn from(op: BinaryOp) -> Self {
        Self::Binary(op)
    }
}

impl From<Direction> for Elementwise {
    fn from(direction: Direction) -> Self {
        Self::Compare { direction, total_order: false }
    }
}
