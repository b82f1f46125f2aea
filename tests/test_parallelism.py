"""Plans of large programs can keep many cores busy, and give the same bits however their tiles are shared."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import sample
from workloads import WORKLOADS


def parallelism(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().cost_analysis()["parallelism"]


def of_shapes(function, *shapes):
    return parallelism(function, *[jax.ShapeDtypeStruct(shape, "float32") for shape in shapes])


def convolution(layouts, stride=1, groups=1):
    options = {"dimension_numbers": layouts, "feature_group_count": groups}
    return partial(lax.conv_general_dilated, window_strides=(stride, stride), padding="SAME", **options)


def gradient(function):
    return jax.grad(lambda *operands: (function(*operands) ** 2).sum(), (0, 1))


def segment_sum(segments):
    return lambda x, rows: jax.ops.segment_sum(x, rows.astype("int32"), segments)


NHWC, NCHW = ("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")
MATMULS = [
    (1024, 1024, 1024),
    (1, 16384, 8192),
    (32, 4096, 4096),
    (64, 200_000, 64),
    (200_000, 64, 64),
    (8192, 16384, 1),
]
CONVOLUTIONS = {
    "channels last": (convolution(NHWC), (16, 32, 32, 64), (3, 3, 64, 64)),
    "one image": (convolution(NHWC), (1, 112, 112, 64), (3, 3, 64, 64)),
    "channels first": (convolution(NCHW), (8, 64, 56, 56), (64, 64, 3, 3)),
    "small maps": (convolution(NHWC), (16, 7, 7, 512), (3, 3, 512, 512)),
    "stem": (convolution(NCHW, 2), (8, 3, 224, 224), (64, 3, 7, 7)),
    "depthwise": (convolution(NHWC, groups=128), (16, 112, 112, 128), (3, 3, 1, 128)),
}
ALONG_AN_AXIS = {"sum": jnp.sum, "argmax": jnp.argmax, "softmax": jax.nn.softmax, "sort": jnp.sort}
LARGE = {
    **{f"matmul {m}x{k}x{n}": (jnp.matmul, (m, k), (k, n)) for m, k, n in MATMULS},
    **{
        f"{count} matmuls of {n}": (jnp.matmul, *[(count, n, n)] * 2) for count, n in [(32, 1024), (2, 700), (200, 128)]
    },
    **{f"convolution, {name}": case for name, case in CONVOLUTIONS.items()},
    **{f"gradient, {name}": (gradient(function), *shapes) for name, (function, *shapes) in CONVOLUTIONS.items()},
    **{
        f"{name} along {axis} of {shape}": (partial(function, axis=axis), shape)
        for name, function in ALONG_AN_AXIS.items()
        for shape in [(6000, 6000), (10, 4_000_000)]
        for axis in (0, 1)
    },
    "transpose": (jnp.transpose, (6000, 6000)),
    "few transposes": (jnp.matrix_transpose, (9, 2000, 2000)),
    "scan of one row": (jnp.cumsum, (40_000_000,)),
    "scans of columns": (partial(jnp.cumsum, axis=0), (6000, 6000)),
    "few long scans": (partial(jnp.cumsum, axis=1), (10, 4_000_000)),
    "loop over wide rows": (lambda xs: lax.scan(lambda s, x: (jnp.tanh(s + x),) * 2, xs[0], xs), (100, 200_000)),
    "histogram": (segment_sum(1000), (20_000_000,), (20_000_000,)),
    "scatter of rows": (segment_sum(100_000), (500_000, 64), (500_000,)),
    "scatter of long rows": (segment_sum(10_000), (50_000, 1024), (50_000,)),
}

NETWORKS = [work for work in WORKLOADS if work.group == "networks" or work.name == "message_passing_grad"]


@pytest.fixture
def generated_matmuls():
    if "Matmul" in jax.jit(jnp.matmul).lower(*[np.zeros((512, 512), "float32")] * 2).compile().as_text():
        pytest.skip("this generator leaves large matmuls to the library")


@pytest.mark.usefixtures("generated_matmuls")
@pytest.mark.parametrize("name", LARGE)
def test_ten_milliseconds_of_work_fill_64_cores(name):
    assert of_shapes(*LARGE[name]) >= 64


@pytest.mark.usefixtures("generated_matmuls")
@pytest.mark.parametrize("work", NETWORKS, ids=lambda work: work.name)
def test_networks_fill_32_cores(work):
    function, arguments = work.build()
    assert parallelism(function, *arguments) >= 32


@pytest.mark.usefixtures("generated_matmuls")
@pytest.mark.parametrize("shape", [(768, 768), (768, 2304), (768, 3072), (3072, 768), (768, 50257)])
def test_one_row_against_a_layer_of_gpt2_fills_16_cores(shape):
    assert of_shapes(jnp.matmul, shape[:1], shape) >= 16


SORTS = {"sort": jnp.sort, "argsort": jnp.argsort, "key and value": lambda x: lax.sort_key_val(x, x + 1)}


@pytest.mark.parametrize("name", SORTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shape", [(1, 800_000), (1, 50_000_000), (3, 300_000), (7, 130_000), (63, 16_384), (80, 16_000)]
)
def test_sorts_of_few_long_rows_fill_64_cores(name, dtype, shape):
    with jax.enable_x64():
        assert parallelism(SORTS[name], jax.ShapeDtypeStruct(shape, dtype)) >= 64


@pytest.mark.parametrize(
    ("function", "shape", "cores"),
    [
        *[(function, (1 << 22,), 64) for function in (jnp.fft.fft, jnp.fft.ifft, jnp.fft.rfft)],
        (jnp.fft.irfft, (2_000_001,), 64),
        (jnp.fft.fft, (1_000_003,), 64),
        (jnp.fft.fft, (3, 1_000_000), 64),
        (partial(lax.top_k, k=10), (40_000_000,), 64),
        (partial(lax.top_k, k=1_000_000), (10_000_000,), 64),
        (jnp.median, (40_000_000,), 64),
        (partial(jnp.quantile, q=np.float32([0.1, 0.9])), (40_000_000,), 64),
        (lax.linalg.cholesky, (4096, 4096), 16),
        (lax.linalg.lu, (4096, 4096), 12),
        (jnp.linalg.qr, (4096, 4096), 16),
    ],
)
def test_one_long_row_or_large_matrix_fills_many_cores(function, shape, cores):
    assert of_shapes(function, shape) >= cores


def layers(x, w):
    return jax.nn.softmax(jnp.tanh(x @ w) @ w.T)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (jnp.matmul, [(203, 1500), (1500, 517)]),
        (lambda a, b: jax.nn.relu(a @ b + b[0]), [(3, 67, 300), (300, 517)]),
        (jnp.matmul, [(19, 50, 300), (19, 300, 517)]),
        (lambda a, b, bias: a @ b + bias, [(4, 2, 32, 512), (4, 2, 512, 512), (2, 1, 1)]),
        (lambda a, b, bias: a @ b + bias, [(6, 5, 25, 300), (6, 5, 300, 517), (6, 1, 25, 1)]),
        (lambda a, b, bias: a @ b + bias, [(5, 41, 300), (300, 517), (41, 1)]),
        (lambda a, b, bias: a @ b + bias, [(4, 3, 2, 600), (4, 3, 600, 517), (3, 1, 1)]),
        (jnp.matmul, [(1, 1001), (1001, 517)]),
        (lambda x: jnp.abs(jnp.fft.ifft(jnp.fft.rfft(x)[1:])), [(200_000,)]),
        (lambda x: jnp.stack([jnp.sort(x), jnp.argsort(x), jnp.partition(x, 999)]), [(3, 50_000)]),
        (lambda x: jnp.concatenate([lax.top_k(x, 9)[1], lax.top_k(x, 5000)[1], jnp.median(x)[None]]), [(600_000,)]),
        (lambda a: jnp.linalg.cholesky(a @ a.T + 400 * jnp.eye(400)), [(400, 400)]),
        (lambda a: lax.linalg.lu(a + 50 * jnp.eye(300))[0] + jnp.linalg.qr(a + 50 * jnp.eye(300))[0], [(300, 300)]),
        (layers, [(501, 100), (100, 120)]),
        (lambda x, y: jnp.tanh(x * y), [(9, 60_001), (9, 1)]),
    ],
)
def test_parts_give_the_bits_of_whole_tiles(function, shapes, monkeypatch):
    def outcome(threads):
        monkeypatch.setenv("BRAZE_NUM_THREADS", str(threads))
        jax.clear_caches()
        return np.asarray(jax.jit(function)(*operands))

    operands = [sample(shape, seed=seed) for seed, shape in enumerate(shapes)]
    alone = outcome(1)
    np.testing.assert_array_equal(outcome(37), alone)
    with jax.default_device(jax.devices("cpu")[0]):
        np.testing.assert_allclose(alone, jax.jit(function)(*operands), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_matmuls_with_any_bias_on_many_threads(seed, monkeypatch):
    """A bias along some of the axes makes the epilogue's axes finer than those that the tiles are cut along."""
    monkeypatch.setenv("BRAZE_NUM_THREADS", "37")
    jax.clear_caches()
    random = np.random.default_rng(seed)
    batch, rows = (tuple(random.choice([2, 3, 5], random.integers(3))) for _ in range(2))
    rows, k, n = (*rows, random.choice([1, 3, 25, 70])), random.choice([130, 600, 1300]), random.choice([70, 256, 517])
    a, b = (random.integers(-3, 4, shape).astype("float32") for shape in [(*batch, *rows, k), (*batch, k, n)])
    bias = random.integers(9, size=[random.choice([1, extent]) for extent in (*batch, *rows, n)]).astype("float32")
    dims = ([a.ndim - 1], [len(batch)]), (range(len(batch)),) * 2
    expected = (a.reshape(*batch, -1, k) @ b).reshape(*batch, *rows, n) + bias
    np.testing.assert_array_equal(jax.jit(lambda a, b, bias: lax.dot_general(a, b, dims) + bias)(a, b, bias), expected)
