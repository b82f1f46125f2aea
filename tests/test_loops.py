"""Seeded random stencils, scans and batched loops against NumPy, which runs the same Python one step at a time.

The shapes reach every way of running a loop: a state in scalar registers, in vectors, in memory, in two buffers by
turns, and a tile of rows at a time. The values are small whole numbers, so every dtype gives exact results.
"""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

SHAPES = [
    (3,),
    (7,),
    (13,),
    (33,),
    (701,),
    (3, 3),
    (2, 9),
    (5, 4),
    (37, 3),
    (101, 3),
    (2, 67, 5),
    (45, 47),
    (9, 11, 13),
]
BATCH_SHAPES = [(3001,), (1001, 2), (601, 5), (203, 19), (67, 3, 3), (48, 70)]


def assign(array, where, values):
    if isinstance(array, jax.Array):
        return array.at[where].set(values)
    array = array.copy()
    array[where] = values
    return array


def draw_move(dice, shape, axes):
    """A function of the array module, two arrays and the trip, that mixes elements along `axes` alone."""
    pointwise = [
        lambda xp, x, y, trip: x + y,
        lambda xp, x, y, trip: xp.where(x > y, x, y * 2),
        lambda xp, x, y, trip: x - xp.asarray(trip % 3).astype(x.dtype),
    ]
    if not axes:
        return dice.choice(pointwise)
    axis = dice.choice(axes)
    length = shape[axis]
    shift, width, mode = dice.randint(-length, length), dice.randint(1, min(3, length - 1)), dice.randrange(3)

    def along(index):
        return (slice(None),) * axis + (index,)

    def padded(xp, x, y, trip):
        widths = [(width, width) if other == axis else (0, 0) for other in range(x.ndim)]
        wide = xp.pad(x, widths, mode=["constant", "wrap", "reflect"][mode])
        return wide[along(slice(length))] + wide[along(slice(-length, None))]

    def interior(xp, x, y, trip):
        return assign(x, along(slice(1, None)), x[along(slice(-1))] + y[along(slice(1, None))])

    def columns(xp, x, y, trip):
        return xp.stack([x[along((at + shift) % length)] - y[along(at)] * at for at in range(length)], axis) + y

    def positions(xp):
        return xp.arange(length).reshape([-1 if other == axis else 1 for other in range(len(shape))])

    moves = [
        padded,
        interior,
        lambda xp, x, y, trip: xp.roll(x, shift, axis) + xp.roll(x, width, axes[0]),
        lambda xp, x, y, trip: xp.roll(xp.roll(x, shift, axis), -width, axis),
        lambda xp, x, y, trip: xp.roll(x, trip, axis),
        lambda xp, x, y, trip: xp.flip(x, axis) - y,
        lambda xp, x, y, trip: x + x.max(axis, keepdims=True),
        lambda xp, x, y, trip: x + xp.argmax(y, axis, keepdims=True).astype(x.dtype),
        lambda xp, x, y, trip: x * 2 + (positions(xp) * 3 % 5).astype(x.dtype),
        lambda xp, x, y, trip: assign(x, along(slice(mode % 2, None, 2)), y[along(slice(mode % 2, None, 2))]),
        lambda xp, x, y, trip: assign(x, along(trip % length), y[along(0)]),
        lambda xp, x, y, trip: x[along(xp.arange(length) - width)],
        lambda xp, x, y, trip: xp.where(positions(xp) + mode <= trip, x, y),
        lambda xp, x, y, trip: xp.concatenate([y[along(slice(-width, None))], x[along(slice(width, None))] * 2], axis),
    ]
    short = [columns, columns, lambda xp, x, y, trip: xp.sort(x + y, axis)] if length <= 9 else []
    return dice.choice(moves + short + pointwise)


def draw_step(dice, shape, axes):
    moves = [draw_move(dice, shape, axes) for _ in range(dice.randint(1, 3))]
    arrangement = dice.randrange(4)

    def step(xp, state, trip):
        before, now = state
        new = now
        for move in moves:
            new = move(xp, new, before, trip) % 7
        return [(now, new), (before, new), (new, now), (new, before)][arrangement]

    return step


@pytest.mark.parametrize("seed", range(120))
def test_a_loop_agrees_with_numpy(seed):
    dice, is_batched = random.Random(seed), seed % 3 == 0
    shape = dice.choice(BATCH_SHAPES if is_batched else SHAPES)
    step = draw_step(dice, shape, list(range(is_batched, len(shape))))
    dtype = dice.choice([np.int32, np.int8, np.float32, np.float64])
    first, trips, reverse = dice.randrange(3), dice.randint(60, 63) if is_batched else dice.randint(1, 6), seed % 2 == 0
    *start, inputs = (np.random.default_rng(seed + n).integers(0, 7, (trips, *shape)).astype(dtype) for n in range(3))
    start, kind = (start[0][0], start[1][0]), dice.choice(["scan", "scan", "counted", "dynamic"])

    def scan_step(xp, carry, row):
        state, trip = carry
        return (step(xp, (state[0] + row, state[1]), trip), trip + 1), state[1]

    def program(start, inputs, end):
        if kind == "scan":
            return lax.scan(lambda carry, row: scan_step(jnp, carry, row), (start, first), inputs, reverse=reverse)
        end = end if kind == "dynamic" else first + trips
        return lax.while_loop(lambda s: s[1] < end, lambda s: (step(jnp, *s), s[1] + 1), (start, first))

    expected, outputs = (start, first), np.empty_like(inputs)
    for row in reversed(range(trips)) if reverse else range(trips):
        if kind == "scan":
            expected, outputs[row] = scan_step(np, expected, inputs[row])
        else:
            expected = (step(np, *expected), expected[1] + 1)
    with jax.enable_x64(dtype == np.float64):
        actual = jax.jit(program)(start, inputs, first + trips)
    jax.tree.map(np.testing.assert_array_equal, actual, (expected, outputs) if kind == "scan" else expected)


@pytest.mark.parametrize("seed", range(24))
def test_a_vmapped_while_loop_agrees_with_numpy(seed):
    """Rows far apart make different numbers of trips, so tiles stop at different times."""
    dice = random.Random(seed)
    shape, dtype = dice.choice(BATCH_SHAPES), dice.choice([np.int32, np.int8, np.float32])
    step = draw_step(dice, shape, list(range(1, len(shape))))
    start = tuple(np.random.default_rng(seed).integers(0, 7, (2, *shape)).astype(dtype))
    ends = (np.arange(shape[0]) * 9 // shape[0] + np.arange(shape[0]) % 2).astype(np.int32)
    limit, keeps_count = dice.choice([5, 100]), seed % 4 == 0

    def trip(xp, carry):
        state, counts, count = carry
        mask = (counts < ends).reshape(-1, *[1] * (len(shape) - 1))
        state = tuple(xp.where(mask, new, old) for new, old in zip(step(xp, state, count), state, strict=True))
        return state, xp.where(counts < ends, counts + 1, counts), count + 1

    def goes_on(carry):
        return (carry[1] < ends).any() & (carry[2] < limit)

    expected = initial = (start, np.zeros_like(ends), 0)
    while goes_on(expected):
        expected = trip(np, expected)
    program = jax.jit(lambda carry: lax.while_loop(goes_on, lambda own: trip(jnp, own), carry)[: 2 + keeps_count])
    jax.tree.map(np.testing.assert_array_equal, program(initial), expected[: 2 + keeps_count])


@pytest.mark.parametrize("seed", range(24))
def test_a_map_agrees_with_numpy(seed):
    """Its trips are shared among threads, each of which has temporaries of its own."""
    dice = random.Random(seed)
    shape, dtype = dice.choice(SHAPES), dice.choice([np.int32, np.int8, np.float32])
    step, trips = draw_step(dice, shape, list(range(len(shape)))), 5 + 100_000 // int(np.prod(shape) + 150)
    rows = (*np.random.default_rng(seed).integers(0, 7, (2, trips, *shape)).astype(dtype), np.arange(trips))
    expected = np.stack([step(np, (x, y), trip) for x, y, trip in zip(*rows, strict=True)], 1)
    program = jax.jit(lambda rows: lax.scan(lambda _, r: (None, step(jnp, r[:2], r[2])), None, rows, reverse=seed < 8))
    np.testing.assert_array_equal(program(rows)[1], expected)


@pytest.mark.parametrize("seed", range(16))
def test_nested_batched_loops_agree_with_numpy(seed):
    dice = random.Random(seed)
    shape, dtype = dice.choice([*BATCH_SHAPES, (32, 40)]), dice.choice([np.int32, np.int8, np.float32])
    inner, outer = (draw_step(dice, shape, list(range(1, len(shape)))) for _ in range(2))
    start = tuple(np.random.default_rng(seed).integers(0, 7, (2, *shape)).astype(dtype))

    def trips(trip):
        return trip % 4 if seed % 2 else 3

    def step(trip, state):
        return outer(jnp, lax.fori_loop(0, trips(trip), lambda at, own: inner(jnp, own, at), state), trip)

    expected = start
    for trip in range(30):
        for at in range(trips(trip)):
            expected = inner(np, expected, at)
        expected = outer(np, expected, trip)
    jax.tree.map(np.testing.assert_array_equal, jax.jit(lambda own: lax.fori_loop(0, 30, step, own))(start), expected)


BATCHED_AHEAD = {
    "dots": lambda x, w: (x @ w).T @ (w @ x.T).T + jnp.einsum("ij,jk->jki", w, w)[:, :, 0] * (x.T @ x),
    "folds": lambda x, w: jnp.pad(lax.cumsum(jnp.exp(x), 1), ((1, 0), (0, 1)))[::-1] + jnp.tanh(x).max(),
    "windows": lambda x, w: lax.reduce_window(jnp.sin(x), -jnp.inf, lax.max, (2, 3), (1, 2), "VALID"),
    "library": lambda x, w: jnp.linalg.solve(w + 9 * jnp.eye(12), jnp.fft.fft(x).real.T) + jnp.sort(x.ravel())[5],
    "complex": lambda x, w: lax.linalg.triangular_solve(w * 1j + 9 * jnp.eye(12), jnp.fft.fft(x), lower=True),
    "random": lambda x, w: jax.random.normal(jax.random.key(x.argmax()), (5,)),
}


@pytest.mark.parametrize("name", BATCHED_AHEAD)
@pytest.mark.parametrize("reverse", [False, True])
def test_work_that_is_batched_ahead_of_a_scan_agrees_with_xla(name, reverse):
    def program(xs, w):
        def step(total, x):
            y = BATCHED_AHEAD[name](x, w)
            return total / 2 + y, (y, total)

        return lax.scan(step, jnp.zeros_like(BATCHED_AHEAD[name](xs[0], w)), xs, reverse=reverse)

    rng = np.random.default_rng(0)
    arguments = (rng.standard_normal((21, 3, 12), np.float32), rng.standard_normal((12, 12), np.float32))
    # Op by op, because the XLA of JAX 0.10.2 fails on an FFT that it has compiled with a triangular solve.
    with jax.default_device(jax.devices("cpu")[0]), jax.disable_jit():
        expected = program(*jax.device_put(arguments))
    for actual, wanted in zip(*map(jax.tree.leaves, (jax.jit(program)(*arguments), expected)), strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5 * np.abs(wanted).max())


def test_a_batched_loop_runs_in_several_chunks():
    """There is more work than one chunk may hold, and the counter and a shared sum come out with the rows."""

    def step(state):
        rows, total, trip = state
        return rows * 5 + total, total + trip, trip + 1

    rows, trips = np.arange(100_003, dtype=np.uint32), 5000
    loop = jax.jit(lambda rows, end: lax.while_loop(lambda s: s[2] < end, step, (rows, np.uint32(1), np.uint32(0))))
    scale, offset, total = 1, 0, 1
    for trip in range(trips):
        scale, offset, total = scale * 5 % 2**32, (offset * 5 + total) % 2**32, total + trip
    expected = (rows * np.uint32(scale) + np.uint32(offset), total, trips)
    jax.tree.map(np.testing.assert_array_equal, loop(rows, np.uint32(trips)), expected)


@pytest.mark.parametrize("shape", [(23,), (7, 5), (23, 3), (7, 5, 8), (3, 4, 5)])
@pytest.mark.parametrize("coordinates", [1, 2])
@pytest.mark.parametrize(("dtype", "index_dtype"), [("float32", "int32"), ("float64", "int64"), ("int8", "int16")])
def test_colliding_updates_apply_in_order(shape, coordinates, dtype, index_dtype):
    rng, coordinates = np.random.default_rng(0), min(coordinates, len(shape))
    indices = tuple(rng.integers(-extent, extent + 2, 203).astype(index_dtype) for extent in shape[:coordinates])
    updates = rng.integers(-9, 9, (203, *shape[coordinates:])).astype(dtype)

    def program(indices, updates):
        target = jnp.zeros(shape, dtype).at[indices]
        return target.add(updates * 2, mode="drop"), target.set(updates, mode="drop")

    sums, latest = np.zeros((2, *shape), dtype)
    for *index, update in zip(*indices, updates, strict=True):
        if all(np.less(index, shape[:coordinates])):
            sums[tuple(index)], latest[tuple(index)] = np.add(sums[tuple(index)], update * 2), update
    with jax.enable_x64():
        jax.tree.map(np.testing.assert_array_equal, jax.jit(program)(indices, updates), (sums, latest))


@pytest.mark.parametrize("length", [2, 5, 8, 13, 24, 25])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint32])
def test_short_rows_sort_stably(length, dtype):
    values = np.array([-np.inf, -2, -0.0, 0, 1, 3, np.nan]) if np.issubdtype(dtype, np.floating) else np.arange(-2, 3)
    rows, others = np.random.default_rng(length).choice(values, (2, 67, length)).astype(dtype)

    def program(rows, others):
        return jnp.argsort(rows), jnp.lexsort((rows, others)), lax.top_k(jnp.nan_to_num(rows) + 1, 2)[1]

    with jax.enable_x64():
        order, both, greatest = jax.jit(program)(rows, others)
    np.testing.assert_array_equal(order, np.argsort(rows, stable=True))
    np.testing.assert_array_equal(both, np.lexsort((rows, others)))
    np.testing.assert_array_equal(greatest, np.argsort(-(np.nan_to_num(rows) + 1).astype(float), stable=True)[:, :2])
