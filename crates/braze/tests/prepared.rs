//! Arguments that are bound as constants. The cache and its counts are the process's, so these tests take turns.

use braze::builder::Builder;
use braze::{Cancellation, DType, ErrorKind, Executable, Options, Program, RunOptions, Tensor};
use braze_runtime::prepared::{kept_bytes, preparation_count};
use std::sync::{Mutex, MutexGuard, PoisonError};

const LENGTH: usize = 1024;
const BYTES: usize = 4 * LENGTH;

/// Also gives how many preparations have run since then, and the bytes that are kept.
fn take_turn() -> (MutexGuard<'static, ()>, impl Fn() -> (u64, usize)) {
    static TURN: Mutex<()> = Mutex::new(());
    let (turn, start) = (TURN.lock().unwrap_or_else(PoisonError::into_inner), preparation_count());
    (turn, move || (preparation_count() - start, kept_bytes()))
}

/// `x * sqrt(weights)`
fn scale(rows: usize) -> Program {
    let builder = Builder::new("scale");
    let (x, weights) = (builder.parameter(DType::F32, &[rows, LENGTH]), builder.parameter(DType::F32, &[LENGTH]));
    builder.finish(&[x * weights.sqrt()]).unwrap().with_constant(1).unwrap()
}

fn compile(program: &Program) -> Executable {
    program.compile(&Options::default().with_verification(true)).unwrap()
}

fn filled(value: f32) -> Tensor {
    Tensor::from_slice(&[LENGTH], &[value; LENGTH]).unwrap()
}

/// The one value that all results have, for an `x` of ones.
fn run(executable: &Executable, weights: &dyn braze::Input) -> f32 {
    let x = vec![1f32; executable.parameters()[0].elements()];
    let mut y = vec![0f32; x.len()];
    executable.run_into(&[&x, weights], &mut [&mut y]).unwrap();
    assert!(y.iter().all(|&element| element == y[0]));
    y[0]
}

#[test]
fn a_tensor_is_prepared_once_and_for_as_long_as_it_lives() {
    let (_turn, counts) = take_turn();
    let ([few, many], weights) = ([2, 5].map(|rows| compile(&scale(rows))), filled(4.0));
    assert_eq!((few.parameters().len(), few.prepared_bytes(), counts()), (2, BYTES, (0, 0)));
    assert_eq!([run(&few, &weights), run(&few, &weights.clone()), run(&many, &weights)], [2.0; 3]);
    assert_eq!(counts(), (1, BYTES));
    drop(weights);
    assert_eq!(counts(), (1, 0));
}

#[test]
fn a_tensor_in_recycled_memory_is_prepared_anew() {
    let (_turn, counts) = take_turn();
    let (executable, address) = (compile(&scale(2)), filled(0.0).bytes().as_ptr());
    let mut recycled = 0;
    for root in [1.0, 2.0, 3.0, 4.0] {
        let weights = filled(root * root);
        recycled += usize::from(weights.bytes().as_ptr() == address);
        assert_eq!(run(&executable, &weights), root);
    }
    assert_eq!((recycled > 1, counts()), (true, (4, 0)));
}

#[test]
fn a_tensor_that_is_updated_in_place_is_prepared_anew() {
    let (_turn, counts) = take_turn();
    let builder = Builder::new("update");
    let update = builder.finish(&[4.0 * builder.parameter(DType::F32, &[LENGTH])]).unwrap();
    let (executable, update) = (compile(&scale(2)), compile(&update.with_donation(0, 0).unwrap()));
    let weights = filled(1.0);
    let address = weights.bytes().as_ptr();
    assert_eq!(run(&executable, &weights), 1.0);
    let weights = update.run(vec![weights]).unwrap().remove(0);
    assert_eq!((weights.bytes().as_ptr(), run(&executable, &weights), counts()), (address, 2.0, (2, BYTES)));
}

#[test]
fn borrowed_memory_is_read_on_each_run() {
    let (_turn, counts) = take_turn();
    let (executable, mut weights) = (compile(&scale(2)), vec![4f32; LENGTH]);
    assert_eq!(run(&executable, &weights), 2.0);
    weights.fill(9.0);
    assert_eq!((run(&executable, &weights), counts()), (3.0, (0, 0)));
}

#[test]
fn what_a_run_holds_stays_and_what_then_does_not_fit_is_prepared_for_each_run() {
    let (_turn, counts) = take_turn();
    let options = Options::default().with_prepared_limit(BYTES);
    let builder = Builder::new("calling");
    let [x, weights] = [(); 2].map(|()| builder.parameter(DType::F32, &[LENGTH]));
    builder.host_callback(0, &[], &[]);
    let outer = builder.finish(&[x * weights.sqrt()]).unwrap().with_constant(1).unwrap().compile(&options).unwrap();
    let (inner, [first, second]) = (scale(2).compile(&options).unwrap(), [4.0, 9.0].map(filled));

    let twice = |_, _: &[&[u8]], _: &mut [&mut [u8]]| {
        assert_eq!([run(&inner, &second), run(&inner, &second)], [3.0; 2]);
        Ok(())
    };
    outer.run_with(vec![filled(1.0), first.clone()], &RunOptions::default().with_host_callbacks(&twice)).unwrap();
    assert_eq!((counts(), run(&inner, &first), counts()), ((3, BYTES), 2.0, (3, BYTES)));
    assert_eq!(([run(&inner, &second), run(&inner, &second)], counts()), ([3.0; 2], (4, BYTES)));
}

#[test]
fn a_cancelled_run_prepares_nothing() {
    let (_turn, counts) = take_turn();
    let (executable, weights, cancellation) = (compile(&scale(1)), filled(4.0), Cancellation::new());
    cancellation.cancel();
    let (options, mut y) = (RunOptions::default().with_cancellation(&cancellation), [0f32; LENGTH]);
    let error = executable.run_into_with(&[&[1f32; LENGTH], &weights], &mut [&mut y], &options).unwrap_err();
    assert_eq!((error.kind(), counts(), run(&executable, &weights)), (ErrorKind::Interrupted, (0, 0), 2.0));
}

#[test]
fn a_parameter_that_is_donated_or_missing_is_no_constant() {
    assert_eq!(compile(&scale(1).with_donation(1, 0).unwrap()).prepared_bytes(), 0);
    let error = scale(1).with_constant(2).unwrap_err();
    assert_eq!(error.message(), "cannot make parameter 2 a constant: scale has 2 parameter(s)");
}
