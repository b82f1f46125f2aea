//! The assertions of StableHLO's test files. A graph has no side effects, so it returns what they compare.

use super::{Importer, Site, tensors};
use crate::record::Attribute;
use crate::{Check, CheckKind};
use braze_ir::formula::Emit;
use braze_ir::{Builder, DType, Result, Values};
use smallvec::smallvec;

/// What StableHLO's interpreter allows where nothing is said. Its custom calls are more lenient than its ops.
struct Defaults {
    max_ulps: i64,
    tolerance: f64,
}

const OP_DEFAULTS: Defaults = Defaults { max_ulps: 1, tolerance: 1e-4 };
const CUSTOM_CALL_DEFAULTS: Defaults = Defaults { max_ulps: 3, tolerance: 1e-3 };

impl Importer<'_, '_> {
    /// `name` is that of the op or of the custom call's target, without `check.`.
    pub(super) fn check(&mut self, builder: &mut Builder, op: &Site, name: &str) -> Result<Values> {
        let (name, [actual, expected]) = match name.strip_suffix("_const") {
            Some(name) => (name, [op.input()?, tensors::constant(builder, op)?]),
            None => (name, op.inputs()?),
        };
        let (actual_type, expected_type) = (builder.ty(actual), builder.ty(expected));
        if actual_type != expected_type {
            return Err(op.invalid(format_args!("expected values of one type, got {actual_type} and {expected_type}")));
        }
        let defaults = if op.name.dialect == "check" { OP_DEFAULTS } else { CUSTOM_CALL_DEFAULTS };
        let kind = match (name, op.attribute("tolerance")) {
            ("expect_eq", _) => CheckKind::Equal,
            ("eq", _) if actual_type.dtype.is_integer() => CheckKind::Equal,
            ("eq", _) => CheckKind::AlmostEqual { tolerance: OP_DEFAULTS.tolerance },
            ("expect_almost_eq", None) => CheckKind::AlmostEqual { tolerance: defaults.tolerance },
            ("expect_almost_eq", Some(&Attribute::Integer(whole, _))) => {
                CheckKind::AlmostEqual { tolerance: whole as f64 }
            }
            ("expect_almost_eq", Some(_)) => CheckKind::AlmostEqual { tolerance: op.float("tolerance")? },
            // The bounds are unsigned, and the record holds their bits.
            ("expect_close", _) => CheckKind::Close {
                min_ulps: op.integer_or("min_ulp_difference", 0_i64)?.cast_unsigned(),
                max_ulps: op.integer_or("max_ulp_difference", defaults.max_ulps)?.cast_unsigned(),
            },
            _ => return Err(op.unsupported(format_args!("check.{name} is not supported"))),
        };
        self.checks.push((Check { kind, location: op.location.clone() }, [actual, expected]));
        // `check.eq` has a result, but StableHLO's interpreter stops if that would be false.
        Ok(if name == "eq" { smallvec![builder.integer(DType::Bool, 1, &[])?] } else { Values::new() })
    }
}
