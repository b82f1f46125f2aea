"""Libraries that ask for a cpu by name. A process has only one, so each side gets a process of its own."""

import importlib.util

import pytest
from support import run_python


def test_numpyro_stays_on_braze_and_draws_the_minibatches_that_it_does_on_xla():
    script = """
        import braze, numpyro
        numpyro.set_platform("cpu")
        with numpyro.handlers.seed(rng_seed=0), numpyro.plate("rows", 1000, subsample_size=5) as rows:
            print(braze.is_default(), rows, sep="\\n")
    """
    ours, theirs = (run_python(script, JAX_PLATFORMS=platform) for platform in ("braze", "cpu"))
    assert (ours, theirs[0]) == (["True", theirs[1]], "False")


def test_each_back_end_restores_the_orbax_checkpoint_of_the_other(tmp_path):
    script = f"""
        import braze, jax, logging, os, orbax.checkpoint, warnings
        # Orbax advises against restoring with no target, which is when it looks for the device by name.
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
        with orbax.checkpoint.StandardCheckpointer() as checkpointer:
            for name in sorted(os.listdir({str(tmp_path)!r})):
                restored = checkpointer.restore(os.path.join({str(tmp_path)!r}, name))["weights"]
                print(name, restored, restored.devices())
            path = os.path.join({str(tmp_path)!r}, os.environ["JAX_PLATFORMS"])
            checkpointer.save(path, dict(weights=jax.numpy.arange(3)), force=True)
    """
    assert run_python(script, JAX_PLATFORMS="braze") == []
    assert run_python(script, JAX_PLATFORMS="cpu") == ["braze [0 1 2] {CpuDevice(id=0)}"]
    assert run_python(script, JAX_PLATFORMS="braze")[1] == "cpu [0 1 2] {BrazeDevice(id=0)}"


@pytest.mark.long
@pytest.mark.skipif(not importlib.util.find_spec("brax"), reason="needs the dependency group `simulators`")
def test_the_benchmarks_agree_with_xla(monkeypatch):
    import as_cpu

    monkeypatch.setattr("sys.argv", ["as_cpu.py", "--budget", "0"])
    assert as_cpu.main() == 0
