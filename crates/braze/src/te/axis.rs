//! The variables of formulas and of loops.

use super::location::for_caller;
use crate::{Error, Result};
use braze_ir::pipeline::MAX_EXTENT;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

/// A name lies in the axis itself, so that an axis can be copied freely.
const NAME_BYTES: usize = 46;

/// A variable that runs over a range of integers: an axis of a formula, or a loop of a [`Schedule`](super::Schedule).
///
/// It equals only its own copies. A long name is cut short.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Axis {
    id: u64,
    pub(super) start: i32,
    extent: usize,
    is_reduced: bool,
    name_length: u8,
    name: [u8; NAME_BYTES],
}

/// A number greater than any before it.
pub(super) fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// An axis over `0..extent`, for [`compute_over`](super::compute_over).
#[track_caller]
pub fn axis(name: &str, extent: usize) -> Result<Axis> {
    for_caller(|| match extent {
        1..=MAX_EXTENT => Ok(Axis::new(name, extent, false)),
        _ => Err(Error::invalid(format!("the extent of {name} must be from 1 to {MAX_EXTENT}, not {extent}"))),
    })
}

/// An axis for [`sum`](super::sum) or another reduction to run over. The range must not be empty.
#[track_caller]
pub fn reduce_axis(name: &str, range: Range<i32>) -> Result<Axis> {
    for_caller(|| match range.len() {
        extent @ 1..=MAX_EXTENT => Ok(Axis { start: range.start, ..Axis::new(name, extent, true) }),
        _ => Err(Error::invalid(format!("{name} must run over 1 to {MAX_EXTENT} positions, not over {range:?}"))),
    })
}

impl Axis {
    pub(super) fn new(name: &str, extent: usize, is_reduced: bool) -> Self {
        let (length, mut bytes) = (name.floor_char_boundary(NAME_BYTES), [0; NAME_BYTES]);
        bytes[..length].copy_from_slice(&name.as_bytes()[..length]);
        Axis { id: fresh_id(), start: 0, extent, is_reduced, name_length: length as u8, name: bytes }
    }

    /// What listings and errors call it.
    pub fn name(&self) -> &str {
        str::from_utf8(&self.name[..self.name_length.into()]).expect("a name is cut between characters")
    }

    /// The number of its positions. A loop may take fewer once its stage is computed inside another.
    pub fn extent(&self) -> usize {
        self.extent
    }

    /// Whether a reduction runs over it.
    pub fn is_reduced(&self) -> bool {
        self.is_reduced
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Axis({self} in {}..{})", self.start, i64::from(self.start) + self.extent as i64)
    }
}
