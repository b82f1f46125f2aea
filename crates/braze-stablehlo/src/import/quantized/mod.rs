//! Ops on quantized tensors. A graph has only their storage integers, and ordinary ops.
//!
//! Arithmetic dequantizes, computes and quantizes. An op that moves elements, or hands them to a region or a function,
//! moves the integers, once its types are known to give them one meaning on both sides.

mod agreement;
mod contractions;
mod conversions;

use super::{Importer, Site};
use crate::opcode::{Dynamic, Library, Opcode};
use crate::quantization::Quantization;
use crate::record::ValueId;
use braze_ir::formula::Emit;
use braze_ir::{BinaryOp, Builder, DType, Elementwise, Error, Result, UnaryOp, Value, Values};
pub(super) use contractions::contraction;
use conversions::{dequantize, quantize};
use smallvec::smallvec;

impl Site<'_, '_> {
    pub(super) fn is_quantized(&self) -> bool {
        self.values().any(|id| self.quantization(id).is_some())
    }

    fn values(&self) -> impl Iterator<Item = ValueId> {
        self.operands.iter().copied().chain(self.results.clone())
    }

    fn quantization(&self, id: ValueId) -> Option<&Quantization> {
        self.types[id as usize].quantization()
    }

    fn mismatch(&self, expected: &str, ids: [ValueId; 2]) -> Error {
        let [first, second] = ids.map(|id| &self.types[id as usize]);
        self.invalid(format_args!("expected {expected}, got {first} and {second}"))
    }

    /// The operands, which are tensors, with those that are quantized as floats.
    fn dequantized(&self, builder: &mut Builder, inputs: &[Value]) -> Result<Values> {
        let float = |(&id, &input)| self.quantization(id).map_or(Ok(input), |it| dequantize(builder, input, it));
        self.operands.iter().zip(inputs).map(float).collect()
    }

    /// The value, quantized if `id` is.
    fn quantized_as(&self, builder: &mut Builder, id: ValueId, value: Value) -> Result<Value> {
        let Some(quantization) = self.quantization(id) else { return Ok(value) };
        let (ty, declared) = (builder.ty(value), &self.types[id as usize]);
        if ty.dtype != quantization.expressed || ty.shape != self.declared(id)?[0].shape {
            return Err(self.invalid(format_args!("gives a {ty}, but declares a {declared}")));
        }
        quantize(builder, value, quantization)
    }
}

/// `uniform_quantize` and `uniform_dequantize`.
pub(super) fn convert(builder: &mut Builder, op: &Site) -> Result<Value> {
    let (input, _) = (op.input()?, op.result_type()?);
    let (&[operand], result) = (&op.operands[..], op.results.start) else {
        return Err(op.invalid("expected a tensor as the operand"));
    };
    let (role, id) = if op.name.opcode == Opcode::Quantize { ("result", result) } else { ("operand", operand) };
    if op.quantization(id).is_none() {
        return Err(op.invalid(format_args!("expected a quantized {role}, got {}", op.types[id as usize])));
    }
    let float = op.dequantized(builder, &[input])?[0];
    if op.name.opcode == Opcode::Quantize { op.quantized_as(builder, result, float) } else { Ok(float) }
}

impl<'a> Importer<'_, 'a> {
    /// As [`Importer::translate`], for an op that has a quantized operand or result.
    pub(super) fn quantized(&mut self, builder: &mut Builder, op: &Site<'_, 'a>) -> Result<Values> {
        use Opcode::*;
        match op.name.opcode {
            // These know of quantization, or take the integers as they are.
            Annotation | Bitcast | Check | Convolution | CustomCall | Dequantize | Dot | DotGeneral => {}
            Dynamic(self::Dynamic::Convolution) | GetDimensionSize | GetTupleElement | Quantize | Tuple | Unknown => {}

            Broadcast | BroadcastInDim | Concatenate | DynamicSlice | DynamicUpdateSlice | Gather | Pad | Reshape
            | Reverse | Slice | TorchIndexSelect | Transpose => agreement::of_move(op)?,
            Dynamic(kind) if kind != self::Dynamic::Iota => agreement::of_move(op)?,
            Call | Case | Collective(_) | Composite | If | Map | OptimizationBarrier | SelectAndScatter | Sort
            | While => self.check_flows(op)?,

            Constant => return self.quantized_constant(builder, op),
            Iota | Dynamic(_) => return self.quantized_iota(builder, op),
            Reduce | ReduceWindow | Scatter => return self.quantized_fold(builder, op),
            Elementwise(self::Elementwise::Unary(UnaryOp::IsFinite)) => {
                let shape = builder.shape(op.input()?);
                return Ok(smallvec![builder.integer(DType::Bool, 1, &shape)?]);
            }
            BatchNorm(_) | Clamp | Compare | Elementwise(_) | ReducePrecision | Select => {
                return self.through_floats(builder, op);
            }
            Library(self::Library::Cholesky | self::Library::TriangularSolve) => {
                return self.through_floats(builder, op);
            }
            Convert => return Err(op.invalid("quantized types need `uniform_quantize` or `uniform_dequantize`")),
            _ => return Err(op.unsupported("quantized types are not supported in this op")),
        }
        self.translate(builder, op)
    }

    /// The spec's `dequantize_op_quantize`.
    fn through_floats(&mut self, builder: &mut Builder, op: &Site<'_, 'a>) -> Result<Values> {
        let is_bool = |id: ValueId| op.types[id as usize].as_tensor().is_some_and(|ty| ty.dtype == DType::Bool);
        let (quantized, others): (Vec<_>, Vec<_>) = op.values().partition(|&id| op.quantization(id).is_some());
        if let Some(&other) = others.iter().find(|&&id| !is_bool(id)) {
            return Err(op.mismatch("only quantized tensors, or none", [quantized[0], other]));
        }
        // Dequantizing keeps the order, so a choice among elements of one type needs no float.
        let chooses = match op.name.opcode {
            Opcode::Elementwise(Elementwise::Binary(binary)) => matches!(binary, BinaryOp::Max | BinaryOp::Min),
            opcode => matches!(opcode, Opcode::Clamp | Opcode::Select),
        };
        if chooses && quantized.iter().all(|&id| op.quantization(id) == op.quantization(quantized[0])) {
            return self.translate(builder, op);
        }
        let inputs = op.dequantized(builder, op.inputs)?;
        let mut results = self.translate(builder, &Site { inputs: &inputs, ..*op })?;
        for (id, result) in op.results.clone().zip(&mut results) {
            *result = op.quantized_as(builder, id, *result)?;
        }
        Ok(results)
    }

    /// MLIR keeps the sign of the storage in the quantized type, so the value's own may differ.
    fn quantized_constant(&mut self, builder: &mut Builder, op: &Site<'_, 'a>) -> Result<Values> {
        let (storage, mut results) = (op.result_type()?.dtype, self.translate(builder, op)?);
        if builder.dtype(results[0]).is_integer() && builder.dtype(results[0]).bits() == storage.bits() {
            results[0] = builder.bitcast(results[0], storage)?;
        }
        Ok(results)
    }

    fn quantized_iota(&mut self, builder: &mut Builder, op: &Site<'_, 'a>) -> Result<Values> {
        let shape = &op.result_type()?.shape;
        let Some(quantization) = op.quantization(op.results.start).filter(|_| op.results.len() == 1) else {
            return Err(op.invalid("expected a shape of integers, and one result"));
        };
        if op.name.opcode != Opcode::Iota {
            super::dynamic::agree(builder, op, "output_shape", op.input()?, shape)?;
        }
        let indices = builder.iota(quantization.expressed.widened(), shape, op.integer("iota_dimension")?)?;
        Ok(smallvec![quantize(builder, indices, quantization)?])
    }

    /// The region may work in other quantized types than those of the operands, which are then converted first.
    fn quantized_fold(&mut self, builder: &mut Builder, op: &Site<'_, 'a>) -> Result<Values> {
        let [body] = op.blocks()?;
        if op.inputs.len() != op.operands.len() {
            return Err(op.invalid("expected tensors as the operands"));
        }
        let indices = (op.name.opcode == Opcode::Scatter).then_some(op.operands.len() / 2);
        let combined = (0..op.operands.len()).filter(|&position| Some(position) != indices);
        let mut inputs = Values::from_slice(op.inputs);
        for (position, argument) in combined.zip(body.arguments.clone()) {
            let operand = op.operands[position];
            match [operand, argument].map(|id| op.quantization(id)) {
                [from, to] if from == to => {}
                [Some(from), Some(to)] if from.expressed == to.expressed && to.axis.is_none() => {
                    let float = dequantize(builder, inputs[position], from)?;
                    inputs[position] = quantize(builder, float, to)?;
                }
                _ => return Err(op.mismatch("a region on the operand's expressed type", [operand, argument])),
            }
        }
        self.check_flows(op)?;
        self.translate(builder, &Site { inputs: &inputs, ..*op })
    }
}
