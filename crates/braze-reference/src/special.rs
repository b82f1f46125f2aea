//! The special functions that `libm` lacks, from their definitions and classical series, with no fitted coefficients.
//! At poles and outside their domains they give what JAX gives on cpu.

use std::f64::consts::PI;

/// The Bernoulli numbers B(2), B(4), ..., B(14).
const BERNOULLI: [f64; 7] = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// A series ends once a term is this small a part of the sum.
const NEGLIGIBLE: f64 = 1e-19;

fn is_integer(x: f64) -> bool {
    x == x.floor()
}

/// Bisects over the bit patterns of the positive floats, which are ordered like their values.
pub fn erf_inv(x: f64) -> f64 {
    let target = x.abs();
    if target >= 1.0 || x.is_nan() {
        return if target == 1.0 { f64::INFINITY.copysign(x) } else { f64::NAN };
    }
    // Near 1, erf has too few bits left to tell arguments apart.
    let falls_short = |y: f64| if target < 0.5 { libm::erf(y) < target } else { libm::erfc(y) > 1.0 - target };
    let (mut low, mut high) = (0, 6.0_f64.to_bits());
    while low < high {
        let middle = u64::midpoint(low, high);
        if falls_short(f64::from_bits(middle)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    f64::from_bits(low).copysign(x)
}

/// Reflects, steps up by `digamma(x + 1) = digamma(x) + 1 / x`, and ends with the asymptotic series. Near a root, the
/// error is small only in absolute terms.
pub fn digamma(mut x: f64) -> f64 {
    if x == 0.0 {
        return -1.0 / x;
    }
    if x < 0.0 {
        return if is_integer(x) { f64::NAN } else { digamma(1.0 - x) - PI / libm::tan(PI * (x - x.round())) };
    }
    let mut steps = 0.0;
    while x < 12.0 {
        steps += 1.0 / x;
        x += 1.0;
    }
    let series: f64 = (1..).zip(BERNOULLI).map(|(k, number)| number / (f64::from(2 * k) * x.powi(2 * k))).sum();
    libm::log(x) - 0.5 / x - series - steps
}

/// `exp(-x)` times the modified Bessel function of the first kind, of order 0 or 1, for `x >= 0`: the power series,
/// or the asymptotic one where its smallest term, about `exp(-2x)`, is negligible.
pub fn scaled_bessel(order: i32, x: f64) -> f64 {
    let n = f64::from(order);
    if x < 30.0 {
        (x / 2.0).powi(order) * libm::exp(-x) * series(|k| x * x / (4.0 * k * (k + n)))
    } else {
        series(|k| ((2.0 * k - 1.0).powi(2) - 4.0 * n * n) / (8.0 * k * x)) / (2.0 * PI).sqrt() / x.sqrt()
    }
}

/// The sum whose term 0 is 1, and whose term `k` is `ratio(k)` times the one before.
fn series(ratio: impl Fn(f64) -> f64) -> f64 {
    let (mut sum, mut term, mut k) = (1.0_f64, 1.0_f64, 1.0);
    while term.abs() > sum * NEGLIGIBLE {
        term *= ratio(k);
        sum += term;
        k += 1.0;
    }
    sum
}

/// The Hurwitz zeta function: the sum of `(q + k)^-s` over `k >= 0`.
pub fn zeta(s: f64, q: f64) -> f64 {
    weighted_zeta(s, q, &libm::pow)
}

/// `power` is `pow` times a weight.
fn weighted_zeta(s: f64, q: f64, power: &dyn Fn(f64, f64) -> f64) -> f64 {
    let sum_from = |q| euler_maclaurin(s, q, power);
    let is_even = is_integer(s / 2.0);
    if s == 1.0 {
        f64::INFINITY
    } else if s < 1.0 || !s.is_finite() || q.is_nan() {
        f64::NAN
    } else if q > 0.0 {
        sum_from(q)
    } else if is_integer(q) {
        if is_even { f64::INFINITY } else { f64::NAN }
    } else if is_integer(s) {
        let (above, below) = (q - q.floor(), q.ceil() - q);
        match is_even {
            true => sum_from(above) + sum_from(below) - sum_from(1.0 - q),
            false if above == below => sum_from(1.0 - q),
            false => sum_from(above) - sum_from(below) + sum_from(1.0 - q),
        }
    } else {
        f64::NAN
    }
}

/// Sums terms until the corrections to the integral of the rest shrink some 600-fold each.
fn euler_maclaurin(s: f64, mut q: f64, power: &dyn Fn(f64, f64) -> f64) -> f64 {
    let mut sum = 0.0;
    while q < 4.0 * s + 20.0 {
        let term = power(q, -s);
        sum += term;
        if term <= sum * NEGLIGIBLE {
            return sum;
        }
        q += 1.0;
    }
    let mut rest = power(q, 1.0 - s) / (s - 1.0) + power(q, -s) / 2.0;
    let mut factor = power(q, -s) * s / (2.0 * q);
    for (k, number) in (1..).zip(BERNOULLI) {
        let order = f64::from(2 * k);
        rest += number * factor;
        factor *= (s + order - 1.0) / q * (s + order) / q / ((order + 1.0) * (order + 2.0));
    }
    sum + rest
}

/// The derivative of order `n` of [`digamma`].
pub fn polygamma(n: f64, x: f64) -> f64 {
    if n == 0.0 {
        digamma(x)
    } else if n > 0.0 && is_integer(n) {
        let sign = if is_integer(n / 2.0) { -1.0 } else { 1.0 };
        // The factorial and the power may each leave the range where their product does not.
        let power = |base: f64, exponent: f64| match (libm::tgamma(n + 1.0), libm::pow(base, exponent)) {
            (factorial, power) if factorial.is_finite() && power.is_normal() => factorial * power,
            _ => libm::exp(libm::lgamma(n + 1.0) + exponent * libm::log(base)),
        };
        sign * weighted_zeta(n + 1.0, x, &power)
    } else {
        f64::NAN
    }
}
