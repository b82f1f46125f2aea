//! Sums of products of the narrow integers that lie side by side in an `I32`.

use super::integer::sign_extend;
use super::lane::Lane;
use crate::ir::Binary;
use braze_ir::Word;

pub fn multiply_add<'a>(word: Word, factors: [Lane<'a>; 2], sum: Lane<'a>) -> Lane<'a> {
    let Word::Bytes { unsigned } = word else { return sum + multiply_pairs(factors[0], factors[1]) };
    let (unsigned, signed) = (factors[usize::from(unsigned)], factors[usize::from(1 - unsigned)]);
    let at_once = sum.builder.borrow_mut().dot_bytes(unsigned.value, signed.value, sum.value);
    if let Some(value) = at_once {
        return Lane { value, ..sum };
    }
    // A signed byte keeps its sign in the upper half of a pair, where it counts 256 times.
    const LOWER: i64 = 0x00ff_00ff;
    let even = multiply_pairs(unsigned & LOWER, (signed << 8) & !LOWER);
    let odd = multiply_pairs((unsigned >> 8) & LOWER, signed & !LOWER);
    sum + (even + odd).signed_shr(8)
}

fn multiply_pairs<'a>(a: Lane<'a>, b: Lane<'a>) -> Lane<'a> {
    if a.vector_bytes().max(b.vector_bytes()) > 0 {
        return a.binary(Binary::MulPairs, b);
    }
    sign_extend(a, 16) * sign_extend(b, 16) + a.signed_shr(16) * b.signed_shr(16)
}
