//! `braze show`

use crate::failure::{EXIT_CODES, Outcome};
use crate::{dot, ops, programs};
use braze::Options;
use braze_stablehlo::Elided;
use clap::builder::PossibleValue;
use clap::{Arg, ArgMatches, Command};
use std::io::Write;

const STAGES: [(&str, &str); 6] = [
    ("graph", "The program as Braze has read it, in StableHLO text"),
    ("plan", "The steps of a run: what each kernel fuses, and why each temporary buffer was not fused away"),
    ("kernels", "The vectorized loops of each kernel"),
    ("asm", "The machine code of each kernel"),
    ("preparations", "The steps and the loops of the work on constants alone, which only the first run does"),
    ("dot", "The graph, for Graphviz"),
];

const EXAMPLES: &str = "\
Examples:
  braze show model.mlirbc > model.mlir
  braze show model.mlir --stage plan
  braze show model.mlir --stage dot | dot -Tsvg > model.svg";

pub fn command() -> Command {
    let stages = STAGES.map(|(name, help)| PossibleValue::new(name).help(help));
    let stage = Arg::new("stage").long("stage").value_name("STAGE").value_parser(stages).default_value("graph");
    Command::new("show")
        .about("Print a program at one stage of its compilation")
        .args(programs::arguments())
        .arg(programs::shape_argument())
        .arg(stage.help("What to print"))
        .after_help(format!("{EXAMPLES}\n\n{EXIT_CODES}"))
}

pub fn main(matches: &ArgMatches, out: &mut dyn Write) -> Outcome {
    let stage = matches.get_one::<String>("stage").expect("it has a default").as_str();
    let elided = if matches!(stage, "graph" | "dot") { Elided::Marked } else { Elided::MadeUp };
    let program = programs::without_inputs(matches, elided)?;
    let observed = match stage {
        "graph" => return Ok(out.write_all(program.to_stablehlo_with_locations()?.as_bytes())?),
        "dot" => return Ok(dot::write(out, &program)?),
        "plan" => "plan",
        "kernels" => "loops",
        "preparations" => "preparations",
        _ => "assembly",
    };
    let mut written = Ok(());
    program.compile_observed(&ops::with_libraries(Options::from_env()?, matches)?, &mut |stage, output| {
        if stage == observed {
            written = write!(out, "{output}");
        }
    })?;
    Ok(written?)
}
