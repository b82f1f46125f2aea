//! The arrays in a file. Each is read on its own, so no more of a file is in memory than its reader asks for.

use super::{npy, safetensors};
use crate::failure::file_error;
use braze::{Error, Result};
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use zip::ZipArchive;

trait Stream: Read + Seek {}
impl<T: Read + Seek> Stream for T {}

pub struct ArrayFile {
    pub path: PathBuf,
    contents: Contents,
}

enum Contents {
    Npy(Box<dyn Stream>),
    Npz(ZipArchive<Box<dyn Stream>>),
    Safetensors(Box<dyn Stream>, Vec<safetensors::Entry>),
}

/// An array that is about to be read.
pub enum Array<'a> {
    /// From its header on.
    Npy(Box<dyn Read + 'a>),
    /// From its first element on.
    Safetensors(&'a safetensors::Entry, Box<dyn Read + 'a>),
}

impl ArrayFile {
    /// Formats are known by their contents.
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = |error| file_error("read", path, &error);
        let (mut stream, mut start) = (seekable(path).map_err(unreadable)?, Vec::new());
        (&mut stream).take(9).read_to_end(&mut start).and_then(|_| stream.rewind()).map_err(unreadable)?;
        let contents = match &start[..] {
            _ if start.starts_with(npy::MAGIC) => Contents::Npy(stream),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                Contents::Npz(ZipArchive::new(stream).map_err(|error| unreadable(io::Error::other(error)))?)
            }
            [_, _, _, _, _, _, _, _, b'{'] => {
                let refuse = |error| Error::invalid(format!("cannot read {} as safetensors: {error}", path.display()));
                let entries = safetensors::entries(&mut stream).map_err(refuse)?;
                Contents::Safetensors(stream, entries)
            }
            _ => return Err(Error::invalid(format!("{} is not an .npy, .npz or .safetensors file", path.display()))),
        };
        Ok(Self { path: path.into(), contents })
    }

    /// `None` for an `.npy` file, which is one array without a key.
    pub fn keys(&self) -> Option<Vec<&str>> {
        match &self.contents {
            Contents::Npy(_) => None,
            Contents::Npz(archive) => {
                let names = (0..archive.len()).filter_map(|index| archive.name_for_index(index));
                Some(names.map(|name| name.strip_suffix(".npy").unwrap_or(name)).collect())
            }
            Contents::Safetensors(_, entries) => Some(entries.iter().map(|entry| &entry.key[..]).collect()),
        }
    }

    /// `index` is that of its key.
    pub fn array(&mut self, index: usize) -> io::Result<Array<'_>> {
        Ok(match &mut self.contents {
            Contents::Npy(stream) => {
                stream.rewind()?;
                Array::Npy(Box::new(stream))
            }
            Contents::Npz(archive) => Array::Npy(Box::new(archive.by_index(index).map_err(io::Error::other)?)),
            Contents::Safetensors(stream, entries) => {
                stream.seek(SeekFrom::Start(entries[index].start))?;
                Array::Safetensors(&entries[index], Box::new(stream))
            }
        })
    }
}

/// A pipe has to be read whole.
fn seekable(path: &Path) -> io::Result<Box<dyn Stream>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    if file.metadata()?.is_file() {
        return Ok(Box::new(BufReader::new(file)));
    }
    file.read_to_end(&mut bytes)?;
    Ok(Box::new(Cursor::new(bytes)))
}
