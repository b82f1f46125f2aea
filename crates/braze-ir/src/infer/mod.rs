//! Checks an op's operands against the constraints of the StableHLO spec, and infers its result types.
//!
//! Attributes come from untrusted programs, so each is checked before it is used as an index or in arithmetic.
//! Operand types have passed through here already, so they are within the limits.

mod checks;
mod control;
mod custom_calls;
mod elementwise;
mod indexing;
mod linalg;
mod movement;
mod products;
mod reductions;

use crate::{DType, Error, Op, Result, TensorType};
use checks::{axis_within, exactly};
use smallvec::{SmallVec, smallvec};

const MAX_RANK: usize = 64;

/// Bounds the bytes of a type, with its zero extents left out, so that no stride or offset comes near overflow.
const MAX_SIZE: usize = 1 << 60;

type Types = SmallVec<[TensorType; 1]>;
type Operands<'a> = &'a [&'a TensorType];

/// The error is the broken constraint, without the op's name.
type Checked<T = ()> = Result<T, String>;

pub(crate) fn infer(op: &Op, operands: Operands) -> Result<Types> {
    let types = result_types(op, operands).map_err(|cause| Error::invalid(format!("{}: {cause}", op.name())))?;
    types.iter().try_for_each(within_limits).map_err(|cause| Error::unsupported(format!("{}: {cause}", op.name())))?;
    Ok(types)
}

fn within_limits(ty: &TensorType) -> Checked {
    ensure!(ty.rank() <= MAX_RANK, "expected a rank of at most {MAX_RANK}, got {}", ty.rank());
    let size = ty.shape.iter().fold(ty.dtype.bytes(), |size, &extent| size.saturating_mul(extent.max(1)));
    ensure!(size <= MAX_SIZE, "{ty} is too large: the limit is 2^60 bytes");
    Ok(())
}

fn result_types(op: &Op, operands: Operands) -> Checked<Types> {
    let only = || exactly(operands).map(|[operand]| operand);
    let ty = match op {
        Op::Parameter(ty) => exactly::<0>(operands).map(|_| ty.clone())?,
        Op::Constant(literal) => {
            exactly::<0>(operands)?;
            let mask = literal.ty().dtype.byte_mask();
            let is_clean = mask == u8::MAX || literal.bytes().iter().all(|&byte| byte <= mask);
            ensure!(is_clean, "expected each byte of a {} to be at most {mask}", literal.ty());
            literal.ty().clone()
        }
        Op::Iota { ty, axis } => {
            exactly::<0>(operands)?;
            axis_within("the axis", *axis, ty.rank())?;
            ensure!(ty.dtype != DType::Bool, "expected an integer, float or complex type, got {ty}");
            ty.clone()
        }
        Op::Elementwise(op) => elementwise::elementwise(*op, operands)?,
        Op::Repack(dtype) => elementwise::repack(*dtype, only()?)?,

        Op::Broadcast { shape, axes } => movement::broadcast(shape, axes, only()?)?,
        Op::Reshape(shape) => movement::reshape(shape, only()?)?,
        Op::Transpose(permutation) => movement::transpose(permutation, only()?)?,
        Op::Reverse(axes) => movement::reverse(axes, only()?)?,
        Op::Slice(axes) => movement::slice(axes, only()?)?,
        Op::Windows(window) => movement::windows(window, only()?)?,
        Op::Pad(padding) => movement::pad(padding, exactly(operands)?)?,
        Op::Concatenate(axis) => movement::concatenate(*axis, operands)?,
        Op::Materialize => return Ok(operands.iter().map(|&ty| ty.clone()).collect()),

        Op::DynamicSlice(shape) => indexing::dynamic_slice(shape, operands)?,
        Op::DynamicUpdateSlice => indexing::dynamic_update_slice(operands)?,
        Op::Gather(dims) => indexing::gather(dims, exactly(operands)?)?,
        Op::Scatter { dims, body, .. } => return indexing::scatter(dims, body, operands),

        Op::Reduce { axes, body, .. } => return reductions::reduce(axes, body, operands),
        Op::ReduceWindow { window, body } => return reductions::reduce_window(window, body, operands),
        Op::Cumulative { axis, body, .. } => return reductions::cumulative(*axis, body, operands),
        Op::SelectAndScatter { window, select, scatter } => {
            reductions::select_and_scatter(window, select, scatter, exactly(operands)?)?
        }
        Op::Sort { axis, order } => return reductions::sort(*axis, order, operands),
        Op::TopK(k) => return reductions::top_k(*k, only()?),

        Op::Dot(dims) => products::dot(dims, exactly(operands)?)?,
        Op::Convolution(convolution) => products::convolution(convolution, exactly(operands)?)?,
        Op::Linalg(op) => return linalg::linalg(*op, operands),
        Op::Fft(fft) => linalg::fft(fft, only()?)?,
        Op::Blockwise(code) => return linalg::blockwise(code, operands),
        Op::RandomBits { algorithm, ty } => return elementwise::random_bits(*algorithm, ty, only()?),
        Op::HostCall(call) => return Ok(call.results.iter().cloned().collect()),
        Op::CustomCall(call) => return custom_calls::custom_call(call, operands),

        Op::While { condition, body } => return control::while_loop(condition, body, operands),
        Op::Case(branches) => return control::case(branches, operands),
        Op::Call(callee) => return control::call(callee, operands),
        Op::Scheduled(scheduled) => return control::scheduled(scheduled, operands),
    };
    Ok(smallvec![ty])
}
