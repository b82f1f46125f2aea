//! The ops that are not elementwise, on cases small enough to work out from their definitions.

mod common;

use braze_ir::{
    BinaryOp, Builder, Convolution, DType, Dims, Direction, DotDims, ErrorKind, GatherDims, LibraryOp, Literal, Op,
    Padding, Region, Scalar, ScatterDims, SliceAxis, SortOrder, TensorType, Value, WindowAxis,
};
use braze_reference::evaluate;
use common::{apply, numbers};

fn typed(dtype: DType, shape: &[usize], elements: &[i64]) -> Literal {
    Literal::from_fn(TensorType::new(dtype, shape), |position| Scalar::from_i64(dtype, elements[position]).bits())
}

fn tensor(shape: &[usize], elements: &[i64]) -> Literal {
    typed(DType::I32, shape, elements)
}

fn vector(elements: &[i64]) -> Literal {
    tensor(&[elements.len()], elements)
}

fn scalar(element: i64) -> Literal {
    tensor(&[], &[element])
}

/// 1, 2, 3 and so on.
fn counting(shape: &[usize]) -> Literal {
    Literal::from_fn(TensorType::new(DType::I32, shape), |position| position as u64 + 1)
}

fn dims(axes: &[usize]) -> Dims {
    Dims::from_slice(axes)
}

fn window(size: usize, stride: usize, dilation: usize, (low, high, interior): (i64, i64, usize)) -> WindowAxis {
    WindowAxis { size, stride, dilation, padding: Padding { low, high, interior } }
}

/// A region of i32 scalars.
fn region(parameters: usize, body: impl FnOnce(&mut Builder, &[Value]) -> Vec<Value>) -> Region {
    let mut builder = Builder::new();
    let parameters: Vec<Value> =
        (0..parameters).map(|_| builder.parameter(TensorType::scalar(DType::I32)).unwrap()).collect();
    let results = body(&mut builder, &parameters);
    builder.finish(&results).into()
}

fn of_first_two(op: impl Into<Op>, parameters: usize) -> Region {
    region(parameters, |builder, parameters| vec![builder.add(op, &parameters[..2]).unwrap()])
}

/// `10 * a + b`, which spells out the order of a fold in decimal digits.
fn digits() -> Region {
    region(2, |builder, both| {
        let ten = builder.splat(Scalar::from_i64(DType::I32, 10), &[]).unwrap();
        let shifted = builder.add(BinaryOp::Multiply, &[both[0], ten]).unwrap();
        vec![builder.add(BinaryOp::Add, &[shifted, both[1]]).unwrap()]
    })
}

#[track_caller]
fn assert_gives(op: Op, operands: &[Literal], expected: &[i64]) {
    assert_eq!(apply(op, operands).iter().flat_map(numbers).collect::<Vec<_>>(), expected);
}

#[test]
fn views() {
    let matrix = [counting(&[2, 3])];
    assert_gives(Op::Iota { ty: TensorType::new(DType::F16, &[2, 2]), axis: 0 }, &[], &[0, 0, 1, 1]);
    assert_gives(Op::Transpose(dims(&[2, 0, 1])), &[counting(&[2, 2, 2])], &[1, 3, 5, 7, 2, 4, 6, 8]);
    assert_gives(Op::Reverse(dims(&[1])), &matrix, &[3, 2, 1, 6, 5, 4]);
    let broadcast = Op::Broadcast { shape: dims(&[2, 3]), axes: dims(&[1, 0]) };
    assert_gives(broadcast, &[counting(&[1, 2])], &[1, 1, 1, 2, 2, 2]);
    let axes = vec![SliceAxis { start: 1, count: 1, stride: 1 }, SliceAxis { start: 0, count: 2, stride: 2 }];
    assert_gives(Op::Slice(axes), &matrix, &[4, 6]);
    assert_gives(Op::Windows(vec![window(2, 2, 3, (0, 0, 0))]), &[counting(&[7])], &[1, 4, 3, 6]);
    let pad = Op::Pad(vec![Padding { low: -1, high: 2, interior: 1 }]);
    assert_gives(pad, &[counting(&[3]), scalar(9)], &[9, 2, 9, 3, 9, 9]);
    let pieces = [counting(&[2, 2]), counting(&[2, 0]), tensor(&[2, 1], &[8, 9])];
    assert_gives(Op::Concatenate(1), &pieces, &[1, 2, 8, 3, 4, 9]);
}

#[test]
fn dynamic_starts_are_clamped() {
    assert_gives(Op::DynamicSlice(dims(&[1, 2])), &[counting(&[2, 3]), scalar(-1), scalar(5)], &[2, 3]);
    let huge = typed(DType::U64, &[], &[-1]);
    assert_gives(Op::DynamicUpdateSlice, &[counting(&[4]), vector(&[8, 9]), huge], &[1, 2, 8, 9]);
}

#[test]
fn gather_clamps_and_follows_batching_axes() {
    let gather = Op::Gather(Box::new(GatherDims {
        offset_dims: dims(&[0]),
        collapsed_slice_dims: dims(&[]),
        operand_batching_dims: dims(&[0]),
        start_indices_batching_dims: dims(&[1]),
        start_index_map: dims(&[1]),
        index_vector_dim: 0,
        slice_sizes: dims(&[1, 2]),
    }));
    assert_gives(gather, &[counting(&[2, 4]), tensor(&[1, 2], &[1, 9])], &[2, 7, 3, 8]);
}

#[test]
fn scatter_goes_window_by_window_and_drops_those_that_stick_out() {
    let dims = Box::new(ScatterDims {
        update_window_dims: dims(&[0]),
        inserted_window_dims: dims(&[]),
        input_batching_dims: dims(&[]),
        scatter_indices_batching_dims: dims(&[]),
        scatter_dims_to_operand_dims: dims(&[0]),
        index_vector_dim: 1,
    });
    let operands = [vector(&[0; 4]), vector(&[0, 1, 3, -1]), counting(&[2, 4])];
    assert_gives(Op::Scatter { dims, body: digits(), is_unique: false }, &operands, &[1, 52, 6, 0]);
}

#[test]
fn folds_go_in_row_major_order() {
    let reduce = Op::Reduce { axes: dims(&[0, 2]), body: digits(), any_order: false };
    assert_gives(reduce.clone(), &[counting(&[2, 2, 2]), scalar(9)], &[91256, 93478]);
    assert_gives(reduce, &[counting(&[0, 2, 2]), scalar(9)], &[9, 9]);
    let operands = [counting(&[3]), scalar(9)];
    assert_gives(Op::Cumulative { axis: 0, reverse: false, body: digits() }, &operands, &[91, 912, 9123]);
    assert_gives(Op::Cumulative { axis: 0, reverse: true, body: digits() }, &operands, &[9321, 932, 93]);
}

#[test]
fn padding_takes_no_part_in_a_window() {
    let (window, operands) = (vec![window(2, 2, 1, (1, 0, 0))], [counting(&[3]), scalar(7)]);
    assert_gives(Op::ReduceWindow { window: window.clone(), body: digits() }, &operands, &[71, 723]);
    assert_gives(Op::ReduceWindow { window, body: of_first_two(BinaryOp::Add, 2) }, &operands, &[8, 12]);
}

#[test]
fn select_and_scatter_picks_the_first_greatest_and_never_padding() {
    let (select, scatter) = (of_first_two(Direction::Ge, 2), of_first_two(BinaryOp::Add, 2));
    let op = Op::SelectAndScatter { window: vec![window(2, 1, 1, (2, 0, 0))], select, scatter };
    assert_gives(op, &[vector(&[-3, -1, -1]), vector(&[1, 2, 4, 8]), scalar(0)], &[2, 12, 0]);
}

#[test]
fn sorts_are_stable() {
    let op = Op::Sort { axis: 0, order: SortOrder::Comparator(of_first_two(Direction::Gt, 4)) };
    assert_gives(op, &[tensor(&[3, 2], &[1, 5, 2, 5, 1, 6]), counting(&[3, 2])], &[2, 6, 1, 5, 1, 5, 3, 6, 1, 2, 5, 4]);
    let keys = [typed(DType::U32, &[3], &[1, 0, 0]), typed(DType::U64, &[3], &[0, 9, 3])];
    assert_gives(Op::Sort { axis: 0, order: SortOrder::Keys(2) }, &keys, &[0, 0, 1, 3, 9, 0]);
    assert_gives(
        Op::Library(LibraryOp::TopK(2)),
        &[tensor(&[2, 3], &[5, 7, 7, -1, -2, 0])],
        &[7, 7, 0, -1, 1, 2, 2, 0],
    );
}

#[test]
fn an_inconsistent_comparator_still_gives_a_permutation() {
    let op = Op::Sort { axis: 0, order: SortOrder::Comparator(of_first_two(Direction::Ne, 2)) };
    let mut sorted = numbers(&apply(op, &[counting(&[50])])[0]);
    sorted.sort_unstable();
    assert_eq!(sorted, numbers(&counting(&[50])));
}

#[test]
fn dots() {
    let dot = |batch: [&[usize]; 2], contracting: [&[usize]; 2]| {
        Op::Dot(Box::new(DotDims {
            batch: batch.map(dims),
            contracting: contracting.map(dims),
            accumulator: None,
            word: None,
        }))
    };
    assert_gives(dot([&[], &[]], [&[1], &[0]]), &[counting(&[2, 3]), counting(&[3, 2])], &[22, 28, 49, 64]);
    assert_gives(dot([&[0], &[1]], [&[1], &[0]]), &[counting(&[2, 3]), counting(&[3, 2])], &[22, 64]);
    let narrow = [typed(DType::BF16, &[3], &[256, 1, 1]), typed(DType::BF16, &[3], &[1; 3])];
    assert_gives(dot([&[], &[]], [&[0], &[0]]), &narrow, &[258]);
}

#[test]
fn convolutions() {
    let convolution = |window, feature_groups, batch_groups| {
        let (input_axes, kernel_axes, output_axes) = (dims(&[0, 1, 2]), dims(&[0, 1, 2]), dims(&[0, 2, 1]));
        let window = vec![window];
        Op::Convolution(Box::new(Convolution {
            input_axes,
            kernel_axes,
            output_axes,
            window,
            feature_groups,
            batch_groups,
            is_direct: false,
            accumulator: None,
        }))
    };
    // The padded input is 0 1 0 2 0 3.
    let dilated = convolution(window(2, 1, 3, (1, 0, 1)), 1, 1);
    assert_gives(dilated, &[counting(&[1, 1, 3]), tensor(&[1, 1, 2], &[10, 1])], &[2, 10, 3]);
    let (plain, kernel) = (window(2, 1, 1, (0, 0, 0)), tensor(&[2, 1, 2], &[10, 1, 1, 10]));
    assert_gives(convolution(plain, 2, 1), &[counting(&[1, 2, 3]), kernel.clone()], &[12, 54, 23, 65]);
    assert_gives(convolution(plain, 1, 2), &[counting(&[4, 1, 2]), kernel], &[12, 65, 34, 87]);
}

#[test]
fn control_flow() {
    let condition = region(3, |builder, state| vec![builder.add(Direction::Lt, &[state[0], state[2]]).unwrap()]);
    let body = region(3, |builder, state| vec![state[1], builder.add(BinaryOp::Add, &state[..2]).unwrap()]);
    let fibonacci = Op::While { condition, body };
    assert_gives(fibonacci.clone(), &[0, 1, 20].map(scalar), &[21, 34]);
    assert_gives(fibonacci, &[0, 1, 0].map(scalar), &[0, 1]);
    let case = Op::Case(vec![of_first_two(BinaryOp::Add, 2), digits()]);
    for (index, expected) in [(0, 7), (1, 34), (2, 34), (-1, 34)] {
        assert_gives(case.clone(), &[index, 3, 4].map(scalar), &[expected]);
    }
    let calls = region(2, |builder, both| vec![builder.add(Op::Call(digits()), both).unwrap()]);
    assert_gives(Op::Reduce { axes: dims(&[0]), body: calls, any_order: false }, &[counting(&[2]), scalar(9)], &[912]);
}

#[test]
fn wrong_arguments_and_huge_tensors_are_refused() {
    let message = |arguments: &[Literal]| evaluate(&digits(), arguments).unwrap_err().to_string();
    assert_eq!(message(&[scalar(1)]), "expected 2 arguments, got 1");
    assert_eq!(message(&[scalar(1), vector(&[1])]), "expected argument 1 to be tensor<i32>, got tensor<1xi32>");
    let huge = region(0, |builder, _| vec![builder.splat(Scalar::lowest(DType::F32), &[1 << 40]).unwrap()]);
    assert_eq!(evaluate(&huge, &[]).unwrap_err().kind(), ErrorKind::Exhausted);
}

/// The expected words are those of JAX's cpu back end.
#[test]
fn random_bits_are_laid_out_as_xla_does() {
    use braze_ir::RandomAlgorithm::{Philox, Threefry};
    let check = |algorithm, counter, ty, next: u64, expected: &[u64]| {
        let state = Literal::from_fn(TensorType::new(DType::U64, &[2]), |position| [1, counter][position]);
        let results = apply(Op::RandomBits { algorithm, ty }, &[state]);
        let words = |result: &Literal| (0..result.ty().elements()).map(|at| result.get(at).bits()).collect::<Vec<_>>();
        assert_eq!((words(&results[0]), words(&results[1])), (vec![1, next], expected.to_vec()));
    };
    check(Threefry, 2, TensorType::scalar(DType::U32), 3, &[43444564]);
    check(Threefry, 2, TensorType::new(DType::U8, &[3, 3]), 8, &[84, 211, 211, 59, 3, 97, 96, 173, 23]);
    check(Threefry, 2, TensorType::new(DType::U8, &[3, 2]), 5, &[84, 59, 211, 3, 211, 97]);
    check(Threefry, 2, TensorType::new(DType::U64, &[2]), 4, &[9236835810183407956, 16087790271692313299]);
    check(Philox, 2, TensorType::new(DType::U16, &[5]), 4, &[42825, 48104, 9175, 9433, 9214]);
    let past_a_carry = [2799744913794548913, 15652314161293592793, 10154990248698053839];
    check(Philox, u64::MAX, TensorType::new(DType::U64, &[3]), 1, &past_a_carry);
}
