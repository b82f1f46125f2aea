//! Dots and convolutions.

use crate::support::*;
use braze_ir::DType::{BF16, F16, I32};
use braze_ir::{Convolution, DType, Dims, DotDims, Graph, Op, SliceAxis};
use fastrand::Rng;

fn dot(dtype: DType, depth: usize) -> Graph {
    graph(|g| {
        let operands = [g.input(dtype, &[3, depth, 2]), g.input(dtype, &[depth, 2, 4])];
        let [batch, contracting] = [[2, 1], [1, 0]].map(|pair| pair.map(|axis| Dims::from_elem(axis, 1)));
        [g.op(Op::Dot(Box::new(DotDims { batch, contracting, accumulator: None, word: None })), &operands)]
    })
}

#[test]
fn dots_of_fewer_than_two_terms_are_not_dots() {
    assert_eq!(ops(&check(&dot(I32, 0), whole)), ["broadcast_in_dim"]);
    assert_eq!(ops(&check(&dot(I32, 1), whole)).last(), Some(&"multiply"));
}

#[test]
fn only_the_part_of_a_dot_that_slices_read_is_computed() {
    let run = |start, count, stride| SliceAxis { start, count, stride };
    for (depth, is_result, kept) in [(5, false, [1, 3, 3]), (5, true, [2, 3, 4]), (0, false, [0; 3])] {
        let sliced = graph(|g| {
            let operands = [g.input(I32, &[3, depth, 2]), g.input(I32, &[depth, 2, 4])];
            let [batch, contracting] = [[2, 1], [1, 0]].map(|pair| pair.map(|axis| Dims::from_elem(axis, 1)));
            let dot = g.op(Op::Dot(Box::new(DotDims { batch, contracting, accumulator: None, word: None })), &operands);
            let _unread = g.op(Op::Slice(vec![run(0, 1, 1); 3]), &[dot]);
            let first = g.op(Op::Slice(vec![run(1, 1, 1), run(0, 2, 2), run(3, 1, 1)]), &[dot]);
            let second = g.op(Op::Slice(vec![run(1, 1, 1), run(1, 1, 1), run(1, 2, 1)]), &[dot]);
            [first, second, if is_result { dot } else { first }]
        });
        let core = check(&sliced, whole);
        assert!(find(&core, "dot_general").iter().all(|dot| core.ty(dot.result(0)).shape[..] == kept));
        assert!(find(&core, "pad").is_empty());
    }
}

#[test]
fn narrow_dots_run_in_f32() {
    for dtype in [F16, BF16] {
        assert_eq!(ops(&check(&dot(dtype, 90), whole)), ["dot_general", "convert"]);
    }
}

#[test]
fn a_convolution_is_a_few_dots_at_any_period_and_in_any_layout() {
    let (mut rng, mut dots) = (Rng::with_seed(5), 0);
    for _ in 0..600 {
        let rank = rng.choice([0, 1, 1, 1, 1, 2, 2]).unwrap();
        let window: Vec<_> = (0..rank).map(|_| holed_window(&mut rng, 12 / rank)).collect();
        let [input_axes, kernel_axes, output_axes] = [(); 3].map(|()| {
            let mut axes: Dims = (0..window.len() + 2).collect();
            rng.shuffle(&mut axes);
            axes
        });
        let (feature_groups, batch_groups) = rng.choice([(1, 1), (2, 1), (1, 3)]).unwrap();
        let (batch, features, outputs) = (rng.usize(1..3), rng.usize(..4), rng.usize(1..4));
        let input =
            [batch * batch_groups, features * feature_groups].into_iter().chain(window.iter().map(|_| rng.usize(..7)));
        let kernel =
            [outputs * feature_groups * batch_groups, features].into_iter().chain(window.iter().map(|axis| axis.size));
        let shapes = [laid_out(input, &input_axes), laid_out(kernel, &kernel_axes)];
        let core = check(
            &graph(|g| {
                let operands = shapes.map(|shape| g.input(I32, &shape));
                let convolution = Convolution {
                    input_axes,
                    kernel_axes,
                    output_axes,
                    window,
                    feature_groups,
                    batch_groups,
                    is_direct: false,
                    accumulator: None,
                };
                [g.op(Op::Convolution(Box::new(convolution)), &operands)]
            }),
            whole,
        );
        assert!(find(&core, "dot_general").len() <= 4usize.pow(rank as u32));
        dots += find(&core, "dot_general").len();
    }
    assert!(dots > 100);
}

fn laid_out(extents: impl Iterator<Item = usize>, axes: &[usize]) -> Vec<usize> {
    let mut shape = vec![0; axes.len()];
    axes.iter().zip(extents).for_each(|(&axis, extent)| shape[axis] = extent);
    shape
}
