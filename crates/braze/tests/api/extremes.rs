//! Programs with enormous extents, strides and paddings compile without arithmetic that overflows.
//!
//! Here an overflow is an internal error. A crate that depends on Braze has its own profile, in which it would wrap.

use braze::builder::{Builder, Convolution, Value, Window};
use braze::{DType, ErrorKind, Options, Result};
use fastrand::Rng;

/// Often small, and otherwise at or beside a power of two.
fn number(rng: &mut Rng) -> usize {
    let power = 1 << rng.choice([8, 20, 29, 30, 31, 32, 40, 56, 57, 58, 59, 60, 63]).unwrap();
    if rng.bool() { rng.usize(1..5) } else { power - 1 + rng.usize(..3) }
}

fn signed(rng: &mut Rng) -> isize {
    rng.choice([0, 1, 1, -1]).unwrap() * (number(rng) as isize).max(1)
}

/// One op, which may well be a mistake.
fn step<'b>(x: Value<'b>, rng: &mut Rng) -> Result<Value<'b>> {
    let (b, mut shape) = (x.builder(), x.shape()?);
    if shape.is_empty() || shape.contains(&0) {
        return Ok(b.full(x.dtype()?, &[number(rng)], x.sum(&Vec::from_iter(0..shape.len()))));
    }
    let (rank, axis) = (shape.len(), rng.usize(..shape.len()));
    let along = |usual: usize, own: usize| Vec::from_iter((0..rank).map(|it| if it == axis { own } else { usual }));
    let edges = |rng: &mut Rng| {
        Vec::from_iter((0..rank).map(|it| if it == axis { (signed(rng), signed(rng)) } else { (0, 0) }))
    };
    Ok(match rng.usize(..16) {
        0 => x.broadcast_to(&[&[number(rng)], &shape[..]].concat()),
        1 => x.reshape(&[shape.iter().product()]),
        2 => {
            let factor = 1 << rng.u32(..=shape[axis].trailing_zeros());
            shape.splice(axis..=axis, [shape[axis] / factor, factor]);
            x.reshape(&shape)
        }
        3 => x.transpose(&Vec::from_iter((axis..rank).chain(0..axis))),
        4 => x.reverse(&[axis]),
        5 => x.strided_slice(&along(0, number(rng) % shape[axis]), &shape, &along(1, number(rng))),
        6 => x.slice(axis, shape[axis].saturating_sub(number(rng))..),
        7 => {
            let interior = along(0, if rng.bool() { number(rng) } else { 0 });
            x.pad(0, &Vec::from_iter(edges(rng).into_iter().zip(interior).map(|((low, high), gap)| (low, high, gap))))
        }
        8 => b.concatenate(&[x, x.reverse(&[axis])], axis),
        9 => {
            let start = if rng.bool() { b.parameter(DType::I64, &[]) } else { b.constant(signed(rng) as i64) };
            shape[axis] = shape[axis].min(number(rng));
            x.dynamic_slice(&vec![start; rank], &shape)
        }
        10 => x.take(b.iota(DType::I64, &[number(rng)], 0) * signed(rng) as i64 + signed(rng) as i64, axis),
        11 => {
            let window = Window::new(&along(1, rng.usize(1..4))).with_padding(&edges(rng));
            let window = window.with_strides(&along(1, number(rng))).with_dilations(&along(1, number(rng)));
            x.reduce_window(0, &window.with_input_dilations(&along(1, number(rng))), |sum, next| sum + next)
        }
        12 => {
            let kernel = b.parameter(x.dtype()?, &[2, 1, rng.usize(1..4)]);
            let settings = Convolution::new().with_strides(&[number(rng)]).with_dilations(&[number(rng)]);
            let settings = settings.with_padding(&[(signed(rng), signed(rng))]).with_input_dilations(&[number(rng)]);
            x.reshape(&[1, 1, shape.iter().product()]).convolution(kernel, &settings)
        }
        13 => {
            x.dot_general(b.full(x.dtype()?, &[shape[axis], number(rng)], 1).optimization_barrier(), &[(axis, 0)], &[])
        }
        14 => [Value::cumsum, Value::sort, |x: Value<'b>, axis| x.sum(&[axis])][rng.usize(..3)](x, axis),
        _ => x.optimization_barrier() + x.reverse(&[axis]),
    })
}

/// A seed for the parameter, and one for each op.
fn build(seeds: &[u64]) -> Result<braze::Program> {
    let (b, mut rng) = (Builder::new("extreme"), Rng::with_seed(seeds[0]));
    let x = b.parameter(rng.choice([DType::I8, DType::F32]).unwrap(), &[number(&mut rng).min(1 << 56), 2]);
    b.finish(&[seeds[1..].iter().try_fold(x, |x, &seed| step(x, &mut Rng::with_seed(seed)))?])
}

#[test]
fn chains_of_ops() {
    let options = Options::default().with_threads(3).with_verification(true);
    // The last is one of the few in 200,000 to nest clamps whose strides multiply past 2^63.
    for seed in (0..1500).chain([15913]) {
        let (mut rng, mut seeds) = (Rng::with_seed(seed), vec![seed]);
        for _ in 0..rng.usize(1..12) {
            seeds.push(rng.u64(..));
            seeds.truncate(seeds.len() - usize::from(build(&seeds).is_err()));
        }
        let program = build(&seeds).unwrap();
        if let Err(error) = program.compile(&options) {
            assert_ne!(error.kind(), ErrorKind::Internal, "seed {seed}: {error}\n{}", program.to_stablehlo().unwrap());
        }
    }
}

#[test]
fn temporaries_that_just_fill_the_address_space() {
    let b = Builder::new("full");
    let (fill, start) = (b.parameter(DType::U8, &[]), b.parameter(DType::I64, &[]));
    // Together they take 2^64 - 64 bytes.
    let lengths = [(1 << 60) - 64; 16].into_iter().chain([960]);
    let stored = lengths
        .enumerate()
        .map(|(number, length)| (b.iota(DType::U8, &[length], 0) + number + fill).optimization_barrier());
    let stored: Vec<_> = stored.collect();
    let total = stored.iter().fold(fill, |total, stored| total + stored.take(start, 0));
    let executable = b.finish(&[total]).unwrap().compile(&Options::default());
    let outcome = executable.and_then(|executable| executable.run_into(&[&1u8, &0i64], &mut [&mut 0u8]));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Exhausted);
}
