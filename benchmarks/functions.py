"""One elementwise op at a time, on data that fits in cache.

    taskset -c 0 python benchmarks/compare.py braze --module functions --budget 0.005 --only float64,latency

A group is a dtype, `convert`, `random`, or `latency`: a chain of calls on one scalar, as in an ODE solver.
"""

from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random
from workloads import WORKLOADS, Program, Workload

# Handing a call to another thread would take XLA longer than most of these ops do.
jax.config.update("jax_cpu_enable_async_dispatch", False)

SIZE = 1 << 16
STEPS = 10_000
TOLERANCES = {"float16": 1e-2, "bfloat16": 3e-2, "float32": 1e-4, "complex64": 1e-3}

# The ops of `lax`, by the range that their operands are drawn from.
REAL = {
    (-4, 4): "add mul max floor round sign exp exp2 expm1 logistic tanh sinh cosh asinh sin cos tan atan atan2 cbrt "
    "erf erfc bessel_i0e bessel_i1e nextafter",
    (-0.99, 0.99): "asin acos atanh erf_inv log1p",
    (1.01, 4): "div rem sqrt rsqrt log pow acosh lgamma digamma",
}
COMPLEX = "mul div abs sign sqrt rsqrt exp expm1 log log1p pow logistic sin cos tan tanh"
INTEGER = "add mul div rem max lt shift_left shift_right_arithmetic shift_right_logical population_count clz"
BINARY = {"add", "mul", "div", "rem", "max", "lt", "pow", "atan2", "nextafter"}

# Each maps (0, 1) into itself, so that the chain stays among ordinary operands.
CHAINS: dict[str, Callable[..., Any]] = {
    "exp": lambda x: lax.exp(-x),
    "expm1": lambda x: lax.expm1(0.5 * x),
    "log": lambda x: lax.log(1.5 + x),
    "log1p": lax.log1p,
    "pow": lambda x: lax.pow(x, 0.5 + x),
    "pow_constant": lambda x: x**0.2,
    "tanh": lax.tanh,
    "logistic": lax.logistic,
    "sin": lax.sin,
    "cos": lax.cos,
    "sin_cos": lambda x: lax.sin(x) * lax.cos(x),
    "tan": lambda x: lax.tan(0.7 * x),
    "atan2": lambda x: lax.atan2(x, 1 - 0.3 * x),
    "erf": lax.erf,
    "erf_inv": lambda x: lax.erf_inv(0.8 * x),
    "lgamma": lambda x: lax.lgamma(2.1 + x),
    "rsqrt": lambda x: lax.rsqrt(1 + x),
}

SAMPLERS: dict[str, Callable[..., Any]] = {
    "bits": partial(random.bits, dtype=np.uint32),
    "uniform_float32": partial(random.uniform, dtype=np.float32),
    "uniform_float64": partial(random.uniform, dtype=np.float64),
    "normal_float32": partial(random.normal, dtype=np.float32),
    "normal_float64": partial(random.normal, dtype=np.float64),
    "bernoulli": partial(random.bernoulli, p=np.float32(0.3)),
    "randint_int32": partial(random.randint, minval=0, maxval=1000, dtype=np.int32),
    "randint_int64": partial(random.randint, minval=0, maxval=1000, dtype=np.int64),
}


def uniform(dtype: str, low: float, high: float, seed: int = 0, size: int = SIZE) -> np.ndarray:
    real, imaginary = np.random.default_rng(seed).uniform(low, high, (2, size))
    return (real + 1j * imaginary if dtype.startswith("complex") else real).astype(jnp.dtype(dtype))


def register(name: str, group: str, dtype: str, build: Callable[[], Program]) -> None:
    WORKLOADS.append(Workload(name, group, build, TOLERANCES.get(dtype, 1e-9), x64=True))


def register_op(name: str, dtype: str, fn: Callable[..., Any], *ranges: tuple[float, float]) -> None:
    def build() -> Program:
        return fn, tuple(uniform(dtype, *bounds, seed) for seed, bounds in enumerate(ranges))

    register(f"{name}_{dtype}", dtype, dtype, build)


def chain(fn: Callable[..., Any], dtype: str) -> Program:
    def run(weights):
        return lax.scan(lambda x, weight: (fn(x) * 0.5 + weight, None), weights[0], weights)[0]

    return run, (uniform(dtype, 0.01, 0.45, size=STEPS),)


def conversion(source: str, target: str) -> Program:
    return lambda x: x.astype(target), (uniform(source, 0, 100),)


def sampler(fn: Callable[..., Any]) -> Program:
    return lambda seed: fn(random.key(seed), shape=(SIZE,)), (np.uint32(1),)


for dtype in ("float32", "float64", "float16", "bfloat16"):
    for bounds, names in REAL.items():
        for name in names.split():
            register_op(name, dtype, getattr(lax, name), *[bounds] * (1 + (name in BINARY)))
    register_op("pow_constant", dtype, lambda x: x**2.4, (0.01, 4))
for dtype in ("complex64", "complex128"):
    for name in COMPLEX.split():
        register_op(name, dtype, getattr(lax, name), *[(-2, 2)] * (1 + (name in BINARY)))
for dtype in ("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"):
    whole = (0, np.iinfo(dtype).max / 2)
    for name in INTEGER.split():
        second = [(0, 8)] if "shift" in name else [(1, 100)] * (name in BINARY)
        register_op(name, dtype, getattr(lax, name), whole, *second)
    register_op("div_constant", dtype, lambda x: x // 7, whole)
    register_op("rem_constant", dtype, lambda x: x % 7, whole)
for source, target in permutations(("uint8", "int32", "int64", "bfloat16", "float16", "float32", "float64"), 2):
    register(f"{source}_to_{target}", "convert", target, partial(conversion, source, target))
for name, fn in SAMPLERS.items():
    register(name, "random", name.rpartition("_")[2], partial(sampler, fn))
for dtype in ("float32", "float64"):
    for name, fn in CHAINS.items():
        register(f"chain_{name}_{dtype}", "latency", dtype, partial(chain, fn, dtype))
