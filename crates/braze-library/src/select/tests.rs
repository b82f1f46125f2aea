use super::*;
use crate::pools::{TEST_THREADS, TestPools};
use crate::simd::with_each_instruction_set;
use crate::sort::tests::{DISTRIBUTIONS, draw};

#[test]
fn a_rank_is_where_a_stable_sort_puts_it() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in [1, 2, 96, 97, 130, 1001, 20_000] {
        for distribution in 0..DISTRIBUTIONS {
            let wide: Vec<u64> = (0..2 * length).map(|at| draw(&mut random, distribution, at)).collect();
            let narrow: Vec<u32> = wide.iter().map(|&key| key as u32).collect();
            let ends = [-1, 0, 1, length as i32 - 2, length as i32 - 1, i32::MAX];
            let ranks: Vec<i32> = (0..94).map(|_| random.i32(0..length as i32)).chain(ends).collect();
            for keys in [Key::U32(&narrow), Key::U64(&wide)] {
                let expected = ranks.chunks(50).enumerate().flat_map(|(row, ranks)| {
                    let mut order: Vec<i32> = (0..length as i32).collect();
                    order.sort_by_key(|&position| keys.at(row * length + position as usize));
                    ranks.iter().map(move |&rank| order[rank.clamp(0, length as i32 - 1) as usize])
                });
                let expected: Vec<i32> = expected.collect();
                with_each_instruction_set(|| {
                    let mut positions = vec![-1; ranks.len()];
                    select(keys, length, &ranks, &mut positions, &TestPools::new(2)).unwrap();
                    assert_eq!(positions, expected, "{length} keys, drawn as {distribution}");
                });
            }
        }
    }
}

fn check_long_row(wide: &[u64], ranks: &[i32]) {
    let narrow: Vec<u32> = wide.iter().map(|&key| key as u32).collect();
    for keys in [Key::U32(&narrow), Key::U64(wide)] {
        let mut order: Vec<i32> = (0..wide.len() as i32).collect();
        order.sort_by_key(|&position| keys.at(position as usize));
        let expected: Vec<i32> = ranks.iter().map(|&rank| order[rank as usize]).collect();
        for pools in TEST_THREADS.map(TestPools::new) {
            let (mut together, mut singly) = (vec![-1; ranks.len()], vec![-1; ranks.len()]);
            select(keys, wide.len(), ranks, &mut together, &pools).unwrap();
            for (rank, position) in ranks.chunks(1).zip(singly.chunks_mut(1)) {
                select(keys, wide.len(), rank, position, &pools).unwrap();
            }
            assert_eq!([&together, &singly], [&expected; 2], "{} keys on {} threads", wide.len(), pools.threads);
        }
    }
}

#[test]
fn threads_share_the_search_of_a_long_row() {
    let mut random = fastrand::Rng::with_seed(2);
    for length in [long_row::LEAST_LENGTH - 1, long_row::LEAST_LENGTH, 270_001] {
        for distribution in 0..DISTRIBUTIONS {
            let keys: Vec<u64> = (0..length).map(|at| draw(&mut random, distribution, at)).collect();
            check_long_row(&keys, &[0, random.i32(0..length as i32), length as i32 - 1]);
        }
    }
}

#[test]
fn a_long_row_is_searched_whatever_its_sample_says() {
    let (mut random, length) = (fastrand::Rng::with_seed(3), 270_001);
    // Each bound misses, and then much of the row is left for another round. Two values stall the filter.
    for (sampled, others) in [(0..9, 9..1 << 20), (1 << 19..1 << 20, 0..1 << 20), (0..2, 0..2)] {
        let mut keys: Vec<u64> = (0..length).map(|_| random.u64(others.clone())).collect();
        (0..4096).for_each(|step| keys[sample::position(step, length)] = random.u64(sampled.clone()));
        check_long_row(&keys, &[70_000, 135_000]);
    }
}
