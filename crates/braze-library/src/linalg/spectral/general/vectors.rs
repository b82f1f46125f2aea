//! Eigenvalues and eigenvectors from a Schur form.

use super::Wide;
use crate::linalg::Scalar;
use crate::linalg::lu::first_largest;
use crate::linalg::spectral::square::Square;
use crate::linalg::vector::inner_product;
use faer::c64;

/// Whether this row and the next hold a conjugate pair.
pub fn starts_pair<T: Wide>(form: &Square<T>, row: usize) -> bool {
    T::IS_REAL && row + 1 < form.size() && !form[(row + 1, row)].is_zero()
}

/// Of a pair, the first has the positive imaginary part.
pub fn eigenvalue<T: Wide>(form: &Square<T>, row: usize) -> c64 {
    let imaginary = |row: usize| form[(row, row + 1)].magnitude().sqrt() * form[(row + 1, row)].magnitude().sqrt();
    match form[(row, row)].complex() {
        value if starts_pair(form, row) => c64::new(value.re, imaginary(row)),
        value if row > 0 && starts_pair(form, row - 1) => c64::new(value.re, -imaginary(row - 1)),
        value => value,
    }
}

/// The form's right eigenvectors. A pair's two columns get the real and the imaginary part of its first vector.
pub fn solve<T: Wide>(form: &mut Square<T>, vectors: &mut Square<T>, x: &mut [c64]) {
    let mut row = 0;
    while row < form.size() {
        let is_pair = starts_pair(form, row);
        let x = &mut x[..row + 1 + usize::from(is_pair)];
        substitute(form, row, x);
        let scale = 1.0 / x.iter().map(|element| element.magnitude()).fold(0.0, f64::max);
        let mut write = |column: usize, part: fn(c64) -> T| {
            let (head, tail) = vectors.column(column).split_at_mut(x.len());
            head.iter_mut().zip(&*x).for_each(|(target, element)| *target = part(element * scale));
            tail.fill(T::zero());
        };
        write(row, |element| T::from_parts(element.re, element.im));
        if is_pair {
            write(row + 1, |element| T::from_real(element.im));
        }
        row = x.len();
    }
}

/// The vector of the block that starts at `own`, by back substitution.
///
/// A pivot that is as good as zero is raised, as if the form were perturbed within its rounding errors. That can
/// make an element huge, so the vector is scaled down whenever the next steps could overflow.
fn substitute<T: Wide>(form: &mut Square<T>, own: usize, x: &mut [c64]) {
    const LEAST_PIVOT: f64 = 1e-150;
    const LARGEST_ELEMENT: f64 = 1e15;
    let value = eigenvalue(form, own);
    let least_pivot = (f64::EPSILON * value.magnitude()).max(LEAST_PIVOT);
    x.fill(c64::ZERO);
    x[own] = c64::ONE;
    if x.len() > own + 1 {
        x[own + 1] = c64::new(0.0, value.im / form[(own, own + 1)].re());
    }
    let mut solved = own..x.len();
    loop {
        let size = x[solved.clone()].iter().map(|element| element.magnitude()).sum::<f64>();
        if size > LARGEST_ELEMENT {
            x.iter_mut().for_each(|element| *element *= 1.0 / size);
        }
        let Some(last) = solved.start.checked_sub(1) else { return };
        for column in solved {
            let (factor, column) = (x[column], form.column(column));
            x[..=last].iter_mut().zip(column).for_each(|(element, above)| *element -= above.times_complex(factor));
        }
        let first = last - usize::from(last > 0 && starts_pair(form, last - 1));
        let at = |row: usize, column: usize| form[(row, column)].complex();
        if first == last {
            x[last] = x[last].over(at_least(at(last, last) - value, least_pivot));
        } else {
            let block = [[at(first, first) - value, at(first, last)], [at(last, first), at(last, last) - value]];
            [x[first], x[last]] = solve_block(block, [x[first], x[last]], least_pivot);
        }
        solved = first..last + 1;
    }
}

fn at_least(pivot: c64, least: f64) -> c64 {
    if pivot.magnitude() < least { least.into() } else { pivot }
}

/// Elimination with complete pivoting.
fn solve_block(a: [[c64; 2]; 2], b: [c64; 2], least_pivot: f64) -> [c64; 2] {
    let larger = |best: (usize, usize), next: (usize, usize)| {
        if a[next.0][next.1].magnitude() > a[best.0][best.1].magnitude() { next } else { best }
    };
    let (row, column) = [(0, 1), (1, 0), (1, 1)].into_iter().fold((0, 0), larger);
    let inverse = c64::ONE.over(at_least(a[row][column], least_pivot));
    let (below, beside) = (a[1 - row][column] * inverse, a[row][1 - column]);
    let second = (b[1 - row] - below * b[row]).over(at_least(a[1 - row][1 - column] - below * beside, least_pivot));
    let first = b[row] * inverse - beside * inverse * second;
    if column == 0 { [first, second] } else { [second, first] }
}

/// Gives the vector unit length and, unless it is a real one, makes its largest element real.
pub fn normalize(vector: &mut [c64], is_real: bool) {
    let scale = 1.0 / vector.iter().map(|element| element.magnitude()).fold(f64::MIN_POSITIVE, f64::max);
    vector.iter_mut().for_each(|element| *element *= scale);
    let length = inner_product(vector, vector).re.sqrt();
    if is_real {
        return vector.iter_mut().for_each(|element| *element *= 1.0 / length);
    }
    let largest = first_largest(vector, c64::norm_sqr);
    let factor = vector[largest].conj() / (vector[largest].norm_sqr().sqrt() * length);
    vector.iter_mut().for_each(|element| *element *= factor);
    vector[largest].im = 0.0;
}
