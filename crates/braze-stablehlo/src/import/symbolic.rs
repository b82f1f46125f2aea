//! Specializes a program with symbolic shapes to the types of its arguments, so that the graph is static.
//!
//! Most ops infer their results from their operands. The others take a shape as an operand, which is a constant once the
//! arguments' extents are. JAX hands extents to functions as scalars, so a function is imported once for each set of
//! argument types and constant integers.

use super::attributes::Integers;
use super::dynamic::constant;
use super::{Importer, Site, random};
use crate::opcode::{Dynamic, Opcode};
use crate::record::{Attribute, Type};
use braze_ir::formula::Emit;
use braze_ir::{
    BinaryOp, Builder, Dims, Error, Graph, LibraryOp, Op, Padding, Result, Scalar, TensorType, Value, Values,
    WindowAxis,
};

/// What is known of an argument of a function or a region.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Known {
    pub ty: TensorType,
    pub value: Option<Scalar>,
}

impl Known {
    pub fn of_type(ty: TensorType) -> Self {
        Self { ty, value: None }
    }
}

/// The value of a scalar integer or bool that depends on constants alone.
pub(super) fn known_scalar(graph: &Graph, value: Value) -> Option<Scalar> {
    (graph.ty(value).rank() == 0).then(|| graph.evaluate(value))?.map(|literal| literal.get(0))
}

fn extents(builder: &Builder, op: &Site, shape: Value, rank: usize) -> Result<Dims> {
    constant(builder, op, "shape", shape, &[rank])?.into_iter().map(|extent| op.in_range("shape", extent)).collect()
}

/// The static types of the first results of an op that declares symbolic ones, as far as its import reads them, and the
/// operands that are left once those that only give such types are gone.
pub(super) fn refine(builder: &Builder, op: &Site) -> Result<(Vec<TensorType>, Values)> {
    let declared = op.results.clone().map(|id| match &*op.types[id as usize] {
        Type::Symbolic(ty) => Ok(ty.stand_in()),
        _ => op.declared(id)?.first().cloned().ok_or_else(|| op.invalid("expected tensors as results")),
    });
    let (mut types, mut inputs) = (declared.collect::<Result<Vec<_>>>()?, Values::from_slice(op.inputs));
    let rank = types[0].rank();
    let (first, last) = (op.inputs.first().copied(), op.inputs.last().copied());
    match (op.name.opcode, first.zip(last)) {
        (
            Opcode::Dynamic(Dynamic::BroadcastInDim | Dynamic::Iota | Dynamic::Reshape) | Opcode::Rng,
            Some((_, shape)),
        ) => types[0].shape = extents(builder, op, shape, rank)?,
        (Opcode::Dynamic(Dynamic::SetDimensionSize) | Opcode::Map, Some((operand, _))) => {
            types[0].shape = builder.shape(operand)
        }
        (Opcode::Dynamic(Dynamic::Gather), Some((operand, sizes))) => {
            constant(builder, op, "slice_sizes", sizes, &[builder.rank(operand)])?;
        }
        (Opcode::Dynamic(Dynamic::Slice), _) => types[0].shape = slice_shape(builder, op, rank)?,
        (Opcode::CustomCall, _) => {
            let positions = op.dims("indices_of_shape_operands")?;
            if !positions.is_empty()
                && (positions.len() != types.len() || positions.iter().any(|&at| at >= inputs.len()))
            {
                return Err(op.invalid("expected an operand for each result in `indices_of_shape_operands`"));
            }
            types.truncate(positions.len());
            for (ty, &position) in types.iter_mut().zip(&positions) {
                ty.shape = extents(builder, op, inputs[position], ty.rank())?;
            }
            inputs = (0..inputs.len()).filter(|at| !positions.contains(at)).map(|at| op.inputs[at]).collect();
        }
        // These would take the stand-in's shape for the real one.
        (
            Opcode::BroadcastInDim | Opcode::Iota | Opcode::Reshape | Opcode::RngBitGenerator | Opcode::Collective(_),
            _,
        )
        | (Opcode::Rng | Opcode::Map | Opcode::Constant, _) => types.clear(),
        _ => {}
    }
    Ok((types, inputs))
}

/// The bounds are constant, or else the limits are the starts plus constant sizes.
fn slice_shape(builder: &Builder, op: &Site, rank: usize) -> Result<Dims> {
    let [_, starts, limits, strides] = op.inputs()?;
    let list = |name, value| constant(builder, op, name, value, &[rank]);
    let sum = builder.definition(limits);
    let spans: Integers = match sum.operands[..] {
        [left, right] if sum.op == Op::Elementwise(BinaryOp::Add.into()) && (left == starts || right == starts) => {
            list("limit_indices", if left == starts { right } else { left })?
        }
        _ => {
            let bounds = list("limit_indices", limits)?.into_iter().zip(list("start_indices", starts)?);
            bounds.map(|(limit, start)| limit.saturating_sub(start)).collect()
        }
    };
    let count =
        |(span, stride): (i64, i64)| Ok(op.in_range::<usize>("limit_indices", span)?.div_ceil(stride.max(1) as usize));
    spans.into_iter().zip(list("strides", strides)?).map(count).collect()
}

impl<'a> Importer<'_, 'a> {
    /// What a function may be specialized to.
    pub(super) fn known(&self, builder: &Builder, values: &[Value]) -> Vec<Known> {
        let known = |&value| Known { ty: builder.ty(value).clone(), value: known_scalar(builder.graph(), value) };
        values.iter().filter(|_| self.specializes).map(known).collect()
    }

    /// The custom calls that JAX writes for symbolic shapes. `None` for any other target.
    pub(super) fn symbolic_call(
        &mut self,
        builder: &mut Builder,
        op: &Site<'_, 'a>,
        target: &str,
    ) -> Result<Option<Values>> {
        let results = match target {
            "stablehlo.dynamic_approx_top_k" => {
                // The results' shapes say what the last operand does.
                let inputs = op.inputs.split_last().map_or(op.inputs, |(_, others)| others);
                self.approximate_top_k(builder, &Site { inputs, ..*op })
            }
            "stablehlo.dynamic_reduce_window" => self.dynamic_reduce_window(builder, op),
            "stablehlo.dynamic_rng_bit_generator" => {
                let ([state, shape], last) = (op.inputs()?, op.results.clone().last());
                let Some(Type::Symbolic(bits)) = last.map(|id| &*op.types[id as usize]) else { return Ok(None) };
                let ty = TensorType { dtype: bits.dtype, shape: extents(builder, op, shape, bits.shape.len())? };
                builder.add_many(Op::RandomBits { algorithm: random::algorithm(op)?, ty }, &[state])
            }
            "stablehlo.dynamic_top_k" => {
                let [operand, count] = op.inputs()?;
                let count = op.in_range("k", constant(builder, op, "k", count, &[])?[0])?;
                builder.add_many(Op::Library(LibraryOp::TopK(count)), &[operand])
            }
            _ => return Ok(None),
        };
        results.map(Some)
    }

    fn dynamic_reduce_window(&mut self, builder: &mut Builder, op: &Site<'_, 'a>) -> Result<Values> {
        let called = op.attribute("called_computations").map(Attribute::elements);
        let (
            Some(&[Attribute::String(name)]),
            Some((operands @ [first, ..], &[sizes, strides, spreads, dilations, edges])),
        ) = (called, op.inputs.split_last_chunk())
        else {
            return Err(op.invalid("expected `dynamic_reduce_window` to have a function, operands and a window"));
        };
        let rank = builder.rank(*first);
        let list = |list| extents(builder, op, list, rank);
        let [sizes, strides, spreads, dilations] = [list(sizes)?, list(strides)?, list(spreads)?, list(dilations)?];
        if [&strides, &spreads, &dilations].iter().any(|factors| factors.contains(&0)) {
            return Err(op.invalid("expected positive strides and dilations"));
        }
        let edges = constant(builder, op, "padding", edges, &[rank, 2])?;
        let axis = |axis: usize| WindowAxis {
            size: sizes[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            padding: Padding { low: edges[2 * axis], high: edges[2 * axis + 1], interior: spreads[axis] - 1 },
        };
        let body = self.with_visible_constants(|importer| importer.callee(op, name, Vec::new()))?.graph;
        builder.add_many(Op::ReduceWindow { window: (0..rank).map(axis).collect(), body }, operands)
    }
}

/// The operands are a condition, and the numbers that the message calls `{0}`, `{1}` and so on.
pub(super) fn assert_shapes(builder: &Builder, op: &Site) -> Result<()> {
    let values = op.inputs.iter().map(|&value| known_scalar(builder.graph(), value)).collect::<Option<Vec<_>>>();
    let Some([holds, numbers @ ..]) = values.as_deref() else {
        return Err(op.unsupported("a `shape_assertion` that depends on more than shapes is not supported"));
    };
    if holds.bits() != 0 {
        return Ok(());
    }
    let fill = |text: String, (at, number): (usize, &Scalar)| text.replace(&format!("{{{at}}}"), &number.to_string());
    Err(Error::invalid(numbers.iter().enumerate().fold(op.string("error_message")?.to_owned(), fill)))
}
