"""Equinox and Diffrax, which report errors through host callbacks."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from support import assert_agrees, sample


def test_a_stiff_solver_takes_the_same_steps(x64):
    @jax.jit
    def solve(matrix, start):
        term, controller = diffrax.ODETerm(lambda t, y, _: matrix @ y), diffrax.PIDController(rtol=1e-7, atol=1e-9)
        solution = diffrax.diffeqsolve(term, diffrax.Kvaerno3(), 0, 2, 1e-3, start, stepsize_controller=controller)
        return solution.ys[0], solution.stats["num_accepted_steps"]

    matrix, start = np.array([[-1000.0, 1, 0], [2, -3, 1], [0, 1, -0.5]]), np.ones(3)
    assert_agrees(solve, matrix, start, ulps=1e6)
    np.testing.assert_allclose(solve(matrix, start)[0], scipy.linalg.expm(2 * matrix) @ start, rtol=1e-4)


def test_the_gradient_of_a_neural_ode(x64):
    @eqx.filter_grad
    def gradient(network, start):
        term, controller = diffrax.ODETerm(lambda t, y, _: network(y)), diffrax.PIDController(rtol=1e-5, atol=1e-7)
        solution = diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 2, 0.1, start, stepsize_controller=controller)
        return (solution.ys**2).sum()

    weights, rest = eqx.partition(eqx.nn.MLP(3, 3, 7, 1, jnp.tanh, key=jax.random.key(0)), eqx.is_array)
    assert_agrees(lambda weights, y: gradient(eqx.combine(weights, rest), y), weights, sample(3, "float64"), ulps=1e6)


def test_error_if_raises_only_when_its_condition_holds():
    @eqx.filter_jit
    @jax.vmap
    def roots(x):
        return jnp.sqrt(eqx.error_if(x, x < 0, "a negative square"))

    with pytest.raises(eqx.EquinoxRuntimeError, match="a negative square"):
        roots(jnp.array([4.0, -1.0, 9.0]))
    result = roots(jnp.array([4.0, 1.0, 9.0]))
    assert (result.device.platform, result.tolist()) == ("braze", [2, 1, 3])


def test_a_solver_that_runs_out_of_steps_says_so():
    start = jnp.ones(2)
    assert start.device.platform == "braze"
    with pytest.raises(eqx.EquinoxRuntimeError, match="maximum number of solver steps"):
        diffrax.diffeqsolve(diffrax.ODETerm(lambda t, y, _: -y), diffrax.Euler(), 0, 1, 0.01, start, max_steps=7)
