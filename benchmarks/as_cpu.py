"""Times libraries that ask for a cpu by name, under `JAX_PLATFORMS=cpu` and `braze`, and checks that the results agree.

    uv run --group simulators benchmarks/as_cpu.py [--only mjx_humanoid,brax_ant]

A process has only one cpu, so each measurement starts its own. Ratios are XLA's time over Braze's. The first call
includes tracing and compiling. A program that disagrees makes the exit status 1.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from compare import call_time, median_call, relative_error
from jax import lax
from workloads import Program

STEPS = 20
WORLDS = 16
TOLERANCE = 2e-3


def mjx_humanoid() -> Program:
    import mujoco
    from mujoco import mjx

    model = mjx.put_model(mujoco.MjModel.from_xml_path(str(files(mjx) / "test_data/humanoid/humanoid.xml")))

    def roll_out(controls: jax.Array) -> jax.Array:
        def step(data: Any, control: jax.Array) -> tuple[Any, None]:
            return mjx.step(model, data.replace(ctrl=control)), None

        return jnp.asarray(lax.scan(step, mjx.make_data(model), controls)[0].qpos)

    return jax.vmap(roll_out), (actions(model.nu),)


def brax_ant() -> Program:
    """Only three steps are compared. By the tenth, a last bit of the controls sends XLA's own ants elsewhere."""
    from brax import envs

    ant = envs.get_environment("ant")

    def roll_out(key: jax.Array, controls: jax.Array) -> tuple[jax.Array, jax.Array]:
        def step(state: Any, control: jax.Array) -> tuple[Any, jax.Array]:
            state = ant.step(state, control)
            return state, state.pipeline_state.q

        positions = lax.scan(step, ant.reset(key), controls)[1]
        return positions[:3], jnp.isfinite(positions).all()

    return jax.vmap(roll_out), (jax.random.split(jax.random.key(0), WORLDS), actions(ant.action_size))


def actions(width: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-0.3, 0.3, (WORLDS, STEPS, width)).astype(np.float32)


def numpyro_minibatch_svi() -> Program:
    """Logistic regression on 100,000 rows, for 500 steps of 100 rows each."""
    import numpyro
    from numpyro import distributions, infer

    rng = np.random.default_rng(0)
    features = rng.standard_normal((100_000, 10), np.float32)
    labels = (features @ rng.standard_normal(10) + rng.logistic(size=len(features)) > 0).astype(np.float32)

    def model(features: jax.Array, labels: jax.Array) -> None:
        weights = numpyro.sample("weights", distributions.Normal(jnp.zeros(10), 1).to_event(1))
        with numpyro.plate("rows", len(labels), subsample_size=100) as rows:
            numpyro.sample("labels", distributions.Bernoulli(logits=features[rows] @ weights), obs=labels[rows])

    svi = infer.SVI(model, infer.autoguide.AutoNormal(model), numpyro.optim.Adam(0.01), infer.Trace_ELBO())

    def fit(state: Any, *data: jax.Array) -> Any:
        state, losses = lax.scan(lambda state, _: svi.update(state, *data), state, length=500)
        return svi.get_params(state), losses

    return fit, (svi.init(jax.random.key(0), jnp.asarray(features), jnp.asarray(labels)), features, labels)


PROGRAMS: dict[str, Callable[[], Program]] = {
    build.__name__: build for build in (mjx_humanoid, brax_ant, numpyro_minibatch_svi)
}


def measure(name: str, budget: float) -> tuple[float, float, Any]:
    function, arguments = PROGRAMS[name]()
    jitted, arguments = jax.jit(function), jax.device_put(arguments)
    return call_time(jitted, arguments), median_call(jitted, arguments, budget), jax.device_get(jitted(*arguments))


def measure_on(platform: str, name: str, budget: float) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "measurement")
        command = [sys.executable, __file__, "--only", name, "--budget", str(budget), "--into", str(path)]
        # MJX prints which of its optional packages are missing.
        subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": platform}, stdout=subprocess.DEVNULL, check=True)
        return pickle.loads(path.read_bytes())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=",".join(PROGRAMS), help="comma-separated names of programs")
    parser.add_argument("--budget", type=float, default=2, help="seconds of timed calls for each side")
    parser.add_argument("--into", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(names := options.only.split(",")) - set(PROGRAMS):
        parser.error(f"there is no program {unknown.pop()!r}, only {', '.join(PROGRAMS)}")
    if options.into:
        options.into.write_bytes(pickle.dumps(measure(options.only, options.budget)))
        return 0

    print(
        f"{'':24}{'first call s: XLA':>18}{'ours':>8}{'ratio':>7}{'run ms: XLA':>14}{'ours':>9}{'ratio':>7}{'error':>8}"
    )
    errors = []
    for name in names:
        (f0, r0, expected), (f1, r1, actual) = (measure_on(side, name, options.budget) for side in ("cpu", "braze"))
        errors.append(error := relative_error(actual, expected))
        times = f"{f0:18.2f}{f1:8.2f}{f0 / f1:7.1f}{r0 * 1e3:14.2f}{r1 * 1e3:9.2f}{r0 / r1:7.2f}"
        print(f"{name:24}{times}{error:8.0e}{'' if error <= TOLERANCE else '  WRONG'}", flush=True)
    return 0 if max(errors) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
