//! Decides which array is which argument of a program.

use crate::print::label;
use braze::{Error, Result, Tensor, TensorType};
use std::collections::HashMap;
use std::fmt::Display;

const SHOWN_ITEMS: usize = 12;

/// The arguments of a program, as they are being gathered.
pub struct Arguments<'a> {
    types: &'a [TensorType],
    names: &'a [Option<String>],
    /// By [`path`] of the name. A name that two parameters share is `None`.
    positions: HashMap<Vec<&'a str>, Option<usize>>,
    /// Each after where it came from.
    given: Vec<Option<(String, Tensor)>>,
}

impl<'a> Arguments<'a> {
    pub fn new(types: &'a [TensorType], names: &'a [Option<String>]) -> Self {
        let mut positions = HashMap::new();
        for (position, name) in names.iter().enumerate() {
            if let Some(name) = name {
                positions.entry(path(name)).and_modify(|shared| *shared = None).or_insert(Some(position));
            }
        }
        Self { types, names, positions, given: vec![None; types.len()] }
    }

    /// The position that a key in an archive stands for, if any. `earlier_files` is the number of `.npy` files that
    /// came before the archive, whose positions it must not take, or they would silently move.
    pub fn position_of(&self, key: &str, origin: &str, earlier_files: usize) -> Result<Option<usize>> {
        if let Some(&Some(position)) = self.positions.get(&path(key)) {
            return Ok(Some(position));
        }
        match position_in(key) {
            Some(position) if position >= self.types.len() => Err(self.surplus(origin)),
            Some(position) if position < earlier_files => Err(Error::invalid(format!(
                "{origin} stands for {}, and so does an .npy file before it",
                self.label(position)
            ))),
            position => Ok(position),
        }
    }

    pub fn first_missing(&self, origin: &str) -> Result<usize> {
        self.given.iter().position(Option::is_none).ok_or_else(|| self.surplus(origin))
    }

    pub fn ty(&self, position: usize) -> &'a TensorType {
        &self.types[position]
    }

    pub fn give(&mut self, position: usize, origin: &str, tensor: Tensor) -> Result<()> {
        match self.given[position].replace((origin.to_owned(), tensor)) {
            Some((first, _)) => {
                Err(Error::invalid(format!("{} is given twice: by {first} and by {origin}", self.label(position))))
            }
            None => Ok(()),
        }
    }

    pub fn wrong_type(&self, position: usize, origin: &str, actual: &dyn Display) -> Error {
        Error::invalid(format!("{} must be {}, but {origin} holds {actual}", self.label(position), self.ty(position)))
    }

    /// `unused` are the arrays whose keys stand for no argument.
    pub fn finish(self, unused: &[String]) -> Result<Vec<Tensor>> {
        let missing: Vec<_> = (0..self.types.len()).filter(|&position| self.given[position].is_none()).collect();
        if missing.is_empty() {
            return Ok(self.given.into_iter().flatten().map(|(_, tensor)| tensor).collect());
        }
        let mut message = format!("{} of {} argument(s) not given:", missing.len(), self.types.len());
        message += &list(missing.iter().map(|&position| format!("{}: {}", self.label(position), self.ty(position))));
        if !unused.is_empty() {
            message +=
                &format!("\nthese are neither the name of an argument nor a position such as arr_0:{}", list(unused));
            if self.positions.is_empty() {
                message += "\nthe program does not name its arguments; JAX keeps names with as_text(debug_info=True)";
            }
        }
        Err(Error::invalid(message))
    }

    fn surplus(&self, origin: &str) -> Error {
        Error::invalid(format!("there is no argument for {origin}: the program takes {}", self.types.len()))
    }

    fn label(&self, position: usize) -> String {
        label("argument", position, self.names[position].as_deref())
    }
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
