//! What sorts and selections need of their keys.

use bytemuck::Pod;
use std::ops::{Add, BitOr, BitXor, Sub};

/// `u32` or `u64`.
pub(crate) trait Word:
    Pod
    + Ord
    + Send
    + Sync
    + From<bool>
    + Into<u64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    const MIN: Self;
    const MAX: Self;
    const TOP_BIT: Self;
}

impl Word for u32 {
    const MIN: Self = Self::MIN;
    const MAX: Self = Self::MAX;
    const TOP_BIT: Self = 1 << 31;
}

impl Word for u64 {
    const MIN: Self = Self::MIN;
    const MAX: Self = Self::MAX;
    const TOP_BIT: Self = 1 << 63;
}
