//! Decodes the attributes of StableHLO's own dialect that have several fields. VHLO has only the alias.

use super::Decoder;
use super::cursor::Cursor;
use crate::record::{Attribute, Dictionary};
use braze_ir::Result;

#[derive(Clone, Copy)]
pub(super) enum Field {
    Integer(&'static str),
    Integers(&'static str),
    Type(&'static str),
}

pub(super) const ALIAS: &[Field] = &[
    Field::Integers("output_tuple_indices"),
    Field::Integer("operand_index"),
    Field::Integers("operand_tuple_indices"),
];

/// The fields that follow an attribute's leading code, in the order in which they are stored.
pub(super) fn fields(code: u64) -> Option<&'static [Field]> {
    use Field::{Integer, Integers, Type};
    Some(match code {
        4 => &[
            Integer("input_batch_dimension"),
            Integer("input_feature_dimension"),
            Integers("input_spatial_dimensions"),
            Integer("kernel_input_feature_dimension"),
            Integer("kernel_output_feature_dimension"),
            Integers("kernel_spatial_dimensions"),
            Integer("output_batch_dimension"),
            Integer("output_feature_dimension"),
            Integers("output_spatial_dimensions"),
        ],
        5 => &[
            Integers("lhs_batching_dimensions"),
            Integers("rhs_batching_dimensions"),
            Integers("lhs_contracting_dimensions"),
            Integers("rhs_contracting_dimensions"),
        ],
        7 => &[
            Integers("offset_dims"),
            Integers("collapsed_slice_dims"),
            Integers("operand_batching_dims"),
            Integers("start_indices_batching_dims"),
            Integers("start_index_map"),
            Integer("index_vector_dim"),
        ],
        11 => &[
            Integers("update_window_dims"),
            Integers("inserted_window_dims"),
            Integers("input_batching_dims"),
            Integers("scatter_indices_batching_dims"),
            Integers("scatter_dims_to_operand_dims"),
            Integer("index_vector_dim"),
        ],
        14 => ALIAS,
        // The last field of a dot product's algorithm only permits a loss of precision.
        15 => &[
            Type("lhs_precision_type"),
            Type("rhs_precision_type"),
            Type("accumulation_type"),
            Integer("lhs_component_count"),
            Integer("rhs_component_count"),
            Integer("num_primitive_operations"),
        ],
        _ => return None,
    })
}

impl<'a> Decoder<'a> {
    pub(super) fn decode_structure(
        &mut self,
        fields: &[Field],
        data: &mut Cursor,
        depth: usize,
    ) -> Result<Dictionary<'a>> {
        let decode = |&field| {
            Ok(match field {
                Field::Integer(name) => (name, Attribute::integer(data.signed()?)),
                Field::Integers(name) => {
                    let integers = (0..data.count()?).map(|_| data.signed().map(Attribute::integer));
                    (name, Attribute::Array(integers.collect::<Result<_>>()?))
                }
                Field::Type(name) => (name, Attribute::Type(self.read_type(data, depth)?)),
            })
        };
        fields.iter().map(decode).collect()
    }
}
