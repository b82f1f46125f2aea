use super::*;
use crate::pools::{TEST_THREADS, TestPools};
use crate::simd::with_each_instruction_set;
use bytemuck::cast_slice;
use rustfft::num_complex::Complex;
use std::f64::consts::TAU;

type Number = Complex<f64>;

const TRANSFORMS: [Transform; 4] =
    [Transform::Forward, Transform::Inverse, Transform::RealForward, Transform::RealInverse];
const SHAPES: [&[usize]; 16] = [
    &[1],
    &[2],
    &[3],
    &[8],
    &[30],
    &[97],
    &[256],
    &[1031],
    &[1, 1],
    &[5, 1],
    &[1, 6],
    &[67, 38],
    &[16, 75],
    &[3, 4, 5],
    &[7, 1, 2],
    &[6, 11, 20],
];

/// The definition, along the axis with this length and stride.
fn naive_axis(x: &[Number], length: usize, stride: usize, sign: f64) -> Vec<Number> {
    let roots: Vec<Number> = (0..length).map(|k| Number::cis(sign * TAU * k as f64 / length as f64)).collect();
    let element = |index: usize| {
        let frequency = index / stride % length;
        (0..length).map(|k| x[index - frequency * stride + k * stride] * roots[k * frequency % length]).sum()
    };
    (0..x.len()).map(element).collect()
}

fn naive_outer_axes(mut x: Vec<Number>, lengths: &[usize], mut stride: usize, sign: f64) -> Vec<Number> {
    for &length in lengths.iter().rev().skip(1) {
        x = naive_axis(&x, length, stride, sign);
        stride *= length;
    }
    x
}

/// Of a transform along the last axes.
fn naive(Fft { transform, lengths, .. }: Fft, input: &[f64]) -> Vec<f64> {
    let (length, points) = (lengths[lengths.len() - 1], lengths.iter().product::<usize>() as f64);
    let half = length / 2 + 1;
    let whole = |x: &[Number], sign| naive_outer_axes(naive_axis(x, length, 1, sign), lengths, length, sign);
    match transform {
        Transform::Forward => cast_slice(&whole(cast_slice(input), -1.0)).to_vec(),
        Transform::Inverse => {
            whole(cast_slice(input), 1.0).iter().flat_map(|x| [x.re / points, x.im / points]).collect()
        }
        Transform::RealForward => {
            let spectra = whole(&input.iter().map(Number::from).collect::<Vec<_>>(), -1.0);
            spectra.chunks(length).flat_map(|row| cast_slice(&row[..half]).to_vec()).collect()
        }
        Transform::RealInverse => {
            let halves = naive_outer_axes(cast_slice(input).to_vec(), lengths, half, 1.0);
            let mirror = |row: &[Number], k: usize| if k < half { row[k] } else { row[length - k].conj() };
            let spectra: Vec<_> = halves.chunks(half).flat_map(|row| (0..length).map(|k| mirror(row, k))).collect();
            naive_axis(&spectra, length, 1, 1.0).iter().map(|x| x.re / points).collect()
        }
    }
}

fn assert_close(actual: impl Iterator<Item = f64>, expected: &[f64], epsilon: f64, fft: Fft) {
    let error: f64 = actual.zip(expected).map(|(actual, expected)| (actual - expected).powi(2)).sum();
    let size: f64 = expected.iter().map(|x| x * x).sum();
    assert!(error.sqrt() <= 20.0 * epsilon * size.sqrt(), "{fft:?} is off by {}", (error / size).sqrt());
}

/// Makes `stride` neighbouring members of a batch its innermost axis.
fn interleave(members: &[f64], member_length: usize, parts: usize, stride: usize) -> Vec<f64> {
    let source = |index: usize| {
        let (block, rest) = (index / (member_length * stride), index % (member_length * stride));
        (block * stride + rest / parts % stride) * member_length + rest / parts / stride * parts + rest % parts
    };
    (0..members.len()).map(|index| members[source(index)]).collect()
}

/// Of rows that are too long for the definition.
fn by_rustfft(Fft { transform, lengths, .. }: Fft, input: &[f64]) -> Vec<f64> {
    let ([from, to], length) = (transform.lines(lengths[0], 1), lengths[0]);
    let (mut result, plan) =
        (vec![0.0; input.len() / from.length() * to.length()], along::Plan::new(transform, length));
    let scale = if transform.complex() == Transform::Forward { 1.0 } else { 1.0 / length as f64 };
    along::run(&Pass::new(transform, length, 1, Some(input), &mut result, scale), &plan, &TestPools::new(1)).unwrap();
    result
}

fn check(lengths: &[usize], batch: usize, stride: usize) {
    check_against(naive, &TRANSFORMS, lengths, batch, stride, &[3]);
}

fn check_against(
    oracle: fn(Fft, &[f64]) -> Vec<f64>,
    transforms: &[Transform],
    lengths: &[usize],
    batch: usize,
    stride: usize,
    threads: &[usize],
) {
    let mut random = fastrand::Rng::with_seed(1);
    for &transform in transforms {
        let (fft, (&length, outer)) = (Fft { transform, lengths, stride }, lengths.split_last().unwrap());
        let ([from, to], rows) = (transform.lines(length, 1), outer.iter().product::<usize>());
        let input: Vec<f64> = (0..batch * stride * rows * from.length()).map(|_| (random.f32() - 0.5).into()).collect();
        let expected = interleave(&oracle(fft, &input), rows * to.length(), to.parts, stride);
        let double = interleave(&input, rows * from.length(), from.parts, stride);
        let single: Vec<f32> = double.iter().map(|&x| x as f32).collect();
        let run = |threads| {
            let mut results = (vec![f32::NAN; expected.len()], vec![f64::NAN; expected.len()]);
            fft.run_f32(&single, &mut results.0, &TestPools::new(threads)).unwrap();
            fft.run_f64(&double, &mut results.1, &TestPools::new(threads)).unwrap();
            results
        };
        with_each_instruction_set(|| {
            let (single, double) = run(1);
            assert_close(single.into_iter().map(f64::from), &expected, f32::EPSILON.into(), fft);
            assert_close(double.into_iter(), &expected, f64::EPSILON, fft);
        });
        let alone = run(1);
        assert!(threads.iter().all(|&threads| run(threads) == alone), "{fft:?} depends on the threads");
    }
}

#[test]
fn every_transform_is_the_naive_one_on_any_number_of_threads() {
    for lengths in SHAPES {
        for (batch, stride) in [(1, 1), (3, 1), (2, 3)] {
            check(lengths, batch, stride);
        }
    }
}

#[test]
fn lines_of_every_radix_are_transformed_side_by_side() {
    for length in (1..=66).chain([127, 131, 143, 254, 262, 512, 750]) {
        for (batch, stride) in [(15, 1), (2, 11)] {
            check(&[length], batch, stride);
        }
    }
    check(&[131, 1], 2, 1);
    check(&[131, 20], 1, 1);
}

#[test]
fn lines_at_a_stride_that_aliases_are_transformed_in_bundles() {
    for (length, stride) in [(16, 2048), (18, 2048), (15, 2368)] {
        check(&[length], 2, stride);
    }
    check(&[66, 512], 1, 1);
}

#[test]
fn threads_share_a_long_row() {
    let (complex, real) = TRANSFORMS.split_at(2);
    // The transforms, the length, the rows, and whether each of those is shared.
    let cases = [
        (complex, 98_000, 1, false),
        (complex, 3 << 15, 1, true),
        (complex, 3 * 5 * 7 * 11 * 89, 1, true),
        (complex, 1 << 19, 2, false),
        (&complex[1..], 540_000, 2, true),
        (complex, 256 * 1009, 1, false),
        (&complex[..1], 8 * 66 * 1009, 1, true),
        (complex, 63 * 10_007, 1, false),
        (complex, 2 * 262_147, 1, true),
        (complex, 2 * 267_301, 1, false),
        (real, 98_000, 1, false),
        (real, 3 << 15, 1, true),
        (real, 2 * 3 * 5 * 7 * 11 * 61, 1, true),
        (real, 177_147, 1, false),
        (real, 531_441, 1, true),
    ];
    for (transforms, length, rows, is_shared) in cases {
        let [source, mut target] = transforms[0].lines(length, 1).map(|lines| vec![0.0_f32; rows * lines.length()]);
        assert_eq!(
            long::suits(&Pass::new(transforms[0], length, 1, Some(&source), &mut target, 1.0)),
            is_shared,
            "{length}"
        );
        if is_shared {
            check_against(by_rustfft, transforms, &[length], rows, 1, &TEST_THREADS[1..]);
        }
    }
}

#[test]
fn nan_stays_in_its_row_and_is_ignored_where_a_real_line_has_no_imaginary_part() {
    let (nan, fft) = (f32::NAN, Fft { transform: Transform::RealInverse, lengths: &[4], stride: 1 });
    for copies in [1, 4] {
        let input = [nan, 0.0, 0.0, 0.0, 0.0, 0.0, 8.0, nan, 0.0, 0.0, 4.0, nan].repeat(copies);
        let mut result = vec![0.0; 8 * copies];
        fft.run_f32(&input, &mut result, &TestPools::new(1)).unwrap();
        assert!(result[..4].iter().all(|x| x.is_nan()));
        assert_eq!(result[4..8], [3.0, 1.0, 3.0, 1.0]);
    }
}

#[test]
fn lack_of_memory_is_an_error() {
    let fft = Fft { transform: Transform::Forward, lengths: &[2, 2], stride: 1 };
    assert!(fft.run_f64(&[0.0; 8], &mut [0.0; 8], &TestPools::without_memory()).is_err());
}
