//! The builder infers the types that the StableHLO spec gives, and refuses what the spec forbids.

mod common;

use braze_ir::DType::{Bool, C64, C128, F6E2M3FN, F32, F64, I4, I32, U8, U64};
use braze_ir::*;
use common::{assert_infers, assert_refuses, infer};

fn dims(axes: &[usize]) -> Dims {
    Dims::from_slice(axes)
}

fn floats(shape: &[usize]) -> TensorType {
    TensorType::new(F32, shape)
}

fn integers(shape: &[usize]) -> TensorType {
    TensorType::new(I32, shape)
}

/// A region that applies `op` to its first two parameters.
fn region(op: impl Into<Op>, dtypes: &[DType]) -> Region {
    let mut builder = Builder::new();
    let parameters: Vec<_> =
        dtypes.iter().map(|&dtype| builder.parameter(TensorType::scalar(dtype)).unwrap()).collect();
    let result = builder.add(op, &parameters[..2]).unwrap();
    builder.finish(&[result]).into()
}

fn sum() -> Region {
    region(BinaryOp::Add, &[F32; 2])
}

fn less() -> Region {
    region(Direction::Lt, &[F32; 2])
}

fn window(size: usize, stride: usize, dilation: usize, (low, high, interior): (i64, i64, usize)) -> WindowAxis {
    WindowAxis { size, stride, dilation, padding: Padding { low, high, interior } }
}

fn gather(edit: impl FnOnce(&mut GatherDims)) -> Op {
    let mut gather = GatherDims {
        offset_dims: dims(&[1]),
        collapsed_slice_dims: dims(&[1]),
        operand_batching_dims: dims(&[0]),
        start_indices_batching_dims: dims(&[2]),
        start_index_map: dims(&[2, 1]),
        index_vector_dim: 1,
        slice_sizes: dims(&[1, 1, 4]),
    };
    edit(&mut gather);
    Op::Gather(Box::new(gather))
}

fn scatter(edit: impl FnOnce(&mut ScatterDims)) -> Op {
    let mut scatter = ScatterDims {
        update_window_dims: dims(&[1]),
        inserted_window_dims: dims(&[1]),
        input_batching_dims: dims(&[0]),
        scatter_indices_batching_dims: dims(&[2]),
        scatter_dims_to_operand_dims: dims(&[2, 1]),
        index_vector_dim: 1,
    };
    edit(&mut scatter);
    Op::Scatter { dims: Box::new(scatter), body: sum(), is_unique: false }
}

fn convolution(edit: impl FnOnce(&mut Convolution)) -> Op {
    let mut convolution = Convolution {
        input_axes: dims(&[0, 2, 1]),
        kernel_axes: dims(&[2, 1, 0]),
        output_axes: dims(&[1, 0, 2]),
        window: vec![window(3, 2, 1, (1, 1, 0))],
        feature_groups: 2,
        batch_groups: 1,
        is_direct: false,
        accumulator: None,
    };
    edit(&mut convolution);
    Op::Convolution(Box::new(convolution))
}

#[test]
fn elementwise_ops() {
    let pair = [floats(&[2]), floats(&[2])];
    assert_infers(Direction::Lt, &pair, &[TensorType::new(Bool, &[2])]);
    assert_refuses(BinaryOp::Add, &pair[..1], "operands to be 2, got 1");
    assert_refuses(BinaryOp::Add, &[floats(&[2]), floats(&[3])], "one shape, got tensor<2xf32> and tensor<3xf32>");
    assert_refuses(BinaryOp::Add, &[floats(&[2]), integers(&[2])], "one dtype");
    assert_refuses(UnaryOp::Sqrt, &[integers(&[])], "f32, f64, complex<f32>, complex<f64>, got tensor<i32>");
    assert_refuses(Elementwise::Select, &vec![floats(&[]); 3], "the condition to have dtype i1");
    assert_refuses(Elementwise::Bitcast(F64), &pair[..1], "one width");
    assert_infers(Op::Repack(U8), &pair[..1], &[TensorType::new(U8, &[2, 4])]);
    assert_infers(Op::Repack(F64), &pair[..1], &[TensorType::scalar(F64)]);
    assert_refuses(Op::Repack(F64), &[floats(&[])], "a last extent of 2");
}

#[test]
fn complex_numbers() {
    let (real, complex) = ([floats(&[2]), floats(&[2])], [TensorType::new(C64, &[2])]);
    assert_infers(BinaryOp::Complex, &real, &complex);
    assert_refuses(BinaryOp::Complex, &vec![TensorType::scalar(DType::F16); 2], "among f32, f64,");
    [UnaryOp::Abs, UnaryOp::Real, UnaryOp::Imag].into_iter().for_each(|op| assert_infers(op, &complex, &real[..1]));
    assert_infers(Op::Repack(F32), &complex, &[floats(&[2, 2])]);
    assert_infers(Op::Repack(C128), &complex, &[TensorType::scalar(C128)]);
    assert_refuses(Op::Repack(I32), &complex, "both dtypes or neither");
    assert_refuses(Elementwise::Bitcast(F64), &complex, "integer or float dtypes");
    assert_refuses(Op::Library(LibraryOp::TopK(1)), &complex, "not complex");
}

#[test]
fn dtypes_of_less_than_a_byte() {
    assert_infers(Op::Repack(Bool), &[floats(&[3])], &[TensorType::new(Bool, &[3, 32])]);
    assert_infers(Op::Repack(U8), &[TensorType::new(I4, &[2])], &[TensorType::scalar(U8)]);
    assert_refuses(Op::Repack(F6E2M3FN), &[floats(&[])], "a multiple of the other");
    assert_refuses(Op::Constant(Literal::new(TensorType::scalar(I4), [0xff]).unwrap()), &[], "at most 15");
}

#[test]
fn random_bits() {
    let generate = |algorithm| Op::RandomBits { algorithm, ty: floats(&[5]) };
    let types = [TensorType::new(U64, &[3]), floats(&[5])];
    assert_infers(generate(RandomAlgorithm::Philox), &types[..1], &types);
    assert_refuses(generate(RandomAlgorithm::Threefry), &types[..1], "got tensor<3xui64>");
}

#[test]
fn movement() {
    let matrix = [floats(&[2, 3])];
    assert_infers(Op::Transpose(dims(&[2, 0, 1])), &[floats(&[2, 3, 4])], &[floats(&[4, 2, 3])]);
    assert_refuses(Op::Transpose(dims(&[1, 1])), &matrix, "without repeats");
    assert_refuses(Op::Reshape(dims(&[5])), &matrix, "the 6 elements");
    assert_refuses(Op::Broadcast { shape: dims(&[3, 2]), axes: dims(&[0, 1]) }, &matrix, "an extent of 1 or 3");
    let slice = |start, count, stride| Op::Slice(vec![SliceAxis { start, count, stride }]);
    assert_infers(slice(1, 3, 2), &[floats(&[6])], &[floats(&[3])]);
    assert_infers(slice(6, 0, 1), &[floats(&[6])], &[floats(&[0])]);
    assert_refuses(slice(2, 3, 2), &[floats(&[6])], "a slice within axis 0");
    let pad = |low, high, interior| Op::Pad(vec![Padding { low, high, interior }]);
    assert_infers(pad(-1, 2, 2), &[floats(&[3]), floats(&[])], &[floats(&[8])]);
    assert_infers(pad(1, 1, 5), &[floats(&[0]), floats(&[])], &[floats(&[2])]);
    assert_refuses(pad(-2, -2, 0), &[floats(&[3]), floats(&[])], "at least 0, got -1");
    assert_infers(Op::Windows(vec![window(2, 2, 3, (0, 0, 0))]), &[floats(&[9])], &[floats(&[3, 2])]);
    assert_infers(Op::Concatenate(1), &[floats(&[2, 3]), floats(&[2, 1])], &[floats(&[2, 4])]);
    assert_refuses(Op::Concatenate(0), &[floats(&[2, 3]), floats(&[2, 1])], "differ only on axis 0");
}

#[test]
fn indexing() {
    assert_refuses(Op::DynamicSlice(dims(&[4])), &[floats(&[3]), integers(&[])], "fit within");
    assert_refuses(Op::DynamicUpdateSlice, &[floats(&[3]), floats(&[2]), floats(&[])], "integer start indices");

    let operands = [floats(&[3, 5, 6]), integers(&[7, 2, 3]), floats(&[7, 4, 3])];
    assert_infers(gather(|_| {}), &operands[..2], &operands[2..]);
    assert_refuses(gather(|dims| dims.slice_sizes[1] = 2), &operands[..2], "at most 1 on axis 1");
    assert_refuses(gather(|dims| dims.slice_sizes[1] = 0), &operands[..2], "1 on collapsed axes");
    assert_refuses(gather(|dims| dims.start_index_map[1] = 0), &operands[..2], "share no axis");
    assert_refuses(gather(|dims| dims.start_indices_batching_dims[0] = 0), &operands[..2], "to be [3], got [7]");
    assert_infers(scatter(|_| {}), &operands, &operands[..1]);
    assert_refuses(scatter(|dims| dims.update_window_dims[0] = 0), &operands, "to be [7, 3], got [4, 3]");
    assert_refuses(scatter(|_| {}), &[floats(&[3, 5, 3]), operands[1].clone(), operands[2].clone()], "fit within");
}

#[test]
fn reductions_and_sorts() {
    let reduce = |axes, body| Op::Reduce { axes: dims(axes), body, any_order: false };
    let operands = [floats(&[2, 3, 4]), floats(&[])];
    assert_infers(reduce(&[0, 2], sum()), &operands, &[floats(&[3])]);
    assert_refuses(reduce(&[2, 0], sum()), &operands, "ascending");
    assert_refuses(reduce(&[0], less()), &operands, "to give tensor<f32> at position 0, got tensor<i1>");
    assert_refuses(reduce(&[0], region(BinaryOp::Add, &[F32; 3])), &operands, "to take 2 values, got 3");

    let pool = |axis| Op::ReduceWindow { window: vec![axis], body: sum() };
    let operands = [floats(&[4]), floats(&[])];
    assert_infers(pool(window(2, 2, 3, (2, 1, 1))), &operands, &[floats(&[4])]);
    assert_infers(pool(window(5, 1, 1, (0, 0, 0))), &operands, &[floats(&[0])]);
    assert_refuses(pool(window(1, 0, 1, (0, 0, 0))), &operands, "positive window stride");
    let unpool = Op::SelectAndScatter { window: vec![window(2, 2, 1, (0, 0, 0))], select: less(), scatter: sum() };
    assert_refuses(unpool, &[floats(&[4]), floats(&[3]), floats(&[])], "a source of shape [2]");

    let operands = [floats(&[4]), integers(&[4])];
    let sort = |dtypes| Op::Sort { axis: 0, order: SortOrder::Comparator(region(Direction::Lt, dtypes)) };
    assert_infers(sort(&[F32, F32, I32, I32]), &operands, &operands);
    assert_refuses(sort(&[F32; 4]), &operands, "to take tensor<i32> at position 2");
    assert_refuses(Op::Sort { axis: 0, order: SortOrder::Keys(1) }, &operands, "ui32 or ui64");
    assert_infers(Op::Library(LibraryOp::TopK(2)), &operands[..1], &[floats(&[2]), integers(&[2])]);
    assert_refuses(Op::Library(LibraryOp::TopK(5)), &operands[..1], "got 5");
}

#[test]
fn products() {
    let dot = Op::Dot(Box::new(DotDims {
        batch: [dims(&[1]), dims(&[0])],
        contracting: [dims(&[0]), dims(&[2])],
        accumulator: None,
        word: None,
    }));
    assert_infers(dot.clone(), &[floats(&[2, 3, 4]), floats(&[3, 5, 2])], &[floats(&[3, 4, 5])]);
    assert_refuses(dot, &[floats(&[2, 3, 4]), floats(&[3, 5, 6])], "equal contracting extents");

    let operands = [floats(&[2, 9, 4]), floats(&[3, 2, 6])];
    assert_infers(convolution(|_| {}), &operands, &[floats(&[6, 2, 5])]);
    assert_refuses(convolution(|dims| dims.feature_groups = 1), &operands, "got 4 features");
    assert_refuses(convolution(|dims| dims.batch_groups = 2), &operands, "of which one is 1");
    assert_refuses(convolution(|dims| dims.window[0].size = 2), &operands, "the kernel's size [3]");
}

#[test]
fn control_flow() {
    let pair = [floats(&[]), floats(&[])];
    assert_infers(Op::While { condition: less(), body: sum() }, &pair, &pair[..1]);
    assert_refuses(Op::While { condition: sum(), body: sum() }, &pair, "the condition to give tensor<i1>");
    assert_refuses(Op::While { condition: less(), body: less() }, &pair, "the body to give tensor<f32>");
    let operands = [integers(&[]), floats(&[]), floats(&[])];
    assert_infers(Op::Case(vec![sum(), sum()]), &operands, &pair[..1]);
    assert_refuses(Op::Case(vec![sum(), less()]), &operands, "every branch to give tensor<f32>");
    assert_refuses(Op::Case(vec![]), &operands, "got none");
    assert_refuses(Op::Call(sum()), &operands[..2], "to take tensor<i32> at position 0");
}

#[test]
fn sizes_are_limited() {
    assert_infers(Op::Parameter(floats(&[1 << 58, 0])), &[], &[floats(&[1 << 58, 0])]);
    assert_refuses(Op::Parameter(floats(&[1 << 58, 0, 2])), &[], "too large");
    assert_refuses(Op::Parameter(floats(&[1; 65])), &[], "a rank of at most 64");
    assert_refuses(Elementwise::Convert(F64), &[floats(&[1 << 58])], "too large");
    assert_refuses(Op::Concatenate(0), &vec![floats(&[1 << 58]); 70], "too large");
    let vast = Op::ReduceWindow { window: vec![window(1 << 40, 1, 1, (0, 1 << 40, 0)); 2], body: sum() };
    assert_refuses(vast, &[floats(&[1, 1]), floats(&[])], "a window of at most 2^60 elements");
    assert_eq!(infer(Op::Parameter(floats(&[usize::MAX; 2])), &[]).unwrap_err().kind(), ErrorKind::Unsupported);
}

/// Tries every pair of extreme numbers in each kind of attribute, on operands that fit and on ones that do not.
#[test]
fn extreme_attributes_give_an_error_or_a_type_within_the_limits() {
    let extremes = [0, 1, 2, 64, 1 << 32, 1 << 60, usize::MAX / 2, usize::MAX / 2 + 1, usize::MAX];
    let operand_lists = [
        vec![],
        vec![floats(&[5])],
        vec![floats(&[0, 3])],
        vec![floats(&[5]), floats(&[])],
        vec![floats(&[5]), integers(&[])],
        vec![floats(&[2, 9, 4]), floats(&[3, 2, 6])],
        vec![floats(&[3, 5, 6]), integers(&[7, 2, 3])],
        vec![floats(&[3, 5, 6]), integers(&[7, 2, 3]), floats(&[7, 4, 3])],
    ];
    let mut accepted = 0;
    for op in extremes.into_iter().flat_map(|a| extremes.into_iter().flat_map(move |b| ops_with(a, b))) {
        for ty in operand_lists.iter().filter_map(|operands| infer(op.clone(), operands).ok()).flatten() {
            assert!(ty.bytes() <= 1 << 60, "{op:?} gives {ty}");
            accepted += 1;
        }
    }
    assert!(accepted > 100);
}

fn ops_with(a: usize, b: usize) -> Vec<Op> {
    let windows = [window(a, b, 1, (0, 0, 0)), window(3, 1, a, (0, 0, b)), window(3, 1, 1, (a as i64, b as i64, 0))];
    let with_windows = windows.into_iter().flat_map(|axis| {
        [
            Op::Windows(vec![axis]),
            Op::Pad(vec![axis.padding]),
            Op::ReduceWindow { window: vec![axis], body: sum() },
            convolution(|dims| dims.window[0] = axis),
        ]
    });
    let others = [
        Op::Iota { ty: floats(&[a]), axis: b },
        Op::Broadcast { shape: dims(&[a, 5, a]), axes: dims(&[b]) },
        Op::Reshape(dims(&[a, b, 0])),
        Op::Transpose(dims(&[a, b])),
        Op::Reverse(dims(&[a, b])),
        Op::Slice(vec![SliceAxis { start: a, count: b, stride: a }]),
        Op::Concatenate(a),
        Op::DynamicSlice(dims(&[a])),
        gather(|dims| (dims.index_vector_dim, dims.offset_dims[0]) = (a, b)),
        gather(|dims| (dims.collapsed_slice_dims[0], dims.slice_sizes[2]) = (a, b)),
        scatter(|dims| (dims.update_window_dims[0], dims.scatter_indices_batching_dims[0]) = (a, b)),
        scatter(|dims| (dims.input_batching_dims[0], dims.scatter_dims_to_operand_dims[0]) = (a, b)),
        Op::Reduce { axes: dims(&[a]), body: sum(), any_order: false },
        Op::Cumulative { axis: a, reverse: false, body: sum() },
        Op::Sort { axis: a, order: SortOrder::Keys(b) },
        Op::Library(LibraryOp::TopK(a)),
        Op::Dot(Box::new(DotDims {
            batch: [dims(&[a]), dims(&[b])],
            contracting: [dims(&[b]), dims(&[a])],
            accumulator: None,
            word: None,
        })),
        convolution(|dims| (dims.feature_groups, dims.batch_groups) = (a, b)),
        convolution(|dims| (dims.kernel_axes[0], dims.output_axes[0]) = (a, b)),
    ];
    with_windows.chain(others).collect()
}
