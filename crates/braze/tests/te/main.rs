//! Tensor expressions: what they mean, what is refused, and that no schedule changes a result.

mod expressions;
mod random_expressions;
mod random_schedules;
mod schedules;

use braze::te::{self, Function, Schedule, Tensor};
use braze::{Element, Generator, Options};
use std::fmt::Debug;

fn generators() -> impl Iterator<Item = Generator> {
    Generator::available()
}

fn options(generator: Generator, threads: usize) -> Options {
    Options::default().with_generator(generator).with_threads(threads).with_verification(true)
}

fn run_function<T: Element, R: Element>(function: &Function, inputs: &[&[T]], options: &Options) -> Vec<R> {
    let executable = function.program().compile(options).unwrap();
    let tensor = |(ty, elements): (&braze::TensorType, &&[T])| braze::Tensor::from_slice(&ty.shape, elements).unwrap();
    let results = executable.run(executable.parameters().iter().zip(inputs).map(tensor).collect()).unwrap();
    results[0].as_slice().unwrap().to_vec()
}

/// The last of `arguments`, which is the same with no schedule and with vectorized innermost loops, on each generator.
fn run<T: Element, R: Element + Debug>(arguments: &[&Tensor], inputs: &[&[T]]) -> Vec<R> {
    let mut schedule = Schedule::new(&arguments[arguments.len() - 1..]).unwrap();
    for stage in schedule.stages().cloned().collect::<Vec<_>>() {
        stage.axes().last().inspect(|&&axis| schedule.vectorize(&stage, axis).unwrap());
    }
    let functions = [None, Some(&schedule)].map(|schedule| te::lower("f", arguments, schedule).unwrap());
    let each = |generator| functions.each_ref().map(|function| run_function(function, inputs, &options(generator, 1)));
    let mut results: Vec<Vec<R>> = generators().flat_map(each).collect();
    results.iter().for_each(|result| assert_eq!(format!("{result:?}"), format!("{:?}", results[0])));
    results.swap_remove(0)
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: braze::Result<T>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.message().contains(words), "{error}");
    assert_ne!(error.kind(), braze::ErrorKind::Internal);
}
