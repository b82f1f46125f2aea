//! Decodes the types of the VHLO and builtin dialects. Among VHLO, builtin types occur around sharding ops.

use super::cursor::Cursor;
use super::tables::{Encoding, Entry};
use super::{Decoder, check_depth};
use crate::record::{MAX_RANK, Type};
use braze_ir::{DType, Dims, Kind, Result, TensorType};
use std::rc::Rc;

/// A type's leading code, with the same meaning in both dialects.
enum Form {
    Element(DType),
    /// A builtin integer, whose width and signedness follow.
    Integer,
    Complex,
    Tensor,
    /// A tensor with an attribute in front, which bounds its dynamic extents or describes its sparsity.
    EncodedTensor,
    Tuple,
    Token,
    Tf32,
    None,
    Unsupported(&'static str),
    Unknown,
}

fn vhlo_form(code: u64) -> Form {
    match code {
        0 => Form::Element(DType::Bool),
        1 => Form::Complex,
        2 => Form::Element(DType::BF16),
        3 => Form::Element(DType::F16),
        4 => Form::Element(DType::F32),
        5 => Form::Element(DType::F64),
        6 => Form::Element(DType::F8E4M3FN),
        7 => Form::Element(DType::F8E5M2),
        9 => Form::Element(DType::I64),
        10 => Form::Element(DType::I4),
        11 => Form::Element(DType::I8),
        12 => Form::Element(DType::I16),
        13 => Form::Element(DType::I32),
        14 => Form::Element(DType::I64),
        15 => Form::Element(DType::U4),
        16 => Form::Element(DType::U8),
        17 => Form::Element(DType::U16),
        18 => Form::Element(DType::U32),
        19 => Form::Element(DType::U64),
        20 => Form::Tensor,
        21 => Form::EncodedTensor,
        22 => Form::Token,
        23 => Form::Tuple,
        24 | 30 => Form::Unsupported("a quantized dtype"),
        25 => Form::Unsupported("a dynamic shape"),
        27 => Form::Element(DType::F8E4M3FNUZ),
        28 => Form::Element(DType::F8E5M2FNUZ),
        29 => Form::Element(DType::F8E4M3B11FNUZ),
        31 => Form::Element(DType::I2),
        32 => Form::Element(DType::U2),
        33 => Form::None,
        34 => Form::Tf32,
        35 => Form::Element(DType::F8E4M3),
        36 => Form::Element(DType::F8E3M4),
        37 => Form::Element(DType::F4E2M1FN),
        38 => Form::Element(DType::F6E2M3FN),
        39 => Form::Element(DType::F6E3M2FN),
        40 => Form::Element(DType::F8E8M0FNU),
        41 => Form::Unsupported("a buffer type"),
        // Every op runs at once, so a future is the tensors that it promises.
        42 => Form::Tuple,
        43 => Form::Element(DType::F8E5M3FNU),
        _ => Form::Unknown,
    }
}

fn builtin_form(code: u64) -> Form {
    match code {
        0 => Form::Integer,
        // `index`, in which a custom call lists its layouts.
        1 => Form::Element(DType::I64),
        3 => Form::Element(DType::BF16),
        4 => Form::Element(DType::F16),
        5 => Form::Element(DType::F32),
        6 => Form::Element(DType::F64),
        9 => Form::Complex,
        13 => Form::Tensor,
        14 => Form::EncodedTensor,
        15 => Form::Tuple,
        _ => Form::Unknown,
    }
}

/// From the width, shifted left by two, and the signedness: 0 for none, 1 for signed, 2 for unsigned.
fn builtin_integer(encoded: u64) -> Type {
    let (bits, is_unsigned) = (encoded >> 2, encoded & 3 == 2);
    let fits = |dtype: &&DType| {
        (dtype.is_integer() || **dtype == DType::Bool)
            && u64::from(dtype.bits()) == bits
            && (dtype.kind() == Kind::Unsigned) == is_unsigned
    };
    match DType::ALL.iter().find(fits) {
        Some(&dtype) => Type::Element(dtype),
        None => Type::Unsupported(format!("dtype {}i{bits}", if is_unsigned { "u" } else { "" })),
    }
}

impl Decoder<'_> {
    /// The type whose index comes next.
    pub(super) fn read_type(&mut self, cursor: &mut Cursor, depth: usize) -> Result<Rc<Type>> {
        let index = cursor.index()?;
        self.type_at(cursor, index, depth)
    }

    pub(super) fn type_at(&mut self, referrer: &Cursor, index: usize, depth: usize) -> Result<Rc<Type>> {
        if let Some(ty) = referrer.lookup(&self.types, index, "type")? {
            return Ok(ty.clone());
        }
        check_depth(depth)?;
        let ty = Rc::new(self.decode_type(self.tables.types[index], depth + 1)?);
        self.types[index] = Some(ty.clone());
        Ok(ty)
    }

    fn decode_type(&mut self, Entry { encoding, mut data }: Entry, depth: usize) -> Result<Type> {
        let code = match encoding {
            Encoding::Vhlo | Encoding::Builtin => data.varint()?,
            Encoding::Stablehlo => return Ok(Type::Unsupported("a token or a future without a version".into())),
            Encoding::OtherDialect => return Ok(Type::Unsupported("a type from outside StableHLO".into())),
            Encoding::Text => {
                let start = data.rest().iter().take(80).take_while(|&&byte| byte != 0);
                return Ok(Type::Unsupported(format!(
                    "type {}",
                    start.map(|&byte| char::from(byte)).collect::<String>()
                )));
            }
        };
        Ok(match if encoding == Encoding::Vhlo { vhlo_form(code) } else { builtin_form(code) } {
            Form::Element(dtype) => Type::Element(dtype),
            Form::Integer => builtin_integer(data.varint()?),
            Form::Complex => match *self.read_type(&mut data, depth)? {
                Type::Element(DType::F32) => Type::Element(DType::C64),
                Type::Element(DType::F64) => Type::Element(DType::C128),
                Type::Element(part) => Type::Unsupported(format!("dtype complex<{part}>")),
                _ => Type::Unsupported("a complex dtype".into()),
            },
            Form::Tensor => self.decode_tensor_type(data, depth)?,
            Form::EncodedTensor => Type::Unsupported("a bounded dynamic shape or a sparse tensor".into()),
            Form::Tuple => self.decode_tuple_type(data, depth)?,
            Form::Token => Type::Token,
            Form::Tf32 => Type::Tf32,
            Form::None => Type::None,
            Form::Unsupported(what) => Type::Unsupported(what.into()),
            Form::Unknown => Type::Unsupported(format!("the type with bytecode tag {code}")),
        })
    }

    fn decode_tensor_type(&mut self, mut data: Cursor, depth: usize) -> Result<Type> {
        let extents = (0..data.count()?).map(|_| data.signed()).collect::<Result<Vec<_>>>()?;
        let dtype = match &*self.read_type(&mut data, depth)? {
            Type::Element(dtype) => *dtype,
            other => {
                let what = other.refusal().ok_or_else(|| data.corrupt("a tensor's elements are not scalars"))?;
                return Ok(Type::Unsupported(what.into()));
            }
        };
        Ok(match extents.into_iter().map(usize::try_from).collect::<Result<Dims, _>>() {
            Ok(shape) if shape.len() > MAX_RANK => Type::Unsupported(format!("a rank above {MAX_RANK}")),
            Ok(shape) => Type::Tensor(TensorType { dtype, shape }),
            Err(_) => Type::Unsupported("a dynamic shape".into()),
        })
    }

    fn decode_tuple_type(&mut self, mut data: Cursor, depth: usize) -> Result<Type> {
        let members = (0..data.count()?).map(|_| self.read_type(&mut data, depth));
        Type::tuple(&members.collect::<Result<Vec<_>>>()?)
    }
}
