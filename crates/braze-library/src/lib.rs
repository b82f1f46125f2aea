//! What Braze calls instead of generating: large products, decompositions, Fourier transforms and sorting.
//!
//! Everything here works on slices, with the threads and the scratch memory of a [`Host`]. No result depends on how
//! many threads there are: whatever decides the order of a sum follows from the shapes alone.

mod fft;
mod host;
pub mod linalg;
mod product;
mod radix;
mod sort;
mod top_k;

pub use fft::{Fft, Transform};
pub use host::{Allocator, Host, OutOfMemory};
pub use product::{Layout, Product};
pub use sort::{Key, Permuted, Sort, sort_by_comparator, sort_by_keys};
pub use top_k::{Encoding, TopK};
