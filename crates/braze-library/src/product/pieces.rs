//! Cuts a product into pieces that threads can take.
//!
//! The cuts follow from the shape and the layout alone, and so the order of each sum does too.

use super::Product;
use std::ops::Range;

/// More than this many cores gain little on one product.
const MAX_PIECES: u64 = 64;
/// The least work, in nanoseconds, in a piece.
const PIECE_WORK: u64 = 8_000;
/// Cuts fall on multiples of this, which fills vectors and cache lines.
const GRANULE: usize = 16;

/// An extent in nearly equal parts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    extent: usize,
    pub parts: usize,
}

impl Cut {
    pub fn part(self, index: usize) -> Range<usize> {
        if self.parts == 1 {
            return 0..self.extent;
        }
        let granules = self.extent.div_ceil(GRANULE) as u128;
        let edge = |index: usize| self.extent.min((granules * index as u128 / self.parts as u128) as usize * GRANULE);
        edge(index)..edge(index + 1)
    }

    /// How many times `least` each part would be, were there twice as many.
    fn room(self, least: usize) -> usize {
        self.extent / (2 * self.parts) / least
    }
}

pub(super) struct Pieces {
    pub rows: Cut,
    pub columns: Cut,
    /// Each part of the contracted axis gives a partial result.
    pub depth: Cut,
    /// Roughly the nanoseconds that one thread takes for the whole product.
    pub work: u64,
}

/// The sizes below which a piece runs slower.
struct Limits {
    rows: usize,
    columns: usize,
    depth: usize,
}

impl Pieces {
    pub fn new(product: &Product<'_>, element_bytes: usize) -> Self {
        let Product { m, k, n, factors: [left, right], .. } = *product;
        let method = Method::of((m, n), [left.column_stride, right.row_stride]);
        let limits = Limits::new(method);
        let work = work(product, element_bytes);
        let mut rows = Cut { extent: m, parts: 1 };
        let mut columns = Cut { extent: n, parts: 1 };
        let mut depth = Cut { extent: k, parts: k.div_ceil(method.greatest_depth()) };
        let wanted = (work / PIECE_WORK).min(MAX_PIECES) as usize;
        // Doubling keeps the count even, so that two or four cores get equal shares.
        while 2 * product.batches() * rows.parts * columns.parts * depth.parts <= wanted {
            match (rows.room(limits.rows), columns.room(limits.columns)) {
                (0, 0) if depth.room(limits.depth) == 0 => break,
                (0, 0) => depth.parts *= 2,
                (row_room, column_room) if row_room > column_room => rows.parts *= 2,
                _ => columns.parts *= 2,
            }
        }
        Self { rows, columns, depth, work }
    }
}

/// How faer sums along the contracted axis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    /// In runs of some hundreds of terms, which are added one after another.
    Matrices,
    /// Each element of a vector is an inner product, summed in many lanes.
    InnerProducts,
    /// Lines of the matrix are added to a vector one after another.
    Lines,
}

impl Method {
    /// For a result of this shape, and factors with these strides along the contracted axis.
    pub fn of((rows, columns): (usize, usize), [left_stride, right_stride]: [usize; 2]) -> Self {
        match if columns == 1 { left_stride } else { right_stride } {
            _ if rows > 1 && columns > 1 => Method::Matrices,
            1 => Method::InnerProducts,
            _ => Method::Lines,
        }
    }

    /// The depth above which its sums would be less accurate than blocked ones.
    pub fn greatest_depth(self) -> usize {
        match self {
            Method::Matrices => 1 << 15,
            Method::InnerProducts => 1 << 12,
            Method::Lines => 1 << 8,
        }
    }
}

impl Limits {
    fn new(method: Method) -> Self {
        match method {
            // Each part of the rows packs the right factor again, while the left one is read where it lies.
            Method::Matrices => Limits { rows: 128, columns: 64, depth: 1024 },
            Method::InnerProducts => Limits { rows: GRANULE, columns: GRANULE, depth: 2048 },
            // Lines stream best when they are long.
            Method::Lines => Limits { rows: 2048, columns: 2048, depth: 64 },
        }
    }
}

fn work(product: &Product<'_>, element_bytes: usize) -> u64 {
    const MULTIPLIED_BYTES_PER_NANOSECOND: f64 = 192.0;
    const MOVED_BYTES_PER_NANOSECOND: f64 = 64.0;
    const CALL_NANOSECONDS: f64 = 50.0;
    let [m, k, n] = [product.m, product.k, product.n].map(|extent| extent as f64);
    let arithmetic = m * k * n / MULTIPLIED_BYTES_PER_NANOSECOND;
    let traffic = (m * k + k * n + m * n) / MOVED_BYTES_PER_NANOSECOND;
    (product.batches() as f64 * (CALL_NANOSECONDS + element_bytes as f64 * (arithmetic + traffic))) as u64
}
