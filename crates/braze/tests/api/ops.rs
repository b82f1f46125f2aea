//! The builder's ops, against Rust's own arithmetic and results worked out on paper.

use crate::support::{check, evaluate};
use braze::DType::{self, BF16, F16, F32, F64, I32, U8, U32};
use braze::builder::{Builder, Convolution, Indexing, RandomAlgorithm, Value};
use half::f16;
use num_complex::Complex64;

/// `[[1, 2, 3], [4, 5, 6]]`
fn matrix(b: &Builder) -> Value<'_> {
    b.constant([1, 2, 3, 4, 5, 6]).reshape(&[2, 3])
}

#[test]
fn operators_agree_with_rusts() {
    let b = Builder::new("operators");
    let (xs, ys) = ([-77i32, 13, 100], [3, 2, 5]);
    let (x, y) = (b.constant(xs), b.constant(ys));
    macro_rules! each {
        ($($op:tt $assign:tt)*) => {$(
            let mut assigned = x;
            assigned $assign y;
            let actual = b.concatenate(&[x $op y, assigned, x $op 3, -50 $op y], 0);
            let pairwise = [0, 1, 2].map(|at| xs[at] $op ys[at]);
            check(actual, &[12], &[pairwise, pairwise, xs.map(|x| x $op 3), ys.map(|y| -50 $op y)].concat());
        )*};
    }
    each!(+ += - -= * *= / /= % %= & &= | |= ^ ^= << <<= >> >>=);
    check(-x, &[3], &xs.map(|x| -x));
    check(!x, &[3], &xs.map(|x| !x));
    check(x.bitcast(U32) >> 28, &[3], &xs.map(|x| x as u32 >> 28));
    check(x.shift_right_logical(28), &[3], &[15, 0, 0]);
    check(x.bitcast(U32).shift_right_arithmetic(31), &[3], &[u32::MAX, 0, 0]);
    check(x.count_ones(), &[3], &xs.map(|x| x.count_ones() as i32));
    check(x.leading_zeros(), &[3], &xs.map(|x| x.leading_zeros() as i32));
    check(x.mul_high(1 << 30), &[3], &xs.map(|x| x >> 2));
    check(x.clamp(0, y * 10), &[3], &[0, 13, 50]);
    let comparisons = [x.lt(13), x.le(13), x.eq(13), x.ne(13), x.ge(13), x.gt(13)];
    check(b.stack(&comparisons, 0).convert(U8), &[6, 3], &[1u8, 0, 0, 1, 1, 0, 0, 1, 0, 1, 0, 1, 0, 1, 1, 0, 0, 1]);
}

#[test]
fn each_function_is_the_one_that_it_names() {
    let b = Builder::new("functions");
    let (x, number) = (b.constant(0.3), 0.3f64);
    let (half, z) = (b.constant(-2.5), b.constant(Complex64::new(3.0, 4.0)));
    macro_rules! same {
        ($($method:ident)*) => { vec![$((x.$method(), number.$method())),*] };
    }
    let mut cases = same!(sqrt cbrt exp exp2 log2 sin cos tan asin acos atan sinh cosh tanh asinh atanh floor ceil);
    cases.extend([
        (x.rsqrt(), number.powf(-0.5)),
        (x.expm1(), number.exp_m1()),
        (x.log(), number.ln()),
        (x.log1p(), number.ln_1p()),
        (x.sigmoid(), 1.0 / (1.0 + (-number).exp())),
        ((x + 1).acosh(), 1.3f64.acosh()),
        (x.pow(1.5), number.powf(1.5)),
        (x.atan2(-2), number.atan2(-2.0)),
        (x.mul_add(2, half), -1.9),
        (x.maximum(half), 0.3),
        (x.minimum(half), -2.5),
        (half.abs(), 2.5),
        (half.sign(), -1.0),
        (half.round_ties_even(), -2.0),
        (half.round_ties_away(), -3.0),
        (x.reduce_precision(8, 2), 0.3125),
        ((x.next_after(1) - x) * 1e17, (number.next_up() - number) * 1e17),
        (z.abs(), 5.0),
        (z.real(), 3.0),
        (z.conj().imag(), -4.0),
        ((x.complex(half) * Complex64::I + 1).real(), 3.5),
        // From SciPy.
        (x.erf(), 0.3286267594591274),
        (x.erfc(), 0.6713732405408726),
        (x.erf_inv(), 0.2724627147267544),
        (x.lgamma(), 1.0957979948180756),
        (x.digamma(), -3.502524222200133),
        (x.bessel_i0e(), 0.7575806251825481),
        (x.bessel_i1e(), 0.11237756063983881),
        ((x + 2).zeta(3), 0.22935470022626486),
        (b.constant(1.0).polygamma(x + 2), 0.5425374586652585),
    ]);
    let (values, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for (case, (actual, expected)) in evaluate::<f64>(b.stack(&values, 0)).into_iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() < 1e-12, "case {case} gave {actual}, not {expected}");
    }
    let special = b.constant([f32::NAN, f32::INFINITY, -0.0]);
    check(special.is_nan(), &[3], &[true, false, false]);
    check(special.is_finite(), &[3], &[false, false, true]);
    check(special.total_lt(0), &[3], &[false, false, true]);
    check(special.total_eq(f32::NAN), &[3], &[true, false, false]);
}

#[test]
fn numbers_take_the_dtype_beside_them() {
    let b = Builder::new("numbers");
    check((0.1 * b.full(F16, &[1], 2)).abs() + 1usize, &[1], &[f16::from_f64(0.1) * f16::from_f32(2.0) + f16::ONE]);
    check(b.constant(0u64) + u64::MAX, &[], &[u64::MAX]);
    let rounds_up = (1i64 << 60) + (1 << 36) + 1;
    check(b.constant(0f32) + rounds_up, &[], &[rounds_up as f32]);
    check(b.constant([true, false]).select(0.5, b.constant(2f32)), &[2], &[0.5f32, 2.0]);
    check(b.constant([true, false]) ^ true, &[2], &[false, true]);
    check((b.full(DType::I4, &[], 7) + -8).convert(I32), &[], &[-1]);
}

#[test]
fn shapes_move_and_broadcast() {
    let b = Builder::new("shapes");
    let x = matrix(&b);
    check(x + b.constant([10, 20, 30]), &[2, 3], &[11, 22, 33, 14, 25, 36]);
    check(b.constant([1, 2]).unsqueeze(1) * b.constant([1, 10]), &[2, 2], &[1, 10, 2, 20]);
    check::<i32>(x.slice(1, ..0) + b.constant([1]), &[2, 0], &[]);
    check(x.slice(1, 1..), &[2, 2], &[2, 3, 5, 6]);
    check(x.slice(0, 1..=1).squeeze(0), &[3], &[4, 5, 6]);
    check(x.strided_slice(&[0, 0], &[2, 3], &[1, 2]), &[2, 2], &[1, 3, 4, 6]);
    check(x.pad(9, &[(-1, 0, 0), (1, -1, 1)]), &[1, 5], &[9, 4, 9, 5, 9]);
    check(b.stack(&[x, -x], 2).slice(0, ..1), &[1, 3, 2], &[1, -1, 2, -2, 3, -3]);
    check(b.iota(I32, &[2, 2], 0).optimization_barrier(), &[2, 2], &[0, 0, 1, 1]);
    check(b.constant(0x0403_0201).bitcast(U8), &[4], &[1u8, 2, 3, 4]);
    check(b.constant(1f32).bitcast(U8).bitcast(U32), &[], &[1f32.to_bits()]);
}

#[test]
fn indexing() {
    let b = Builder::new("indexing");
    let (x, starts) = (matrix(&b), [b.constant(1), b.constant(7)]);
    check(x.dynamic_slice(&starts, &[1, 2]), &[1, 2], &[5, 6]);
    check(x.dynamic_update_slice(b.full(I32, &[1, 1], 0), &starts), &[2, 3], &[1, 2, 3, 4, 5, 0]);
    check(x.take(b.constant([2, 0, 9]).unsqueeze(0), 1), &[2, 1, 3], &[3, 1, 3, 6, 4, 6]);
    check(x.take(starts[0], 0), &[3], &[4, 5, 6]);
    let in_each_row = Indexing::new(&[1], 1).with_collapsed_axes(&[1]).with_batch_axes(&[(0, 0)]);
    check(x.gather(b.constant([2, 0]), &in_each_row, &[1, 1]), &[2], &[3, 4]);
    check(x.scatter(b.constant([2, 0]), b.constant([7, 8]), &in_each_row, |_, new| new), &[2, 3], &[1, 2, 7, 8, 5, 6]);
}

#[test]
fn reductions_and_sorts() {
    let b = Builder::new("reductions");
    let (x, y) = (matrix(&b), b.constant([2, -1, 3, 3, -1]));
    check(x.sum(&[1, 0]), &[], &[21]);
    check(x.product(&[1]), &[2], &[6, 120]);
    check((-x).max(&[0]), &[3], &[-1, -2, -3]);
    check(x.min(&[1]), &[2], &[1, 4]);
    check(x.convert(F64).mean(&[0]), &[3], &[2.5, 3.5, 4.5]);
    check(b.full(F16, &[70_000], 3).mean(&[0]).convert(I32), &[], &[3]);
    check(b.full(BF16, &[512], 1).cumsum(0).slice(0, 511..).convert(I32), &[1], &[512]);
    check(x.gt(2).any(&[0]), &[3], &[true; 3]);
    check(x.gt(2).all(&[0]), &[3], &[false, false, true]);
    check(y.cumsum(0), &[5], &[2, 1, 4, 7, 6]);
    check(y.cumprod(0), &[5], &[2, -2, -6, -18, 18]);
    check(y.cummax(0), &[5], &[2, 2, 3, 3, 3]);
    check(y.cummin(0), &[5], &[2, -1, -1, -1, -1]);
    check(y.argmax(0), &[], &[2]);
    check(y.convert(F32).argmin(0), &[], &[1]);
    check(y.lt(0).argmax(0), &[], &[1]);
    check(y.sort(0), &[5], &[-1, -1, 2, 3, 3]);
    check(y.top_k(3).1, &[3], &[2, 3, 0]);

    let floats = b.constant([1.0, -f32::NAN, 0.0, -0.0, f32::NAN, -1.0]);
    check(floats.argmax(0), &[], &[1]);
    for dtype in [F32, F64, BF16, DType::F8E5M2] {
        check(floats.convert(dtype).argsort(0), &[6], &[5, 2, 3, 0, 1, 4]);
    }
}

#[test]
fn products() {
    let b = Builder::new("products");
    let (x, vector) = (matrix(&b), b.constant([1, 0, -1]));
    let (transposed, batch) = (x.transpose(&[1, 0]), b.stack(&[x, 2 * x], 0));
    check(x.matmul(transposed), &[2, 2], &[14, 32, 32, 77]);
    check(x.matmul(vector), &[2], &[-2, -2]);
    check(vector.matmul(vector), &[], &[2]);
    check(b.constant([1, 1]).matmul(batch), &[2, 3], &[5, 7, 9, 10, 14, 18]);
    check(batch.matmul(transposed), &[2, 2, 2], &[14, 32, 32, 77, 28, 64, 64, 154]);
    check(x.matmul(batch.transpose(&[0, 2, 1])), &[2, 2, 2], &[14, 32, 32, 77, 28, 64, 64, 154]);
    check(x.dot_general(transposed, &[(1, 0)], &[(0, 1)]), &[2], &[14, 77]);

    let (signal, taps) = (x.unsqueeze(0), b.constant([1, 10, 100, 1000]));
    check(signal.convolution(taps.reshape(&[1, 2, 2]), &Convolution::new()), &[1, 1, 2], &[5421, 6532]);
    let depthwise = Convolution::new().with_feature_groups(2).with_dilations(&[2]).with_layouts("NCW", "OIW", "CWN");
    check(signal.convolution(taps.reshape(&[2, 1, 2]), &depthwise), &[2, 1, 1], &[31, 6400]);
    let by_batch = Convolution::new().with_batch_groups(2).with_strides(&[2]).with_padding(&[(1, 0)]);
    check(x.unsqueeze(1).convolution(taps.reshape(&[2, 1, 2]), &by_batch), &[1, 2, 2], &[10, 32, 4000, 6500]);
    let crossed = Convolution::new().with_layouts("NHWC", "WHIO", "NCHW").with_input_dilations(&[2, 1]);
    check(x.reshape(&[1, 2, 3, 1]).convolution(vector.reshape(&[3, 1, 1, 1]), &crossed), &[1, 1, 3, 1], &[-2, 0, -2]);
}

#[test]
fn random_bits() {
    let b = Builder::new("random");
    // A known answer of Random123, the library of Threefry's authors.
    let [key, counter] =
        [[0x1319_8a2e_u32, 0x0370_7344], [0x243f_6a88, 0x85a3_08d3]].map(|it| it.map(|w| b.constant(w)));
    check(b.stack(&b.threefry2x32(key, counter), 0), &[2], &[0xc492_3a9c_u32, 0x483d_f7a0]);
    // From JAX's cpu back end.
    for (algorithm, expected) in
        [(RandomAlgorithm::Threefry, [43444564u32, 2150618427]), (RandomAlgorithm::Philox, [2100602697u32, 2847456232])]
    {
        let (state, bits) = b.random_bits(algorithm, b.constant([1u64, 2]), U32, &[2]);
        check(bits, &[2], &expected);
        check(state, &[2], &[1u64, 3]);
    }
}
