//! Strings and tensor literals.

use braze_ir::{DType, Literal, Scalar};
use std::fmt::{self, Display, Formatter, Write, from_fn};

/// Larger tensors are written as their bytes.
const MAX_LISTED_ELEMENTS: usize = 100;

pub(super) fn quoted(text: &(impl AsRef<[u8]> + ?Sized)) -> impl Display {
    from_fn(move |f| {
        f.write_char('"')?;
        text.as_ref().iter().try_for_each(|&byte| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => f.write_char(byte.into()),
            _ => write!(f, "\\{byte:02X}"),
        })?;
        f.write_char('"')
    })
}

/// What follows an `@`, or the key of a dictionary.
pub(super) fn symbol(name: &str) -> impl Display {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    from_fn(move |f| if is_word { f.write_str(name) } else { quoted(name).fmt(f) })
}

pub(super) fn dense(literal: &Literal) -> impl Display {
    from_fn(move |f| {
        let ty = literal.ty();
        f.write_str("dense<")?;
        match ty.elements() {
            0 => {}
            // Releases of MLIR differ in how they pack bools.
            count if count <= MAX_LISTED_ELEMENTS || ty.dtype == DType::Bool => rows(f, literal, &ty.shape, 0)?,
            _ => hexadecimal(f, literal.bytes())?,
        }
        write!(f, "> : {ty}")
    })
}

/// The part of this shape that comes `index`th in the literal.
fn rows(f: &mut Formatter<'_>, literal: &Literal, shape: &[usize], index: usize) -> fmt::Result {
    let [extent, inner @ ..] = shape else { return element(f, literal.get(index)) };
    let row = |row| from_fn(move |f| rows(f, literal, inner, index * extent + row));
    write!(f, "[{}]", super::list((0..*extent).map(row)))
}

fn hexadecimal(f: &mut Formatter<'_>, bytes: &[u8]) -> fmt::Result {
    let digit = |nibble: u8| char::from(b"0123456789ABCDEF"[usize::from(nibble)]);
    f.write_str("\"0x")?;
    for piece in bytes.chunks(4096) {
        f.write_str(&piece.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect::<String>())?;
    }
    f.write_char('"')
}

pub(super) fn element(f: &mut Formatter<'_>, scalar: Scalar) -> fmt::Result {
    let dtype = scalar.dtype();
    if dtype.is_complex() {
        write!(f, "({})", super::list(scalar.parts().map(|part| from_fn(move |f| element(f, part))).iter()))
    } else if !dtype.is_float() {
        scalar.fmt(f)
    } else if scalar.to_f64().is_finite() {
        let value = scalar.to_f64();
        let shortest = if dtype == DType::F64 { format!("{value:?}") } else { format!("{:?}", value as f32) };
        // MLIR knows a float by its point.
        f.write_str(&if shortest.contains('.') { shortest } else { shortest.replace('e', ".0e") })
    } else {
        write!(f, "0x{:X}", scalar.bits())
    }
}
