//! What expressions mean, against plain Rust, and which are refused.

use crate::{assert_refused, run};
use braze::te::{self, Axis, Expr, Tensor};
use braze::{DType, Result};

fn vector(extent: usize, dtype: DType) -> Tensor {
    te::placeholder("x", &[extent], dtype).unwrap()
}

/// A formula over `0..extent`, of the vector 10, 11, 12, 13, 14.
fn over_five(extent: usize, element: impl Fn(&Tensor, Axis) -> Expr) -> Result<Vec<i32>> {
    let x = vector(5, DType::I32);
    let y = te::compute("y", [extent], |[i]| element(&x, i))?;
    Ok(run(&[&x, &y], &[&[10, 11, 12, 13, 14]]))
}

#[test]
fn indices_may_be_guarded_clamped_or_wrapped() -> Result<()> {
    assert_eq!(over_five(5, |x, i| te::select(te::greater_equal(i, 1), x.at([i - 1]), 0))?, [0, 10, 11, 12, 13]);
    assert_eq!(over_five(5, |x, i| te::select(te::equal(i, 4), -1, x.at([i + 1])))?, [11, 12, 13, 14, -1]);
    let is_outside = |i| te::logical_or(te::less(i, 1), te::greater(i, 3));
    assert_eq!(over_five(6, |x, i| te::select(is_outside(i), 0, x.at([2 * (i - 1)])))?, [0, 10, 12, 14, 0, 0]);
    assert_eq!(over_five(5, |x, i| te::select(!te::less(i, 1), x.at([(i - 1) / 2]), 0))?, [0, 10, 10, 11, 11]);
    assert_eq!(over_five(7, |x, i| x.at([te::minimum(te::maximum(i - 1, 0), 4)]))?, [10, 10, 11, 12, 13, 14, 14]);
    assert_eq!(over_five(7, |x, i| x.at([(i - 1) % 5]))?, [14, 10, 11, 12, 13, 14, 10]);
    assert_eq!(over_five(5, |x, i| x.at([te::abs(i - 2)]))?, [12, 11, 10, 11, 12]);
    assert_eq!(over_five(7, |x, i| x.at([te::select(te::less(i, 5), i, 8 - i)]))?, [10, 11, 12, 13, 14, 13, 12]);
    assert_eq!(over_five(3, |x, i| x.at([4 - 2 * i]))?, [14, 12, 10]);
    Ok(())
}

#[test]
fn data_may_be_an_index_once_it_is_bounded() -> Result<()> {
    assert_eq!(over_five(5, |x, i| x.at([-x.at([i]) % 5]))?, [10, 14, 13, 12, 11]);
    assert_eq!(over_five(5, |x, i| x.at([x.at([i]) & 3]))?, [12, 13, 10, 11, 12]);
    let guarded = |x: &Tensor, i| {
        let index = (x.at([i]) - 11) * 2;
        te::select(te::greater_equal(&index, 0) & te::less(&index, 5), x.at([index]), 0)
    };
    assert_eq!(over_five(5, guarded)?, [0, 10, 12, 14, 0]);
    assert_refused(
        over_five(5, |x, i| x.at([x.at([i])])),
        "the index x[i] is only known to be from -2147483648 to 2147483647",
    );
    Ok(())
}

#[test]
fn an_index_that_may_leave_is_refused_at_its_line() {
    let (outcome, line) = (over_five(5, |x, i| x.at([i + 1])), line!());
    let error = outcome.unwrap_err();
    assert!(
        error
            .message()
            .starts_with("x[i + 1] may leave its tensor: the index i + 1 is only known to be from 1 to 5, and")
    );
    assert_eq!((error.file(), error.line()), (Some(file!()), Some(line)));

    assert_refused(over_five(5, |x, i| te::select(te::greater_equal(i, 1), 0, x.at([i - 1]))), "from -1 to -1");
    assert_refused(over_five(5, |x, i| te::select(te::greater(i, 0), x.at([i - 2]), 0)), "from -1 to 2");
    let either = |i| te::greater(i, 0) | te::less(i, 3);
    assert_refused(over_five(5, |x, i| te::select(either(i), x.at([i - 1]), 0)), "may leave");
    assert_refused(over_five(5, |x, i| te::select(te::greater(i, 0), x.at([i - 1]), 0) + x.at([i - 1])), "may leave");
    assert_refused(over_five(5, |x, i| x.at([i * (1 << 30) / (1 << 30)])), "may leave");
}

#[test]
fn mistakes_are_named() {
    let (x, k) = (vector(4, DType::F32), te::reduce_axis("k", 0..4).unwrap());
    let refusal =
        |element: &dyn Fn(Axis) -> Expr, words| assert_refused(te::compute("y", [4], |[i]| element(i)), words);
    refusal(&|i| x.at([i]) + i, "add takes one dtype, not i32 and f32");
    refusal(&|i| i * 0.5, "0.5 meets i32");
    refusal(&|i| te::cast(i, DType::U8) + 256, "256 does not fit ui8");
    refusal(&|i| x.at([i, i]), "x takes 1 index(es), not 2");
    refusal(&|i| x.at([x.at([i])]), "must be an integer");
    refusal(&te::exp, "exp does not take i32");
    refusal(&|_| x.at([k]), "uses k, which is neither");
    refusal(&|_| te::sum(x.at([k]), &[k]) + 1, "must be the whole");
    refusal(&|_| te::sum(x.at([k]), &[k, k]), "k is given twice");
    refusal(&|i| te::sum(x.at([i]), &[i]), "cannot run over i");
    assert_refused(te::placeholder("x", &[0], DType::F32), "each extent must be from 1");
    assert_refused(te::placeholder("x", &[1], DType::C64), "no complex numbers");
    assert_refused(te::placeholder("x", &[1 << 30; 2], DType::F32), "more than 2^48 points");
    assert_refused(&x + &vector(3, DType::F32), "do not broadcast");
    assert_refused(te::sum(&x, &[1]), "distinct axes under 1");
    assert_refused(te::matmul(&x, &vector(3, DType::F32)), "cannot multiply [4] by [3]");

    let y = te::exp(&x).unwrap();
    assert_refused(te::lower("f", &[&y], None), "the placeholder x is read");
    assert_refused(te::lower("f", &[&x, &y, &y], None), "twice");
    let function = te::lower("f", &[&x, &y], None).unwrap();
    assert_refused(te::build(&[function.clone(), function.clone()], "host"), "two functions");
    assert_refused(te::build(std::slice::from_ref(&function), "cuda"), "must be host, avx512, avx2 or cranelift");
    assert_refused(te::build(&[function], "cranelift").unwrap().lookup("g"), r#"only ["f"]"#);
}

#[test]
fn whole_tensors_broadcast_reduce_and_multiply() -> Result<()> {
    let (a, b) = (te::placeholder("a", &[2, 1, 3], DType::F32)?, te::placeholder("b", &[2, 3], DType::F32)?);
    let data: [&[f32]; 2] = [&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[0.0, 1.0, 0.0, 2.0, 0.0, -1.0]];
    let of = |result: Result<Tensor>| run::<f32, f32>(&[&a, &b, &result.unwrap()], &data);
    assert_eq!(of(&a * &b), [0.0, 2.0, 0.0, 2.0, 0.0, -3.0, 0.0, 5.0, 0.0, 8.0, 0.0, -6.0]);
    assert_eq!(of(1.0 - &b), [1.0, 0.0, 1.0, -1.0, 1.0, 2.0]);
    assert_eq!(of(te::select(te::greater(&b, 0)?, &b, 7)), [7.0, 1.0, 7.0, 2.0, 7.0, 7.0]);
    assert_eq!(of(te::sum(&a, &[2, 1])), [6.0, 15.0]);
    assert_eq!(of(te::prod(&a, &[0])), [4.0, 10.0, 18.0]);
    assert_eq!((of(te::max(&b, &[0, 1])), of(te::min(&b, &[1]))), (vec![2.0], vec![0.0, -1.0]));
    assert_eq!(of(te::cast(te::any(&b, &[0])?, DType::F32)), [1.0; 3]);
    assert_eq!(of(te::cast(te::all((&b + 1)?, &[1])?, DType::F32)), [1.0, 0.0]);
    let transposed = te::compute("transposed", [3, 2], |[i, j]| b.at([j, i]))?;
    assert_eq!(of(te::matmul(&a, &transposed)), [2.0, -1.0, 5.0, 2.0]);
    assert_eq!(of(te::matmul(&b, &te::sum(&b, &[0])?)), [1.0, 5.0]);
    Ok(())
}

#[test]
fn division_rounds_down() -> Result<()> {
    let (a, b) = (vector(7, DType::I32), vector(7, DType::I32));
    let data: [&[i32]; 2] = [&[7, -7, 7, -7, -6, -5, i32::MIN], &[2, 2, -2, -2, 3, 0, 3]];
    let of = |result: Result<Tensor>| run::<i32, i32>(&[&a, &b, &result.unwrap()], &data);
    assert_eq!((of(&a / &b), of(&a % &b)), (vec![3, -4, -4, 3, -2, 0, -715_827_883], vec![1, 1, -1, -1, 0, 0, 1]));
    assert_eq!(of(&a / 3), data[0].iter().map(|a| a.div_euclid(3)).collect::<Vec<_>>());
    assert_eq!(of(&a % 3), data[0].iter().map(|a| a.rem_euclid(3)).collect::<Vec<_>>());

    let (a, b) = (vector(5, DType::F64), vector(5, DType::F64));
    let data: [&[f64]; 2] = [&[7.5, -7.5, 1.0, 4.0, 1.0], &[2.0, 2.0, 0.1, -2.0, 0.0]];
    let of = |result: Result<Tensor>| format!("{:?}", run::<f64, f64>(&[&a, &b, &result.unwrap()], &data));
    assert_eq!(of(te::floor_divide(&a, &b)), "[3.0, -4.0, 9.0, -2.0, inf]");
    assert_eq!(of(&a % &b), "[1.5, 0.5, 0.09999999999999995, -0.0, NaN]");
    Ok(())
}

#[test]
fn composed_functions_are_right_at_special_values() -> Result<()> {
    let data = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0, -0.5, 2.5, -1.5];
    let x = vector(data.len(), DType::F32);
    let floats = |y: Tensor| format!("{:?}", run::<f32, f32>(&[&x, &y], &[&data]));
    assert_eq!(floats(te::trunc(&x)?), format!("{:?}", data.map(f32::trunc)));
    assert_eq!(floats(te::round_half_away(&x)?), format!("{:?}", data.map(f32::round)));
    assert_eq!(floats(te::sign(&x)?), "[NaN, 1.0, -1.0, 0.0, -1.0, 1.0, -1.0]");
    assert_eq!(floats(te::log10(&x)?), "[NaN, inf, NaN, -inf, NaN, 0.39794, NaN]");
    let bools = |y: Tensor| run::<f32, bool>(&[&x, &y], &[&data]);
    assert_eq!(bools(te::isnan(&x)?), data.map(f32::is_nan));
    assert_eq!(bools(te::isinf(&x)?), data.map(f32::is_infinite));
    assert_eq!(bools(te::logical_not(&x)?), data.map(|value| value == 0.0));
    Ok(())
}

#[test]
fn log10_is_close_everywhere_and_exact_at_powers_of_ten() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let wide =
        (0..20_000).map(|draw| if draw % 2 == 0 { f64::from_bits(rng.u64(1..0x7ff << 52)) } else { 4.0 * rng.f64() });
    let wide: Vec<f64> = (0..=22).map(|power| 10f64.powi(power)).chain(wide).chain([5e-324]).collect();
    let narrow: Vec<f32> = wide.iter().map(|&value| (value as f32).clamp(1e-42, f32::MAX)).collect();
    let (x, y) = (vector(wide.len(), DType::F64), vector(wide.len(), DType::F32));
    let of_wide: Vec<f64> = run(&[&x, &te::log10(&x)?], &[&wide]);
    let of_narrow: Vec<f32> = run(&[&y, &te::log10(&y)?], &[&narrow]);
    for position in 0..wide.len() {
        let (wide, narrow) = (wide[position], narrow[position]);
        assert!(of_wide[position].to_bits().abs_diff(wide.log10().to_bits()) <= 2, "{wide}");
        assert!(of_narrow[position].to_bits().abs_diff((f64::from(narrow).log10() as f32).to_bits()) <= 2, "{narrow}");
    }
    assert!((0..=22).all(|power| of_wide[power] == power as f64 && of_narrow[power] == power as f32));
    Ok(())
}

#[test]
fn only_a_sum_that_is_written_of_products_is_fused() -> Result<()> {
    // Each square rounds to the other's negative unless one is added before it is rounded.
    let near_one = 1.0 + f32::EPSILON;
    let (a, b, k) = (vector(2, DType::F32), vector(2, DType::F32), te::reduce_axis("k", 0..2)?);
    let data: [&[f32]; 2] = [&[near_one, near_one], &[near_one, -near_one]];
    let fused = te::compute("fused", [], |[]| te::sum(a.at([k]) * b.at([k]), &[k]))?;
    assert_eq!(run::<f32, f32>(&[&a, &b, &fused], &data)[0].abs(), f32::EPSILON * f32::EPSILON);

    let products = (&a * &b)?;
    let rounded = te::sum(&products, &[0])?;
    let mut schedule = te::Schedule::new(&[&rounded])?;
    schedule.compute_inline(&products)?;
    let inlined = te::lower("f", &[&a, &b, &rounded], Some(&schedule))?;
    assert_eq!(crate::run_function::<f32, f32>(&inlined, &data, &Default::default()), [0.0]);
    assert_eq!(run::<f32, f32>(&[&a, &b, &rounded], &data), [0.0]);
    Ok(())
}

#[test]
fn long_chains_need_no_stack() -> Result<()> {
    let x = vector(3, DType::I32);
    let chain = |length, i: Axis| (0..length).fold(x.at([i]), |sum, _| sum + 1);
    let y = te::compute("y", [3], |[i]| chain(5000, i))?;
    assert_eq!(run::<i32, i32>(&[&x, &y], &[&[1, 2, 3]]), [5001, 5002, 5003]);
    assert_refused(te::compute("y", [3], |[i]| chain(100_000, i)), "more than 65536 terms");
    let last = (0..20_000).try_fold(x.clone(), |tensor, _| tensor + 1)?;
    assert_refused(te::Schedule::new(&[&last]), "256 stages");
    Ok(())
}
