//! `--ops`, which names shared libraries of custom ops.

use crate::{exported_handlers, path_argument, paths};
use braze::{Error, Options, Result};
use braze_runtime::ffi::Library;
use clap::{Arg, ArgAction, ArgMatches};
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

pub fn argument() -> Arg {
    let help = "A shared library of XLA FFI handlers, which custom calls name by their symbols. It may be repeated";
    path_argument("ops").long("ops").value_name("LIB").action(ArgAction::Append).help(help)
}

/// Loads the libraries. The first that has a name wins.
pub fn with_libraries(options: Options, matches: &ArgMatches) -> Result<Options> {
    let libraries = paths(matches, "ops").iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
    Ok(options.with_handler_finder(Arc::new(move |name| {
        let missing =
            || Error::unsupported("no library has a handler of this name. Name one that has with `--ops LIB`");
        let mut owners = libraries.iter().filter(|(_, names)| names.iter().any(|own| own == name));
        owners.find_map(|(library, _)| library.handlers(name)).ok_or_else(missing)
    })))
}

/// Also gives the names that are handlers, or may be.
#[expect(unsafe_code, reason = "the user asks for native code to be run")]
fn open(path: &Path) -> Result<(Library, Vec<String>)> {
    // SAFETY: whoever names a library vouches for it, and for the program's use of its symbols.
    let library = unsafe { Library::open(path) }?;
    let refuse = |cause: &dyn Display| Error::invalid(format!("cannot load {}: {cause}", path.display()));
    let contents = std::fs::read(path).map_err(|error| refuse(&error))?;
    let (handlers, candidates) = exported_handlers(&contents).map_err(|error| refuse(&error))?;
    Ok((library, handlers.into_iter().chain(candidates).map(String::from).collect()))
}
