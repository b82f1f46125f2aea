//! The work and the critical path of single steps, as the runtime and the library cut them for threads.

mod fft;
mod linalg;
mod ordering;

use braze_machine::{RATES, THREADS};
use braze_plan::{DType, Estimate, LibraryCall, LibraryOp, MatrixLayout, RowOrder};

/// Where the library's cuts depend on the number of threads, they are taken for this many.
pub const MANY_THREADS: usize = 64;

/// What it takes to call out of a plan, whatever is done there.
const CALL_WORK: f64 = 100.0;

/// Of independent tiles. The runtime gives no thread less than a tile's worth of work.
pub fn tiles(work: f64, count: usize) -> Estimate {
    Estimate::in_pieces(work, (count as f64).min((work / THREADS.tile_work).floor()))
}

/// Of jobs that take all threads in turn if they are few beside the `parallelism` that the library expects of one.
fn jobs(count: usize, parallelism: usize, each: Estimate) -> Estimate {
    match 2 * count <= parallelism.min(MANY_THREADS) {
        true => each.repeated(count as f64),
        false => tiles(each.work * count as f64, count),
    }
}

pub fn copy(bytes: usize) -> Estimate {
    tiles(bytes as f64 / RATES.bytes_per_nanosecond, bytes)
}

/// `bytes` are those of all its operands.
pub fn library(call: &LibraryCall, bytes: usize) -> Estimate {
    match *call {
        LibraryCall::Matmul { dtype, ref batch, m, k, n, ref operands } => {
            matmul(dtype, batch.iter().product(), [m, k, n], operands)
        }
        LibraryCall::Sort { rows, length, order: RowOrder::Keys(keys), ref outputs, .. } => {
            ordering::sort(rows, length, keys + outputs.len())
        }
        LibraryCall::Sort { rows, length, order: RowOrder::Comparator(_), .. } => {
            ordering::sort_by_comparator(rows, length)
        }
        LibraryCall::Op { ref op, ref inputs, ref results } => {
            let (input, length) = (&inputs[0], inputs[0].shape.last().copied().unwrap_or(1));
            match *op {
                LibraryOp::Linalg(op) => linalg::of(op, inputs, results),
                LibraryOp::Fft(ref transform) => fft::of(transform, input),
                LibraryOp::TopK(k) => ordering::top_k(input.elements() / length, length, k),
                LibraryOp::RankPositions => ordering::select(inputs[1].elements(), length, input.dtype.bytes()),
                LibraryOp::Group { segments } => ordering::group(input.elements() / length, length, segments),
            }
        }
        // Nothing is known of other code or other devices, but that the call goes through its operands.
        LibraryCall::Host { .. } | LibraryCall::Custom(_) | LibraryCall::Exchange { .. } => {
            Estimate::serial(CALL_WORK + bytes as f64 / RATES.bytes_per_nanosecond)
        }
    }
}

fn matmul(dtype: DType, batches: usize, [m, k, n]: [usize; 3], [left, right]: &[MatrixLayout; 2]) -> Estimate {
    let least = match if n == 1 { left.column_stride } else { right.row_stride } {
        _ if m > 1 && n > 1 => [128, 1024, 64],
        1 => [16, 2048, 16],
        _ => [2048, 64, 2048],
    };
    let parts = [m, k, n].into_iter().zip(least).map(|(extent, least)| 1usize << (extent / least).max(1).ilog2());
    let pieces = parts.fold(batches, usize::saturating_mul).min(64).max(batches);
    let [m, k, n] = [m, k, n].map(|extent| extent as f64);
    let each = m * k * n / RATES.multiplied_bytes_per_nanosecond + (m * k + k * n + m * n) / RATES.bytes_per_nanosecond;
    tiles(batches as f64 * (CALL_WORK + dtype.bytes() as f64 * each), pieces)
}
