"""`jax.experimental.buffer_callback`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.buffer_callback import ExecutionStage, buffer_callback
from numpy.testing import assert_array_equal

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_a_function_fills_its_results():
    def callback(context, results, x, *, scale):
        assert context.stage == ExecutionStage.EXECUTE
        assert (x.shape, x.ndim, x.dtype, x.writeable, results["scaled"].writeable) == ((2, 3), 2, "f4", False, True)
        np.asarray(results["scaled"])[...] = np.from_dlpack(x) * np.asarray(scale)
        np.asarray(results["count"])[...] = 6

    types = {"scaled": VALUES, "count": np.int32(0), "empty": VALUES[:0]}
    results = jax.jit(buffer_callback(callback, types))(VALUES, scale=2.0)
    assert_array_equal(results["scaled"], 2 * VALUES)
    assert (results["count"], results["empty"].shape) == (6, (0, 3))


def test_an_aliased_result_starts_as_its_argument():
    def callback(_, result, x):
        assert np.shares_memory(np.asarray(result), np.asarray(x))
        np.asarray(result)[0] += 1

    step, array = buffer_callback(callback, VALUES, input_output_aliases={0: 0}), jnp.asarray(VALUES)
    assert_array_equal(lax.fori_loop(0, 3, lambda _, x: step(x), array), VALUES + np.array([[3], [0]]))
    assert_array_equal(array, VALUES)


def test_an_effect_happens_with_no_result():
    seen = []
    jax.jit(buffer_callback(lambda _, __, x: seen.append(np.asarray(x)), (), has_side_effect=True))(VALUES)
    assert_array_equal(seen, [VALUES])


@pytest.mark.parametrize(
    ("callback", "reason"), [(lambda *_: 1, "must not return"), (lambda context, *_: context.stream, "no stream")]
)
def test_misuse_is_an_error(callback, reason):
    with pytest.raises(jax.errors.JaxRuntimeError, match=reason):
        buffer_callback(callback, VALUES)(VALUES)
