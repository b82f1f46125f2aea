"""Having Braze installed cannot break a program that runs on XLA."""

import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import braze
from support import run_python

PATCHES = """
    import jax, jax.extend.backend, pkgutil
    from braze import _jax_internals, _ops, _portability, _sharing
    from braze.patching import Patch

    class Unreadable:
        def __getattribute__(self, name):
            raise RuntimeError(name)

    jax.devices()
    _ops._watch_calls()
    _jax_internals.copy_dlpack_imports("braze")
    _sharing.share_on_request("braze")
    _portability.become_cpu("braze")
    known = [jax.extend.backend.get_backend(), jax.numpy.ones(1), jax.jit(abs).lower(1).compile(), "name", None]
    calls = [((), {})]
    for values in known, [Unreadable(), *known], *([value] for value in known):
        calls += [(tuple(values), {}), ((), {f"new{number}": value for number, value in enumerate(values)})]
    calls += [(tuple(known), dict.fromkeys(["original", "self", "name", "listener", "handler"]))]

    for name in _jax_internals._Name:
        if isinstance(patch := pkgutil.resolve_name(name.value), Patch):
            patch._original = lambda *arguments, **options: (arguments, options)
            for arguments, options in calls:
                passed, named = patch(*arguments, **options)
                assert list(map(id, passed)) == list(map(id, arguments)) and named.keys() == options.keys()
                assert all(named[key] is options[key] for key in options)
            print(name.name)
"""


def test_every_patch_passes_on_whatever_a_later_jax_may_call_it_with():
    source = (Path(braze.__file__).parent / "_jax_internals.py").read_text()
    patched = {call.split(",")[0] for way in ("_intercept", "_overhear") for call in source.split(f"{way}(_Name.")[1:]}
    assert set(run_python(PATCHES)) == patched


def test_there_is_one_way_to_patch():
    sources = [path for path in Path(braze.__file__).parent.rglob("*.py") if path.name != "patching.py"]
    assert sum(path.read_text().count("patch_function(") for path in sources) == 1


def test_a_new_parameter_reaches_the_original():
    script = """
        import jax
        from jax._src import compilation_cache
        compilation_cache.is_cache_used = lambda backend, *, reason: reason
        print(compilation_cache.is_cache_used(backend=jax.devices()[0].client, reason="new"))
    """
    assert run_python(script) == ["new"]


def run_job(processes, body, **variables):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{spare.getsockname()[1]}"

    def run(rank):
        script = f"""if True:
            import jax, time
            jax.config.update("jax_cpu_collectives_implementation", None)
            options = dict(cluster_detection_method="deactivate", coordinator_bind_address="{address}")
            jax.distributed.initialize("{address}", {processes}, {rank}, **options)
            try:
                print({body})
            except RuntimeError as error:
                print(error)
            # The news of the other processes arrives on a thread of jaxlib's.
            time.sleep(1)
        """
        return run_python(script, TF_CPP_MIN_LOG_LEVEL="3", **variables)

    with ThreadPoolExecutor(processes) as pool:
        return [line for lines in pool.map(run, range(processes)) for line in lines]


def test_a_distributed_job_runs_on_xla():
    assert run_job(2, "jax.process_count(), jax.process_index()") == ["2 0", "2 1"]


def test_a_distributed_job_runs_on_braze_only_with_one_process():
    assert run_job(1, "jax.numpy.add(1, 2)", JAX_PLATFORMS="braze") == ["3"]
    refusals = run_job(2, "jax.devices()", JAX_PLATFORMS="braze")
    assert ["Braze runs in one process, and this job has 2" in line for line in refusals] == [True, True]
