//! Decides which array is which argument of a program.

use super::files::ArrayFile;
use crate::failure::tell;
use crate::print::label;
use braze::{Error, Parameter, Result};
use std::collections::HashMap;
use std::fmt::Display;

const SHOWN_ITEMS: usize = 12;

const LEFT_BEHIND: &str = "\nthe arguments marked jax.const are arrays that the function closed over, which as_text() \
     leaves behind. An export holds them: save jax.export.export(jax.jit(f), platforms=[\"cpu\"])(*arguments).serialize()";

/// Where an array is.
#[derive(Clone)]
pub struct Origin {
    pub file: usize,
    pub index: usize,
    pub description: String,
}

/// By [`path`] of a name. One that two parameters share is `None`.
type Positions<'a> = HashMap<Vec<&'a str>, Option<usize>>;

/// The arguments of a program, as they are being gathered.
struct Arguments<'a> {
    parameters: &'a [Parameter],
    given: Vec<Option<Origin>>,
    /// The arrays whose keys stand for no argument, and those whose keys stand for several.
    unused: Vec<String>,
    ambiguous: Vec<String>,
}

/// Names and positions come first, then names without their first part, and then `.npy` files. Only an argument that
/// JAX has dropped may be left without an array.
pub fn assign(files: &[ArrayFile], parameters: &[Parameter]) -> Result<Vec<Option<Origin>>> {
    let mut arguments =
        Arguments { parameters, given: vec![None; parameters.len()], unused: Vec::new(), ambiguous: Vec::new() };
    let (by_name, mut single_arrays, mut others) = (arguments.positions(0), Vec::new(), Vec::new());
    for (file, contents) in files.iter().enumerate() {
        let name = contents.path.display();
        let Some(keys) = contents.keys() else {
            single_arrays.push(Origin { file, index: 0, description: name.to_string() });
            continue;
        };
        for (index, key) in keys.into_iter().enumerate() {
            let origin = Origin { file, index, description: format!("`{key}` in {name}") };
            match (by_name.get(&path(key)), position_in(key)) {
                (Some(&Some(position)), _) => arguments.give(position, origin)?,
                (_, Some(position)) if position >= parameters.len() => return Err(arguments.surplus(&origin)),
                // The `.npy` files before it would silently move.
                (_, Some(position)) if position < single_arrays.len() => {
                    let (origin, argument) = (origin.description, label_of(parameters, position));
                    return Err(Error::invalid(format!(
                        "{origin} stands for {argument}, and so does an .npy file before it"
                    )));
                }
                (_, Some(position)) => arguments.give(position, origin)?,
                (_, None) => others.push((key, origin)),
            }
        }
    }
    let without_prefix = arguments.positions(1);
    for (key, origin) in others {
        match without_prefix.get(&path(key)) {
            Some(&Some(position)) => arguments.give(position, origin)?,
            Some(None) => arguments.ambiguous.push(origin.description),
            None => arguments.unused.push(origin.description),
        }
    }
    let skips_dropped = single_arrays.len() <= arguments.missing(true).len();
    let mut missing = arguments.missing(skips_dropped).into_iter();
    for origin in single_arrays {
        arguments.give(missing.next().ok_or_else(|| arguments.surplus(&origin))?, origin)?;
    }
    arguments.finish()
}

impl<'a> Arguments<'a> {
    /// Of the arguments that are still missing, by their names less so many parts.
    fn positions(&self, skipped: usize) -> Positions<'a> {
        let mut positions = Positions::new();
        for position in self.missing(false) {
            let parts = self.parameters[position].name.as_deref().map(path).unwrap_or_default();
            if parts.len() > skipped {
                positions
                    .entry(parts[skipped..].to_vec())
                    .and_modify(|shared| *shared = None)
                    .or_insert(Some(position));
            }
        }
        positions
    }

    fn missing(&self, skips_dropped: bool) -> Vec<usize> {
        let is_missing = |&at: &usize| self.given[at].is_none() && !(skips_dropped && self.parameters[at].is_dropped);
        (0..self.parameters.len()).filter(is_missing).collect()
    }

    fn give(&mut self, position: usize, origin: Origin) -> Result<()> {
        if let Some(first) = &self.given[position] {
            let (argument, first, second) =
                (label_of(self.parameters, position), &first.description, origin.description);
            return Err(Error::invalid(format!("{argument} is given twice: by {first} and by {second}")));
        }
        self.given[position] = Some(origin);
        Ok(())
    }

    fn finish(self) -> Result<Vec<Option<Origin>>> {
        let (missing, Self { parameters, given, unused, ambiguous }) = (self.missing(true), self);
        if missing.is_empty() {
            if let unused @ [_, ..] = &[unused, ambiguous].concat()[..] {
                tell("warning", &format_args!("the program has no argument for:{}", list(unused)));
            }
            return Ok(given);
        }
        let mut message = format!("{} of {} argument(s) not given:", missing.len(), parameters.len());
        message += &list(missing.iter().map(|&at| format!("{}: {}", label_of(parameters, at), parameters[at].ty)));
        if !ambiguous.is_empty() {
            message += &format!("\nthese could be several arguments, so their keys need a prefix:{}", list(ambiguous));
        }
        if !unused.is_empty() {
            message +=
                &format!("\nthese are neither the name of an argument nor a position such as arr_0:{}", list(unused));
            if parameters.iter().all(|parameter| parameter.name.is_none()) {
                message += "\nthe program does not name its arguments; JAX keeps names with as_text(debug_info=True)";
            }
        }
        if parameters.iter().any(|parameter| parameter.is_closed_over) {
            message += LEFT_BEHIND;
        }
        Err(Error::invalid(message))
    }

    fn surplus(&self, origin: &Origin) -> Error {
        let count = self.parameters.len();
        Error::invalid(format!("there is no argument for {}: the program takes {count}", origin.description))
    }
}

pub fn label_of(parameters: &[Parameter], position: usize) -> String {
    let Parameter { name, is_closed_over, .. } = &parameters[position];
    label("argument", position, name.as_deref().or(is_closed_over.then_some("jax.const")))
}

pub fn wrong_type(parameters: &[Parameter], position: usize, origin: &Origin, actual: &dyn Display) -> Error {
    let (argument, ty) = (label_of(parameters, position), &parameters[position].ty);
    let advice = if parameters[position].is_closed_over { LEFT_BEHIND } else { "" };
    Error::invalid(format!("{argument} must be {ty}, but {} holds {actual}{advice}", origin.description))
}

/// The position that a key such as `arr_2`, `arg2` or `2` stands for.
pub fn position_in(key: &str) -> Option<usize> {
    ["arr_", "%arg", "arg"].iter().find_map(|prefix| key.strip_prefix(prefix)).unwrap_or(key).parse().ok()
}

/// Makes JAX's `params['dense'][0]` the same as `params.dense.0` and `params/dense/0`.
pub fn path(name: &str) -> Vec<&str> {
    name.split(['[', ']', '\'', '"', '.', '/']).filter(|part| !part.is_empty()).collect()
}

/// A line for each of the first items, each preceded by a newline.
pub fn list(items: impl IntoIterator<Item: Display, IntoIter: ExactSizeIterator>) -> String {
    let items = items.into_iter();
    let rest = items.len().checked_sub(SHOWN_ITEMS).filter(|&hidden| hidden > 0);
    let lines = items.take(SHOWN_ITEMS).map(|item| format!("\n  {item}"));
    lines.chain(rest.map(|hidden| format!("\n  and {hidden} more"))).collect()
}
