//! Winograd's form of a 3x3 convolution, F(2x2, 3x3), which takes 16 products for four results and not 36.
//!
//! With `d` a 4x4 tile of the input and `g` the filter, a 2x2 tile of results is `Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A`, summed over
//! the channels between the transforms. Those only add and halve, so small integers stay exact. Larger tiles save more,
//! but divide by three and lose several bits.
//!
//! The transforms can turn an infinity into NaN, or overflow on their own. Either leaves some result that is not finite,
//! and then the direct form computes them all. Only that is checked for faults. It also serves a filter of one sign, or
//! with a tap that is masked, since programs count on the signs and the exact zeros that those give.

use super::dots::add_dot;
use super::reductions::reduce_by;
use crate::dead_code::finish_region;
use crate::simplify::Simplifier;
use braze_ir::formula::{Emit, Formula, Term};
use braze_ir::{
    BinaryOp, Convolution, DType, Dims, DotDims, Op, Padding, Result, Scalar, SliceAxis, TrapAttributes, UnaryOp,
    Value, Values, WindowAxis, extents_at, inverse_permutation,
};

/// The transforms of the data cost as much as they save at about half this many channels.
const MIN_CHANNELS: usize = 32;
/// The gradient of a filter transforms both its operands, and stores them whole.
const MIN_GRADIENT_CHANNELS: usize = 192;
/// Each element of the transformed filter, which is nearly twice as large, is used once for each tile.
const MIN_TILES: usize = 16;
/// A filter with more pairs of channels is transformed at the speed of memory, unless it is a weight.
const MAX_CACHED_PAIRS: usize = 1 << 18;
const MIN_TILES_OF_UNCACHED: usize = 48;
/// Less work does not repay the compiling of two forms.
const MIN_PRODUCTS: usize = 1 << 25;
/// How many tiles a row should have, if one of the image's can be cut so.
const ROW_TILES: std::ops::RangeInclusive<usize> = 12..=31;
const POINTS: usize = 16;

pub(super) type Direct = fn(&mut Simplifier, &Convolution, [Value; 2], &[usize]) -> Result<Value>;

/// The convolution in Winograd's form, if that pays.
pub(super) fn winograd(
    cx: &mut Simplifier,
    spec: &Convolution,
    [input, kernel]: [Value; 2],
    shape: &[usize],
    direct: Direct,
) -> Result<Option<Value>> {
    let dtype = spec.accumulator.unwrap_or(cx.dtype(kernel));
    let is_plain = |axis: &WindowAxis| axis.stride == 1 && axis.dilation == 1 && axis.padding.interior == 0;
    let applies = !spec.is_direct
        && matches!(dtype, DType::F32 | DType::BF16 | DType::F16)
        && (spec.feature_groups, spec.batch_groups) == (1, 1)
        && spec.window.iter().all(is_plain)
        && !cx.is_empty(input)
        && !cx.is_empty(kernel);
    let (&[batch, features, height, width], &[_, channels, rows, columns]) =
        (&extents_at(shape, &spec.output_axes)[..], &extents_at(&cx.shape(kernel), &spec.kernel_axes)[..])
    else {
        return Ok(None);
    };
    // In the gradient of a filter, the batch and the channels have traded places, and so have the kernel and the result.
    let (is_gradient, images, sizes, least) = match ([rows, columns], [height, width]) {
        ([3, 3], sizes) => (false, batch, sizes, channels.min(features) / MIN_CHANNELS),
        (sizes, [3, 3]) => (true, channels, sizes, batch.min(features) / MIN_GRADIENT_CHANNELS),
        _ => return Ok(None),
    };
    let [down, across] = sizes.map(|size| size.div_ceil(2));
    let products = cx.elements(kernel).saturating_mul(batch).saturating_mul(height * width);
    let least_tiles = if cx.elements(kernel) / 9 > MAX_CACHED_PAIRS { MIN_TILES_OF_UNCACHED } else { MIN_TILES };
    // Half of each tile is wasted at an odd border.
    let is_full = 3 * sizes[0] * sizes[1] >= 8 * down * across;
    if !(applies && is_full && least > 0 && images * down * across >= least_tiles && products >= MIN_PRODUCTS) {
        return Ok(None);
    }

    // All operands have their images first and their channels last, but for a filter.
    let arranged = |cx: &mut Simplifier, operand: Value, axes: &[usize], order: [usize; 4]| {
        let operand = cx.transpose(operand, &extents_at(axes, &order))?;
        cx.convert(operand, DType::F32)
    };
    let input = arranged(cx, input, &spec.input_axes, if is_gradient { [1, 2, 3, 0] } else { [0, 2, 3, 1] })?;
    let kernel = arranged(cx, kernel, &spec.kernel_axes, if is_gradient { [1, 2, 3, 0] } else { [2, 3, 1, 0] })?;
    let edges = [0, 1].map(|axis| spec.window[axis].padding);
    let input = padded(
        cx,
        input,
        [0, 1].map(|axis| Padding { high: edges[axis].high + sizes[axis] as i64 % 2, ..edges[axis] }),
    )?;
    let tiles = Tiles { images, down, across };
    let traps = cx.builder.metadata().traps;
    cx.builder.set_traps(TrapAttributes::NONE);
    let fast = if is_gradient { tiles.gradient(cx, input, kernel)? } else { tiles.forward(cx, input, kernel)? };
    let mut holds = all_finite(cx, fast)?;
    if !is_gradient {
        let is_mixed = has_both_signs_in_each_tap(cx, kernel)?;
        holds = cx.elementwise(BinaryOp::And, &[holds, is_mixed])?;
    }
    let selector = cx.convert(holds, DType::I32)?;
    cx.builder.set_traps(traps);

    let operands = [selector, fast, input, kernel];
    let ((kept, same), (mut mended, given)) = (cx.region_over(&operands[1..])?, cx.region_over(&operands[1..])?);
    let exact = tiles.directly(&mut mended, [given[1], given[2]], sizes, is_gradient, direct)?;
    let exact = mended.reshape(exact, &cx.shape(fast))?;
    let branches = vec![finish_region(mended, &[exact])?, finish_region(kept, &same[..1])?];
    let result = cx.builder.add(Op::Case(branches), &operands)?;

    let (result, order) = match is_gradient {
        true => (cx.reshape(result, &[3, 3, batch, features])?, [2, 3, 0, 1]),
        false => (tiles.untiled(cx, result, sizes)?, [0, 2, 3, 1]),
    };
    let result = cx.transpose(result, &inverse_permutation(&extents_at(&spec.output_axes, &order)))?;
    cx.convert(result, dtype).map(Some)
}

fn padded(cx: &mut Simplifier, images: Value, [down, across]: [Padding; 2]) -> Result<Value> {
    let zero = cx.integer(DType::F32, 0, &[])?;
    cx.pad(images, zero, &[Padding::default(), down, across, Padding::default()])
}

/// The first axis is kept apart at first, so that each tile of the result looks at its own.
fn all_finite(cx: &mut Simplifier, values: Value) -> Result<Value> {
    let (are_finite, yes) = (cx.elementwise(UnaryOp::IsFinite, &[values])?, Scalar::from_bits(DType::Bool, 1));
    let rows = reduce_by(cx, BinaryOp::And, are_finite, yes, &Dims::from_iter(1..cx.rank(values)))?;
    reduce_by(cx, BinaryOp::And, rows, yes, &[0])
}

/// It looks at the first channels alone, and may say no by mistake.
fn has_both_signs_in_each_tap(cx: &mut Simplifier, kernel: Value) -> Result<Value> {
    let sample = cx.slice_axis(kernel, 2, 0, MIN_CHANNELS)?;
    let greatest = reduce_by(cx, BinaryOp::Max, sample, Scalar::lowest(DType::F32), &[2, 3])?;
    let least = reduce_by(cx, BinaryOp::Min, sample, Scalar::highest(DType::F32), &[2, 3])?;
    let are_mixed = cx.formula([least, greatest], |[least, greatest]| least.lt(0.0) & greatest.gt(0.0));
    reduce_by(cx, BinaryOp::And, are_mixed, Scalar::from_bits(DType::Bool, 1), &[0, 1])
}

/// Applies a transform of `N` values into `M` down the columns of a square, and then along its rows.
fn both_ways<const N: usize, const M: usize>(
    cx: &mut Simplifier,
    square: &[Value],
    transform: impl Fn([Term; N]) -> [Term; M],
) -> Values {
    let formula = Formula::new(cx);
    let columns: [[Term; M]; N] =
        std::array::from_fn(|column| transform(std::array::from_fn(|row| formula.term(square[row * N + column]))));
    (0..M).flat_map(|row| transform(columns.map(|column| column[row]))).map(|term| term.value).collect()
}

/// `Bᵀ`.
fn of_input([a, b, c, d]: [Term; 4]) -> [Term; 4] {
    [a - c, b + c, c - b, b - d]
}

/// The values of a square, row by row, from the positions along an axis.
fn unstacked(cx: &mut Simplifier, stack: Value, axis: usize) -> Result<Values> {
    (0..cx.shape(stack)[axis]).map(|position| cx.pick(stack, &[axis], &[position])).collect()
}

/// The tiles of 2x2 results.
#[derive(Clone, Copy)]
struct Tiles {
    images: usize,
    down: usize,
    across: usize,
}

impl Tiles {
    fn count(self) -> usize {
        self.images * self.down * self.across
    }

    /// For each position in a square of this side, that element of every tile, in the given shape less the channels.
    fn squares(self, cx: &mut Simplifier, images: Value, side: usize, shape: &[usize]) -> Result<Values> {
        let shape = [shape, &cx.shape(images)[3..]].concat();
        let element = |position: usize| {
            let every_other = |start, count| SliceAxis { start, count, stride: 2 };
            let cuts = [(1, every_other(position / side, self.down)), (2, every_other(position % side, self.across))];
            let elements = cx.slice(images, cuts)?;
            cx.reshape(elements, &shape)
        };
        (0..side * side).map(element).collect()
    }

    /// The tiles in a row. Rows go through all three steps one at a time, so that what those hand on stays in cache.
    /// If the filter is larger than all of that, there is one row, and each thread reads a part of the filter.
    fn row_length(self, features: usize) -> usize {
        let cut = ROW_TILES.rev().find(|length| self.across.is_multiple_of(*length));
        if self.count() > features { cut.unwrap_or(self.across) } else { self.count() }
    }

    /// Gives `[rows, 4, tiles, features]`.
    fn forward(self, cx: &mut Simplifier, input: Value, kernel: Value) -> Result<Value> {
        let &[_, _, channels, features] = &cx.shape(kernel)[..] else { unreachable!("it has two spatial axes") };
        let taps = cx.reshape(kernel, &[9, channels, features])?;
        let taps = unstacked(cx, taps, 0)?;
        let filter = both_ways(cx, &taps, |[a, b, c]| [a, (a + c + b) * 0.5, (a + c - b) * 0.5, c]);
        let filter = cx.stack(&filter, 0)?;

        let length = self.row_length(features);
        let rows = self.count() / length;
        let data = self.squares(cx, input, 4, &[rows, length])?;
        let data = both_ways(cx, &data, of_input);
        let data = cx.stack(&data, 1)?;
        let filter = cx.broadcast(filter, &[rows, POINTS, channels, features], &[1, 2, 3])?;
        let dims = DotDims { batch: [[0, 1]; 2].map(|axes| axes[..].into()), ..contracting(3, 2) };
        let sums = add_dot(cx, &dims, [data, filter])?;
        let sums = unstacked(cx, sums, 1)?;
        let results = both_ways(cx, &sums, |[a, b, c, d]| [a + b + c, b - c - d]);
        cx.stack(&results, 1)
    }

    /// Gives `[9, channels, features]`, from the input and the gradient of the results.
    fn gradient(self, cx: &mut Simplifier, input: Value, gradient: Value) -> Result<Value> {
        let shape = cx.shape(gradient);
        let gradient =
            padded(cx, gradient, [1, 2].map(|axis| Padding { high: shape[axis] as i64 % 2, ..Padding::default() }))?;
        let (data, weights) =
            (self.squares(cx, input, 4, &[self.count()])?, self.squares(cx, gradient, 2, &[self.count()])?);
        let data = both_ways(cx, &data, of_input);
        // The transposes of `Aᵀ` and of `G`, but for a sign that the second takes from the first.
        let weights = both_ways(cx, &weights, |[a, b]| [a, a + b, a - b, b]);
        let operands = [cx.stack(&data, 0)?, cx.stack(&weights, 0)?];
        let dims = DotDims { batch: [[0]; 2].map(|axes| axes[..].into()), ..contracting(1, 1) };
        let sums = add_dot(cx, &dims, operands)?;
        let sums = unstacked(cx, sums, 0)?;
        let taps = both_ways(cx, &sums, |[a, b, c, d]| [a + (b + c) * 0.5, (b - c) * 0.5, (b + c) * 0.5 - d]);
        cx.stack(&taps, 0)
    }

    /// The same elements in the same order, by the direct form. Results past an odd border are zeros.
    fn directly(
        self,
        cx: &mut Simplifier,
        [input, kernel]: [Value; 2],
        sizes: [usize; 2],
        is_gradient: bool,
        direct: Direct,
    ) -> Result<Value> {
        let whole = |axis: usize| (axis + 1, SliceAxis { start: 0, count: sizes[axis] + 2, stride: 1 });
        let (input, taps) = (cx.slice(input, [0, 1].map(whole))?, if is_gradient { sizes } else { [3, 3] });
        let (channels, features) = (cx.shape(input)[3], cx.shape(kernel)[3]);
        let (axes, shape) = match is_gradient {
            true => ([[3, 0, 1, 2], [3, 0, 1, 2], [2, 3, 0, 1]], [3, 3, channels, features]),
            false => ([[0, 3, 1, 2], [3, 2, 0, 1], [0, 3, 1, 2]], [self.images, sizes[0], sizes[1], features]),
        };
        let [input_axes, kernel_axes, output_axes] = axes.map(|axes| Dims::from_slice(&axes));
        let window = taps.map(|size| WindowAxis { size, ..WindowAxis::UNIT }).into();
        let spec = Convolution {
            input_axes,
            kernel_axes,
            output_axes,
            window,
            feature_groups: 1,
            batch_groups: 1,
            accumulator: None,
            is_direct: true,
        };
        let result = direct(cx, &spec, [input, kernel], &shape)?;
        if is_gradient {
            return Ok(result);
        }
        let result = padded(cx, result, sizes.map(|size| Padding { high: size as i64 % 2, ..Padding::default() }))?;
        let (split, order) = self.axes_of_images(features);
        let result = cx.reshape(result, &split)?;
        cx.transpose(result, &order)
    }

    /// The images' axes as they are split into tiles, and the order in which [`Self::forward`] has those.
    fn axes_of_images(self, features: usize) -> (Dims, Dims) {
        match self.row_length(features) {
            length if length > self.across => (
                Dims::from_slice(&[self.images * self.down, 2, self.across, 2, features]),
                Dims::from_slice(&[1, 3, 0, 2, 4]),
            ),
            length => (
                Dims::from_slice(&[self.images * self.down, 2, self.across / length, length, 2, features]),
                Dims::from_slice(&[0, 2, 1, 4, 3, 5]),
            ),
        }
    }

    /// A view of what [`Self::forward`] gives, as images of these sizes.
    fn untiled(self, cx: &mut Simplifier, results: Value, sizes: [usize; 2]) -> Result<Value> {
        let features = cx.shape(results)[3];
        let (split, order) = self.axes_of_images(features);
        let results = cx.reshape(results, &extents_at(&split, &order))?;
        let results = cx.transpose(results, &inverse_permutation(&order))?;
        let results = cx.reshape(results, &[self.images, 2 * self.down, 2 * self.across, features])?;
        cx.slice(results, [0, 1].map(|axis| (axis + 1, SliceAxis { start: 0, count: sizes[axis], stride: 1 })))
    }
}

fn contracting(left: usize, right: usize) -> DotDims {
    DotDims { contracting: [left, right].map(|axis| Dims::from_elem(axis, 1)), ..DotDims::default() }
}
