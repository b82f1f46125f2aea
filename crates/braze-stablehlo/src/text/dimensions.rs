//! The shorthands for the dimension numbers of slices, dot products and convolutions.

use super::attributes::Entries;
use super::literals::integer_list;
use super::{CURLY, Parser, SQUARE};
use crate::record::Attribute;
use braze_ir::Result;

/// For the input, the kernel and the output: the letters of the two special axes, their names, and that of the others.
const CONVOLUTION_AXES: [([&str; 2], [&str; 2], &str); 3] = [
    (["b", "f"], ["input_batch_dimension", "input_feature_dimension"], "input_spatial_dimensions"),
    (["i", "o"], ["kernel_input_feature_dimension", "kernel_output_feature_dimension"], "kernel_spatial_dimensions"),
    (["b", "f"], ["output_batch_dimension", "output_feature_dimension"], "output_spatial_dimensions"),
];

impl<'a> Parser<'a, '_> {
    /// `[0:4, 1:9:2]`
    pub(super) fn slice_ranges(&mut self, entries: &mut Entries<'a>) -> Result<()> {
        let ranges: smallvec::SmallVec<[[i64; 3]; 4]> = self.collect(SQUARE, |parser| {
            let start = parser.integer()?;
            parser.cursor.expect(":")?;
            Ok([start, parser.integer()?, if parser.cursor.eat(":") { parser.integer()? } else { 1 }])
        })?;
        for (part, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
            entries.push((name, integer_list(ranges.iter().map(|range| range[part]))?));
        }
        Ok(())
    }

    /// `[0, 1] x [1, 2]`
    pub(super) fn axis_pairs(&mut self, entries: &mut Entries<'a>, [left, right]: [&'static str; 2]) -> Result<()> {
        entries.push((left, integer_list(self.integers()?)?));
        self.cursor.expect("x")?;
        entries.push((right, integer_list(self.integers()?)?));
        Ok(())
    }

    /// What follows `#stablehlo.conv`.
    pub(super) fn convolution_attribute(&mut self) -> Result<Attribute<'a>> {
        self.cursor.expect("<")?;
        if self.cursor.eat_word("raw") {
            return Ok(Attribute::Dictionary(self.fields(["", ">"])?.into()));
        }
        let mut entries = Entries::new();
        self.convolution_axes(&mut entries)?;
        self.cursor.expect(">").map(|()| Attribute::Dictionary(entries.into()))
    }

    /// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`
    pub(super) fn convolution_axes(&mut self, entries: &mut Entries<'a>) -> Result<()> {
        for (separator, (letters, names, spatial_name)) in ["", "x", "->"].into_iter().zip(CONVOLUTION_AXES) {
            self.cursor.expect(separator)?;
            let start = self.cursor.offset();
            // Each axis has a role: 0 and 1 for the letters, and from 2 on for the spatial ones.
            let roles: Vec<usize> = self.collect(SQUARE, |parser| {
                let letter = letters.iter().position(|letter| parser.cursor.eat_word(letter));
                letter.map_or_else(|| Ok(parser.cursor.digits::<u32>("an axis")? as usize + 2), Ok)
            })?;
            let mut axes: Vec<i64> = (0..roles.len() as i64).collect();
            axes.sort_unstable_by_key(|&axis| roles[axis as usize]);
            if axes.len() < 2 || !axes.iter().map(|&axis| roles[axis as usize]).eq(0..axes.len()) {
                let [first, second] = letters;
                let message = format_args!("expected `{first}`, `{second}` and the numbers from 0, each once");
                return Err(self.cursor.error_at(start, message));
            }
            entries.extend([0, 1].map(|role| (names[role], Attribute::integer(axes[role]))));
            entries.push((spatial_name, integer_list(axes.drain(2..))?));
        }
        Ok(())
    }

    /// `{stride = [1], pad = [[0, 1]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]}`, each part optional.
    pub(super) fn window(&mut self, entries: &mut Entries<'a>) -> Result<()> {
        self.list(CURLY, |parser| {
            let start = parser.cursor.offset();
            let name = match parser.cursor.word("a part of a window")? {
                "stride" => "window_strides",
                "pad" => "padding",
                "lhs_dilate" => "lhs_dilation",
                "rhs_dilate" => "rhs_dilation",
                "reverse" => "window_reversal",
                _ => return Err(parser.cursor.error_at(start, "a window has no such part")),
            };
            parser.cursor.expect("=")?;
            let values = match name {
                "padding" => parser.collect::<_, Vec<_>>(SQUARE, Self::edges)?.into_flattened().into(),
                _ => parser.integers()?,
            };
            entries.push((name, integer_list(values)?));
            Ok(())
        })
    }

    fn edges(&mut self) -> Result<[i64; 2]> {
        let start = self.cursor.offset();
        self.integers()?[..].try_into().map_err(|_| self.cursor.error_at(start, "expected a low and a high padding"))
    }
}
