//! The work and the critical path of decompositions and solves.

use super::tiles;
use braze_machine::{CACHES, RATES};
use braze_plan::{Estimate, Linalg, TensorType};

/// Threads take whole matrices, unless those are large and too few to go round.
pub fn of(op: Linalg, inputs: &[TensorType], results: &[Option<TensorType>]) -> Estimate {
    let main = inputs.iter().max_by_key(|ty| ty.rank()).expect("the op has operands");
    let (batch, &[rows, columns]) = main.shape.split_last_chunk().expect("the operand holds matrices");
    let has_vectors = results.iter().flatten().any(|ty| ty.rank() == main.rank());
    let product_bytes = main.dtype.bytes() * if main.dtype.is_complex() { 2 } else { 1 };
    let (member, count) = (member(op, [rows, columns], product_bytes, has_vectors), batch.iter().product::<usize>());
    if count == 1 || (member.work >= 1e6 && count <= 3) {
        member.repeated(count as f64)
    } else {
        tiles(member.work * count as f64, count)
    }
}

/// Panels and iterations run on one thread, and the updates between them are shared by bands.
fn member(op: Linalg, [rows, columns]: [usize; 2], product_bytes: usize, has_vectors: bool) -> Estimate {
    let (k, vectors) = (rows.min(columns) as f64, f64::from(u8::from(has_vectors)));
    let tall_bands = rows / (CACHES.l2_bytes / (columns * product_bytes)).max(8 * columns);
    let (elements, multiplication) =
        ((rows * columns) as f64, product_bytes as f64 / RATES.multiplied_bytes_per_nanosecond);
    // The elements on and below the diagonal, and the multiplications that eliminate them.
    let (trapezoid, elimination) =
        (k * (rows as f64 - k / 2.0), k * (elements - k * (rows + columns) as f64 / 2.0 + k * k / 3.0));
    // Copies go by bands of rows. Each panel is factored, at `each` for an element, beside the update by the last one.
    let by_panels = |each: f64, multiplications: f64| {
        let update = tiles(multiplications * multiplication, bands(2 * columns / 3));
        tiles(elements, row_bands(rows)) + beside(trapezoid * each, update)
    };
    // For each element: the nanoseconds on one thread, and the multiplications in bands. These fit the
    // times that `braze bench --pieces` gives for f32 matrices of 100 to 800 rows.
    let (serial, multiplications) = match op {
        Linalg::Cholesky { .. } | Linalg::Potrf { .. } if rows >= 384 => {
            let side = (rows / 12).next_multiple_of(64).clamp(128, 192);
            let (square, count) = ((side * side) as f64, rows.div_ceil(side));
            let solves = tiles(trapezoid * (0.5 + side as f64 / 2.0 * multiplication), row_bands(rows / 2));
            let update = tiles(elimination / 2.0 * multiplication, count * count / 6);
            // The bands of a triangle are uneven.
            return tiles(elements, row_bands(rows) / 2) + solves + beside(k * square * multiplication, update);
        }
        Linalg::Cholesky { .. } | Linalg::Potrf { .. } => (1.4, k / 6.0),
        Linalg::TriangularSolve { left_side, .. } => {
            let [order, sides] = if left_side { [rows, columns] } else { [columns, rows] };
            let each = sides.max(8) as f64 * multiplication;
            return Estimate::serial(0.2 * (order * sides) as f64)
                + tiles(0.5 * (order * order) as f64 * each, bands(sides));
        }
        Linalg::Lu if k >= 256.0 && rows <= 2 * columns => {
            let width = (rows.min(columns) / 32).next_multiple_of(64).min(192);
            return by_panels(1.5 + 1.5 * width as f64 * multiplication, elimination);
        }
        Linalg::Lu => (2.0, k / 3.0),
        // A tall matrix goes by bands of rows from start to end.
        Linalg::Qr | Linalg::HouseholderProduct if (3..=64).contains(&columns) && tall_bands >= 8 => {
            let each = 4.0 + k * multiplication;
            return Estimate::serial(k * k * tall_bands as f64)
                + tiles((rows * columns) as f64 * each, tall_bands.min(64));
        }
        Linalg::Qr | Linalg::HouseholderProduct if k >= 128.0 && rows * 32 * product_bytes < 8 * CACHES.l2_bytes => {
            return by_panels(1.0 + 128.0 * multiplication, 2.0 * elimination);
        }
        Linalg::Qr | Linalg::HouseholderProduct => (1.6, k / 2.0),
        Linalg::PivotedQr | Linalg::Tridiagonal { .. } => (4.0 + k / 16.0, 0.0),
        Linalg::Hessenberg => (12.0, k),
        Linalg::Eigh { .. } => (24.0, k * (1.0 + 2.0 * vectors)),
        Linalg::Svd { .. } => (36.0, k * (2.0 + 3.0 * vectors)),
        Linalg::Eig | Linalg::Schur => (250.0, 18.0 * k),
        Linalg::TridiagonalSolve | Linalg::Gtsv => (1.0 + 10.0 / columns as f64, 0.0),
    };
    let updates = elements * multiplications * multiplication;
    // What is left to update is half as wide on average.
    Estimate::serial(50.0 + serial * elements) + tiles(updates, bands(rows.max(columns) / 2))
}

/// Of serial work that runs at the same time as an update.
fn beside(work: f64, update: Estimate) -> Estimate {
    Estimate { work: work + update.work, span: work.max(update.span), serial: (work - update.work).max(0.0) }
}

fn row_bands(rows: usize) -> usize {
    1 << (rows / 96).clamp(1, 64).ilog2()
}

fn bands(columns: usize) -> usize {
    1 << (columns / 32).min((columns / 4).isqrt()).max(1).ilog2()
}
