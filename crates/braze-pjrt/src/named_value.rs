//! `PJRT_NamedValue`.

use crate::abi::Header;

#[repr(C)]
pub struct NamedValue {
    header: Header,
    name: *const u8,
    name_length: usize,
    value_type: i32,
    value: Value,
    value_length: usize,
}

#[repr(C)]
union Value {
    integer: i64,
    list: *const i64,
}

// SAFETY: the pointers are to static data, which nobody writes.
unsafe impl Send for NamedValue {}
// SAFETY: as for `Send`.
unsafe impl Sync for NamedValue {}

impl NamedValue {
    pub const fn integer(name: &'static str, integer: i64) -> Self {
        const INT64: i32 = 1;
        Self::new(name, INT64, Value { integer }, 1)
    }

    pub const fn list(name: &'static str, list: &'static [i64]) -> Self {
        const INT64_LIST: i32 = 2;
        Self::new(name, INT64_LIST, Value { list: list.as_ptr() }, list.len())
    }

    const fn new(name: &'static str, value_type: i32, value: Value, value_length: usize) -> Self {
        let (header, name_length) = (Header::of::<Self>(), name.len());
        Self { header, name: name.as_ptr(), name_length, value_type, value, value_length }
    }
}
