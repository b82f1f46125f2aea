use braze::{DType, ErrorKind, Options, Program, SymbolicProgram, Tensor, TensorType};
use std::sync::Arc;

const SHIFTED: &str = r#"func.func @main(%x: tensor<?xf32> loc("x")) -> tensor<?xf32> {
  %w = stablehlo.constant dense<[10.0, 20.0]> : tensor<2xf32>
  %y = stablehlo.concatenate %x, %w, dim = 0 : (tensor<?xf32>, tensor<2xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}"#;

fn program() -> SymbolicProgram {
    SymbolicProgram::parse(SHIFTED.into(), "shifted.mlir", None).unwrap()
}

fn vector(length: usize) -> [TensorType; 1] {
    [TensorType::new(DType::F32, &[length])]
}

#[test]
fn threads_share_an_executable_whatever_their_shapes() {
    let executable = &program().compile(&Options::default()).unwrap().with_capacity(2);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                for length in (0..8).map(|call| (call + thread) % 5) {
                    let x = vec![thread as f32; length];
                    let results = executable.run(vec![Tensor::from_slice(&[length], &x).unwrap()]).unwrap();
                    assert_eq!(results[0].as_slice::<f32>().unwrap(), [&x[..], &[10.0, 20.0]].concat());
                }
            });
        }
    });
}

#[test]
fn the_least_recently_used_executable_goes() {
    let executable = program().compile(&Options::default()).unwrap().with_capacity(2);
    let [first, second, again, _] =
        [1, 2, 1, 3].map(|length| Arc::downgrade(&executable.executable_for(&vector(length)).unwrap()));
    assert!(first.ptr_eq(&again));
    assert_eq!([first.strong_count(), second.strong_count()], [1, 0]);
}

#[test]
fn all_shapes_share_the_literals() {
    let program = program();
    let [short, long] = [1, 9].map(|length| program.specialize(&vector(length)).unwrap());
    let address = |program: &Program| {
        let mut ops = program.graph().nodes().iter().map(|node| &node.op);
        ops.find_map(|op| if let braze_ir::Op::Constant(literal) = op { Some(literal.bytes().as_ptr()) } else { None })
    };
    assert_eq!(address(&short).unwrap(), address(&long).unwrap());
}

#[test]
fn wrong_and_missing_shapes_are_named() {
    let error = program().specialize(&[TensorType::scalar(DType::F32)]).unwrap_err();
    assert_eq!(error.message(), "argument 0 (x) must be tensor<?xf32>, not tensor<f32>");
    let error = Program::parse(SHIFTED.as_bytes(), "shifted.mlir", None).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.message().contains("SymbolicProgram"));
}
