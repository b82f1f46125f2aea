//! Times two scheduled tensor expressions: a matrix product beside faer's, and a blur beside its unfused schedule.
//!
//! `BRAZE_NUM_THREADS` sets the threads of all of them.

use braze::te::{self, Schedule, Tensor};
use braze::{DType, Executable, Generator, Input, Options, Result};
use std::time::{Duration, Instant};

const SIDE: usize = 1024;
const IMAGE: [usize; 2] = [2048, 2048];

fn p(n: &str, d: usize) -> usize { std::env::var(n).map_or(d, |v| v.parse().unwrap()) }

/// A strip of `b` is packed once, and stays in cache while blocks of results are summed in registers.
fn product() -> Result<([Tensor; 3], Schedule)> {
    let a = te::placeholder("a", &[SIDE, SIDE], DType::F32)?;
    let b = te::placeholder("b", &[SIDE, SIDE], DType::F32)?;
    let k = te::reduce_axis("k", 0..SIDE as i32)?;
    let c = te::compute("c", [SIDE, SIDE], |[i, j]| te::sum(a.at([i, k]) * b.at([k, j]), &[k]))?;

    let mut schedule = Schedule::new(&[&c])?;
    let block = schedule.cache_write(&c)?;
    let strip = schedule.cache_read(&b, &[&block])?;
    let [j_strip, j] = schedule.split(&c, c.axes()[1], p("S", 64))?;
    let [i_block, j_block, i, j] = schedule.tile(&c, [c.axes()[0], j], [p("R", 6), p("C", 16)])?;
    schedule.reorder(&c, &[j_strip, i_block, j_block, i, j])?;
    schedule.parallel(&c, j_strip)?;
    schedule.unroll(&c, i)?;
    schedule.vectorize(&c, j)?;

    schedule.compute_at(&block, &c, j_block)?;
    let [k_outer, k_inner] = schedule.split(&block, k, p("U", 4))?;
    schedule.reorder(&block, &[k_outer, k_inner, block.axes()[0], block.axes()[1]])?;
    schedule.unroll(&block, k_inner)?;
    schedule.unroll(&block, block.axes()[0])?;
    schedule.vectorize(&block, block.axes()[1])?;

    schedule.compute_at(&strip, &c, j_strip)?;
    schedule.vectorize(&strip, strip.axes()[1])?;
    Ok(([a, b, c], schedule))
}

/// A box filter of 3 by 3: along the rows, and then down the columns. Fused, a band of rows stays in cache between.
fn blur(is_fused: bool) -> Result<([Tensor; 2], Schedule)> {
    let [rows, columns] = [p("H",2048),p("W",2048)];
    let image = te::placeholder("image", &[rows + 2, columns + 2], DType::F32)?;
    let across = te::compute("across", [rows + 2, columns], |[y, x]| {
        (image.at((y, x)) + image.at((y, x + 1)) + image.at((y, x + 2))) * (1.0 / 3.0)
    })?;
    let blurred = te::compute("blurred", [rows,columns], |[y, x]| {
        (across.at((y, x)) + across.at((y + 1, x)) + across.at((y + 2, x))) * (1.0 / 3.0)
    })?;

    let mut schedule = Schedule::new(&[&blurred])?;
    schedule.vectorize(&across, across.axes()[1])?;
    if is_fused {
    let [band, t, _, x] = schedule.tile(&blurred, [blurred.axes()[0], blurred.axes()[1]], [p("B", 16), p("X", 256)])?;
    schedule.parallel(&blurred, band)?;
    schedule.vectorize(&blurred, x)?;
    schedule.compute_at(&across, &blurred, t)?;
    } else {
    schedule.parallel(&blurred, blurred.axes()[0])?;
    schedule.vectorize(&blurred, blurred.axes()[1])?;
    schedule.parallel(&across, across.axes()[0])?;
    }
    Ok(([image, blurred], schedule))
}

/// Builds one function from its definition on, and says how long that took.
fn build<const N: usize>(name: &str, define: impl Fn() -> Result<([Tensor; N], Schedule)>) -> Result<Executable> {
    let start = Instant::now();
    let (tensors, schedule) = define()?;
    let executable = te::lower(name, &tensors.each_ref(), Some(&schedule))?.program().compile(&Options::from_env()?)?;
    println!("{name}, defined, scheduled and compiled in {:.2?}:\n{schedule}", start.elapsed());
    Ok(executable)
}

/// Under Cranelift, a product of this size is one call of faer.
fn faer_product() -> Result<Executable> {
    let ([a, b, _], _) = product()?;
    let function = te::lower("faer", &[&a, &b, &te::matmul(&a, &b)?], None)?;
    function.program().compile(&Options::from_env()?.with_generator(Generator::Cranelift))
}

/// Runs both in turn on small integers, which no order of a sum rounds differently, and prints the best time of each.
fn race(rivals: [Executable; 2]) -> Result<()> {
    let data = |elements| (0..elements).map(|position: usize| (position * position % 13) as f32).collect();
    let inputs: Vec<Vec<f32>> = rivals[0].parameters().iter().map(|ty| data(ty.elements())).collect();
    let inputs: Vec<&dyn Input> = inputs.iter().map(|input| input as &dyn Input).collect();
    let mut outputs = [(); 2].map(|()| vec![0f32; rivals[0].results()[0].elements()]);
    let mut times = [Duration::MAX; 2];
    for _ in 0..p("N", 20) {
        for ((rival, output), time) in rivals.iter().zip(&mut outputs).zip(&mut times) {
            let start = Instant::now();
            rival.run_into(&inputs, &mut [output])?;
            *time = start.elapsed().min(*time);
        }
    }
    assert!(outputs[0] == outputs[1], "the results differ");
    let ([first, second], ratio) = (rivals.each_ref().map(Executable::name), times[1].div_duration_f64(times[0]));
    println!("{first}: {:.2?}, {second}: {:.2?}, so {ratio:.2} times the speed\n", times[0], times[1]);
    Ok(())
}

fn main() -> Result<()> {
    if p("P",0)==1 { return race([build("product", product)?, faer_product()?]); }
    race([build("fused blur", || blur(true))?, build("unfused blur", || blur(false))?])
}
