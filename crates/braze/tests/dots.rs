//! What products are made of, as counts of kernels, tiles and bytes.

use braze::driver::{Lowered, lower};
use braze_ir::{BinaryOp, Builder, DType, Dims, DotDims, Op, TensorType, UnaryOp, Value};
use braze_loops::ir::{self, Control};
use braze_plan::Action;

fn plan<const N: usize>(
    shapes: [&[usize]; N],
    library_products: bool,
    build: impl FnOnce(&mut Builder, [Value; N]) -> Value,
) -> Lowered {
    typed_plan(DType::F32, shapes, library_products, build)
}

fn typed_plan<const N: usize>(
    dtype: DType,
    shapes: [&[usize]; N],
    library_products: bool,
    build: impl FnOnce(&mut Builder, [Value; N]) -> Value,
) -> Lowered {
    let mut builder = Builder::new();
    let parameters = shapes.map(|shape| builder.parameter(TensorType::new(dtype, shape)).unwrap());
    let result = build(&mut builder, parameters);
    let machine = if library_products { &braze_cpu::Machine::SSE } else { &braze_cpu::Machine::AVX2 };
    lower(&builder.finish(&[result]), &[], machine, true, &mut |_, _| {}).unwrap()
}

/// All axes but the last two are the batch.
fn dot(builder: &mut Builder, contracting: [usize; 2], operands: [Value; 2]) -> Value {
    let batch: Dims = (0..builder.ty(operands[0]).rank() - 2).collect();
    let dims = DotDims {
        batch: [batch.clone(), batch],
        contracting: contracting.map(|axis| Dims::from_elem(axis, 1)),
        accumulator: None,
        word: None,
    };
    builder.add(Op::Dot(Box::new(dims)), &operands).unwrap()
}

/// The tiles of each step, which are none unless it is a kernel.
fn tiles(plan: &Lowered) -> Vec<usize> {
    let steps = plan.plan.blocks.iter().flatten();
    steps.map(|step| if let Action::Kernel { tiles, .. } = step.action { tiles } else { 0 }).collect()
}

/// The most multiplications that one trip of any loop does side by side.
fn register_block(kernel: &ir::Function) -> usize {
    let multiplications = |control: &Control| match control {
        Control::For { body, .. } => body.iter().filter(|&&value| matches!(kernel.op(value), ir::Op::Fma(..))).count(),
        _ => 0,
    };
    kernel.controls.iter().map(multiplications).max().unwrap_or(0)
}

#[test]
fn a_large_operand_is_never_copied_whole() {
    for rows in [1, 2, 5, 16, 33, 777] {
        for (shape, contracted) in [([3001, 1003], 0), ([1003, 3001], 1)] {
            let plan =
                plan([&[rows, 3001], &shape], false, |builder, operands| dot(builder, [1, contracted], operands));
            // One row is summed in pieces of K, whose sums are all that is stored.
            let (steps, most_bytes) = if (rows, contracted) == (1, 0) { (2, 32 * 1003 * 4) } else { (1, 0) };
            assert_eq!(tiles(&plan).len(), steps, "{rows} rows by {shape:?}");
            assert!(plan.plan.arena_bytes <= most_bytes, "{rows} rows by {shape:?}");
            assert!(tiles(&plan)[0] >= 2 && plan.kernels[0].scratch_bytes < 400 << 10, "{rows} rows by {shape:?}");
            assert!(register_block(&plan.kernels[0]) >= if rows > 2 { 10 } else { 6 }, "{rows} rows by {shape:?}");
        }
    }
}

#[test]
fn the_library_gets_large_products_only_if_it_is_faster() {
    for library_products in [false, true] {
        let plan = plan([&[512, 512]; 2], library_products, |builder, operands| dot(builder, [1, 0], operands));
        assert_eq!(tiles(&plan), [if library_products { 0 } else { 16 * 18 }]);
    }
}

#[test]
fn bias_activation_and_residual_run_in_the_tiles_of_the_product() {
    for rows in [4, 256] {
        let plan =
            plan([&[rows, 768], &[768, 1000], &[1000], &[rows, 1000]], false, |builder, [x, w, bias, residual]| {
                let product = dot(builder, [1, 0], [x, w]);
                let spread = Op::Broadcast { shape: [rows, 1000][..].into(), axes: [1][..].into() };
                let bias = builder.add(spread, &[bias]).unwrap();
                let biased = builder.add(BinaryOp::Add, &[product, bias]).unwrap();
                let activated = builder.add(UnaryOp::Tanh, &[biased]).unwrap();
                builder.add(BinaryOp::Add, &[activated, residual]).unwrap()
            });
        assert_eq!((tiles(&plan).len(), plan.plan.arena_bytes), (1, 0));
    }
}

#[test]
fn the_code_of_a_product_does_not_grow_with_its_depth() {
    let instructions = |depth: usize| {
        let plan = plan([&[600, depth], &[depth, 600]], false, |builder, operands| dot(builder, [1, 0], operands));
        plan.kernels.iter().map(|kernel| kernel.ops.len()).sum::<usize>()
    };
    assert!(instructions(100_000) <= instructions(2000) + 20);
}

#[test]
fn a_small_operand_with_ragged_rows_is_loaded_as_whole_vectors() {
    let plan = plan([&[2400, 63], &[63, 21]], false, |builder, operands| dot(builder, [1, 0], operands));
    let product = plan.kernels.iter().find(|kernel| register_block(kernel) == 12).unwrap();
    assert!(product.ops.iter().all(|op| !matches!(op, ir::Op::Load(access) if (2..8).contains(&access.lanes))));
}

#[test]
fn a_short_batch_keeps_its_register_block_and_its_tiles() {
    for members in [3, 6, 8] {
        let plan = plan([&[members, 197, 64], &[members, 64, 64]], false, |builder, operands| {
            let product = dot(builder, [2, 1], operands);
            builder.add(UnaryOp::Abs, &[product]).unwrap()
        });
        assert!(plan.kernels.iter().any(|kernel| register_block(kernel) == 12), "{members} members");
        assert!(tiles(&plan).iter().all(|&tiles| tiles >= 8), "{members} members");
    }
}

#[test]
fn narrow_weights_are_widened_as_a_few_rows_meet_them() {
    for rows in [1, 5, 16] {
        let plan = typed_plan(DType::BF16, [&[rows, 1003], &[1003, 1001]], false, |builder, operands| {
            dot(builder, [1, 0], operands)
        });
        assert!(plan.plan.arena_bytes < 200 << 10, "{rows} rows");
    }
}

#[test]
fn a_large_complex_operand_is_read_once_where_it_lies() {
    for shapes in [[[1003, 1001], [3, 1003]], [[1001, 1003], [3, 1003]], [[1003, 1001], [1003, 3]]] {
        for [left, right] in [shapes, [shapes[1], shapes[0]]] {
            let contracting = [left, right].map(|shape| usize::from(shape[1] == 1003));
            let plan =
                typed_plan(DType::C64, [&left, &right], false, |builder, operands| dot(builder, contracting, operands));
            let products = plan.kernels.iter().filter(|kernel| register_block(kernel) > 0).count();
            assert_eq!((products, plan.plan.arena_bytes < 200 << 10), (1, true), "{left:?} by {right:?}");
        }
    }
}

#[test]
fn columns_that_lie_in_short_runs_are_gathered_into_whole_vectors() {
    for channels in [2, 3, 5] {
        let plan = plan([&[211, 151], &[101, 151, channels]], false, |builder, operands| {
            let dims = DotDims { contracting: [1, 1].map(|axis| Dims::from_elem(axis, 1)), ..DotDims::default() };
            builder.add(Op::Dot(Box::new(dims)), &operands).unwrap()
        });
        assert!(plan.kernels.iter().any(|kernel| register_block(kernel) == 12), "{channels} channels");
    }
}
