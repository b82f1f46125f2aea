//! The ops of a graph. Unless its comment says otherwise, an op takes the operands of the StableHLO op of the same
//! name, in the same order, and means the same.
//!
//! Whatever has to be said of every op is a match in this file that has no wildcard, so a new op does not compile until
//! it has an answer to each. A pass asks the op, or matches on its [`Class`]. Each family of ops has a file for its
//! attributes, and for the constraints of the StableHLO spec on its operands.

mod checks;
mod contractions;
mod control;
mod custom_calls;
mod elementwise;
mod exchange;
mod indexing;
pub mod library;
mod linalg;
pub(crate) mod listing;
mod movement;
mod reductions;

pub use {
    contractions::*, custom_calls::*, elementwise::*, exchange::*, indexing::*, library::*, linalg::*, movement::*,
    reductions::*,
};

use crate::pipeline::Scheduled;
use crate::{CustomCall, DType, Dims, Elementwise, Error, Literal, Region, Result, TensorType};
use checks::{Checked, Operands, Types, axis_within, exactly, within_limits};
use listing::{constant, flag, list, padding, slice_axis, window};
use smallvec::{SmallVec, smallvec};
use std::fmt::{self, Formatter};
use std::sync::Arc;

/// What a node computes. Regions are closed: they see their parameters and nothing else. The regions that combine or
/// compare elements take and give rank-0 values of exactly the operands' dtypes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The graph's next parameter.
    Parameter(TensorType),
    Constant(Literal),
    Iota {
        ty: TensorType,
        axis: usize,
    },
    Elementwise(Elementwise),
    /// `bitcast_convert` between dtypes of different widths, which adds or removes a last axis; also between a
    /// complex dtype and its [real](DType::real) one.
    Repack(DType),

    /// `broadcast_in_dim`: operand axis `i` becomes result axis `axes[i]`.
    Broadcast {
        shape: Dims,
        axes: Dims,
    },
    Reshape(Dims),
    Transpose(Dims),
    Reverse(Dims),
    Slice(Vec<SliceAxis>),
    /// Every placement of a window, with no padding. For an operand of rank `n` the result has rank `2n`, and
    /// `result[p, w] = operand[p * stride + w * dilation]`.
    Windows(Vec<WindowAxis>),
    Pad(Vec<Padding>),
    Concatenate(usize),
    /// Its operands, which the compiler must store in memory and may not look through: `optimization_barrier`. No result
    /// is used before all the operands are complete, leaving out those whose own results are never used.
    Materialize,

    /// Holds the slice's shape.
    DynamicSlice(Dims),
    DynamicUpdateSlice,
    Gather(Box<GatherDims>),
    /// Updates apply in row-major order of their windows. As in XLA, a window that is partly out of bounds is dropped
    /// whole. Floats are carried as in [`Op::Reduce`], unless `is_unique` promises that no two updates meet.
    Scatter {
        dims: Box<ScatterDims>,
        body: Region,
        is_unique: bool,
    },

    /// Folds from the initial values over the elements, in row-major order of `axes`, which ascend. For a result that
    /// only gathers terms with `logaddexp`, or with an op that has an [identity](crate::BinaryOp::identity), the order
    /// is free; the initial value still counts once. `any_order` promises of another body that neither the order nor
    /// the number of times that the initial values take part matters. Floats may be carried in more precision than
    /// their dtype has, and narrow ones are.
    Reduce {
        axes: Dims,
        body: Region,
        any_order: bool,
    },
    /// Each window is reduced like [`Op::Reduce`]. Padding takes no part, as in XLA.
    ReduceWindow {
        window: Vec<WindowAxis>,
        body: Region,
    },
    /// Operands as for [`Op::Reduce`]. Element `i` is the fold of the elements up to `i` along `axis`; with
    /// `reverse`, of those from the end down to `i`.
    Cumulative {
        axis: usize,
        reverse: bool,
        body: Region,
    },
    /// Takes a tensor, and a vector of i32 offsets along `axis`. Slice `i` of the result folds the slices from offset `i`
    /// up to offset `i + 1`, both clamped to the tensor. The body is a monoid, whose identity an empty segment gives.
    ReduceSegments {
        axis: usize,
        body: Region,
    },
    /// Padding is never selected, and a window that holds nothing else scatters nothing.
    SelectAndScatter {
        window: Vec<WindowAxis>,
        select: Region,
        scatter: Region,
    },
    /// Always stable.
    Sort {
        axis: usize,
        order: SortOrder,
    },

    /// `dot_general`.
    Dot(Box<DotDims>),
    Convolution(Box<Convolution>),
    Library(LibraryOp),
    Blockwise(Box<Blockwise>),
    /// `rng_bit_generator`, with XLA's bits. Takes a u64 state, and gives the next state and a tensor of type `ty`.
    RandomBits {
        algorithm: RandomAlgorithm,
        ty: TensorType,
    },
    HostCall(Box<HostCall>),
    CustomCall(Box<CustomCall>),
    Exchange(Box<Exchange>),

    /// Both regions take all the operands. The body gives new values for the leading ones, which are the loop's
    /// results; the operands after those stay the same on every trip.
    While {
        condition: Region,
        body: Region,
    },
    /// The first operand, a rank-0 i32, picks a branch, or the last one if it is out of range. Every branch takes all
    /// the other operands.
    Case(Vec<Region>),
    Call(Region),
    /// A call, with the loops that are to compute it.
    Scheduled(Arc<Scheduled>),
}

impl<T: Into<Elementwise>> From<T> for Op {
    fn from(op: T) -> Self {
        Op::Elementwise(op.into())
    }
}

/// The shapes of behaviour that ops have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Has no operand.
    Source,
    Elementwise,
    /// Computes on bits, in another shape than its operand's.
    Bits,
    /// Only renumbers the elements of its one operand.
    View,
    /// Takes each element from one of its operands, at a position that is known at compile time.
    Join,
    Barrier,
    /// Takes elements of its first operand, at the indices that the others hold.
    IndexedRead,
    /// Gives its first operand with the second put in, at the indices that the others hold.
    IndexedUpdate,
    /// Combines elements with a region.
    Fold,
    Sort,
    /// Sums products.
    Contraction,
    /// A routine of the library computes it, from whole buffers.
    Library,
    Blockwise,
    /// Code that the compiler cannot see computes it, from whole buffers.
    External,
    /// Runs regions on whole tensors.
    Control,
    Scheduled,
}

macro_rules! names_and_classes {
    ($($op:pat => $name:literal $class:ident,)*) => {
        impl Op {
            /// Those of all ops that are not named after an attribute.
            pub const NAMES: &[&str] = &[$($name,)*];

            /// The name in StableHLO, where it has the op.
            pub fn name(&self) -> &'static str {
                match self {
                    Op::Elementwise(op) => op.name(),
                    Op::Library(op) => op.name(),
                    $($op => $name,)*
                }
            }

            pub fn class(&self) -> Class {
                match self {
                    Op::Elementwise(_) => Class::Elementwise,
                    Op::Library(_) => Class::Library,
                    $($op => Class::$class,)*
                }
            }
        }
    };
}

names_and_classes! {
    Op::Parameter(_) => "parameter" Source,
    Op::Constant(_) => "constant" Source,
    Op::Iota { .. } => "iota" Source,
    Op::Repack(_) => "repack" Bits,
    Op::Broadcast { .. } => "broadcast_in_dim" View,
    Op::Reshape(_) => "reshape" View,
    Op::Transpose(_) => "transpose" View,
    Op::Reverse(_) => "reverse" View,
    Op::Slice(_) => "slice" View,
    Op::Windows(_) => "windows" View,
    Op::Pad(_) => "pad" Join,
    Op::Concatenate(_) => "concatenate" Join,
    Op::Materialize => "optimization_barrier" Barrier,
    Op::DynamicSlice(_) => "dynamic_slice" IndexedRead,
    Op::DynamicUpdateSlice => "dynamic_update_slice" IndexedUpdate,
    Op::Gather(_) => "gather" IndexedRead,
    Op::Scatter { .. } => "scatter" Fold,
    Op::Reduce { .. } => "reduce" Fold,
    Op::ReduceWindow { .. } => "reduce_window" Fold,
    Op::Cumulative { .. } => "cumulative" Fold,
    Op::ReduceSegments { .. } => "reduce_segments" Fold,
    Op::SelectAndScatter { .. } => "select_and_scatter" Fold,
    Op::Sort { .. } => "sort" Sort,
    Op::Dot(_) => "dot_general" Contraction,
    Op::Convolution(_) => "convolution" Contraction,
    Op::Blockwise(_) => "blockwise" Blockwise,
    Op::RandomBits { .. } => "rng_bit_generator" Bits,
    Op::HostCall(_) => "callback" External,
    Op::CustomCall(_) => "custom_call" External,
    Op::Exchange(_) => "exchange" External,
    Op::While { .. } => "while" Control,
    Op::Case(_) => "case" Control,
    Op::Call(_) => "call" Control,
    Op::Scheduled(_) => "scheduled" Scheduled,
}

/// The regions of an op, borrowed as the op is.
macro_rules! regions {
    ($op:expr, $borrow_scheduled:expr, $($mutable:tt)?) => {{
        let regions: SmallVec<[&$($mutable)? Region; 3]> = match $op {
            Op::Scatter { body, .. } | Op::Reduce { body, .. } | Op::ReduceWindow { body, .. } => smallvec![body],
            Op::Cumulative { body, .. } | Op::Sort { order: SortOrder::Comparator(body), .. } => smallvec![body],
            Op::ReduceSegments { body, .. } => smallvec![body],
            Op::SelectAndScatter { select, scatter, .. } => smallvec![select, scatter],
            Op::Blockwise(code) => {
                let Blockwise { start, step, finish, .. } = &$($mutable)? **code;
                smallvec![start, step, finish]
            }
            Op::While { condition, body } => smallvec![condition, body],
            Op::Case(branches) => SmallVec::from_iter(branches),
            Op::Call(callee) => smallvec![callee],
            Op::Scheduled(scheduled) => smallvec![&$($mutable)? $borrow_scheduled(scheduled).decomposition],
            Op::Parameter(_) | Op::Constant(_) | Op::Iota { .. } | Op::Elementwise(_) | Op::Repack(_)
            | Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) | Op::Reverse(_) | Op::Slice(_) | Op::Windows(_)
            | Op::Pad(_) | Op::Concatenate(_) | Op::Materialize | Op::DynamicSlice(_) | Op::DynamicUpdateSlice
            | Op::Gather(_) | Op::Sort { order: SortOrder::Keys(_), .. } | Op::Dot(_) | Op::Convolution(_)
            | Op::Library(_) | Op::RandomBits { .. } | Op::HostCall(_) | Op::CustomCall(_)
            | Op::Exchange(_) => SmallVec::new(),
        };
        regions
    }};
}

impl Op {
    pub fn is_view(&self) -> bool {
        self.class() == Class::View
    }

    /// Whether each element of the result is a constant, a position or a copy of one element of an operand.
    pub fn only_moves_elements(&self) -> bool {
        use Class::*;
        match self.class() {
            Source | View | Join | Barrier | IndexedRead | IndexedUpdate => true,
            Elementwise => *self == crate::Elementwise::Select.into(),
            Bits | Fold | Sort | Contraction | Library | Blockwise | External | Control | Scheduled => false,
        }
    }

    /// Whether the op takes and gives whole buffers, as they lie in memory.
    pub fn is_call_on_buffers(&self) -> bool {
        matches!(self.class(), Class::Library | Class::External)
    }

    /// Whether any regions that the op has combine or compare elements.
    pub fn has_element_regions(&self) -> bool {
        !matches!(self.class(), Class::Control | Class::Scheduled)
    }

    /// Whether an operand holds indices. A scatter must have one result.
    pub fn is_index_operand(&self, position: usize) -> bool {
        match self.class() {
            Class::IndexedRead => position >= 1,
            Class::IndexedUpdate => position >= 2,
            _ => position == 1 && matches!(self, Op::Scatter { .. }),
        }
    }

    /// Whether running the op matters apart from its results, itself or through its regions.
    pub fn has_effects(&self) -> bool {
        match self {
            Op::HostCall(call) => call.has_effects,
            Op::CustomCall(call) => call.has_effects,
            _ => self.class() == Class::External || self.regions().any(|region| region.has_effects()),
        }
    }

    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        regions!(self, Arc::as_ref,).into_iter()
    }

    /// The same op, with what `replace` makes of each of its regions, in the order of [`Op::regions`].
    pub fn map_regions(&self, mut replace: impl FnMut(&Region) -> Result<Region>) -> Result<Op> {
        let mut op = self.clone();
        for region in regions!(&mut op, Arc::make_mut, mut) {
            *region = replace(region)?;
        }
        Ok(op)
    }

    /// Checks the operands, and gives the types of the results.
    pub(crate) fn infer(&self, operands: Operands) -> Result<Types> {
        let named = |cause| format!("{}: {cause}", self.name());
        let types = self.result_types(operands).map_err(|cause| Error::invalid(named(cause)))?;
        types.iter().try_for_each(within_limits).map_err(|cause| Error::unsupported(named(cause)))?;
        Ok(types)
    }

    fn result_types(&self, operands: Operands) -> Checked<Types> {
        let only = || exactly(operands).map(|[operand]| operand);
        let ty = match self {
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
            Op::ReduceSegments { axis, body } => reductions::reduce_segments(*axis, body, operands)?,
            Op::Cumulative { axis, body, .. } => return reductions::cumulative(*axis, body, operands),
            Op::SelectAndScatter { window, select, scatter } => {
                reductions::select_and_scatter(window, select, scatter, exactly(operands)?)?
            }
            Op::Sort { axis, order } => return reductions::sort(*axis, order, operands),

            Op::Dot(dims) => contractions::dot(dims, exactly(operands)?)?,
            Op::Convolution(convolution) => contractions::convolution(convolution, exactly(operands)?)?,
            Op::Library(op) => return op.result_types(operands),
            Op::Blockwise(code) => return linalg::blockwise(code, operands),
            Op::RandomBits { algorithm, ty } => return elementwise::random_bits(*algorithm, ty, only()?),
            Op::HostCall(call) => return Ok(call.results.iter().cloned().collect()),
            Op::CustomCall(call) => return custom_calls::custom_call(call, operands),
            Op::Exchange(exchange) => return exchange::exchange(exchange, operands),

            Op::While { condition, body } => return control::while_loop(condition, body, operands),
            Op::Case(branches) => return control::case(branches, operands),
            Op::Call(callee) => return control::call(callee, operands),
            Op::Scheduled(scheduled) => return control::scheduled(scheduled, operands),
        };
        Ok(smallvec![ty])
    }

    pub(crate) fn write_attributes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Op::Constant(literal) => constant(f, literal),
            Op::Elementwise(Elementwise::Compare { direction, total_order }) => {
                write!(f, " {direction:?}{}", flag(" total_order", *total_order))
            }
            Op::Elementwise(Elementwise::ReducePrecision { exponent_bits, mantissa_bits }) => {
                write!(f, " e{exponent_bits}m{mantissa_bits}")
            }
            Op::Elementwise(Elementwise::Threefry { second_word }) => write!(f, " word={}", u8::from(*second_word)),
            Op::Iota { axis, .. } | Op::Concatenate(axis) | Op::Sort { axis, order: SortOrder::Comparator(_) } => {
                write!(f, " axis={axis}")
            }
            Op::Sort { axis, order: SortOrder::Keys(keys) } => write!(f, " axis={axis} keys={keys}"),
            Op::Broadcast { axes, .. } | Op::Transpose(axes) | Op::Reverse(axes) => write!(f, " axes={axes:?}"),
            Op::Slice(axes) => write!(f, " [{}]", list(axes.iter().map(slice_axis))),
            Op::Pad(axes) => write!(f, " [{}]", list(axes.iter().map(padding))),
            Op::Windows(axes) | Op::ReduceWindow { window: axes, .. } | Op::SelectAndScatter { window: axes, .. } => {
                window(f, axes)
            }
            Op::Gather(dims) => {
                write!(f, " offset={:?} collapsed={:?}", dims.offset_dims, dims.collapsed_slice_dims)?;
                write!(f, " batch={:?}x{:?}", dims.operand_batching_dims, dims.start_indices_batching_dims)?;
                write!(f, " indexed={:?} vector={}", dims.start_index_map, dims.index_vector_dim)?;
                write!(f, " slice={:?}", dims.slice_sizes)
            }
            Op::Scatter { dims, is_unique, .. } => {
                write!(f, " window={:?} inserted={:?}", dims.update_window_dims, dims.inserted_window_dims)?;
                write!(f, " batch={:?}x{:?}", dims.input_batching_dims, dims.scatter_indices_batching_dims)?;
                write!(f, " indexed={:?} vector={}", dims.scatter_dims_to_operand_dims, dims.index_vector_dim)?;
                f.write_str(flag(" unique", *is_unique))
            }
            Op::Reduce { axes, any_order, .. } => write!(f, " axes={axes:?}{}", flag(" any_order", *any_order)),
            Op::Cumulative { axis, reverse, .. } => write!(f, " axis={axis}{}", flag(" reverse", *reverse)),
            Op::ReduceSegments { axis, .. } => write!(f, " axis={axis}"),
            Op::Scheduled(scheduled) => write!(f, " {{ {}}}", scheduled.pipeline),
            Op::Library(op) => op.write_attributes(f),
            Op::Blockwise(code) => write!(f, " batch_rank={} steps={}", code.batch_rank, code.steps),
            Op::RandomBits { algorithm, .. } => write!(f, " {algorithm:?}"),
            Op::HostCall(call) => write!(f, " {}{}", call.function, flag(" has_effects", call.has_effects)),
            Op::CustomCall(call) => write!(f, " {:?}{}", call.target, flag(" has_effects", call.has_effects)),
            Op::Exchange(exchange) => write!(f, " {:?} piece={}", exchange.routes, exchange.piece),
            Op::Dot(dims) => {
                write!(f, " batch={:?}x{:?}", dims.batch[0], dims.batch[1])?;
                write!(f, " contracting={:?}x{:?}", dims.contracting[0], dims.contracting[1])?;
                dims.word.map_or(Ok(()), |word| write!(f, " {word:?}"))
            }
            Op::Convolution(dims) => {
                write!(f, " {:?}x{:?}->{:?}", dims.input_axes, dims.kernel_axes, dims.output_axes)?;
                window(f, &dims.window)?;
                write!(f, " feature_groups={} batch_groups={}", dims.feature_groups, dims.batch_groups)?;
                f.write_str(flag(" direct", dims.is_direct))
            }
            // The result types and the regions say the rest.
            Op::Parameter(_)
            | Op::Elementwise(_)
            | Op::Repack(_)
            | Op::Reshape(_)
            | Op::Materialize
            | Op::DynamicSlice(_)
            | Op::DynamicUpdateSlice
            | Op::While { .. }
            | Op::Case(_)
            | Op::Call(_) => Ok(()),
        }
    }
}
