"""Which partitioner takes a program, and that both are right. `test_devices.py` runs these with four devices."""

import concurrent.futures
import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from braze import _native, _partitioning
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from meshes import COUNT, by_rows, check, is_split, line, normal, put, square

SEEDS = range(int(os.environ.get("SHARDING_SEEDS", 30)))


@pytest.fixture
def without_xla(monkeypatch):
    def refuse(*_):
        raise AttributeError("it is gone")

    monkeypatch.setattr(_partitioning, "_partition", refuse)


def exchanges(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().as_text().count("Exchange")


@pytest.mark.parametrize("dtype", ["float32", "float8_e4m3fn"], ids=["by the shortcut", "the ordinary way"])
def test_manual_programs_need_nothing_from_xla(without_xla, caplog, dtype):
    x = np.arange(8, dtype=np.float32).reshape(COUNT, 2)
    swap = lambda rows: lax.ppermute(rows, "d", [(0, 1), (1, 0), (2, 3), (3, 2)]).astype(dtype)  # noqa: E731
    for result in jax.pmap(swap, axis_name="d")(x), by_rows(swap)(x), by_rows(swap)(put(x, line(), "d")):
        assert [shard.data.size for shard in result.addressable_shards] == [2] * COUNT
        np.testing.assert_array_equal(np.asarray(result).astype(np.float32), x[[1, 0, 3, 2]])
    assert not caplog.records


@pytest.mark.parametrize("divide", [by_rows, jax.jit], ids=["manual", "automatic"])
def test_every_narrow_float_can_be_sharded(caplog, divide):
    dtypes = [getattr(jnp, name) for name in dir(jnp) if name.startswith(("float4_", "float8_"))]
    x = np.float32([0.5, 1, 2, 4])
    arrays = [put(x.astype(dtype), line(), "d") for dtype in dtypes]
    for result, dtype in zip(divide(lambda arrays: [jnp.abs(array) for array in arrays])(arrays), dtypes, strict=True):
        assert is_split(result, line(), "d")
        np.testing.assert_array_equal(np.asarray(result), x.astype(dtype), strict=True)
    assert not caplog.records


def test_without_xla_the_work_is_replicated_with_a_warning(without_xla, caplog):
    x = normal(8, 3)
    result = jax.jit(lambda x: jnp.cumsum(x, 0))(put(x, line(), "d"))
    check(result, np.cumsum(x, 0))
    assert result.is_fully_replicated
    assert f"on JAX {jax.__version__}, since XLA's partitioner failed: it is gone" in caplog.text


def test_a_later_jax_keeps_the_partitioner(monkeypatch):
    monkeypatch.setattr(_native, "compile_directly", lambda *_: None)
    x = normal(8, 3)
    result = jax.jit(lambda x: x - x.mean(0))(put(x, line(), "d"))
    assert is_split(result, line(), "d")
    check(result, x - x.mean(0))


def test_an_error_names_the_op_and_is_no_failure_of_the_partitioner(caplog):
    x = put(normal(8, 3), line(), "d")
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)custom call `mine`.*cases_devices_partitioning\.py"):
        jax.jit(lambda x: jax.ffi.ffi_call("mine", x)(x + 1))(x)
    assert not caplog.records


def test_special_functions_random_numbers_and_linear_algebra_stay_sharded(caplog):
    def program(a):
        symmetric = a + a.mT
        functions = jax.nn.sigmoid(a), lax.erf(a), lax.lgamma(a), jnp.sinh(a), jnp.arccos(jnp.tanh(a))
        noise = a + jax.random.normal(jax.random.key(0), a.shape)
        values = jnp.linalg.eigvalsh(symmetric), jnp.linalg.svd(a, compute_uv=False), jnp.linalg.det(a)
        solved = lax.linalg.tridiagonal_solve(a[:, 0], 9 + a[:, 1], a[:, 2], a)
        return *functions, noise, *values, jnp.linalg.qr(a)[0], lax.linalg.lu(a)[0], solved

    a = normal(8, 4, 4)
    compiled = jax.jit(program).lower(sharded := put(a, line(), "d")).compile()
    for result, expected in zip(compiled(sharded), jax.jit(program)(a), strict=True):
        assert is_split(result, line(), "d")
        check(result, expected)
    assert not caplog.records
    # An older partitioner gathers one of these operands.
    assert "Exchange" not in compiled.as_text() or jax.__version_info__ < (0, 12, 2)
    # A matrix that is itself divided must be gathered.
    assert exchanges(lax.linalg.lu, put(a, line(), None, "d"))


def test_an_array_moves_to_another_order_of_devices(caplog):
    x, shuffled = normal(8, 4), Mesh(np.array(jax.devices())[[3, 0, 2, 1]].reshape(2, 2), ("a", "b"))
    for axes in ("a", "b"), ("b", "a"), (None, ("b", "a")), ("b",), ():
        check(jax.device_put(put(x, square(), "a", "b"), NamedSharding(shuffled, P(*axes))), x)
    assert not caplog.records


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_the_gradient_of_a_weight_is_summed_in_the_order_of_its_axes(kind):
    w, x, mesh = normal(24, 16), normal(8, 24), line(kind)
    gradient = jax.jit(jax.grad(lambda w, x: jnp.tanh(x @ w).sum()))
    with jax.set_mesh(mesh):
        compiled = gradient.lower(*(arguments := (put(w, mesh), put(x, mesh, "d")))).compile()
    assert "shape: [24, 16]" in compiled.as_text() and "shape: [16, 24]" not in compiled.as_text()
    check(compiled(*arguments), gradient(w, x))


def test_threads_partition_at_once():
    x = normal(8, 3)
    sharded = put(x, line(), "d")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda shift: jax.jit(lambda x: jnp.roll(x, shift, 0))(sharded), range(8)))
    for shift, result in enumerate(results):
        check(result, np.roll(x, shift, 0))


def draw_mesh(rng):
    shape = [(4, 1), (2, 2), (2, 2), (1, 3), (2, 1)][rng.integers(5)]
    devices = rng.permutation(np.array(jax.devices()))[: np.prod(shape)]
    return Mesh(devices.reshape(shape), ("a", "b"), axis_types=(AxisType.Auto,) * 2)


def draw_sharding(rng, mesh):
    specs = [P(), P("a"), P("b"), P(None, "a"), P("a", "b"), P("b", "a"), P(("a", "b")), P(None, ("b", "a"))]
    return NamedSharding(mesh, specs[rng.integers(len(specs))])


def draw_manual_step(rng, mesh):
    """A collective over blocks of rows, and what it means for the whole array."""
    name = str(rng.choice(["a", "b"]))
    count = mesh.shape[name]
    ring = [(source, (source + 1) % count) for source in range(count)]
    blocks = lambda x: x.reshape(count, -1, x.shape[1])  # noqa: E731
    manual, whole = [
        (lambda x: lax.psum(x, name), lambda x: jnp.tile(blocks(x).sum(0), (count, 1))),
        (lambda x: lax.pmax(x, name), lambda x: jnp.tile(blocks(x).max(0), (count, 1))),
        (lambda x: lax.ppermute(x, name, ring), lambda x: jnp.roll(x, len(x) // count, 0)),
        (lambda x: x * lax.axis_index(name), lambda x: (blocks(x) * np.arange(count)[:, None, None]).reshape(x.shape)),
        (lambda x: lax.all_to_all(x, name, 1, 0, tiled=True).T, lambda x: x.T),
        (
            lambda x: lax.psum_scatter(lax.all_gather(x, name, tiled=True)[::-1], name, tiled=True),
            lambda x: count * x[::-1],
        ),
    ][rng.integers(6)]
    return jax.shard_map(manual, mesh=mesh, in_specs=P(name), out_specs=P(name), check_vma=False), whole


def draw_step(rng, mesh):
    """A function of a square array of integers for the mesh, and the same for one device. Both are exact."""
    kind, axis, length = rng.integers(5), int(rng.integers(2)), int(rng.integers(1, 12))
    if kind == 0:
        return draw_manual_step(rng, mesh)
    if kind == 1:
        return functools.partial(lax.with_sharding_constraint, shardings=draw_sharding(rng, mesh)), lambda x: x
    functions = [
        lambda x: x.T,
        lambda x: x @ x.T,
        lambda x: x + jnp.einsum("ab,ab->b", x, x[::-1]),
        lambda x: jnp.einsum("abc,dbc->bad", *[x.reshape(12, 3, 4)] * 2)[1],
        lambda x: x - x.max(axis, keepdims=True),
        lambda x: x + x.argmin(axis),
        lambda x: jnp.cumsum(x, axis),
        lambda x: jnp.sort(x, axis),
        lambda x: jnp.roll(x, length, axis),
        lambda x: jnp.pad(x[length:], [(1, length - 1), (0, 0)], constant_values=7),
        lambda x: jnp.concatenate([x[:, length:], x[:, :length][::-1]], 1),
        lambda x: x.reshape(6, 24).T.reshape(x.shape),
        lambda x: jnp.take(x, x[0] % 12, axis),
        lambda x: x.at[x[1] % 12].add(x),
        lambda x: lax.dynamic_update_slice(x, x[:length, :5], (x[0, 0] % 12, 3)),
        lambda x: lax.reduce_window(x, 0, lax.add, (3, 2), (1, 1), "SAME"),
        lambda x: lax.conv(x[None, None] % 5 * 1.0, np.ones((1, 1, 3, 3), "f"), (1, 1), "SAME")[0, 0].astype(int),
        lambda x: x.at[:, :length].set(lax.top_k(x, length)[0]),
        lambda x: x ^ jax.random.randint(jax.random.key(length), x.shape, 0, 99),
        lambda x: lax.scan(lambda total, row: (total + row,) * 2, x[0], x)[1],
        lambda x: lax.cond(x.sum() % 2, jnp.transpose, jnp.negative, x),
    ]
    return (functions[rng.integers(len(functions))],) * 2


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("partitioner", ["XLA's", "Braze's"])
def test_random_programs_equal_their_results_on_one_device(request, caplog, partitioner, seed):
    if partitioner == "Braze's":
        request.getfixturevalue("without_xla")
    rng = np.random.default_rng([seed, len(partitioner)])
    mesh, x = draw_mesh(rng), rng.integers(-9, 10, (12, 12), np.int32)
    steps, trips = [draw_step(rng, mesh) for _ in range(6)], int(rng.integers(1, 3))

    def program(side, x):
        def trip(_, x):
            return functools.reduce(lambda x, step: step[side](x), steps[1:], x)

        first = steps[0][side](x)
        return first, trip(0, first) if trips == 1 else lax.fori_loop(0, trips, trip, first)

    options = {"out_shardings": (None, draw_sharding(rng, mesh)), "donate_argnums": (0,) * int(rng.integers(2))}
    sharded = jax.jit(functools.partial(program, 0), **options)(jax.device_put(x, draw_sharding(rng, mesh)))
    for result, expected in zip(sharded, jax.jit(functools.partial(program, 1))(x), strict=True):
        for shard in result.addressable_shards:
            np.testing.assert_array_equal(shard.data, np.asarray(expected)[shard.index])
    assert partitioner == "Braze's" or not caplog.records
