//! The work and the critical path of Fourier transforms.

use super::{jobs, tiles};
use braze_machine::RATES;
use braze_plan::{Estimate, Fft, FftKind, TensorType};

/// A pass for each axis, which shares whole lines, or else parts of a few long rows.
pub fn of(transform: &Fft, input: &TensorType) -> Estimate {
    let outer = &input.shape[..input.rank() - transform.inner_rank - transform.lengths.len()];
    let inner = &input.shape[input.rank() - transform.inner_rank..];
    let points: usize = outer.iter().chain(&transform.lengths).chain(inner).product();
    let (bytes, is_real) =
        (input.dtype.real().bytes(), matches!(transform.kind, FftKind::RealForward | FftKind::RealInverse));
    let pass = |(axis, &length): (usize, &usize)| {
        let (lines, is_row) =
            (points / length, axis + 1 == transform.lengths.len() && inner.iter().all(|&extent| extent == 1));
        match is_row.then(|| long_row(length, lines, is_real, bytes)).flatten() {
            Some(row) => jobs(lines, length >> 11, row),
            // Short lines go through the lanes of a vector together.
            None => by_lines(lines, length, if length <= 2048 { 32 / bytes } else { 1 }, bytes),
        }
    };
    transform.lengths.iter().enumerate().map(pass).fold(Estimate::default(), |sum, pass| sum + pass)
}

fn by_lines(lines: usize, length: usize, together: usize, bytes: usize) -> Estimate {
    let level = (2 * lines * length * bytes) as f64 / RATES.bytes_per_nanosecond;
    tiles(level * f64::from(4 + length.ilog2()), lines.div_ceil(together))
}

/// One of `rows`, if the library cuts it: as a matrix, or by Bluestein's convolution at over twice its length.
fn long_row(length: usize, rows: usize, is_real: bool, bytes: usize) -> Option<Estimate> {
    if length < 3 << 15 || rows >= 64 {
        return None;
    }
    let points = if is_real && length.is_multiple_of(2) { length / 2 } else { length };
    let rest = without_factors(points, 127);
    let is_plain = rows == 1 && rest == 1 && (points < length || !is_real);
    let four_step = |points: usize, most_rows: usize| {
        let height = points.isqrt().min(most_rows);
        by_lines(points / height, height, 32 / bytes, bytes) + by_lines(height, points / height, 32 / bytes, bytes)
    };
    let pointwise = |points: usize| tiles(points as f64 / 2.0, points);
    let complex = match points / rest {
        _ if !is_plain && length <= 1 << 19 => return None,
        smooth @ 64.. => four_step(points, smooth),
        _ if rest < 1 << 18 || without_factors(rest - 1, 11) == 1 => return None,
        _ => (four_step(2 * points, points) + pointwise(2 * points)).repeated(2.2),
    };
    Some(complex + pointwise(if is_real { points } else { 0 }))
}

fn without_factors(mut number: usize, greatest: usize) -> usize {
    for factor in 2..=greatest {
        while number.is_multiple_of(factor) {
            number /= factor;
        }
    }
    number
}
