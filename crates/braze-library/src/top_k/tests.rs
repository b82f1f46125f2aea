use super::*;
use crate::pools::{TEST_THREADS, TestPools};
use crate::sample;
use std::cmp::Ordering;

fn check<T: Pod>(encoding: Encoding, compare: fn(&T, &T) -> Ordering) {
    let mut random = fastrand::Rng::with_seed(1);
    let sign = 1 << (8 * size_of::<T>() - 1);
    let mut check_shape = |rows: usize, length: usize, ks: &[usize], kind: usize, threads: &[usize]| {
        let mut bits: Vec<u64> = (0..(rows * length) as u64)
            .map(|position| match kind {
                0 | 5 => random.u64(..),
                1 => random.choice([0, 1, sign, sign - 1, u64::MAX]).unwrap(),
                2 => position,
                3 => position % 32 * 4 + random.u64(..4),
                _ => sign,
            })
            .collect();
        if kind == 5 {
            // The sample has only the greatest, so too few reach its threshold.
            let greatest = if encoding == Encoding::Unsigned { u64::MAX } else { sign - 1 };
            (0..4096).for_each(|step| bits[sample::position(step, length)] = greatest);
        }
        let element = |bits: &u64| bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()]);
        check_rows(encoding, compare, &bits.iter().map(element).collect::<Vec<T>>(), length, ks, threads);
    };
    let mut shapes = fastrand::Rng::with_seed(2);
    for round in 0..300 {
        let scale = 1 << shapes.u32(1..13);
        let length = shapes.usize(1..scale);
        check_shape(3, length, &[(shapes.usize(1..=length) >> shapes.u32(..8)).max(1)], round % 5, &[2]);
    }
    check_shape(2, 1 << 18, &[(1 << 15) - 1, 1 << 15], size_of::<T>() % 4, &[2]);
    for kind in (0..6).filter(|kind| size_of::<T>() == 4 || (kind + encoding as usize).is_multiple_of(3)) {
        let (rows, length) = [(1, 65_535), (1, 65_536), (2, 140_001)][(kind + size_of::<T>()) % 3];
        check_shape(
            rows,
            length,
            &[1, 256, 257, 4095, 4096, if kind == 3 { length } else { 20_000 }],
            kind,
            &TEST_THREADS,
        );
    }
}

fn check_rows<T: Pod>(
    encoding: Encoding,
    compare: fn(&T, &T) -> Ordering,
    input: &[T],
    length: usize,
    ks: &[usize],
    threads: &[usize],
) {
    let order = |row: &[T]| {
        let mut order: Vec<i32> = (0..length as i32).collect();
        order.sort_by(|&a, &b| compare(&row[b as usize], &row[a as usize]));
        order
    };
    let orders: Vec<_> = input.chunks(length).map(order).collect();
    for (&k, &threads) in ks.iter().flat_map(|k| threads.iter().map(move |threads| (k, threads))) {
        let (mut values, mut indices) = (vec![T::zeroed(); orders.len() * k], vec![-1; orders.len() * k]);
        let top_k = TopK { encoding, element_bytes: size_of::<T>(), length, k };
        top_k.run(cast_slice(input), cast_slice_mut(&mut values), &mut indices, &TestPools::new(threads)).unwrap();
        for ((row, order), (values, indices)) in
            input.chunks(length).zip(&orders).zip(values.chunks(k).zip(indices.chunks(k)))
        {
            assert!(indices == &order[..k], "{top_k:?} on {threads} threads");
            assert!(values.iter().zip(indices).all(|(value, &index)| compare(value, &row[index as usize]).is_eq()));
        }
    }
}

#[test]
fn every_type_agrees_with_a_stable_sort() {
    check(Encoding::Unsigned, u8::cmp);
    check(Encoding::Unsigned, u16::cmp);
    check(Encoding::Unsigned, u32::cmp);
    check(Encoding::Unsigned, u64::cmp);
    check(Encoding::Signed, i8::cmp);
    check(Encoding::Signed, i16::cmp);
    check(Encoding::Signed, i32::cmp);
    check(Encoding::Signed, i64::cmp);
    check(Encoding::Float, |&a: &u16, &b| {
        let bfloat = |bits: u16| f32::from_bits(u32::from(bits) << 16);
        bfloat(a).total_cmp(&bfloat(b))
    });
    check(Encoding::Float, f32::total_cmp);
    check(Encoding::Float, f64::total_cmp);
}
