//! Compiled random graphs agree with the reference interpreter, and no result depends on the number of threads.
//!
//! `SEEDS=a..b` replaces the default seeds. With `--nocapture` it also names each seed before running it, which finds
//! the one that crashes.

use braze::{Executable, Generator, Input, Options, Output, Program, Tensor, TensorView, TensorViewMut};
use braze_fusion::Donation;
use braze_ir::{
    BinaryOp, Builder, Convolution, DType, Dims, Direction, DotDims, Elementwise, Graph, LibraryOp, Literal, Op,
    Padding, Region, Scalar, ScatterDims, SortOrder, TensorType, Value, WindowAxis,
};
use braze_reference::evaluate;
use braze_testgen::{Case, Coverage, draw, draw_large};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

const DEFAULT_SEEDS: Range<u64> = 0..1500;

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SEEDS").ok()?;
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    Some(range.expect("SEEDS has the form 0..100"))
}

fn generators() -> impl Iterator<Item = Generator> {
    Generator::available()
}

fn options(generator: Generator, threads: usize) -> Options {
    Options::default().with_generator(generator).with_threads(threads).with_verification(true)
}

/// Compiles and runs a graph. A panic is an error, and so is a change to an argument that was not donated.
fn run(
    graph: &Graph,
    arguments: &[Literal],
    donations: &[Donation],
    options: &Options,
) -> Result<Vec<Literal>, String> {
    let attempt = || -> braze::Result<Vec<Literal>> {
        let executable = Program::from_graph(graph.clone(), donations.to_vec()).compile(options)?;
        let to_tensor = |argument: &Literal| Tensor::from_bytes(argument.ty().clone(), argument.bytes());
        let tensors = arguments.iter().map(to_tensor).collect::<braze::Result<Vec<Tensor>>>()?;
        let kept: Vec<(usize, Tensor)> = (0..tensors.len())
            .filter(|&position| donations.iter().all(|donation| donation.parameter != position))
            .map(|position| (position, tensors[position].clone()))
            .collect();
        let results = executable.run(tensors)?;
        for (position, tensor) in kept {
            assert!(tensor.bytes() == arguments[position].bytes(), "argument {position} changed but was not donated");
        }
        check_borrowed_run(&executable, arguments, &results)?;
        results.iter().map(|result| Literal::new(result.ty().clone(), result.bytes())).collect()
    };
    match catch_unwind(AssertUnwindSafe(attempt)) {
        Ok(outcome) => outcome.map_err(|error| error.to_string()),
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(format!("panic: {}", message.unwrap_or("no message")))
        }
    }
}

/// A run on the caller's memory, at any alignment, gives the same bytes and changes no others.
fn check_borrowed_run(executable: &Executable, arguments: &[Literal], expected: &[Tensor]) -> braze::Result<()> {
    const GUARD: [u8; 72] = [0xa5; 72];
    let mut rng = Rng::with_seed(executable.code_bytes() as u64);
    let guard = &GUARD[..rng.choice([65, 66, 68, 72, 72]).unwrap()];
    let guarded = |bytes: &[u8]| [guard, bytes, guard].concat();
    let inside = |memory: &[u8]| guard.len()..memory.len() - guard.len();

    let sources: Vec<_> = arguments.iter().map(|argument| guarded(argument.bytes())).collect();
    let mut targets: Vec<_> = expected.iter().map(|result| guarded(&vec![0x5a; result.bytes().len()])).collect();
    let inputs = sources.iter().zip(arguments).map(|(it, of)| TensorView::from_bytes(of.ty().clone(), &it[inside(it)]));
    let inputs = inputs.collect::<braze::Result<Vec<_>>>()?;
    let outputs = targets.iter_mut().zip(expected).map(|(memory, of)| {
        let inside = inside(memory);
        TensorViewMut::from_bytes(of.ty().clone(), &mut memory[inside])
    });
    let mut outputs = outputs.collect::<braze::Result<Vec<_>>>()?;
    executable.run_into(
        &inputs.iter().map(|view| view as &dyn Input).collect::<Vec<_>>(),
        &mut outputs.iter_mut().map(|view| view as &mut dyn Output).collect::<Vec<_>>(),
    )?;
    assert!(sources.iter().zip(arguments).all(|(it, of)| *it == guarded(of.bytes())), "a borrowed argument changed");
    assert!(targets.iter().zip(expected).all(|(it, of)| *it == guarded(of.bytes())), "a borrowed result differs");
    Ok(())
}

/// None, some or all of the parameters, each of which may ask for a result of its type.
fn donations(case: &Case) -> Vec<Donation> {
    let (graph, mut rng) = (&case.graph, Rng::with_seed(!case.seed));
    let share = [0.0, 0.5, 1.0][rng.usize(..3)];
    let mut unclaimed: Vec<usize> = (0..graph.results().len()).collect();
    rng.shuffle(&mut unclaimed);
    let mut donations = Vec::new();
    for (parameter, &value) in graph.parameters().iter().enumerate() {
        if rng.f64() < share {
            let alike = unclaimed.iter().position(|&result| graph.ty(graph.results()[result]) == graph.ty(value));
            let result = alike.filter(|_| rng.bool()).map(|position| unclaimed.swap_remove(position));
            donations.push(Donation { parameter, result });
        }
    }
    donations
}

/// The first generator's disagreement with the reference, as a report.
fn disagreement(case: &Case) -> Option<String> {
    let expected = evaluate(&case.graph, &case.arguments).unwrap();
    let (donations, threads) = (donations(case), if case.seed.is_multiple_of(2) { 1 } else { 3 });
    generators().find_map(|generator| {
        let actual = run(&case.graph, &case.arguments, &donations, &options(generator, threads));
        let cause = actual.and_then(|actual| case.check(&actual, &expected)).err()?;
        Some(format!("{generator:?} on {threads} threads: {cause}\ndonations: {donations:?}\n{case}"))
    })
}

#[test]
fn every_generator_agrees_with_the_reference() {
    /// Shrinking compiles a graph for each value, so only the few smallest failures get it.
    const SHRUNK: usize = 5;

    let chosen = chosen_seeds();
    let mut failures: Vec<(Case, String)> = Vec::new();
    for seed in chosen.clone().unwrap_or(DEFAULT_SEEDS) {
        if chosen.is_some() {
            eprintln!("seed {seed}");
        }
        let case = draw(seed);
        failures.extend(disagreement(&case).map(|report| (case, report)));
    }

    let seeds: BTreeSet<u64> = failures.iter().map(|(case, _)| case.seed).collect();
    failures.sort_by_key(|(_, report)| report.len());
    let shrunk = failures.into_iter().take(SHRUNK).map(|(case, report)| {
        // A failure that needs several results at once does not survive narrowing.
        case.narrowings().iter().find_map(disagreement).unwrap_or(report)
    });
    if let Some(smallest) = shrunk.min_by_key(String::len) {
        panic!("{} seeds fail: {seeds:?}\nThe smallest failure is with {smallest}", seeds.len());
    }
}

#[test]
fn any_arguments_may_be_constants() {
    let mut split = 0;
    for seed in chosen_seeds().unwrap_or(0..600) {
        let (case, mut rng) = (draw(seed), Rng::with_seed(seed));
        let program = Program::from_graph(case.graph.clone(), donations(&case));
        let program = (0..case.arguments.len()).filter(|_| rng.u8(..3) > 0).try_fold(program, Program::with_constant);
        let executable = program.unwrap().compile(&options(Generator::for_host(), 2));
        let executable = executable.unwrap_or_else(|error| panic!("{error}\n{case}"));
        if executable.prepared_bytes() == 0 {
            continue;
        }
        split += 1;
        let expected = evaluate(&case.graph, &case.arguments).unwrap();
        let tensor = |argument: &Literal| Tensor::from_bytes(argument.ty().clone(), argument.bytes()).unwrap();
        let tensors: Vec<_> = case.arguments.iter().map(tensor).collect();
        for _ in 0..2 {
            let results = executable.run(tensors.clone()).unwrap();
            let literal = |result: &Tensor| Literal::new(result.ty().clone(), result.bytes()).unwrap();
            let actual: Vec<_> = results.iter().map(literal).collect();
            case.check(&actual, &expected).unwrap_or_else(|cause| panic!("{cause}\n{case}"));
        }
    }
    assert!(split >= 60 || chosen_seeds().is_some(), "only {split} programs prepare anything");
}

#[test]
fn the_default_seeds_draw_every_op_and_dtype() {
    let mut coverage = Coverage::default();
    DEFAULT_SEEDS.for_each(|seed| coverage.record(&draw(seed).graph));
    assert_eq!(coverage.missing(), [""; 0]);
}

fn assert_independent_of_threads(graph: &Graph, arguments: &[Literal]) {
    for generator in generators() {
        let results = |threads| {
            run(graph, arguments, &[], &options(generator, threads)).unwrap_or_else(|cause| panic!("{cause}\n{graph}"))
        };
        let alone = results(1);
        for threads in [2, 7] {
            assert!(results(threads) == alone, "{generator:?} differs between 1 and {threads} threads:\n{graph}");
        }
    }
}

/// Floats from -1 to 1 that use the whole mantissa, so that any change in the order of a sum shows.
fn noise(rng: &mut Rng, ty: TensorType) -> Literal {
    let dtype = ty.dtype;
    Literal::from_fn(ty, |_| Scalar::from_f64(dtype, 2.0 * rng.f64() - 1.0).bits())
}

/// Checks `build`'s ops over f32 and f64 noise of these shapes.
fn assert_noise_independent_of_threads(
    shapes: &[&[usize]],
    build: impl Fn(&mut Builder, &[Value], DType) -> Vec<Value>,
) {
    for dtype in [DType::F32, DType::F64] {
        let (mut builder, mut rng) = (Builder::new(), Rng::with_seed(1));
        let arguments: Vec<Literal> =
            shapes.iter().map(|shape| noise(&mut rng, TensorType::new(dtype, shape))).collect();
        let parameters: Vec<Value> =
            arguments.iter().map(|argument| builder.parameter(argument.ty().clone()).unwrap()).collect();
        let results = build(&mut builder, &parameters, dtype);
        assert_independent_of_threads(&builder.finish(&results), &arguments);
    }
}

/// A region that takes scalars of these dtypes and applies `op` to the first two.
fn region(op: impl Into<Op>, dtypes: &[DType]) -> Region {
    let mut builder = Builder::new();
    let parameters: Vec<Value> =
        dtypes.iter().map(|&dtype| builder.parameter(TensorType::scalar(dtype)).unwrap()).collect();
    let result = builder.add(op, &parameters[..2]).unwrap();
    builder.finish(&[result]).into()
}

fn dims(axes: &[usize]) -> Dims {
    Dims::from_slice(axes)
}

#[test]
fn sums_are_independent_of_threads() {
    for shape in [[1003, 517], [3, 200_003], [200_003, 3]] {
        assert_noise_independent_of_threads(&[&shape], |builder, inputs, dtype| {
            let operands = [inputs[0], builder.splat(Scalar::from_f64(dtype, 0.0), &[]).unwrap()];
            let body = || region(BinaryOp::Add, &[dtype; 2]);
            let sums =
                [&[0, 1][..], &[0], &[1]].map(|axes| Op::Reduce { axes: dims(axes), body: body(), any_order: false });
            let scans = [(0, false), (1, false), (1, true)].map(|(axis, reverse)| Op::Cumulative {
                axis,
                reverse,
                body: body(),
            });
            sums.into_iter().chain(scans).map(|op| builder.add(op, &operands).unwrap()).collect()
        });
    }
}

#[test]
fn products_are_independent_of_threads() {
    let cases: [([&[usize]; 2], [usize; 2]); 9] = [
        ([&[500_009], &[500_009]], [0, 0]),
        ([&[1003, 1201], &[1201]], [1, 0]),
        ([&[1003], &[1003, 1201]], [0, 0]),
        ([&[5, 100_003], &[100_003]], [1, 0]),
        ([&[100_003], &[100_003, 5]], [0, 0]),
        ([&[301, 523], &[523, 211]], [1, 0]),
        ([&[523, 301], &[211, 523]], [0, 1]),
        ([&[9, 40_009], &[40_009, 11]], [1, 0]),
        ([&[3, 700], &[700, 1500]], [1, 0]),
    ];
    for (shapes, contracting) in cases {
        let dot =
            Op::Dot(Box::new(DotDims { contracting: contracting.map(|axis| dims(&[axis])), ..DotDims::default() }));
        assert_noise_independent_of_threads(&shapes, |builder, inputs, _| {
            vec![builder.add(dot.clone(), inputs).unwrap()]
        });
    }
    let batched = Op::Dot(Box::new(DotDims {
        batch: [dims(&[0]), dims(&[0])],
        contracting: [dims(&[2]), dims(&[1])],
        accumulator: None,
        word: None,
    }));
    assert_noise_independent_of_threads(&[&[5, 70, 301], &[5, 301, 90]], |builder, inputs, _| {
        vec![builder.add(batched.clone(), inputs).unwrap()]
    });
}

#[test]
fn convolutions_are_independent_of_threads() {
    for (kernel, feature_groups) in [([3, 3, 16, 24], 1), ([3, 3, 1, 16], 16), ([38, 38, 16, 2], 1)] {
        let padding = Padding { low: 1, high: 1, interior: 0 };
        let convolution = Op::Convolution(Box::new(Convolution {
            input_axes: dims(&[0, 3, 1, 2]),
            kernel_axes: dims(&[3, 2, 0, 1]),
            output_axes: dims(&[0, 3, 1, 2]),
            window: vec![WindowAxis { size: kernel[0], stride: 1, dilation: 1, padding }; 2],
            feature_groups,
            batch_groups: 1,
            is_direct: false,
            accumulator: None,
        }));
        assert_noise_independent_of_threads(&[&[5, 39, 41, 16], &kernel], |builder, inputs, _| {
            vec![builder.add(convolution.clone(), inputs).unwrap()]
        });
    }
}

/// Turns noise into integers from `-most` to `most`, many of which are equal.
fn buckets(builder: &mut Builder, noise: Value, most: f64) -> Value {
    let ty = builder.ty(noise).clone();
    let scale = builder.splat(Scalar::from_f64(ty.dtype, most), &ty.shape).unwrap();
    let scaled = builder.add(BinaryOp::Multiply, &[noise, scale]).unwrap();
    builder.add(Elementwise::Convert(DType::I32), &[scaled]).unwrap()
}

#[test]
fn scatter_add_is_independent_of_threads() {
    assert_noise_independent_of_threads(&[&[50, 33], &[20_011], &[20_011, 33]], |builder, inputs, dtype| {
        let rows = buckets(builder, inputs[1], 50.0);
        let dims = Box::new(ScatterDims {
            update_window_dims: dims(&[1]),
            inserted_window_dims: dims(&[0]),
            input_batching_dims: dims(&[]),
            scatter_indices_batching_dims: dims(&[]),
            scatter_dims_to_operand_dims: dims(&[0]),
            index_vector_dim: 1,
        });
        let scatter = Op::Scatter { dims, body: region(BinaryOp::Add, &[dtype; 2]), is_unique: false };
        vec![builder.add(scatter, &[inputs[0], rows, inputs[2]]).unwrap()]
    });
}

#[test]
fn sort_and_top_k_break_ties_independently_of_threads() {
    for shape in [[1, 200_003], [301, 701]] {
        assert_noise_independent_of_threads(&[&shape], |builder, inputs, dtype| {
            let keys = buckets(builder, inputs[0], 100.0);
            let order = SortOrder::Comparator(region(Direction::Lt, &[DType::I32, DType::I32, dtype, dtype]));
            let sorted = builder.add_many(Op::Sort { axis: 1, order }, &[keys, inputs[0]]).unwrap();
            [sorted, builder.add_many(Op::Library(LibraryOp::TopK(20)), &[keys]).unwrap()].concat()
        });
    }
}

/// The drawn arguments make sums exact, which would hide a change of order, so floats are replaced with noise.
#[test]
fn random_graphs_are_independent_of_threads() {
    for seed in 0..60 {
        let (case, mut rng) = (draw_large(seed), Rng::with_seed(seed));
        let inexact = |argument: &Literal| {
            if argument.ty().dtype.is_float() { noise(&mut rng, argument.ty().clone()) } else { argument.clone() }
        };
        assert_independent_of_threads(&case.graph, &case.arguments.iter().map(inexact).collect::<Vec<_>>());
    }
}
