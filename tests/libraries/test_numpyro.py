"""NumPyro's sampler and variational inference, in float64 so that both back ends take the same branches."""

import braze
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, autoguide, init_to_feasible, init_to_value
from support import assert_agrees, sample, warnings_of

DATA = 3 + 0.5 * sample(41, "float64")


def model():
    mean = numpyro.sample("mean", dist.Normal(0, 10))
    spread = numpyro.sample("spread", dist.HalfNormal(2))
    with numpyro.plate("rows", len(DATA)):
        numpyro.sample("data", dist.Normal(mean, spread), obs=DATA)


def test_nuts_draws_the_same_samples(agreed, x64):
    def program():
        sampler = MCMC(NUTS(model, init_strategy=init_to_feasible), num_warmup=30, num_samples=30, progress_bar=False)
        sampler.run(jax.random.key(0), extra_fields=["num_steps"])
        return sampler.get_samples(), sampler.get_extra_fields()["num_steps"]

    samples, _ = agreed(program, 1e-6)
    np.testing.assert_allclose([samples["mean"].mean(), samples["spread"].mean()], [DATA.mean(), DATA.std()], atol=0.1)


def model_with_a_bug():
    spread = jnp.sqrt(numpyro.sample("variance", dist.Normal(0, 1)))
    with numpyro.plate("rows", len(DATA)):
        numpyro.sample(
            "data", dist.Normal(3 + spread * numpyro.sample("offsets", dist.Normal()), 1), obs=DATA.astype("float32")
        )


def test_nuts_finishes_under_warnings_and_the_line_of_a_bug_is_named():
    draws = []

    def program():
        kernel = NUTS(model_with_a_bug, init_strategy=init_to_value(values={"variance": 0.5}))
        sampler = MCMC(kernel, num_warmup=30, num_samples=30, progress_bar=False)
        sampler.run(jax.random.key(0))
        draws.append(np.asarray(sampler.get_samples()["offsets"]).tobytes())

    program()
    caught = warnings_of(braze.errstate(all="warn")(program))
    (own,) = (warning for warning in caught if warning.filename == __file__)
    assert own.lineno == model_with_a_bug.__code__.co_firstlineno + 1
    assert str(own.message).startswith("invalid value in sqrt") and draws[0] == draws[1]


def test_variational_inference_finds_the_same_posterior(x64):
    @jax.jit
    def fit(seed):
        guide = autoguide.AutoMultivariateNormal(model, init_loc_fn=init_to_feasible)
        inference = SVI(model, guide, numpyro.optim.Adam(0.05), Trace_ELBO())
        result = inference.run(jax.random.key(seed), 300, progress_bar=False)
        return guide.median(result.params), result.losses

    assert_agrees(fit, 0, ulps=1e6)
    median, _ = fit(0)
    np.testing.assert_allclose([median["mean"], median["spread"]], [DATA.mean(), DATA.std()], atol=0.1)
