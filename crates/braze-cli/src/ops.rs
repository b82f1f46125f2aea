//! `--ops`, which names shared libraries of custom ops.

use crate::{path_argument, paths};
use braze::{Error, Options, Result};
use braze_runtime::ffi::Library;
use clap::{Arg, ArgAction, ArgMatches};
use std::sync::Arc;

pub fn argument() -> Arg {
    let help = "A shared library of XLA FFI handlers, which custom calls name by their symbols. It may be repeated";
    path_argument("ops").long("ops").value_name("LIB").action(ArgAction::Append).help(help)
}

/// Loads the libraries. The first that has a name wins.
#[expect(unsafe_code, reason = "the user asks for native code to be run")]
pub fn with_libraries(options: Options, matches: &ArgMatches) -> Result<Options> {
    // SAFETY: whoever names a library vouches for it, and for the program's use of its symbols.
    let open = |path: &std::path::PathBuf| unsafe { Library::open(path) };
    let libraries = paths(matches, "ops").iter().map(open).collect::<Result<Vec<_>>>()?;
    Ok(options.with_handler_finder(Arc::new(move |name| {
        let missing = || Error::unsupported("no library has this symbol. Name one that has with `--ops LIB`");
        libraries.iter().find_map(|library| library.handlers(name)).ok_or_else(missing)
    })))
}
