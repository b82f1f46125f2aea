//! Chooses between the generator's widest vectors and narrow ones, for stages that run together.
//!
//! Small tensors keep narrow vectors, whose shuffles and comparisons have less latency, and which they would not fill.

use braze_kernel::kernel::NARROW_VECTOR_BYTES;
use braze_kernel::stage::Stage;

const MIN_WIDE_POINTS: usize = 32;

pub fn vector_bytes_for<'a>(stages: impl IntoIterator<Item = &'a Stage>, widest: usize) -> usize {
    let is_large = stages.into_iter().any(|stage| stage.points() >= MIN_WIDE_POINTS);
    if is_large { widest } else { widest.min(NARROW_VECTOR_BYTES) }
}
