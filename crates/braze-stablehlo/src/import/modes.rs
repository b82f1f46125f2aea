//! Traps and arithmetic modes, which the Python package writes into each op's frontend attributes.

use crate::opcode::Opcode;
use crate::record::{Attribute, Operation};
use braze_ir::{HalfOverflow, Mode, Result, Rounding, Traps};

const FRONTEND_ATTRIBUTES: &str = "mhlo.frontend_attributes";

/// The mode of each op, or nothing at all if none has one.
///
/// Of the ops that JAX makes of one primitive, it tags only the last. The others lie before it, at the same location.
pub(super) fn modes_of(ops: &[Operation]) -> Result<Vec<Mode>> {
    if ops.iter().all(|op| tags(op).is_none()) {
        return Ok(Vec::new());
    }
    let mut modes = vec![Mode::default(); ops.len()];
    let mut following: Option<(&Operation, Mode)> = None;
    for (op, mode) in ops.iter().zip(&mut modes).rev().filter(|(op, _)| op.name.opcode != Opcode::Constant) {
        *mode = match (tags(op), following) {
            (Some(tags), _) => parse(op, tags).map_err(|error| error.at(&op.location))?,
            (None, Some((next, mode))) if op.location.is_shared_with(&next.location) => {
                Mode { is_primitive: false, ..mode }
            }
            (None, _) => Mode::default(),
        };
        following = Some((op, *mode));
    }
    Ok(modes)
}

/// The name of the JAX primitive that the op's one region spells out, if it does.
pub(super) fn primitive_of<'a>(op: &Operation<'a>) -> Option<&'a str> {
    tags(op)?.iter().find(|(key, _)| *key == "braze_primitive")?.1.as_str()
}

fn tags<'o, 'a>(op: &'o Operation<'a>) -> Option<&'o [(&'a str, Attribute<'a>)]> {
    let of_composite = || op.attribute("composite_attributes")?.get(FRONTEND_ATTRIBUTES);
    match op.attribute(FRONTEND_ATTRIBUTES).or_else(|| (op.name.opcode == Opcode::Composite).then(of_composite)?)? {
        Attribute::Dictionary(tags) => Some(tags),
        _ => None,
    }
}

fn parse(op: &Operation, tags: &[(&str, Attribute)]) -> Result<Mode> {
    let mut mode = Mode::default();
    for (key, value) in tags {
        let (Some(name), value) = (key.strip_prefix("braze_"), value.as_str().unwrap_or_default()) else { continue };
        let mut named_traps = Traps::NAMED.into_iter().chain([("nan_operand", Traps::NAN_OPERAND)]);
        match (name, value, named_traps.find(|trap| trap.0 == name)) {
            (_, "raise" | "warn" | "ignore", Some((_, trap))) => mode = mode.with(trap, value.parse()?),
            ("half_overflow", "inf", _) => mode.half_overflow = Some(HalfOverflow::Infinity),
            ("half_overflow", "nan", _) => mode.half_overflow = Some(HalfOverflow::Nan),
            ("half_overflow", "saturate", _) => mode.half_overflow = Some(HalfOverflow::Saturate),
            ("rounding", "nearest", _) => mode.rounding = Some(Rounding::NearestEven),
            ("rounding", seed, _) => {
                let seed = seed.parse().map_err(|_| op.invalid(format_args!("{seed:?} is no seed for rounding")))?;
                mode.rounding = Some(Rounding::Stochastic { seed });
            }
            ("subnormals", "keep" | "flush", _) => mode.flushes_subnormals = Some(value == "flush"),
            ("beyond_int32", "nearest" | "least", _) => mode.converts_to_least = Some(value == "least"),
            ("primitive", _, _) => mode.is_primitive = op.name.opcode == Opcode::Case,
            _ => return Err(op.invalid(format_args!("there is no mode {key} = {value:?}"))),
        }
    }
    Ok(mode)
}
