//! Products and convolutions that are large enough to be blocked agree exactly with the reference interpreter, on
//! small integers. Random graphs are too small to get there.

use braze::{Generator, Options, Program, Tensor};
use braze_ir::{
    BinaryOp, Builder, Convolution, DType, Dims, DotDims, Elementwise, Graph, Literal, Op, Padding, Scalar, TensorType,
    Value, WindowAxis,
};
use braze_reference::evaluate;
use fastrand::Rng;

const DTYPES: [DType; 6] = [DType::F32, DType::F64, DType::F32, DType::I32, DType::F32, DType::BF16];

fn assert_agrees(graph: Graph, label: &str) {
    assert_agrees_on(graph, label, |rng, _| rng.i64(-3..4));
}

fn assert_agrees_on(graph: Graph, label: &str, element: fn(&mut Rng, DType) -> i64) {
    let mut rng = Rng::with_seed(3);
    let mut draw = |ty: &TensorType| {
        Literal::from_fn(ty.clone(), |_| Scalar::from_i64(ty.dtype, element(&mut rng, ty.dtype)).bits())
    };
    let arguments: Vec<Literal> = graph.parameters().iter().map(|&parameter| draw(graph.ty(parameter))).collect();
    let expected = evaluate(&graph, &arguments).unwrap();
    for generator in Generator::available() {
        let options = Options::default().with_generator(generator).with_threads(3).with_verification(true);
        let executable = Program::from_graph(graph.clone(), Vec::new()).compile(&options).unwrap();
        let tensors = arguments.iter().map(|argument| Tensor::from_bytes(argument.ty().clone(), argument.bytes()));
        let results = executable.run(tensors.collect::<braze::Result<Vec<_>>>().unwrap()).unwrap();
        for (number, (result, expected)) in results.iter().zip(&expected).enumerate() {
            assert!(result.bytes() == expected.bytes(), "{label}: result {number} is wrong with {generator:?}");
        }
    }
}

fn parameter(builder: &mut Builder, dtype: DType, shape: &[usize]) -> Value {
    builder.parameter(TensorType::new(dtype, shape)).unwrap()
}

/// Each operand has a letter for each axis: `b` for the batch, `k` and `l` for contracted ones, and others for free ones.
fn dot(builder: &mut Builder, letters: [&str; 2], operands: [Value; 2]) -> Value {
    let axes = |wanted: &str| letters.map(|letters| wanted.chars().filter_map(|letter| letters.find(letter)).collect());
    builder
        .add(
            Op::Dot(Box::new(DotDims { batch: axes("b"), contracting: axes("kl"), accumulator: None, word: None })),
            &operands,
        )
        .unwrap()
}

type Case = (&'static str, [&'static str; 2], [&'static [usize]; 2]);

const CASES: [Case; 29] = [
    ("one panel deep", ["mk", "kn"], [&[25, 90], &[90, 107]]),
    ("panels of equal depth", ["mk", "kn"], [&[24, 1400], &[1400, 50]]),
    ("panels with a remainder", ["km", "kn"], [&[1297, 25], &[1297, 53]]),
    ("transposed panels", ["mk", "nk"], [&[41, 83], &[131, 83]]),
    ("panels in a batch", ["mbk", "kbn"], [&[26, 2, 80], &[80, 2, 111]]),
    ("panels of two contracted axes", ["mkl", "lnk"], [&[25, 7, 13], &[13, 99, 7]]),
    ("a streamed row", ["k", "kn"], [&[101], &[101, 1031]]),
    ("two streamed rows", ["mk", "kn"], [&[2, 64], &[64, 1100]]),
    ("three streamed rows", ["mk", "kn"], [&[3, 67], &[67, 1003]]),
    ("seven streamed rows in a batch", ["bmk", "bkn"], [&[2, 7, 211], &[2, 211, 317]]),
    ("a long streamed batch", ["bk", "bkn"], [&[17, 211], &[17, 211, 317]]),
    ("streamed heads", ["bk", "kbn"], [&[5, 353], &[353, 5, 41]]),
    ("a streamed left operand", ["km", "kn"], [&[131, 523], &[131, 5]]),
    ("panels of the left operand", ["km", "kn"], [&[40, 263], &[40, 25]]),
    ("inner products", ["mk", "nk"], [&[5, 257], &[263, 257]]),
    ("inner products of heads", ["bk", "nbk"], [&[5, 41], &[353, 5, 41]]),
    ("two axes of columns", ["mk", "nkp"], [&[3, 130], &[13, 130, 40]]),
    ("deep pieces", ["km", "kn"], [&[4201, 13], &[4201, 19]]),
    ("short pieces", ["km", "kn"], [&[1031, 33], &[1031, 35]]),
    ("swapped operands", ["bkm", "nbk"], [&[2, 71, 17], &[19, 2, 71]]),
    ("short columns in panels", ["mk", "nk"], [&[3, 7], &[9413, 7]]),
    ("short columns packed whole", ["mk", "nk"], [&[5, 9], &[131, 9]]),
    ("a streamed operand in one block", ["mk", "kn"], [&[3, 15], &[15, 4403]]),
    ("padded rows", ["mk", "kn"], [&[203, 23], &[23, 21]]),
    ("padded rows that were columns", ["mk", "nk"], [&[203, 23], &[7, 23]]),
    ("padded rows in a batch", ["bmk", "bkn"], [&[9, 61, 23], &[9, 23, 15]]),
    ("few columns", ["mk", "kn"], [&[203, 131], &[131, 3]]),
    ("a transposed left operand", ["km", "kn"], [&[130, 131], &[130, 65]]),
    ("tiles that cut the register block", ["mk", "kn"], [&[33, 400], &[400, 16]]),
];

#[test]
fn blocked_products_agree_with_the_reference() {
    for (number, (label, letters, shapes)) in CASES.into_iter().enumerate() {
        for has_epilogue in [false, true] {
            let dtype = DTYPES[(number + usize::from(has_epilogue)) % DTYPES.len()];
            let mut builder = Builder::new();
            let operands = shapes.map(|shape| parameter(&mut builder, dtype, shape));
            let mut results = vec![dot(&mut builder, letters, operands)];
            if has_epilogue {
                let shape = builder.ty(results[0]).shape.clone();
                let [bias, residual] =
                    [&shape[shape.len() - 1..], &shape].map(|shape| parameter(&mut builder, dtype, shape));
                let bias = builder.add(Op::Broadcast { axes: [shape.len() - 1][..].into(), shape }, &[bias]).unwrap();
                let biased = builder.add(BinaryOp::Add, &[results[0], bias]).unwrap();
                results.truncate(number % 2);
                results.extend(
                    [BinaryOp::Subtract, BinaryOp::Add].map(|op| builder.add(op, &[biased, residual]).unwrap()),
                );
            }
            assert_agrees(builder.finish(&results), label);
        }
    }
}

/// The sums of such elements pass 2^24, and are odd as often as not.
#[test]
fn products_of_bytes_are_exact_at_their_greatest() {
    use DType::{I8, I32, I64, U8, U32};
    let extreme = |rng: &mut Rng, dtype| if dtype == I8 { rng.i64(-128..-126) } else { rng.i64(254..256) };
    let cases = [([I8, I8], I32, 1024), ([I8, I8], I64, 1091), ([U8, I8], I32, 1537), ([U8, U8], U32, 263)];
    for ((dtypes, wide, depth), is_widened) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        let mut builder = Builder::new();
        let mut operands = [0, 1].map(|side| parameter(&mut builder, dtypes[side], &[depth, [5, 9][side]]));
        if is_widened {
            operands = operands.map(|operand| builder.add(Elementwise::Convert(wide), &[operand]).unwrap());
        }
        let dims = DotDims { contracting: [0; 2].map(|axis| Dims::from_elem(axis, 1)), ..DotDims::default() };
        let dot = Op::Dot(Box::new(dims)).with_accumulator((!is_widened).then_some(wide));
        let product = builder.add(dot, &operands).unwrap();
        assert_agrees_on(builder.finish(&[product]), &format!("{dtypes:?} by {depth}"), extreme);
    }
}

#[test]
fn a_reader_of_short_sums_agrees_with_the_reference() {
    let cases = [(DType::F32, [37, 5, 29]), (DType::F64, [1301, 3, 13]), (DType::I32, [67, 8, 200])];
    for ((dtype, [m, k, n]), is_result) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        let mut builder = Builder::new();
        let [x, w, total] = [[m, k], [k, n], [m, n]].map(|shape| parameter(&mut builder, dtype, &shape));
        let (product, bias) = (dot(&mut builder, ["mk", "kn"], [x, w]), parameter(&mut builder, dtype, &[m]));
        let bias = builder.add(Op::Broadcast { axes: [0][..].into(), shape: [m, n][..].into() }, &[bias]).unwrap();
        let sum = builder.add(BinaryOp::Subtract, &[total, product]).unwrap();
        let greater = builder.add(BinaryOp::Max, &[sum, bias]).unwrap();
        assert_agrees(builder.finish(&[greater, if is_result { product } else { greater }]), "short sums");
    }
}

#[test]
fn a_product_that_cranelift_leaves_to_the_library_agrees_with_the_reference() {
    let mut builder = Builder::new();
    let operands = [[255, 257], [259, 255]].map(|shape| parameter(&mut builder, DType::F32, &shape));
    let product = dot(&mut builder, ["km", "nk"], operands);
    assert_agrees(builder.finish(&[product]), "library");
}

#[test]
fn weights_that_are_picked_at_run_time_are_read_where_they_lie() {
    for (rows, letters, shape) in [(9, "bkn", [1, 257, 263]), (41, "bnk", [1, 131, 83])] {
        let mut builder = Builder::new();
        let depth = shape[letters.find('k').unwrap()];
        let [x, layers] =
            [[1, rows, depth], [3, shape[1], shape[2]]].map(|shape| parameter(&mut builder, DType::F32, &shape));
        let starts = [(); 3].map(|()| parameter(&mut builder, DType::I32, &[]));
        let weights = builder.add(Op::DynamicSlice(shape[..].into()), &[&[layers], &starts[..]].concat()).unwrap();
        let product = dot(&mut builder, ["bmk", letters], [x, weights]);
        assert_agrees(builder.finish(&[product]), letters);
    }
}

#[test]
fn chained_products_that_share_tiles_agree_with_the_reference() {
    let mut builder = Builder::new();
    let [x, first, second] =
        [&[9, 29, 48][..], &[48, 64], &[9, 64, 16]].map(|shape| parameter(&mut builder, DType::F32, shape));
    let hidden = dot(&mut builder, ["amk", "kn"], [x, first]);
    let product = dot(&mut builder, ["bmk", "bkn"], [hidden, second]);
    assert_agrees(builder.finish(&[product]), "chained");
}

#[test]
fn convolutions_agree_with_the_reference() {
    /// The axes of the input, the kernel and the output.
    type Layout = [[usize; 4]; 3];
    const LAST: Layout = [[0, 3, 1, 2], [3, 2, 0, 1], [0, 3, 1, 2]];
    const FIRST: Layout = [[0, 1, 2, 3]; 3];
    const KERNEL_GRADIENT: Layout = [[3, 0, 1, 2], [3, 0, 1, 2], [2, 3, 0, 1]];
    let cases = [
        ("panels", LAST, [[1, 5, 5, 21], [3, 3, 21, 53]], [1, 1]),
        ("panels with channels first", FIRST, [[1, 21, 5, 5], [53, 21, 3, 3]], [1, 1]),
        ("deep pieces", KERNEL_GRADIENT, [[6, 27, 27, 2], [6, 27, 27, 7]], [1, 1]),
        ("depthwise", LAST, [[2, 9, 7, 11], [3, 2, 1, 11]], [11, 1]),
        ("the gradient of a depthwise kernel", KERNEL_GRADIENT, [[2, 19, 17, 11], [2, 19, 17, 11]], [1, 11]),
    ];
    for (label, layout, shapes, [feature_groups, batch_groups]) in cases {
        let mut builder = Builder::new();
        let operands = shapes.map(|shape| parameter(&mut builder, DType::F32, &shape));
        let [input_axes, kernel_axes, output_axes] = layout.map(|axes| Dims::from_slice(&axes));
        let padding = Padding { low: 1, high: 1, interior: 0 };
        let along = |&axis: &usize| WindowAxis { size: shapes[1][axis], stride: 1, dilation: 1, padding };
        let window = kernel_axes[2..].iter().map(along).collect();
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
        let result = builder.add(Op::Convolution(Box::new(convolution)), &operands).unwrap();
        assert_agrees(builder.finish(&[result]), label);
    }
}
