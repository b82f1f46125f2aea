//! Regions that JAX emits. Each is recognised by building the expected expression beside the region's own, in one
//! builder: equal expressions come out as one value.

use super::accumulators::dtypes_of;
use crate::complex::split_body;
use crate::simplify::Simplifier;
use braze_ir::formula::{Emit, Formula, Term};
use braze_ir::{BinaryOp, Builder, DType, Direction, Graph, Metadata, Region, Result, UnaryOp};
use std::f64::consts::{PI, TAU};

/// Whether a core-form region is `jnp.logaddexp`.
pub(super) fn is_log_add_exp(body: &Graph) -> Result<bool> {
    if body.results().len() != 1 || body.nodes().iter().all(|node| node.op != UnaryOp::Log1p.into()) {
        return Ok(false);
    }
    let (mut scratch, parameters) = Simplifier::with_parameters_of(body)?;
    let [a, b] = parameters[..] else { return Ok(false) };
    if !scratch.dtype(a).is_float() {
        return Ok(false);
    }
    let expected =
        scratch.formula([a, b], |[a, b]| (a - b).is_nan().select(a + b, a.max(b) + (-(a - b).abs()).exp().log1p()));
    Ok(scratch.combine(body, &[a], &[b])?[0] == expected)
}

/// Whether a core-form region is `jnp.logaddexp` of two complex numbers, given as their parts.
pub(super) fn is_complex_log_add_exp(body: &Graph) -> Result<bool> {
    let dtypes = dtypes_of(body);
    let Some(dtype) = dtypes[0].complex().filter(|_| dtypes[1..] == dtypes[..1]) else { return Ok(false) };
    if body.nodes().iter().all(|node| node.op != BinaryOp::Atan2.into()) {
        return Ok(false);
    }
    let (mut scratch, parameters) = Simplifier::with_parameters_of(body)?;
    let actual = scratch.combine(body, &parameters, &[])?;
    // The oldest JAX that Braze supports takes no care of infinities.
    for minds_infinities in [true, false] {
        let (mut whole, held, next) = Builder::default().fold_body(&[dtype])?;
        let result = whole.formula([held[0], next[0]], |[a, b]| {
            let (left, right) = (a.parts(), b.parts());
            let greater = left[0].eq(right[0]).select(left[1].gt(right[1]), left[0].gt(right[0])).select(a, b);
            let sum = if minds_infinities {
                let gap = a.eq(greater).select(-(a - b), a - b);
                gap.parts()[0].is_nan().select(a + b, greater + gap.exp().log1p()).parts()
            } else {
                (greater + (a + b - greater * 2.0).exp().log1p()).parts()
            };
            let angle = (sum[1] + PI).with(BinaryOp::Remainder, TAU);
            sum[0].with(BinaryOp::Complex, angle.lt(0.0).select(angle + TAU, angle) - PI)
        });
        let expected = split_body(whole.finish(&[result]))?;
        if actual == scratch.combine(&expected, &parameters, &[])? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a core-form region multiplies two complex numbers, given as their parts.
pub(super) fn is_complex_product(body: &Graph) -> Result<bool> {
    if dtypes_of(body)[..] != [DType::F64; 2] {
        return Ok(false);
    }
    let (mut scratch, parameters) = Simplifier::with_parameters_of(body)?;
    let (actual, formula) = (scratch.combine(body, &parameters, &[])?, Formula::new(&mut scratch));
    let [a, b, c, d] = std::array::from_fn(|position| formula.term(parameters[position]));
    Ok(actual[..] == [(a * c - b * d).value, (a * d + b * c).value])
}

/// For the core-form body of `argmax` or `argmin`, one that finds the same position in any order. The original does
/// not: of two NaNs, it keeps whichever is on its left.
pub(super) fn commutative_arg_extremum(body: &Graph, metadata: &Metadata) -> Result<Option<Region>> {
    let (mut scratch, parameters) = Simplifier::with_parameters_of(body)?;
    if parameters.len() != 4 {
        return Ok(None);
    }
    let (actual, formula) = (scratch.combine(body, &parameters, &[])?, Formula::new(&mut scratch));
    let [a, a_position, b, b_position] = std::array::from_fn(|position| formula.term(parameters[position]));
    for (better, no_worse) in [(Direction::Gt, Direction::Ge), (Direction::Lt, Direction::Le)] {
        let wins = compares_or_is_nan(better, a, b);
        let wins_position = wins | (a.eq(b) & a_position.lt(b_position));
        if actual[..] == [wins.select(a, b).value, wins_position.select(a_position, b_position).value] {
            return keep_earlier_unless_worse(body, no_worse, metadata).map(Some);
        }
    }
    Ok(None)
}

fn keep_earlier_unless_worse(original: &Graph, no_worse: Direction, metadata: &Metadata) -> Result<Region> {
    let (mut body, parameters) = Simplifier::with_parameters_of(original)?;
    body.builder.set_metadata(metadata.clone());
    let formula = Formula::new(&mut body);
    let [a, a_position, b, b_position] = std::array::from_fn(|position| formula.term(parameters[position]));
    let (a_holds, b_yields) = (compares_or_is_nan(no_worse, a, b), !compares_or_is_nan(no_worse, b, a));
    let keeps_a = a_position.le(b_position).select(a_holds, b_yields);
    let results = [keeps_a.select(a, b).value, keeps_a.select(a_position, b_position).value];
    Ok(body.builder.finish(&results).into())
}

fn compares_or_is_nan<'a>(direction: Direction, left: Term<'a>, right: Term<'a>) -> Term<'a> {
    let compares = left.with(direction, right);
    if left.dtype().is_float() { compares | left.is_nan() } else { compares }
}
