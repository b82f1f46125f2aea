//! The bit layouts of the float dtypes.

use crate::DType;

/// Which of infinity, NaN and the zeros a format has, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// The top exponent holds the infinities and the NaNs.
    Ieee,
    /// No infinity. The greatest magnitude is NaN, and overflow gives it.
    NanAtTop,
    /// No infinity and no -0, whose bits are a negative NaN. Overflow gives NaN.
    NanForNegativeZero,
    /// No infinity and no NaN. Overflow saturates, and NaN converts to -0.
    Finite,
    /// No sign and no infinity. All bits set is NaN, which is what negative numbers and overflow give.
    Unsigned,
    /// No sign, no zero and no infinity. All bits set is NaN, which is what zero, negative numbers and overflow give.
    /// Underflow gives the least value, and ties round up.
    PowersOfTwo,
}

/// From the top: the sign if there is one, the exponent, and the mantissa without its leading bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFormat {
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    pub bias: i32,
    pub specials: Specials,
}

impl DType {
    /// The layout of a float dtype.
    #[doc(hidden)]
    pub const fn float_format(self) -> Option<FloatFormat> {
        let (exponent_bits, mantissa_bits, bias, specials) = match self {
            DType::F4E2M1FN => (2, 1, 1, Specials::Finite),
            DType::F6E2M3FN => (2, 3, 1, Specials::Finite),
            DType::F6E3M2FN => (3, 2, 3, Specials::Finite),
            DType::F8E3M4 => (3, 4, 3, Specials::Ieee),
            DType::F8E4M3 => (4, 3, 7, Specials::Ieee),
            DType::F8E4M3FN => (4, 3, 7, Specials::NanAtTop),
            DType::F8E4M3FNUZ => (4, 3, 8, Specials::NanForNegativeZero),
            DType::F8E4M3B11FNUZ => (4, 3, 11, Specials::NanForNegativeZero),
            DType::F8E5M2 => (5, 2, 15, Specials::Ieee),
            DType::F8E5M2FNUZ => (5, 2, 16, Specials::NanForNegativeZero),
            DType::F8E5M3FNU => (5, 3, 15, Specials::Unsigned),
            DType::F8E8M0FNU => (8, 0, 127, Specials::PowersOfTwo),
            DType::F16 => (5, 10, 15, Specials::Ieee),
            DType::BF16 => (8, 7, 127, Specials::Ieee),
            DType::F32 => (8, 23, 127, Specials::Ieee),
            DType::F64 => (11, 52, 1023, Specials::Ieee),
            _ => return None,
        };
        Some(FloatFormat { exponent_bits, mantissa_bits, bias, specials })
    }
}

impl FloatFormat {
    pub const fn magnitude_mask(self) -> u64 {
        (1 << (self.exponent_bits + self.mantissa_bits)) - 1
    }

    /// 0 if there is no sign.
    pub const fn sign_bit(self) -> u64 {
        if matches!(self.specials, Specials::Unsigned | Specials::PowersOfTwo) { 0 } else { self.magnitude_mask() + 1 }
    }

    /// Whether every value has a twin that differs in the sign bit alone.
    pub const fn is_symmetric(self) -> bool {
        !matches!(self.specials, Specials::NanForNegativeZero) && self.sign_bit() != 0
    }

    /// The bits of the greatest finite value.
    pub const fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.magnitude_mask() - (1 << self.mantissa_bits),
            Specials::NanAtTop | Specials::Unsigned | Specials::PowersOfTwo => self.magnitude_mask() - 1,
            Specials::NanForNegativeZero | Specials::Finite => self.magnitude_mask(),
        }
    }

    /// The bits that positive infinity converts to, as does anything that rounds past the greatest finite value.
    pub const fn overflow(self) -> u64 {
        self.largest() + !matches!(self.specials, Specials::Finite) as u64
    }

    /// The bits that a positive NaN converts to.
    pub const fn nan(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.overflow() | 1 << (self.mantissa_bits - 1),
            _ => self.largest() + 1,
        }
    }

    /// Rounds to nearest even, for a format narrower than f32.
    pub(crate) fn encode(self, value: f64) -> u64 {
        if self.specials == Specials::PowersOfTwo {
            let exponent = exponent_of(value) + i32::from(value.to_bits() >> 51 & 1 == 1);
            return if value > 0.0 { self.nan().min((exponent + self.bias).max(0) as u64) } else { self.nan() };
        }
        let magnitude = if value.is_nan() || (value < 0.0 && self.specials == Specials::Unsigned) {
            self.nan()
        } else {
            let value = value.abs().min(f32::MAX.into());
            let exponent = exponent_of(value).max(1 - self.bias);
            // The significand's leading one, and a carry out of it, add to the exponent.
            let significand = (value * power_of_two(self.mantissa_bits as i32 - exponent)).round_ties_even();
            self.overflow().min((((exponent + self.bias - 1) as u64) << self.mantissa_bits) + significand as u64)
        };
        let has_sign = value.is_sign_negative() && (magnitude != 0 || self.is_symmetric());
        if has_sign { magnitude | self.sign_bit() } else { magnitude }
    }

    /// For a format narrower than f32. A NaN keeps its sign, if it has one, and loses its payload.
    pub(crate) fn decode(self, bits: u64) -> f64 {
        let magnitude = bits & self.magnitude_mask();
        let value = match self.specials {
            Specials::NanForNegativeZero | Specials::PowersOfTwo if bits == self.nan() => f64::NAN,
            Specials::PowersOfTwo => power_of_two(bits as i32 - self.bias),
            Specials::Ieee if magnitude == self.overflow() => f64::INFINITY,
            _ if magnitude > self.largest() => f64::NAN,
            _ => {
                let exponent = (magnitude >> self.mantissa_bits).max(1);
                let significand = magnitude - ((exponent - 1) << self.mantissa_bits);
                significand as f64 * power_of_two(exponent as i32 - self.bias - self.mantissa_bits as i32)
            }
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }
}

fn exponent_of(value: f64) -> i32 {
    (value.abs().to_bits() >> 52) as i32 - 1023
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
