//! The example `array_ops`. Its text is also checked in, and `tests/test_array_ops.py` gives that to MLIR and to XLA.

#[path = "../../examples/array_ops.rs"]
#[expect(dead_code, reason = "the example's `main`")]
mod example;

use crate::support::compile;

/// For each program, what its lines must hold, in order. `{{.*}}` stands for anything, as in FileCheck.
const CHECKS: &str = "
    CHECK-LABEL: module @concatenate
    CHECK: stablehlo.concatenate %arg0, %arg1, dim = 1 : (tensor<2x7xi1>, tensor<2x5xi1>) -> tensor<2x12xi1>
    CHECK-LABEL: module @broadcast_in_dim
    CHECK: stablehlo.broadcast_in_dim %arg0, dims = [1, 3] : (tensor<2x7xi1>) -> tensor<3x2x5x7x2xi1>
    CHECK-LABEL: module @iota
    CHECK: stablehlo.iota dim = 0 : tensor<10xf32>
    CHECK-LABEL: module @pad
    CHECK: stablehlo.pad {{.*}} low = [2, 4], high = [3, 5], interior = [4, 6] {{.*}} -> tensor<11x52xi32>
    CHECK-LABEL: module @sum
    CHECK: stablehlo.reduce{{.*}} applies stablehlo.add across dimensions = [0, 2] {{.*}} -> tensor<3xi32>
    CHECK-LABEL: module @reshape
    CHECK: stablehlo.reshape %arg0 : (tensor<2x3x7xi32>) -> tensor<42xi32>
    CHECK-LABEL: module @reverse
    CHECK: stablehlo.reverse %arg0, dims = [0, 1] : tensor<2x7xi32>
    CHECK-LABEL: module @select
    CHECK: stablehlo.select %arg0, %arg1, %arg2 : tensor<2x7xi1>, tensor<2x7xi32>
    CHECK-LABEL: module @sort
    CHECK: stablehlo.sort{{.*}} <{dimension = 1 : i64
    CHECK: stablehlo.compare LT, %arg1, %arg2
    CHECK: }) : (tensor<2x7xi32>) -> tensor<2x7xi32>
    CHECK-LABEL: module @squeeze
    CHECK: stablehlo.reshape %arg0 : (tensor<2x1x7xi32>) -> tensor<2x7xi32>
    CHECK-LABEL: module @top_k
    CHECK: chlo.top_k(%arg0, k = 7) : tensor<2x7xi32> -> (tensor<2x7xi32>, tensor<2x7xi32>)
    CHECK-LABEL: module @transpose
    CHECK: stablehlo.transpose %arg0, dims = [1, 0] : (tensor<2x7xi32>) -> tensor<7x2xi32>
";

fn texts() -> [String; 12] {
    example::programs().unwrap().map(|program| program.to_stablehlo().unwrap())
}

fn matches(line: &str, pattern: &str) -> bool {
    pattern.split("{{.*}}").try_fold(line, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

#[test]
fn each_program_prints_its_op_and_result() {
    let blocks: Vec<&str> = CHECKS.split("CHECK-LABEL:").skip(1).collect();
    assert_eq!(blocks.len(), 12);
    for (text, block) in texts().iter().zip(blocks) {
        let mut lines = text.lines();
        for pattern in block.split("CHECK:").map(str::trim) {
            assert!(lines.any(|line| matches(line, pattern)), "no line matches `{pattern}` in\n{text}");
        }
    }
}

#[test]
fn the_checked_in_text_is_what_the_builder_prints() {
    let text = texts().join("\n// -----\n\n");
    assert!(text == include_str!("array_ops.mlir"), "array_ops.mlir should be:\n{text}");
}

/// So what the Python test finds of the text holds of the builder's own programs.
#[test]
fn each_program_computes_what_its_text_does() {
    for (program, text) in example::programs().unwrap().into_iter().zip(texts()) {
        let reread = braze::Program::parse(text.as_bytes(), "printed", None).unwrap();
        let [built, read] = [program, reread].map(|program| {
            let executable = compile(&program);
            let arguments = executable.parameters().iter().enumerate().map(|it| example::argument(it).unwrap());
            let results = executable.run(arguments.collect()).unwrap();
            results.iter().map(|result| (result.ty().clone(), result.bytes().to_vec())).collect::<Vec<_>>()
        });
        assert_eq!(built, read, "{text}");
    }
}
