//! What Braze calls instead of generating: large matmuls, decompositions, Fourier transforms and sorting.
//!
//! Everything here works on slices, with threads and scratch memory from its caller's [`Pools`]. No result depends on
//! how many threads there are: whatever decides the order of a sum follows from the shapes alone.

mod fft;
pub mod linalg;
mod matmul;
mod pools;
mod radix;
mod sample;
mod select;
mod simd;
mod sort;
mod top_k;
mod word;

pub use braze_machine::{CACHES, RATES, THREADS};
pub use fft::{Fft, Transform};
pub use matmul::{Layout, Matmul};
pub use pools::{Allocator, OutOfMemory, Pools};
pub use select::select;
pub use sort::{Key, Permuted, Sort, group, sort_by_comparator, sort_by_keys};
pub use top_k::{Encoding, TopK};
