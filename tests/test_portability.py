"""What was written or exported for the cpu back end runs on Braze unchanged."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.experimental.sparse.linalg import spsolve
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal
from support import QUICK_XLA, sample


def on_cpu(function, *arguments):
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.jit(function, compiler_options=QUICK_XLA)(*arguments)


def assert_on_braze_and_close(actual, expected):
    for got, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert {device.platform for device in got.devices()} == {"braze"}
        assert_allclose(got, np.asarray(want), rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["cpu", "braze", "default"], "braze"),
        (["cpu", "braze"], "braze"),
        (["cpu", "default"], "default"),
        (["tpu", "cpu", "cuda"], "cpu"),
    ],
)
def test_platform_dependent_takes_the_branch_of_cpu_as_a_last_resort(names, chosen):
    branches = {name: lambda x, factor=factor: x * factor for factor, name in enumerate(names, 2)}

    def scale(x):
        return lax.platform_dependent(x, **branches)

    results = [scale(1.0), jax.jit(scale)(1.0), jax.grad(scale)(5.0), jax.jit(jax.vmap(scale))(jnp.ones(1))[0]]
    assert results == [names.index(chosen) + 2] * 4


def test_platform_dependent_does_not_take_the_branch_of_an_accelerator():
    with pytest.raises(NotImplementedError, match="not found for platform"):
        lax.platform_dependent(1.0, tpu=jnp.sin, cuda=jnp.cos)


def test_a_rule_for_cpu_serves_unless_there_is_a_general_one():
    primitive = Primitive("scale")
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(primitive, mlir.lower_fun(lambda x: 2 * x, multiple_results=False), "cpu")
    assert_on_braze_and_close(jax.jit(lambda x: primitive.bind(x))(np.float32(1)), np.float32(2))
    mlir.register_lowering(primitive, mlir.lower_fun(lambda x: 3 * x, multiple_results=False))
    assert_on_braze_and_close(jax.jit(lambda x: primitive.bind(x))(np.float32(1)), np.float32(3))


def test_sparse_solve_which_jax_has_for_cpu_and_gpus_only():
    entries, columns, row_starts = jnp.array([2.0, 1.0, 4.0]), jnp.array([0, 1, 1]), jnp.array([0, 2, 3])
    assert_on_braze_and_close(spsolve(entries, columns, row_starts, jnp.array([4.0, 8.0])), np.float32([1, 2]))


def model(x):
    """Has each kind of primitive that Braze has rules of its own for."""
    gram = x.T @ x + jnp.eye(x.shape[1])
    noise = jax.random.normal(jax.random.key(1), x.shape)
    spectrum = jnp.linalg.eigvalsh(gram) + jnp.linalg.solve(gram, gram[0] + 1)
    return (jax.nn.sigmoid(x + noise) * spectrum + lax.lgamma(x * x + 1)).sum()


@pytest.fixture(scope="module")
def value_and_gradient_on_cpu():
    return on_cpu(jax.value_and_grad(model), sample((5, 3)))


@pytest.mark.parametrize("platforms", [None, ["cpu"], ["tpu", "cpu"], ["cpu", "braze"]], ids=str)
def test_an_artifact_is_called_and_differentiated(platforms, value_and_gradient_on_cpu):
    x = sample((5, 3))
    exported = export.export(jax.jit(model), platforms=platforms)(x)
    assert list(exported.platforms) == (platforms or ["braze"])
    assert_on_braze_and_close(jax.value_and_grad(exported.call)(x), value_and_gradient_on_cpu)


@pytest.mark.parametrize("platform", ["cpu", "braze"])
def test_an_artifact_may_have_symbolic_shapes(platform, value_and_gradient_on_cpu):
    rows = jax.ShapeDtypeStruct(export.symbolic_shape("rows, 3"), np.float32)
    exported = export.export(jax.jit(model), platforms=[platform])(rows)
    assert_on_braze_and_close(exported.call(sample((5, 3))), value_and_gradient_on_cpu[0])


def test_an_artifact_for_several_platforms_runs_its_branch_for_cpu():
    function = jax.jit(lambda x: lax.platform_dependent(x, tpu=jnp.zeros_like, cpu=jnp.negative))
    assert export.export(function, platforms=["tpu", "cpu"])(1.0).call(1.0) == -1
    with pytest.raises(ValueError, match="exported for platforms"):
        export.export(function, platforms=["tpu"])(1.0).call(1.0)


def test_shard_map_on_one_device():
    def collectives(block):
        return {
            "sum": lax.psum(block, "i") + 2 * lax.pmean(block, "i") * lax.axis_size("i"),
            "max": lax.pmax(lax.stop_gradient(block), "i"),
            "gather": lax.all_gather(block, "i", tiled=True) + lax.axis_index("i"),
            "scatter": lax.psum_scatter(block, "i", tiled=True),
            "exchange": lax.all_to_all(block, "i", 1, 0, tiled=True),
            "permute": lax.ppermute(block, "i", [(0, 0)]),
        }

    x, rows = sample((4, 3)), PartitionSpec("i")
    with jax.set_mesh(jax.make_mesh((1,), ("i",))):
        mapped, sharded = jax.shard_map(collectives, in_specs=rows, out_specs=rows), jax.device_put(x, rows)
        expected = {"sum": 3 * x, "max": x, "gather": x, "scatter": x, "exchange": x, "permute": x}
        assert_on_braze_and_close([mapped(sharded), jax.jit(mapped)(sharded)], [expected] * 2)
        gradient = jax.jit(jax.grad(lambda x: (mapped(x)["sum"] ** 2).sum()))(sharded)
        assert_on_braze_and_close(gradient, 18 * x)


@pytest.mark.parametrize("aggregate", [True, False])
@pytest.mark.parametrize("search", [lax.approx_max_k, lax.approx_min_k])
def test_approximate_top_k_is_exact_as_on_cpu(search, aggregate):
    def best(x):
        return [search(x, 4, axis, recall_target=0.5, aggregate_to_topk=aggregate) for axis in (0, 1)]

    x = sample((6, 700))
    jax.tree.map(assert_array_equal, jax.jit(best)(x), on_cpu(best, x))
