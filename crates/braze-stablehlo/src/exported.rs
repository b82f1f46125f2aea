//! What JAX's `Exported.serialize()` writes: a flatbuffer around portable bytecode, which says how to call it.
//!
//! The program takes the arguments of `Exported.call`. The module's `main` takes the index of a platform if there are
//! several, and then only those arguments that it reads.

use crate::{Module, Parameter, SymbolicType, bytecode};
use braze_ir::{Builder, DType, Error, Op, Result, Scalar, TensorType};

// The slots of the tables `Exported` and `AbstractValue`, in JAX's `serialization.fbs`.
const IN_AVALS: usize = 3;
const PLATFORMS: usize = 9;
const ORDERED_EFFECTS: usize = 10;
const MODULE: usize = 13;
const KEPT_ARGUMENTS: usize = 15;
const UNIQUE_AVALS: usize = 19;
const IN_AVAL_INDICES: usize = 22;
const SHAPE: usize = 1;
const DTYPE: usize = 2;

/// Best first. Braze knows the custom calls of these.
const PREFERRED_PLATFORMS: [&[u8]; 3] = [b"braze", b"cpu", b"tpu"];

/// By their numbers in the schema. JAX's `float0` is a bool, and the three kinds of random keys come after these.
const DTYPES: [DType; 27] = {
    use DType::*;
    [
        Bool,
        I8,
        I16,
        I32,
        I64,
        U8,
        U16,
        U32,
        U64,
        F16,
        F32,
        F64,
        C64,
        C128,
        BF16,
        I4,
        U4,
        F8E4M3B11FNUZ,
        F8E4M3FN,
        F8E4M3FNUZ,
        F8E5M2,
        F8E5M2FNUZ,
        Bool,
        F8E4M3,
        F8E3M4,
        F8E8M0FNU,
        F4E2M1FN,
    ]
};
const KEY_WORDS: [usize; 3] = [2, 4, 4];

/// A position in a flatbuffer. Whatever lies outside the buffer is `None`.
#[derive(Clone, Copy)]
struct Place<'a>(&'a [u8], usize);

impl<'a> Place<'a> {
    fn plus(self, offset: usize) -> Self {
        Place(self.0, self.1 + offset)
    }

    fn number(self, size: usize) -> Option<usize> {
        Some(self.0.get(self.1..)?.get(..size)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn target(self) -> Option<Self> {
        Some(self.plus(self.number(4)?))
    }

    /// Of the table that the offset here refers to.
    fn field(self, slot: usize) -> Option<Self> {
        let table = self.target()?;
        let slots = Place(self.0, table.1.checked_add_signed(-(table.number(4)? as i32 as isize))?);
        let entry = Some(4 + 2 * slot).filter(|&entry| slots.number(2).is_some_and(|size| entry < size))?;
        slots.plus(entry).number(2).filter(|&offset| offset != 0).map(|offset| table.plus(offset))
    }

    fn bytes(self) -> Option<&'a [u8]> {
        let vector = self.target()?;
        self.0.get(vector.1 + 4..)?.get(..vector.number(4)?)
    }

    /// The elements, of `size` bytes each, of a vector in a table. One that is absent is empty.
    fn list(self, slot: usize, size: usize) -> Option<Vec<Self>> {
        let Some(field) = self.field(slot) else { return Some(Vec::new()) };
        let (first, length) = (field.target()?.plus(4), field.target()?.number(4)?);
        (first.1 + length * size <= self.0.len()).then(|| (0..length).map(|at| first.plus(at * size)).collect())
    }
}

/// The bytecode in such a file. The format has no magic number of its own.
pub(crate) fn module_in(file: &[u8]) -> Option<&[u8]> {
    Place(file, 0).field(MODULE)?.bytes().filter(|module| module.starts_with(bytecode::MAGIC))
}

pub(crate) struct Convention {
    /// The first argument of `main`, if there are several platforms.
    pub platform: Option<Scalar>,
    arguments: Vec<Argument>,
}

/// The type of one that `main` does not take. `None` for the others.
type Argument = Option<TensorType>;

impl Convention {
    pub fn read(file: &[u8], name: &str) -> Result<Self> {
        let root = Place(file, 0);
        if root.list(ORDERED_EFFECTS, 4).is_some_and(|effects| !effects.is_empty()) {
            return Err(Error::unsupported(format!(
                "{name} is an export with ordered effects, which is not supported"
            )));
        }
        Self::decode(root).ok_or_else(|| Error::invalid(format!("{name} is a damaged export of JAX")))
    }

    fn decode(root: Place) -> Option<Self> {
        let platforms = root.list(PLATFORMS, 4)?.into_iter().map(Place::bytes).collect::<Option<Vec<_>>>()?;
        let best = PREFERRED_PLATFORMS.iter().find_map(|wanted| platforms.iter().position(|own| own == wanted));
        let platform = (platforms.len() > 1).then(|| Scalar::from_bits(DType::I32, best.unwrap_or(0) as u64));

        // Since version 10, equal types are stored once.
        let (unique, indices) = (root.list(UNIQUE_AVALS, 4)?, root.list(IN_AVAL_INDICES, 4)?);
        let avals = match indices.is_empty() {
            true => root.list(IN_AVALS, 4)?,
            false => indices.iter().map(|index| unique.get(index.number(4)?).copied()).collect::<Option<_>>()?,
        };
        let mut is_kept = vec![false; avals.len()];
        for index in root.list(KEPT_ARGUMENTS, 2)? {
            *is_kept.get_mut(index.number(2)?)? = true;
        }
        let argument = |(aval, is_kept)| if is_kept { Some(None) } else { static_type(aval).map(Some) };
        Some(Self { platform, arguments: avals.into_iter().zip(is_kept).map(argument).collect::<Option<_>>()? })
    }

    /// From an item for each parameter of `main` to one for each argument.
    fn spread<T>(&self, items: Vec<T>, dropped: impl Fn(&TensorType) -> T) -> Result<Vec<T>> {
        let (hidden, kept) = (usize::from(self.platform.is_some()), self.kept().count());
        if items.len() != hidden + kept {
            let taken = items.len();
            return Err(Error::invalid(format!(
                "the export passes {} argument(s) to a module of {taken}",
                hidden + kept
            )));
        }
        let mut items = items.into_iter().skip(hidden);
        Ok(self
            .arguments
            .iter()
            .filter_map(|argument| argument.as_ref().map(&dropped).or_else(|| items.next()))
            .collect())
    }

    fn kept(&self) -> impl Iterator<Item = usize> {
        (0..self.arguments.len()).filter(|&position| self.arguments[position].is_none())
    }

    pub fn parameters(&self, of_main: Vec<Parameter>) -> Result<Vec<Parameter>> {
        let ty = |ty: &TensorType| SymbolicType::from(ty);
        self.spread(of_main, |it| Parameter { name: None, ty: ty(it), is_closed_over: false, is_dropped: true })
    }

    /// The types that `main` takes, given those of the arguments.
    pub fn passed(&self, arguments: &[TensorType]) -> Vec<TensorType> {
        let platform = self.platform.map(|index| TensorType::scalar(index.dtype()));
        platform.into_iter().chain(self.kept().filter_map(|position| arguments.get(position).cloned())).collect()
    }

    /// Makes the module take the export's arguments.
    pub fn wrap(&self, mut module: Module) -> Result<Module> {
        let own = module.graph.parameters().iter().map(|&parameter| module.graph.ty(parameter).clone());
        let (types, kept) = (self.spread(own.collect(), Clone::clone)?, Vec::from_iter(self.kept()));
        if self.platform.is_none() && kept.len() == types.len() {
            return Ok(module);
        }
        if module.partitioning.devices > 1 {
            let what = "an export for several devices that has several platforms or an unused argument";
            return Err(Error::unsupported(format!("{what} is not supported")));
        }
        let mut builder = Builder::new();
        let parameters = types.into_iter().map(|ty| builder.parameter(ty)).collect::<Result<Vec<_>>>()?;
        let platform = self.platform.map(|index| builder.splat(index, &[])).transpose()?;
        let operands: Vec<_> = platform.into_iter().chain(kept.iter().map(|&position| parameters[position])).collect();
        let results = builder.add_many(Op::Call(module.graph.into()), &operands)?;
        module.graph = builder.finish(&results);

        let moved = |parameter: usize| Some(kept[parameter.checked_sub(platform.is_some().into())?]);
        module.donations = module.donations.iter().filter_map(|&(from, to)| Some((moved(from)?, to))).collect();
        module.constant_parameters = module.constant_parameters.iter().filter_map(|&from| moved(from)).collect();
        module.parameter_names = self.spread(module.parameter_names, |_| None)?;
        module.layouts[0] = self.spread(std::mem::take(&mut module.layouts[0]), |_| None)?;
        Ok(module)
    }
}

/// JAX drops no argument of a program with symbolic shapes.
fn static_type(aval: Place) -> Option<TensorType> {
    let extent = |text: Place| str::from_utf8(text.bytes()?).ok()?.parse().ok();
    let extents = aval.list(SHAPE, 4).filter(|extents| extents.len() <= crate::record::MAX_RANK)?;
    let mut shape = extents.into_iter().map(extent).collect::<Option<Vec<usize>>>()?;
    let number = aval.field(DTYPE).map_or(Some(0), |field| field.number(1))?;
    if let Some(kind) = number.checked_sub(DTYPES.len()) {
        shape.push(*KEY_WORDS.get(kind)?);
    }
    Some(TensorType::new(DTYPES.get(number).copied().unwrap_or(DType::U32), &shape))
}
