//! Steps that sum products.

use super::elementwise::combined;
use super::movement::{placements, sliced, window_shape};
use crate::data::{arranged, extents_at, volume};
use crate::facts::{Facts, exact_integers};
use crate::generator::{Drawn, Generator};
use braze_ir::{Convolution, DType, Dims, DotDims, Op, TensorType, WindowAxis};

pub const STEPS: super::Steps = &[(9, dot), (4, convolution)];

/// Brings floats to where the sum of `terms` products is exact in the accumulator, in any order.
fn product(generator: &Generator, op: Op, operands: [&Drawn; 2], terms: usize) -> Drawn {
    let dtype = operands[0].ty.dtype;
    let terms = if dtype.is_complex() { 2 * terms } else { terms };
    let accumulator = if dtype.real() == DType::F64 { DType::F64 } else { DType::F32 };
    let bound = (exact_integers(accumulator) / terms as f64).sqrt().floor();
    let [left, right] = operands.map(|operand| generator.bounded(operand, bound));
    // Whether a convolution multiplies its padding is open, and NaN would tell.
    let right = if matches!(op, Op::Convolution(_)) { generator.with_nan_as(&right, 1.0) } else { right };
    let wider =
        [DType::F32, DType::I32].into_iter().find(|wider| wider.is_float() == dtype.is_float() && wider.holds(dtype));
    let op = op.with_accumulator(wider.filter(|_| generator.dice.one_in(2)));
    let facts = left.facts.join(right.facts).computed(left.facts.bound * right.facts.bound * terms as f64);
    generator.add(op, &[&left, &right], Facts { signless_zero: true, ..facts })
}

/// Often new data, since derived values tend to repeat along an axis, which hides a wrong index.
fn factor(generator: &Generator, dtype: DType, shape: &[usize]) -> Drawn {
    if generator.dice.one_in(2) {
        generator.input(generator.dice.small_integers(TensorType::new(dtype, shape), 4))
    } else {
        generator.shaped(dtype, shape)
    }
}

pub fn dot(generator: &Generator) {
    let (dice, mut first) = (generator.dice, generator.array());
    if !first.ty.dtype.real().is_float() && dice.one_in(2) {
        first = generator.converted(&first, dice.dtype_where(DType::is_float));
    }
    let (rank, mut axes) = (first.ty.rank(), dice.permutation(first.ty.rank()));
    axes.reverse();
    let contracted = dice.pick(&[0, 1, 1, 1, 1, 1, 1, 2]).min(rank);
    let shared = (contracted + dice.pick(&[0, 0, 0, 1, 1, 2])).min(rank);
    let mut extents = extents_at(&first.ty.shape, &axes[..shared]);
    let terms = volume(&extents[..contracted]);

    // The second operand's free axes multiply the work, the result and the second operand itself.
    let (scale, elements) = (generator.scale, volume(&first.ty.shape));
    let mut room = (scale.work / elements).min(scale.elements / (elements / terms).max(volume(&extents))).max(1);
    let (second, second_axes) = if elements / volume(&extents) <= room && dice.one_in(5) {
        (first.clone(), axes.clone())
    } else {
        for _ in 0..dice.pick(&[0, 1, 1, 1, 2]) {
            let extent = if scale.is_large { dice.between(room.div_ceil(2), room) } else { dice.extent().min(room) };
            extents.push(extent);
            room /= extent.max(1);
        }
        let second_axes = dice.permutation(extents.len());
        (factor(generator, first.ty.dtype, &arranged(&extents, &second_axes)), second_axes)
    };

    let mut sides = [(&first, &axes), (&second, &second_axes)];
    dice.shuffle(&mut sides);
    let dims = DotDims {
        batch: sides.map(|(_, axes)| axes[contracted..shared].into()),
        contracting: sides.map(|(_, axes)| axes[..contracted].into()),
        accumulator: None,
        word: None,
    };
    let dot = product(generator, Op::Dot(Box::new(dims)), sides.map(|(operand, _)| operand), terms);
    match dice.below(6) {
        0 => (0..dice.between(1, 2)).for_each(|_| generator.keep(sliced(generator, &dot))),
        1 => generator.keep(combined(generator, &dot, &generator.shaped(dot.ty.dtype, &dot.ty.shape))),
        _ => generator.keep(dot),
    }
}

pub fn convolution(generator: &Generator) {
    let (dice, is_large) = (generator.dice, generator.scale.is_large);
    let groups = dice.pick(&[1, 1, 1, 2, 3, 4]);
    let (feature_groups, batch_groups) = if dice.one_in(3) { (1, groups) } else { (groups, 1) };
    let channels = || if is_large { dice.between(1, 24 / groups) } else { dice.pick(&[1, 2, 3, dice.extent().min(9)]) };
    let (batch, inputs, outputs) = (dice.between(1, 3), channels(), channels() * groups);
    let spatial_rank = dice.pick(&[0, 1, 1, 1, 2, 2, 2, 3]);
    let longest = if is_large { [1, 600, 32, 10] } else { [1, 40, 9, 4] }[spatial_rank];
    let spatial: Dims = (0..spatial_rank).map(|_| if dice.one_in(40) { 0 } else { dice.between(1, longest) }).collect();
    let window: Vec<WindowAxis> = spatial.iter().map(|&extent| dice.window_axis(extent)).collect();

    let input = [&[batch * batch_groups, inputs * feature_groups], &spatial[..]].concat();
    let kernel = [&[outputs, inputs], &window_shape(&window)[..]].concat();
    let output = [&[batch, outputs], &placements(&window, &spatial)[..]].concat();
    let terms = volume(&kernel[1..]);
    let all_fit = [&input, &kernel, &output].iter().all(|shape| generator.fits(shape));
    if !all_fit || volume(&output) * terms > generator.scale.work {
        return;
    }

    let channels_last: Dims = [0, spatial_rank + 1].into_iter().chain(1..=spatial_rank).collect();
    let layout = || dice.pick(&[channels_last.clone(), dice.permutation(input.len()), dice.permutation(input.len())]);
    let (input_axes, kernel_axes, output_axes) = (layout(), layout(), layout());
    let dtype = dice.dtype();
    let input = factor(generator, dtype, &arranged(&input, &input_axes));
    let kernel = factor(generator, dtype, &arranged(&kernel, &kernel_axes));
    let dims = Convolution {
        input_axes,
        kernel_axes,
        output_axes,
        window,
        feature_groups,
        batch_groups,
        is_direct: false,
        accumulator: None,
    };
    generator.keep(product(generator, Op::Convolution(Box::new(dims)), [&input, &kernel], terms));
}
