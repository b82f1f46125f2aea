use braze::builder::{Builder, Value};
use braze::{Element, Executable, Options, Program, Tensor};

pub fn compile(program: &Program) -> Executable {
    program.compile(&Options::default().with_verification(true)).unwrap()
}

pub fn executable(results: impl Fn(&Builder) -> Vec<Value<'_>>) -> Executable {
    let builder = Builder::new("test");
    compile(&builder.finish(&results(&builder)).unwrap())
}

/// Computes a value of a builder that has no parameters.
#[track_caller]
pub fn evaluate_unprinted(value: Value) -> Tensor {
    compile(&value.builder().finish(&[value]).unwrap()).run(Vec::new()).unwrap().remove(0)
}

/// The same, and asserts that the program's text computes it too.
#[track_caller]
pub fn evaluate<T: Element>(value: Value) -> Vec<T> {
    let (result, program) = (evaluate_unprinted(value), value.builder().finish(&[value]).unwrap());
    let text = program.to_stablehlo_with_locations().unwrap();
    assert!(!text.contains("src/builder"), "an op has the library's location, not its caller's:\n{text}");
    let again = compile(&Program::parse(text.as_bytes(), "printed", None).unwrap()).run(Vec::new()).unwrap();
    assert_eq!((again[0].ty(), again[0].bytes()), (result.ty(), result.bytes()), "{text}");
    result.as_slice().unwrap().to_vec()
}

#[track_caller]
pub fn check<T: Element>(value: Value, shape: &[usize], expected: &[T]) {
    assert_eq!(value.shape().unwrap(), shape);
    assert_eq!(evaluate::<T>(value), expected);
}
