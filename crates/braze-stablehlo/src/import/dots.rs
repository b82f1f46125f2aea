//! Dot products and convolutions.

use super::algorithm::Algorithm;
use super::{Site, quantized};
use crate::opcode::Opcode;
use crate::record::{Attribute, Operation, Type};
use braze_ir::formula::Emit;
use braze_ir::{Builder, Convolution, DType, Dims, DotDims, Op, Result, Value};

/// The dtype to multiply in: one that holds the values of the operands and of the result.
fn working_dtype([left, right]: [DType; 2], result: DType) -> DType {
    let dtypes = [left, right, result];
    if dtypes == [result; 3] {
        return result;
    }
    let is_double = dtypes.iter().any(|dtype| dtype.real() == DType::F64);
    if dtypes.into_iter().any(DType::is_complex) {
        if is_double { DType::C128 } else { DType::C64 }
    } else if dtypes.into_iter().any(DType::is_float) {
        if is_double { DType::F64 } else { DType::F32 }
    } else {
        // Integers wrap, so their signs make no difference to the low bits. The result wins a tie.
        dtypes.into_iter().max_by_key(|dtype| dtype.bits()).unwrap_or(result)
    }
}

pub(super) fn multiply(builder: &mut Builder, op: &Site, product: Op, operands: [Value; 2]) -> Result<Value> {
    if op.is_quantized() {
        return quantized::contraction(builder, op, product, operands);
    }
    multiply_into(builder, op, product, operands, op.result_type()?.dtype)
}

pub(super) fn multiply_into(
    builder: &mut Builder,
    op: &Site,
    product: Op,
    mut operands: [Value; 2],
    result: DType,
) -> Result<Value> {
    let algorithm = Algorithm::of(op)?;
    if let Some(algorithm) = &algorithm {
        for (side, operand) in operands.iter_mut().enumerate() {
            *operand = algorithm.round_operand(builder, side, *operand)?;
        }
    }
    let dtypes = operands.map(|operand| builder.dtype(operand));
    // A product of narrow floats accumulates in f32 as it is.
    let is_plain = |accumulator| accumulator == DType::F32 && result.is_narrow_float() && dtypes == [result; 2];
    let algorithm = algorithm.filter(|algorithm| !is_plain(algorithm.accumulator));
    let dtype = working_dtype(dtypes, algorithm.as_ref().map_or(result, |algorithm| algorithm.accumulator));
    // An operand keeps its own dtype if the accumulator holds that.
    for (operand, _) in operands.iter_mut().zip(dtypes).filter(|&(_, own)| !dtype.holds(own)) {
        *operand = builder.convert(*operand, dtype)?;
    }
    let is_mixed = operands.iter().any(|&operand| builder.dtype(operand) != dtype);
    let sum = builder.add(product.with_accumulator(is_mixed.then_some(dtype)), &operands)?;
    let sum = algorithm.map_or(Ok(sum), |algorithm| algorithm.round_sum(builder, sum))?;
    builder.convert(sum, result)
}

pub(super) fn dot_dims(op: &Operation) -> Result<DotDims> {
    Ok(DotDims {
        batch: [op.dims("lhs_batching_dimensions")?, op.dims("rhs_batching_dimensions")?],
        contracting: [op.dims("lhs_contracting_dimensions")?, op.dims("rhs_contracting_dimensions")?],
        accumulator: None,
        word: None,
    })
}

pub(super) fn dot(builder: &mut Builder, op: &Site) -> Result<Value> {
    for name in ["block_scaling_config", "sparsity_config"] {
        if op.attribute(name).is_some_and(|value| !matches!(value, Attribute::Type(ty) if matches!(**ty, Type::None))) {
            return Err(op.unsupported(format_args!("attribute `{name}` is not supported")));
        }
    }
    let [left, right] = op.inputs()?;
    let dims = if op.name.opcode == Opcode::Dot {
        let ranks = [left, right].map(|operand| builder.rank(operand));
        let [left_rank @ (1 | 2), 1 | 2] = ranks else {
            return Err(op.invalid(format_args!("expected ranks of 1 or 2, got {ranks:?}")));
        };
        DotDims { contracting: [[left_rank - 1].into(), [0].into()], ..DotDims::default() }
    } else {
        dot_dims(op)?
    };
    multiply(builder, op, Op::Dot(Box::new(dims)), [left, right])
}

/// For the input, the kernel and the output: the two axes that are not spatial, and then the others.
pub(super) fn convolution_axes(op: &Operation) -> Result<[Dims; 3]> {
    let axes = |first, second, spatial| -> Result<Dims> {
        Ok([op.integer(first)?, op.integer(second)?].into_iter().chain(op.dims(spatial)?).collect())
    };
    Ok([
        axes("input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions")?,
        axes("kernel_output_feature_dimension", "kernel_input_feature_dimension", "kernel_spatial_dimensions")?,
        axes("output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions")?,
    ])
}

/// `padding` replaces the attribute, with the low and the high edge of each spatial axis in turn.
pub(super) fn convolution(
    builder: &mut Builder,
    op: &Site,
    [input, kernel]: [Value; 2],
    padding: Option<&[i64]>,
) -> Result<Value> {
    let [input_axes, kernel_axes, output_axes] = convolution_axes(op)?;
    let (spatial, kernel_type) = (&kernel_axes[2..], builder.ty(kernel));
    let sizes: Option<Dims> = spatial.iter().map(|&axis| kernel_type.shape.get(axis).copied()).collect();
    let sizes = sizes.ok_or_else(|| op.invalid(format_args!("a {kernel_type} lacks one of the axes {spatial:?}")))?;
    let mut window = op.window(&sizes, ["lhs_dilation", "rhs_dilation"])?;
    for (axis, &[low, high]) in window.iter_mut().zip(padding.unwrap_or_default().as_chunks().0) {
        (axis.padding.low, axis.padding.high) = (low, high);
    }

    let reversals = op.list("window_reversal", spatial.len(), 0, 0)?;
    let reversed: Dims = spatial.iter().zip(reversals).filter(|&(_, flag)| flag != 0).map(|(&axis, _)| axis).collect();
    let kernel = builder.reverse(kernel, &reversed)?;
    let (feature_groups, batch_groups) = (op.integer("feature_group_count")?, op.integer("batch_group_count")?);
    let is_raised = |precision: &Attribute| matches!(precision, Attribute::String("HIGH" | "HIGHEST"));
    let is_direct =
        matches!(op.attribute("precision_config"), Some(Attribute::Array(both)) if both.iter().any(is_raised));
    let convolution = Convolution {
        input_axes,
        kernel_axes,
        output_axes,
        window,
        feature_groups,
        batch_groups,
        accumulator: None,
        is_direct,
    };
    multiply(builder, op, Op::Convolution(Box::new(convolution)), [input, kernel])
}
