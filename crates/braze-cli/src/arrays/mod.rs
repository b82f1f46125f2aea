//! Reads a program's arguments from files, and writes its results to one.

mod arguments;
mod literal;
mod npy;
mod safetensors;

pub use arguments::{list, path, position_in};

use crate::failure::{file_error, read_file, tell};
use crate::path_argument;
use crate::replace::replace;
use ::safetensors::SafeTensors;
use arguments::Arguments;
use braze::{Error, Result, Tensor, TensorType};
use clap::Arg;
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub const HELP: &str = "\
Inputs:
  An array in an .npz or a .safetensors file is the argument that its key stands for: a name, such as x,
  params['w'] or params.w, or a position from 0, such as arr_2, arg2 or 2. Then .npy files are the remaining
  arguments, in order. Dtypes and shapes must match exactly. NumPy saves bfloat16 and the other types of ml_dtypes
  as void: such arrays are taken to have the argument's dtype, and results are saved in the same way.";

pub fn argument() -> Arg {
    path_argument("INPUT").num_args(0..).help("The arguments, in .npy, .npz or .safetensors files")
}

/// Formats are known by their contents. An array is read only once its type has been found right.
pub fn load(paths: &[PathBuf], types: &[TensorType], names: &[Option<String>]) -> Result<Vec<Tensor>> {
    let mut loader = Loader { arguments: Arguments::new(types, names), single_arrays: Vec::new(), unused: Vec::new() };
    for path in paths {
        match read_file(path)? {
            bytes if bytes.starts_with(npy::MAGIC) => loader.single_arrays.push((path, bytes)),
            bytes if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06") => {
                loader.npz(path, &bytes)?
            }
            bytes if bytes.get(8) == Some(&b'{') => loader.safetensors(path, &bytes)?,
            _ => return Err(Error::invalid(format!("{} is not an .npy, .npz or .safetensors file", path.display()))),
        }
    }
    for (path, bytes) in std::mem::take(&mut loader.single_arrays) {
        let origin = path.display().to_string();
        loader.npy(loader.arguments.first_missing(&origin)?, &origin, &mut &bytes[..])?;
    }
    let tensors = loader.arguments.finish(&loader.unused)?;
    if !loader.unused.is_empty() {
        tell("warning", &format_args!("the program has no argument for:{}", list(&loader.unused)));
    }
    Ok(tensors)
}

struct Loader<'a> {
    arguments: Arguments<'a>,
    /// The `.npy` files, which wait until the archives have taken their arguments.
    single_arrays: Vec<(&'a Path, Vec<u8>)>,
    unused: Vec<String>,
}

impl Loader<'_> {
    fn npy(&mut self, position: usize, origin: &str, reader: &mut dyn Read) -> Result<()> {
        let unreadable = |error| file_error("read", origin.as_ref(), &error);
        let (header, ty) = (npy::Header::read(reader).map_err(unreadable)?, self.arguments.ty(position));
        if !header.describes(ty) {
            return Err(self.arguments.wrong_type(position, origin, &header));
        }
        let tensor = header.tensor(&header.read_elements(reader, ty).map_err(unreadable)?, ty)?;
        // NumPy stops here too. Reading on has an archive verify its checksum.
        if let surplus @ 1.. = io::copy(reader, &mut io::sink()).map_err(unreadable)? {
            tell("warning", &format_args!("{origin} has {surplus} more byte(s) after its array, which are ignored"));
        }
        self.arguments.give(position, origin, tensor)
    }

    fn npz(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        let unreadable = |error| file_error("read", path, &io::Error::other(error));
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?;
        for index in 0..archive.len() {
            let mut member = archive.by_index(index).map_err(unreadable)?;
            let key = member.name().strip_suffix(".npy").unwrap_or(member.name());
            if let Some((position, origin)) = self.place(path, key)? {
                self.npy(position, &origin, &mut member)?;
            }
        }
        Ok(())
    }

    fn safetensors(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        let unreadable = |error| Error::invalid(format!("cannot read {} as safetensors: {error}", path.display()));
        let mut views = SafeTensors::deserialize(bytes).map_err(unreadable)?.tensors();
        views.sort_by(|(a, _), (b, _)| a.cmp(b));
        for (key, view) in views {
            let Some((position, origin)) = self.place(path, &key)? else { continue };
            let ty = safetensors::tensor_type(&view).ok_or_else(|| {
                Error::unsupported(format!("{origin} has the dtype {}, which is not supported", view.dtype()))
            })?;
            if ty != *self.arguments.ty(position) {
                return Err(self.arguments.wrong_type(position, &origin, &ty));
            }
            self.arguments.give(position, &origin, safetensors::tensor(&view, ty)?)?;
        }
        Ok(())
    }

    /// The position of an array in an archive, and a description of where it comes from.
    fn place(&mut self, path: &Path, key: &str) -> Result<Option<(usize, String)>> {
        let origin = format!("`{key}` in {}", path.display());
        let Some(position) = self.arguments.position_of(key, &origin, self.single_arrays.len())? else {
            self.unused.push(origin);
            return Ok(None);
        };
        Ok(Some((position, origin)))
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// Refuses a name that promises something other than what [`save`] would write.
pub fn check_format(path: &Path, results: usize) -> Result<()> {
    let cause = match results {
        _ if has_extension(path, "safetensors") => "results are saved as .npz or .npy".to_owned(),
        0 | 2.. if has_extension(path, "npy") => format!("the program has {results} results, so they need an .npz"),
        _ => return Ok(()),
    };
    Err(file_error("write", path, &io::Error::other(cause)))
}

pub fn save(path: &Path, results: &[Tensor]) -> Result<()> {
    match results {
        [result] if has_extension(path, "npy") => replace(path, |file| npy::write(file, result)),
        _ => replace(path, |file| write_npz(file, results)),
    }
}

/// Under the keys that `numpy.savez` gives to positional arguments.
fn write_npz(file: &mut dyn Write, results: &[Tensor]) -> io::Result<()> {
    let mut archive = ZipWriter::new_stream(file);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (position, result) in results.iter().enumerate() {
        archive.start_file(format!("arr_{position}.npy"), options)?;
        npy::write(&mut archive, result)?;
    }
    archive.finish()?;
    Ok(())
}
