//! `--const`, which binds arguments as constants.

use crate::arrays::{list, path, position_in};
use crate::print::label;
use braze::{Error, Program, Result};
use clap::{Arg, ArgAction, ArgMatches};

const HELP: &str = "Arguments that are the same on every run, such as weights, so that work on them alone is done once. \
     Each is a position from 0, a name, or the start of names: params stands for params['w'] too";

pub fn argument() -> Arg {
    Arg::new("const").long("const").value_name("LIST").value_delimiter(',').action(ArgAction::Append).help(HELP)
}

pub fn bind(program: Program, matches: &ArgMatches) -> Result<Program> {
    let mut positions = Vec::new();
    for key in matches.get_many::<String>("const").into_iter().flatten() {
        positions.extend(positions_of(key, program.parameter_names())?);
    }
    positions.into_iter().try_fold(program, Program::with_constant)
}

fn positions_of(key: &str, names: &[Option<String>]) -> Result<Vec<usize>> {
    let start = path(key);
    let is_named = |&at: &usize| !start.is_empty() && names[at].as_ref().is_some_and(|it| path(it).starts_with(&start));
    let named: Vec<_> = (0..names.len()).filter(is_named).collect();
    if !named.is_empty() {
        return Ok(named);
    }
    let position = position_in(key).filter(|&position| position < names.len());
    position.map(|position| vec![position]).ok_or_else(|| {
        let labels = names.iter().enumerate().map(|(position, name)| label("argument", position, name.as_deref()));
        Error::invalid(format!("--const {key} stands for none of the {} argument(s):{}", names.len(), list(labels)))
    })
}
