//! Finds the handlers in a shared library.

use object::{BinaryFormat, Object, ObjectSymbol, SymbolKind};

/// The C functions that a shared library exports: those that are known to be handlers, and those that may be.
///
/// `XLA_FFI_DEFINE_HANDLER_SYMBOL` defines a function with a lambda in it, which takes a call frame and has a static
/// variable. That variable's mangled name tells a handler from any other function, unless the library is stripped.
pub fn exported_handlers<'a>(library: &'a [u8]) -> object::Result<(Vec<&'a str>, Vec<&'a str>)> {
    let file = object::File::parse(library)?;
    let is_mach_o = file.format() == BinaryFormat::MachO;
    let name_of = |symbol: object::Symbol<'a, '_>| symbol.name().ok()?.get(usize::from(is_mach_o)..);
    let variables = file.symbols().filter_map(name_of).filter_map(|name| name.strip_prefix("_ZZZ"));
    let variables: Vec<&str> = variables.filter(|name| name.contains("XLA_FFI_CallFrame")).collect();
    let is_handler = |function: &&str| {
        let mangled = format!("{}{function}E", function.len());
        variables.iter().any(|variable| variable.starts_with(&mangled))
    };
    let exported = if is_mach_o { file.symbols() } else { file.dynamic_symbols() };
    let functions = exported.filter(|symbol| symbol.is_definition() && symbol.is_global());
    let functions = functions.filter(|symbol| symbol.kind() == SymbolKind::Text).filter_map(name_of);
    let mut functions: Vec<&str> = functions.collect();
    functions.sort_unstable();
    let is_stripped = !file.symbols().any(|symbol| symbol.is_local() && symbol.kind() == SymbolKind::Data);
    Ok(if is_stripped {
        (Vec::new(), functions.into_iter().filter(|name| !name.starts_with('_')).collect())
    } else {
        (functions.into_iter().filter(is_handler).collect(), Vec::new())
    })
}
