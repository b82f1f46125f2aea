use super::*;
use crate::pools::{TEST_THREADS, TestPools};
use crate::simd::with_each_instruction_set;
use crate::word::Word;
use bytemuck::{cast_slice, cast_slice_mut};
use fastrand::Rng;

pub const DISTRIBUTIONS: usize = 11;
const MOSTLY_CONSTANT: usize = 9;

pub fn draw(random: &mut Rng, distribution: usize, position: usize) -> u64 {
    match distribution {
        0 => random.u64(..),
        1 => random.u64(..5),
        2 => 77,
        3 => position as u64,
        4 => !(position as u64 / 3),
        5 => random.u64(..) >> random.u32(..64),
        6 => random.u64(..3) << 62 | random.u64(..1000),
        7 => (1 << 63) - 500 + random.u64(..1000),
        8 => u64::MAX - random.u64(..3000),
        MOSTLY_CONSTANT if random.u32(..50) > 0 => 1 << 20,
        MOSTLY_CONSTANT => random.u64(..1 << 21),
        _ => (random.f32().to_bits()).into(),
    }
}

/// Gives the position from which each element came, having checked that arrays of every width went the same way.
fn permutation(rows: usize, length: usize, run: impl FnOnce(Sort<'_, '_>) -> Result<()>) -> Vec<usize> {
    let positions: Vec<usize> = (0..rows * length).collect();
    let low_bytes = |positions: &[usize], size: usize| -> Vec<u8> {
        positions.iter().flat_map(|position| position.to_le_bytes().into_iter().take(size)).collect()
    };
    let mut narrow = [1, 2, 4].map(|size| (size, low_bytes(&positions, size), vec![0; size * positions.len()]));
    let mut sorted = vec![0; positions.len()];
    let mut outputs: Vec<_> =
        narrow.iter_mut().map(|(size, input, output)| Permuted::new(*size, input, output)).collect();
    outputs.push(Permuted::new(8, cast_slice(&positions), cast_slice_mut(&mut sorted)));
    run(Sort { rows, length, outputs: &mut outputs }).unwrap();
    assert!(narrow.iter().all(|(size, _, output)| *output == low_bytes(&sorted, *size)));
    sorted
}

fn stable_order(length: usize, keys: &[Vec<u64>]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..keys[0].len()).collect();
    let of = |position: usize| keys.iter().map(move |key| key[position]);
    order.chunks_mut(length).for_each(|row| row.sort_by(|&a, &b| of(a).cmp(of(b))));
    order
}

fn check_keys(random: &mut Rng, rows: usize, length: usize, distributions: &[usize]) {
    let mut wide: Vec<Vec<u64>> =
        distributions.iter().map(|&kind| (0..rows * length).map(|at| draw(random, kind, at)).collect()).collect();
    let mut narrow = Vec::new();
    for key in &mut wide {
        narrow.push(random.bool().then(|| {
            key.iter_mut().for_each(|value| *value &= u64::from(u32::MAX));
            key.iter().map(|&value| value as u32).collect::<Vec<_>>()
        }));
    }
    let keys: Vec<Key> =
        wide.iter().zip(&narrow).map(|(wide, narrow)| narrow.as_deref().map_or(Key::U64(wide), Key::U32)).collect();
    let pools = TestPools::new(random.usize(1..5));
    let expected = stable_order(length, &wide);
    with_each_instruction_set(|| {
        let actual = permutation(rows, length, |sort| sort_by_keys(sort, &keys, &pools));
        assert!(actual == expected, "{rows} rows of {length}, drawn as {distributions:?}");
    });
}

#[test]
fn keys_sort_as_the_standard_stable_sort_does() {
    let mut random = Rng::with_seed(1);
    for length in [1, 2, 9, 20, 33, 48, 50, 64, 100, 256, 257, 900, 2047, 2048, 4096, 4097, 20_000, 140_000] {
        for first in (0..DISTRIBUTIONS).cycle().take(DISTRIBUTIONS * if length > 20_000 { 2 } else { 6 }) {
            let distributions = [first, random.usize(..DISTRIBUTIONS), random.usize(..DISTRIBUTIONS)];
            let (rows, keys) = (random.usize(1..=2), random.usize(1..=3));
            check_keys(&mut random, rows, length, &distributions[..keys]);
        }
    }
}

#[test]
fn long_rows_of_different_kinds_are_partitioned_together() {
    let mut random = Rng::with_seed(7);
    for (rows, length) in [(5, 16_383), (5, 16_384), (36, 16_400), (37, 16_400), (21, 131_073)] {
        let mut key = || -> Vec<u64> {
            let kinds: Vec<usize> = (0..rows).map(|_| random.usize(..DISTRIBUTIONS + 4)).collect();
            // Many are constant or in order, so that rows need different keys, or none.
            let kind =
                |at: usize| if kinds[at / length] < DISTRIBUTIONS { kinds[at / length] } else { 2 + at / length % 2 };
            (0..rows * length).map(|at| draw(&mut random, kind(at), at)).collect()
        };
        let wide = [key(), key()];
        let (keys, expected) = (wide.each_ref().map(|key| Key::U64(key)), stable_order(length, &wide));
        for pools in TEST_THREADS.map(TestPools::new) {
            let actual = permutation(rows, length, |sort| sort_by_keys(sort, &keys, &pools));
            assert!(actual == expected, "{rows} rows of {length} on {} threads", pools.threads);
        }
    }
}

#[test]
fn a_long_row_is_sorted_for_one_pair_out_of_order() {
    for position in [0, 4094, 4095, 4096, 8191, 8192, 19_998] {
        let mut key: Vec<u64> = (0..20_000).collect();
        key.swap(position, position + 1);
        let actual = permutation(1, key.len(), |sort| sort_by_keys(sort, &[Key::U64(&key)], &TestPools::new(2)));
        assert!(actual == stable_order(key.len(), &[key]), "at {position}");
    }
}

#[test]
fn an_array_that_encodes_its_key_sorts_as_any_other() {
    fn check<K: Word>(random: &mut Rng, rows: usize, length: usize, distribution: usize, as_key: fn(&[K]) -> Key<'_>) {
        let word = |bits: u64| bytemuck::pod_read_unaligned::<K>(&bits.to_le_bytes()[..size_of::<K>()]);
        let keys: Vec<K> = (0..rows * length).map(|at| word(draw(random, distribution, at))).collect();
        let [high, low] = random.choice([[K::TOP_BIT, K::MAX], [K::TOP_BIT; 2], [K::MIN; 2]]).unwrap();
        let mut elements: Vec<K> = keys.iter().map(|&key| key ^ if key >= K::TOP_BIT { high } else { low }).collect();
        let (order, mut output) = (stable_order(length, &[keys.iter().map(|&key| key.into()).collect()]), keys.clone());
        #[cfg(target_arch = "x86_64")]
        assert_eq!(
            by_value::sort(as_key(&keys), Some(cast_slice(&elements)), cast_slice_mut(&mut output), &TestPools::new(2)),
            crate::simd::has_avx512()
        );
        // The second time, one element is not what its key says, as a -0 is not.
        for _ in 0..2 {
            let expected: Vec<K> = order.iter().map(|&position| elements[position]).collect();
            for threads in [1, 2, 6, 7, 37].into_iter().take(if length > 10_000 { 5 } else { 1 }) {
                output.fill(K::MIN);
                let outputs = &mut [Permuted::new(size_of::<K>(), cast_slice(&elements), cast_slice_mut(&mut output))];
                sort_by_keys(Sort { rows, length, outputs }, &[as_key(&keys)], &TestPools::new(threads)).unwrap();
                assert!(output == expected, "{rows} rows of {length}, drawn as {distribution}, on {threads} threads");
            }
            let odd = &mut elements[random.usize(..rows * length)];
            *odd = *odd ^ K::TOP_BIT;
        }
    }
    let mut random = Rng::with_seed(8);
    for length in (1..600).chain([4096, 4097, 20_000, 140_000]) {
        for distribution in (0..DISTRIBUTIONS).filter(|kind| length > 600 || (length + kind) % 4 == 0) {
            let rows = random.usize(1..=2);
            check(&mut random, rows, length, distribution, |keys| Key::U32(keys));
            check(&mut random, rows, length, distribution, |keys| Key::U64(keys));
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_quicksort_that_runs_out_of_depth_still_sorts() {
    let mut random = Rng::with_seed(9);
    for depth in (0..3).filter(|_| crate::simd::has_avx512()) {
        let mut words: Vec<u32> = (0..5000).map(|_| random.u32(..)).collect();
        let mut expected = words.clone();
        expected.sort();
        // SAFETY: the processor has the features.
        unsafe { quick::sort_to_depth(&mut words, depth) };
        assert_eq!(words, expected);
    }
}

#[test]
fn groups_are_those_of_a_stable_sort() {
    let mut random = Rng::with_seed(10);
    for (rows, length) in [(1, 1), (3, 700), (1, 8191), (1, 8192), (2, 30_000), (1, 600_000)] {
        for segments in [0, 5, 2047, 2048, 4095, 100_000] {
            let kind = random.usize(..3);
            let mut draw = || match kind {
                0 => random.u32(..=segments),
                1 => random.u32(..) >> random.u32(..32),
                _ => segments / 2,
            };
            let keys: Vec<u32> = (0..rows * length).map(|_| draw()).collect();
            let clamped: Vec<u64> = keys.iter().map(|&key| key.min(segments).into()).collect();
            let sorted = stable_order(length, std::slice::from_ref(&clamped));
            let less = |row: &[usize], segment: u32| row.partition_point(|&at| clamped[at] < segment.into()) as i32;
            let offsets: Vec<i32> =
                sorted.chunks(length).flat_map(|row| (0..=segments).map(|at| less(row, at))).collect();
            let expected = (offsets, sorted.iter().map(|&position| (position % length) as i32).collect::<Vec<_>>());
            for pools in TEST_THREADS.map(TestPools::new) {
                let mut actual = (vec![-1; expected.0.len()], vec![-1; keys.len()]);
                group(&keys, length, &mut actual.0, &mut actual.1, &pools).unwrap();
                assert!(actual == expected, "{rows} rows of {length} keys of {segments} on {} threads", pools.threads);
            }
        }
    }
}

#[test]
fn a_crowded_bucket_is_partitioned_again_until_the_rounds_run_out() {
    let mut random = Rng::with_seed(5);
    for crowded_keys in 1..=4 {
        for last in [0, 2, 3] {
            check_keys(&mut random, 1, 300_000, &[vec![MOSTLY_CONSTANT; crowded_keys], vec![last]].concat());
        }
    }
}

#[test]
fn buckets_of_floats_and_of_periodic_keys_are_even() {
    let (mut random, length) = (Rng::with_seed(6), 1 << 19);
    let floats: Vec<f64> = (0..length).map(|_| -random.f64().ln()).collect();
    let doubles: Vec<u64> = floats.iter().map(|float| float.to_bits()).collect();
    let singles: Vec<u32> = floats.iter().map(|&float| (float as f32).to_bits()).collect();
    let periodic: Vec<u32> = (0..length as u32).map(|position| position % 8192 * 1000).collect();
    for key in [Key::U64(&doubles), Key::U32(&singles), Key::U32(&periodic)] {
        let buckets = partition::partition(&[partition::Row { first: 0, key }], &mut [], &TestPools::new(2)).unwrap();
        let longest = buckets.iter().map(Range::len).max().unwrap();
        assert!(buckets.last().unwrap().end >= length - 1 && longest < length / 40, "a bucket holds {longest}");
    }
}

#[test]
fn ties_through_thousands_of_keys_need_little_stack() {
    check_keys(&mut Rng::with_seed(2), 1, 20, &[vec![2; 30_000], vec![1]].concat());
}

#[test]
fn a_comparator_sorts_stably() {
    let mut random = Rng::with_seed(3);
    for length in (1..40).chain([1000, 8191, 8192, 20_001]) {
        let key: Vec<u64> = (0..5 * length).map(|_| random.u64(..12)).collect();
        let new_comparator = || Ok(|a: usize, b: usize| key[a] < key[b]);
        let expected = stable_order(length, std::slice::from_ref(&key));
        for pools in TEST_THREADS.map(TestPools::new) {
            assert!(permutation(5, length, |sort| sort_by_comparator(sort, new_comparator, &pools)) == expected);
        }
    }
}

#[test]
fn a_comparator_that_is_no_order_still_permutes_each_row() {
    let new_comparator = || {
        let mut random = Rng::with_seed(4);
        Ok(move |_, _| random.bool())
    };
    let mut actual = permutation(3, 777, |sort| sort_by_comparator(sort, new_comparator, &TestPools::new(2)));
    actual.chunks_mut(777).for_each(<[usize]>::sort);
    assert!(actual.into_iter().eq(0..3 * 777));
}

#[test]
fn a_comparator_that_is_no_order_gives_a_long_row_one_permutation_on_any_threads() {
    let new_comparator = || Ok(|a: usize, b: usize| Rng::with_seed((a << 20 | b) as u64).bool());
    let run =
        |threads| permutation(1, 10_001, |sort| sort_by_comparator(sort, new_comparator, &TestPools::new(threads)));
    let [mut alone, two, many] = TEST_THREADS.map(run);
    assert!(alone == two && alone == many);
    alone.sort();
    assert!(alone.into_iter().eq(0..10_001));
}

#[test]
fn a_lack_of_memory_is_an_error() {
    for length in [10, 1 << 17] {
        let sort = Sort { rows: 1, length, outputs: &mut [] };
        let key: Vec<u32> = (0..length as u32).rev().collect();
        assert!(sort_by_keys(sort, &[Key::U32(&key)], &TestPools::without_memory()).is_err());
    }
}
