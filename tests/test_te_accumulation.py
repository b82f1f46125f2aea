"""Reductions of tensor expressions against f64, under every kind of schedule, with terms of one sign."""

import contextlib

import jax.numpy as jnp
import numpy as np
import pytest
from braze import te
from numpy.testing import assert_allclose, assert_array_equal

# Adding 512 equal terms one after another is off by 4e-6 in f32, and 1,000 by 1e-5.
TOLERANCE = 6e-6
ROWS = 3


def unscheduled(s, y, x, k):
    return None


def serial(s, y, x, k):
    return s


def vectorized_sum(s, y, x, k):
    s[y].vectorize(k)
    return s


def vectorized_results(s, y, x, k):
    s[y].reorder(k, y.op.axis[0])
    s[y].vectorize(y.op.axis[0])
    return s


def block_in_registers(s, y, x, k):
    outer, inner = s[y].split(k, 4)
    s[y].reorder(outer, inner, y.op.axis[0])
    s[y].unroll(inner)
    s[y].unroll(y.op.axis[0])
    return s


def sum_outermost(s, y, x, k):
    s[y].reorder(k, y.op.axis[0])
    return s


def two_open_loops(s, y, x, k):
    outer, inner = s[y].split(k, 200)
    s[y].reorder(inner, outer, y.op.axis[0])
    return s


def unrolled_around_results(s, y, x, k):
    outer, inner = s[y].split(k, nparts=5)
    s[y].reorder(outer, y.op.axis[0], inner)
    s[y].unroll(outer)
    return s


def parallel_with_uneven_results(s, y, x, k):
    outer, inner = s[y].split(y.op.axis[0], 2)
    s[y].reorder(outer, k, inner)
    s[y].parallel(outer)
    return s


def attached_reader(s, y, x, k):
    copy = s.cache_read(x, "local", [y])
    outer, _ = s[y].split(k, 7)
    s[copy].compute_at(y, outer)
    return s


def cache_write(s, y, x, k):
    local = s.cache_write(y)
    s[local].compute_at(y, y.op.axis[0])
    return s


def rfactor_inner(s, y, x, k):
    s.rfactor(y, s[y].split(k, 8)[1])
    return s


def rfactor_twice(s, y, x, k):
    s.rfactor(y, s[y].split(k, 3)[0])
    s.rfactor(y, s[y].split(s[y].op.reduce_axis[0], nparts=3)[0])
    s.cache_write(y)
    return s


SCHEDULES = [
    unscheduled,
    serial,
    vectorized_sum,
    vectorized_results,
    block_in_registers,
    sum_outermost,
    two_open_loops,
    unrolled_around_results,
    parallel_with_uneven_results,
    attached_reader,
    cache_write,
    rfactor_inner,
    rfactor_twice,
]


def lowered(arrange, shape, dtype, reduce=te.sum, term=lambda x: x):
    x, k = te.placeholder(shape, dtype, name="x"), te.reduce_axis((0, shape[1]))
    y = te.compute(shape[:1], lambda i: reduce(term(x[i, k]), axis=k), name="y")
    return te.lower("f", [x, y], arrange(te.Schedule(y), y, x, k))


def reduced(arrange, terms, **formula):
    result = np.full(len(terms), np.nan, terms.dtype)
    te.build(lowered(arrange, terms.shape, terms.dtype.name, **formula))["f"](terms, result)
    return result.astype(float)


def positive(length, dtype, scale=0.1):
    """Equal terms, whose rounding errors do not cancel; random ones; and integers, of which none may be missed."""
    rng = np.random.default_rng(length)
    return np.stack([np.full(length, scale), rng.uniform(0, scale, length), rng.integers(1, 4, length)]).astype(dtype)


@pytest.mark.parametrize("arrange", SCHEDULES)
@pytest.mark.parametrize("length", [256, 257, 1025, 8200, 16_384, 16_385, 60_001, 1_048_577, 4_000_000])
def test_a_sum_has_the_error_of_blocked_summation(arrange, length):
    terms = positive(length, "float32")
    actual, expected = reduced(arrange, terms), terms.astype(float).sum(1)
    assert_allclose(actual, expected, rtol=TOLERANCE)
    assert actual[2] == expected[2]


@pytest.mark.parametrize("arrange", SCHEDULES)
def test_sums_of_products_and_of_f64(arrange):
    terms = positive(1_000_003, "float32")
    assert_allclose(reduced(arrange, terms, term=lambda x: x * x), (terms.astype(float) ** 2).sum(1), rtol=TOLERANCE)
    terms = positive(1_000_003, "float64")
    assert_allclose(reduced(arrange, terms)[0], 0.1 * 1_000_003, rtol=TOLERANCE * 2**-28)


def assert_rounded_once(actual, exact, dtype):
    low, high = ((exact * (1 + side * TOLERANCE)).astype(dtype).astype(float) for side in (-1, 1))
    assert ((low <= actual) & (actual <= high)).all(), (actual, exact)


@pytest.mark.parametrize("arrange", SCHEDULES)
@pytest.mark.parametrize(
    "dtype, length", [("bfloat16", 5), ("bfloat16", 300), ("bfloat16", 1_000_001), ("float16", 30), ("float16", 17_000)]
)
def test_narrow_sums_are_rounded_once(arrange, dtype, length):
    """Many short rows show a second rounding, and a few long ones a narrow total. Through JAX, the schedule is text."""
    terms = np.concatenate(
        [positive(length, jnp.dtype(dtype), 0.1 + row / 100) for row in range(5 if length < 1000 else 1)]
    )
    actual = lowered(arrange, terms.shape, dtype).to_jax()(terms)
    assert_rounded_once(np.asarray(actual).astype(float), terms.astype(float).sum(1), terms.dtype)


@pytest.mark.parametrize("arrange", SCHEDULES)
def test_narrow_products_are_rounded_once(arrange):
    terms = 1 + positive(50, "float16") / 30
    assert_rounded_once(reduced(arrange, terms, reduce=te.prod), terms.astype(float).prod(1), terms.dtype)


@pytest.mark.parametrize("order", ["ijkl", "jkli", "jikl", "lkij"])
@pytest.mark.parametrize("extents", [(200, 200, 50), (2, 3, 300_000), (70_000, 5, 5), (17, 16, 15)], ids=str)
def test_sums_over_several_axes(extents, order):
    x, axes = te.placeholder((ROWS, *extents)), [te.reduce_axis((0, extent)) for extent in extents]
    y = te.compute((ROWS,), lambda i: te.sum(x[(i, *axes)], axis=axes))
    schedule, loops = te.Schedule(y), dict(zip("ijkl", [*y.op.axis, *axes], strict=True))
    schedule[y].reorder(*(loops[name] for name in order))
    terms, result = positive(np.prod(extents), "float32"), np.empty(ROWS, "float32")
    te.build(te.lower("f", [x, y], schedule))["f"](terms.reshape(x.shape), result)
    assert_allclose(result, terms.astype(float).sum(1), rtol=TOLERANCE)


def take_random_step(rng, schedule, y, copy):
    """`copy` is a stage that `y` reads, which ends up inside one of its loops."""
    loops = schedule[y].leaf_iter_vars
    at = rng.integers(len(loops))
    size = int(rng.choice([2, 3, 5, 8, 100, 300]))
    steps = [
        lambda: schedule[y].split(loops[at], size),
        lambda: schedule[y].split(loops[at], nparts=size),
        lambda: schedule[y].reorder(*(loops[position] for position in rng.permutation(len(loops)))),
        lambda: schedule[y].reorder(*(loops[position] for position in rng.permutation(len(loops)))),
        lambda: schedule[y].fuse(*loops[at : at + 2]),
        lambda: schedule[y].vectorize(loops[at]),
        lambda: schedule[y].parallel(loops[at]),
        lambda: schedule[y].unroll(loops[at]) if loops[at].extent <= 8 else None,
        lambda: schedule[copy].compute_at(y, loops[at]),
    ]
    with contextlib.suppress(ValueError):
        steps[rng.integers(len(steps))]()


@pytest.mark.parametrize("seed", range(60))
def test_random_schedules_count_each_term_once(seed):
    """Small integers make every order exact in f32."""
    rng, dtype = np.random.default_rng(seed), ["float32", "float16"][seed % 2]
    shape = (*rng.integers(1, 20, 2), *rng.permutation([rng.integers(1, 5), rng.choice([70, 300, 2_001, 17_000])]))
    x = te.placeholder(tuple(map(int, shape)), dtype)
    k, m = (te.reduce_axis((0, extent)) for extent in x.shape[2:])
    y = te.compute(x.shape[:2], lambda i, j: te.sum(x[i, j, k, m], axis=[k, m]))
    z = y * 1
    schedule = te.Schedule(z)
    copy = schedule.cache_read(x, "local", [y])
    if seed % 3 == 0:
        schedule[y].compute_at(z, schedule[z].split(z.op.axis[0], 3)[0])
    for _ in range(rng.integers(2, 10)):
        take_random_step(rng, schedule, y, copy)
    terms, result = rng.integers(0, 2, shape).astype(dtype), np.empty(shape[:2], dtype)
    te.build(te.lower("f", [x, z], schedule))["f"](terms, result)
    assert_array_equal(result, terms.sum((2, 3), dtype=float).astype(dtype), str(schedule))
