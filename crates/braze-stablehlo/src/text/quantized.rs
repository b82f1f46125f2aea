//! `!quant.uniform<i8<-127:127>:f32:1, {0.5:3, 0.25}>`, in which the range, the axis and zero points are optional.

use super::{CURLY, Parser};
use crate::quantization::{Quantization, full_range, storage_dtype};
use crate::record::Type;
use braze_ir::{DType, Result};
use std::rc::Rc;

impl Parser<'_, '_> {
    /// Reads the angle brackets of a type that began at `start`.
    pub(super) fn uniform_quantized(&mut self, start: usize) -> Result<Type> {
        let opening = self.cursor.offset();
        let skip = |parser: &mut Self, what: String| {
            parser.cursor.seek(opening);
            parser.cursor.skip_group().map(|()| Type::Unsupported(what))
        };
        self.cursor.expect("<")?;
        let name = self.cursor.word("a storage type")?;
        let width = ["i", "si", "u", "ui"].into_iter().find_map(|prefix| name.strip_prefix(prefix)?.parse().ok());
        let Some(storage) = width.and_then(|bits| storage_dtype(!name.starts_with('u'), bits)) else {
            return skip(self, format!("quantization to {name}"));
        };
        let mut range = full_range(storage);
        if self.cursor.eat("<") {
            range[0] = self.integer()?;
            self.cursor.expect(":")?;
            range[1] = self.integer()?;
            self.cursor.expect(">")?;
        }
        self.cursor.expect(":")?;
        let expressed_start = self.cursor.offset();
        let expressed = match &*self.nested(Self::ty)? {
            &Type::Element(dtype) => dtype,
            other if let Some(what) = other.refusal() => return skip(self, what.into()),
            _ => return Err(self.cursor.error_at(expressed_start, "expected a dtype")),
        };
        let has_axis = self.cursor.eat(":");
        if has_axis && self.cursor.at(b'{') {
            return skip(self, "quantization in blocks".into());
        }
        let axis = has_axis.then(|| self.cursor.digits("an axis")).transpose()?;
        self.cursor.expect(",")?;
        let channels = if has_axis { self.collect(CURLY, Self::channel)? } else { vec![self.channel()?] };
        self.cursor.expect(">")?;
        match Quantization::new(storage, range, expressed, axis, channels) {
            Ok(quantization) => Ok(Type::QuantizedElement(Rc::new(quantization))),
            Err(error) => Err(self.cursor.error_at(start, error)),
        }
    }

    fn channel(&mut self) -> Result<(f64, i64)> {
        let scale = self.element(DType::F64)?.to_f64();
        Ok((scale, if self.cursor.eat(":") { self.integer()? } else { 0 }))
    }
}
