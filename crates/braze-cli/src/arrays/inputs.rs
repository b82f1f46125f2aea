//! A program's arguments in their files. Their types are known before any element is read.

use super::arguments::{Origin, assign, label_of, wrong_type};
use super::files::{Array, ArrayFile};
use super::{convert, npy};
use crate::failure::{file_error, tell};
use braze::{DType, Error, Parameter, Result, Tensor, TensorType};
use braze_runtime::{Buffer, normalize_elements};
use std::io::{self, Read};
use std::path::PathBuf;

/// So many elements are read at a time.
const CHUNK: usize = 1 << 16;

pub struct Inputs {
    files: Vec<ArrayFile>,
    parameters: Vec<Parameter>,
    /// An argument that the program never reads need not have one.
    origins: Vec<Option<Origin>>,
    types: Vec<TensorType>,
}

/// An array that suits its parameter, with the elements still to be read.
struct Opened<'a> {
    stored: DType,
    ty: TensorType,
    header: Option<npy::Header>,
    elements: Box<dyn Read + 'a>,
}

impl Inputs {
    pub fn open(paths: &[PathBuf], parameters: &[Parameter]) -> Result<Self> {
        let mut files = paths.iter().map(|path| ArrayFile::open(path)).collect::<Result<Vec<_>>>()?;
        let (origins, mut types) = (assign(&files, parameters)?, Vec::new());
        for (position, origin) in origins.iter().enumerate() {
            types.push(match origin {
                Some(origin) => open(&mut files, origin, parameters, position)?.ty,
                None => parameters[position].ty.to_static().expect("a dropped argument has a static shape"),
            });
        }
        Ok(Self { files, parameters: parameters.to_vec(), origins, types })
    }

    pub fn types(&self) -> &[TensorType] {
        &self.types
    }

    pub fn read(mut self) -> Result<Vec<Tensor>> {
        let tensor = |(position, origin): (usize, &Option<Origin>)| match origin {
            Some(origin) => {
                let opened = open(&mut self.files, origin, &self.parameters, position)?;
                opened.read(&origin.description, &label_of(&self.parameters, position))
            }
            None => Tensor::zeroed(self.types[position].clone()),
        };
        self.origins.iter().enumerate().map(tensor).collect()
    }
}

fn open<'a>(
    files: &'a mut [ArrayFile],
    origin: &Origin,
    parameters: &[Parameter],
    position: usize,
) -> Result<Opened<'a>> {
    let unreadable = |error| file_error("read", origin.description.as_ref(), &error);
    let wanted = &parameters[position].ty;
    let refuse = |actual: &dyn std::fmt::Display| wrong_type(parameters, position, origin, actual);
    let (stored, header, elements) = match files[origin.file].array(origin.index).map_err(unreadable)? {
        Array::Npy(mut reader) => {
            let header = npy::Header::read(&mut reader).map_err(unreadable)?;
            (header.ty(wanted.dtype).ok_or_else(|| refuse(&header))?, Some(header), reader)
        }
        Array::Safetensors(entry, reader) => {
            let (origin, dtype) = (&origin.description, entry.info.dtype);
            let unsupported = || Error::unsupported(format!("{origin} has the dtype {dtype}, which is not supported"));
            let ty = TensorType::new(entry.dtype().ok_or_else(unsupported)?, &entry.info.shape);
            (ty, None, entry.unpacked(reader).map_err(unreadable)?)
        }
    };
    let ty = TensorType::new(wanted.dtype, &stored.shape);
    if !wanted.admits(&ty) || !convert::is_allowed(stored.dtype, ty.dtype) {
        return Err(refuse(&stored));
    }
    Ok(Opened { stored: stored.dtype, ty, header, elements })
}

impl Opened<'_> {
    /// The elements go straight to the tensor's own memory, so a checkpoint is never held twice.
    fn read(self, origin: &str, argument: &str) -> Result<Tensor> {
        let Self { stored, ty, header, mut elements } = self;
        let unreadable = |error| file_error("read", origin.as_ref(), &error);
        let (mut buffer, mut chunk) = (Buffer::new(ty.bytes())?, Vec::new());
        for (number, target) in buffer.chunks_mut(CHUNK * ty.dtype.bytes()).enumerate() {
            let size = target.len() / ty.dtype.bytes() * stored.bytes();
            chunk.clear();
            if (&mut elements).take(size as u64).read_to_end(&mut chunk).map_err(unreadable)? < size {
                let (promised, found) = (ty.elements() * stored.bytes(), number * CHUNK * stored.bytes() + chunk.len());
                let cause = format!("its header promises {promised} bytes of elements, but it has {found}");
                return Err(unreadable(io::Error::other(cause)));
            }
            if header.as_ref().is_some_and(|header| header.is_big_endian) {
                chunk.chunks_exact_mut(stored.real().bytes()).for_each(<[u8]>::reverse);
            }
            normalize_elements(stored, &mut chunk);
            if stored == ty.dtype {
                target.copy_from_slice(&chunk);
            } else if let Err((position, value)) = convert::convert(stored, &chunk, ty.dtype, target) {
                let (position, dtype) = (number * CHUNK + position, ty.dtype);
                let cause = format!("element {position} of {origin} is {value}, which does not fit");
                return Err(Error::invalid(format!("{argument} takes {dtype}, but {cause}")));
            }
        }
        let Some(header) = header else { return Tensor::from_buffer(ty, buffer) };
        // NumPy stops here too. Reading on has an archive verify its checksum.
        if let surplus @ 1.. = io::copy(&mut elements, &mut io::sink()).map_err(unreadable)? {
            tell("warning", &format_args!("{origin} has {surplus} more byte(s) after its array, which are ignored"));
        }
        header.tensor(ty, buffer)
    }
}
