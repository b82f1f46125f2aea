//! Constants whose elements the source leaves out.

use super::{Importer, Site, targets};
use crate::{Elided, foreign};
use braze_ir::{Builder, Error, Literal, Op, Result, Value};

/// The custom call that such a constant is printed as.
pub(super) const TARGET: &str = "braze.elided";

impl<'a> Importer<'_, 'a> {
    pub(super) fn elided(&mut self, builder: &mut Builder, op: &Site<'_, 'a>) -> Result<Value> {
        match self.elided {
            Elided::Refused => Err(foreign::elided_constant()),
            Elided::Marked => {
                let mut call = targets::registered_call(op, TARGET, &mut self.attribute_room)?;
                // Otherwise all those of one type would be merged.
                if let Op::CustomCall(call) = &mut call {
                    call.has_effects = true;
                }
                builder.add(call, &[])
            }
            Elided::MadeUp => {
                let ty = op.result_type()?;
                let size = braze_ir::saturating_elements(&ty.shape).saturating_mul(ty.dtype.bytes());
                let mut bytes = Vec::new();
                bytes.try_reserve_exact(size).map_err(|_| Error::exhausted(format!("no memory for a {ty}")))?;
                // The bits of the op's number, so that no two constants are equal.
                let number = u64::from(op.results.start) << 2 | 1;
                bytes.extend((0..size).map(|at| (number >> (at / ty.dtype.bytes() % 34) & 1) as u8));
                builder.add(Op::Constant(Literal::new(ty.clone(), bytes)?), &[])
            }
        }
    }
}
