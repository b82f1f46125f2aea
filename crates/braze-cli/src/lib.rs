//! The `braze` command, which runs, checks, shows and profiles StableHLO programs.
//!
//! It is a library so that the Python package can hold it too.

#![deny(unsafe_code)]

mod arrays;
mod bench;
mod check;
mod constants;
mod dot;
mod failure;
mod ops;
mod overlap;
mod print;
mod programs;
mod replace;
mod run;
mod show;
mod symbols;

pub use symbols::exported_handlers;

use clap::{Arg, ArgMatches, Command, value_parser};
use failure::{EXIT_CODES, Failure, Outcome};
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  braze run model.mlir x.npy weights.safetensors -o out.npz
  braze check tests/
  braze show model.mlir --stage plan
  braze bench model.mlirbc --trace trace.json

Environment:
  BRAZE_NUM_THREADS  How many threads a run may use [default: one for each core]
  BRAZE_GENERATOR    avx512, avx2 or cranelift [default: the best for this machine]";

/// Runs the command on the arguments that follow its name, and gives the exit code that `--help` documents.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let mut out = BufWriter::new(io::stdout());
    // The outer result is an error only after a panic.
    let outcome = braze_runtime::isolate(|| Ok(dispatch(arguments, &mut out))).unwrap_or_else(|bug| Err(bug.into()));
    let flushed = out.flush().map_err(Failure::Output);
    outcome.and(flushed).map_or_else(Failure::report, |()| 0)
}

fn dispatch(arguments: impl IntoIterator<Item = OsString>, out: &mut dyn Write) -> Outcome {
    let matches = match command().try_get_matches_from(std::iter::once("braze".into()).chain(arguments)) {
        Ok(matches) => matches,
        Err(mistake) if mistake.use_stderr() => return Err(Failure::Usage(mistake)),
        Err(help) => return Ok(write!(out, "{help}")?),
    };
    matches.subcommand().map_or(Ok(()), |(_, matches)| overlap::check(matches))?;
    match matches.subcommand() {
        Some(("run", matches)) => run::main(matches, out),
        Some(("check", matches)) => check::main(matches, out),
        Some(("show", matches)) => show::main(matches, out),
        Some(("bench", matches)) => bench::main(matches, out),
        _ => unreachable!("a subcommand is required"),
    }
}

fn command() -> Command {
    Command::new("braze")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Compiles StableHLO programs to SIMD machine code, and runs, checks, shows or profiles them")
        .after_help(format!("{EXAMPLES}\n\n{EXIT_CODES}"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([run::command(), check::command(), show::command(), bench::command()])
}

fn path_argument(name: &'static str) -> Arg {
    Arg::new(name).value_parser(value_parser!(PathBuf))
}

fn paths(matches: &ArgMatches, name: &str) -> Vec<PathBuf> {
    matches.get_many(name).into_iter().flatten().cloned().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_of_the_arguments_is_consistent() {
        super::command().debug_assert();
    }
}
