//! A compiled program.

use crate::{Error, Result, Tensor, TensorType};
use braze_codegen::Interrupt;
use braze_compiler::plan::Plan;
use braze_runtime::{Executor, HostHandler, Watcher};
use std::fmt;

/// A program in machine code. Any number of threads may run it at once.
pub struct Executable {
    name: String,
    executor: Executor,
    donated_parameters: Vec<usize>,
}

impl Executable {
    pub(crate) fn new(name: String, executor: Executor) -> Self {
        let mut donated_parameters: Vec<usize> = executor.plan().donors.iter().flatten().copied().collect();
        donated_parameters.sort_unstable();
        Self { name, executor, donated_parameters }
    }

    /// The name of the program's module.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The types of the arguments that [`Executable::run`] takes.
    pub fn parameters(&self) -> &[TensorType] {
        &self.plan().parameters
    }

    /// The types of the tensors that [`Executable::run`] gives.
    pub fn results(&self) -> &[TensorType] {
        &self.plan().results
    }

    /// The positions, in ascending order, of the parameters whose buffer a result reuses.
    pub fn donated_parameters(&self) -> &[usize] {
        &self.donated_parameters
    }

    /// The size of the machine code.
    pub fn code_bytes(&self) -> usize {
        self.executor.code_bytes()
    }

    /// The memory that a run takes beyond its arguments and results. Products and sorts take some more of their own.
    pub fn temporary_bytes(&self) -> usize {
        self.executor.temporary_bytes()
    }

    /// Runs the program to its end.
    ///
    /// The buffer of a [donated](Executable::donated_parameters) argument is reused if no clone of that tensor exists,
    /// and copied otherwise, so no tensor ever changes.
    ///
    /// A run that needs more memory than the machine has fails before it starts.
    pub fn run(&self, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.run_watched(arguments, &mut ())
    }

    /// As [`Executable::run`], telling `watcher` of each step.
    #[doc(hidden)]
    pub fn run_watched(&self, arguments: Vec<Tensor>, watcher: &mut impl Watcher) -> Result<Vec<Tensor>> {
        self.run_with(arguments, None, Interrupt::never(), watcher)
    }

    /// As [`Executable::run`], handing the program's callbacks to `host`. Without one, a callback is an error.
    /// A run that `interrupt` stops is an error too.
    #[doc(hidden)]
    pub fn run_hosted(
        &self,
        arguments: Vec<Tensor>,
        host: Option<&HostHandler>,
        interrupt: Interrupt,
    ) -> Result<Vec<Tensor>> {
        self.run_with(arguments, host, interrupt, &mut ())
    }

    fn run_with(
        &self,
        arguments: Vec<Tensor>,
        host: Option<&HostHandler>,
        interrupt: Interrupt,
        watcher: &mut impl Watcher,
    ) -> Result<Vec<Tensor>> {
        check_arguments(&self.name, self.parameters(), &arguments)?;
        let arguments = arguments.into_iter().map(|argument| argument.buffer);
        let buffers = self.executor.run_watched(arguments, interrupt, host, watcher)?;
        Ok(self.results().iter().zip(buffers).map(|(ty, buffer)| Tensor { ty: ty.clone(), buffer }).collect())
    }

    /// Fails, as a run would, if the machine has too little memory for one.
    #[doc(hidden)]
    pub fn check_memory(&self) -> Result<()> {
        self.executor.check_memory()
    }

    /// The steps that a run takes.
    #[doc(hidden)]
    pub fn plan(&self) -> &Plan {
        self.executor.plan()
    }
}

fn check_arguments(name: &str, parameters: &[TensorType], arguments: &[Tensor]) -> Result<()> {
    if arguments.len() != parameters.len() {
        let (expected, actual) = (parameters.len(), arguments.len());
        return Err(Error::invalid(format!("{name} takes {expected} argument(s), but was given {actual}")));
    }
    for (position, (expected, actual)) in parameters.iter().zip(arguments.iter().map(Tensor::ty)).enumerate() {
        if expected != actual {
            return Err(Error::invalid(format!("argument {position} of {name} must be {expected}, not {actual}")));
        }
    }
    Ok(())
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable")
            .field("name", &self.name)
            .field("parameters", &self.parameters())
            .field("results", &self.results())
            .finish_non_exhaustive()
    }
}

const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Executable, Tensor)>();
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;

    #[test]
    fn wrong_arguments_are_named() {
        let parameters = [TensorType::scalar(DType::I32), TensorType::new(DType::F32, &[1])];
        let scalar = Tensor::from_bytes(parameters[0].clone(), &[0; 4]).unwrap();
        let refusal = |count| check_arguments("f", &parameters, &vec![scalar.clone(); count]).unwrap_err().to_string();
        assert_eq!(refusal(1), "f takes 2 argument(s), but was given 1");
        assert_eq!(refusal(2), "argument 1 of f must be tensor<1xf32>, not tensor<i32>");
    }
}
