//! The caller's memory that a result is written to.

use crate::normalize_elements;
use braze_ir::DType;

/// Bools are apart because a run may leave any byte in a result on its way, and a `bool` must be 0 or 1 when its owner
/// next sees it.
pub enum Target<'a> {
    Bytes(&'a mut [u8]),
    Bools(&'a mut [bool]),
}

impl Target<'_> {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Target::Bytes(bytes) => bytes,
            Target::Bools(bools) => bytemuck::cast_slice(bools),
        }
    }

    /// The source has the target's length.
    pub fn copy_from(&mut self, source: &[u8]) {
        match self {
            Target::Bytes(bytes) => bytes.copy_from_slice(source),
            Target::Bools(bools) => bools.iter_mut().zip(source).for_each(|(bool, &byte)| *bool = byte != 0),
        }
    }

    /// Whoever writes through the address must then call [`Target::mend`] with it, before any other use of the target.
    pub(crate) fn address(&mut self) -> *mut u8 {
        match self {
            Target::Bytes(bytes) => bytes.as_mut_ptr(),
            Target::Bools(bools) => bools.as_mut_ptr().cast(),
        }
    }

    /// # Safety
    /// `address` is the latest that [`Target::address`] gave, and nothing else is using it.
    pub(crate) unsafe fn mend(&self, address: *mut u8) {
        if let Target::Bools(bools) = self {
            // SAFETY: the caller's promise. Only the length of `bools` is read.
            normalize_elements(DType::Bool, unsafe { std::slice::from_raw_parts_mut(address, bools.len()) });
        }
    }
}
