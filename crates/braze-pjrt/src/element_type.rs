//! `PJRT_Buffer_Type`.

use crate::error::{Error, Result};
use braze::DType;

/// Indexed by PJRT's code. A type that Braze lacks has the name by which NumPy's users know it.
const TYPES: [std::result::Result<DType, &str>; 35] = [
    Err("invalid"),
    Ok(DType::Bool),
    Ok(DType::I8),
    Ok(DType::I16),
    Ok(DType::I32),
    Ok(DType::I64),
    Ok(DType::U8),
    Ok(DType::U16),
    Ok(DType::U32),
    Ok(DType::U64),
    Ok(DType::F16),
    Ok(DType::F32),
    Ok(DType::F64),
    Ok(DType::BF16),
    Ok(DType::C64),
    Ok(DType::C128),
    Ok(DType::F8E5M2),
    Ok(DType::F8E4M3FN),
    Ok(DType::F8E4M3B11FNUZ),
    Ok(DType::F8E5M2FNUZ),
    Ok(DType::F8E4M3FNUZ),
    Ok(DType::I4),
    Ok(DType::U4),
    Err("token"),
    Ok(DType::I2),
    Ok(DType::U2),
    Ok(DType::F8E4M3),
    Ok(DType::F8E3M4),
    Ok(DType::F8E8M0FNU),
    Ok(DType::F4E2M1FN),
    Err("int1"),
    Err("uint1"),
    Ok(DType::F6E2M3FN),
    Ok(DType::F6E3M2FN),
    Ok(DType::F8E5M3FNU),
];

pub fn decode(code: i32) -> Result<DType> {
    match usize::try_from(code).ok().and_then(|index| TYPES.get(index)) {
        Some(Ok(dtype)) => Ok(*dtype),
        Some(Err(name)) => Err(Error::unimplemented(format!("Braze does not support the dtype {name}"))),
        None => Err(Error::unimplemented(format!("Braze does not support the dtype with PJRT code {code}"))),
    }
}

pub fn encode(dtype: DType) -> i32 {
    TYPES.iter().position(|entry| *entry == Ok(dtype)).expect("every dtype is in the table") as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_dtype_has_a_code() {
        for &dtype in DType::ALL {
            assert_eq!(decode(encode(dtype)).unwrap(), dtype);
        }
    }
}
