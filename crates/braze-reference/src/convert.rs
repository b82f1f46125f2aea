//! Conversions between dtypes, each of which rounds once.
//!
//! Rounding to nearest twice can differ from rounding once. It cannot if the first rounding is to odd, which sets the
//! last bit whenever something is lost, and leaves at least two more bits than the second.

use braze_ir::{DType, FloatFormat, Kind, Literal, Scalar, Specials, TensorType};
use half::{bf16, f16};
use num_complex::Complex64;

pub fn convert(dtype: DType, value: Scalar) -> Scalar {
    match value.dtype() {
        source if source == dtype => value,
        source if source.is_complex() => from_complex(dtype, to_complex(value)),
        source if source.is_float() => from_float(dtype, value.to_f64()),
        _ => from_integer(dtype, value.to_i128()),
    }
}

pub fn from_bool(value: bool) -> Scalar {
    Scalar::from_bits(DType::Bool, value.into())
}

/// Of a float or a complex number.
pub fn to_complex(value: Scalar) -> Complex64 {
    let imaginary = if value.dtype().is_complex() { value.parts()[1].to_f64() } else { 0.0 };
    Complex64::new(value.to_f64(), imaginary)
}

pub fn from_complex(dtype: DType, value: Complex64) -> Scalar {
    if !dtype.is_complex() {
        return from_float(dtype, value.re);
    }
    Scalar::from_parts(dtype, [value.re, value.im].map(|part| from_float(dtype.real(), part)))
}

pub fn from_float(dtype: DType, value: f64) -> Scalar {
    let bits = match dtype {
        DType::Bool => (value != 0.0).into(),
        DType::F16 => f16::from_f32(f32_rounded_to_odd(value)).to_bits().into(),
        DType::BF16 => bf16::from_f32(f32_rounded_to_odd(value)).to_bits().into(),
        DType::F32 | DType::C64 => (value as f32).to_bits().into(),
        DType::F64 | DType::C128 => value.to_bits(),
        _ if dtype.is_float() => nearest_byte_float(dtype, value),
        _ => (value as i128).clamp(Scalar::lowest(dtype).to_i128(), Scalar::highest(dtype).to_i128()) as u64,
    };
    Scalar::from_bits(dtype, bits)
}

pub fn from_integer(dtype: DType, value: i128) -> Scalar {
    match dtype.kind() {
        Kind::Bool => from_bool(value != 0),
        Kind::Signed | Kind::Unsigned => Scalar::from_bits(dtype, value as u64),
        Kind::Float | Kind::Complex if dtype.real() == DType::F64 => from_float(dtype, value as f64),
        Kind::Float | Kind::Complex => from_float(dtype, f64_rounded_to_odd(value)),
    }
}

/// Searches the dtype's values, which ascend with their bits.
fn nearest_byte_float(dtype: DType, value: f64) -> u64 {
    let format = format_of(dtype);
    let is_power = format.specials == Specials::PowersOfTwo;
    if value.is_nan() || (is_power && value == 0.0) || (format.sign_bit() == 0 && value < 0.0) {
        return format.nan() | if value.is_sign_negative() { format.sign_bit() } else { 0 };
    }
    let finite = |bits| Scalar::from_bits(dtype, bits).to_f64();
    let largest = finite(format.largest());
    let past_largest = 2.0 * largest - if is_power { 0.0 } else { finite(format.largest() - 1) };
    let rounds_to = |&bits: &u64| {
        let midpoint = (finite(bits) + if bits == format.largest() { past_largest } else { finite(bits + 1) }) / 2.0;
        value.abs() < midpoint || (value.abs() == midpoint && bits % 2 == 0 && !is_power)
    };
    match (0..=format.largest()).find(rounds_to).unwrap_or(format.overflow()) {
        0 if format.specials == Specials::NanForNegativeZero => 0,
        magnitude if value.is_sign_negative() => magnitude | format.sign_bit(),
        magnitude => magnitude,
    }
}

pub fn format_of(dtype: DType) -> FloatFormat {
    dtype.float_format().expect("the dtype is a float")
}

/// Reads the bits of all the elements, least significant first, as those of another type.
pub fn repack(operand: &Literal, ty: &TensorType) -> Literal {
    let [from, to] = [operand.ty(), ty].map(|ty| ty.dtype.bits().min(8) as usize);
    let bit = |position: usize| operand.bytes()[position / from] >> (position % from) & 1;
    let bytes: Vec<u8> =
        (0..ty.bytes()).map(|byte| (0..to).map(|place| bit(byte * to + place) << place).sum()).collect();
    Literal::new(ty.clone(), bytes).expect("the bytes are as many as the type takes")
}

fn f32_rounded_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if value.is_nan() || f64::from(nearest) == value {
        return nearest;
    }
    let truncated = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(truncated | 1)
}

fn f64_rounded_to_odd(value: i128) -> f64 {
    let nearest = value as f64;
    if nearest as i128 == value {
        return nearest;
    }
    let truncated = nearest.to_bits() - u64::from((nearest as i128).abs() > value.abs());
    f64::from_bits(truncated | 1)
}
