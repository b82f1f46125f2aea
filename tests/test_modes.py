"""Arithmetic modes, and Graphcore's names for them."""

import braze
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal
from support import trap_of

f16, f32, INF, NAN = np.float16, np.float32, np.inf, np.nan

IPU_TABLE = [
    (lax.div, f16(1), f16(1), 1, False),
    (lax.div, f16(8), f16(2), 4, False),
    (lax.div, f16(8), f16(0), NAN, True),
    (lax.div, f32(8), f32(0), INF, True),
    (lax.mul, f16(65504), f16(10), 65504, True),
    (lax.add, np.int32(2**31 - 1), np.int32(1), -(2**31), True),
    (lambda a, b: jnp.add(a, b).astype("int32"), f32(2**31 - 1), f32(1), -(2**31), True),
]
WAYS = {
    "eager": lambda function, *operands: function(*operands),
    "jitted": lambda function, *operands: jax.jit(function)(*operands),
    "constant": lambda function, *operands: jax.jit(lambda: function(*operands))(),
}


@pytest.mark.parametrize("call", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize(("function", "a", "b", "expected", "raises"), IPU_TABLE)
def test_the_ipu_table(call, function, a, b, expected, raises):
    with braze.ipu_floating_point():
        assert_array_equal(call(function, a, b), expected)
    with braze.ipu_floating_point(inv=True, div0=True, oflo=True, nanoo=True):
        if raises:
            trap_of(call, function, a, b)
        else:
            assert call(function, a, b) == expected


def test_inv_fires_on_a_nan_operand():
    with braze.ipu_floating_point(inv=True):
        assert trap_of(jax.jit(lax.add), f32(NAN), f32(1)).startswith("invalid value in add")
        with braze.errstate(invalid="raise"):
            assert np.isnan(lax.add(f32(NAN), f32(1)))


def test_nanoo_counts_as_invalid():
    with braze.ipu_floating_point(nanoo=True):
        assert np.isnan(lax.mul(f16(65504), f16(10)))
    with braze.ipu_floating_point(inv=True, nanoo=True):
        assert trap_of(lax.mul, f16(65504), f16(10)).startswith("invalid value in multiply of float16")
    with braze.ipu_floating_point(inv=True):
        assert lax.mul(f16(65504), f16(10)) == 65504


@pytest.mark.parametrize(
    ("mode", "too_large", "exact"), [("inf", INF, INF), ("nan", NAN, NAN), ("saturate", 65504, NAN)]
)
def test_half_overflow(mode, too_large, exact):
    @jax.jit
    def function(x):
        overflows = [
            x * 10,
            -x - x,
            jnp.exp(x),
            (x.astype(f32) * 2).astype(f16),
            x @ x,
            lax.reduce(x, f16(0), lax.add, [0]),
        ]
        return [y.ravel()[0] for y in overflows], [8 / (x - x), jnp.log(x - x), x + INF], [x / 2, x.astype(f32) * 1e38]

    with braze.float_mode(half_overflow=mode):
        overflows, infinities, others = function(np.full(11, 60000, f16))
    assert_array_equal(overflows, np.array([1, -1, 1, 1, 1, 1]) * too_large)
    assert_array_equal(np.array(infinities)[:, 0], [exact, -exact, exact])
    assert_array_equal(np.array(others)[:, 0], [30000, INF])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_flushing(x64, dtype):
    least = np.array([1, -1], jnp.dtype(dtype)) * jnp.finfo(dtype).smallest_normal
    function = jax.jit(lambda normal, subnormal: (normal / 2, subnormal * 4, normal * 2, subnormal[::-1]))
    with braze.float_mode(flush_subnormals=True):
        written, read, normal, moved = map(np.asarray, function(least, least / 2))
    assert written.tobytes() == read.tobytes() == (least * 0).tobytes()
    assert_array_equal([normal, moved], [least * 2, -least / 2])
    assert_array_equal(function(least, least / 2)[:2], [least / 2, least * 2])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("share", [0, 0.1, 0.75])
@pytest.mark.parametrize("sign", [1, -1])
def test_stochastic_rounding_is_unbiased(dtype, share, sign):
    count, step = 100_000, float(jnp.finfo(dtype).eps)
    with braze.float_mode(stochastic_rounding=3):
        rounded = np.asarray(jnp.full(count, sign * (1 + share * step), f32).astype(dtype), float)
    assert set(sign * rounded) <= {1, 1 + step}
    assert abs(np.mean(sign * rounded > 1) - share) <= 4 * np.sqrt(share * (1 - share) / count)


OWN_BODIES = {
    "scatter": lambda x, step: x.at[np.arange(len(x))].subtract(-step),
    "apply": lambda x, step: x.at[np.arange(len(x))].apply(lambda y: jnp.where(y > 0, y + 0.25, y)),
    "reduce": lambda x, step: lax.reduce(
        jnp.stack([x, jnp.full_like(x, step)]), f16(0), lambda a, b: jnp.abs(a) + jnp.abs(b), (0,)
    ),
}


@pytest.mark.parametrize("function", OWN_BODIES.values(), ids=OWN_BODIES)
def test_an_op_with_a_body_of_its_own_is_unbiased(function):
    count, share = 20_000, 1 / 8
    with braze.float_mode(stochastic_rounding=5):
        rounded = np.asarray(jax.jit(function)(np.full(count, 2048, f16), f16(0.25)), float)
    assert set(rounded) == {2048, 2050}
    assert abs(np.mean(rounded > 2048) - share) <= 4 * np.sqrt(share * (1 - share) / count)


def test_each_trip_draws_afresh():
    total = jax.jit(lambda x: lax.fori_loop(0, 4000, lambda _, total: total + x, jnp.full(64, 2048, f16)))
    assert_array_equal(total(f16(0.25)), 2048)
    with braze.float_mode(stochastic_rounding=0):
        sums = np.asarray(total(f16(0.25)), float)
    # Each sum has 4000 chances of one in eight to gain 2, so its deviation is 42.
    assert abs(sums.mean() - 3048) < 25 and 25 < sums.std() < 60


def two_calls(mode):
    function = jax.jit(lambda x: (x.astype(f16), x * 3))
    with mode:
        return [np.asarray(function(np.full(400_000, 1.0004, f32))[0]).tobytes() for _ in range(2)]


def test_each_call_draws_afresh_and_a_seed_repeats_them(monkeypatch):
    first, second = two_calls(braze.float_mode(stochastic_rounding=0))
    assert first != second
    assert first not in two_calls(braze.float_mode(stochastic_rounding=1))
    braze.float_mode(stochastic_rounding=0)
    assert two_calls(braze.ipu_floating_point(esr=True)) == [first, second]
    for threads in "1", "7":
        monkeypatch.setenv("BRAZE_NUM_THREADS", threads)
        assert two_calls(braze.float_mode(stochastic_rounding=0)) == [first, second]


def test_traps_change_no_draw():
    function = jax.jit(lambda x: jnp.where(x > 0, jnp.log(x), 0) / 3)
    x = np.linspace(-1, 9, 999, dtype=f16)
    results = []
    for action in "ignore", "raise":
        with braze.float_mode(stochastic_rounding=5), braze.errstate(all=action):
            results.append([np.asarray(function(x)) for _ in range(2)])
    assert_array_equal(*results)


def test_modes_nest_and_end():
    @jax.jit
    def function(x):
        with braze.float_mode(half_overflow="nan"):
            inside = x * 10
        with braze.float_mode(flush_subnormals=True):
            return inside, x * 10

    assert_array_equal(function(f16(60000)), [NAN, INF])
    with braze.float_mode(half_overflow="saturate"):
        assert_array_equal(function(f16(60000)), [NAN, 65504])


@pytest.mark.parametrize(
    "setting", [{"half_overflow": "clamp"}, {"stochastic_rounding": -1}, {"stochastic_rounding": True}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        braze.float_mode(**setting)


@pytest.mark.parametrize("call", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("nanoo", [False, True])
def test_a_conversion_keeps_an_infinity_that_it_is_given(call, nanoo):
    x = f16([1, 2])
    with braze.ipu_floating_point(inv=True, div0=True, oflo=True, nanoo=nanoo):
        assert_array_equal(call(lambda x: jnp.where(x > 1, x, -INF), x), [-INF, 2])
        assert_array_equal(call(lambda x: jnp.clip(x, 0, INF), x), x)
        assert "in add" in trap_of(call, lax.add, f16(INF), f16(1))
    with braze.ipu_floating_point(nanoo=nanoo):
        assert_array_equal(call(lambda x: jnp.asarray(x).astype(f16), f32([INF, 1e6])), [INF, NAN if nanoo else 65504])
        assert np.isnan(call(jnp.dot, f16([INF, 1]), x))


def test_esr_draws_afresh_each_time_that_it_is_entered():
    def step():
        with braze.ipu_floating_point(esr=True):
            return np.asarray(jnp.ones(200, f16) + f16(2**-11))

    assert (step() != step()).any()
